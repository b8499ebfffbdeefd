//! `kemtls-bench handshake`: what a handshake costs each side, beside stock rustls.

mod bulk;
mod cpu;
mod entrant;
mod memory;
mod rate;
pub(crate) mod ratios;
mod tables;
pub(crate) mod worker;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

pub(crate) use self::entrant::{Entrant, Implementation};
pub(crate) use self::memory::count_allocations;
pub(crate) use self::tables::tables;
use crate::lab::name::Name;
use crate::lab::pki::Pki;
use crate::lab::plan::{Plan, PlanArgs};
use crate::lab::scenario::{Mode, Scenario};
use crate::lab::{self, Failures, catalog, models};
use crate::{machine, output};

/// Measure CPU time, throughput and memory of each side, beside stock rustls
///
/// Every implementation gets the same chain, group and cipher suite, with tickets off. Times are
/// means of the thread's CPU time, so that pool refills and the retries of ML-DSA signing count.
/// Brackets and ± give 95% confidence intervals. A handshake that fails or ends in another mode is
/// counted, never timed, and makes the command fail.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kemtls-bench handshake --quick\n  \
    kemtls-bench handshake --only cpu --mode kemtls,kemtls-pdk --group MLKEM768")]
pub(crate) struct Args {
    /// Measure fewer rows for about 20 seconds, not two minutes
    #[arg(long)]
    quick: bool,
    /// Take only these measurements
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    only: Vec<Part>,
    /// Beside each of our rows, add one whose ends remember the chains that they have verified
    #[arg(long)]
    warm: bool,
    /// Print JSON, not tables
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    plans: PlanArgs,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Part {
    /// CPU time of a handshake in memory
    Cpu,
    /// Throughput of application data, in TLS records and in QUIC
    Bulk,
    /// Heap and stack
    Memory,
    /// Connections per second over loopback TCP
    Rate,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let chosen = args.plans.chosen()?.as_deref().map(Plan::scenarios);
    machine::announce();
    let mut run = Run::new(chosen, args.quick, args.warm)?;
    for &part in Part::value_variants() {
        if args.only.is_empty() || args.only.contains(&part) {
            run.measure(part)?;
        }
    }
    if args.json {
        output::write(&(serde_json::to_string_pretty(&run.rows)? + "\n"))?;
    } else {
        let text = tables(&run.rows)
            .into_iter()
            .filter(|t| !t.rows.is_empty())
            .map(|t| t.markdown(2));
        output::write(&text.collect::<Vec<_>>().join("\n"))?;
    }
    ensure_none_failed(&run.rows)
}

pub(crate) fn ensure_none_failed(rows: &[Row]) -> Result<()> {
    lab::ensure_none_failed(
        rows.iter()
            .map(|row| (&row.entrant.scenario, &row.failures)),
    )
}

/// One implementation in one scenario. What was not measured is null.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Row {
    #[serde(flatten)]
    pub(crate) entrant: Entrant,
    /// The ML-KEM back end of all figures but `connections_per_second`.
    backend: Name,
    #[serde(flatten)]
    pub(crate) cpu: cpu::Cpu,
    /// By ML-KEM back end.
    connections_per_second: BTreeMap<String, f64>,
    /// The half-widths of their intervals.
    #[serde(default)]
    connections_per_second_error: BTreeMap<String, f64>,
    bulk_mb_per_s: Option<f64>,
    bulk_mb_per_s_low: Option<f64>,
    bulk_mb_per_s_high: Option<f64>,
    /// The same under quinn.
    quic_bulk_mb_per_s: Option<f64>,
    quic_bulk_mb_per_s_low: Option<f64>,
    quic_bulk_mb_per_s_high: Option<f64>,
    server_memory: Option<memory::Footprint>,
    client_memory: Option<memory::Footprint>,
    #[serde(flatten)]
    pub(crate) failures: Failures,
}

/// The rows, as the measurements fill them in.
pub(crate) struct Run {
    pub(crate) rows: Vec<Row>,
    is_standard: bool,
    quick: bool,
    pki: Pki,
}

impl Run {
    pub(crate) fn new(chosen: Option<Vec<Scenario>>, quick: bool, warm: bool) -> Result<Self> {
        let backend = Name(kem_suite::mlkem_backend()?);
        let is_standard = chosen.is_none();
        let scenarios = chosen.unwrap_or_else(|| catalog::handshake(quick));
        let entrants = scenarios.iter().flat_map(|scenario| {
            let warm = warm.then(|| Entrant::ours(scenario.warmed()));
            Entrant::all_for(scenario).chain(warm)
        });
        let mut pki = Pki::default();
        let entrants = entrants.filter(|entrant| entrant.takes_its_chain(&mut pki));
        let rows = entrants.map(|entrant| Row {
            entrant,
            backend,
            cpu: cpu::Cpu::default(),
            connections_per_second: BTreeMap::new(),
            connections_per_second_error: BTreeMap::new(),
            bulk_mb_per_s: None,
            bulk_mb_per_s_low: None,
            bulk_mb_per_s_high: None,
            quic_bulk_mb_per_s: None,
            quic_bulk_mb_per_s_low: None,
            quic_bulk_mb_per_s_high: None,
            server_memory: None,
            client_memory: None,
            failures: Failures::default(),
        });
        Ok(Self {
            rows: rows.collect(),
            is_standard,
            quick,
            pki,
        })
    }

    pub(crate) fn measure(&mut self, part: Part) -> Result<()> {
        match part {
            Part::Cpu => self.measure_cpu(),
            Part::Bulk => self.measure_bulk(),
            Part::Memory => self.measure_memory(),
            Part::Rate => self.measure_rate(),
        }
    }

    /// The time to spend on each row.
    fn budget(&self, quick_ms: u64) -> Duration {
        Duration::from_millis(quick_ms * if self.quick { 1 } else { 4 })
    }

    /// Throughput and resident memory hardly depend on the handshake, so few standard rows get them.
    fn in_depth(&self) -> impl Fn(&Row) -> bool + use<> {
        let is_standard = self.is_standard;
        move |row| !is_standard || ratios::compares(&row.entrant)
    }

    fn measure_cpu(&mut self) -> Result<()> {
        eprintln!("measuring CPU time");
        let results = cpu::measure(&entrants(&self.rows), self.budget(250), &mut self.pki)?;
        for (row, (cpu, failures)) in self.rows.iter_mut().zip(results) {
            row.cpu = cpu;
            row.failures.add(failures);
        }
        Ok(())
    }

    fn measure_bulk(&mut self) -> Result<()> {
        eprintln!("measuring throughput");
        let (in_depth, budget) = (self.in_depth(), self.budget(150));
        let mut rows: Vec<_> = self.rows.iter_mut().filter(|row| in_depth(row)).collect();
        let entrants = entrants(rows.iter().map(|row| &**row));
        for (row, result) in rows
            .iter_mut()
            .zip(bulk::measure(&entrants, budget, &mut self.pki)?)
        {
            let Ok([tls, quic]) = result.inspect_err(|why| row.failures.record(why)) else {
                continue;
            };
            row.bulk_mb_per_s = Some(tls.value);
            (row.bulk_mb_per_s_low, row.bulk_mb_per_s_high) = (tls.low, tls.high);
            row.quic_bulk_mb_per_s = Some(quic.value);
            (row.quic_bulk_mb_per_s_low, row.quic_bulk_mb_per_s_high) = (quic.low, quic.high);
        }
        Ok(())
    }

    fn measure_memory(&mut self) -> Result<()> {
        eprintln!("measuring memory");
        let in_depth = self.in_depth();
        let rows = self.rows.iter().map(|row| (row.entrant, in_depth(row)));
        let results = worker::memory(rows.collect())?;
        for (row, result) in self.rows.iter_mut().zip(results) {
            (row.client_memory, row.server_memory) = (result.client, result.server);
            row.failures.add(result.failures);
        }
        Ok(())
    }

    fn measure_rate(&mut self) -> Result<()> {
        eprintln!("measuring connections per second");
        let is_standard = self.is_standard;
        let is_slow = |row: &Row| {
            let mut models = (row.entrant.scenario.algorithms()).filter_map(|a| models::named(&a));
            models.any(|model| model.longest_us() > 1e6)
        };
        let is_wanted = |row: &Row, backend| {
            let Entrant { scenario, .. } = row.entrant;
            let compares_groups = scenario.mode == Mode::Kemtls && !scenario.mutual;
            (row.backend.0 == backend || compares_groups || !is_standard) && !is_slow(row)
        };
        for row in self.rows.iter().filter(|row| is_slow(row)) {
            eprintln!(
                "skipped: {} has an operation of over a second",
                row.entrant.scenario
            );
        }
        let by_backend = Vec::from_iter(machine::backends()?.iter().map(|backend| {
            let rows = self
                .rows
                .iter()
                .filter(|row| is_wanted(row, backend.name()));
            (backend.name(), entrants(rows))
        }));
        let results = worker::rate(&by_backend, self.budget(100))?;
        for (&(backend, _), results) in by_backend.iter().zip(results) {
            let rows = self.rows.iter_mut().filter(|row| is_wanted(row, backend));
            for (row, result) in rows.zip(results) {
                let named = |figure: Option<f64>| Some((backend.to_owned(), figure?.round()));
                row.connections_per_second.extend(named(result.per_second));
                row.connections_per_second_error.extend(named(result.error));
                row.failures.add(result.failures);
            }
        }
        Ok(())
    }
}

fn entrants<'a>(rows: impl IntoIterator<Item = &'a Row>) -> Vec<Entrant> {
    rows.into_iter().map(|row| row.entrant).collect()
}
