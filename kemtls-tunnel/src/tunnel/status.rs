//! The HTTP server of `--status`.

use std::convert::Infallible;
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use hyper::header::{ALLOW, CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Response, StatusCode};
use hyper_util::rt::TokioIo;

use super::door::Door;
use super::metrics::Metrics;
use super::plan::{End, Fresh};
use super::socket::Socket;
use crate::shared::console;
use crate::shared::gate::{Gate, Limits, Pass};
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
    metrics: Arc<Metrics>,
    /// Those in force.
    ends: Mutex<Vec<Arc<End>>>,
}

pub(super) fn limits(tunnel_places: usize) -> Limits {
    let places = (tunnel_places / 64).clamp(*PLACES.start(), *PLACES.end());
    Limits {
        safe_from_others: SAFE_FOR,
        safe_from_all: SAFE_FOR,
        ..Limits::new(places, places)
    }
}

impl Status {
    pub(super) fn new(metrics: Arc<Metrics>) -> Self {
        let ends = Mutex::default();
        Self { metrics, ends }
    }

    pub(super) fn show(&self, ends: Vec<Arc<End>>) {
        *self.ends.lock().unwrap_or_else(PoisonError::into_inner) = ends;
    }

    pub(super) fn open(self: &Arc<Self>, socket: Fresh, tunnel_places: usize) -> Door {
        let bound = &socket.address;
        if !bound.is_local() {
            tracing::warn!("whoever can reach {bound} can read the metrics");
        }
        console::say(format_args!("status on {bound}"));
        let (status, gate) = (self.clone(), Gate::new("--status", limits(tunnel_places)));
        Door::open(socket, gate, move |socket, _, pass| {
            tokio::spawn(status.clone().serve(socket, pass));
        })
    }

    async fn serve(self: Arc<Self>, socket: Socket, pass: Pass) {
        socket.close_without_reset();
        let service = service_fn(|request| {
            let response = self.respond(request.method(), request.uri().path());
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
    }

    /// How each listener's files stand now.
    fn files(&self) -> Vec<Arc<State>> {
        let ends = self
            .ends
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone();
        ends.iter().map(|end| end.files.state()).collect()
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
                self.metrics.to_text(&self.files()),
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
            0 => (self.files().iter())
                .find_map(|files| files.outage.as_deref().map(console::printable)),
            _ => Some("draining".into()),
        }
    }
}
