//! The sandbox as its clients see it: plain requests, kubectl and kube-scheduler.
#![allow(clippy::unwrap_used)]

mod kubectl;
mod requests;
mod schedulers;
mod support;
