//! Ten times the input costs about ten times the work. Work is instructions, counted by valgrind.

use std::hint::black_box;
use std::ops::RangeInclusive;
use std::process::Command;
use std::time::SystemTime;
use std::{env, fs};

use kemtls_core::{KeyStage, Side};

use crate::flood::{CROWDED_HELLOS, FULL, Flood, Shape};

const UNDER_VALGRIND: &str = "KEMTLS_TEST_UNDER_VALGRIND";
/// Sorting a hello's extensions takes a little more than linear work. Quadratic work gives 100.
const ABOUT_TEN: RangeInclusive<f64> = 7.0..=14.0;

struct Load {
    name: &'static str,
    largest: usize,
    /// Runs the load in one size, with one call of [`counted`].
    run: Box<dyn Fn(usize)>,
}

impl Load {
    fn new(name: &'static str, largest: usize, run: impl Fn(usize) + 'static) -> Self {
        let run = Box::new(run);
        Self { name, largest, run }
    }

    /// The receiver takes the flood in reads of `read_len`, and its data as it comes, if at all.
    fn receiving((name, flood): Shape, largest: usize, read_len: usize, taken: usize) -> Self {
        Self::new(name, largest, move |size| {
            let mut flood = flood(size);
            let (bytes, now) = (std::mem::take(&mut flood.bytes), SystemTime::now());
            let receiver = flood.receiver();
            counted(&mut || {
                for read in bytes.chunks(read_len) {
                    receiver.receive(read, now).unwrap();
                    receiver.consume_data(taken);
                }
            });
        })
    }

    /// The first size runs twice, so that work which a process does only once is left out.
    fn sizes(&self) -> [usize; 4] {
        [100, 100, 10, 1].map(|divisor| self.largest / divisor)
    }
}

/// Valgrind counts what runs inside this function, and writes the count when it returns.
#[inline(never)]
fn counted(work: &mut dyn FnMut()) {
    work();
    black_box(());
}

fn loads() -> Vec<Load> {
    fn data(len: usize, record_len: usize) -> Flood {
        Flood::established(Side::Client).data(KeyStage::Application, len, record_len)
    }
    let at_once = |shape, largest| Load::receiving(shape, largest, usize::MAX, 0);
    // Past 16 KiB each read also visits the budget, so every size starts beyond that.
    let hello: Shape = ("a hello in one-byte reads", |len| {
        Flood::hello_of(18_000 + len, FULL)
    });
    let mut loads = vec![
        Load::receiving(hello, 14_000, 1, 0),
        at_once(
            ("a hello in one-byte records", |len| {
                Flood::hello_of(1000 + len, 1)
            }),
            60_000,
        ),
        at_once(
            ("a chain in one-byte records", |len| {
                Flood::certificate_of(2000 + len, 1)
            }),
            30_000,
        ),
        at_once(
            ("a chain", |len| Flood::certificate_of(2000 + len, FULL)),
            250_000,
        ),
        at_once(
            ("0-RTT data in one-byte records", |len| {
                Flood::accepting_early_data().data(KeyStage::EarlyData, len, 1)
            }),
            16_000,
        ),
        at_once(
            ("skipped one-byte records", |len| {
                Flood::skipping_early_data().data(KeyStage::Plaintext, len, 1)
            }),
            16_000,
        ),
        at_once(("tickets", |count| Flood::tickets(16 + count)), 20_000),
        // Each read is one record, and the application falls further and further behind.
        Load::receiving(
            ("data that is read slowly", |len| data(len, 200)),
            2_000_000,
            222,
            150,
        ),
        Load::receiving(
            ("data in one-byte records", |len| data(len, 1)),
            20_000,
            23,
            0,
        ),
        Load::new("output that leaves byte by byte", 60_000, |len| {
            let mut flood = Flood::established(Side::Client);
            let writer = flood.receiver();
            counted(&mut || {
                for _ in 0..len / 23 {
                    assert_eq!(writer.write(&[7]), Ok(1));
                    writer.consume_output(1);
                }
            });
        }),
    ];
    loads.extend(CROWDED_HELLOS.map(|shape| at_once(shape, 60_000)));
    loads
}

/// The mistake that this test is there to catch: a buffer that is copied for each byte.
fn planted() -> Load {
    Load::new("planted", 60_000, |len| {
        let mut buffer = Vec::new();
        counted(&mut || {
            (0..len / 10).for_each(|_| buffer = [black_box(&buffer), &[7; 10][..]].concat())
        });
    })
}

fn instructions(dump: &str) -> f64 {
    let total = dump.lines().find_map(|line| line.strip_prefix("totals: "));
    total.unwrap().parse().unwrap()
}

#[test]
#[ignore = "needs valgrind"]
fn work_is_linear_in_the_input() {
    let loads: Vec<Load> = loads().into_iter().chain([planted()]).collect();
    if env::var_os(UNDER_VALGRIND).is_some() {
        for load in &loads {
            load.sizes().into_iter().for_each(&load.run);
        }
        return;
    }
    let dumps = tempfile::tempdir().unwrap();
    let run = Command::new("valgrind")
        .args(["--tool=callgrind", "--callgrind-out-file=dump"])
        .args(
            ["--toggle-collect", "--dump-after"]
                .map(|flag| format!("{flag}=resources::work::counted")),
        )
        .arg(env::current_exe().unwrap())
        .args(["--ignored", "work_is_linear_in_the_input"])
        .env(UNDER_VALGRIND, "1")
        .env_remove("MLKEM_BACKEND")
        .current_dir(&dumps)
        .output()
        .unwrap();
    assert!(run.status.success(), "{run:?}");

    let mut counts = (1..).map(|index| {
        instructions(&fs::read_to_string(dumps.path().join(format!("dump.{index}"))).unwrap())
    });
    let mut not_linear = Vec::new();
    for load in &loads {
        let [_, small, medium, large] = load.sizes().map(|_| counts.next().unwrap());
        // Differences leave out what a handshake costs whatever its size.
        let growth = (large - medium) / (medium - small);
        println!("{growth:5.1} times the work: {}", load.name);
        if !ABOUT_TEN.contains(&growth) {
            not_linear.push(load.name);
        }
    }
    assert_eq!(not_linear, ["planted"]);
}
