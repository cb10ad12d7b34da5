//! How a command ends badly, and the exit status for each way.

use std::process::ExitCode;

use plimsoll_api::Error;

use super::terminal;

#[derive(Debug)]
pub enum Failure {
    /// Bad usage or input.
    Input(Error),
    /// A gate that the user asked for has tripped.
    Gate(Error),
    Other(Error),
}

impl Failure {
    pub fn other(message: impl Into<String>) -> Self {
        Self::Other(Error::new(message))
    }

    pub fn report(self) -> ExitCode {
        let (status, error) = match self {
            Self::Other(error) => (1, error),
            Self::Input(error) => (2, error),
            Self::Gate(error) => (3, error),
        };
        terminal::error(&error);
        ExitCode::from(status)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Input(error)
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::other(format!("cannot write the output: {error}"))
    }
}
