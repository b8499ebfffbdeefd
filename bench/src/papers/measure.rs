//! Measures the rows of one published table.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;

use anyhow::{Context, Result};
use serde::Serialize;

use super::shipped::{Measure, Paper, Primitive};
use crate::lab::name::Name;
use crate::lab::plan::Plan;
use crate::lab::sweep::SweepArgs;
use crate::network::{self, Link, LinkArgs};
use crate::report::Results;
use crate::stats::{Estimate, Figures};
use crate::{handshake, kem, primitives, sizes, sntrup};

/// Enough for a median with an interval.
const SAMPLES: u32 = 21;

/// One line of a table.
#[derive(Serialize)]
pub(super) struct Line {
    pub(super) label: String,
    pub(super) modelled: bool,
    pub(super) conditions: Option<String>,
    pub(super) figures: Vec<Figure>,
    pub(super) note: String,
}

#[derive(Serialize)]
pub(super) struct Figure {
    pub(super) name: String,
    /// `ours` with its interval. It is null where this machine or build cannot measure it.
    #[serde(flatten)]
    fields: Figures,
    pub(super) published: Option<f64>,
}

impl Figure {
    fn new(name: &str, ours: Option<Estimate>, published: Option<f64>) -> Self {
        let mut fields = Figures::default();
        fields.set("ours", ours, 3);
        Self {
            name: name.to_owned(),
            fields,
            published,
        }
    }

    pub(super) fn ours(&self) -> Option<Estimate> {
        self.fields.get("ours")
    }
}

pub(super) struct Bench<'a> {
    pub(super) link: Option<&'a Link>,
    pub(super) link_args: &'a LinkArgs,
    pub(super) quick: bool,
    /// The rows of `kem` and `sntrup`, which several tables share.
    pub(super) timed: HashMap<Measure, Vec<Figures>>,
}

impl Bench<'_> {
    /// The lines, and the rows behind them.
    pub(super) fn measure(
        &mut self,
        paper: &Paper,
        plans: &[Plan],
    ) -> Result<(Vec<Line>, Results)> {
        let mut results = Results::default();
        let mut lines = Vec::new();
        match paper.measure {
            Measure::Sizes => {
                results.sizes = sizes::rows(plans, &SweepArgs::default())?;
                let rows = plans.iter().zip(&results.sizes);
                lines.extend(
                    rows.map(|(plan, row)| line(paper, (plan, plans), 0, &with_objects(row))),
                );
            }
            Measure::Cpu | Measure::Rate => {
                let mut run = handshake::Run::new(Some(Plan::scenarios(plans)), self.quick, false)?;
                (run.rows).retain(|row| handshake::ratios::is_ours_and_cold(&row.entrant));
                run.measure(match paper.measure {
                    Measure::Cpu => handshake::Part::Cpu,
                    _ => handshake::Part::Rate,
                })?;
                handshake::ensure_none_failed(&run.rows)?;
                results.handshake = run.rows;
                let rows = plans.iter().zip(&results.handshake);
                lines.extend(
                    rows.map(|(plan, row)| line(paper, (plan, plans), 0, &Figures::of(row))),
                );
            }
            Measure::Network => {
                let link = self.link.context("there is no link")?;
                let grid = (self.link_args).grid(plans, &SweepArgs::default(), link, SAMPLES)?;
                grid.run(link, &AtomicBool::new(false), |rows| {
                    rows.clone_into(&mut results.network);
                    Ok(())
                })?;
                network::ensure_none_failed(&results.network)?;
                for plan in plans {
                    let rows =
                        (results.network.iter()).filter(|row| row.label.scenario == plan.scenario);
                    lines.extend(rows.enumerate().map(|(link, row)| Line {
                        conditions: Some(row.label.conditions.words()[..2].join(", ")),
                        ..line(paper, (plan, plans), link, &row.figures)
                    }));
                }
            }
            Measure::Kem | Measure::Sntrup | Measure::Primitives => {
                let timed = self.timed(paper)?;
                lines.extend(paper.primitives.iter().map(|row| cycles(paper, row, timed)));
            }
        }
        Ok((lines, results))
    }

    fn timed(&mut self, paper: &Paper) -> Result<&[Figures]> {
        fn fields(rows: Vec<impl Serialize>) -> Vec<Figures> {
            rows.iter().map(Figures::of).collect()
        }
        let quick = self.quick;
        let rows = match (self.timed.remove(&paper.measure), paper.measure) {
            (Some(known), Measure::Kem | Measure::Sntrup) => known,
            (_, Measure::Kem) => fields(kem::rows(&kem::Args {
                quick,
                ..kem::Args::default()
            })?),
            (_, Measure::Sntrup) => fields(sntrup::rows(quick)?),
            _ => {
                let names = paper.primitives.iter().map(|row| Name::new(&row.algorithm));
                fields(primitives::rows(&Vec::from_iter(names), quick)?)
            }
        };
        Ok(self.timed.entry(paper.measure).or_insert(rows))
    }
}

/// A row's fields, and the bytes of each kind of object.
fn with_objects(row: &sizes::Row) -> Figures {
    let mut figures = Figures::of(row);
    let objects = [
        ("key_exchange", sizes::KEY_EXCHANGE),
        ("authentication", sizes::AUTHENTICATION),
        ("leaf_key", &sizes::KEYS[..1]),
        ("leaf_signature", &sizes::SIGNATURES[..1]),
        ("intermediate_key", &sizes::KEYS[1..]),
        ("intermediate_signature", &sizes::SIGNATURES[1..]),
    ];
    for (figure, names) in objects {
        figures.put(figure, row.bytes_of(names));
    }
    // TCP's, and the request's own.
    figures.put("round_trips_to_response", row.round_trips + 2);
    figures
}

/// A time is its median. A row with published figures has those, and the ones that no row has.
fn line(paper: &Paper, (plan, all): (&Plan, &[Plan]), link: usize, ours: &Figures) -> Line {
    let has = |plan: &Plan, name: &str| plan.published.contains_key(name);
    let names = paper.columns.iter().map(|(name, _)| name).filter(|name| {
        plan.published.is_empty() || has(plan, name) || !all.iter().any(|other| has(other, name))
    });
    let figures = names.map(|name| {
        let ours = ours.get(name).or_else(|| ours.get(&format!("{name}_p50")));
        let published = plan.published.get(name).and_then(|values| values.get(link));
        Figure::new(name, ours, published.copied())
    });
    Line {
        label: plan
            .scenario
            .label
            .as_deref()
            .unwrap_or_default()
            .to_owned(),
        modelled: plan.scenario.modelled,
        conditions: None,
        figures: figures.collect(),
        note: plan.note.clone(),
    }
}

fn cycles(paper: &Paper, row: &Primitive, timed: &[Figures]) -> Line {
    let is_ours = |name: &str| match (&row.backend, name.strip_prefix("ours-")) {
        (Some(wanted), backend) => backend == Some(wanted),
        (None, backend) => backend.is_some(),
    };
    let is_row = |each: &&Figures, figure: &str| {
        let operation = each.text("operation").unwrap_or_default();
        let batch = each.value("batch").filter(|&keys| keys > 1.0);
        each.text("algorithm") == Some(&row.algorithm)
            && each.text("implementation").is_none_or(is_ours)
            && figure == batch.map_or(operation.to_owned(), |keys| format!("{operation}-{keys}"))
    };
    let figures = paper.columns.iter().filter_map(|(name, _)| {
        let ours = timed.iter().find(|each| is_row(each, name));
        let ours = ours.and_then(|each| each.get("cycles"));
        Some(Figure::new(name, ours, Some(*row.published.get(name)?)))
    });
    Line {
        label: row.label.clone(),
        modelled: false,
        conditions: None,
        figures: figures.collect(),
        note: String::new(),
    }
}
