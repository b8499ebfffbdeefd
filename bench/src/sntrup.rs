//! `kemtls-bench sntrup`: Streamlined NTRU Prime against batch size, and beside other
//! implementations.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde::Serialize;
use sntrup_batch::{Backend, ParameterSet, Sntrup};

use crate::lab::{cell, count_cell};
use crate::machine;
use crate::measure::{self, Subject, Timing};
use crate::output::{self, Align};
use crate::stats::Figures;

const BATCH_SIZES: [usize; 8] = [2, 4, 8, 16, 32, 64, 128, 256];
/// The size that is measured for every set and back end, and under `--quick`.
const USUAL_BATCH: usize = 32;

/// Time Streamlined NTRU Prime, with each key's cost and the memory against batch size
///
/// All rows take turns on the CPU and draw their randomness inside the timed call. `encaps` and
/// `decaps` start from key bytes. A ratio above 1 means that ours is faster. Build with
/// `--features oqs,sntrup` to add liboqs, which has sntrup761 only, and the `sntrup` crate.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kemtls-bench sntrup --quick")]
pub(crate) struct Args {
    /// Measure for about two seconds, with batches of 32 only
    #[arg(long)]
    quick: bool,
    /// Print JSON, not a table
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Serialize)]
pub(crate) struct Row {
    algorithm: &'static str,
    operation: &'static str,
    implementation: String,
    /// Keys made at once.
    batch: Option<usize>,
    /// The most heap that making the batch holds, its keys included.
    memory_bytes: Option<usize>,
    /// Those of a [`Timing`] of one key or one operation, then `times_oqs` and `times_sntrup`.
    #[serde(flatten)]
    figures: Figures,
    #[serde(skip)]
    timing: Timing,
}

impl output::Row for Row {
    const COLUMNS: &'static [(&'static str, Align)] = &[
        ("algorithm", Align::Left),
        ("implementation", Align::Left),
        ("operation", Align::Left),
        ("batch", Align::Right),
        ("µs each", Align::Right),
        ("cycles", Align::Right),
        ("× oqs", Align::Right),
        ("× sntrup", Align::Right),
        ("heap KiB", Align::Right),
    ];

    fn cells(&self) -> Vec<String> {
        vec![
            self.algorithm.to_owned(),
            self.implementation.clone(),
            self.operation.to_owned(),
            count_cell(self.batch),
            cell(Some(self.timing.median_ns / 1000.0), 1),
            self.figures.bare_cell("cycles", 0),
            self.figures.cell("times_oqs", 2),
            self.figures.cell("times_sntrup", 2),
            cell(self.memory_bytes.map(|bytes| bytes as f64 / 1024.0), 0),
        ]
    }
}

/// A row that still lacks its time, and the work to time.
type Case = (Row, Subject<'static>);

pub(crate) fn run(args: &Args) -> Result<()> {
    machine::announce();
    output::print(&rows(args.quick)?, args.json)
}

pub(crate) fn rows(quick: bool) -> Result<Vec<Row>> {
    let backends = backends()?;
    let mut cases = Vec::new();
    for &set in ParameterSet::ALL {
        for &backend in &backends {
            let sweep = !quick && backend == backends[0];
            let sizes: &[usize] = if sweep { &BATCH_SIZES } else { &[USUAL_BATCH] };
            add_ours(&mut cases, Sntrup::with_backend(set, backend), sizes)?;
        }
        #[cfg(feature = "oqs")]
        if set == ParameterSet::Sntrup761 {
            add_oqs(&mut cases)?;
        }
        #[cfg(feature = "sntrup")]
        match set {
            ParameterSet::Sntrup653 => add_sntrup::<sntrup::Sntrup653Params>(&mut cases, set)?,
            ParameterSet::Sntrup761 => add_sntrup::<sntrup::Sntrup761Params>(&mut cases, set)?,
            _ => add_sntrup::<sntrup::Sntrup857Params>(&mut cases, set)?,
        }
    }

    let (mut rows, mut subjects): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
    let budget = Duration::from_secs(if quick { 2 } else { 15 });
    for (row, timing) in rows
        .iter_mut()
        .zip(measure::interleave(&mut subjects, budget))
    {
        row.timing = timing.each_of(row.batch.unwrap_or(1));
        row.figures = row.timing.figures();
    }
    compare_with_peers(&mut rows);
    Ok(rows)
}

/// The back ends that go with ML-KEM's, so that `MLKEM_BACKEND` selects here too. There is none
/// for AVX-512, and AVX2 serves in its place.
pub(crate) fn backends() -> Result<Vec<Backend>> {
    let matching = |backend: &mlkem_avx512::Backend| match backend.name() {
        "portable" => Backend::portable(),
        _ => Backend::detect(),
    };
    let mut backends: Vec<_> = machine::backends()?.iter().map(matching).collect();
    backends.dedup();
    Ok(backends)
}

fn row(set: ParameterSet, implementation: &str, operation: &'static str) -> Row {
    Row {
        algorithm: set.name(),
        operation,
        implementation: implementation.to_owned(),
        batch: None,
        memory_bytes: None,
        figures: Figures::default(),
        timing: Timing::default(),
    }
}

fn random_seeds(count: usize) -> Vec<[u8; 32]> {
    let mut seeds = vec![[0; 32]; count];
    getrandom::fill(seeds.as_flattened_mut()).expect("the system gives random bytes");
    seeds
}

const CHECKED: &str = "it succeeded on this input before";

fn add_ours(cases: &mut Vec<Case>, kem: Sntrup, batch_sizes: &[usize]) -> Result<()> {
    let name = format!("ours-{}", kem.backend());
    let row = |operation| row(kem.parameter_set(), &name, operation);
    for &size in [1].iter().chain(batch_sizes) {
        let row = Row {
            batch: Some(size),
            memory_bytes: Some(kem.batch_memory(size)),
            ..row(if size == 1 { "keygen" } else { "keygen-batch" })
        };
        cases.push((
            row,
            measure::whole(move || kem.keys_from_seeds(&random_seeds(size))),
        ));
    }

    let key = kem.keys_from_seeds(&random_seeds(2)).swap_remove(1);
    let (public_bytes, private_bytes) = (
        key.public_key().as_bytes().to_vec(),
        key.as_bytes().to_vec(),
    );
    let public = kem.public_key_from_bytes(&public_bytes)?;
    let (ciphertext, sent) = public.encapsulate(&random_seeds(1)[0]);
    let received = kem
        .private_key_from_bytes(&private_bytes)?
        .decapsulate(&ciphertext)?;
    ensure!(
        sent.as_bytes() == received.as_bytes(),
        "{name} gives a wrong shared secret"
    );

    let encaps = move || {
        let public = kem.public_key_from_bytes(&public_bytes).expect(CHECKED);
        public.encapsulate(&random_seeds(1)[0])
    };
    cases.push((row("encaps"), measure::whole(encaps)));
    let prepared = move || public.encapsulate(&random_seeds(1)[0]);
    cases.push((row("encaps-prepared"), measure::whole(prepared)));
    let input = ciphertext.clone();
    let decaps = move || {
        let key = kem.private_key_from_bytes(&private_bytes).expect(CHECKED);
        key.decapsulate(&input).expect(CHECKED)
    };
    cases.push((row("decaps"), measure::whole(decaps)));
    let prepared = move || key.decapsulate(&ciphertext).expect(CHECKED);
    cases.push((row("decaps-prepared"), measure::whole(prepared)));
    Ok(())
}

#[cfg(feature = "oqs")]
fn add_oqs(cases: &mut Vec<Case>) -> Result<()> {
    use oqs::kem::{Algorithm, Kem};

    oqs::init();
    let new = || Kem::new(Algorithm::NtruPrimeSntrup761);
    let (generator, sender, receiver) = (new()?, new()?, new()?);
    let (public, private) = generator.keypair()?;
    let (ciphertext, sent) = sender.encapsulate(&public)?;
    let received = receiver.decapsulate(&private, &ciphertext)?;
    ensure!(sent == received, "oqs gives a wrong shared secret");

    let row = |operation| row(ParameterSet::Sntrup761, "oqs", operation);
    let keygen = move || generator.keypair().expect(CHECKED);
    cases.push((
        Row {
            batch: Some(1),
            ..row("keygen")
        },
        measure::whole(keygen),
    ));
    let encaps = move || sender.encapsulate(&public).expect(CHECKED);
    cases.push((row("encaps"), measure::whole(encaps)));
    let decaps = move || receiver.decapsulate(&private, &ciphertext).expect(CHECKED);
    cases.push((row("decaps"), measure::whole(decaps)));
    Ok(())
}

/// It gets the fastest generator that its manual shows, which makes no system call.
#[cfg(feature = "sntrup")]
fn add_sntrup<P: sntrup::SntrupParams + Clone + 'static>(
    cases: &mut Vec<Case>,
    set: ParameterSet,
) -> Result<()> {
    use sntrup::{DecapsulationKey, EncapsulationKey, SntrupKem};

    let generate = || SntrupKem::<P>::generate_key(&mut rand::rng());
    let (public, private) = generate();
    let (ciphertext, sent) = public.encapsulate(&mut rand::rng());
    let (public_bytes, private_bytes) = (public.as_ref().to_vec(), private.as_ref().to_vec());
    let ours =
        Sntrup::with_backend(set, Backend::detect()).private_key_from_bytes(&private_bytes)?;
    ensure!(
        private.decapsulate(&ciphertext) == sent
            && ours.decapsulate(ciphertext.as_ref())?.as_bytes() == sent.as_ref(),
        "sntrup gives a wrong shared secret"
    );

    let row = |operation| row(set, "sntrup", operation);
    cases.push((
        Row {
            batch: Some(1),
            ..row("keygen")
        },
        measure::whole(generate),
    ));
    let encaps = move || {
        let key = EncapsulationKey::<P>::try_from(&public_bytes[..]).expect(CHECKED);
        key.encapsulate(&mut rand::rng())
    };
    cases.push((row("encaps"), measure::whole(encaps)));
    let prepared = move || public.encapsulate(&mut rand::rng());
    cases.push((row("encaps-prepared"), measure::whole(prepared)));
    let input = ciphertext.clone();
    let decaps = move || {
        let key = DecapsulationKey::<P>::try_from(&private_bytes[..]).expect(CHECKED);
        key.decapsulate(&input)
    };
    cases.push((row("decaps"), measure::whole(decaps)));
    let prepared = move || private.decapsulate(&ciphertext);
    cases.push((row("decaps-prepared"), measure::whole(prepared)));
    Ok(())
}

/// Where a peer has no batches or no prepared keys, those rows meet its plain operation.
fn compare_with_peers(rows: &mut [Row]) {
    let (ours, peers): (Vec<_>, Vec<_>) = rows
        .iter_mut()
        .partition(|row| row.implementation.starts_with("ours"));
    for row in ours {
        for name in ["oqs", "sntrup"] {
            let rivals = peers.iter().filter(|peer| {
                peer.implementation == name
                    && peer.algorithm == row.algorithm
                    && row.operation.starts_with(peer.operation)
            });
            let ratios = rivals.filter_map(|peer| row.timing.times_as_fast_as(&peer.timing));
            let least = ratios.min_by(|a, b| a.value.total_cmp(&b.value));
            row.figures.set(&format!("times_{name}"), least, 2);
        }
    }
}
