//! A model of the stock scheduler, and plans that hold up when it places the pods.

mod blend;
mod harden;
mod looks;
mod resources;
mod round;
pub(crate) mod score;
mod seats;
mod simulate;
#[cfg(test)]
mod tests;

pub(crate) use harden::harden;
pub use round::{Binding, schedule};
pub(crate) use simulate::{Outcome, simulate, simulate_in_order};
