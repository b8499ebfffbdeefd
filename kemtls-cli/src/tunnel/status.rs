//! The HTTP server of `--status`.

use std::convert::Infallible;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use hyper::header::{ALLOW, CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

use super::metrics::Metrics;
use crate::console;
use crate::failure::Failure;
use crate::gate::{Gate, Limits};
use crate::listen::Listener;
use crate::net::HostPort;

/// The least fits the spare descriptors. More are used only beside a tunnel that has many.
const PLACES: RangeInclusive<usize> = 8..=64;
/// As many may wait as have a place.
pub(super) const MOST_DESCRIPTORS: u64 = 2 * *PLACES.end() as u64;
/// A request comes with its connection, so one that takes longer gives way to the next.
const SAFE_FOR: Duration = Duration::from_millis(200);
const MAX_REQUEST_LEN: usize = 64 << 10;
const TIMEOUT: Duration = Duration::from_secs(5);
const TEXT: &str = "text/plain; charset=utf-8";
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(super) async fn start(
    address: &HostPort,
    tunnel_places: usize,
    metrics: Arc<Metrics>,
) -> Result<(), Failure> {
    let listener = Listener::bind(address).await?;
    let bound = listener.address;
    if !bound.ip().to_canonical().is_loopback() {
        tracing::warn!("whoever can reach {bound} can read the metrics");
    }
    console::say(format_args!("status on {bound}"));
    let places = (tunnel_places / 64).clamp(*PLACES.start(), *PLACES.end());
    let limits = Limits {
        safe_from_others: SAFE_FOR,
        safe_from_all: SAFE_FOR,
        ..Limits::new(places, places)
    };
    tokio::spawn(serve(listener, Gate::new("--status", limits), metrics));
    Ok(())
}

async fn serve(listener: Listener, mut gate: Gate<TcpStream>, metrics: Arc<Metrics>) {
    let accept = || async {
        let (socket, peer) = listener.accept().await;
        (socket, Some(peer))
    };
    loop {
        let (socket, _, pass) = gate.admit(accept).await;
        let metrics = metrics.clone();
        tokio::spawn(async move {
            let service = service_fn(|request| {
                let response = respond(request.method(), request.uri().path(), &metrics);
                async { Ok::<_, Infallible>(response) }
            });
            let connection = http1::Builder::new()
                .keep_alive(false)
                .half_close(true)
                .max_buf_size(MAX_REQUEST_LEN)
                .serve_connection(TokioIo::new(socket), service);
            // A scraper that fails reports that itself.
            let served = async { Ok(tokio::time::timeout(TIMEOUT, connection).await?) };
            let _ = pass.unless_evicted(served).await;
        });
    }
}

fn respond(method: &Method, path: &str, metrics: &Metrics) -> Response<String> {
    let (status, content_type, body) = match path {
        _ if method != Method::GET && method != Method::HEAD => {
            (StatusCode::METHOD_NOT_ALLOWED, TEXT, "use GET\n".into())
        }
        "/healthz" if metrics.draining.get() == 0 => (StatusCode::OK, TEXT, "ok\n".into()),
        "/healthz" => (StatusCode::SERVICE_UNAVAILABLE, TEXT, "draining\n".into()),
        "/metrics" => (StatusCode::OK, OPEN_METRICS, metrics.to_text()),
        _ => (
            StatusCode::NOT_FOUND,
            TEXT,
            "try /healthz or /metrics\n".into(),
        ),
    };
    let mut response = Response::new(body);
    *response.status_mut() = status;
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    headers.insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
    response
}
