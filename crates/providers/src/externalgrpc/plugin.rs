//! Calls to a plug-in, each with a time limit.

use std::error::Error as _;
use std::fmt;
use std::sync::{Mutex, PoisonError};

use plimsoll_api::Error;
use plimsoll_cluster::root_cause;
use plimsoll_control::Answer;
use tonic::transport::Channel;
use tonic::{Code, Request, Response, Status};

use super::config::{Config, Credentials};
use super::wire::cloud_provider_client::CloudProviderClient;

pub type Client = CloudProviderClient<Channel>;

#[derive(Debug)]
pub struct CallError {
    /// Absent if the plug-in did not answer.
    code: Option<Code>,
    message: String,
}

impl CallError {
    /// For a call that changes something.
    pub fn answer(self) -> Answer {
        if self.code.is_some() {
            return Answer::Refused(self.message);
        }
        tracing::warn!("{self}");
        Answer::Unknown
    }

    /// For a call that only reads, on the way to one that changes something.
    pub fn delay(self) -> Answer {
        if self.answer_is_lacking() {
            tracing::warn!("{self}");
            return Answer::NotNow;
        }
        Answer::Refused(self.message)
    }

    pub fn answer_is_lacking(&self) -> bool {
        self.code.is_none()
    }
}

impl fmt::Display for CallError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.message)
    }
}

impl From<CallError> for Error {
    fn from(error: CallError) -> Self {
        Self::new(error.message)
    }
}

/// Nothing, if the plug-in does not implement the call.
pub fn optional<T>(outcome: Result<T, CallError>) -> Result<Option<T>, CallError> {
    match outcome {
        Err(CallError { code: Some(Code::Unimplemented), .. }) => Ok(None),
        outcome => outcome.map(Some),
    }
}

pub struct Plugin {
    config: Config,
    connection: Mutex<(Credentials, Channel)>,
}

impl Plugin {
    pub fn new(config: Config) -> Result<Self, Error> {
        let credentials = config.credentials()?;
        let channel = config.channel(&credentials)?;
        Ok(Self { config, connection: Mutex::new((credentials, channel)) })
    }

    /// Takes up renewed certificates. While their files are unusable, the last good ones stay.
    pub fn renew_credentials(&self) {
        let mut connection = self.connection.lock().unwrap_or_else(PoisonError::into_inner);
        let renewal = self.config.credentials().and_then(|credentials| {
            if credentials != connection.0 {
                let channel = self.config.channel(&credentials)?;
                *connection = (credentials, channel);
            }
            Ok(())
        });
        _ = renewal.inspect_err(|error| tracing::warn!("{error}"));
    }

    /// `name` is for messages.
    pub async fn call<Q, A, F>(
        &self,
        name: &str,
        question: Q,
        method: impl FnOnce(Client, Request<Q>) -> F,
    ) -> Result<A, CallError>
    where
        F: Future<Output = Result<Response<A>, Status>>,
    {
        let Config { address, timeout, .. } = &self.config;
        let channel = self.connection.lock().unwrap_or_else(PoisonError::into_inner).1.clone();
        let mut request = Request::new(question);
        request.set_timeout(*timeout);
        let (code, cause) = match tokio::time::timeout(*timeout, method(Client::new(channel), request)).await {
            Ok(Ok(response)) => return Ok(response.into_inner()),
            Ok(Err(status)) if ![Code::Cancelled, Code::DeadlineExceeded].contains(&status.code()) => {
                match status.source() {
                    Some(transport) => (None, root_cause(transport)),
                    None if status.code() == Code::Unavailable => (None, status.message().into()),
                    None if status.message().is_empty() => (Some(status.code()), status.code().to_string()),
                    None => (Some(status.code()), status.message().into()),
                }
            }
            _ => (None, format!("no answer in {timeout:?}")),
        };
        Err(CallError { code, message: format!("{name} at {address}: {cause}") })
    }
}

/// Calls a method of the client, by its name on the wire and in Rust.
macro_rules! call {
    ($plugin:expr, $name:literal, $method:ident, $question:expr) => {
        $plugin.call($name, $question, |mut client, request| async move { client.$method(request).await }).await
    };
}
pub(super) use call;
