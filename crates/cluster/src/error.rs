//! Why a request failed.

use std::fmt;

use http::Method;
use kube::client::AuthError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    /// The server answered with this HTTP status.
    Status(u16),
    /// No whole answer came, so a write may or may not have been made.
    NoAnswer,
    /// What was read, or was to be sent, cannot be used.
    Invalid,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    /// Its method and path.
    request: Option<(Method, String)>,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, message: message.to_string(), request: None }
    }

    pub fn invalid(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub(crate) fn in_request(self, method: Method, path: String) -> Self {
        Self { request: Some((method, path)), ..self }
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The HTTP status, if the server answered.
    pub fn status(&self) -> Option<u16> {
        if let ErrorKind::Status(status) = self.kind { Some(status) } else { None }
    }

    /// The cause, without the request.
    pub fn message(&self) -> &str {
        &self.message
    }

    pub fn is_of_a_write(&self) -> bool {
        self.request.as_ref().is_some_and(|(method, _)| method != Method::GET)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.request {
            Some((method, path)) => write!(out, "{method} {path}: {}", self.message),
            None => out.write_str(&self.message),
        }
    }
}

impl std::error::Error for Error {}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) if status.message.trim().is_empty() => {
                Self::new(ErrorKind::Status(status.code), format_args!("the server answered with {}", status.code))
            }
            kube::Error::Api(status) => Self::new(ErrorKind::Status(status.code), status.message.trim()),
            _ => Self::new(ErrorKind::NoAnswer, root_cause(&error)),
        }
    }
}

impl From<Error> for plimsoll_api::Error {
    fn from(error: Error) -> Self {
        Self::new(error.to_string())
    }
}

/// Turns an error with this HTTP status into nothing.
pub fn ignoring<T>(status: u16, outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.status() == Some(status) => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// The outer errors of a network stack name its layers, and the innermost names the trouble.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    // A failure to sign in quotes its causes, which would not say that they are about credentials.
    error.source().filter(|_| !error.is::<AuthError>()).map_or_else(|| error.to_string(), root_cause)
}
