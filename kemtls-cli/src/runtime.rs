//! The tokio runtimes that the subcommands run on.

use tokio::runtime::Builder;

use crate::failure::Failure;

pub(crate) fn on_one_thread(
    task: impl Future<Output = Result<(), Failure>>,
) -> Result<(), Failure> {
    block_on(Builder::new_current_thread(), task)
}

pub(crate) fn on_all_cores(task: impl Future<Output = Result<(), Failure>>) -> Result<(), Failure> {
    block_on(Builder::new_multi_thread(), task)
}

fn block_on(
    mut builder: Builder,
    task: impl Future<Output = Result<(), Failure>>,
) -> Result<(), Failure> {
    let runtime = builder.enable_all().build();
    let runtime = runtime.map_err(|error| Failure::about("cannot start the runtime", error))?;
    let result = runtime.block_on(task);
    // A thread may still be blocked on standard input.
    runtime.shutdown_background();
    result
}
