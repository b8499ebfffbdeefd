//! The flags of a client.

use std::path::PathBuf;
use std::sync::{Arc, Once};
use std::time::SystemTime;

use kem_certs::pki_types::ServerName;
use kem_certs::{Purpose, files};
use kemtls_core::{
    Authentication, ClientConfig, ClientConfigBuilder, KeyStore, KeyStoreError, Standing, StoredKey,
};
use kemtls_pdk::{KeyCache, KnownKeys, read_key};

use super::{CommonFlags, FileSet, configure, read_credentials};
use crate::failure::Failure;
use crate::net::{HostPort, parse_server_name};

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Client options")]
pub(crate) struct ClientFlags {
    /// The trusted roots
    #[arg(long, value_name = "FILE", required_unless_present = "pin")]
    cacert: Option<PathBuf>,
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
    pub(crate) servername: Option<ServerName<'static>>,
    /// Our own chain, for a server that asks; repeatable
    #[arg(long, value_name = "FILE")]
    cert: Vec<PathBuf>,
    /// The private key of each --cert
    #[arg(long, value_name = "FILE", requires = "cert")]
    key: Vec<PathBuf>,
    /// How the server may authenticate
    #[arg(long, value_enum, default_value = "kem")]
    auth: Auth,
    /// The chain of a server that signs, so that it need send only a hash
    #[arg(long, value_name = "FILE")]
    cached_info: Option<PathBuf>,
    /// Keep the first flight within one packet, at the cost of a round trip
    #[arg(long)]
    small_hello: bool,
}

#[derive(clap::ValueEnum, Clone, Copy, PartialEq)]
enum Auth {
    Kem,
    Signature,
    Any,
}

impl ClientFlags {
    pub(crate) fn server_name(&self, target: &HostPort) -> ServerName<'static> {
        self.servername.as_ref().unwrap_or(&target.host).clone()
    }

    #[cfg(unix)]
    pub(crate) fn is_given_a_key(&self) -> bool {
        self.pin.is_some() || self.server_key.is_some()
    }

    /// Reads every file that the flags name, and tells when they expire.
    pub(crate) fn load(
        &self,
        common: &CommonFlags,
    ) -> Result<(ClientConfigBuilder, FileSet), Failure> {
        if self.cached_info.is_some() && self.auth == Auth::Kem {
            return Err(Failure::usage(
                "--cached-info is for servers that sign; add --auth signature or --auth any",
            ));
        }
        let mut set = FileSet::new(Purpose::Client);
        set.works_without_trust = self.pin.is_some();
        let credentials = read_credentials(&self.cert, &self.key, &common.passphrase()?, &mut set)?;
        let mut builder = configure!(ClientConfig::builder(), common, credentials)
            .small_first_hello(self.small_hello)
            .authentication(match self.auth {
                Auth::Kem => Authentication::Kem,
                Auth::Signature => Authentication::Signature,
                Auth::Any => Authentication::Any,
            });
        if let Some(roots) = &self.cacert {
            builder = builder.verifier(common.verifier(roots, &mut set)?);
        }
        if let Some(path) = &self.cached_info {
            builder = builder.cached_chain(files::chain(path)?);
        }
        if self.pin.is_some() || self.server_key.is_some() || self.key_cache.is_some() {
            builder = builder.key_store(self.key_store(common, &mut set)?);
        }
        Ok((builder, set))
    }

    fn key_store(
        &self,
        common: &CommonFlags,
        set: &mut FileSet,
    ) -> Result<Arc<dyn KeyStore>, Failure> {
        let mut keys = KnownKeys::new();
        if let Some(path) = &self.key_cache {
            let cache = KeyCache::in_directory(path);
            keys = keys.with_cache(cache.map_err(|error| Failure::of_file(path, &error))?);
        }
        if let Some(path) = &self.pin {
            keys = keys.for_every_name(read_key(Standing::Pin, path)?);
        }
        let Some(path) = &self.server_key else {
            return Ok(Arc::new(keys));
        };
        let hint = read_key(Standing::Hint, path)?;
        set.note_server_key(path, hint.chain());
        if hint.public_key().as_kem().is_none() {
            tracing::warn!(
                "{}: PDK needs a KEM key, so this one is not used; for a server that signs, see \
                 --cached-info",
                path.display()
            );
        } else if hint.chain().is_empty() && !common.crl.is_empty() {
            tracing::warn!(
                "{}: a bare key cannot be checked against --crl, so it is not used; give the \
                 server's chain instead",
                path.display()
            );
        }
        Ok(Arc::new(WarnOfStaleHint {
            keys: keys.for_every_name(hint),
            path: path.clone(),
            warning: Once::new(),
        }))
    }
}

struct WarnOfStaleHint {
    keys: KnownKeys,
    path: PathBuf,
    warning: Once,
}

impl KeyStore for WarnOfStaleHint {
    fn get(
        &self,
        server_name: &ServerName<'_>,
        now: SystemTime,
    ) -> Result<Option<StoredKey>, KeyStoreError> {
        self.keys.get(server_name, now)
    }

    fn learn(&self, server_name: &ServerName<'_>, key: StoredKey, now: SystemTime) {
        self.keys.learn(server_name, key, now);
    }

    fn forget(&self, server_name: &ServerName<'_>) {
        self.warning.call_once(|| {
            tracing::warn!(
                "{}: {} has moved on to another key, whose chain is valid; update the file",
                self.path.display(),
                server_name.to_str()
            );
        });
        self.keys.forget(server_name);
    }
}
