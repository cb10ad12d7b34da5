//! Why a request is not granted, as a Kubernetes `Status`.

use serde_json::{Value, json};

use crate::resource::Resource;

pub type Result<T> = std::result::Result<T, StatusError>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StatusError {
    pub code: u16,
    pub reason: &'static str,
    pub message: String,
}

impl StatusError {
    pub fn new(code: u16, reason: &'static str, message: impl Into<String>) -> Self {
        Self { code, reason, message: message.into() }
    }

    pub fn bad_request(message: impl Into<String>) -> Self {
        Self::new(400, "BadRequest", message)
    }

    pub fn forbidden(message: impl Into<String>) -> Self {
        Self::new(403, "Forbidden", message)
    }

    pub fn not_found(resource: &Resource, name: &str) -> Self {
        Self::new(404, "NotFound", format!("{} \"{name}\" not found", resource.plural))
    }

    pub fn no_such_path() -> Self {
        Self::new(404, "NotFound", "the sandbox serves nothing at this path")
    }

    pub fn not_allowed(method: &http::Method) -> Self {
        Self::new(405, "MethodNotAllowed", format!("the sandbox does not take {method} at this path"))
    }

    pub fn conflict(message: impl Into<String>) -> Self {
        Self::new(409, "Conflict", message)
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(422, "Invalid", message)
    }

    pub fn status(&self) -> Value {
        let Self { code, reason, message } = self;
        json!({
            "apiVersion": "v1", "kind": "Status", "metadata": {},
            "status": "Failure", "code": code, "reason": reason, "message": message,
        })
    }
}
