//! `kemtls-bench timing`: a statistical search for timing leaks, after Reparaz, Balasch and
//! Verbauwhede's dudect. It runs where valgrind cannot, which includes AVX-512.

mod sntrup;

use std::fmt::Display;
use std::hint::black_box;
use std::time::Instant;

use anyhow::{Result, ensure};
use fastrand::Rng;
use mlkem_avx512::{Backend, DecapsulationKey, MlKem512, MlKem768, MlKem1024, ParameterSet};
use serde::Serialize;

use crate::output::{self, Align};
use crate::{machine, measure};

/// A |t| that chance does not reach, even as the largest of many tests.
const THRESHOLD: f64 = 10.0;
/// Inputs are made this many at a time, so that making them does not disturb their timing.
const GROUP: usize = 64;
/// Slow outliers hide small leaks, so each test is also run on these fractions of fastest samples.
const CROPS: [f64; 5] = [0.25, 0.5, 0.75, 0.9, 0.99];

const VALIDITY: &str = "decaps, valid against invalid ciphertexts";
const KEYS: &str = "decaps, fixed against random keys";
const COINS: &str = "encaps, fixed against random coins";
const CONTROL: &str = "control, a planted early exit";

/// Search ML-KEM and sntrup for timing leaks
///
/// Each test times an operation on two classes of input in random order, and compares them with
/// Welch's t-test. A control with a planted leak shows that the machine is quiet enough. Exits 1
/// if a test reaches |t| = 10 or a control does not.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  MLKEM_BACKEND=avx512 kemtls-bench timing --samples 1000000")]
pub(crate) struct Args {
    /// Timings in each test
    #[arg(long, default_value_t = 100_000, value_parser = clap::value_parser!(u32).range(1000..=50_000_000))]
    samples: u32,
    /// Print JSON, not a table
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Row {
    algorithm: &'static str,
    implementation: String,
    test: &'static str,
    control: bool,
    t: f64,
    leak: bool,
}

impl Row {
    fn new(algorithm: &'static str, backend: impl Display, test: &'static str, t: f64) -> Self {
        Self {
            algorithm,
            implementation: format!("ours-{backend}"),
            test,
            control: test == CONTROL,
            t,
            leak: t >= THRESHOLD,
        }
    }
}

impl output::Row for Row {
    const COLUMNS: &'static [(&'static str, Align)] = &[
        ("algorithm", Align::Left),
        ("implementation", Align::Left),
        ("test", Align::Left),
        ("t", Align::Right),
        ("verdict", Align::Left),
    ];

    fn cells(&self) -> Vec<String> {
        let verdict = match (self.control, self.leak) {
            (false, false) => "no leak found",
            (false, true) => "LEAK",
            (true, true) => "caught",
            (true, false) => "MISSED",
        };
        let t = format!("{:.1}", self.t);
        [self.algorithm, &self.implementation, self.test, &t, verdict]
            .map(str::to_owned)
            .into()
    }
}

pub(crate) fn run(args: &Args) -> Result<()> {
    machine::announce();
    let samples = args.samples as usize;
    let mut rows = Vec::new();
    for backend in machine::backends()? {
        rows.extend(tests::<MlKem512>(backend, samples));
        rows.extend(tests::<MlKem768>(backend, samples));
        rows.extend(tests::<MlKem1024>(backend, samples));
    }
    for backend in crate::sntrup::backends()? {
        rows.extend(sntrup::tests(backend, samples));
    }
    output::print(&rows, args.json)?;
    ensure!(
        rows.iter().all(|row| row.control || !row.leak),
        "timing depends on a secret; see the rows marked as leaks"
    );
    ensure!(
        rows.iter().all(|row| !row.control || row.leak),
        "a planted leak was missed, so this run shows nothing; raise --samples or use a quieter machine"
    );
    Ok(())
}

/// Keys are prepared, because expanding the public matrix rightly takes a time that depends on it.
/// Both classes of input are made by the same steps.
fn tests<P: ParameterSet>(backend: Backend, samples: usize) -> [Row; 4] {
    eprintln!("testing {} on {backend}", P::NAME);
    let key = DecapsulationKey::<P>::from_seed(backend, &[1; 64]);
    let (public, private) = (key.encapsulation_key().prepare(), key.prepare());
    let exchange = |rng: &mut Rng, valid: bool| {
        let (mut ciphertext, sent) = public.encapsulate(&random_unless(rng, false));
        ciphertext.as_mut()[rng.usize(..P::CIPHERTEXT_LEN)] ^= rng.u8(1..) * u8::from(!valid);
        (ciphertext, sent)
    };

    let validity = largest_t(samples, exchange, |(ciphertext, _)| {
        private.decapsulate(ciphertext.as_ref())
    });
    let keys = largest_t(
        samples,
        |rng, fixed| {
            let key = DecapsulationKey::<P>::from_seed(backend, &random_unless(rng, fixed));
            (key.prepare(), exchange(rng, true).0)
        },
        |(key, ciphertext)| key.decapsulate(ciphertext.as_ref()),
    );
    let coins = largest_t(samples, random_unless, |coins| public.encapsulate(coins));
    // The classic mistake: comparing ciphertexts byte by byte, up to the first difference.
    let planted = largest_t(samples, exchange, |(ciphertext, sent)| {
        let valid = private.decapsulate(ciphertext.as_ref()).as_ref() == Ok(sent);
        let compared = if valid { P::CIPHERTEXT_LEN } else { 1 };
        ciphertext.as_ref()[..compared]
            .iter()
            .all(|byte| black_box(*byte) == *byte)
    });

    let results = [
        (VALIDITY, validity),
        (KEYS, keys),
        (COINS, coins),
        (CONTROL, planted),
    ];
    results.map(|(test, t)| Row::new(P::NAME, backend, test, t))
}

fn random_unless<const LEN: usize>(rng: &mut Rng, fixed: bool) -> [u8; LEN] {
    let mask = black_box(u8::from(fixed).wrapping_sub(1));
    std::array::from_fn(|_| rng.u8(..) & mask)
}

/// Times `work` on inputs that `make` draws from two classes, and returns the largest |t|.
fn largest_t<I, T>(
    samples: usize,
    mut make: impl FnMut(&mut Rng, bool) -> I,
    mut work: impl FnMut(&I) -> T,
) -> f64 {
    let mut rng = Rng::new();
    let mut timings = Vec::with_capacity(samples + GROUP);
    while timings.len() < samples {
        let classes: [bool; GROUP] = std::array::from_fn(|_| rng.bool());
        let inputs: Vec<I> = classes.iter().map(|&class| make(&mut rng, class)).collect();
        for (input, class) in inputs.iter().zip(classes) {
            let start = Instant::now();
            black_box(&work(black_box(input)));
            timings.push((class, start.elapsed().as_secs_f64()));
        }
    }
    let mut durations: Vec<f64> = timings.iter().map(|&(_, duration)| duration).collect();
    let cropped = CROPS.map(|crop| welch_t(&timings, measure::quantile(&mut durations, crop)));
    cropped.into_iter().fold(0.0, f64::max)
}

/// Welch's |t| between the two classes. Timings above `limit` count as `limit`, so that a class
/// that lies wholly above it still takes part.
fn welch_t(timings: &[(bool, f64)], limit: f64) -> f64 {
    let [(mean_a, error_a), (mean_b, error_b)] = [false, true].map(|wanted| {
        let class = || {
            timings
                .iter()
                .filter(|(class, _)| *class == wanted)
                .map(|(_, time)| time.min(limit))
        };
        let count = class().count() as f64;
        let mean = class().sum::<f64>() / count;
        let variance = class().map(|time| (time - mean).powi(2)).sum::<f64>() / (count - 1.0);
        (mean, variance / count)
    });
    // The floor keeps rounding errors from counting when a coarse clock makes all timings equal.
    (mean_a - mean_b).abs() / (error_a + error_b).sqrt().max(1e-13)
}

#[cfg(test)]
mod statistics {
    use super::welch_t;

    #[test]
    fn t_matches_a_worked_example() {
        // Means 2 and 6, variances 1 and 4, three samples each: t = 4 / sqrt(5 / 3).
        let timings = [
            (false, 1.0),
            (false, 2.0),
            (false, 3.0),
            (true, 4.0),
            (true, 6.0),
            (true, 8.0),
        ];
        assert!((welch_t(&timings, 10.0) - 3.098).abs() < 0.001);
        assert_eq!(welch_t(&timings, 1.0), 0.0);
    }
}
