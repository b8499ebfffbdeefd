//! The libraries' warnings, for Python's `logging`.

use std::cell::RefCell;
use std::io::{self, Write};

use pyo3::marker::Ungil;
use pyo3::prelude::*;

thread_local! {
    /// They wait here, since they arise without the GIL and under locks.
    static WARNINGS: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

/// The subscriber is global only within this shared library.
pub(crate) fn start() {
    let subscriber = tracing_subscriber::fmt()
        .with_max_level(tracing::Level::WARN)
        .with_writer(|| Queue)
        .with_level(false)
        .with_target(false)
        .without_time();
    // It is there already if the module is imported again.
    drop(subscriber.try_init());
}

/// Runs `work` without the GIL, and then logs its warnings.
pub(crate) fn detached<T: Ungil>(py: Python<'_>, work: impl FnOnce() -> T + Ungil) -> PyResult<T> {
    let result = py.detach(work);
    for warning in WARNINGS.take() {
        py.import("logging")?
            .call_method1("getLogger", ("kemtls",))?
            .call_method1("warning", (warning,))?;
    }
    Ok(result)
}

struct Queue;

impl Write for Queue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let warning = String::from_utf8_lossy(line).trim().to_owned();
        WARNINGS.with_borrow_mut(|warnings| warnings.push(warning));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
