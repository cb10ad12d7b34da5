//! From objects to the engine's model. This crate is internal and has no stable API.
//!
//! [`expand`] turns manifests and what-if questions into pods. [`lower`] then parses the objects that it needs, and
//! builds the model. A [`snapshot`] keeps what lowering has read, and nothing else.

pub mod expand;
pub mod lower;
pub mod snapshot;
