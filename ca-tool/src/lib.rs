//! The `ca-tool` command. This library exists only so that tests can build the command, and has no
//! API. To issue or validate certificates in a program, use [`kem_certs`].

#![forbid(unsafe_code)]

mod cli;
mod commands;
mod console;
mod est;
mod input;
mod layout;
mod lock;
mod log;
mod output;
mod passphrase;
mod report;
mod runtime;
mod store;
mod terms;

use std::process::ExitCode;

use clap::Parser;
use kem_certs::Escaped;

/// Runs the command with this process's arguments.
#[doc(hidden)]
pub fn main() -> ExitCode {
    let command = match cli::Command::try_parse() {
        Ok(command) => command,
        Err(error) if has_plain_arguments() || !error.use_stderr() => error.exit(),
        // clap repeats a bad argument as it is.
        Err(error) => {
            error
                .to_string()
                .split_terminator('\n')
                .for_each(|line| console::note!("{line}"));
            return ExitCode::from(2);
        }
    };
    console::show_warnings();
    let code = match command.run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            console::note!("error: {error:#}");
            ExitCode::FAILURE
        }
    };
    log::flush();
    code
}

fn has_plain_arguments() -> bool {
    let is_plain = |text: &str| Escaped(text).to_string() == text;
    std::env::args_os().all(|argument| is_plain(&argument.to_string_lossy()))
}
