//! `kemtls tunnel`: carries the connections of unmodified programs.

mod client;
mod link;
mod metrics;
mod relay;
mod server;
mod service;
mod socket;
mod status;

use std::time::Duration;

use clap::{Subcommand, ValueEnum};
use tracing::Level;

use self::service::End;
use self::socket::Address;
use crate::shared::failure::Failure;
use crate::shared::net::HostPort;
use crate::shared::settings::{CommonFlags, parse_deadline, parse_seconds};
use crate::shared::{console, runtime};

#[derive(Subcommand)]
pub enum Command {
    /// Accept protected connections, and forward them to a plaintext service
    #[command(after_help = "Example:
  kemtls tunnel server --listen 0.0.0.0:4433 --target 127.0.0.1:6379 \\
    --cert server.pem --key server.key --client-ca ca/root.pem")]
    Server(Box<Args<server::Server>>),
    /// Accept plaintext connections, and forward them to a tunnel server
    #[command(after_help = "Example:
  kemtls tunnel client --listen 127.0.0.1:6379 --target db.example:4433 \\
    --pin server.pub --cert client.pem --key client.key")]
    Client(Box<Args<client::Client>>),
}

#[derive(clap::Args)]
pub struct Args<E: clap::Args> {
    #[command(flatten)]
    end: E,
    #[command(flatten)]
    flags: TunnelFlags,
}

/// What the two ends have in common.
#[derive(clap::Args)]
#[command(next_help_heading = "Tunnel options")]
struct TunnelFlags {
    /// Where to listen: HOST:PORT, a port on 127.0.0.1, or unix:PATH; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:4433")]
    #[arg(help_heading = None, display_order = 0)]
    listen: Address,
    /// Where to forward each connection, in the same forms
    #[arg(long, value_name = "ADDR", help_heading = None, display_order = 0)]
    target: Address,
    /// Let the plaintext side be an address other than loopback or a Unix socket
    #[arg(long)]
    allow_remote_plaintext: bool,
    /// The permissions of a Unix socket that we listen on
    #[arg(long, value_name = "OCTAL", default_value = "600", value_parser = parse_mode)]
    socket_mode: u32,
    /// Leave further connections waiting while this many are open [default: 10000, or as many as
    /// the limit on file descriptors allows]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1 << 24))]
    max_connections: Option<u32>,
    /// Give up connecting to the target after this long
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = parse_deadline)]
    connect_timeout: Duration,
    /// Cut a connection that has moved no data for this long; 0 never does
    #[arg(long, value_name = "SECONDS", default_value = "43200", value_parser = parse_seconds)]
    idle_timeout: Duration,
    /// Once one side has closed, cut the other if it is silent for this long; 0 never does
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = parse_seconds)]
    close_timeout: Duration,
    /// After SIGTERM, give open connections this long to end
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = parse_seconds)]
    drain_timeout: Duration,
    /// Serve /healthz and /metrics over plain HTTP; a bare port is on 127.0.0.1
    #[arg(long, value_name = "ADDR", value_parser = HostPort::parse_or_local_port)]
    status: Option<HostPort>,
    /// The form of the log on standard error
    #[arg(long, value_enum, default_value = "text")]
    log_format: LogFormat,
    /// The least that is logged; info has a line for each connection
    #[arg(long, value_enum, default_value = "info")]
    log_level: LogLevel,
    #[command(flatten)]
    common: CommonFlags,
}

#[derive(ValueEnum, Clone, Copy)]
enum LogFormat {
    Text,
    Json,
}

#[derive(ValueEnum, Clone, Copy)]
enum LogLevel {
    Error,
    Warn,
    Info,
    Debug,
}

pub fn run(command: Command) -> Result<(), Failure> {
    match command {
        Command::Server(args) => run_end(*args),
        Command::Client(args) => run_end(*args),
    }
}

fn run_end<E: End + clap::Args>(Args { end, flags }: Args<E>) -> Result<(), Failure> {
    flags.start_log();
    end.check_usage(&flags)?;
    flags.check_no_loop()?;
    runtime::on_all_cores(service::run(end, flags))
}

fn parse_mode(text: &str) -> Result<u32, &'static str> {
    let mode = u32::from_str_radix(text, 8).ok();
    mode.filter(|&mode| mode <= 0o777)
        .ok_or("give permissions in octal, such as 660")
}

impl TunnelFlags {
    fn start_log(&self) {
        let least = match self.log_level {
            LogLevel::Error => Level::ERROR,
            LogLevel::Warn => Level::WARN,
            LogLevel::Info => Level::INFO,
            LogLevel::Debug => Level::DEBUG,
        };
        console::log_events(least, matches!(self.log_format, LogFormat::Json));
    }

    /// Each connection would come back to us; at a client, until the cap is reached.
    fn check_no_loop(&self) -> Result<(), Failure> {
        match self.listen.takes_connections_to(&self.target) {
            false => Ok(()),
            true => Err(Failure::usage(format_args!(
                "--target {} is this tunnel's own address; give another --listen",
                self.target
            ))),
        }
    }

    fn check_plaintext(&self, flag: &str, address: &Address) -> Result<(), Failure> {
        match self.allow_remote_plaintext || address.is_local() {
            true => Ok(()),
            false => Err(Failure::usage(format_args!(
                "{flag} {address} would put plaintext on the network; use a loopback address, \
                 localhost or unix:PATH, or add --allow-remote-plaintext"
            ))),
        }
    }
}
