//! Bad input, described so that its author can find and mend it.

use std::fmt;

use crate::kind::Kind;
use crate::wire::Text;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Shown as `file:line: object: field: what is wrong`, with whichever parts are known.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error {
    message: String,
    hint: Option<String>,
    culprit: Option<Box<(Kind, Text, Text)>>,
}

impl Error {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), hint: None, culprit: None }
    }

    /// Puts a wider place, such as the file, in front of the message.
    #[must_use]
    pub fn at(self, place: impl fmt::Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }

    #[must_use]
    pub fn with_hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// Suggests the known name that `written` is a likely slip for, or else lists them.
    #[must_use]
    pub fn suggesting<'a>(self, written: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        let known: Vec<&str> = known.into_iter().collect();
        match crate::text::closest(written, &known) {
            Some(name) => self.with_hint(format!("did you mean `{name}`?")),
            None if known.is_empty() => self,
            None => self.with_hint(format!("expected one of {}", crate::text::some_of(&known, 20))),
        }
    }

    /// Records the kind, namespace and name of the object at fault, unless one is known already.
    #[must_use]
    pub fn caused_by(self, kind: Kind, namespace: &str, name: &str) -> Self {
        Self { culprit: self.culprit.or_else(|| Some((kind, namespace.into(), name.into()).into())), ..self }
    }

    pub fn culprit(&self) -> Option<&(Kind, Text, Text)> {
        self.culprit.as_deref()
    }

    /// What to do about it.
    pub fn hint(&self) -> Option<&str> {
        self.hint.as_deref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
