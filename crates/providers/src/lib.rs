//! The ways in which Plimsoll's operator creates and deletes machines. This crate is internal and has no stable API.
//!
//! A [`Provider`] knows groups of machines, and the control loop knows offerings. [`Survey::bind`] pairs them, and the
//! [`Binding`] that it gives carries the loop's operations to the provider.

mod api;
mod binding;
mod clusterapi;
mod externalgrpc;
mod matching;
mod mirror;
mod settings;
mod shape;
mod size;
mod survey;
mod virtual_nodes;

pub use api::{escaped, root_cause};
use async_trait::async_trait;
pub use binding::{Binding, Place};
use plimsoll_api::{Notice, Result};
use plimsoll_control::Answer;
pub use settings::{ProviderKind, Settings};
pub use survey::{NodeGroup, Shape, Survey};

/// Its work in the background ends when it is dropped.
#[async_trait]
pub trait Provider: Send + Sync {
    /// The groups as they are now. It shows every operation that was answered with [`Answer::Done`] before it began.
    async fn survey(&self) -> Result<Survey>;

    /// Returns when another survey is worth making. It can be cancelled at any time.
    async fn changed(&self);

    /// See [`Operation::Resize`](plimsoll_control::Operation::Resize).
    async fn resize(&self, place: &Place, from: u32, to: u32) -> Answer;

    /// See [`Operation::Delete`](plimsoll_control::Operation::Delete).
    async fn delete(&self, place: &Place, instance: &str) -> Answer;
}

fn skipped(group: &str, why: &str) -> Notice {
    Notice::new("PoolSkipped", format!("group {group} is not scaled: {why}")).about([group])
}
