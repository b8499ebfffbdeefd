//! What a command is to run, from its flags and files.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::flags::ScenarioArgs;
use super::scenario::Scenario;
use super::scenario_file::ScenarioFile;
use super::sweep::SweepArgs;
use super::{models, wrong_usage};
use crate::input::Input;

#[derive(clap::Args)]
#[command(next_help_heading = "Files")]
pub(crate) struct PlanArgs {
    /// Modelled algorithms, which have only sizes and times (TOML)
    #[arg(long, value_name = "FILE")]
    algorithms: Option<PathBuf>,
    /// Labelled scenarios, with the flags as their keys (TOML)
    #[arg(long, value_name = "FILE")]
    scenarios: Option<PathBuf>,
    #[command(flatten)]
    flags: ScenarioArgs,
}

/// A scenario, with the conditions that it sets for itself.
#[derive(Clone)]
pub(crate) struct Plan {
    pub(crate) scenario: Scenario,
    pub(crate) sweep: SweepArgs,
    /// A paper's figures by their names, with a value for each of the conditions.
    pub(crate) published: BTreeMap<String, Vec<f64>>,
    pub(crate) note: String,
}

impl From<Scenario> for Plan {
    fn from(scenario: Scenario) -> Self {
        Self {
            scenario,
            sweep: SweepArgs::default(),
            published: BTreeMap::new(),
            note: String::new(),
        }
    }
}

impl Plan {
    pub(crate) fn all(scenarios: Vec<Scenario>) -> Vec<Self> {
        scenarios.into_iter().map(Self::from).collect()
    }

    pub(crate) fn scenarios(plans: &[Self]) -> Vec<Scenario> {
        plans.iter().map(|plan| plan.scenario).collect()
    }
}

impl PlanArgs {
    pub(crate) fn is_empty(&self) -> bool {
        let has_files = self.algorithms.is_some() || self.scenarios.is_some();
        !has_files && self.flags == ScenarioArgs::default()
    }

    /// What was asked for, if anything. Flags that contradict each other end the program.
    pub(crate) fn chosen(&self) -> Result<Option<Vec<Plan>>> {
        if let Some(path) = &self.algorithms {
            models::load(path)?;
        }
        let mut plans = Vec::new();
        if let Some(path) = &self.scenarios {
            let file = ScenarioFile::parse(&Input::read(path, 1)?)?;
            if let Some((_, why)) = file.needing_liboqs.into_iter().next() {
                return Err(why);
            }
            ensure!(!file.plans.is_empty(), "{path:?} has no [[scenario]]");
            plans = file.plans;
        }
        if self.flags != ScenarioArgs::default() {
            plans.extend(Plan::all(match self.flags.combine() {
                Err(why) if why.is::<kem_certs::Error>() => return Err(why),
                result => result.unwrap_or_else(|why| wrong_usage(format!("{why:#}"))),
            }));
        }
        if plans.is_empty() && self.algorithms.is_some() {
            eprintln!("warning: no scenario names a model; give one as --group, --leaf or --ca");
        }
        Ok((!plans.is_empty()).then_some(plans))
    }
}
