//! The one client of a Kubernetes API server. This crate is internal and has no stable API.
//!
//! A [`Config`] gives a [`Client`], and that an [`Api`] for each [`Resource`]. Objects stay JSON text, so a caller
//! parses only the fields that it needs. [`Api::watch`] and [`Reflector`] always say when what they have is stale.

mod api;
mod client;
mod config;
mod discovery;
mod error;
mod fence;
mod list;
mod object;
mod rate_limit;
mod reflector;
mod resource;
#[cfg(test)]
mod testing;
mod timeouts;
mod watch;

pub use api::{Api, PatchType};
pub use client::Client;
pub use config::{Config, is_loopback};
pub use error::{Error, ErrorKind, Result, ignoring, root_cause};
pub use fence::Fence;
pub use list::Page;
pub use object::{Metadata, RawObject, parse};
pub use rate_limit::Rate;
pub use reflector::{Items, Reflector};
pub use resource::Resource;
pub use watch::Event;
