//! Listening, housekeeping, and the graceful stop.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use axum_server::{Handle, Server};
use hyper_util::rt::TokioTimer;
use rustls::ServerConfig;
use tokio::net::TcpListener;
use tokio::time::sleep;

use super::{Args, Failure, Limits, Phase, Service, routes};
use crate::cli::signals::Signals;

/// How long a connection may be idle, or take over a request's headers.
const IDLE: Duration = Duration::from_secs(120);
const HOUSEKEEPING: Duration = Duration::from_secs(60);
/// How long cancelled requests get to send their last lines.
const LAST_LINES: Duration = Duration::from_secs(2);

pub async fn serve(args: &Args, service: Arc<Service>, tls: Option<Arc<ServerConfig>>) -> Result<(), Failure> {
    let failed = |error: io::Error| Failure::other(format!("cannot listen on {}: {error}", args.listen));
    let signals = Signals::new().map_err(failed)?;
    let listener = TcpListener::bind(args.listen).await.map_err(failed)?;
    let scheme = if tls.is_some() { "https" } else { "http" };
    tracing::info!(url = format!("{scheme}://{}", listener.local_addr().map_err(failed)?), "listening");
    service.advisor.prices.notices.iter().for_each(|notice| tracing::warn!(code = notice.code, "{}", notice.message));
    if matches!(service.callers, super::access::Callers::Bearers(_)) && tls.is_none() && !args.listen.ip().is_loopback()
    {
        tracing::warn!("without --tls-cert, the token crosses the network in the clear");
    }

    let (handle, tls) = (Handle::new(), tls.map(RustlsConfig::from_config));
    let routes = routes::router(service.clone()).into_make_service();
    let server = Server::<SocketAddr>::from_listener(listener).handle(handle.clone());
    let serving = async {
        match tls.clone() {
            Some(tls) => {
                let acceptor = RustlsAcceptor::new(tls).acceptor(NoDelayAcceptor::new());
                with_http1(server.acceptor(acceptor)).serve(routes).await
            }
            None => with_http1(server.acceptor(NoDelayAcceptor::new())).serve(routes).await,
        }
    };
    tokio::select! {
        served = serving => served.map_err(failed)?,
        () = stop_when_told(signals, &args.limits, &service, &handle) => {}
        () = keep_house(args, &service, tls.as_ref()) => {}
    }
    tracing::info!("stopped");
    Ok(())
}

/// With one request to a connection, a Service spreads the load, and a closed connection is a client that has left.
fn with_http1<Acceptor>(server: Server<SocketAddr, Acceptor>) -> Server<SocketAddr, Acceptor> {
    let mut server = server.http1_only();
    server.http_builder().http1().timer(TokioTimer::new()).header_read_timeout(IDLE);
    server
}

/// Ends only if connections outlast all patience. A second signal cuts the waiting short.
async fn stop_when_told(mut signals: Signals, limits: &Limits, service: &Service, handle: &Handle<SocketAddr>) {
    signals.next().await;
    service.phase.send_replace(Phase::Draining);
    tracing::info!(running = service.gate.running(), waiting = service.gate.waiting(), "stopping");
    let drain = async {
        sleep(limits.stop_delay.0).await;
        handle.graceful_shutdown(None);
        sleep(limits.stop_timeout.0).await;
    };
    tokio::select! {
        () = drain => {}
        () = signals.next() => handle.graceful_shutdown(None),
    }
    service.phase.send_replace(Phase::Stopping);
    sleep(LAST_LINES).await;
}

/// Never ends.
async fn keep_house(args: &Args, service: &Arc<Service>, tls: Option<&RustlsConfig>) {
    loop {
        sleep(HOUSEKEEPING).await;
        let service = service.clone();
        tokio::task::spawn_blocking(move || service.traces.iter().for_each(|traces| traces.expire()));
        match (args.access.tls(), tls) {
            (Ok(Some(renewed)), Some(tls)) => tls.reload_from_config(renewed),
            (Err(error), _) => tracing::warn!(%error, "the earlier certificate stays in use"),
            _ => {}
        }
    }
}
