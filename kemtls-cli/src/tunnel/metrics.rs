//! The tunnel's counters. No label takes its value from a peer, so their number is bounded.

use std::io;
use std::sync::atomic::Ordering;
use std::time::Duration;

use kem_suite::KeyAlgorithm;
use kemtls_core::{Error, Summary};
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

use super::link::has_left;
use crate::failure::protocol_error;
use crate::gate::Crowded;
use crate::settings::{Expiring, Expiry};
use crate::spool::{self, Kind};

type Labels<const N: usize> = [(&'static str, &'static str); N];
type ByFile = Family<[(&'static str, String); 1], Gauge>;

pub(super) struct Metrics {
    registry: Registry,
    pub(super) accepted: Counter,
    pub(super) open: Gauge,
    pub(super) draining: Gauge,
    pub(super) sent_bytes: Counter,
    pub(super) received_bytes: Counter,
    probes: Counter,
    handshakes: Family<Labels<4>, Counter>,
    handshake_seconds: Family<Labels<1>, Histogram>,
    failures: Family<Labels<3>, Counter>,
    reloads: Family<Labels<1>, Counter>,
    dropped_lines: Family<Labels<1>, Counter>,
    certificate_expiry: ByFile,
    crl_expiry: ByFile,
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
    pub(super) fn new(capacity: usize) -> Self {
        let mut registry = Registry::with_prefix("kemtls");
        let to = &mut registry;
        add::<Gauge>(to, "connections_limit", "The cap on open connections").set(capacity as i64);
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
            draining: add(to, "draining", "1 once told to stop"),
            sent_bytes: add(to, "sent_bytes", "Plaintext sent into the tunnel"),
            received_bytes: add(to, "received_bytes", "Plaintext received from the tunnel"),
            probes: add(to, "probes", "Connections that closed without a word"),
            handshakes: add(to, "handshakes", "Confirmed handshakes"),
            failures: add(to, "failures", "Connections that failed or were cut"),
            reloads: add(to, "reloads", "Reloads"),
            dropped_lines: add(to, "dropped_lines", "Lines that could not be written"),
            certificate_expiry: add(
                to,
                "certificate_expiry_timestamp_seconds",
                "When the first certificate of our chain expires",
            ),
            crl_expiry: add(
                to,
                "crl_expiry_timestamp_seconds",
                "When the first CRL in a file expires",
            ),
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
        let cause = match (protocol_error(error), error.kind()) {
            (Some(Error::AlertReceived(_)), _) => "alert_received",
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

    pub(super) fn record_reload(&self, succeeded: bool) {
        let result = if succeeded { "ok" } else { "failed" };
        self.reloads.get_or_create(&[("result", result)]).inc();
    }

    pub(super) fn set_expiries(&self, expiries: &[Expiry]) {
        // A new CRL may have no end, where the old one had.
        self.crl_expiry.clear();
        for expiry in expiries {
            let family = match expiry.what {
                Expiring::Certificate => &self.certificate_expiry,
                Expiring::Crl => &self.crl_expiry,
            };
            // The encoder writes a label's value as it is.
            let file = expiry.file.to_string_lossy().replace('\\', r"\\");
            let file = file.replace('"', "\\\"").replace('\n', r"\n");
            let seconds = i64::try_from(expiry.at.as_secs()).unwrap_or(i64::MAX);
            family.get_or_create(&[("file", file)]).set(seconds);
        }
    }

    /// The OpenMetrics text format.
    pub(super) fn to_text(&self) -> String {
        let outputs = [
            ("log", Kind::Log),
            ("report", Kind::Report),
            ("keylog", Kind::KeyLog),
        ];
        for (output, kind) in outputs {
            let counter = self.dropped_lines.get_or_create(&[("output", output)]);
            (counter.inner()).fetch_max(spool::dropped_lines(kind), Ordering::Relaxed);
        }
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = encode(&mut text, &self.registry);
        text
    }
}
