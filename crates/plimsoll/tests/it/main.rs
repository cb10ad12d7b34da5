//! Tests that run the `plimsoll` binary.
#![allow(clippy::unwrap_used)]

mod advise;
mod live;
mod support;
