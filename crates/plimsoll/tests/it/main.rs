//! Tests that run the `plimsoll` binary.
#![allow(clippy::unwrap_used)]

mod advise;
mod crds;
mod explain;
mod live;
mod prices;
mod report;
mod support;
