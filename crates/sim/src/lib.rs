//! A simulated cluster for Plimsoll's control loop, and replay of traces on it. This crate is internal and has no stable API.
