//! The flags of a client.

use std::path::PathBuf;
use std::sync::Arc;

use kem_certs::pki_types::ServerName;
use kem_certs::{Purpose, Verifier, files};
use kemtls_core::{Authentication, ClientConfig, ClientConfigBuilder, KeyStore, Standing};
use kemtls_pdk::{KeyCache, KnownKeys, read_key};

use super::hint::{self, WatchedHint};
use super::{CommonFlags, FileSet, configure, or_go_without, read_credentials};
use crate::shared::failure::Failure;
use crate::shared::net::{HostPort, parse_server_name};

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Client options")]
pub struct ClientFlags {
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
    pub servername: Option<ServerName<'static>>,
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

/// How many connections a configuration is for.
#[derive(Clone, Copy)]
pub enum Connections {
    /// It reads only its own server's file of the key cache.
    One,
    /// None of them waits for the key cache's disk.
    #[cfg_attr(not(unix), expect(dead_code))]
    Many,
}

impl ClientFlags {
    pub fn server_name(&self, target: &HostPort) -> ServerName<'static> {
        self.servername.as_ref().unwrap_or(&target.host).clone()
    }

    pub fn has_certificate(&self) -> bool {
        !self.cert.is_empty()
    }

    pub fn is_pinned(&self) -> bool {
        self.pin.is_some()
    }

    /// Reads every file that the flags name, and tells when they expire.
    pub fn load(
        &self,
        common: &CommonFlags,
        connections: Connections,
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
        let roots = Some(&self.cacert).filter(|roots| !roots.is_empty());
        let verifier = roots
            .map(|roots| common.verifier(roots, &mut set))
            .transpose()?;
        if let Some(verifier) = &verifier {
            builder = builder.verifier(verifier.clone());
        }
        if let Some(path) = &self.cached_info
            && let Some(chain) = or_go_without("--cached-info", files::chain(path))
        {
            builder = builder.cached_chain(chain);
        }
        if self.pin.is_some() || self.server_key.is_some() || self.key_cache.is_some() {
            builder = builder.key_store(self.key_store(verifier, connections, &mut set)?);
        }
        Ok((builder, set))
    }

    /// Only a pin must be usable. The rest only save time.
    fn key_store(
        &self,
        verifier: Option<Verifier>,
        connections: Connections,
        set: &mut FileSet,
    ) -> Result<Arc<dyn KeyStore>, Failure> {
        let mut keys = KnownKeys::new();
        if let Some(path) = &self.key_cache {
            let cache = KeyCache::in_directory(path).and_then(|cache| match connections {
                Connections::One => Ok(cache),
                Connections::Many => cache.in_background().map(|(cache, _)| cache),
            });
            let cache = cache.map_err(|error| Failure::of_file(path, &error));
            if let Some(cache) = or_go_without("--key-cache", cache) {
                keys = keys.with_cache(cache);
            }
        }
        if let Some(path) = &self.pin {
            keys = keys.for_every_name(read_key(Standing::Pin, path)?);
        }
        if let Some((path, verifier)) = self.server_key.as_ref().zip(verifier)
            && let Some(key) = or_go_without("--server-key", hint::read(path, &verifier))
        {
            set.note_server_key(path, key.chain());
            return Ok(Arc::new(WatchedHint::new(keys, key, path, verifier)));
        }
        Ok(Arc::new(keys))
    }
}
