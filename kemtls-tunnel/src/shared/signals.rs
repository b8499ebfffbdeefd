//! The signals of the subcommands that serve.

use std::sync::Arc;

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2, SIGXFSZ};
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::shared::failure::Failure;
use crate::shared::spool;

/// Keeps a reload, a log rotator or a limit on the size of files from killing the process. A SIGHUP
/// that comes before anything watches for it needs no answer, as no file has been read by then.
pub fn disarm() {
    for number in [SIGHUP, SIGUSR1, SIGUSR2, SIGXFSZ] {
        // This fails only for a signal that cannot be caught.
        let _ = signal_hook::flag::register(number, Arc::default());
    }
}

pub fn watch(kind: SignalKind) -> Result<Signal, Failure> {
    signal(kind).map_err(|error| Failure::about("cannot catch signals", error))
}

/// SIGTERM still kills the process, but only once its last lines are out.
pub fn flush_on_terminate() -> Result<(), Failure> {
    let mut terminate = watch(SignalKind::terminate())?;
    tokio::spawn(async move {
        terminate.recv().await;
        die_of(SIGTERM);
    });
    Ok(())
}

/// In place of [`flush_on_terminate`]: the same for SIGINT too, and only after `farewell`.
pub fn before_dying(farewell: impl Future<Output = ()> + Send + 'static) -> Result<(), Failure> {
    let mut terminate = watch(SignalKind::terminate())?;
    let mut interrupt = watch(SignalKind::interrupt())?;
    tokio::spawn(async move {
        let number = tokio::select! {
            _ = terminate.recv() => SIGTERM,
            _ = interrupt.recv() => SIGINT,
        };
        farewell.await;
        die_of(number);
    });
    Ok(())
}

fn die_of(number: i32) {
    spool::flush(spool::SERVER_PATIENCE);
    let _ = signal_hook::low_level::emulate_default_handler(number);
}
