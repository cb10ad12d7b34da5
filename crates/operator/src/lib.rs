//! Plimsoll's control loop, run against a real API server. This crate is internal and has no stable API.
