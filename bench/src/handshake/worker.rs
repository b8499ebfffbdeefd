//! Measurements that need a process of their own: a back end is chosen once for each process, and
//! resident memory shows only in a heap that nothing else has used.

use std::io::Write;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Entrant, memory, rate};
use crate::output;

#[derive(Serialize, Deserialize)]
enum Job {
    Memory(Vec<(Entrant, bool)>),
    Rate(Vec<Entrant>, Duration),
}

pub(super) fn memory(entrants: Vec<(Entrant, bool)>) -> Result<Vec<memory::Outcome>> {
    delegate(&Job::Memory(entrants), kem_suite::mlkem_backend()?)
}

pub(super) fn rate(
    entrants: Vec<Entrant>,
    budget_each: Duration,
    backend: &str,
) -> Result<Vec<rate::Outcome>> {
    delegate(&Job::Rate(entrants, budget_each), backend)
}

fn delegate<T: DeserializeOwned>(job: &Job, backend: &str) -> Result<T> {
    let mut child = Command::new(std::env::current_exe()?)
        .arg("worker")
        .env("MLKEM_BACKEND", backend)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .context("cannot start a second kemtls-bench process")?;
    let mut input = child.stdin.take().expect("it was piped");
    let sent = input.write_all(&serde_json::to_vec(job)?);
    drop(input);
    let output = child.wait_with_output()?;
    ensure!(
        output.status.success(),
        "the measuring process ended with {}",
        output.status
    );
    sent?;
    Ok(serde_json::from_slice(&output.stdout)?)
}

/// The other end of [`delegate`].
pub(crate) fn run() -> Result<()> {
    let job = serde_json::from_reader(std::io::stdin().lock()).context("cannot read the job")?;
    output::write(&match job {
        Job::Memory(entrants) => serde_json::to_string(&memory::measure(&entrants)?)?,
        Job::Rate(entrants, budget) => serde_json::to_string(&rate::measure(&entrants, budget)?)?,
    })
}
