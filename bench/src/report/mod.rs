//! `kemtls-bench report`: every measurement, as one page and as data.

mod charts;
mod contents;
mod data;
pub(crate) mod document;
pub(crate) mod findings;
pub(crate) mod provenance;
mod results;
mod svg;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;

use anyhow::{Context, Result};
use clap::ValueEnum;

use self::provenance::Provenance;
pub(crate) use self::results::Results;
use crate::lab::flags::distinct;
use crate::lab::plan::{Plan, PlanArgs};
use crate::lab::scenario::Scenario;
use crate::lab::sweep::SweepArgs;
use crate::lab::{catalog, wrong_usage};
use crate::network::{self, LinkArgs, calibrate};
use crate::{handshake, kem, machine, output, primitives, sizes};

/// Run the measurements, and write one page with findings and charts
///
/// DIR gets report.html, which needs no other file, the same data as report.md, report.json and
/// CSV files, the raw samples, each chart as SVG and each table as LaTeX. The files are replaced
/// after every step, so an interrupted run keeps what it has finished.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kemtls-bench report --out lab --quick\n  \
    kemtls-bench report --out ntru --mode tls13,kemtls --group sntrup761 --rtt 50 --loss 0,2,5\n  \
    kemtls-bench report --out again --from lab/report.json")]
pub(crate) struct Args {
    /// The directory to write to. An earlier report in it is replaced
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Take about a minute, not three
    #[arg(long)]
    quick: bool,
    /// Only these parts
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    only: Vec<Part>,
    /// Measure nothing, and draw these results again. No JSON or CSV file is written
    #[arg(long, value_name = "REPORT.json", conflicts_with_all = ["quick", "LinkArgs"])]
    from: Option<PathBuf>,
    #[command(flatten)]
    sweep: SweepArgs,
    #[command(flatten)]
    link: LinkArgs,
    #[command(flatten)]
    plans: PlanArgs,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Sizes,
    Kem,
    Primitives,
    Handshake,
    Network,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let results = match &args.from {
        Some(path) => args.redraw(path)?,
        None => args.measure()?,
    };
    output::write(&format!("{}\n", args.out.join("report.html").display()))?;
    network::warn(&results.warnings());
    if args.from.is_none() {
        handshake::ensure_none_failed(&results.handshake)?;
        network::ensure_none_failed(&results.network)?;
    }
    Ok(())
}

pub(crate) fn create_directory(path: &Path) -> Result<()> {
    fs::create_dir_all(path).with_context(|| format!("cannot create {path:?}"))
}

impl Args {
    fn wants(&self, part: Part) -> bool {
        self.only.is_empty() || self.only.contains(&part)
    }

    fn redraw(&self, path: &Path) -> Result<Results> {
        if !self.plans.is_empty() || self.sweep != SweepArgs::default() {
            wrong_usage("--from measures nothing, so it takes no scenario or conditions");
        }
        let mut results = Results::read(path)?;
        results.sizes.retain(|_| self.wants(Part::Sizes));
        results.kem.retain(|_| self.wants(Part::Kem));
        results.primitives.retain(|_| self.wants(Part::Primitives));
        results.handshake.retain(|_| self.wants(Part::Handshake));
        results.calibration.retain(|_| self.wants(Part::Network));
        results.network.retain(|_| self.wants(Part::Network));
        create_directory(&self.out)?;
        contents::document(&results).save(&self.out)?;
        Ok(results)
    }

    fn measure(&self) -> Result<Results> {
        let chosen = self.plans.chosen()?;
        let own_plans = chosen.as_deref().unwrap_or_default();
        let open = || self.link.open(own_plans, &self.sweep, None);
        let link = self.wants(Part::Network).then(open).transpose()?;
        let grid = |link| (self.link).standard_grid(chosen.clone(), &self.sweep, link, self.quick);
        let grid = link.as_ref().map(grid).transpose()?;
        machine::announce();
        let mut results = Results::new(Provenance::gather(link.as_ref(), self.link.seed)?);
        create_directory(&self.out)?;

        if self.wants(Part::Sizes) {
            let plans = chosen.clone();
            let plans = plans.unwrap_or_else(|| Plan::all(standard_sizes(self.quick)));
            results.sizes = sizes::rows(&plans, &self.sweep)?;
            self.save(&mut results)?;
        }
        if self.wants(Part::Kem) {
            eprintln!("measuring the KEMs");
            results.kem = kem::rows(&kem::Args {
                quick: self.quick,
                ..kem::Args::default()
            })?;
            self.save(&mut results)?;
        }
        let scenarios = chosen.as_deref().map(Plan::scenarios);
        if self.wants(Part::Primitives) {
            eprintln!("measuring the primitives");
            let scenarios = scenarios.clone();
            let scenarios = scenarios.unwrap_or_else(|| catalog::handshake(self.quick));
            let names = Vec::from_iter(scenarios.iter().flat_map(Scenario::algorithms));
            results.primitives = primitives::rows(&names, self.quick)?;
            self.save(&mut results)?;
        }
        if self.wants(Part::Handshake) {
            let mut handshakes = handshake::Run::new(scenarios, self.quick, false)?;
            for &part in handshake::Part::value_variants() {
                handshakes.measure(part)?;
                results.handshake.clone_from(&handshakes.rows);
                self.save(&mut results)?;
            }
        }
        if let Some((link, grid)) = link.zip(grid) {
            results.calibration = calibrate::rows(&link, &grid.shapes(), self.link.seed)?;
            self.save(&mut results)?;
            grid.run(&link, &AtomicBool::new(false), |rows| {
                rows.clone_into(&mut results.network);
                self.save(&mut results)
            })?;
            link.finish()?;
        }
        results.complete = true;
        self.save(&mut results)?;
        Ok(results)
    }

    fn save(&self, results: &mut Results) -> Result<()> {
        let document = contents::document(results);
        results.warnings.clone_from(&document.warnings);
        results.findings.clone_from(&document.findings);
        for (name, text) in data::files(results)? {
            output::save(&self.out.join(name), &text)?;
        }
        document.save(&self.out)
    }
}

/// The standard table of sizes, and whatever else the chart of size against CPU time needs.
fn standard_sizes(quick: bool) -> Vec<Scenario> {
    distinct([catalog::sizes(), catalog::handshake(quick)].concat())
}
