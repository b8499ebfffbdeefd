//! `kemtls-bench papers`: published tables, with our figures beside theirs.

mod measure;
mod shipped;

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::Result;
use clap::builder::PossibleValuesParser;
use serde::Serialize;

use self::measure::{Bench, Figure, Line};
pub(crate) use self::shipped::plans;
use self::shipped::{FILES, Measure, PAPERS, Paper};
use crate::lab::flags::distinct;
use crate::lab::scenario_file::ScenarioFile;
use crate::lab::sweep::SweepArgs;
use crate::lab::{cell, models};
use crate::machine;
use crate::network::{self, LinkArgs};
use crate::output::{self, Align, Table};
use crate::report::document::{Chapter, Document};
use crate::report::provenance::Provenance;
use crate::report::{self, findings};

/// Of `papers.json`. Fields may be added without raising it.
const FORMAT_VERSION: u32 = 1;
/// How close a handshake time must be to count as met.
const TOLERANCE_PERCENT: f64 = 5.0;
const TERMS: &str = "A real row runs the algorithms themselves. A modelled row has at least one \
    that exists only as sizes and times, in a real handshake. Kyber and Dilithium run as ML-KEM and \
    ML-DSA where their sizes are the same. Bytes and handshake times should agree with the \
    published ones. CPU times, cycles and rates are from other machines, so only their ratios can. \
    Brackets hold 95% confidence intervals, and papers.json has the others. \
    \"skipped\" marks what this CPU or build cannot run.";

/// Measure the tables of five papers, and print our figures beside theirs
///
/// DIR gets papers.html, papers.md and papers.json, each table as LaTeX, and the scenario file
/// behind it. The files are replaced after every table, so an interrupted run keeps those that it
/// has finished.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kemtls-bench papers --out papers\n  \
    kemtls-bench papers --out sizes --only stebila-sizes,schwabe")]
pub(crate) struct Args {
    /// The directory to write to. An earlier run in it is replaced
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Only these papers or tables
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = names())]
    only: Vec<String>,
    /// Measure CPU times briefly, and skip the slowest operations
    #[arg(long)]
    quick: bool,
    #[command(flatten)]
    link: LinkArgs,
}

fn names() -> PossibleValuesParser {
    let papers = PAPERS.iter().map(|(name, ..)| *name);
    PossibleValuesParser::new(papers.chain(FILES.iter().map(|(name, _)| *name)))
}

#[derive(Serialize)]
struct Run {
    format_version: u32,
    complete: bool,
    #[serde(flatten)]
    provenance: Provenance,
    warnings: Vec<String>,
    tables: Vec<Measured>,
    left_out: Vec<String>,
}

#[derive(Serialize)]
struct Measured {
    name: &'static str,
    source: &'static str,
    #[serde(skip)]
    paper: Paper,
    rows: Vec<Line>,
    /// Where KEMTLS wins and loses in it.
    findings: Vec<String>,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let mut chosen = Vec::new();
    let mut left_out = Vec::new();
    for (author, source, omissions) in PAPERS {
        let is_wanted = |name: &&str| {
            let is_listed = args.only.iter().any(|only| only == name || only == author);
            name.starts_with(author) && (is_listed || args.only.is_empty())
        };
        let names = Vec::from_iter(FILES.iter().map(|(name, _)| *name).filter(is_wanted));
        for &name in &names {
            chosen.push((name, source, shipped::paper(name)?));
        }
        let omissions = omissions.iter().filter(|_| !names.is_empty());
        left_out.extend(omissions.map(|what| format!("{}: {what}.", short(source))));
    }
    let needs_link = (chosen.iter()).any(|(.., paper)| paper.measure == Measure::Network);
    let open = || args.link.open(&[], &SweepArgs::default(), None);
    let link = needs_link.then(open).transpose()?;
    machine::announce();
    let provenance = Provenance::gather(link.as_ref(), args.link.seed)?;
    let mut run = Run {
        format_version: FORMAT_VERSION,
        complete: false,
        warnings: provenance.warnings(),
        provenance,
        tables: Vec::new(),
        left_out,
    };
    let mut bench = Bench {
        link: link.as_ref(),
        link_args: &args.link,
        quick: args.quick,
        timed: HashMap::new(),
    };
    report::create_directory(&args.out)?;
    output::save(&args.out.join("algorithms.toml"), models::SHIPPED)?;

    let count = chosen.len();
    for (number, (name, source, paper)) in chosen.into_iter().enumerate() {
        eprintln!("table {} of {count}: {name}", number + 1);
        let input = shipped::input(name);
        output::save(&args.out.join(&input.path), &input.text)?;
        let file = ScenarioFile::parse(&input)?;
        let skipped = file.needing_liboqs.iter();
        (run.left_out).extend(skipped.map(|(label, _)| {
            format!("{name}: {label}, which needs a build with --features oqs.")
        }));
        let (rows, results) = bench.measure(&paper, &file.plans)?;
        let warnings = network::warnings(&results.network).into_iter();
        run.warnings
            .extend(warnings.map(|text| format!("{name}: {text}")));
        run.tables.push(Measured {
            name,
            source,
            paper,
            rows,
            findings: findings::against_signed(&results),
        });
        run.complete = number + 1 == count;
        let json = serde_json::to_string_pretty(&run)? + "\n";
        output::save(&args.out.join("papers.json"), &json)?;
        run.document().save(&args.out)?;
    }
    link.iter().try_for_each(network::Link::finish)?;
    network::warn(&run.warnings);
    output::write(&format!("{}\n", args.out.join("papers.html").display()))
}

/// The first author.
fn short(source: &str) -> &str {
    source.split([',', ' ']).next().unwrap_or(source)
}

impl Figure {
    fn difference_percent(&self) -> Option<f64> {
        Some((self.ours()?.value / self.published? - 1.0) * 100.0)
    }
}

impl Run {
    fn document(&self) -> Document {
        let mut chapters = Vec::from_iter(self.tables.iter().map(Measured::chapter));
        chapters.push(Chapter {
            title: "Left out".to_owned(),
            text: "What the papers have, and this page does not.".to_owned(),
            notes: self.left_out.clone(),
            ..Chapter::default()
        });
        let mut warnings = self.warnings.clone();
        warnings.extend((!self.complete).then(|| "This run has not finished.".to_owned()));
        Document {
            name: "papers",
            title: "Published tables, measured again",
            findings: self.findings(),
            warnings,
            terms: TERMS,
            chapters,
            facts: self.provenance.facts(),
        }
    }

    fn findings(&self) -> Vec<String> {
        let agreement = |table: &Measured| {
            let (tolerance, what) = match table.paper.measure {
                Measure::Sizes => (0.0, "counts are exact".to_owned()),
                Measure::Network => (
                    TOLERANCE_PERCENT,
                    format!("times are met within {TOLERANCE_PERCENT}%"),
                ),
                _ => return None,
            };
            let figures = table.rows.iter().flat_map(|line| &line.figures);
            let differences = Vec::from_iter(figures.filter_map(Figure::difference_percent));
            let met = differences
                .iter()
                .filter(|by| by.abs() <= tolerance)
                .count();
            let (author, title, all) = (short(table.source), &table.paper.title, differences.len());
            Some(format!("{author}, {title}: {met} of {all} {what}."))
        };
        let mut findings = Vec::from_iter(self.tables.iter().filter_map(agreement));
        findings.push("The notes under each table explain its differences, and say where KEMTLS wins and loses.".to_owned());
        findings
    }
}

impl Measured {
    fn chapter(&self) -> Chapter {
        let noted = self.rows.iter().filter(|line| !line.note.is_empty());
        let notes = distinct(noted.map(|line| format!("{}: {}", line.label, line.note)));
        Chapter {
            title: format!("{}: {}", short(self.source), self.paper.title),
            text: format!("From {}. {}", self.source, self.paper.text.trim()),
            charts: Vec::new(),
            tables: vec![self.table()],
            notes: [notes, self.findings.clone()].concat(),
        }
    }

    fn table(&self) -> Table {
        let is_network = self.paper.measure == Measure::Network;
        let decimals = usize::from(is_network || self.paper.measure == Measure::Cpu);
        let mut columns = Vec::from(["row", "kind", "link"].map(|name| (name.into(), Align::Left)));
        for (_, heading) in &self.paper.columns {
            let headings = [heading, "published", "off by %"];
            columns.extend(headings.map(|name| (name.to_owned(), Align::Right)));
        }
        let cells = |line: &Line| {
            let kind = if line.modelled { "modelled" } else { "real" };
            let link = line.conditions.clone().unwrap_or_default();
            let mut cells = vec![line.label.clone(), kind.to_owned(), link];
            for (name, _) in &self.paper.columns {
                let figure = line.figures.iter().find(|figure| figure.name == *name);
                cells.extend(figure.map_or_else(Default::default, |figure| {
                    let ours = match (figure.ours(), self.paper.measure) {
                        (None, _) => "skipped".to_owned(),
                        (Some(ours), Measure::Cpu | Measure::Rate) => ours.cell(decimals),
                        (Some(ours), _) => ours.bare_cell(decimals),
                    };
                    let off = figure.difference_percent().filter(|_| is_network);
                    let off = off.map(|by| format!("{by:+.1}")).unwrap_or_default();
                    [ours, cell(figure.published, decimals), off]
                }));
            }
            cells
        };
        let rows = self.rows.iter().map(cells).collect();
        Table::from_cells(self.name, "Ours beside theirs", columns, rows)
    }
}
