mod chart;
mod clusterapi;
mod externalgrpc;
mod mapping;
mod plugin;
mod support;
mod virtual_nodes;
