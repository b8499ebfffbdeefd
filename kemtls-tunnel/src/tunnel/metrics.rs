//! The tunnel's counters. No label takes its value from a peer, so their number is bounded.

use std::cmp::Reverse;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use kem_suite::KeyAlgorithm;
use kemtls_core::{Error, Summary};
use prometheus_client::encoding::text::{encode, encode_registry};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

use super::link::{Dismissal, has_left};
use crate::shared::console;
use crate::shared::failure::protocol_error;
use crate::shared::gate::Crowded;
use crate::shared::settings::{Expiring, State};
use crate::shared::spool::{self, Kind};

type Labels<const N: usize> = [(&'static str, &'static str); N];
type ByFile = Family<[(&'static str, String); 1], Gauge>;

pub(super) struct Metrics {
    registry: Registry,
    pub(super) accepted: Counter,
    pub(super) open: Gauge,
    pub(super) limit: Gauge,
    pub(super) failovers: Counter,
    pub(super) draining: Gauge,
    pub(super) sent_bytes: Counter,
    pub(super) received_bytes: Counter,
    probes: Counter,
    routed: Family<[(&'static str, String); 1], Counter>,
    handshakes: Family<Labels<4>, Counter>,
    handshake_seconds: Family<Labels<1>, Histogram>,
    failures: Family<Labels<3>, Counter>,
    reloads: Family<Labels<1>, Counter>,
}

/// How far a connection had come when it failed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    /// The client left without a word, as a balancer's health check does. That is no failure.
    Probe,
    Proxy,
    Handshake,
    Connect,
    Relay,
}

impl Stage {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Probe => "probe",
            Self::Proxy => "proxy",
            Self::Handshake => "handshake",
            Self::Connect => "connect",
            Self::Relay => "relay",
        }
    }
}

/// How a side authenticated.
pub(super) fn kind_of(algorithm: Option<KeyAlgorithm>) -> &'static str {
    match algorithm {
        Some(KeyAlgorithm::Kem(_)) => "kem",
        Some(KeyAlgorithm::Signature(_)) => "signature",
        None => "none",
    }
}

fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

impl Metrics {
    pub(super) fn new() -> Self {
        let mut registry = Registry::with_prefix("kemtls");
        let to = &mut registry;
        // From a quarter of a millisecond to 8 seconds.
        let histogram: fn() -> Histogram = || Histogram::new(exponential_buckets(0.00025, 2.0, 16));
        let handshake_seconds = Family::new_with_constructor(histogram);
        to.register(
            "handshake_duration_seconds",
            "The time up to the peer's Finished",
            handshake_seconds.clone(),
        );
        let metrics = Self {
            accepted: add(to, "connections", "Accepted connections"),
            open: add(
                to,
                "connections_open",
                "Open connections, handshakes included",
            ),
            limit: add(to, "connections_limit", "The cap on open connections"),
            failovers: add(
                to,
                "failovers",
                "Targets that were passed over for the next",
            ),
            routed: add(to, "route_connections", "Clients that a route let in"),
            draining: add(to, "draining", "1 once told to stop"),
            sent_bytes: add(to, "sent_bytes", "Plaintext sent into the tunnel"),
            received_bytes: add(to, "received_bytes", "Plaintext received from the tunnel"),
            probes: add(to, "probes", "Connections that closed without a word"),
            handshakes: add(to, "handshakes", "Confirmed handshakes"),
            failures: add(to, "failures", "Connections that failed or were cut"),
            reloads: add(to, "reloads", "Reloads"),
            handshake_seconds,
            registry,
        };
        // An alert on an increase misses the first one unless the series starts at 0.
        for result in ["ok", "failed"] {
            drop(metrics.reloads.get_or_create(&[("result", result)]));
        }
        metrics
    }

    pub(super) fn record_handshake(&self, summary: &Summary, time: Duration) {
        let mode = ("mode", summary.mode().map_or("none", |mode| mode.name()));
        let labels = [
            mode,
            (
                "group",
                summary.group().map_or("none", |group| group.name()),
            ),
            ("authentication", kind_of(summary.server_algorithm())),
            ("client_authentication", kind_of(summary.client_algorithm())),
        ];
        self.handshakes.get_or_create(&labels).inc();
        let seconds = time.as_secs_f64();
        self.handshake_seconds
            .get_or_create(&[mode])
            .observe(seconds);
    }

    pub(super) fn record_failure(&self, stage: Stage, error: &io::Error) {
        if stage == Stage::Probe {
            self.probes.inc();
            return;
        }
        let alert = protocol_error(error).and_then(Error::alert);
        let dismissal: Option<&Dismissal> = error.get_ref().and_then(|inner| inner.downcast_ref());
        let cause = match (protocol_error(error), error.kind()) {
            _ if matches!(dismissal, Some(Dismissal::Withdrawn(_))) => "withdrawn",
            _ if matches!(dismissal, Some(Dismissal::TooOld(_))) => "max_age",
            (Some(Error::AlertReceived(_)), _) => "alert_received",
            (Some(Error::Overloaded), _) => "crowded",
            _ if error.get_ref().is_some_and(|inner| inner.is::<Crowded>()) => "crowded",
            _ if alert.is_some() => "alert_sent",
            (_, io::ErrorKind::TimedOut) => "timeout",
            (_, io::ErrorKind::ConnectionRefused) => "refused",
            _ if has_left(error) => "cut",
            _ => "other",
        };
        let alert = alert.map_or("none", |alert| alert.name().unwrap_or("unknown"));
        let labels = [("stage", stage.name()), ("cause", cause), ("alert", alert)];
        self.failures.get_or_create(&labels).inc();
    }

    /// `name` is the route's own, which is a DNS name and needs no escaping.
    pub(super) fn record_route(&self, name: &str) {
        self.routed.get_or_create(&[("route", name.into())]).inc();
    }

    pub(super) fn record_reload(&self, succeeded: bool) {
        let result = if succeeded { "ok" } else { "failed" };
        self.reloads.get_or_create(&[("result", result)]).inc();
    }

    /// The OpenMetrics text format.
    pub(super) fn to_text(&self, files: &[Arc<State>]) -> String {
        // What is kept elsewhere is read anew, so a reload leaves no series behind.
        let mut readings = Registry::with_prefix("kemtls");
        add_expiries(&mut readings, files);
        add_dropped_lines(&mut readings);
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = encode_registry(&mut text, &self.registry);
        let _ = encode(&mut text, &readings);
        text
    }
}

fn add_expiries(to: &mut Registry, files: &[Arc<State>]) {
    // Of two listeners with one file, the earlier expiry is set last.
    let mut expiries = Vec::from_iter(files.iter().flat_map(|state| &state.expiries));
    expiries.sort_by_key(|(_, _, at)| Reverse(*at));
    for (kind, name, what) in [
        (Expiring::Certificate, "certificate", "our chain"),
        (Expiring::Root, "root", "the next trusted root"),
        (Expiring::Crl, "crl", "the first CRL in a file"),
        (Expiring::ServerKey, "server_key", "the server's stored key"),
    ] {
        let name = format!("{name}_expiry_timestamp_seconds");
        let family: ByFile = add(to, &name, &format!("When {what} expires"));
        for (_, file, at) in expiries.iter().filter(|(of, ..)| *of == kind) {
            // The encoder writes a label's value as it is.
            let file = console::printable(&file.to_string_lossy());
            let file = file.replace('\\', r"\\").replace('"', "\\\"");
            let seconds = i64::try_from(at.as_secs()).unwrap_or(i64::MAX);
            family.get_or_create(&[("file", file)]).set(seconds);
        }
    }
}

fn add_dropped_lines(to: &mut Registry) {
    let family: Family<Labels<1>, Counter> =
        add(to, "dropped_lines", "Lines that were not written");
    for (output, kind) in [
        ("log", Kind::Log),
        ("report", Kind::Report),
        ("keylog", Kind::KeyLog),
    ] {
        let lines = spool::dropped_lines(kind);
        family.get_or_create(&[("output", output)]).inc_by(lines);
    }
}
