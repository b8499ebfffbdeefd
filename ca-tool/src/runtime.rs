//! The runtime and the signals of the commands that use the network.

use anyhow::{Context, Result};
use tokio::runtime::Builder;

/// Rust's default, which `RUST_MIN_STACK` must not lower.
const STACK_LEN: usize = 2 << 20;
const MAX_BLOCKING_THREADS: usize = 8;

/// Runs `task` on this thread, so that all connections together take no more than one core.
pub(crate) fn block_on(task: impl Future<Output = Result<()>>) -> Result<()> {
    let runtime = Builder::new_current_thread()
        .thread_stack_size(STACK_LEN)
        .max_blocking_threads(MAX_BLOCKING_THREADS)
        .enable_all()
        .build()
        .context("cannot start the runtime")?;
    let result = runtime.block_on(task);
    // A thread may still wait for a lock.
    runtime.shutdown_background();
    result
}

#[cfg(not(unix))]
pub(crate) use other::{Hangup, Stop};
#[cfg(unix)]
pub(crate) use unix::{Hangup, Stop};

#[cfg(unix)]
mod unix {
    use std::io;

    use tokio::signal::unix::{Signal, SignalKind, signal};

    /// SIGTERM and SIGINT. Once there is one, the other usual signals no longer end the process.
    pub(crate) struct Stop(Signal, Signal);

    impl Stop {
        pub(crate) fn new() -> io::Result<Self> {
            for kind in [
                SignalKind::hangup(),
                SignalKind::user_defined1(),
                SignalKind::user_defined2(),
            ] {
                drop(signal(kind)?);
            }
            Ok(Self(
                signal(SignalKind::terminate())?,
                signal(SignalKind::interrupt())?,
            ))
        }

        pub(crate) async fn wait(&mut self) {
            tokio::select! {
                _ = self.0.recv() => {}
                _ = self.1.recv() => {}
            }
        }
    }

    pub(crate) struct Hangup(Signal);

    impl Hangup {
        pub(crate) fn new() -> io::Result<Self> {
            signal(SignalKind::hangup()).map(Self)
        }

        pub(crate) async fn wait(&mut self) {
            self.0.recv().await;
        }
    }
}

#[cfg(not(unix))]
mod other {
    pub(crate) struct Stop;
    pub(crate) type Hangup = Stop;

    impl Stop {
        pub(crate) fn new() -> std::io::Result<Self> {
            Ok(Self)
        }

        pub(crate) async fn wait(&mut self) {
            std::future::pending().await
        }
    }
}
