//! The `ca-tool` command. This library exists only so that tests can build the command, and has no
//! API. To issue or validate certificates in a program, use [`kem_certs`].

#![forbid(unsafe_code)]

mod cli;
mod commands;
mod console;
mod input;
mod output;
mod passphrase;
mod report;
mod store;

use std::process::ExitCode;

use clap::Parser;

/// Runs the command with this process's arguments.
#[doc(hidden)]
pub fn main() -> ExitCode {
    match cli::Command::parse().run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            console::note!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
