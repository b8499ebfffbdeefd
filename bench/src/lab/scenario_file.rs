//! A file of labelled scenarios. Its keys are flags, and the flags' own parser reads them.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Error, Result, anyhow, bail};
use clap::error::{ContextKind, ErrorKind};
use clap::{CommandFactory, Parser};
use serde::Deserialize;
use toml::{Spanned, Value};

use super::flags::ScenarioArgs;
use super::name::Name;
use super::plan::Plan;
use super::sweep::SweepArgs;
use crate::input::Input;

const VERSION: u32 = 1;
const MOST_SCENARIOS: usize = 500;
/// The keys whose values are relative to the file.
const PATHS: [&str; 3] = ["cert", "key", "cacert"];

type Table = BTreeMap<Spanned<String>, Value>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Contents {
    version: Option<Spanned<u32>>,
    /// For `papers`, which reads it itself.
    #[serde(rename = "paper")]
    _paper: Option<serde::de::IgnoredAny>,
    #[serde(default)]
    defaults: Table,
    #[serde(default)]
    scenario: Vec<Spanned<Table>>,
}

#[derive(Parser)]
#[command(no_binary_name = true, disable_help_flag = true)]
struct Entry {
    #[command(flatten)]
    scenario: ScenarioArgs,
    #[command(flatten)]
    sweep: SweepArgs,
}

#[derive(Default)]
pub(crate) struct ScenarioFile {
    pub(crate) plans: Vec<Plan>,
    /// The labels of those that this build cannot run, and why.
    pub(crate) needing_liboqs: Vec<(String, Error)>,
}

pub(super) fn check_version(input: &Input, version: Option<Spanned<u32>>) -> Result<()> {
    match version.filter(|version| *version.get_ref() != VERSION) {
        Some(version) => {
            let cause = format!("this program reads version {VERSION} only");
            Err(input.fault(version.span().start, cause))
        }
        None => Ok(()),
    }
}

impl ScenarioFile {
    pub(crate) fn parse(input: &Input) -> Result<Self> {
        let contents: Contents = input.toml()?;
        check_version(input, contents.version)?;
        let mut file = Self::default();
        for table in &contents.scenario {
            let at = table.span().start;
            let keys = Keys::new(input, &contents.defaults, table.get_ref());
            match keys.plans() {
                Ok(plans) => file.add(plans).map_err(|why| input.fault(at, why))?,
                Err(why) => {
                    let located = keys.fault().unwrap_or_else(|| input.fault(at, &why));
                    let Some(kem_suite::Error::NeedsOqs(_)) = why.downcast_ref() else {
                        return Err(located);
                    };
                    let label = keys.get("label").and_then(Value::as_str);
                    (file.needing_liboqs).push((label.unwrap_or_default().to_owned(), located));
                }
            }
        }
        Ok(file)
    }

    fn add(&mut self, plans: Vec<Plan>) -> Result<()> {
        for mut plan in plans {
            if self.plans.len() == MOST_SCENARIOS {
                bail!("a file makes at most {MOST_SCENARIOS} scenarios");
            }
            let name = plan.scenario.to_string();
            let same = |other: &&Plan| other.scenario.to_string() == name;
            match self.plans.iter().find(same) {
                Some(other) if other.scenario.label.is_some() => bail!("{name} is there twice"),
                Some(_) => {
                    let number = self.plans.len() + 1;
                    plan.scenario.label = Some(Name::new(format!("{name} #{number}")));
                }
                None => {}
            }
            self.plans.push(plan);
        }
        Ok(())
    }
}

/// A scenario's keys and the defaults that it leaves, each with its offset.
struct Keys<'a> {
    input: &'a Input,
    values: BTreeMap<String, (usize, &'a Value)>,
}

impl<'a> Keys<'a> {
    fn new(input: &'a Input, defaults: &'a Table, own: &'a Table) -> Self {
        let values = defaults.iter().chain(own).map(|(key, value)| {
            let name = key.get_ref().replace('_', "-");
            (name, (key.span().start, value))
        });
        let values = values.collect();
        Self { input, values }
    }

    fn get(&self, key: &str) -> Option<&'a Value> {
        Some(self.values.get(key)?.1)
    }

    fn plans(&self) -> Result<Vec<Plan>> {
        let flags = self.values.keys().map(|key| self.flag(key));
        let flags = flags.collect::<Result<Vec<_>>>()?.into_iter().flatten();
        let entry = Entry::try_parse_from(flags).map_err(first_lines)?;
        entry.sweep.conditions(None)?;
        let note = self.get("note").and_then(Value::as_str).unwrap_or_default();
        let published = self.published()?;
        let plan = |scenario| Plan {
            scenario,
            sweep: entry.sweep.clone(),
            published: published.clone(),
            note: note.to_owned(),
        };
        Ok(entry.scenario.combine()?.into_iter().map(plan).collect())
    }

    fn published(&self) -> Result<BTreeMap<String, Vec<f64>>> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "published holds numbers, or lists of them")]
        enum Values {
            One(f64),
            Many(Vec<f64>),
        }
        let table = self.get("published").cloned().map(Value::try_into);
        let table: Option<BTreeMap<String, Values>> = table.transpose()?;
        let listed = |(name, values)| match values {
            Values::One(value) => (name, vec![value]),
            Values::Many(values) => (name, values),
        };
        Ok(table.into_iter().flatten().map(listed).collect())
    }

    fn flag(&self, key: &str) -> Result<Option<String>> {
        let scalar = |value: &Value| match value {
            Value::String(text) => Ok(text.clone()),
            Value::Integer(number) => Ok(number.to_string()),
            Value::Float(number) => Ok(number.to_string()),
            other => Err(anyhow!("{key} cannot be a {}", other.type_str())),
        };
        let text = match self.values[key].1 {
            _ if ["note", "published"].contains(&key) => return Ok(None),
            // clap would take what follows the sign as the value, and `--` as the end of the flags.
            _ if key.is_empty() || key.contains('=') => bail!("unknown key {key:?}"),
            Value::Boolean(true) => return Ok(Some(format!("--{key}"))),
            Value::Boolean(false) => {
                let command = Entry::command();
                let flag = (command.get_arguments()).find(|flag| flag.get_long() == Some(key));
                match flag.map(|flag| flag.get_action().takes_values()) {
                    Some(false) => return Ok(None),
                    Some(true) => bail!("{key} cannot be a boolean"),
                    None => bail!("unknown key {key:?}"),
                }
            }
            Value::Array(list) => list
                .iter()
                .map(scalar)
                .collect::<Result<Vec<_>>>()?
                .join(","),
            Value::String(path) if PATHS.contains(&key) => {
                let folder = self.input.path.parent().unwrap_or(Path::new(""));
                folder.join(path).to_string_lossy().into_owned()
            }
            other => scalar(other)?,
        };
        Ok(Some(format!("--{key}={text}")))
    }

    /// The first key that is wrong by itself, with its line.
    fn fault(&self) -> Option<Error> {
        let check = |key: &str| match Entry::try_parse_from(self.flag(key)?) {
            Ok(entry) => entry.scenario.check_names(),
            Err(why) if why.kind() == ErrorKind::MissingRequiredArgument => Ok(()),
            Err(why) if why.kind() == ErrorKind::UnknownArgument => {
                let similar = why.get(ContextKind::SuggestedArg).map(ToString::to_string);
                let hint = similar.map(|flag| format!("; did you mean {}?", &flag[2..]));
                bail!("unknown key {key:?}{}", hint.unwrap_or_default())
            }
            Err(why) => Err(first_lines(why)),
        };
        let faults =
            (self.values.iter()).filter_map(|(key, &(at, _))| Some((at, check(key).err()?)));
        let (at, why) = faults.min_by_key(|(at, _)| *at)?;
        Some(self.input.fault(at, why))
    }
}

/// clap's message without its advice on usage.
fn first_lines(error: clap::Error) -> Error {
    let text = error.to_string();
    let lines = text.trim_start_matches("error: ").lines();
    let lines = lines.map(str::trim).take_while(|line| !line.is_empty());
    anyhow!("{}", Vec::from_iter(lines).join(" "))
}
