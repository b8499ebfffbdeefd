//! `kemtls-bench report`: every measurement, as one page and as data.

mod charts;
mod data;
mod document;
mod provenance;
mod svg;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;

use anyhow::{Context, Result};
use clap::ValueEnum;
use kem_certs::atomic::{Access, Draft};
use serde::Serialize;

use self::provenance::Provenance;
use crate::lab::catalog;
use crate::lab::flags::ScenarioArgs;
use crate::lab::scenario::Scenario;
use crate::network::{self, LinkArgs, calibrate};
use crate::{handshake, kem, machine, output, sizes};

/// Of `report.json`. Fields may be added without raising it.
const FORMAT_VERSION: u32 = 1;

/// Run kem, sizes, handshake and network, and write one page with charts
///
/// DIR gets report.html, which needs no other file, the same data as report.md, report.json and
/// CSV files, the raw samples, and each chart as SVG. The files are replaced after every step, so
/// an interrupted run keeps what it has finished.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kemtls-bench report --out lab --quick\n  \
    kemtls-bench report --out ntru --mode tls13,kemtls --group sntrup761 --rtt 50 --loss 0,2,5")]
pub(crate) struct Args {
    /// The directory to write to. An earlier report in it is replaced
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Take about a minute, not three
    #[arg(long)]
    quick: bool,
    #[command(flatten)]
    link: LinkArgs,
    #[command(flatten)]
    scenario: ScenarioArgs,
}

/// All that has been measured so far.
#[derive(Serialize)]
struct Results {
    format_version: u32,
    complete: bool,
    #[serde(flatten)]
    provenance: Provenance,
    sizes: Vec<sizes::Row>,
    kem: Vec<kem::Row>,
    handshake: Vec<handshake::Row>,
    calibration: Vec<calibrate::Row>,
    network: Vec<network::Row>,
    /// Whether the rows are the standard ones, of which the charts show a choice.
    #[serde(skip)]
    is_standard: bool,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let chosen = args.scenario.chosen();
    let link = args.link.open(None)?;
    machine::announce();
    let mut results = Results {
        format_version: FORMAT_VERSION,
        complete: false,
        provenance: Provenance::gather(&link, args.link.seed)?,
        sizes: Vec::new(),
        kem: Vec::new(),
        handshake: Vec::new(),
        calibration: Vec::new(),
        network: Vec::new(),
        is_standard: chosen.is_none(),
    };
    let out = &args.out;
    fs::create_dir_all(out).with_context(|| format!("cannot create {out:?}"))?;

    let scenarios = chosen.clone().unwrap_or_else(|| standard_sizes(args.quick));
    results.sizes = sizes::rows(&scenarios, args.link.initial_window())?;
    results.save(out)?;

    eprintln!("measuring the KEMs");
    results.kem = kem::rows(&kem::Args {
        quick: args.quick,
        ..kem::Args::default()
    })?;
    results.save(out)?;

    let mut handshakes = handshake::Run::new(chosen.clone(), args.quick, false)?;
    for &part in handshake::Part::value_variants() {
        handshakes.measure(part)?;
        results.handshake.clone_from(&handshakes.rows);
        results.save(out)?;
    }

    let grid = args.link.grid(chosen, &link, args.quick);
    results.calibration = calibrate::rows(&link, &grid.shapes, args.link.seed)?;
    results.save(out)?;
    grid.run(&link, &AtomicBool::new(false), |rows| {
        results.network.extend(rows);
        grid.sort(&mut results.network);
        results.save(out)
    })?;
    link.finish()?;

    results.complete = true;
    results.save(out)?;
    output::write(&format!("{}\n", out.join("report.html").display()))?;
    network::warn_of_lag(&results.network);
    handshakes.ensure_none_failed()?;
    network::ensure_none_failed(&results.network)
}

/// The standard table of sizes, and whatever else the chart of size against CPU time needs.
fn standard_sizes(quick: bool) -> Vec<Scenario> {
    let mut scenarios = catalog::sizes();
    for scenario in catalog::handshake(quick) {
        if !scenarios.contains(&scenario) {
            scenarios.push(scenario);
        }
    }
    scenarios
}

impl Results {
    fn save(&self, directory: &Path) -> Result<()> {
        let charts = charts::all(self);
        let mut files = data::files(self)?;
        files.push(("report.html", document::html(self, &charts)));
        files.push(("report.md", document::markdown(self, &charts)));
        files.extend(charts.iter().map(|chart| (chart.file, chart.svg.clone())));
        for (name, text) in files {
            let path = directory.join(name);
            let written =
                Draft::new(&path, text.as_bytes(), Access::Public).and_then(Draft::replace);
            written.with_context(|| format!("cannot write {path:?}"))?;
        }
        Ok(())
    }
}
