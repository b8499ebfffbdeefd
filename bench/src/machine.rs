//! The CPU and the build that a figure was measured on.

use anyhow::{Context, Result};
use mlkem_avx512::Backend;

/// Says on standard error what is being measured, and warns of a build that would mislead.
pub(crate) fn announce() {
    eprintln!("CPU: {}", cpu_name());
    if cfg!(debug_assertions) {
        eprintln!("warning: this is a debug build; use `cargo run --release` for real figures");
    }
}

/// The CPU's model name, or its architecture where the system does not tell.
pub(crate) fn cpu_name() -> String {
    let info = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let field = |name: &str| {
        let mut pairs = info.lines().filter_map(|line| line.split_once(':'));
        pairs
            .find(|(key, _)| key.trim() == name)
            .map(|(_, value)| value.trim())
    };
    match (field("model name"), field("cpu family"), field("model")) {
        (Some(name), Some(family), Some(model)) => {
            format!("{name} (family {family}, model {model})")
        }
        _ => std::env::consts::ARCH.to_owned(),
    }
}

/// The rate of the time-stamp counter, which counts reference cycles whatever the core's clock is.
#[cfg(target_arch = "x86_64")]
pub(crate) fn cycles_per_ns() -> Option<f64> {
    use std::time::{Duration, Instant};

    static RATE: std::sync::LazyLock<f64> = std::sync::LazyLock::new(|| {
        // A median, since the thread may lose the CPU between two readings.
        let mut rates = [(); 5].map(|()| {
            let (start, first) = (Instant::now(), safe_arch::read_timestamp_counter());
            std::thread::sleep(Duration::from_millis(10));
            let cycles = safe_arch::read_timestamp_counter().wrapping_sub(first);
            cycles as f64 / start.elapsed().as_nanos() as f64
        });
        crate::measure::quantile(&mut rates, 0.5)
    });
    Some(*RATE)
}

#[cfg(not(target_arch = "x86_64"))]
pub(crate) fn cycles_per_ns() -> Option<f64> {
    None
}

/// The back end that `MLKEM_BACKEND` forces, or else all that this CPU can run, fastest first.
/// The others are reported as skipped.
pub(crate) fn backends() -> Result<Vec<Backend>> {
    if let Some(name) = std::env::var_os("MLKEM_BACKEND").filter(|name| !name.is_empty()) {
        let backend = Backend::from_name(&name.to_string_lossy());
        return Ok(vec![
            backend.with_context(|| format!("MLKEM_BACKEND is {name:?}"))?,
        ]);
    }
    let runnable = Backend::NAMES.iter().filter_map(|name| {
        Backend::from_name(name)
            .inspect_err(|why| eprintln!("skipped: {why}"))
            .ok()
    });
    Ok(runnable.collect())
}
