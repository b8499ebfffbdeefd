//! Interleaved measurement.
//!
//! A machine's speed drifts by more than the differences being measured. So the subjects take
//! turns in short slices, in a new order each round, and all of them see the same drift.

use std::hint::black_box;
use std::time::{Duration, Instant};

use crate::machine;
use crate::stats::{Estimate, Figures};

/// Long enough to refill the caches that the previous subject emptied.
const SLICE: Duration = Duration::from_micros(1500);
const MIN_ROUNDS: usize = 3;

/// Runs its work a given number of times, and returns how long the part that counts took.
pub(crate) type Subject<'a> = Box<dyn FnMut(usize) -> Duration + 'a>;

/// A subject whose work is timed whole.
pub(crate) fn whole<'a, T>(mut work: impl FnMut() -> T + 'a) -> Subject<'a> {
    Box::new(move |calls| {
        let start = Instant::now();
        for _ in 0..calls {
            black_box(&work());
        }
        start.elapsed()
    })
}

/// A subject whose work uses up an input, which `setup` makes off the clock.
pub(crate) fn after_setup<'a, I, T>(
    mut setup: impl FnMut() -> I + 'a,
    mut work: impl FnMut(&mut I) -> T + 'a,
) -> Subject<'a> {
    // Few enough inputs to stay in the cache, and enough to hide the cost of reading the clock.
    const GROUP: usize = 8;
    Box::new(move |calls| {
        let mut elapsed = Duration::ZERO;
        for done in (0..calls).step_by(GROUP) {
            let mut inputs: Vec<I> = (0..GROUP.min(calls - done)).map(|_| setup()).collect();
            let start = Instant::now();
            for input in &mut inputs {
                black_box(&work(input));
            }
            elapsed += start.elapsed();
        }
        elapsed
    })
}

/// Nanoseconds a call, over a subject's slices.
#[derive(Clone, Debug, Default)]
pub(crate) struct Timing {
    /// Ignores the slices that the system interrupted.
    pub(crate) median_ns: f64,
    /// Counts rare costs too, such as refilling a pool.
    pub(crate) mean_ns: f64,
    /// One for each round.
    slices: Vec<f64>,
}

impl Timing {
    fn new(slices: Vec<f64>) -> Self {
        Self {
            median_ns: quantile(&mut slices.clone(), 0.5),
            mean_ns: slices.iter().sum::<f64>() / slices.len() as f64,
            slices,
        }
    }

    /// For one of the `count` operations that a call does.
    pub(crate) fn each_of(&self, count: usize) -> Self {
        Self::new(self.slices.iter().map(|ns| ns / count as f64).collect())
    }

    pub(crate) fn median(&self) -> Option<Estimate> {
        Estimate::median(self.slices.iter().copied())
    }

    /// `ns`, the median with its interval, then `mean_ns` and `cycles`.
    pub(crate) fn figures(&self) -> Figures {
        let mut figures = Figures::default();
        figures.set("ns", self.median(), 0);
        figures.put("mean_ns", self.mean_ns.round());
        let cycles = machine::cycles_per_ns().zip(self.median());
        let cycles = cycles.map(|(rate, median)| median.map(|ns| ns * rate));
        figures.set("cycles", cycles, 0);
        figures
    }

    /// The ratio of the medians. Its interval is that of the ratios within a round.
    pub(crate) fn times_as_fast_as(&self, peer: &Self) -> Option<Estimate> {
        let pairs = self.slices.iter().zip(&peer.slices);
        let paired = Estimate::median(pairs.map(|(ours, theirs)| theirs / ours))?;
        let value = peer.median_ns / self.median_ns;
        Some(Estimate {
            value,
            low: paired.low.map(|low| low.min(value)),
            high: paired.high.map(|high| high.max(value)),
            bound: None,
        })
    }
}

/// Measures the subjects in turns for about `budget` in all. The results are in their order.
pub(crate) fn interleave(subjects: &mut [Subject<'_>], budget: Duration) -> Vec<Timing> {
    let start = Instant::now();
    let calls: Vec<usize> = subjects.iter_mut().map(calls_per_slice).collect();
    let mut slices = vec![Vec::new(); subjects.len()];
    let mut order: Vec<usize> = (0..subjects.len()).collect();
    let mut rng = fastrand::Rng::with_seed(0);
    while slices
        .first()
        .is_some_and(|done| done.len() < MIN_ROUNDS || start.elapsed() < budget)
    {
        rng.shuffle(&mut order);
        for &i in &order {
            slices[i].push(subjects[i](calls[i]).as_secs_f64() * 1e9 / calls[i] as f64);
        }
    }
    slices.into_iter().map(Timing::new).collect()
}

/// Also warms the subject up. Set-up counts here, so that the budget holds.
fn calls_per_slice(subject: &mut Subject<'_>) -> usize {
    let mut calls = 1;
    subject(calls);
    loop {
        let start = Instant::now();
        subject(calls);
        let share = start.elapsed().div_duration_f64(SLICE);
        if share >= 0.25 {
            return (calls as f64 / share).ceil() as usize;
        }
        calls *= 2;
    }
}

/// The sample of nearest rank, for `fraction` from 0 to 1. `samples` must not be empty.
pub(crate) fn quantile(samples: &mut [f64], fraction: f64) -> f64 {
    let rank = (samples.len() as f64 * fraction).ceil() as usize;
    *samples
        .select_nth_unstable_by(rank.clamp(1, samples.len()) - 1, f64::total_cmp)
        .1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_subject_gets_its_own_cost_per_call() {
        let costing = |ns: u64| -> Subject<'static> {
            Box::new(move |calls| {
                std::thread::sleep(SLICE / 2);
                Duration::from_nanos(ns * calls as u64)
            })
        };
        let timings = interleave(
            &mut [costing(700), costing(30), costing(5000)],
            Duration::ZERO,
        );
        let rounded: Vec<_> = timings
            .iter()
            .map(|t| (t.median_ns.round(), t.mean_ns.round()))
            .collect();
        assert_eq!(rounded, [(700.0, 700.0), (30.0, 30.0), (5000.0, 5000.0)]);
    }

    #[test]
    fn quantiles_take_the_nearest_rank() {
        let mut samples = [5.0, 1.0, 4.0, 2.0, 3.0];
        assert_eq!(
            [0.0, 0.5, 0.95].map(|q| quantile(&mut samples, q)),
            [1.0, 3.0, 5.0]
        );
    }
}
