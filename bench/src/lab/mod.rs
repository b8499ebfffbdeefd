//! What every handshake benchmark shares: scenarios, certificates, and the two ends to run.

pub(crate) mod algorithms;
pub(crate) mod catalog;
pub(crate) mod endpoint;
pub(crate) mod flags;
pub(crate) mod in_memory;
pub(crate) mod models;
pub(crate) mod name;
pub(crate) mod ours;
pub(crate) mod over_tcp;
pub(crate) mod pki;
pub(crate) mod plan;
pub(crate) mod progress;
pub(crate) mod published;
pub(crate) mod quic;
pub(crate) mod scenario;
pub(crate) mod scenario_file;
pub(crate) mod stock;
pub(crate) mod sweep;
pub(crate) mod throwaway;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

/// The handshakes that were left out of a row's figures, because they failed or ended in another
/// way than was asked.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Failures {
    pub(crate) failures: usize,
    /// Why the first one failed.
    pub(crate) error: Option<String>,
}

impl Failures {
    pub(crate) fn record(&mut self, error: &anyhow::Error) {
        self.failures += 1;
        self.error.get_or_insert_with(|| format!("{error:#}"));
    }

    pub(crate) fn add(&mut self, other: Self) {
        self.failures += other.failures;
        self.error = self.error.take().or(other.error);
    }
}

/// Fails the command, once its rows are printed, if any of them had failures.
pub(crate) fn ensure_none_failed<'a>(
    rows: impl IntoIterator<Item = (&'a scenario::Scenario, &'a Failures)>,
) -> Result<()> {
    let mut failed = rows.into_iter().filter(|(_, row)| row.failures > 0);
    let Some((scenario, first)) = failed.next() else {
        return Ok(());
    };
    let count = first.failures + failed.map(|(_, row)| row.failures).sum::<usize>();
    let cause = first.error.as_deref().unwrap_or_default();
    bail!("{count} handshakes failed and are in no figure; the first, of {scenario}: {cause}")
}

/// Ends the program with the exit code of wrong usage.
pub(crate) fn wrong_usage(message: impl std::fmt::Display) -> ! {
    let kind = clap::error::ErrorKind::ArgumentConflict;
    let message = crate::output::markup::plain(&message.to_string());
    clap::Error::raw(kind, format!("{message}\n")).exit()
}

pub(crate) fn rounded(value: f64, decimals: i32) -> f64 {
    let scale = 10f64.powi(decimals);
    (value * scale).round() / scale
}

/// A table cell, empty where nothing was measured.
pub(crate) fn cell(value: Option<f64>, decimals: usize) -> String {
    value.map_or_else(String::new, |value| format!("{value:.decimals$}"))
}

/// A table cell for a whole number, empty where there is none.
pub(crate) fn count_cell(value: Option<usize>) -> String {
    value.map_or_else(String::new, |value| value.to_string())
}
