mod binding;
mod chart;
mod clusterapi;
mod externalgrpc;
mod plugin;
mod support;
mod virtual_nodes;
