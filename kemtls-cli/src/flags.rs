//! The flags that several subcommands share, and the settings that they stand for.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use ipnet::IpNet;
use kem_certs::pki_types::ServerName;
use kem_suite::{Group, KeyAlgorithm, SignatureAlgorithm};
use kemtls_core::{Authentication, CipherSuite, Dialect};
use kemtls_tunnel::shared::net::parse_server_name;
use kemtls_tunnel::shared::proxy::{Proxies, parse_network};
use kemtls_tunnel::shared::settings::{
    AUTHENTICATIONS, ClientSettings, CommonSettings, DIALECTS, KEY_LOG_FORMATS, KeyLogFormat, List,
    ServerSettings, Words, parse_deadline, parse_word,
};

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Protocol options")]
pub(crate) struct CommonFlags {
    /// Groups for the key exchange, in order of preference; see `kemtls algorithms`
    #[arg(long, value_name = "LIST")]
    groups: Option<List<Group>>,
    /// Cipher suites, in order of preference
    #[arg(long, value_name = "LIST")]
    ciphersuites: Option<List<CipherSuite>>,
    /// ALPN protocols, in order of preference
    #[arg(long, value_name = "LIST")]
    alpn: Option<List<String>>,
    /// The kinds of key that the peer's certificate may hold
    #[arg(long, value_name = "LIST")]
    auth_algs: Option<List<KeyAlgorithm>>,
    /// The signatures that the peer's chain may have
    #[arg(long, value_name = "LIST")]
    cert_algs: Option<List<SignatureAlgorithm>>,
    /// Refuse a peer that these CRLs revoke or do not cover; repeatable
    #[arg(long, value_name = "FILE")]
    crl: Vec<PathBuf>,
    /// CA certificates that we hold but do not trust, so that the peer need not send them; repeatable
    #[arg(long, value_name = "FILE")]
    intermediates: Vec<PathBuf>,
    /// A file whose first line is the passphrase of our encrypted keys
    #[arg(long, value_name = "FILE")]
    passphrase_file: Option<PathBuf>,
    /// The constants of another implementation of KEMTLS
    #[arg(long, default_value = DIALECTS[0].0, value_parser = one_of(DIALECTS))]
    dialect: Dialect,
    /// Append every traffic secret to this file, for Wireshark [env: SSLKEYLOGFILE]
    #[arg(long, value_name = "FILE")]
    keylogfile: Option<PathBuf>,
    /// With wireshark, the key log is labelled so that Wireshark decrypts a full KEMTLS
    /// connection's data, in place of its server's first flight
    #[arg(long, value_name = "FORMAT", default_value = KEY_LOG_FORMATS[0].0, value_parser = one_of(KEY_LOG_FORMATS))]
    pub(crate) keylog_format: KeyLogFormat,
    /// Print each handshake message, with its size and protecting key
    #[arg(long)]
    trace: bool,
    /// Append one JSON line for each connection, when its handshake completes or fails
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Give up a handshake after this long
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = parse_deadline)]
    handshake_timeout: Duration,
}

impl From<CommonFlags> for CommonSettings {
    fn from(flags: CommonFlags) -> Self {
        Self {
            groups: flags.groups,
            ciphersuites: flags.ciphersuites,
            alpn: flags.alpn,
            auth_algs: flags.auth_algs,
            cert_algs: flags.cert_algs,
            crl: flags.crl,
            intermediates: flags.intermediates,
            passphrase_file: flags.passphrase_file,
            dialect: flags.dialect,
            keylogfile: flags.keylogfile,
            keylog_format: flags.keylog_format,
            trace: flags.trace,
            report: flags.report,
            handshake_timeout: flags.handshake_timeout,
        }
    }
}

impl CommonFlags {
    /// Sets the ALPN protocols, unless `--alpn` has.
    pub(crate) fn default_alpn<const N: usize>(&mut self, protocols: [&str; N]) {
        let default = || List(protocols.map(String::from).into());
        self.alpn.get_or_insert_with(default);
    }
}

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Client options")]
pub(crate) struct ClientFlags {
    /// The trusted roots; repeatable
    #[arg(long, value_name = "FILE", required_unless_present = "pin")]
    cacert: Vec<PathBuf>,
    /// The server's public key or certificate: use PDK, and accept no other key
    #[arg(long, value_name = "FILE", conflicts_with_all = ["crl", "server_key"])]
    pin: Option<PathBuf>,
    /// The same as a hint: use PDK, and if the server has moved on, accept any valid chain
    #[arg(long, value_name = "FILE")]
    server_key: Option<PathBuf>,
    /// Learn servers' keys in this directory, and use PDK from the second connection on
    #[arg(long, value_name = "DIR")]
    key_cache: Option<PathBuf>,
    /// The name that the server's certificate must have [default: the host]
    #[arg(long, value_name = "NAME", value_parser = parse_server_name)]
    servername: Option<ServerName<'static>>,
    /// Our own chain, for a server that asks; repeatable
    #[arg(long, value_name = "FILE")]
    cert: Vec<PathBuf>,
    /// The private key of each --cert
    #[arg(long, value_name = "FILE", requires = "cert")]
    key: Vec<PathBuf>,
    /// How the server may authenticate
    #[arg(long, default_value = AUTHENTICATIONS[0].0, value_parser = one_of(AUTHENTICATIONS))]
    auth: Authentication,
    /// The chain of a server that signs, so that it need send only a hash
    #[arg(long, value_name = "FILE")]
    cached_info: Option<PathBuf>,
    /// Keep the first flight within one packet, at the cost of a round trip
    #[arg(long)]
    small_hello: bool,
}

impl From<ClientFlags> for ClientSettings {
    fn from(flags: ClientFlags) -> Self {
        Self {
            cacert: flags.cacert,
            pin: flags.pin,
            server_key: flags.server_key,
            key_cache: flags.key_cache,
            servername: flags.servername,
            cert: flags.cert,
            key: flags.key,
            auth: flags.auth,
            cached_info: flags.cached_info,
            small_hello: flags.small_hello,
        }
    }
}

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Server options")]
pub(crate) struct ServerFlags {
    /// Our chain; repeat it, with --key, for more names or algorithms
    #[arg(long, value_name = "FILE", required_unless_present = "pdk_key")]
    cert: Vec<PathBuf>,
    /// The private key of each --cert
    #[arg(long, value_name = "FILE", requires = "cert")]
    key: Vec<PathBuf>,
    /// A KEM key that serves PDK only, under every name: a retired one, or one with no
    /// certificate; repeatable
    #[arg(long, value_name = "FILE")]
    pdk_key: Vec<PathBuf>,
    /// Require a client certificate under these roots; repeatable
    #[arg(long, value_name = "FILE")]
    client_ca: Vec<PathBuf>,
    /// Ask for the client certificate, but let clients without one in
    #[arg(long, requires = "client_ca")]
    client_optional: bool,
    /// Issue no tickets, so that every handshake authenticates anew
    #[arg(long)]
    no_tickets: bool,
    /// Seal tickets under the keys in this file, from `kemtls ticket-keys`, so that other servers
    /// honour them [default: keys that stay in this process]
    #[arg(long, value_name = "FILE", conflicts_with = "no_tickets")]
    ticket_keys: Option<PathBuf>,
    /// Turn away a client whose IPv4 address or IPv6 /64 has this many connections open
    #[arg(long, value_name = "N")]
    max_connections_per_address: Option<NonZeroUsize>,
}

impl From<ServerFlags> for ServerSettings {
    fn from(flags: ServerFlags) -> Self {
        Self {
            cert: flags.cert,
            key: flags.key,
            pdk_key: flags.pdk_key,
            client_ca: flags.client_ca,
            client_optional: flags.client_optional,
            no_tickets: flags.no_tickets,
            ticket_keys: flags.ticket_keys,
            max_connections_per_address: flags.max_connections_per_address,
        }
    }
}

#[derive(clap::Args, Clone)]
pub(crate) struct ProxyFlags {
    /// Require a PROXY protocol v2 header from this address or network, and take one from no
    /// other; repeatable
    #[arg(long, value_name = "CIDR", value_delimiter = ',', value_parser = parse_network)]
    accept_proxy: Vec<IpNet>,
}

impl From<ProxyFlags> for Proxies {
    fn from(flags: ProxyFlags) -> Self {
        Self(flags.accept_proxy)
    }
}

pub(crate) fn one_of<T: Copy + Send + Sync>(words: Words<T>) -> impl TypedValueParser<Value = T> {
    let names = PossibleValuesParser::new(words.iter().map(|(word, _)| *word));
    names.try_map(move |word| parse_word(words, &word))
}
