//! The settings of a client.

use std::path::PathBuf;
use std::sync::Arc;

use kem_certs::pki_types::ServerName;
use kem_certs::{Purpose, Verifier, files};
use kemtls_core::{Authentication, ClientConfig, ClientConfigBuilder, KeyStore, Standing};
use kemtls_pdk::{KeyCache, KnownKeys, read_key};

use super::hint::{self, WatchedHint};
use super::{CommonSettings, FileSet, configure, or_go_without, read_credentials};
use crate::shared::failure::Failure;
use crate::shared::net::HostPort;

#[derive(Clone, Debug)]
pub struct ClientSettings {
    pub cacert: Vec<PathBuf>,
    pub pin: Option<PathBuf>,
    pub server_key: Option<PathBuf>,
    pub key_cache: Option<PathBuf>,
    pub servername: Option<ServerName<'static>>,
    pub cert: Vec<PathBuf>,
    pub key: Vec<PathBuf>,
    pub auth: Authentication,
    pub cached_info: Option<PathBuf>,
    pub small_hello: bool,
}

/// How many connections a configuration is for.
#[derive(Clone, Copy)]
pub enum Connections {
    /// It reads only its own server's file of the key cache.
    One,
    /// None of them waits for the key cache's disk.
    Many,
}

impl ClientSettings {
    pub fn server_name(&self, target: &HostPort) -> ServerName<'static> {
        self.servername.as_ref().unwrap_or(&target.host).clone()
    }

    #[cfg(unix)]
    pub(crate) fn files(&self) -> impl Iterator<Item = &PathBuf> {
        let lists = [&self.cacert, &self.cert, &self.key];
        let others = [&self.pin, &self.server_key, &self.cached_info];
        lists
            .into_iter()
            .flatten()
            .chain(others.into_iter().flatten())
    }

    /// Reads every file that the settings name, and tells when they expire.
    pub fn load(
        &self,
        common: &CommonSettings,
        connections: Connections,
    ) -> Result<(ClientConfigBuilder, FileSet), Failure> {
        self.check(common).map_err(Failure::usage)?;
        let mut set = FileSet::new(Purpose::Client);
        set.works_without_trust = self.pin.is_some();
        let credentials = read_credentials(&self.cert, &self.key, &common.passphrase()?, &mut set)?;
        let mut builder = configure!(ClientConfig::builder(), common, credentials, set)
            .small_first_hello(self.small_hello)
            .authentication(self.auth);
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

    fn check(&self, common: &CommonSettings) -> Result<(), &'static str> {
        if self.cacert.is_empty() && self.pin.is_none() {
            Err("give --cacert or --pin, to verify the server by")
        } else if self.pin.is_some() && (self.server_key.is_some() || !common.crl.is_empty()) {
            Err("--pin goes with neither --crl nor --server-key")
        } else if self.cached_info.is_some() && self.auth == Authentication::Kem {
            Err("--cached-info is for servers that sign; add --auth signature or --auth any")
        } else {
            Ok(())
        }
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
