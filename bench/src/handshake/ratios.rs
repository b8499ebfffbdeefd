//! The main comparisons, from the rows of one run.

use kemtls_core::Side;
use serde::Serialize;

use super::Implementation::{Ours, Rustls, RustlsKemSuite};
use super::{Entrant, Implementation, Row};
use crate::lab::catalog::{ECDSA_LEAF, HYBRID, LEVEL_1, WEB};
use crate::lab::flags::distinct;
use crate::lab::scenario::Mode::{Kemtls, KemtlsPdk, Resumed, Tls13, Tls13Cached};
use crate::lab::scenario::Scenario;
use crate::lab::{cell, published};
use crate::output::{self, Align};
use crate::stats::{Estimate, Figures};

#[derive(Serialize)]
pub(super) struct Ratio {
    figure: &'static str,
    of: String,
    against: String,
    #[serde(skip)]
    ratio: Estimate,
    published: Option<f64>,
}

/// Its name in the table, its field, and its value in each turn.
pub(crate) type Figure = (&'static str, &'static str, fn(&Row) -> Vec<f64>);

pub(crate) const SERVER: Figure = ("server CPU", "server_us", |row| {
    of_side(&row.cpu.turns_us, Side::Server)
});
pub(crate) const CLIENT: Figure = ("client CPU", "client_us", |row| {
    of_side(&row.cpu.turns_us, Side::Client)
});
const SERVER_PUBLIC_KEY: Figure = ("server public-key time", "server_public_key_us", |row| {
    of_side(&row.cpu.public_key_turns_us, Side::Server)
});
const BULK: Figure = ("throughput", "bulk_mb_per_s", |_| Vec::new());
const QUIC_BULK: Figure = ("QUIC throughput", "quic_bulk_mb_per_s", |_| Vec::new());
// The heap is counted exactly, while the resident size is an estimate.
const IDLE_SERVER: Figure = ("idle server heap", "server_memory.idle_heap", |_| {
    Vec::new()
});
const IDLE_CLIENT: Figure = ("idle client heap", "client_memory.idle_heap", |_| {
    Vec::new()
});

fn of_side(turns: &[[f64; 2]], side: Side) -> Vec<f64> {
    turns.iter().map(|turn| turn[side as usize]).collect()
}

/// Rows take their turns in the same rounds, so those are compared in pairs where they are known.
pub(crate) fn ratio((_, field, turns): Figure, of: &Row, against: &Row) -> Option<Estimate> {
    let pairs = Vec::from_iter(turns(of).into_iter().zip(turns(against)));
    let whole = |row| Figures::of(row).get(field);
    Estimate::ratio_of_means(&pairs).or_else(|| whole(of)?.over(whole(against)?))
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
    let cold = Vec::from_iter(rows.iter().map(|row| row.entrant).filter(is_ours_and_cold));
    let scenarios = Vec::from_iter(cold.iter().map(|entrant| entrant.scenario));
    for (&of, baseline) in cold.iter().zip(Scenario::baselines(&scenarios)) {
        pairs.extend(baseline.map(|index| (of, cold[index])));
    }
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
    let mut comparisons = Vec::from_iter(distinct(pairs).into_iter().flat_map(on_each_side));
    let beside_rustls = |figure| (figure, ours(Kemtls), by(Rustls, signed), None);
    comparisons.extend([BULK, QUIC_BULK, IDLE_SERVER, IDLE_CLIENT].map(beside_rustls));
    comparisons.push((
        SERVER_PUBLIC_KEY,
        by(Ours, LEVEL_1.short(Kemtls)),
        by(Ours, LEVEL_1.short(Tls13)),
        Some(1.0 - published::SERVER_SAVING_PERCENT / 100.0),
    ));
    let compare = |(figure, of, against, published): (Figure, Entrant, Entrant, _)| {
        let row = |entrant| rows.iter().find(|row| row.entrant == entrant);
        Some(Ratio {
            figure: figure.0,
            of: describe(&of),
            against: describe(&against),
            ratio: ratio(figure, row(of)?, row(against)?)?,
            published,
        })
    };
    comparisons.into_iter().filter_map(compare).collect()
}

pub(crate) fn is_ours_and_cold(entrant: &Entrant) -> bool {
    entrant.implementation == Ours && !entrant.scenario.warm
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
            self.ratio.cell(3),
            cell(self.published, 2),
        ]
    }
}
