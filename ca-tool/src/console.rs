//! The standard streams. `println!` would panic on a closed pipe or a full disk.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use anyhow::{Context, Result};
use tracing_subscriber::fmt::format::debug_fn;

/// Writes a line to standard error. No file name or argument in it can steer the terminal.
macro_rules! note {
    ($($format:tt)*) => {
        $crate::log::write(format!("{}\n", kem_certs::Escaped(&format!($($format)*))))
    };
}
pub(crate) use note;

/// Shows what the libraries warn of, such as an item of a file that is skipped.
pub(crate) fn show_warnings() {
    let _ = tracing_subscriber::fmt()
        .without_time()
        .with_level(false)
        .with_target(false)
        .log_internal_errors(false)
        .with_writer(|| crate::log::Writer)
        .fmt_fields(debug_fn(|line, _, message| {
            write!(line, "warning: {message:?}")
        }))
        .try_init();
}

/// Writes to standard output. A reader that has seen enough, such as `head`, is not an error.
pub(crate) fn print(text: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout
        .write_all(text.as_bytes())
        .and_then(|()| stdout.flush())
    {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

pub(crate) fn print_json(value: &impl serde::Serialize) -> Result<()> {
    print(&(serde_json::to_string_pretty(value)? + "\n"))
}

pub(crate) fn strings(items: impl IntoIterator<Item = impl Display>) -> Vec<String> {
    items.into_iter().map(|item| item.to_string()).collect()
}

pub(crate) fn joined(items: impl IntoIterator<Item = impl Display>) -> String {
    strings(items).join(", ")
}
