//! Each side's time for a handshake in memory, from its first allocation to its last wipe.
//!
//! The clock is the thread's own, which stands still while something else has the CPU.

use std::cell::RefCell;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::Result;
use cpu_time::ThreadTime;
use kemtls_core::{Event, Side};
use serde::{Deserialize, Serialize};

use super::{Entrant, Implementation};
use crate::lab::endpoint::Stack;
use crate::lab::in_memory::{Meter, Unmetered, Wires};
use crate::lab::models::pace;
use crate::lab::ours::Ours;
use crate::lab::pki::Pki;
use crate::lab::{Failures, rounded};
use crate::measure::{self, Subject};
use crate::stats;

/// Handshakes in one turn on the CPU. Every key pool's batch divides it, so each turn pays its share.
const TURN: usize = 32;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Cpu {
    pub(crate) server_us: Option<f64>,
    pub(crate) client_us: Option<f64>,
    /// The half-width of the mean's 95% confidence interval.
    pub(super) server_us_error: Option<f64>,
    pub(super) client_us_error: Option<f64>,
    pub(super) server_public_key_us: Option<f64>,
    pub(super) client_public_key_us: Option<f64>,
    pub(super) handshakes: usize,
    /// The mean of each turn, as `[client, server]`.
    #[serde(default)]
    pub(crate) turns_us: Vec<[f64; 2]>,
    #[serde(default)]
    pub(super) public_key_turns_us: Vec<[f64; 2]>,
}

pub(super) fn measure(
    entrants: &[Entrant],
    budget_each: Duration,
    pki: &mut Pki,
) -> Result<Vec<(Cpu, Failures)>> {
    let mut trials = Vec::new();
    for entrant in entrants {
        // An observer costs time, so the totals come from connections without one.
        let watched = (entrant.implementation == Implementation::Ours)
            .then(|| Ours::new(&entrant.scenario, pki))
            .transpose()?;
        let watched = watched.map(|ours| Box::new(ours.watched(time_operations)) as Box<dyn Stack>);
        trials.push((
            Trial::new(entrant.stack(pki)?, |whole| whole),
            watched.map(|stack| Trial::new(stack, |_| IN_OPERATIONS.take().1)),
        ));
    }
    let wires = RefCell::new(Wires::new());
    let all = trials.iter_mut();
    let all = all.flat_map(|(whole, watched)| [Some(whole), watched.as_mut()]);
    let mut subjects: Vec<_> = all.flatten().map(|trial| trial.subject(&wires)).collect();
    measure::interleave(&mut subjects, budget_each * entrants.len() as u32);
    drop(subjects);
    Ok(trials.into_iter().map(summarise).collect())
}

fn summarise((whole, watched): (Trial, Option<Trial>)) -> (Cpu, Failures) {
    let in_operations = |side| watched.as_ref()?.mean_us(side);
    let cpu = Cpu {
        server_us: whole.mean_us(Side::Server),
        client_us: whole.mean_us(Side::Client),
        server_us_error: whole.error_us(Side::Server),
        client_us_error: whole.error_us(Side::Client),
        server_public_key_us: in_operations(Side::Server),
        client_public_key_us: in_operations(Side::Client),
        handshakes: whole.handshakes,
        turns_us: whole.turns_us,
        public_key_turns_us: Vec::from_iter(watched.iter().flat_map(|w| w.turns_us.clone())),
    };
    let mut failures = whole.failures;
    failures.add(watched.map(|trial| trial.failures).unwrap_or_default());
    (cpu, failures)
}

/// The thread's CPU time, and what modelled algorithms have charged it.
struct Reading(ThreadTime, Duration);

impl Reading {
    fn now() -> Self {
        Self(ThreadTime::now(), pace::charged())
    }

    /// Reading the clock is a system call, whose cost is taken off.
    fn elapsed(self) -> Duration {
        static COST: LazyLock<Duration> = LazyLock::new(|| {
            let readings = (0..1000).map(|_| ThreadTime::now().elapsed());
            readings.min().unwrap_or_default()
        });
        self.0.elapsed().saturating_sub(*COST) + (pace::charged() - self.1)
    }
}

/// Time spent, by `Side as usize`.
#[derive(Default)]
struct Stopwatch([Duration; 2]);

impl Meter for Stopwatch {
    fn step<T>(&mut self, side: Side, work: impl FnOnce() -> T) -> T {
        let start = Reading::now();
        let result = work();
        self.0[side as usize] += start.elapsed();
        result
    }
}

thread_local! {
    /// The start of the public-key operation under way, and the time in those that have ended.
    static IN_OPERATIONS: RefCell<(Option<Reading>, Stopwatch)> = RefCell::default();
}

fn time_operations(side: Side, event: &Event<'_>) {
    IN_OPERATIONS.with_borrow_mut(|(start, spent)| match event {
        Event::OperationStarted(_) => *start = Some(Reading::now()),
        Event::OperationEnded(_) => {
            spent.0[side as usize] += start.take().map_or(Duration::ZERO, Reading::elapsed);
        }
        _ => {}
    });
}

struct Trial {
    stack: Box<dyn Stack>,
    /// Gives the time that counts, from the whole time of the handshake that has just ended.
    counted: fn(Stopwatch) -> Stopwatch,
    turns_us: Vec<[f64; 2]>,
    total: Stopwatch,
    handshakes: usize,
    failures: Failures,
}

impl Trial {
    fn new(stack: Box<dyn Stack>, counted: fn(Stopwatch) -> Stopwatch) -> Self {
        // The first handshake prepares keys and seeds generators.
        let mut failures = Failures::default();
        if let Err(error) = Wires::new().handshake(&*stack, &mut Unmetered) {
            failures.record(&error);
        }
        counted(Stopwatch::default());
        Self {
            stack,
            counted,
            turns_us: Vec::new(),
            total: Stopwatch::default(),
            handshakes: 0,
            failures,
        }
    }

    /// The trial keeps its own times, since it has one for each side.
    fn subject<'a>(&'a mut self, wires: &'a RefCell<Wires>) -> Subject<'a> {
        measure::whole(move || self.take_turn(&mut wires.borrow_mut()))
    }

    fn take_turn(&mut self, wires: &mut Wires) {
        let (mut turn, mut count) = ([Duration::ZERO; 2], 0);
        for _ in 0..TURN {
            let mut stopwatch = Stopwatch::default();
            let outcome = wires.handshake(&*self.stack, &mut stopwatch);
            let outcome = outcome.map(|pair| pair.close(&mut stopwatch));
            let spent = (self.counted)(stopwatch);
            match outcome {
                Ok(()) => {
                    turn = [0, 1].map(|side| turn[side] + spent.0[side]);
                    count += 1;
                }
                Err(error) => self.failures.record(&error),
            }
        }
        if count > 0 {
            self.turns_us.push(turn.map(|time| mean_us(time, count)));
            self.total.0 = [0, 1].map(|side| self.total.0[side] + turn[side]);
            self.handshakes += count;
        }
    }

    fn mean_us(&self, side: Side) -> Option<f64> {
        (self.handshakes > 0).then(|| mean_us(self.total.0[side as usize], self.handshakes))
    }

    fn error_us(&self, side: Side) -> Option<f64> {
        let turns = Vec::from_iter(self.turns_us.iter().map(|turn| turn[side as usize]));
        stats::half_width(&turns).map(|half| rounded(half, 2))
    }
}

fn mean_us(time: Duration, count: usize) -> f64 {
    rounded(time.as_secs_f64() * 1e6 / count as f64, 2)
}
