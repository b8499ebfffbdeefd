//! The `kemtls` command. This library exists only so that tests can build the command, and has no
//! API. To use KEMTLS in a program, see [`kemtls_tokio`].

#![forbid(unsafe_code)]

mod algorithms;
mod client;
mod demo;
mod dial;
mod flags;
mod get;
mod idle;
mod input;
mod outcome;
mod output;
mod quic;
mod server;
mod session_file;
mod ticket_keys;
#[cfg(unix)]
mod tunnel;
mod www;

use std::env;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{CommandFactory, Parser, Subcommand};
use kemtls_tunnel::shared::failure::Failure;
#[cfg(unix)]
use kemtls_tunnel::shared::signals;
use kemtls_tunnel::shared::{clock, console, runtime, spool};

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
  kemtls tunnel client --listen 6380 --target localhost:4433 --cacert ca/root.pem
  kemtls tunnel run --config tunnel.toml"
    )]
    Tunnel(tunnel::Command),
    /// Create or rotate the ticket keys that several servers share
    #[command(
        subcommand,
        after_help = "Example:\n  kemtls ticket-keys create tickets.key"
    )]
    TicketKeys(ticket_keys::Command),
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  kemtls completions bash > kemtls.bash")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Write a man page for each subcommand
    #[command(after_help = "Example:\n  kemtls man /usr/local/share/man/man1")]
    Man {
        /// Where to put them
        #[arg(value_name = "DIR")]
        directory: PathBuf,
    },
}

/// Runs the command with this process's arguments.
#[doc(hidden)]
pub fn main() -> ExitCode {
    // Known before the flags are parsed, as a signal may come at any moment.
    let subcommand = env::args_os().nth(1);
    let serves = subcommand.is_some_and(|name| name == "server" || name == "tunnel");
    #[cfg(unix)]
    if serves {
        signals::disarm();
    }
    let result = parse().and_then(|command| run(command, serves));
    let code = result.map_or_else(|failure| failure.print(), |()| ExitCode::SUCCESS);
    spool::flush(match serves {
        true => spool::SERVER_PATIENCE,
        false => Duration::MAX,
    });
    code
}

fn parse() -> Result<Command, Failure> {
    let error = match Cli::try_parse() {
        Ok(cli) => return Ok(cli.command),
        Err(error) => error,
    };
    // clap quotes arguments as they are, so it must find the fault again in escaped ones.
    let given = env::args_os().map(|argument| argument.to_string_lossy().into_owned());
    let given: Vec<_> = given.collect();
    let escaped: Vec<_> = given.iter().map(|text| console::printable(text)).collect();
    if escaped == given {
        error.exit();
    }
    Cli::parse_from(escaped);
    Err(Failure::usage("an argument holds a control character"))
}

fn run(command: Command, serves: bool) -> Result<(), Failure> {
    kem_suite::mlkem_backend()?;
    if !matches!(
        command,
        Command::Algorithms(_) | Command::Completions { .. } | Command::Man { .. }
    ) {
        clock::check()?;
    }
    if serves {
        console::stop_waiting()?;
    }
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
        Command::TicketKeys(command) => ticket_keys::run(command),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "kemtls", &mut script);
            console::print(&String::from_utf8_lossy(&script))
        }
        Command::Man { directory } => std::fs::create_dir_all(&directory)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), &directory))
            .map_err(|error| Failure::of_file(&directory, &error)),
    }
}
