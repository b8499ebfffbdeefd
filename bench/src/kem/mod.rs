//! `kemtls-bench kem`: each KEM operation, beside other implementations.

mod aws_lc;
mod inputs;
mod ours;
mod peers;

use std::time::Duration;

use anyhow::{Result, ensure};
use mlkem_avx512::{MlKem512, MlKem768, MlKem1024};
use serde::{Deserialize, Serialize};

use self::inputs::Inputs;
use crate::lab::name::Name;
use crate::lab::wrong_usage;
use crate::machine;
use crate::measure::{self, Subject, Timing};
use crate::output::{self, Align};
use crate::stats::Figures;

/// Time each KEM operation beside other implementations
///
/// All get the same inputs and take turns on the CPU, and each one's output is checked first.
/// A ratio above 1 means that ours is faster. Build with `--features oqs` to add liboqs.
#[derive(clap::Args, Default)]
#[command(after_help = "Example:\n  kemtls-bench kem --quick --algorithm ML-KEM-768")]
pub(crate) struct Args {
    /// Measure for a few seconds, not half a minute
    #[arg(long)]
    pub(crate) quick: bool,
    /// Print JSON, not a table
    #[arg(long)]
    pub(crate) json: bool,
    /// Measure only these algorithms
    #[arg(long, value_name = "LIST")]
    pub(crate) algorithm: Option<String>,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    machine::announce();
    output::print(&rows(args)?, args.json)
}

/// Measures everything that `args` selects.
pub(crate) fn rows(args: &Args) -> Result<Vec<Row>> {
    let backends = machine::backends()?;
    let inputs = [
        Inputs::new::<MlKem512>(),
        Inputs::new::<MlKem768>(),
        Inputs::new::<MlKem1024>(),
    ];
    let mut cases = Vec::new();
    for &backend in &backends {
        ours::add::<MlKem512>(&mut cases, backend, &inputs[0])?;
        ours::add::<MlKem768>(&mut cases, backend, &inputs[1])?;
        ours::add::<MlKem1024>(&mut cases, backend, &inputs[2])?;
    }
    peers::add(&mut cases, &inputs)?;
    if let Some(list) = &args.algorithm {
        select(&mut cases, list);
    }

    let per_case = Duration::from_millis(if args.quick { 25 } else { 150 });
    let budget = per_case * cases.len() as u32;
    let (labels, mut subjects): (Vec<_>, Vec<_>) = cases
        .into_iter()
        .map(|case| (case.label, case.subject))
        .unzip();
    let timings = measure::interleave(&mut subjects, budget);
    let mut rows: Vec<Row> = labels
        .into_iter()
        .zip(timings)
        .map(|(label, timing)| Row::new(label, timing))
        .collect();
    compare_with_peers(&mut rows);
    Ok(grouped(rows))
}

/// One implementation of one operation.
struct Case<'a> {
    label: Label,
    subject: Subject<'a>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Label {
    pub(crate) algorithm: String,
    pub(crate) operation: Name,
    pub(crate) implementation: String,
    /// How many operations one call of the subject does.
    #[serde(skip)]
    per_call: usize,
    /// For our own rows: the algorithm and operation of the peers to compare with.
    #[serde(skip)]
    rivals: Option<(&'static str, &'static str)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Row {
    #[serde(flatten)]
    pub(crate) label: Label,
    best_peer: Option<String>,
    /// Those of a [`Timing`], then `times_best_peer` and `times_oqs`.
    #[serde(flatten)]
    pub(crate) figures: Figures,
    #[serde(skip)]
    timing: Timing,
}

impl Row {
    fn new(label: Label, timing: Timing) -> Self {
        let timing = timing.each_of(label.per_call);
        Self {
            label,
            best_peer: None,
            figures: timing.figures(),
            timing,
        }
    }
}

impl output::Row for Row {
    const COLUMNS: &'static [(&'static str, Align)] = &[
        ("algorithm", Align::Left),
        ("operation", Align::Left),
        ("implementation", Align::Left),
        ("ns", Align::Right),
        ("cycles", Align::Right),
        ("× oqs", Align::Right),
        ("× best peer", Align::Right),
        ("best peer", Align::Left),
    ];

    fn cells(&self) -> Vec<String> {
        vec![
            self.label.algorithm.clone(),
            self.label.operation.to_string(),
            self.label.implementation.clone(),
            self.figures.bare_cell("ns", 0),
            self.figures.bare_cell("cycles", 0),
            self.figures.cell("times_oqs", 2),
            self.figures.cell("times_best_peer", 2),
            self.best_peer.clone().unwrap_or_default(),
        ]
    }
}

/// Keeps the listed algorithms and the peers that they are compared with. An unknown name is
/// wrong usage.
fn select(cases: &mut Vec<Case<'_>>, list: &str) {
    let plain = |name: &str| name.trim().replace('-', "").to_lowercase();
    let wanted: Vec<String> = list.split([',', ':']).map(plain).collect();
    let mut known: Vec<&str> = cases
        .iter()
        .map(|case| case.label.algorithm.as_str())
        .collect();
    known.sort_unstable();
    known.dedup();
    if let Some(name) = wanted
        .iter()
        .find(|name| !known.iter().any(|known| plain(known) == **name))
    {
        let known = known.join(", ");
        wrong_usage(format!(
            "unknown algorithm {name:?}; the known ones are {known}"
        ));
    }
    let is_wanted = |label: &Label| wanted.contains(&plain(&label.algorithm));
    let rivals: Vec<_> = cases
        .iter()
        .filter(|case| is_wanted(&case.label))
        .filter_map(|case| case.label.rivals)
        .collect();
    cases.retain(|Case { label, .. }| {
        is_wanted(label) || rivals.iter().any(|rival| label.is_peer_in(*rival))
    });
}

impl Label {
    /// A peer with no prepared keys does that job from key bytes, so those rows compete too.
    fn is_peer_in(&self, (algorithm, operation): (&str, &str)) -> bool {
        !self.implementation.starts_with("ours")
            && self.algorithm == algorithm
            && [operation, operation.trim_end_matches("-prepared")].contains(&self.operation.0)
    }
}

fn compare_with_peers(rows: &mut [Row]) {
    let all = rows.to_vec();
    for row in rows {
        let is_rival = |peer: &&Row| (row.label.rivals).is_some_and(|r| peer.label.is_peer_in(r));
        let mut peers = Vec::from_iter(all.iter().filter(is_rival));
        peers.sort_by(|a, b| a.timing.median_ns.total_cmp(&b.timing.median_ns));
        row.best_peer = peers.first().map(|peer| peer.label.implementation.clone());
        let oqs = peers.iter().find(|peer| peer.label.implementation == "oqs");
        for (name, peer) in [("times_best_peer", peers.first()), ("times_oqs", oqs)] {
            let ratio = peer.and_then(|peer| row.timing.times_as_fast_as(&peer.timing));
            row.figures.set(name, ratio, 2);
        }
    }
}

/// Brings each algorithm's rows together, and within them each operation's.
fn grouped(mut rows: Vec<Row>) -> Vec<Row> {
    let labels: Vec<Label> = rows.iter().map(|row| row.label.clone()).collect();
    rows.sort_by_cached_key(|Row { label, .. }| {
        let same_algorithm = |other: &Label| other.algorithm == label.algorithm;
        let same_operation =
            |other: &Label| same_algorithm(other) && other.operation == label.operation;
        (
            labels.iter().position(same_algorithm),
            labels.iter().position(same_operation),
        )
    });
    rows
}

/// Adds one implementation's cases for one algorithm.
struct Entrant<'a, 'c> {
    cases: &'c mut Vec<Case<'a>>,
    algorithm: String,
    implementation: String,
    inputs: &'a Inputs,
}

impl<'a> Entrant<'a, '_> {
    /// Adds one of the standard ML-KEM operations, after checking it on every input.
    ///
    /// `work` returns the shared secret, or for `keygen` the last 32 bytes of the public key. It
    /// returns `None` only where its API draws its own randomness, so that nothing can be compared.
    fn checked(
        &mut self,
        operation: &'static str,
        mut work: impl FnMut(&inputs::Input) -> Result<Option<[u8; 32]>> + 'a,
    ) -> Result<()> {
        let inputs = self.inputs.of(operation);
        for input in inputs {
            ensure!(
                work(input)?.is_none_or(|output| output == input.expected(operation)),
                "{} gives a wrong result for {} {operation}",
                self.implementation,
                self.algorithm
            );
        }
        let mut next = inputs::endless(inputs);
        let subject =
            measure::whole(move || work(next()).expect("it succeeded on this input before"));
        self.push(operation, 1, Some(operation), subject);
        Ok(())
    }

    /// `rival` is the peers' ML-KEM operation that this one is compared with.
    fn push(
        &mut self,
        operation: &'static str,
        per_call: usize,
        rival: Option<&'static str>,
        subject: Subject<'a>,
    ) {
        let rival = rival.filter(|_| self.implementation.starts_with("ours"));
        let label = Label {
            algorithm: self.algorithm.clone(),
            operation: Name(operation),
            implementation: self.implementation.clone(),
            per_call,
            rivals: rival.map(|operation| (self.inputs.algorithm, operation)),
        };
        self.cases.push(Case { label, subject });
    }
}

/// The last 32 bytes, in the form that [`Entrant::checked`] wants.
fn tail(bytes: &[u8]) -> Result<Option<[u8; 32]>> {
    ensure!(
        bytes.len() >= 32,
        "the output has only {} bytes",
        bytes.len()
    );
    Ok(bytes.last_chunk().copied())
}
