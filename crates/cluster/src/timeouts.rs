//! Makes an error of every way in which a connection can fail.
//!
//! By itself, kube waits for ever for an answer, and takes a watch that is cut or silent for one that the server has
//! ended. It would then reconnect and tell nobody that it is behind.

use std::time::Duration;

use futures_util::stream;
use http_body_util::{BodyExt, StreamBody};
use kube::client::Body;
use tokio::time::timeout;

use crate::root_cause;
use crate::watch::WATCH_SECONDS;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Timeouts {
    /// Until the answer begins.
    pub answer: Duration,
    /// Between two parts of it.
    pub silence: Duration,
}

impl Timeouts {
    /// The silence is longer than a watch, and shorter than the five seconds more after which kube reconnects.
    pub const DEFAULT: Self =
        Self { answer: Duration::from_secs(60), silence: Duration::from_secs(WATCH_SECONDS as u64 + 3) };

    pub fn apply(self, client: kube::Client) -> kube::Client {
        let (Self { answer, silence }, namespace) = (self, client.default_namespace().to_owned());
        let next_frame = move |mut body: Body| async move {
            match timeout(silence, body.frame()).await.map(Option::transpose) {
                Ok(Ok(frame)) => Ok(frame.map(|frame| (frame, body))),
                // The cause is left out, since kube knows a cut by its words.
                Ok(Err(error)) => {
                    tracing::debug!("an answer broke off: {}", root_cause(&error));
                    Err("the connection was cut")
                }
                Err(_) => Err("the connection has gone silent"),
            }
        };
        let send = move |request| {
            let client = client.clone();
            async move {
                let late = |_| kube::Error::Service(format!("no answer within {answer:?}").into());
                let response = timeout(answer, client.send(request)).await.map_err(late)??;
                kube::Result::<_>::Ok(response.map(|body| StreamBody::new(stream::try_unfold(body, next_frame))))
            }
        };
        kube::Client::new(tower::service_fn(send), namespace)
    }
}
