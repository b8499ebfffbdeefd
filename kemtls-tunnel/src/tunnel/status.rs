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
use crate::shared::console;
use crate::shared::failure::Failure;
use crate::shared::gate::{Gate, Limits};
use crate::shared::listen::Listener;
use crate::shared::net::HostPort;
use crate::shared::settings::State;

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

pub(super) struct Status {
    pub(super) metrics: Arc<Metrics>,
    /// How the files in force stand now.
    pub(super) files: Box<dyn Fn() -> Arc<State> + Send + Sync>,
}

impl Status {
    pub(super) async fn start(
        self,
        address: &HostPort,
        tunnel_places: usize,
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
        tokio::spawn(Arc::new(self).serve(listener, Gate::new("--status", limits)));
        Ok(())
    }

    async fn serve(self: Arc<Self>, listener: Listener, mut gate: Gate<TcpStream>) {
        let accept = || async {
            let (socket, peer) = listener.accept().await;
            (socket, Some(peer))
        };
        loop {
            let (socket, _, pass) = gate.admit(accept).await;
            let status = self.clone();
            tokio::spawn(async move {
                let service = service_fn(|request| {
                    let response = status.respond(request.method(), request.uri().path());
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

    fn respond(&self, method: &Method, path: &str) -> Response<String> {
        let (status, content_type, body) = match path {
            _ if method != Method::GET && method != Method::HEAD => {
                (StatusCode::METHOD_NOT_ALLOWED, TEXT, "use GET\n".into())
            }
            "/healthz" => match self.outage() {
                None => (StatusCode::OK, TEXT, "ok\n".into()),
                Some(why) => (StatusCode::SERVICE_UNAVAILABLE, TEXT, why + "\n"),
            },
            "/metrics" => (
                StatusCode::OK,
                OPEN_METRICS,
                self.metrics.to_text(&(self.files)()),
            ),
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

    fn outage(&self) -> Option<String> {
        match self.metrics.draining.get() {
            0 => (self.files)().outage.as_deref().map(console::printable),
            _ => Some("draining".into()),
        }
    }
}
