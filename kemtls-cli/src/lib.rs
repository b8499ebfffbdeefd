//! The `kemtls` command. This library exists only so that tests can build the command, and has no
//! API. To use KEMTLS in a program, see [`kemtls_tokio`].

#![forbid(unsafe_code)]

mod algorithms;
mod client;
mod console;
mod demo;
mod dial;
mod failure;
mod get;
mod idle;
mod key_log;
mod net;
mod output;
mod proxy;
mod report;
mod runtime;
mod server;
mod session_file;
mod settings;
mod ticket_file;
mod trace;
#[cfg(unix)]
mod tunnel;
mod www;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::failure::Failure;

/// KEMTLS: TLS 1.3 in which peers authenticate by KEM instead of by signature.
///
/// The protocol is a draft, and this code is unaudited. MLKEM_BACKEND=portable|avx2|avx512|avx512-base forces
/// an ML-KEM back end.
#[derive(Parser)]
#[command(name = "kemtls", version, after_help = "Example:\n  kemtls demo")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run signed TLS, KEMTLS and KEMTLS-PDK over loopback, and compare them
    #[command(after_help = "Example:\n  kemtls demo")]
    Demo,
    /// List the groups, authentication KEMs, signatures and cipher suites of this build
    #[command(after_help = "Example:\n  kemtls algorithms --json")]
    Algorithms(algorithms::Args),
    /// Accept connections, and echo what they send or serve files
    #[command(after_help = "Example:\n  kemtls server --cert server.pem --key server.key")]
    Server(Box<server::Args>),
    /// Connect standard input and output to a server
    #[command(
        after_help = "Example:\n  echo hello | kemtls client localhost:4433 --cacert ca/root.pem"
    )]
    Client(Box<client::Args>),
    /// Fetch a URL over HTTP/2 or HTTP/1.1, and write the body to standard output
    #[command(after_help = "Example:\n  kemtls get https://localhost:4433/ --cacert ca/root.pem")]
    Get(Box<get::Args>),
    /// Carry the connections of unmodified programs
    #[cfg(unix)]
    #[command(
        subcommand,
        after_help = "Example:
  kemtls tunnel server --target 6379 --cert server.pem --key server.key --allow-anonymous
  kemtls tunnel client --listen 6380 --target localhost:4433 --cacert ca/root.pem"
    )]
    Tunnel(tunnel::Command),
    /// Create or rotate the ticket keys that several servers share
    #[command(
        subcommand,
        after_help = "Example:\n  kemtls ticket-keys create tickets.key"
    )]
    TicketKeys(ticket_file::Command),
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  kemtls completions bash > kemtls.bash")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

/// Runs the command with this process's arguments.
#[doc(hidden)]
pub fn main() -> ExitCode {
    match run(Cli::parse().command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => failure.print(),
    }
}

fn run(command: Command) -> Result<(), Failure> {
    kem_suite::mlkem_backend()?;
    match command {
        // It has a log of its own.
        #[cfg(unix)]
        Command::Tunnel(_) => {}
        _ => console::log_warnings(),
    }
    match command {
        Command::Demo => runtime::on_one_thread(demo::run()),
        Command::Algorithms(args) => algorithms::run(&args),
        Command::Server(args) => runtime::on_all_cores(server::run(*args)),
        Command::Client(args) => runtime::on_one_thread(client::run(*args)),
        Command::Get(args) => runtime::on_one_thread(get::run(*args)),
        #[cfg(unix)]
        Command::Tunnel(command) => tunnel::run(command),
        Command::TicketKeys(command) => ticket_file::run(command),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "kemtls", &mut script);
            console::print(&String::from_utf8_lossy(&script))
        }
    }
}
