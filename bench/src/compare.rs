//! `kemtls-bench compare`: what changed between two runs.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde::Serialize;

use crate::network;
use crate::output::{self, Align};
use crate::report::Results;
use crate::stats::Figures;

/// Show how the figures of two runs differ
///
/// Each file is a report.json, or what sizes, kem, primitives, handshake or network printed with
/// --json. Rows are matched by their label, or else by their scenario. A figure has changed if the
/// two 95% confidence intervals do not overlap. Those cover the noise within a run, and not how a
/// machine drifts between two.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kemtls-bench compare before/report.json after/report.json")]
pub(crate) struct Args {
    #[arg(value_name = "A.json")]
    before: PathBuf,
    #[arg(value_name = "B.json")]
    after: PathBuf,
    /// Print JSON, not a table
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Row {
    part: &'static str,
    row: String,
    figure: &'static str,
    /// `a`, `b` and `change_percent`.
    #[serde(flatten)]
    figures: Figures,
    /// `higher`, `lower`, `same`, or `unclear` if the intervals overlap or are missing.
    verdict: &'static str,
}

/// A row of a run: its part and its name, its fields, and those of them to compare.
type Entry = ((&'static str, String), Figures, &'static [&'static str]);

pub(crate) fn run(args: &Args) -> Result<()> {
    let (before, after) = (Results::read(&args.before)?, Results::read(&args.after)?);
    let (old, new) = (entries(&before), entries(&after));
    let by_name: HashMap<_, _> = new.iter().map(|(name, fields, _)| (name, fields)).collect();
    let (mut rows, mut shared) = (Vec::new(), 0);
    for (name, a, figures) in &old {
        if let Some(b) = by_name.get(name) {
            rows.extend(
                figures
                    .iter()
                    .filter_map(|figure| Row::new(name, figure, a, b)),
            );
            shared += 1;
        }
    }
    ensure!(!rows.is_empty(), "the two runs have no row in common");
    output::print(&rows, args.json)?;

    let facts = before.provenance.facts().into_iter();
    let facts = facts.zip(after.provenance.facts());
    let differing = facts.filter(|(a, b)| a != b && !["Command", "Started"].contains(&a.0));
    let mut warnings = Vec::from_iter(
        differing.map(|((name, a), (_, b))| format!("{name}: {a:?} in A, {b:?} in B")),
    );
    for (file, count, run) in [("A", old.len(), &before), ("B", new.len(), &after)] {
        warnings.extend(
            (count > shared).then(|| format!("{} rows are only in {file}", count - shared)),
        );
        warnings.extend(run.warnings().iter().map(|text| format!("{file}: {text}")));
    }
    network::warn(&warnings);
    Ok(())
}

fn entries(results: &Results) -> Vec<Entry> {
    fn part<R: Serialize>(
        part: &'static str,
        rows: &[R],
        name: fn(&R) -> String,
        figures: &'static [&'static str],
    ) -> Vec<Entry> {
        let entry = |row| ((part, name(row)), Figures::of(row), figures);
        rows.iter().map(entry).collect()
    }
    const OF_HANDSHAKES: &[&str] = &[
        "server_us",
        "client_us",
        "connections_per_second.avx512",
        "connections_per_second.avx512-base",
        "connections_per_second.avx2",
        "connections_per_second.portable",
        "bulk_mb_per_s",
        "quic_bulk_mb_per_s",
        "server_memory.idle_heap",
        "client_memory.idle_heap",
    ];
    let parts = [
        part(
            "sizes",
            &results.sizes,
            |row| row.scenario.to_string(),
            &["wire_bytes", "round_trips", "quic_round_trips_to_response"],
        ),
        part(
            "kem",
            &results.kem,
            |row| {
                format!(
                    "{} {} {}",
                    row.label.implementation, row.label.algorithm, row.label.operation
                )
            },
            &["ns"],
        ),
        part(
            "primitives",
            &results.primitives,
            |row| format!("{} {} {}", row.kind, row.algorithm, row.operation),
            &["ns"],
        ),
        part(
            "handshake",
            &results.handshake,
            |row| {
                format!(
                    "{} {}",
                    row.entrant.implementation.name(),
                    row.entrant.scenario
                )
            },
            OF_HANDSHAKES,
        ),
        part(
            "network",
            &results.network,
            network::Row::name,
            &["response_ms_p50", "response_ms_p95"],
        ),
    ];
    parts.into_iter().flatten().collect()
}

impl Row {
    fn new(
        (part, row): &(&'static str, String),
        figure: &'static str,
        a: &Figures,
        b: &Figures,
    ) -> Option<Self> {
        let (a, b) = (a.get(figure)?, b.get(figure)?);
        let change = b.over(a).map(|ratio| ratio.map(|r| (r - 1.0) * 100.0));
        let mut figures = Figures::default();
        figures.set("a", Some(a), 3);
        figures.set("b", Some(b), 3);
        figures.set("change_percent", change, 2);
        let verdict = match change.and_then(|change| change.sign()) {
            Some(std::cmp::Ordering::Less) => "lower",
            Some(_) => "higher",
            None if a == b && a.low == Some(a.value) && a.high == a.low => "same",
            None => "unclear",
        };
        Some(Self {
            part,
            row: row.clone(),
            figure,
            figures,
            verdict,
        })
    }
}

impl output::Row for Row {
    const COLUMNS: &'static [(&'static str, Align)] = &[
        ("part", Align::Left),
        ("row", Align::Left),
        ("figure", Align::Left),
        ("A", Align::Right),
        ("B", Align::Right),
        ("change %", Align::Right),
        ("B is", Align::Left),
    ];

    fn cells(&self) -> Vec<String> {
        vec![
            self.part.to_owned(),
            self.row.clone(),
            self.figure.to_owned(),
            self.figures.bare_cell("a", 1),
            self.figures.bare_cell("b", 1),
            self.figures.cell("change_percent", 1),
            self.verdict.to_owned(),
        ]
    }
}
