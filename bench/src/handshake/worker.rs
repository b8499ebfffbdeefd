//! Measurements that need a process of their own: a back end is chosen once for each process, and
//! resident memory shows only in a heap that nothing else has used.

use std::io::{BufRead, Read, Write};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Entrant, memory, rate};
use crate::lab::models;
use crate::output;

#[derive(Serialize, Deserialize)]
enum Job {
    Memory(Vec<(Entrant, bool)>),
    Rate(Vec<Entrant>),
}

pub(super) fn memory(entrants: Vec<(Entrant, bool)>) -> Result<Vec<memory::Outcome>> {
    Worker::start(&Job::Memory(entrants), kem_suite::mlkem_backend()?)?.finish()
}

/// Measures each back end's entrants. They all take turns, whichever process they are in.
pub(super) fn rate(
    by_backend: &[(&str, Vec<Entrant>)],
    budget_each: Duration,
) -> Result<Vec<Vec<rate::Outcome>>> {
    let (mut workers, mut turns) = (Vec::new(), Vec::new());
    for (number, (backend, entrants)) in by_backend.iter().enumerate() {
        workers.push(Worker::start(&Job::Rate(entrants.clone()), backend)?);
        turns.extend((0..entrants.len()).map(|index| (number, index)));
    }
    workers.iter_mut().for_each(Worker::await_idle);
    for (number, index) in rate::schedule(turns, budget_each) {
        workers[number].tell(&index.to_string());
        workers[number].await_idle();
    }
    workers.into_iter().map(Worker::finish).collect()
}

/// It reads its job from a line, then a line for each turn. It writes an empty line whenever it is
/// ready for one, and its result once its input ends.
///
/// A pipe fails only if the process has ended, which [`Self::finish`] reports.
struct Worker(Child);

impl Worker {
    fn start(job: &Job, backend: &str) -> Result<Self> {
        let child = Command::new(std::env::current_exe()?)
            .arg("worker")
            .env("MLKEM_BACKEND", backend)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn();
        let mut worker = Self(child.context("cannot start a second kemtls-bench process")?);
        worker.tell(&serde_json::to_string(&(models::of_user(), job))?);
        Ok(worker)
    }

    fn tell(&mut self, line: &str) {
        let _ = writeln!(self.0.stdin.as_mut().expect("it was piped"), "{line}");
    }

    fn await_idle(&mut self) {
        let _ = self
            .0
            .stdout
            .as_mut()
            .expect("it was piped")
            .read_exact(&mut [0]);
    }

    fn finish<T: DeserializeOwned>(self) -> Result<T> {
        let output = self.0.wait_with_output()?;
        ensure!(
            output.status.success(),
            "the measuring process ended with {}",
            output.status
        );
        Ok(serde_json::from_slice(&output.stdout)?)
    }
}

/// The other end of a [`Worker`].
pub(crate) fn run() -> Result<()> {
    let mut lines = std::io::stdin().lock().lines().map_while(Result::ok);
    let job = serde_json::from_str(&lines.next().unwrap_or_default());
    let (models, job) = job.context("cannot read the job")?;
    models::install(models);
    let turns = std::iter::from_fn(|| {
        output::write("\n").ok()?;
        lines.next()?.parse().ok()
    });
    output::write(&match job {
        Job::Memory(entrants) => serde_json::to_string(&memory::measure(&entrants)?)?,
        Job::Rate(entrants) => serde_json::to_string(&rate::measure(&entrants, turns)?)?,
    })
}
