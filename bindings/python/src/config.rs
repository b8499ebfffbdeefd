//! Configurations from the arguments of `client_context` and `server_context`.

use std::fmt::Display;
use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process;
use std::str::FromStr;
use std::sync::Arc;
use std::time::SystemTime;

use kem_certs::pki_types::{CertificateDer, UnixTime};
use kem_certs::{Credential, Purpose, Verifier, files};
use kemtls_core::{
    Authentication, ClientConfig, ClientConfigBuilder, ConfigError, Dialect, KeyLog, ReplayGuard,
    ServerConfig, ServerConfigBuilder, SessionCache, Standing, StoredKey, TicketKeys,
};
use kemtls_pdk::{KeyCache, Keyring, KnownKeys, ReplayCache, read_key, read_key_preferring};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use tracing::warn;
use zeroize::Zeroizing;

use crate::errors::{of_file, of_value};
use crate::log::detached;

/// Each keeps its builder, since HTTP libraries set the ALPN protocols later.
#[pyclass(frozen)]
pub(crate) struct Config(pub(crate) Sided);

pub(crate) enum Sided {
    Client(ClientConfigBuilder, ClientConfig),
    Server(ServerConfigBuilder, ServerConfig),
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Shared {
    credentials: Vec<(PathBuf, PathBuf)>,
    password: Option<PyBackedBytes>,
    roots: Vec<PathBuf>,
    crl: Vec<PathBuf>,
    intermediates: Vec<PathBuf>,
    groups: Option<Vec<String>>,
    ciphersuites: Option<Vec<String>>,
    auth_algs: Option<Vec<String>>,
    cert_algs: Option<Vec<String>>,
    dialect: String,
    keylogfile: Option<PathBuf>,
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Client {
    pin: Option<PathBuf>,
    server_key: Option<PathBuf>,
    learns_keys: bool,
    key_directory: Option<PathBuf>,
    auth: String,
    cached_info: Option<PathBuf>,
    resume: bool,
    small_hello: bool,
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Server {
    pdk_key: Vec<PathBuf>,
    client_optional: bool,
    tickets: bool,
    early_data: bool,
}

#[pymethods]
impl Config {
    #[staticmethod]
    fn client(py: Python<'_>, shared: Shared, client: Client) -> PyResult<Self> {
        let builder = detached(py, || client.load(&shared))?;
        Self::of_client(builder.map_err(|fault| fault.raise(py))?).map_err(of_value)
    }

    #[staticmethod]
    fn server(py: Python<'_>, shared: Shared, server: Server) -> PyResult<Self> {
        let builder = detached(py, || server.load(&shared))?;
        Self::of_server(builder.map_err(|fault| fault.raise(py))?).map_err(of_value)
    }

    /// Shares this one's roots, keys and sessions.
    fn with_alpn(&self, protocols: Vec<String>) -> PyResult<Self> {
        let config = match &self.0 {
            Sided::Client(builder, _) => Self::of_client(builder.clone().alpn(protocols)),
            Sided::Server(builder, _) => Self::of_server(builder.clone().alpn(protocols)),
        };
        config.map_err(of_value)
    }
}

impl Config {
    fn of_client(builder: ClientConfigBuilder) -> Result<Self, ConfigError> {
        Ok(Self(Sided::Client(builder.clone(), builder.build()?)))
    }

    fn of_server(builder: ServerConfigBuilder) -> Result<Self, ConfigError> {
        Ok(Self(Sided::Server(builder.clone(), builder.build()?)))
    }
}

/// Gives either side's builder the [`Shared`] settings. Returns it, and the verifier if there is one.
macro_rules! configure {
    ($builder:expr, $shared:expr, $purpose:expr) => {{
        let verifier = $shared.verifier()?;
        let mut builder = $builder
            .dialect($shared.dialect()?)
            .intermediates(certificates(&$shared.intermediates)?);
        for credential in $shared.credentials($purpose, verifier.as_ref())? {
            builder = builder.credential(credential);
        }
        if let Some(names) = &$shared.groups {
            builder = builder.groups(parse(names)?);
        }
        if let Some(names) = &$shared.ciphersuites {
            builder = builder.cipher_suites(parse(names)?);
        }
        if let Some(names) = &$shared.auth_algs {
            builder = builder.peer_algorithms(parse(names)?);
        }
        if let Some(path) = &$shared.keylogfile {
            builder = builder.key_log(Arc::new(KeyLogFile::open(path)?));
        }
        (builder, verifier)
    }};
}

impl Client {
    fn load(&self, shared: &Shared) -> Result<ClientConfigBuilder, Fault> {
        let (builder, verifier) = configure!(ClientConfig::builder(), shared, Purpose::Client);
        let mut builder =
            builder
                .small_first_hello(self.small_hello)
                .authentication(match self.auth.as_str() {
                    "kem" => Authentication::Kem,
                    "signature" => Authentication::Signature,
                    "any" => Authentication::Any,
                    _ => return Err(Fault::value("auth is 'kem', 'signature' or 'any'")),
                });
        if self.pin.is_some() || self.server_key.is_some() || self.learns_keys {
            builder = builder.key_store(Arc::new(self.keys(verifier.as_ref())?));
        }
        if let Some(verifier) = verifier {
            builder = builder.verifier(verifier);
        }
        if let Some(path) = &self.cached_info
            && let Some(chain) = or_go_without("cached_info", files::chain(path))
        {
            builder = builder.cached_chain(chain);
        }
        if self.resume {
            builder = builder.sessions(Arc::new(SessionCache::default()));
        }
        Ok(builder)
    }

    fn keys(&self, verifier: Option<&Verifier>) -> Result<KnownKeys, Fault> {
        let mut keys = KnownKeys::new();
        // A writer in the background would survive neither a fork nor the interpreter's exit.
        let cache = match &self.key_directory {
            Some(path) => {
                let cache = KeyCache::in_directory(path);
                or_go_without(
                    "key_cache",
                    cache.map_err(|error| format!("{path:?}: {error}")),
                )
            }
            None => self.learns_keys.then(KeyCache::in_memory),
        };
        if let Some(cache) = cache {
            keys = keys.with_cache(cache);
        }
        if let Some(path) = &self.pin {
            keys = keys.for_every_name(read_key(Standing::Pin, path)?);
        }
        if let Some((path, verifier)) = self.server_key.as_ref().zip(verifier)
            && let Some(key) = or_go_without("server_key", hint(path, verifier))
        {
            keys = keys.for_every_name(key);
        }
        Ok(keys)
    }
}

impl Server {
    fn load(&self, shared: &Shared) -> Result<ServerConfigBuilder, Fault> {
        let (mut builder, verifier) = configure!(ServerConfig::builder(), shared, Purpose::Server);
        let mut keyring = Keyring::new();
        for path in &self.pdk_key {
            let key = files::unlocked_key(path, shared.password.as_deref())?;
            if key.as_kem().is_none() {
                let found = key.algorithm();
                let text = format_args!("{path:?}: pdk_key needs a KEM key, and this is {found}");
                return Err(Fault::value(text));
            }
            keyring = keyring.with_key(key);
        }
        if !keyring.is_empty() {
            builder = builder.pdk_keys(Arc::new(keyring));
        }
        if self.tickets {
            builder = builder.tickets(TicketKeys::rotating());
        }
        if self.early_data {
            builder = builder.early_data(Arc::new(UnforkedGuard {
                cache: ReplayCache::new(SystemTime::now()),
                process: process::id(),
            }));
        }
        Ok(match verifier {
            Some(verifier) if self.client_optional => builder.request_client_certificate(verifier),
            Some(verifier) => builder.require_client_certificate(verifier),
            None => builder,
        })
    }
}

impl Shared {
    fn dialect(&self) -> Result<Dialect, Fault> {
        match self.dialect.as_str() {
            "draft" => Ok(Dialect::Draft),
            "rustls-authkem" => Ok(Dialect::RustlsAuthkem),
            _ => Err(Fault::value("dialect is 'draft' or 'rustls-authkem'")),
        }
    }

    fn verifier(&self) -> Result<Option<Verifier>, Fault> {
        if self.roots.is_empty() {
            return Ok(None);
        }
        let mut builder = Verifier::builder().roots(certificates(&self.roots)?);
        for path in &self.crl {
            builder = builder.crls(files::crls(path)?);
        }
        if let Some(names) = &self.cert_algs {
            builder = builder.signature_algorithms(parse(names)?);
        }
        Ok(Some(builder.build()?))
    }

    /// A fault in a chain is only a warning, since a peer that pins our key minds none.
    fn credentials(
        &self,
        purpose: Purpose,
        verifier: Option<&Verifier>,
    ) -> Result<Vec<Credential>, Fault> {
        let mut all = Vec::new();
        for (chain, key) in &self.credentials {
            let of_file = files::credentials(chain, key, self.password.as_deref())?;
            let checks = (of_file.iter()).map(|own| own.check(purpose, verifier, now()));
            if let Some(Err(fault)) = checks.reduce(Result::or) {
                warn!("{chain:?}: {fault}");
            }
            all.extend(of_file);
        }
        // Our own CAs may be the peers' too, and so show whether their CRLs are genuine.
        let own = Vec::from_iter(all.iter().flat_map(Credential::chain).cloned());
        if let Some(Err(fault)) = verifier.map(|verifier| verifier.check(&own, now())) {
            warn!("{fault}");
        }
        Ok(all)
    }
}

/// For what only ever saves time.
fn or_go_without<T>(argument: &str, loaded: Result<T, impl Display>) -> Option<T> {
    let warn = |error| warn!("{error}; going on without {argument}");
    loaded.map_err(warn).ok()
}

fn hint(path: &Path, verifier: &Verifier) -> Result<StoredKey, kem_certs::Error> {
    let verify =
        |chain: &[CertificateDer<'_>]| verifier.verify(chain, Some(Purpose::Server), None, now());
    let key = read_key_preferring(Standing::Hint, path, |chain| verify(chain).is_ok())?;
    if key.public_key().as_kem().is_none() {
        warn!("{path:?}: server_key needs a KEM key, so this one is not used");
    } else if key.chain().is_empty() {
        if verifier.has_crls() {
            warn!("{path:?}: a bare key cannot be checked against crl, so it is not used");
        }
    } else if let Err(fault) = verify(key.chain()) {
        warn!("{path:?}: the chain of server_key is not valid under cacert: {fault}");
    }
    Ok(key)
}

fn certificates(paths: &[PathBuf]) -> Result<Vec<CertificateDer<'static>>, Fault> {
    let of_files: Result<Vec<_>, _> = paths.iter().map(files::certificates).collect();
    Ok(of_files?.concat())
}

fn parse<T: FromStr<Err: Display>>(names: &[String]) -> Result<Vec<T>, Fault> {
    let parsed = names.iter().map(|name| name.parse().map_err(Fault::value));
    parsed.collect()
}

fn now() -> UnixTime {
    UnixTime::since_unix_epoch(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default())
}

/// Declines 0-RTT data in a forked child, since each copy of the cache would admit a flight once.
struct UnforkedGuard {
    cache: ReplayCache,
    process: u32,
}

impl ReplayGuard for UnforkedGuard {
    fn admit(&self, ciphertext: &[u8], sent_at: SystemTime, now: SystemTime) -> bool {
        process::id() == self.process && self.cache.admit(ciphertext, sent_at, now)
    }
}

struct KeyLogFile(File);

impl KeyLogFile {
    fn open(path: &Path) -> Result<Self, Fault> {
        let mut options = OpenOptions::new();
        let file = options.create(true).append(true).mode(0o600).open(path);
        let file = file.map_err(Fault::at(path))?;
        warn!(
            "every traffic secret goes to {path:?}; whoever reads that can decrypt the connections"
        );
        Ok(Self(file))
    }
}

impl KeyLog for KeyLogFile {
    fn log(&self, label: &str, client_random: &[u8; 32], secret: &[u8]) {
        let secret = Zeroizing::new(hex::encode(secret));
        let parts = [label, " ", &hex::encode(client_random), " ", &secret, "\n"];
        if let Err(error) = (&self.0).write_all(Zeroizing::new(parts.concat()).as_bytes()) {
            warn!("cannot write to the key log: {error}");
        }
    }
}

/// An exception that is made without the GIL.
enum Fault {
    File(kem_certs::Error),
    Other(PyErr),
}

impl Fault {
    fn value(message: impl Display) -> Self {
        Self::Other(of_value(message))
    }

    fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |error| Self::Other(io::Error::new(error.kind(), format!("{path:?}: {error}")).into())
    }

    fn raise(self, py: Python<'_>) -> PyErr {
        match self {
            Self::File(error) => of_file(py, error),
            Self::Other(error) => error,
        }
    }
}

impl From<kem_certs::Error> for Fault {
    fn from(error: kem_certs::Error) -> Self {
        Self::File(error)
    }
}
