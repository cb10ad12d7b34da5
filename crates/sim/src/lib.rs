//! A simulated cluster for Plimsoll's control loop, and replay of traces on it. This crate is internal and has no
//! stable API.
//!
//! A [`setup::Setup`] says what load and which [`faults`] there are. A [`world::World`] runs the loop against a
//! [`cluster::Cluster`] under them. [`replay`] measures such runs of a [`trace`], and [`check`] judges random ones.

pub mod check;
pub mod cluster;
pub mod faults;
pub mod replay;
pub mod setup;
#[cfg(test)]
mod testing;
pub mod trace;
pub mod world;
