//! Load checks of `kemtls tunnel`, on loopback. It needs Linux, and exits 1 if a check misses.
//!
//! ```sh
//! cargo build --release -p kemtls-cli --bins --example tunnel_load
//! target/release/examples/tunnel_load open
//! ```

#![forbid(unsafe_code)]

mod capacity;
mod rig;
mod rival;
mod routes;
mod traffic;

use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use rustix::process::{Resource, getrlimit, setrlimit};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const TIME_LIMIT: Duration = Duration::from_secs(15 * 60);

/// Load checks of the kemtls binary that was built with this program.
#[derive(Parser)]
enum Check {
    /// Hold many connections open at once, check every byte, and measure memory
    Open {
        #[arg(long, default_value_t = 5000)]
        connections: usize,
    },
    /// Time real clients while silent ones wait
    Silent {
        #[arg(long, default_value_t = 1000)]
        connections: usize,
    },
    /// Run many short connections across reloads, and watch memory and descriptors
    Soak {
        #[arg(long, default_value_t = 200_000)]
        connections: usize,
    },
    /// Compare connections a second through a server with many routes, and with one
    Routes {
        #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u16).range(1..))]
        routes: u16,
        #[arg(long, default_value_t = 24, value_parser = clap::value_parser!(u8).range(1..))]
        rounds: u8,
    },
    /// Compare connections a second and bulk throughput with ECDSA, in our pair and in stunnel's
    Stunnel {
        #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u8).range(1..))]
        rounds: u8,
    },
}

#[tokio::main]
async fn main() -> ExitCode {
    let check = Check::parse();
    let result = tokio::select! {
        result = run(check) => result,
        () = tokio::time::sleep(TIME_LIMIT) => Err("the check took too long".into()),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn run(check: Check) -> Result {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    setrlimit(Resource::Nofile, limit)?;
    let rig = rig::Rig::new().await?;
    match check {
        Check::Open { connections } => capacity::open(&rig, connections).await,
        Check::Silent { connections } => capacity::silent(&rig, connections).await,
        Check::Soak { connections } => capacity::soak(&rig, connections).await,
        Check::Routes { routes, rounds } => routes::compare(&rig, routes.into(), rounds).await,
        Check::Stunnel { rounds } => rival::compare(&rig, rounds).await,
    }
}

fn require(holds: bool, what: &str) -> Result {
    match holds {
        true => Ok(()),
        false => Err(format!("missed: {what}").into()),
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
