//! The settings file, version 1.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

use kem_certs::Name;
use toml::de::DeTable;

use super::table::{Lines, Table};
use super::{
    Address, Client, LOG_FORMATS, LOG_LEVELS, Listener, Process, Role, Route, Rule, Server,
    Settings, Sockets, parse_duration, parse_mode,
};
use crate::shared::capacity::MOST_CONNECTIONS;
use crate::shared::failure::Failure;
use crate::shared::net::{HostPort, parse_server_name};
use crate::shared::proxy::{Proxies, parse_network};
use crate::shared::settings::{
    AUTHENTICATIONS, ClientSettings, CommonSettings, DIALECTS, KEY_LOG_FORMATS, List,
    ServerSettings, Words, parse_deadline, parse_seconds, parse_word,
};

const MAX_LEN: usize = 1 << 20;
/// Each route may take a copy.
const MOST_TARGETS: usize = 64;
const DEFAULT_PORT: u16 = 4433;
const DEFAULT_HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const DEFAULT_SOCKETS: Sockets = Sockets {
    allow_remote_plaintext: false,
    socket_mode: 0o600,
    reuse_port: false,
    max_connections: None,
    connect_timeout: Duration::from_secs(10),
    idle_timeout: Duration::from_secs(12 * 60 * 60),
    close_timeout: Duration::from_secs(60),
    max_connection_age: Duration::ZERO,
};

type Result<T, E = Failure> = std::result::Result<T, E>;

pub fn read(path: &Path) -> Result<Settings> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_LEN as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| Failure::of_file(path, &error))?;
    match bytes.len() {
        0..=MAX_LEN => parse(path, &bytes),
        _ => Err(Failure::about(
            path.display(),
            "a settings file has at most 1 MiB",
        )),
    }
}

fn parse(path: &Path, bytes: &[u8]) -> Result<Settings> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let lines = Lines::of(path, bytes);
    let text = str::from_utf8(bytes).map_err(|error| {
        lines.fault(
            error.valid_up_to(),
            "this is not UTF-8; save the file as that",
        )
    })?;
    // The parser's own first error may be what an earlier one has caused, as with an open quote.
    let (entries, errors) = DeTable::parse_recoverable(text);
    let start = |error: &toml::de::Error| error.span().map(|span| span.start);
    if let Some(error) = errors
        .iter()
        .min_by_key(|error| start(error).unwrap_or(usize::MAX))
    {
        return Err(lines.fault(start(error).unwrap_or(0), error.message()));
    }
    let mut top = Table::new(&lines, entries.get_ref(), 0);
    top.one("version", |text| match text {
        "1" => Ok(()),
        _ => Err("this build reads only version 1"),
    })?;
    let defaults = sockets(&mut top, DEFAULT_SOCKETS)?;
    let process = Process {
        status: top.one("status", HostPort::parse_or_local_port)?,
        reuse_port: defaults.reuse_port,
        watch: top.is_on("watch")?,
        drain_timeout: top.one("drain-timeout", seconds)?,
        log_format: word(&mut top, "log-format", LOG_FORMATS)?,
        log_level: word(&mut top, "log-level", LOG_LEVELS)?,
    };
    let servers = top.tables("server", "[[server]]")?;
    let clients = top.tables("client", "[[client]]")?;
    top.finish("at the top of the file")?;

    let mut tables = Vec::from_iter(servers.into_iter().map(|table| (table, true)));
    tables.extend(clients.into_iter().map(|table| (table, false)));
    tables.sort_by_key(|(table, _)| table.offset);
    if tables.is_empty() {
        return Err(lines.fault(0, "the file has no [[server]] and no [[client]]"));
    }
    let listeners =
        (tables.into_iter()).map(|(table, is_server)| listener(table, is_server, defaults));
    Ok(Settings {
        process,
        listeners: listeners.collect::<Result<_>>()?,
    })
}

fn listener(mut table: Table<'_>, is_server: bool, defaults: Sockets) -> Result<Listener> {
    let listen = table.one("listen", Address::from_str)?;
    let usual = SocketAddr::from((Ipv4Addr::LOCALHOST, DEFAULT_PORT));
    let listener = Listener {
        origin: table.origin(),
        listen: listen.map_or(usual.into(), |address| resolve(&table, address)),
        sockets: sockets(&mut table, defaults)?,
        common: common(&mut table)?,
        role: match is_server {
            true => Role::Server(server(&mut table)?),
            false => Role::Client(client(&mut table)?),
        },
    };
    table.finish(if is_server {
        "in [[server]]"
    } else {
        "in [[client]]"
    })?;
    Ok(listener)
}

fn sockets(table: &mut Table<'_>, or: Sockets) -> Result<Sockets> {
    let count = |text: &str| match text.parse() {
        Ok(count @ 1..=MOST_CONNECTIONS) => Ok(count),
        _ => Err(format!("give a number from 1 to {MOST_CONNECTIONS}")),
    };
    Ok(Sockets {
        allow_remote_plaintext: (table.switch("allow-remote-plaintext")?)
            .unwrap_or(or.allow_remote_plaintext),
        socket_mode: (table.one("socket-mode", parse_mode)?).unwrap_or(or.socket_mode),
        reuse_port: table.switch("reuse-port")?.unwrap_or(or.reuse_port),
        max_connections: table.one("max-connections", count)?.or(or.max_connections),
        connect_timeout: (table.one("connect-timeout", deadline)?).unwrap_or(or.connect_timeout),
        idle_timeout: (table.one("idle-timeout", seconds)?).unwrap_or(or.idle_timeout),
        close_timeout: (table.one("close-timeout", seconds)?).unwrap_or(or.close_timeout),
        max_connection_age: (table.one("max-connection-age", parse_duration)?)
            .unwrap_or(or.max_connection_age),
    })
}

fn common(table: &mut Table<'_>) -> Result<CommonSettings> {
    Ok(CommonSettings {
        groups: names(table, "groups")?,
        ciphersuites: names(table, "ciphersuites")?,
        alpn: names(table, "alpn")?,
        auth_algs: names(table, "auth-algs")?,
        cert_algs: names(table, "cert-algs")?,
        crl: table.paths("crl")?,
        intermediates: table.paths("intermediates")?,
        passphrase_file: table.path("passphrase-file")?,
        dialect: word(table, "dialect", DIALECTS)?,
        keylogfile: table.path("keylogfile")?,
        keylog_format: word(table, "keylog-format", KEY_LOG_FORMATS)?,
        trace: table.is_on("trace")?,
        report: table.path("report")?,
        handshake_timeout: (table.one("handshake-timeout", deadline)?)
            .unwrap_or(DEFAULT_HANDSHAKE_TIMEOUT),
    })
}

fn server(table: &mut Table<'_>) -> Result<Server> {
    let own = route(table, &Route::default())?;
    let mut routes = Vec::new();
    for mut table in table.tables("route", "[[server.route]]")? {
        routes.push(Route {
            name: table.one("name", route_name)?,
            ..route(&mut table, &own)?
        });
        table.finish("in [[server.route]]")?;
    }
    if routes.is_empty() || !own.target.is_empty() {
        routes.insert(0, own);
    }
    let networks = |text: &str| {
        text.split(',')
            .map(parse_network)
            .collect::<Result<Vec<_>, _>>()
    };
    let count = |text: &str| text.parse().map_err(|_| "give a number, from 1 on");
    Ok(Server {
        server: ServerSettings {
            cert: table.paths("cert")?,
            key: table.paths("key")?,
            pdk_key: table.paths("pdk-key")?,
            client_ca: table.paths("client-ca")?,
            client_optional: table.is_on("client-optional")?,
            no_tickets: table.is_on("no-tickets")?,
            ticket_keys: table.path("ticket-keys")?,
            max_connections_per_address: table.one("max-connections-per-address", count)?,
        },
        accept_proxy: Proxies(
            table
                .list("accept-proxy", networks)?
                .unwrap_or_default()
                .concat(),
        ),
        old_key_grace: table.one("old-key-grace", seconds)?.unwrap_or_default(),
        routes,
    })
}

/// A route takes from its server what it does not say itself: the target, who may come in, and the
/// PROXY header.
fn route(table: &mut Table<'_>, server: &Route) -> Result<Route> {
    let lists = [
        table.list("allow-dns", Rule::dns)?,
        table.list("allow-dns-suffix", Rule::dns_suffix)?,
        table.list("allow-uri", Rule::uri)?,
        table.list("allow-uri-prefix", Rule::uri_prefix)?,
        table.list("allow-email", Rule::email)?,
    ];
    let allow = (lists.into_iter().flatten()).reduce(|all, more| [all, more].concat());
    let (allow_anonymous, allow) = match (table.switch("allow-anonymous")?, allow) {
        (None, None) => (server.allow_anonymous, server.allow.clone()),
        (Some(false), None) => (false, server.allow.clone()),
        (anonymous, allow) => (anonymous.unwrap_or(false), allow.map(Into::into)),
    };
    let header = (
        table.switch("send-proxy")?,
        table.switch("send-proxy-identity")?,
    );
    let (send_proxy, send_proxy_identity) = match header {
        (None, None) => (server.send_proxy, server.send_proxy_identity),
        (plain, identity) => (plain.unwrap_or(false), identity.unwrap_or(false)),
    };
    Ok(Route {
        origin: table.origin(),
        name: None,
        target: targets(table)?.unwrap_or_else(|| server.target.clone()),
        allow_anonymous,
        allow,
        send_proxy,
        send_proxy_identity,
    })
}

fn client(table: &mut Table<'_>) -> Result<Client> {
    Ok(Client {
        client: ClientSettings {
            cacert: table.paths("cacert")?,
            pin: table.path("pin")?,
            server_key: table.path("server-key")?,
            key_cache: table.path("key-cache")?,
            servername: table.one("servername", parse_server_name)?,
            cert: table.paths("cert")?,
            key: table.paths("key")?,
            auth: word(table, "auth", AUTHENTICATIONS)?,
            cached_info: table.path("cached-info")?,
            small_hello: table.is_on("small-hello")?,
        },
        no_tickets: table.is_on("no-tickets")?,
        target: targets(table)?.unwrap_or_default(),
    })
}

fn targets(table: &mut Table<'_>) -> Result<Option<Vec<Address>>> {
    let targets = table.list("target", Address::from_str)?;
    if targets.as_ref().is_some_and(|all| all.len() > MOST_TARGETS) {
        let cause = Failure::new(format_args!("target: give at most {MOST_TARGETS}"));
        return Err(table.origin().blame(cause));
    }
    Ok(targets.map(|all| all.into_iter().map(|it| resolve(table, it)).collect()))
}

fn resolve(table: &Table<'_>, address: Address) -> Address {
    match address {
        Address::Unix(path) => Address::Unix(table.resolve(&path)),
        tcp => tcp,
    }
}

fn word<T: Copy>(table: &mut Table<'_>, key: &'static str, words: Words<T>) -> Result<T> {
    let given = table.one(key, |text| parse_word(words, text))?;
    Ok(given.unwrap_or(words[0].1))
}

/// A TOML list, or one string as the flag takes it.
fn names<T: FromStr<Err: Display>>(
    table: &mut Table<'_>,
    key: &'static str,
) -> Result<Option<List<T>>> {
    let lists = table.list(key, List::<T>::from_str)?;
    Ok(lists.map(|lists| List(lists.into_iter().flat_map(|list| list.0).collect())))
}

fn route_name(text: &str) -> Result<String, String> {
    let name = format!("dns:{text}").parse::<Name>();
    name.map(|name| name.to_string()).map_err(|error| {
        format!(
            "{error}; a client asks only for DNS names, and a route without a name takes the rest"
        )
    })
}

/// As the flag has it, or with a unit.
fn seconds(text: &str) -> Result<Duration, &'static str> {
    parse_duration(text).or_else(|_| parse_seconds(text))
}

fn deadline(text: &str) -> Result<Duration, &'static str> {
    let limit = parse_duration(text).ok().filter(|limit| !limit.is_zero());
    limit.map_or_else(|| parse_deadline(text), Ok)
}

#[cfg(test)]
mod tests;
