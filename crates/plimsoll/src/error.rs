//! Why there is no advice.

use std::fmt;

/// Why there is no advice. Pods that cannot be helped are no error: the advice lists them.
#[derive(Debug, Clone)]
pub struct Error {
    kind: ErrorKind,
    cause: plimsoll_api::Error,
}

/// What a program needs to know of an [`Error`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The input is bad. The message names the place and the cause.
    Input,
    /// The request was cancelled.
    Cancelled,
    /// A hook or Plimsoll itself panicked, or no thread could be started. The advisor can still be used.
    Internal,
}

impl Error {
    /// Whose doing it is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// What to do about it, for a person.
    pub fn hint(&self) -> Option<&str> {
        self.cause.hint()
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, cause: plimsoll_api::Error::new(message) }
    }

    /// Not `From`, which would make the inner type a part of the API.
    pub(crate) fn input(cause: plimsoll_api::Error) -> Self {
        Self { kind: ErrorKind::Input, cause }
    }

    pub(crate) fn cancelled() -> Self {
        Self::new(ErrorKind::Cancelled, "the request was cancelled")
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cause.fmt(out)
    }
}

impl std::error::Error for Error {}
