//! From bytes to Kubernetes objects. This crate is internal and has no stable API.
//!
//! [`read`] decodes files, turns YAML into JSON, and finds the [`Objects`] in them without parsing any. [`store`] keeps
//! the same up to date from a watch. Whoever needs an object parses it into a wire type, by way of [`json`].

mod custom_workloads;
#[cfg(test)]
mod fuzz;
pub mod gardener;
pub mod json;
pub mod nodes;
mod objects;
pub mod read;
pub mod store;
#[cfg(test)]
mod testing;

pub use objects::{Object, Objects};
