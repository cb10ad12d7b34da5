//! An in-memory Kubernetes API, and a real scheduler run against it. This crate is internal and has no stable API.
//!
//! | Module | Job |
//! |---|---|
//! | `store` | Objects and their recent changes. A [`View`] is one cluster, and forks in O(1) |
//! | `cluster` | What each verb does to a store, with admission and the few controllers that a scheduler waits for |
//! | `api` | HTTP: the [`Server`], discovery, watches and tables |
//! | `schema` | The types of Kubernetes' fields, for checking JSON, reading protobuf and merging patches |
//! | [`verify`] | Applies advice to a view, and lets kube-scheduler place the pods |

mod api;
mod cluster;
mod json;
mod patch;
mod resource;
mod schema;
mod selector;
mod status;
mod store;
pub mod verify;

pub use api::{BASE_VIEW, Server, write_private};
pub use cluster::load;
pub use store::View;
