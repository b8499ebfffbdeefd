//! Benchmarks of the KEMTLS stack beside other implementations.

mod ca;
mod compare;
mod handshake;
mod input;
mod kem;
mod lab;
mod machine;
mod measure;
mod network;
mod output;
mod papers;
mod primitives;
mod report;
mod sizes;
mod sntrup;
mod stats;
mod timing;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Benchmarks of the KEMTLS stack. Compare figures only within one run.
#[derive(Parser)]
#[command(
    name = "kemtls-bench",
    version,
    after_help = "Example:\n  kemtls-bench sizes"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
#[allow(clippy::large_enum_variant)] // There is one.
enum Command {
    Kem(kem::Args),
    Primitives(primitives::Args),
    Sizes(sizes::Args),
    Handshake(handshake::Args),
    Sntrup(sntrup::Args),
    Ca(ca::Args),
    Network(network::Args),
    Report(report::Args),
    Papers(papers::Args),
    Compare(compare::Args),
    Timing(timing::Args),
    #[command(hide = true)]
    Worker,
}

fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Kem(args) => kem::run(&args),
        Command::Primitives(args) => primitives::run(&args),
        Command::Sizes(args) => sizes::run(&args),
        Command::Handshake(args) => handshake::run(&args),
        Command::Sntrup(args) => sntrup::run(&args),
        Command::Ca(args) => ca::run(&args),
        Command::Network(args) => network::run(&args),
        Command::Report(args) => report::run(&args),
        Command::Papers(args) => papers::run(&args),
        Command::Compare(args) => compare::run(&args),
        Command::Timing(args) => timing::run(&args),
        Command::Worker => handshake::worker::run(),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {}", output::markup::plain(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}
