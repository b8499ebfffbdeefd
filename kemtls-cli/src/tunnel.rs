//! `kemtls tunnel`: its flags, and the settings that they stand for.

use std::path::PathBuf;
use std::time::Duration;

use clap::Subcommand;
use kemtls_tunnel::shared::capacity::MOST_CONNECTIONS;
use kemtls_tunnel::shared::console;
use kemtls_tunnel::shared::failure::Failure;
use kemtls_tunnel::shared::net::HostPort;
use kemtls_tunnel::shared::settings::{parse_deadline, parse_seconds};
use kemtls_tunnel::tunnel::settings::{
    self, Address, LOG_FORMATS, LOG_LEVELS, Listener, LogFormat, Origin, Process, Role, Route,
    Rule, Settings, Sockets, parse_duration, parse_mode,
};
use kemtls_tunnel::tunnel::{self, Source};
use tracing::Level;

use crate::flags::{ClientFlags, CommonFlags, ProxyFlags, ServerFlags, one_of};

const RUN_HELP: &str = r#"Each key of the file is a flag of `kemtls tunnel server` or `kemtls tunnel client`, and a
repeatable one takes a list. Paths are relative to the file. SIGHUP reloads all of it.

  status = "127.0.0.1:9433"

  [[server]]
  listen = "0.0.0.0:4433"
  cert = ["server.pem"]
  key = ["server.key"]
  client-ca = ["root.pem"]

  [[server.route]]
  name = "db.example.org"
  target = ["127.0.0.1:5432"]
  allow-dns = ["web.example.org"]

  [[client]]
  listen = "127.0.0.1:6379"
  target = ["a.example.org:4433", "b.example.org:4433"]
  servername = "cache.example.org"
  cacert = ["root.pem"]

Example:
  kemtls tunnel run --config tunnel.toml --check"#;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Accept protected connections, and forward them to a plaintext service
    #[command(after_help = "Example:
  kemtls tunnel server --listen 0.0.0.0:4433 --target 127.0.0.1:6379 \\
    --cert server.pem --key server.key --client-ca ca/root.pem")]
    Server(Box<Args<Server>>),
    /// Accept plaintext connections, and forward them to a tunnel server
    #[command(after_help = "Example:
  kemtls tunnel client --listen 127.0.0.1:6379 --target db.example:4433 \\
    --pin server.pub --cert client.pem --key client.key")]
    Client(Box<Args<Client>>),
    /// Run the servers, routes and clients of a settings file in one process
    #[command(after_help = RUN_HELP)]
    Run {
        /// The settings, in TOML
        #[arg(long, value_name = "FILE")]
        config: PathBuf,
        /// Check the file and all that it names, and exit without listening
        #[arg(long)]
        check: bool,
        #[command(flatten)]
        restarts: Restarts,
    },
}

#[derive(clap::Args)]
pub(crate) struct Restarts {
    /// Reload whenever a file changes, as on SIGHUP
    #[arg(long)]
    watch: bool,
    /// Let a new process listen on the same addresses, and take over when this one is stopped
    #[arg(long)]
    reuse_port: bool,
}

#[derive(clap::Args)]
pub(crate) struct Args<E: clap::Args> {
    #[command(flatten)]
    end: E,
    #[command(flatten)]
    flags: TunnelFlags,
}

#[derive(clap::Args)]
#[command(next_display_order = 1)]
pub(crate) struct Server {
    /// Let in clients that have no certificate
    #[arg(long)]
    allow_anonymous: bool,
    /// Let in only clients whose certificate has exactly this DNS name, or another allowed name;
    /// repeatable
    #[arg(long, value_name = "NAME", value_parser = Rule::dns)]
    allow_dns: Vec<Rule>,
    /// The same for this domain and all below it; with a leading dot, only those below it
    #[arg(long, value_name = "DOMAIN", value_parser = Rule::dns_suffix)]
    allow_dns_suffix: Vec<Rule>,
    /// The same for exactly this URI, such as a SPIFFE ID
    #[arg(long, value_name = "URI", value_parser = Rule::uri)]
    allow_uri: Vec<Rule>,
    /// The same for this URI and all paths below it
    #[arg(long, value_name = "URI", value_parser = Rule::uri_prefix)]
    allow_uri_prefix: Vec<Rule>,
    /// The same for an email address
    #[arg(long, value_name = "ADDRESS", value_parser = Rule::email)]
    allow_email: Vec<Rule>,
    /// How long a KEM key that a reload replaced goes on serving PDK
    #[arg(long, value_name = "SECONDS", default_value = "0", value_parser = parse_seconds)]
    old_key_grace: Duration,
    /// Tell the target each client's address, in a PROXY protocol v2 header
    #[arg(long)]
    send_proxy: bool,
    /// The same, with the server name and the client's names, serial number and key hash
    #[arg(long)]
    send_proxy_identity: bool,
    #[command(flatten)]
    proxy: ProxyFlags,
    #[command(flatten)]
    server: ServerFlags,
}

#[derive(clap::Args)]
#[command(next_display_order = 1)]
pub(crate) struct Client {
    /// Use no tickets, so that every handshake authenticates anew
    #[arg(long)]
    no_tickets: bool,
    #[command(flatten)]
    client: ClientFlags,
}

/// What the two ends have in common.
#[derive(clap::Args)]
#[command(next_help_heading = "Tunnel options")]
struct TunnelFlags {
    /// Where to listen: HOST:PORT, a port on 127.0.0.1, or unix:PATH; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:4433")]
    #[arg(help_heading = None, display_order = 0)]
    listen: Address,
    /// Where to forward each connection, in the same forms; several are tried in order
    #[arg(long, value_name = "ADDR", required = true, help_heading = None, display_order = 0)]
    target: Vec<Address>,
    /// Let the plaintext side be an address other than loopback or a Unix socket
    #[arg(long)]
    allow_remote_plaintext: bool,
    /// The permissions of a Unix socket that we listen on
    #[arg(long, value_name = "OCTAL", default_value = "600", value_parser = parse_mode)]
    socket_mode: u32,
    /// Leave further connections waiting while this many are open [default: 10000, or as many as
    /// the limit on file descriptors allows]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(MOST_CONNECTIONS)))]
    max_connections: Option<u32>,
    /// Give up connecting to a target after this long
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = parse_deadline)]
    connect_timeout: Duration,
    /// Cut a connection that has moved no data for this long; 0 never does
    #[arg(long, value_name = "SECONDS", default_value = "43200", value_parser = parse_seconds)]
    idle_timeout: Duration,
    /// Once one side has closed, cut the other if it is silent for this long; 0 never does
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = parse_seconds)]
    close_timeout: Duration,
    /// Cut a connection at this age, such as 8h, however busy it is; 0 never does
    #[arg(long, value_name = "T", default_value = "0", value_parser = parse_duration)]
    max_connection_age: Duration,
    /// After SIGTERM, give open connections this long to end [default: 30, or 5 on a socket from
    /// systemd]
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    drain_timeout: Option<Duration>,
    #[command(flatten)]
    restarts: Restarts,
    /// Serve /healthz and /metrics over plain HTTP; a bare port is on 127.0.0.1
    #[arg(long, value_name = "ADDR", value_parser = HostPort::parse_or_local_port)]
    status: Option<HostPort>,
    /// The form of the log on standard error
    #[arg(long, default_value = LOG_FORMATS[0].0, value_parser = one_of(LOG_FORMATS))]
    log_format: LogFormat,
    /// The least that is logged; info has each connection's start and end
    #[arg(long, default_value = LOG_LEVELS[0].0, value_parser = one_of(LOG_LEVELS))]
    log_level: Level,
    #[command(flatten)]
    common: CommonFlags,
}

pub(crate) fn run(command: Command) -> Result<(), Failure> {
    tunnel::run(match command {
        Command::Server(args) => Source::Fixed(args.settings(Server::role)),
        Command::Client(args) => Source::Fixed(args.settings(Client::role)),
        Command::Run {
            config,
            check: true,
            ..
        } => {
            console::log_warnings();
            kemtls_tunnel::check(&config).map_err(Failure::new)?;
            let file = console::printable(&config.to_string_lossy());
            return console::print(&format!("{file}: OK\n"));
        }
        Command::Run {
            config, restarts, ..
        } => Source::File {
            path: config,
            watch: restarts.watch,
            reuse_port: restarts.reuse_port,
        },
    })
}

impl<E: clap::Args> Args<E> {
    fn settings(self, role: fn(E, Vec<Address>) -> Role) -> Settings {
        let Self { end, flags } = self;
        flags.settings(|target| role(end, target))
    }
}

impl TunnelFlags {
    fn settings(self, role: impl FnOnce(Vec<Address>) -> Role) -> Settings {
        let Restarts { watch, reuse_port } = self.restarts;
        Settings {
            process: Process {
                status: self.status,
                reuse_port,
                watch,
                drain_timeout: self.drain_timeout,
                log_format: self.log_format,
                log_level: self.log_level,
            },
            listeners: vec![Listener {
                origin: Origin::default(),
                listen: self.listen,
                sockets: Sockets {
                    allow_remote_plaintext: self.allow_remote_plaintext,
                    socket_mode: self.socket_mode,
                    reuse_port,
                    max_connections: self.max_connections,
                    connect_timeout: self.connect_timeout,
                    idle_timeout: self.idle_timeout,
                    close_timeout: self.close_timeout,
                    max_connection_age: self.max_connection_age,
                },
                common: self.common.into(),
                role: role(self.target),
            }],
        }
    }
}

impl Server {
    fn role(self, target: Vec<Address>) -> Role {
        let rules = [
            self.allow_dns,
            self.allow_dns_suffix,
            self.allow_uri,
            self.allow_uri_prefix,
            self.allow_email,
        ]
        .concat();
        Role::Server(settings::Server {
            server: self.server.into(),
            accept_proxy: self.proxy.into(),
            old_key_grace: self.old_key_grace,
            routes: vec![Route {
                target,
                allow_anonymous: self.allow_anonymous,
                allow: (!rules.is_empty()).then(|| rules.into()),
                send_proxy: self.send_proxy,
                send_proxy_identity: self.send_proxy_identity,
                ..Route::default()
            }],
        })
    }
}

impl Client {
    fn role(self, target: Vec<Address>) -> Role {
        Role::Client(settings::Client {
            client: self.client.into(),
            no_tickets: self.no_tickets,
            target,
        })
    }
}

#[cfg(test)]
mod tests {
    use clap::{CommandFactory, Parser};

    use super::*;

    #[derive(Parser)]
    struct Cli {
        #[command(subcommand)]
        command: Command,
    }

    const PROCESS: [&str; 6] = [
        "status",
        "watch",
        "reuse-port",
        "drain-timeout",
        "log-format",
        "log-level",
    ];

    /// Each flag is tried alone, so this compares the defaults too.
    #[test]
    fn each_flag_is_a_key_that_gives_the_same_settings() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("t.toml");
        let command = Cli::command();
        for (side, needed) in [("server", "cert"), ("client", "cacert")] {
            for flag in command.find_subcommand(side).unwrap().get_arguments() {
                let name = flag.get_long().unwrap();
                let mut given = vec![(name, example(flag))];
                let others = [
                    (needed, "/n"),
                    ("cert", "/c"),
                    ("client-ca", "/a"),
                    ("target", "9"),
                ];
                for (other, value) in others {
                    let is_there = given.iter().any(|(name, _)| *name == other);
                    if !is_there && (side, other) != ("client", "client-ca") {
                        given.push((other, Some(value.to_owned())));
                    }
                }
                let (mut arguments, mut top, mut table) = (
                    vec!["tunnel".to_owned(), side.into()],
                    String::new(),
                    String::new(),
                );
                for (name, value) in given {
                    arguments.push(format!("--{name}"));
                    arguments.extend(value.clone());
                    let value = value.map_or("true".into(), |value| format!("{value:?}"));
                    let part = if PROCESS.contains(&name) {
                        &mut top
                    } else {
                        &mut table
                    };
                    *part += &format!("{name} = {value}\n");
                }
                std::fs::write(&path, format!("{top}[[{side}]]\n{table}")).unwrap();
                let of_flags = match Cli::parse_from(arguments).command {
                    Command::Server(args) => args.settings(Server::role),
                    Command::Client(args) => args.settings(Client::role),
                    Command::Run { .. } => unreachable!(),
                };
                let of_file = format!("{:?}", settings::read(&path).unwrap());
                let line = 1 + top.lines().count();
                let origin = format!("Origin(Some(\"{}: line {line}\"))", path.display());
                assert_eq!(
                    of_file.replace(&origin, "Origin(None)"),
                    format!("{of_flags:?}"),
                    "{name}"
                );
            }
        }
    }

    /// A value other than the default, unless the flag takes none.
    fn example(flag: &clap::Arg) -> Option<String> {
        if !flag.get_action().takes_values() {
            return None;
        }
        if let Some(word) = flag.get_possible_values().last() {
            return Some(word.get_name().into());
        }
        let value = match (flag.get_long()?, flag.get_value_names()?[0].as_str()) {
            ("groups", _) => "X25519,MLKEM768",
            ("ciphersuites", _) => "TLS_AES_256_GCM_SHA384",
            ("auth-algs" | "cert-algs", _) => "Ed25519",
            (_, "FILE" | "DIR") => "/file",
            (_, "NAME" | "DOMAIN" | "LIST") => "a.example",
            (_, "URI") => "s://d/p",
            (_, "ADDRESS") => "a@b.example",
            (_, "CIDR") => "10.0.0.0/8,::1",
            (_, "T") => "7m",
            _ => "7",
        };
        Some(value.into())
    }
}
