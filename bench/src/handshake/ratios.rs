//! The main comparisons, from the rows of one run.

use serde::Serialize;

use super::Implementation::{Ours, Rustls, RustlsKemSuite};
use super::memory::Footprint;
use super::{Entrant, Implementation, Row};
use crate::lab::catalog::{ECDSA_LEAF, HYBRID, LEVEL_1, WEB};
use crate::lab::scenario::Mode::{Kemtls, KemtlsPdk, Resumed, Tls13, Tls13Cached};
use crate::lab::scenario::Scenario;
use crate::lab::{cell, published};
use crate::output::{self, Align};

#[derive(Serialize)]
pub(super) struct Ratio {
    figure: &'static str,
    of: String,
    against: String,
    ratio: f64,
    published: Option<f64>,
}

type Figure = (&'static str, fn(&Row) -> Option<f64>);

const SERVER: Figure = ("server CPU", |row| row.cpu.server_us);
const CLIENT: Figure = ("client CPU", |row| row.cpu.client_us);
const SERVER_PUBLIC_KEY: Figure = ("server public-key time", |row| row.cpu.server_public_key_us);
const BULK: Figure = ("throughput", |row| row.bulk_mb_per_s);
const IDLE_SERVER: Figure = ("idle server heap", |row| idle(row.server_memory?));
const IDLE_CLIENT: Figure = ("idle client heap", |row| idle(row.client_memory?));

/// The heap is counted exactly, while the resident size is an estimate.
fn idle(footprint: Footprint) -> Option<f64> {
    Some(footprint.idle_heap as f64)
}

fn by(implementation: Implementation, scenario: Scenario) -> Entrant {
    Entrant {
        scenario,
        implementation,
    }
}

/// Whether the entrant's throughput and idle memory are compared with another's.
pub(super) fn compares(entrant: &Entrant) -> bool {
    let compared = [
        by(Rustls, WEB.long(Tls13)),
        by(Ours, WEB.long(Tls13)),
        by(Rustls, HYBRID.long(Tls13)),
        by(Ours, HYBRID.long(Kemtls)),
        by(Ours, HYBRID.long(KemtlsPdk)),
    ];
    compared.contains(entrant)
}

/// The ratios whose two rows were both measured.
pub(super) fn all(rows: &[Row]) -> Vec<Ratio> {
    let ours = |mode| by(Ours, HYBRID.long(mode));
    let signed = HYBRID.long(Tls13);
    let mut pairs = Vec::new();
    for scenario in [signed, ECDSA_LEAF, WEB.long(Tls13)] {
        pairs.extend([Rustls, Ours].map(|peer| (ours(Kemtls), by(peer, scenario))));
    }
    pairs.push((ours(KemtlsPdk), ours(Tls13Cached)));
    pairs
        .extend([signed, WEB.long(Tls13)].map(|each| (by(RustlsKemSuite, each), by(Rustls, each))));
    for warm in rows
        .iter()
        .map(|row| row.entrant)
        .filter(|entrant| entrant.scenario.warm)
    {
        let cold = Scenario {
            warm: false,
            ..warm.scenario
        };
        if cold.sends_certificates() || cold.mode == Resumed {
            pairs.push((warm, by(Ours, cold)));
        }
    }

    let on_each_side = |(of, against)| [SERVER, CLIENT].map(|side| (side, of, against, None));
    let mut comparisons = Vec::from_iter(pairs.into_iter().flat_map(on_each_side));
    let beside_rustls = |figure| (figure, ours(Kemtls), by(Rustls, signed), None);
    comparisons.extend([BULK, IDLE_SERVER, IDLE_CLIENT].map(beside_rustls));
    comparisons.push((
        SERVER_PUBLIC_KEY,
        by(Ours, LEVEL_1.short(Kemtls)),
        by(Ours, LEVEL_1.short(Tls13)),
        Some(1.0 - published::SERVER_SAVING_PERCENT / 100.0),
    ));
    let compare = |((figure, read), of, against, published): (Figure, Entrant, Entrant, _)| {
        let value = |entrant| read(rows.iter().find(|row| row.entrant == entrant)?);
        Some(Ratio {
            figure,
            of: describe(&of),
            against: describe(&against),
            ratio: value(of)? / value(against)?,
            published,
        })
    };
    comparisons.into_iter().filter_map(compare).collect()
}

fn describe(entrant: &Entrant) -> String {
    format!("{} {}", entrant.implementation.name(), entrant.scenario)
}

impl output::Row for Ratio {
    const COLUMNS: &'static [(&'static str, Align)] = &[
        ("figure", Align::Left),
        ("of", Align::Left),
        ("against", Align::Left),
        ("ratio", Align::Right),
        ("published", Align::Right),
    ];

    fn cells(&self) -> Vec<String> {
        vec![
            self.figure.into(),
            self.of.clone(),
            self.against.clone(),
            cell(Some(self.ratio), 3),
            cell(self.published, 2),
        ]
    }
}
