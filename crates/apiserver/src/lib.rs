//! An in-memory Kubernetes API with forkable views, and a real scheduler run against it. This crate is internal and has no stable API.
