//! `kemtls-bench ca`: the two costly jobs around a CA, each beside the work that it is made of.

use std::hint::black_box;
use std::num::NonZero;
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{io, thread};

use anyhow::{Context, Result};
use kem_certs::enroll::Request;
use kem_suite::xmss::StatefulKey;
use kem_suite::{AuthKem, SignatureAlgorithm};
use mlkem_avx512::unstable::{State, permute};
use mlkem_avx512::{Backend, DecapsulationKey, MlKem512, MlKem768, MlKem1024, ParameterSet};
use serde::Serialize;

use crate::handshake::count_allocations;
use crate::lab::throwaway::Throwaway;
use crate::lab::{cell, rounded};
use crate::machine;
use crate::measure::{self, whole};
use crate::output::{self, Align};

/// In an XMSSMT-S1 leaf: 18 chains of 255 steps of 3. What joins them is left out.
const PERMUTATIONS_PER_LEAF: usize = 18 * 255 * 3;
/// How many single permutations are timed at each report of progress.
const YARDSTICK: usize = 4000;
const ONE: NonZero<usize> = NonZero::<usize>::MIN;

/// Time the proof of possession against ML-KEM's keygen, and an XMSSMT-S1 key against Keccak
///
/// The back end is the one that MLKEM_BACKEND names, or else the fastest.
/// Each row takes turns with its baseline, and the ratio is its time over the baseline's. The key's
/// baseline is as many Keccak permutations as its chains have, run one at a time on one thread.
/// A whole key is made on every core, as a CA makes it, and a part of one on one thread.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kemtls-bench ca --quick")]
pub(crate) struct Args {
    /// Measure ML-KEM-768 only, and 64 of the key's 8,192 leaves on one thread
    #[arg(long)]
    quick: bool,
    /// Print JSON, not a table
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Row {
    algorithm: &'static str,
    operation: &'static str,
    implementation: String,
    threads: NonZero<usize>,
    ns: f64,
    baseline: Option<String>,
    baseline_ns: Option<f64>,
    ratio: Option<f64>,
    /// The most heap that it holds.
    memory_bytes: Option<i64>,
}

impl output::Row for Row {
    const COLUMNS: &'static [(&'static str, Align)] = &[
        ("algorithm", Align::Left),
        ("implementation", Align::Left),
        ("operation", Align::Left),
        ("threads", Align::Right),
        ("ms", Align::Right),
        ("ratio", Align::Right),
        ("to", Align::Left),
        ("heap MiB", Align::Right),
    ];

    fn cells(&self) -> Vec<String> {
        vec![
            self.algorithm.to_owned(),
            self.implementation.clone(),
            self.operation.to_owned(),
            self.threads.to_string(),
            cell(Some(self.ns / 1e6), 1),
            cell(self.ratio, if self.ratio > Some(100.0) { 0 } else { 2 }),
            self.baseline.clone().unwrap_or_default(),
            cell(self.memory_bytes.map(|bytes| bytes as f64 / 1048576.0), 1),
        ]
    }
}

impl Row {
    fn new(algorithm: &'static str, operation: &'static str, backend: Backend, ns: f64) -> Self {
        Self {
            algorithm,
            operation,
            implementation: format!("ours-{backend}"),
            threads: ONE,
            ns: ns.round(),
            baseline: None,
            baseline_ns: None,
            ratio: None,
            memory_bytes: None,
        }
    }

    fn against(self, baseline: String, ns: f64) -> Self {
        Self {
            baseline: Some(baseline),
            baseline_ns: Some(ns.round()),
            ratio: Some(rounded(self.ns / ns, 3)),
            ..self
        }
    }
}

pub(crate) fn run(args: &Args) -> Result<()> {
    machine::announce();
    let backend = Backend::from_name(kem_suite::mlkem_backend()?)?;
    let mut rows = Vec::new();
    if args.quick {
        rows.extend(proof::<MlKem768>(backend, Duration::ZERO)?);
        rows.extend(xmss(backend, ONE, 64)?);
    } else {
        let budget = Duration::from_secs(3);
        rows.extend(proof::<MlKem512>(backend, budget)?);
        rows.extend(proof::<MlKem768>(backend, budget)?);
        rows.extend(proof::<MlKem1024>(backend, budget)?);
        rows.extend(xmss(backend, ONE, 1024)?);
        rows.extend(xmss(backend, thread::available_parallelism()?, usize::MAX)?);
    }
    output::print(&rows, args.json)
}

/// Whole requests, against the `keygen` of `kemtls-bench kem`.
fn proof<P: ParameterSet>(backend: Backend, budget: Duration) -> Result<[Row; 2]> {
    const CHECKED: &str = "it succeeded before";
    let (kem, names): (AuthKem, _) = (P::NAME.parse()?, ["db.example.org".parse()?]);
    let (_, request) = Request::with_proof(kem, &names)?;
    request.verify_proof()?;
    let prove = || drop(Request::with_proof(kem, &names).expect(CHECKED));
    let verify = || request.verify_proof().expect(CHECKED);
    let (mut rng, mut seed) = (fastrand::Rng::new(), [0; 64]);
    let keygen = || {
        seed[..8].copy_from_slice(&rng.u64(..).to_le_bytes());
        black_box(&DecapsulationKey::<P>::from_seed(backend, &seed));
    };
    let timings = measure::interleave(&mut [whole(prove), whole(verify), whole(keygen)], budget);
    let row = |operation, at: usize, work: &dyn Fn()| Row {
        memory_bytes: Some(count_allocations(work).0),
        ..Row::new(P::NAME, operation, backend, timings[at].median_ns)
            .against("keygen".to_owned(), timings[2].median_ns)
    };
    Ok([row("prove", 0, &prove), row("verify", 1, &verify)])
}

/// Makes a key on `threads`, or only its first `limit` leaves.
fn xmss(backend: Backend, threads: NonZero<usize>, limit: usize) -> Result<Vec<Row>> {
    let algorithm = SignatureAlgorithm::XMSSMT_S1;
    let row = |operation, ns| Row::new(algorithm.name(), operation, backend, ns);
    let (report, reports) = mpsc::channel();
    let mut store = Throwaway::new(move |done, _| {
        let (mut state, start) = ([State::ZERO], Instant::now());
        for _ in 0..YARDSTICK {
            permute(backend, black_box(&mut state));
        }
        report
            .send((done, start.elapsed()))
            .map_err(io::Error::other)?;
        match done < limit {
            true => Ok(()),
            false => Err(io::ErrorKind::Interrupted.into()),
        }
    });
    store.threads = threads;
    let start = Instant::now();
    let key = StatefulKey::generate(algorithm, store);
    let elapsed = start.elapsed();
    let (done, yardsticks): (Vec<_>, Vec<_>) = reports.try_iter().unzip();
    let leaves = done.last().copied().unwrap_or_default();
    let (singles, singles_took): (_, Duration) =
        (YARDSTICK * yardsticks.len(), yardsticks.iter().sum());
    let key = if leaves < limit { Some(key?) } else { None };

    let permutations = leaves * PERMUTATIONS_PER_LEAF;
    let operation = if key.is_some() {
        "keygen"
    } else {
        "part of keygen"
    };
    let keygen = Row {
        threads,
        ..row(operation, nanoseconds(elapsed - singles_took))
    };
    let mut rows = vec![keygen.against(
        format!("{permutations} single permutations"),
        nanoseconds(singles_took) * permutations as f64 / singles as f64,
    )];
    if let Some(key) = key {
        let (message, public) = ([0; 1500], key.public_key().as_bytes());
        let signature = key.sign_certificate(&message)?;
        let verifier = algorithm.verification_algorithms()[0];
        let verify = || verifier.verify_signature(public, &message, &signature);
        verify().ok().context("an XMSS signature does not verify")?;
        let subjects = &mut [whole(|| key.sign_certificate(&message)), whole(verify)];
        let timings = measure::interleave(subjects, Duration::from_secs(1));
        rows.extend([
            row("sign", timings[0].median_ns),
            row("verify", timings[1].median_ns),
        ]);
    }
    Ok(rows)
}

fn nanoseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1e9
}
