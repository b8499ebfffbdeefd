//! `report.json`: all that a run has measured.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::provenance::Provenance;
use crate::input::Input;
use crate::lab::catalog;
use crate::lab::flags::distinct;
use crate::lab::scenario::Scenario;
use crate::network::{self, MOST_ROWS, calibrate};
use crate::{handshake, kem, primitives, sizes};

/// Fields may be added without raising it.
const FORMAT_VERSION: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Results {
    format_version: u32,
    pub(super) complete: bool,
    #[serde(flatten)]
    pub(crate) provenance: Provenance,
    /// For readers of the file. They follow from the rest, as do the findings.
    #[serde(skip_deserializing)]
    pub(super) warnings: Vec<String>,
    #[serde(skip_deserializing)]
    pub(super) findings: Vec<String>,
    pub(crate) sizes: Vec<sizes::Row>,
    pub(crate) kem: Vec<kem::Row>,
    #[serde(default)]
    pub(crate) primitives: Vec<primitives::Row>,
    pub(crate) handshake: Vec<handshake::Row>,
    pub(super) calibration: Vec<calibrate::Row>,
    pub(crate) network: Vec<network::Row>,
}

impl Results {
    pub(super) fn new(provenance: Provenance) -> Self {
        Self {
            format_version: FORMAT_VERSION,
            provenance,
            ..Self::default()
        }
    }

    /// Reads a `report.json`, or what a command has printed with `--json`.
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let text = Input::read(path, 64)?.text;
        Self::parse(&text).with_context(|| format!("cannot read {path:?} as results of the lab"))
    }

    fn parse(text: &str) -> Result<Self> {
        /// The parts, each with a field that only its rows have.
        const PARTS: [(&str, &str); 5] = [
            ("sizes", "flights"),
            ("kem", "best_peer"),
            ("primitives", "kind"),
            ("handshake", "server_us"),
            ("network", "response_ms_p50"),
        ];
        #[derive(Deserialize)]
        struct Head {
            format_version: u32,
        }
        let results: Self = if text.trim_start().starts_with('[') {
            let rows: Vec<Value> = serde_json::from_str(text)?;
            let has = |field| rows.first().is_some_and(|row| row.get(field).is_some());
            let part = PARTS.iter().find(|(_, field)| has(field));
            let (name, _) =
                part.context("it has no rows of sizes, kem, primitives, handshake or network")?;
            let mut whole = serde_json::to_value(Self::default())?;
            whole["complete"] = true.into();
            whole[name] = rows.into();
            serde_json::from_value(whole)?
        } else {
            let version = serde_json::from_str::<Head>(text)?.format_version;
            ensure!(
                version == FORMAT_VERSION,
                "it has version {version}, and this program reads {FORMAT_VERSION}"
            );
            serde_json::from_str(text)?
        };
        let counts = [
            results.sizes.len(),
            results.kem.len(),
            results.primitives.len(),
            results.handshake.len(),
            results.calibration.len(),
            results.network.len(),
        ];
        let fits = counts.iter().all(|&count| count <= MOST_ROWS);
        ensure!(fits, "a table has over {MOST_ROWS} rows");
        Ok(results)
    }

    pub(super) fn scenarios(&self) -> Vec<Scenario> {
        let sized = self.sizes.iter().map(|row| row.scenario);
        let timed = self.handshake.iter().map(|row| row.entrant.scenario);
        distinct((sized.chain(timed)).chain(self.network.iter().map(|row| row.label.scenario)))
    }

    /// Whether the rows are those of the standard tables, of which the charts show a choice.
    pub(super) fn is_standard(&self) -> bool {
        let measured = self.scenarios();
        let is_there = |wanted: &Scenario| {
            // Older reports do not name the client's leaf.
            (measured.iter()).any(|each| {
                Scenario {
                    client_leaf: wanted.client_leaf,
                    ..*each
                } == *wanted
            })
        };
        catalog::network().iter().all(is_there)
    }

    pub(crate) fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if !self.complete {
            warnings
                .push("This run has not finished. What it has not measured is left out.".into());
        }
        warnings.extend(self.provenance.warnings());
        let mut failed = self
            .handshake
            .iter()
            .filter(|row| row.failures.failures > 0);
        warnings.extend(failed.next().map(|row| {
            let first = row.entrant.scenario;
            format!("Handshakes in memory failed, and are in no figure. The first is {first}.")
        }));
        warnings.extend(calibrate::warnings(&self.calibration));
        warnings.extend(network::warnings(&self.network));
        warnings
    }
}
