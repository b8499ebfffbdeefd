//! The fuzz targets. Each is a module with `seeds`, which makes its first inputs, and `check`.

#![forbid(unsafe_code)]

pub mod cache;
pub mod client;
pub mod enrolment;
pub mod key_files;
pub mod key_proof;
pub mod messages;
pub mod possession;
pub mod proxy_header;
pub mod quic;
pub mod records;
pub mod server;
pub mod tickets;
pub mod xmss;

mod der_mutator;
mod endpoint;
mod input;
mod pair;
mod pki;

// The commands' libraries have no API, so their parsers are compiled here.
#[allow(dead_code)]
#[path = "../../ca-tool/src/est.rs"]
mod est;
#[allow(dead_code)]
#[path = "../../kemtls-cli/src/session_file.rs"]
mod session_file;

use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};

pub use der_mutator::mutate_der;

/// libFuzzer's `-malloc_limit_mb` works only with a sanitizer.
#[global_allocator]
static HEAP: peak_alloc::PeakAlloc = peak_alloc::PeakAlloc;

/// Runs `check`, whose heap must stay in proportion to `input`.
pub fn run(check: fn(&[u8]), input: &[u8]) {
    let before = HEAP.current_usage();
    HEAP.reset_peak_usage();
    check(input);
    let used = HEAP.peak_usage().saturating_sub(before);
    assert!(used < (4 << 20) + 128 * input.len(), "took {used} bytes");
}

/// Writes the seeds of `target` where `cargo fuzz run` looks for them.
pub fn sow(target: &str, seeds: Vec<Vec<u8>>) {
    let corpus = folder(&format!("corpus/{target}"));
    for (index, seed) in seeds.iter().enumerate() {
        fs::write(corpus.join(format!("seed-{index}")), seed).unwrap();
    }
}

fn folder(name: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(name);
    fs::create_dir_all(&path).unwrap();
    path
}

/// A folder that no other process writes to.
fn scratch() -> &'static Path {
    static SCRATCH: std::sync::OnceLock<PathBuf> = std::sync::OnceLock::new();
    SCRATCH.get_or_init(|| folder(&format!("target/scratch/{}", std::process::id())))
}

/// Text from a peer or a file must not steer a terminal, break a log's line, or reorder it.
#[track_caller]
fn assert_printable(text: impl Display) {
    let text = text.to_string();
    let steers =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    assert!(!text.contains(steers), "{text:?}");
}

/// As `Result::ok`, for a result whose error a user would see.
#[track_caller]
fn shown<T>(result: Result<T, impl Display>) -> Option<T> {
    match result {
        Ok(value) => Some(value),
        Err(error) => {
            assert_printable(error);
            None
        }
    }
}
