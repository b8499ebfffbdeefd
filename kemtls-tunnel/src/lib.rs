#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

#[doc(hidden)]
pub mod shared;
#[cfg(unix)]
#[doc(hidden)]
pub mod tunnel;

use std::fmt;
#[cfg(unix)]
use std::path::Path;

use crate::shared::failure::Failure;

/// Why a tunnel cannot start. Its text names the file, and for a fault in the settings the line.
#[derive(Debug)]
pub struct Error(Failure);

/// Runs the tunnel that a settings file describes, until SIGTERM or SIGINT has drained it.
///
/// It takes the process for its own: it catches those signals and SIGHUP, takes any sockets that
/// systemd has passed, and raises the limit on file descriptors. Events go to the process's `tracing`
/// subscriber, or if there is none to standard error. Call it once, before starting any thread.
///
/// # Panics
///
/// If it is called within a tokio runtime, since it starts its own.
#[cfg(unix)]
pub fn run(settings: impl AsRef<Path>) -> Result<(), Error> {
    use crate::shared::{console, signals, spool};
    signals::disarm();
    let source = tunnel::Source::File {
        path: settings.as_ref().to_owned(),
        watch: false,
        reuse_port: false,
    };
    let result = console::stop_waiting().and_then(|()| tunnel::run(source));
    spool::flush(spool::SERVER_PATIENCE);
    result.map_err(Error)
}

/// Reads a settings file and every file that it names, and fails at the first fault, such as an
/// expired certificate. It does not listen.
#[cfg(unix)]
pub fn check(settings: impl AsRef<Path>) -> Result<(), Error> {
    tunnel::check(settings.as_ref()).map_err(Error)
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&shared::console::printable(&self.0.to_string()))
    }
}

impl std::error::Error for Error {}
