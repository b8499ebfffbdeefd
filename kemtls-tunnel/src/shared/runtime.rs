//! The tokio runtimes that the subcommands run on, and other threads.

use std::{env, io, thread};

use tokio::runtime::Builder;

use crate::shared::failure::Failure;

/// Rust's default, which `RUST_MIN_STACK` may raise but not lower.
const STACK_LEN: usize = 2 << 20;
const MAX_WORKERS: usize = 1024;

pub fn on_one_thread(task: impl Future<Output = Result<(), Failure>>) -> Result<(), Failure> {
    block_on(Builder::new_current_thread(), task)
}

pub fn on_all_cores(task: impl Future<Output = Result<(), Failure>>) -> Result<(), Failure> {
    let mut builder = Builder::new_multi_thread();
    // tokio would panic at a value that it cannot use.
    if let Some(text) = env::var_os("TOKIO_WORKER_THREADS") {
        let count = text.to_str().and_then(|text| text.parse().ok());
        let Some(count @ 1..=MAX_WORKERS) = count else {
            return Err(Failure::usage(format_args!(
                "TOKIO_WORKER_THREADS is {text:?}; give a number from 1 to {MAX_WORKERS}, or unset it"
            )));
        };
        builder.worker_threads(count);
    }
    block_on(builder, task)
}

/// For work that may block for good, which would use up the runtime's own threads.
pub(crate) fn spawn_thread(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let builder = thread::Builder::new().stack_size(stack_len());
    builder.spawn(work).map(drop)
}

fn stack_len() -> usize {
    let asked = env::var("RUST_MIN_STACK").ok();
    STACK_LEN.max(asked.and_then(|len| len.parse().ok()).unwrap_or(0))
}

fn block_on(
    mut builder: Builder,
    task: impl Future<Output = Result<(), Failure>>,
) -> Result<(), Failure> {
    let runtime = builder.thread_stack_size(stack_len()).enable_all().build();
    let runtime = runtime.map_err(|error| Failure::about("cannot start the runtime", error))?;
    let result = runtime.block_on(task);
    // A thread may still be blocked on standard input.
    runtime.shutdown_background();
    result
}
