//! JSON schemas of our own kinds. They are derived from the wire types, whose comments become their descriptions.

mod crd;
mod scalars;
mod structural;

pub use crd::{Definition, definitions};
