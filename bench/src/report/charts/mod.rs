//! The report's charts.

mod bars;
mod latency;
mod scatter;

use super::Results;
use super::svg::{Anchor, CHARACTER, Canvas};
use crate::lab::catalog::{ED25519, LEVEL_1, LEVEL_3, LEVEL_5, RSA, WEB};
use crate::lab::scenario::Mode::{Kemtls, KemtlsPdk, Tls13, Tls13Cached};
use crate::lab::scenario::Scenario;

/// Where a chart's heading ends.
const TOP: f64 = 42.0;
/// The room that an x axis needs below its grid.
const X_AXIS: f64 = 52.0;

pub(crate) struct Chart {
    pub(super) name: &'static str,
    pub(super) title: String,
    /// A chart without data only says so. It is still saved, in place of an earlier run's.
    pub(super) has_data: bool,
    pub(super) svg: String,
}

impl Chart {
    /// `draw` returns the height that it took, unless there is no data.
    fn new(name: &'static str, title: &str, draw: impl FnOnce(&mut Canvas) -> Option<f64>) -> Self {
        let mut canvas = Canvas::new(name);
        let height = draw(&mut canvas);
        if height.is_none() {
            canvas = Canvas::new(name);
            canvas.text((12.0, TOP + 10.0), Anchor::Start, "Not measured.");
        }
        Self {
            name,
            title: title.to_owned(),
            has_data: height.is_some(),
            svg: canvas.finish(title, height.unwrap_or(2.0 * TOP)),
        }
    }
}

pub(super) fn bytes(results: &Results) -> Vec<Chart> {
    let title = "Where the bytes of a handshake go";
    vec![Chart::new("bytes", title, |canvas| {
        bars::bytes(canvas, results)
    })]
}

pub(super) fn cpu(results: &Results) -> Vec<Chart> {
    let title = "Handshake size against server CPU time";
    vec![Chart::new("size-against-cpu", title, |canvas| {
        scatter::cpu(canvas, results)
    })]
}

pub(super) fn latency(results: &Results) -> Vec<Chart> {
    let mut charts = Vec::from_iter(latency::AXES.iter().map(|axis| {
        let title = format!("Time to the response against {}", axis.title);
        Chart::new(axis.name, &title, |canvas| {
            latency::sweep(canvas, results, axis)
        })
    }));
    let title = "Distribution of the time to the response";
    charts.push(Chart::new("response-cdf", title, |canvas| {
        latency::cdf(canvas, results)
    }));
    let title = "Handshake size against the time to the response";
    charts.push(Chart::new("size-against-latency", title, |canvas| {
        scatter::latency(canvas, results)
    }));
    let title = "Time to the response against handshake size, over TCP and QUIC";
    charts.push(Chart::new("transports", title, |canvas| {
        scatter::transports(canvas, results)
    }));
    charts
}

pub(super) fn kem(results: &Results) -> Vec<Chart> {
    let title = "ML-KEM-768 beside other implementations";
    vec![Chart::new("ml-kem", title, |canvas| {
        bars::kem(canvas, results)
    })]
}

fn width_of(text: &str) -> f64 {
    text.chars().count() as f64 * CHARACTER
}

/// The standard rows that the charts of bytes and CPU time show: each mode at each level.
fn is_headline(scenario: &Scenario) -> bool {
    let at_level = |mode| [LEVEL_1, LEVEL_3, LEVEL_5].map(|level| level.short(mode));
    let mut post_quantum = [Tls13, Tls13Cached, Kemtls, KemtlsPdk]
        .into_iter()
        .flat_map(at_level);
    post_quantum.any(|each| each == *scenario)
        || [RSA, ED25519, WEB]
            .map(|f| f.short(Tls13))
            .contains(scenario)
}
