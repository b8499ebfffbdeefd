//! All that a tunnel is told, by flags or by a file. Each field has the name of its flag and key.

mod allow;
mod file;
mod table;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tracing::{Level, warn};

pub use self::allow::Rule;
pub use self::file::read;
pub use super::socket::Address;
use crate::shared::failure::Failure;
use crate::shared::net::HostPort;
use crate::shared::proxy::Proxies;
use crate::shared::settings::{ClientSettings, CommonSettings, ServerSettings, Words};

pub const LOG_FORMATS: Words<LogFormat> = &[("text", LogFormat::Text), ("json", LogFormat::Json)];
pub const LOG_LEVELS: Words<Level> = &[
    ("info", Level::INFO),
    ("error", Level::ERROR),
    ("warn", Level::WARN),
    ("debug", Level::DEBUG),
];

#[derive(Clone, Debug)]
pub struct Settings {
    pub process: Process,
    pub listeners: Vec<Listener>,
}

/// What all listeners share.
#[derive(Clone, Debug)]
pub struct Process {
    pub status: Option<HostPort>,
    /// For the status page.
    pub reuse_port: bool,
    pub watch: bool,
    pub drain_timeout: Option<Duration>,
    pub log_format: LogFormat,
    pub log_level: Level,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Clone, Debug)]
pub struct Listener {
    pub origin: Origin,
    pub listen: Address,
    pub sockets: Sockets,
    pub common: CommonSettings,
    pub role: Role,
}

/// Where in a file something is written. Flags have no such place.
#[derive(Clone, Debug, Default)]
pub struct Origin(Option<String>);

/// How a listener treats its socket and its connections. A time of zero is no limit.
#[derive(Clone, Copy, Debug)]
pub struct Sockets {
    pub allow_remote_plaintext: bool,
    pub socket_mode: u32,
    pub reuse_port: bool,
    pub max_connections: Option<u32>,
    pub connect_timeout: Duration,
    pub idle_timeout: Duration,
    pub close_timeout: Duration,
    pub max_connection_age: Duration,
}

#[derive(Clone, Debug)]
pub enum Role {
    Server(Server),
    Client(Client),
}

#[derive(Clone, Debug)]
pub struct Server {
    pub server: ServerSettings,
    pub accept_proxy: Proxies,
    pub old_key_grace: Duration,
    pub routes: Vec<Route>,
}

#[derive(Clone, Debug, Default)]
pub struct Route {
    pub origin: Origin,
    /// In lower case, and its first label may be `*`. Without one, the route takes the rest.
    pub name: Option<String>,
    pub target: Vec<Address>,
    pub allow_anonymous: bool,
    /// Without a list, every valid certificate will do. An empty one admits nobody.
    pub allow: Option<Arc<[Rule]>>,
    pub send_proxy: bool,
    pub send_proxy_identity: bool,
}

#[derive(Clone, Debug)]
pub struct Client {
    pub client: ClientSettings,
    pub no_tickets: bool,
    pub target: Vec<Address>,
}

pub fn parse_mode(text: &str) -> Result<u32, &'static str> {
    let mode = u32::from_str_radix(text.trim_start_matches("0o"), 8).ok();
    mode.filter(|&mode| mode <= 0o777)
        .ok_or("give permissions in octal, such as 660")
}

pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    humantime::parse_duration(text).map_err(|_| "give a number with a unit, such as 90s, 8h or 30d")
}

impl Origin {
    /// A fault in a file is no wrong usage of the command.
    pub(super) fn blame(&self, failure: Failure) -> Failure {
        match &self.0 {
            Some(place) => Failure::about(place, failure),
            None => failure,
        }
    }
}

impl Settings {
    /// Refuses what is unsafe or senseless, as far as that shows without reading any file.
    pub(super) fn check(&self) -> Result<(), Failure> {
        let status = self.process.status.clone().map(Address::Tcp);
        let mut taken = HashSet::<String>::from_iter(status.iter().flat_map(Address::sockets));
        for listener in &self.listeners {
            let listen = &listener.listen;
            // With reuse-port both would bind, and share the clients at random.
            let is_free = listen.sockets().into_iter().all(|it| taken.insert(it));
            if !listen.picks_its_port() && !is_free {
                let twice = Failure::usage(format_args!("there are two listeners on {listen}"));
                return Err(listener.origin.blame(twice));
            }
            listener.check()?;
        }
        Ok(())
    }

    /// The files that are read.
    pub(super) fn files(&self) -> Vec<PathBuf> {
        let mut files = Vec::new();
        for listener in &self.listeners {
            files.extend(listener.common.files().cloned());
            match &listener.role {
                Role::Server(end) => files.extend(end.server.files().cloned()),
                Role::Client(end) => files.extend(end.client.files().cloned()),
            }
        }
        files
    }
}

impl Server {
    fn warn_of_stars(&self) {
        // Routes share the list that they take from their server.
        let mut seen = HashSet::new();
        let lists = self
            .routes
            .iter()
            .filter_map(|route| route.allow.as_deref());
        let rules = lists.filter(|list| seen.insert(list.as_ptr())).flatten();
        for name in rules.filter_map(Rule::literal_star) {
            warn!(
                "{name} is matched exactly, with its *; for a pattern, use --allow-dns-suffix or \
                 --allow-uri-prefix"
            );
        }
    }

    /// A client picks its route, so a list guards only a target that no route without one has. A
    /// service that is told who the client is can judge for itself.
    fn warn_of_ways_round(&self) {
        let is_open = |route: &&Route| route.allow.is_none() && !route.send_proxy_identity;
        let open = self.routes.iter().filter(is_open).flat_map(|it| &it.target);
        let mut open = HashSet::<String>::from_iter(open.map(Address::to_string));
        for route in self.routes.iter().filter(|route| route.allow.is_some()) {
            for target in (route.target.iter()).filter(|it| open.remove(&it.to_string())) {
                let problem = Failure::new(format_args!(
                    "a client gets round this allow-list by asking for another name, since \
                     [[server]] or another route has the target {target} and no list"
                ));
                warn!("{}", route.origin.blame(problem));
            }
        }
    }
}

impl Listener {
    fn check(&self) -> Result<(), Failure> {
        let blame = |origin: &Origin, problem: String| origin.blame(Failure::usage(problem));
        match &self.role {
            Role::Client(client) => self
                .check_client(client)
                .map_err(|it| blame(&self.origin, it)),
            Role::Server(server) => {
                if !server.accept_proxy.0.is_empty() && matches!(self.listen, Address::Unix(_)) {
                    let problem =
                        "--accept-proxy lists IP addresses, so it needs a TCP address for --listen";
                    return Err(blame(&self.origin, problem.into()));
                }
                server.warn_of_stars();
                server.warn_of_ways_round();
                let mut names = HashSet::new();
                let has_anonymous = server.routes.iter().any(|route| route.allow_anonymous);
                server.routes.iter().try_for_each(|route| {
                    let checked = match (names.insert(&route.name), &route.name) {
                        (false, Some(name)) => Err(format!("there are two routes for {name}")),
                        (false, None) => Err("only one route can be without a name, and a \
                                              server's own target counts as that"
                            .into()),
                        (true, _) => self.check_route(&server.server, route, has_anonymous),
                    };
                    checked.map_err(|problem| blame(&route.origin, problem))
                })
            }
        }
    }

    fn check_client(&self, end: &Client) -> Result<(), String> {
        let has_no_name = |target| matches!(target, &Address::Unix(_));
        if end.client.servername.is_none() && end.target.iter().any(has_no_name) {
            return Err("a Unix socket has no name to verify; add --servername".into());
        }
        self.check_plaintext("--listen", &self.listen)?;
        self.check_targets(&end.target)
    }

    /// If some route lets anonymous clients in, each of the others requires a certificate itself.
    fn check_route(
        &self,
        server: &ServerSettings,
        route: &Route,
        has_anonymous: bool,
    ) -> Result<(), String> {
        let asks = !server.client_ca.is_empty();
        let is_guarded = asks && (!server.client_optional || has_anonymous);
        if asks && !server.client_optional && route.allow_anonymous {
            return Err(
                "--client-ca turns anonymous clients away; drop --allow-anonymous, or add \
                        --client-optional"
                    .into(),
            );
        }
        if route.allow.is_some() && (!is_guarded || route.allow_anonymous) {
            return Err(
                "--allow-dns, --allow-uri and their like need a required client \
                        certificate: give --client-ca, without --client-optional"
                    .into(),
            );
        }
        if !is_guarded && !route.allow_anonymous {
            return Err("anyone could reach the target; give --client-ca without \
                        --client-optional, or add --allow-anonymous"
                .into());
        }
        (route.target.iter()).try_for_each(|target| self.check_plaintext("--target", target))?;
        self.check_targets(&route.target)
    }

    fn check_targets(&self, targets: &[Address]) -> Result<(), String> {
        // Each connection would come back to us; at a client, until the cap is reached.
        match targets
            .iter()
            .find(|to| self.listen.takes_connections_to(to))
        {
            Some(own) => Err(format!(
                "--target {own} is this tunnel's own address; give another --listen"
            )),
            None if targets.is_empty() => Err("there is no target".into()),
            None => Ok(()),
        }
    }

    pub(super) fn check_plaintext(&self, what: &str, address: &Address) -> Result<(), String> {
        match self.sockets.allow_remote_plaintext || address.is_local() {
            true => Ok(()),
            false => Err(format!(
                "{what} {address} would put plaintext on the network; use a loopback address, \
                 localhost or unix:PATH, or add --allow-remote-plaintext"
            )),
        }
    }
}
