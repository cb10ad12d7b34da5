//! A remark for the user.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The code is stable. The message is not.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Notice {
    pub code: String,
    pub message: String,
    /// Names of the things that the message is about, all of them, however few it quotes.
    pub objects: Vec<String>,
}

impl Notice {
    pub fn new(code: &str, message: impl Into<String>) -> Self {
        Self { code: code.into(), message: message.into(), objects: Vec::new() }
    }

    #[must_use]
    pub fn about(self, objects: impl IntoIterator<Item = impl ToString>) -> Self {
        Self { objects: objects.into_iter().map(|object| object.to_string()).collect(), ..self }
    }
}
