//! The ways in which Plimsoll's operator creates and deletes machines. This crate is internal and has no stable API.
