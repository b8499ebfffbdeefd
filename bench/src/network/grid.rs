//! Runs every scenario under each of its conditions, many connections at a time.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use kemtls_core::KeyLog;

use super::sample::{Case, Ends, Sample};
use super::{Link, Row, row};
use crate::lab::flags::distinct;
use crate::lab::in_memory::{Unmetered, Wires};
use crate::lab::models::pace;
use crate::lab::ours::{Ours, OursInQuic};
use crate::lab::over_tcp;
use crate::lab::pki::Pki;
use crate::lab::progress::Progress;
use crate::lab::quic::Settings;
use crate::lab::scenario::Scenario;
use crate::lab::sweep::{Conditions, INITIAL_WINDOW, Shape, Transport};
use crate::sizes;

/// About what a connection's threads, sockets and packets cost, beside its handshake.
const OVERHEAD: Duration = Duration::from_micros(500);
/// About what a kilobyte of response costs.
const PER_KILOBYTE: Duration = Duration::from_micros(20);
/// QUIC makes and protects each packet by itself, and so costs about this many times as much.
const QUIC_OVERHEAD: u32 = 2;
/// Connections start so far apart that their work takes about this share of one core.
const LOAD: f64 = 0.2;

pub(crate) struct Grid {
    pub(super) sweeps: Vec<(Scenario, Vec<Conditions>)>,
    pub(super) samples: usize,
    pub(super) parallel: usize,
    pub(super) seed: u64,
    pub(super) timeout: Option<Duration>,
    pub(super) key_log: Option<Arc<dyn KeyLog>>,
}

/// The n-th conditions of every scenario. They take turns, so that all see the same drift.
struct Stage {
    /// Each with the time to leave after starting one of its connections.
    cases: Vec<(Case, Duration)>,
    outcomes: Vec<Vec<Result<Sample>>>,
    left: usize,
}

impl Grid {
    pub(crate) fn shapes(&self) -> Vec<Shape> {
        let conditions = self.sweeps.iter().flat_map(|(_, conditions)| conditions);
        distinct(conditions.map(|each| each.shape))
    }

    /// Hands over all finished rows whenever there are more, until `interrupted` is set.
    pub(crate) fn run(
        &self,
        link: &Link,
        interrupted: &AtomicBool,
        mut on_more: impl FnMut(&[Row]) -> Result<()>,
    ) -> Result<()> {
        let mut stages = self.stages(link)?;
        let all = Vec::from_iter(self.sweeps.iter().map(|(scenario, _)| *scenario));
        let pairs = all.iter().zip(Scenario::baselines(&all));
        let pairs = Vec::from_iter(pairs.filter_map(|(own, other)| Some((*own, all[other?]))));
        let widths = Vec::from_iter(stages.iter().map(|stage| stage.cases.len()));
        let total = widths.iter().sum::<usize>() * self.samples;
        let mut jobs = widths.iter().enumerate().flat_map(|(stage, &width)| {
            (0..self.samples * width).map(move |job| (stage, job % width, job / width))
        });
        let progress = Progress::new("connections", total);
        let (reporter, outcomes) = mpsc::channel();
        let mut jitter = fastrand::Rng::with_seed(self.seed);
        let (mut rows, mut stage_of_row) = (Vec::new(), Vec::new());
        let (mut started, mut ended, mut next_start) = (0, 0, Instant::now());
        while ended < total && !interrupted.load(Ordering::Relaxed) {
            let may_start = started < total && started - ended < self.parallel;
            let wait = next_start.saturating_duration_since(Instant::now());
            if may_start && wait.is_zero() {
                let (stage, column, index) = jobs.next().context("the jobs ran out")?;
                let (case, spacing) = stages[stage].cases[column].clone();
                let (link, reporter, seed) = (link.clone(), reporter.clone(), self.seed_of(index));
                let work =
                    move || drop(reporter.send((stage, column, case.sample(&link, index, seed))));
                let spawned = std::thread::Builder::new().spawn(work);
                spawned.context("cannot start a thread; lower --parallel")?;
                started += 1;
                // At even steps, the flights of different connections could keep colliding.
                next_start = Instant::now() + spacing.mul_f64(0.5 + jitter.f64());
                continue;
            }
            let tick = Duration::from_millis(100);
            match outcomes.recv_timeout(if may_start { wait.min(tick) } else { tick }) {
                Ok((number, column, outcome)) => {
                    ended += 1;
                    progress.advance();
                    let stage: &mut Stage = &mut stages[number];
                    stage.outcomes[column].push(outcome);
                    stage.left -= 1;
                    if stage.left == 0 {
                        // Stages may finish out of order.
                        let at = stage_of_row.partition_point(|&other| other < number);
                        let new = stage.cases.iter().zip(stage.outcomes.drain(..));
                        rows.splice(
                            at..at,
                            new.map(|((case, _), all)| Row::new(case, link, all)),
                        );
                        stage_of_row.splice(at..at, vec![number; stage.cases.len()]);
                        for conditions in distinct(stage.cases.iter().map(|c| c.0.conditions)) {
                            row::compare_with_baselines(&mut rows, conditions, &pairs);
                        }
                        on_more(&rows)?;
                    }
                }
                Err(RecvTimeoutError::Timeout | RecvTimeoutError::Disconnected) => {}
            }
        }
        Ok(())
    }

    fn stages(&self, link: &Link) -> Result<Vec<Stage>> {
        const RUNS: u32 = 4;
        let (mut pki, mut wires) = (Pki::default(), Wires::new());
        let mut stages: Vec<Stage> = Vec::new();
        for (scenario, sweep) in &self.sweeps {
            // What fails here fails on the link too, where it is counted.
            let stack = Ours::new(scenario, &mut pki)?;
            let size = sizes::Row::measure(scenario, &stack, (1, crate::lab::sweep::MTU));
            let (start, charged) = (Instant::now(), pace::charged());
            (0..RUNS).for_each(|_| drop(wires.handshake(&stack, &mut Unmetered)));
            let (work, modelled) = (start.elapsed() / RUNS, (pace::charged() - charged) / RUNS);
            let stack = match &self.key_log {
                Some(log) => Ours::with_key_log(scenario, &mut pki, Some(log.clone()))?,
                None => stack,
            };
            let stack = Arc::new(stack.watched(over_tcp::note_finished));
            let has_quic = sweep.iter().any(|each| each.transport == Transport::Quic);
            let in_quic =
                has_quic.then(|| OursInQuic::new(scenario, &mut pki, self.key_log.clone()));
            let in_quic = in_quic.transpose()?;
            let in_quic = in_quic.map(|stack| Arc::new(stack.watched(over_tcp::note_finished)));
            let wire_bytes = size.ok().map(|size| size.wire_bytes);
            for (number, &conditions) in sweep.iter().enumerate() {
                let usual = usual_timeout(&conditions, wire_bytes.unwrap_or(0), work + modelled);
                let ends = match (conditions.transport, &in_quic) {
                    (Transport::Quic, Some(stack)) => {
                        Ends::Quic(stack.clone(), quic_settings(conditions.shape, link)?)
                    }
                    _ => Ends::Tcp(stack.clone()),
                };
                let case = Case {
                    scenario: *scenario,
                    conditions,
                    ends,
                    wire_bytes,
                    timeout: self.timeout.unwrap_or(usual),
                };
                if number == stages.len() {
                    stages.push(Stage {
                        cases: Vec::new(),
                        outcomes: Vec::new(),
                        left: 0,
                    });
                }
                let carrying = OVERHEAD + PER_KILOBYTE * (conditions.response_bytes / 1000);
                let cost = match conditions.transport {
                    Transport::Tcp => work + carrying,
                    Transport::Quic => work + QUIC_OVERHEAD * carrying,
                };
                stages[number].cases.push((case, cost.div_f64(LOAD)));
                stages[number].outcomes.push(Vec::new());
                stages[number].left += self.samples;
            }
        }
        Ok(stages)
    }

    /// A sample loses the same packet numbers in every scenario, so luck favours none of them.
    fn seed_of(&self, sample: usize) -> u64 {
        let base = fastrand::Rng::with_seed(self.seed).u64(..);
        fastrand::Rng::with_seed(base ^ sample as u64).u64(..)
    }
}

fn quic_settings(shape: Shape, link: &Link) -> Result<Settings> {
    let window = shape.initial_window.unwrap_or(INITIAL_WINDOW);
    let congestion = link.congestion.as_deref().unwrap_or("cubic");
    Settings::new(window.into(), shape.mtu, congestion)
}

/// 30 seconds, and five times what the connection takes if nothing is lost or sent twice.
fn usual_timeout(conditions: &Conditions, wire_bytes: usize, work: Duration) -> Duration {
    let [up, down] = conditions.shape.rates_mbps();
    let seconds = |bytes: f64, mbps: f64| bytes * 8.0 / (mbps * 1e6);
    let response = f64::from(conditions.response_bytes);
    let sending = seconds(wire_bytes as f64, up.min(down)) + seconds(response, down);
    // TCP's, the handshake's, and those of slow start.
    let round_trips = 4.0 + (1.0 + response / 10_000.0).log2();
    let usual = sending + round_trips * conditions.shape.rtt().as_secs_f64() + work.as_secs_f64();
    Duration::from_secs(30 + (5.0 * usual).round() as u64)
}
