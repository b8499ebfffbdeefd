//! The results of one scenario under one set of conditions.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::sample::{Case, Sample};
use super::{Link, LinkKind};
use crate::lab::scenario::Scenario;
use crate::lab::sweep::Conditions;
use crate::lab::{self, Failures, published};
use crate::output::{self, Align, csv};
use crate::stats::{Estimate, Figures, Observation};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Label {
    #[serde(flatten)]
    pub(crate) scenario: Scenario,
    pub(crate) link: LinkKind,
    #[serde(flatten)]
    pub(crate) conditions: Conditions,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Row {
    #[serde(flatten)]
    pub(crate) label: Label,
    #[serde(skip_serializing_if = "Option::is_none")]
    congestion: Option<String>,
    pub(crate) wire_bytes: Option<usize>,
    /// The connections in the figures, stalled ones included.
    samples: usize,
    /// The connections that stalled, and are censored.
    timeouts: usize,
    /// `None` in reports that left stalled connections out.
    timeout_ms: Option<f64>,
    published_response_ms: Option<f64>,
    /// The scenario that `response_ms_difference` is from.
    pub(crate) baseline: Option<String>,
    /// `None` for one that stalled.
    #[serde(default)]
    pub(crate) response_ms_samples: Vec<Option<f64>>,
    #[serde(flatten)]
    failures: Failures,
    /// Quantiles, such as `response_ms_p95`.
    #[serde(flatten)]
    pub(crate) figures: Figures,
    #[serde(skip)]
    connections: Vec<Sample>,
}

impl Row {
    pub(super) fn new(case: &Case, link: &Link, outcomes: Vec<Result<Sample>>) -> Self {
        type Time = fn(&Sample) -> Observation;
        let times: [(&str, Time); 5] = [
            ("request_ms", |s| s.observed(s.request_ms)),
            ("authenticated_ms", |s| s.observed(s.authenticated_ms)),
            ("response_ms", |s| s.observed(s.response_ms)),
            ("server_done_ms", |s| s.observed(s.server_done_ms)),
            ("server_handshake_ms", |s| {
                // The server may have accepted just before the end.
                (s.server_handshake_ms).map_or(Observation::at_least(0.0), Observation::exactly)
            }),
        ];
        let mut failures = Failures::default();
        let outcomes = outcomes.into_iter();
        let counted = outcomes.filter_map(|each| each.inspect_err(|why| failures.record(why)).ok());
        let mut connections = Vec::from_iter(counted);
        connections.sort_by_key(|sample| sample.index);

        let mut figures = Figures::default();
        for (name, time) in times {
            for percent in [50, 95] {
                let fraction = f64::from(percent) / 100.0;
                let estimate = Estimate::quantile(connections.iter().map(time), fraction);
                figures.set(&format!("{name}_p{percent}"), estimate, 3);
            }
        }
        let lag = Estimate::median(connections.iter().map(|sample| sample.lag_ms));
        figures.put("lag_ms_p50", lag.map(|lag| lag.value));
        figures.set("response_ms_difference", None, 3);
        Self {
            label: Label {
                scenario: case.scenario,
                link: link.kind(),
                conditions: case.conditions,
            },
            congestion: link.congestion.clone(),
            wire_bytes: case.wire_bytes,
            samples: connections.len(),
            timeouts: connections.iter().flat_map(|s| s.stalled_at_ms).count(),
            timeout_ms: Some(case.timeout.as_secs_f64() * 1e3),
            published_response_ms: published::response_ms(&case.scenario, &case.conditions),
            baseline: None,
            response_ms_samples: connections.iter().map(|s| s.response_ms).collect(),
            failures,
            figures,
            connections,
        }
    }

    pub(crate) fn name(&self) -> String {
        format!("{} at {}", self.label.scenario, self.label.conditions)
    }

    /// The median of the differences between samples that lost the same packet numbers.
    fn minus(&self, other: &Self) -> Option<Estimate> {
        let response = |sample: &Sample| sample.observed(sample.response_ms);
        let differences = self.connections.iter().filter_map(|own| {
            let at = (other.connections).binary_search_by_key(&own.index, |s| s.index);
            Some(response(own).minus(response(&other.connections[at.ok()?])))
        });
        Estimate::quantile(differences, 0.5)
    }
}

/// `pairs` are scenarios with their baselines.
pub(super) fn compare_with_baselines(
    rows: &mut [Row],
    conditions: Conditions,
    pairs: &[(Scenario, Scenario)],
) {
    let mut rows = Vec::from_iter(rows.iter_mut().filter(|r| r.label.conditions == conditions));
    for (scenario, baseline) in pairs {
        let place = |wanted| rows.iter().position(|row| row.label.scenario == wanted);
        if let Some((own, other)) = place(*scenario).zip(place(*baseline)) {
            let difference = rows[own].minus(rows[other]);
            rows[own].baseline = Some(baseline.to_string());
            (rows[own].figures).set("response_ms_difference", difference, 3);
        }
    }
}

/// A line for each connection.
pub(crate) fn samples_csv(rows: &[Row]) -> Result<String> {
    let lines = rows.iter();
    csv::text(lines.flat_map(|row| row.connections.iter().map(|s| csv::both(&row.label, s))))
}

/// On a lossy link, connections that stall are a result and not a fault.
pub(crate) fn ensure_none_failed(rows: &[Row]) -> Result<()> {
    lab::ensure_none_failed(rows.iter().map(|row| (&row.label.scenario, &row.failures)))?;
    for row in rows {
        ensure!(
            row.timeouts == 0 || row.label.conditions.shape.loss_percent > 0.0,
            "{} of {} connections timed out for {}; raise --timeout",
            row.timeouts,
            row.samples,
            row.name()
        );
    }
    Ok(())
}

/// What a reader must know before trusting the rows.
pub(crate) fn warnings(rows: &[Row]) -> Vec<String> {
    let about = |applies: fn(&Row) -> bool, text: &str| {
        let mut concerned = rows.iter().filter(|row| applies(row));
        let first = concerned.next()?.name();
        let count = 1 + concerned.count();
        Some(format!(
            "In {count} of {} rows {text} The first is {first}.",
            rows.len()
        ))
    };
    let warnings = [
        about(
            |row| {
                let tolerated = (row.label.conditions.shape.rtt_ms * 0.02).max(0.5);
                row.figures.value("lag_ms_p50") > Some(tolerated)
            },
            "the link ran late, so their times are too high; use an idle machine, or lower --parallel.",
        ),
        about(
            |row| row.timeouts > 0 && row.timeout_ms.is_some(),
            "connections stalled. They count as slower than the timeout, and ≥ marks a figure \
             that is only a lower bound; raise --timeout to resolve it.",
        ),
        about(
            |row| row.timeouts > 0 && row.timeout_ms.is_none(),
            "connections stalled and were left out, so their times are too low.",
        ),
        about(
            |row| row.failures.error.is_some(),
            "handshakes failed, and are in no figure.",
        ),
    ];
    warnings.into_iter().flatten().collect()
}

fn label_cells(label: &Label) -> Vec<String> {
    let shape = label.conditions.shape;
    let link = [shape.rtt_ms, shape.bandwidth_mbps, shape.loss_percent];
    let others = label.conditions.others().join(", ");
    link.iter().map(f64::to_string).chain([others]).collect()
}

impl output::Row for Row {
    const COLUMNS: &'static [(&'static str, Align)] = &[
        ("label", Align::Left),
        ("mode", Align::Left),
        ("group", Align::Left),
        ("leaf", Align::Left),
        ("chain", Align::Left),
        ("link", Align::Left),
        ("RTT ms", Align::Right),
        ("Mbit/s", Align::Right),
        ("loss %", Align::Right),
        ("conditions", Align::Left),
        ("request ms p50", Align::Right),
        ("authenticated p50", Align::Right),
        ("server done p50", Align::Right),
        ("response p50", Align::Right),
        ("p95", Align::Right),
        ("published", Align::Right),
        ("stalled", Align::Right),
        ("failures", Align::Right),
    ];

    fn cells(&self) -> Vec<String> {
        let published = (self.published_response_ms).zip(self.figures.value("response_ms_p50"));
        let published = published.map(|(published, ours)| {
            let difference = (ours / published - 1.0) * 100.0;
            format!("{published:.1} ({difference:+.1}%)")
        });
        let if_any = |count: usize| lab::count_cell((count > 0).then_some(count));
        let mut cells = self.label.scenario.cells();
        cells.push(self.label.link.name().to_owned());
        cells.extend(label_cells(&self.label));
        let medians = [
            "request_ms_p50",
            "authenticated_ms_p50",
            "server_done_ms_p50",
        ];
        cells.extend(medians.map(|name| self.figures.bare_cell(name, 1)));
        cells.extend(["response_ms_p50", "response_ms_p95"].map(|n| self.figures.cell(n, 1)));
        cells.push(published.unwrap_or_default());
        cells.extend([self.timeouts, self.failures.failures].map(if_any));
        cells
    }
}

/// A row beside its baseline.
#[derive(Serialize)]
pub(crate) struct Difference<'a>(&'a Row);

pub(crate) fn differences(rows: &[Row]) -> Vec<Difference<'_>> {
    let compared = rows.iter().filter(|row| row.baseline.is_some());
    compared.map(Difference).collect()
}

impl output::Row for Difference<'_> {
    const COLUMNS: &'static [(&'static str, Align)] = &[
        ("of", Align::Left),
        ("against", Align::Left),
        ("RTT ms", Align::Right),
        ("Mbit/s", Align::Right),
        ("loss %", Align::Right),
        ("conditions", Align::Left),
        ("response later by ms, median of pairs", Align::Right),
    ];

    fn cells(&self) -> Vec<String> {
        let Self(row) = self;
        let names = [
            row.label.scenario.to_string(),
            row.baseline.clone().unwrap_or_default(),
        ];
        let difference = row.figures.cell("response_ms_difference", 1);
        [names.to_vec(), label_cells(&row.label), vec![difference]].concat()
    }
}
