//! Everything between bytes and Plimsoll's engine. This crate is internal and has no stable API.
//!
//! Input passes through three stages:
//!
//! 1. [`read`] decodes files, turns YAML into JSON, and finds the [`Objects`] in them without parsing any.
//! 2. [`lower`] parses the objects that it needs into the lean types of [`wire`], and builds the engine's model.
//!    It starts with [`expand`], which turns manifests and what-if questions into pods.
//! 3. [`advice`] words the engine's plan.
//!
//! To read another kind, add a row to the table in [`kind`]. To read another field, add it to its wire type.

pub mod advice;
pub mod compare;
mod error;
pub mod expand;
mod gap;
pub mod import;
pub mod init;
pub mod json;
pub mod kind;
pub mod lower;
pub mod machine;
mod notice;
mod objects;
pub mod prices;
pub mod quantity;
pub mod read;
pub mod schema;
pub mod snapshot;
pub mod store;
pub mod text;
pub mod time;
pub mod wire;

pub use error::{Error, Result};
pub use gap::Gap;
pub use notice::Notice;
pub use objects::{Object, Objects};
