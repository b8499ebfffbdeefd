//! The settings of a server.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use kem_certs::{PrivateKey, Purpose, files};
use kemtls_core::{HandshakeBudget, ServerConfig, ServerConfigBuilder};

use super::server_keys::{KemKey, ServerKeys};
use super::{CommonSettings, FileSet, Passphrase, configure, read_credentials};
use crate::shared::failure::Failure;
use crate::shared::ticket_file;

/// One for the process, since handshakes outlive the settings that they began under.
static HANDSHAKE_BUDGET: LazyLock<HandshakeBudget> = LazyLock::new(HandshakeBudget::default);

#[derive(Clone, Debug)]
pub struct ServerSettings {
    pub cert: Vec<PathBuf>,
    pub key: Vec<PathBuf>,
    pub pdk_key: Vec<PathBuf>,
    pub client_ca: Vec<PathBuf>,
    pub client_optional: bool,
    pub no_tickets: bool,
    pub ticket_keys: Option<PathBuf>,
    pub max_connections_per_address: Option<NonZeroUsize>,
}

impl ServerSettings {
    pub fn places_per_address(&self) -> Option<usize> {
        self.max_connections_per_address.map(NonZeroUsize::get)
    }

    #[cfg(unix)]
    pub(crate) fn files(&self) -> impl Iterator<Item = &PathBuf> {
        let lists = [&self.cert, &self.key, &self.pdk_key, &self.client_ca];
        lists.into_iter().flatten().chain(&self.ticket_keys)
    }

    /// The files that hold our secrets.
    pub fn secret_files(&self, common: &CommonSettings) -> Vec<PathBuf> {
        let keys = if self.key.is_empty() {
            &self.cert
        } else {
            &self.key
        };
        let others = self.pdk_key.iter().chain(&self.ticket_keys);
        let files = keys.iter().chain(others).chain(&common.passphrase_file);
        files.cloned().chain(common.key_log_file()).collect()
    }

    /// Reads every file that the settings name. The KEM keys of `previous` go on serving PDK for the
    /// time that comes with it.
    pub fn load(
        &self,
        common: &CommonSettings,
        previous: Option<(&ServerKeys, Duration)>,
    ) -> Result<(ServerConfigBuilder, ServerKeys, FileSet), Failure> {
        self.check(common).map_err(Failure::usage)?;
        if self.client_ca.is_empty() && !common.intermediates.is_empty() {
            tracing::warn!(
                "--intermediates is for clients' chains, and has no effect without --client-ca; ours go in --cert"
            );
        }
        let mut set = FileSet::new(Purpose::Server);
        set.works_without_own = !self.pdk_key.is_empty();
        set.works_without_trust = self.client_optional;
        let passphrase = common.passphrase()?;
        let credentials = read_credentials(&self.cert, &self.key, &passphrase, &mut set)?;
        let certified = credentials
            .iter()
            .filter(|own| own.key().as_kem().is_some());
        let mut in_use: Vec<_> = certified.cloned().map(KemKey::Certified).collect();
        in_use.extend(
            self.read_pdk_keys(&passphrase)?
                .into_iter()
                .map(KemKey::Bare),
        );
        let keys = match previous {
            Some((previous, grace)) => previous.followed_by(in_use, grace),
            None => ServerKeys::new(in_use),
        };

        let mut builder = configure!(ServerConfig::builder(), common, credentials, set)
            .handshake_budget(HANDSHAKE_BUDGET.clone());
        if let Some(keyrings) = keys.keyrings() {
            builder = builder.pdk_keys(Arc::new(keyrings));
        }
        if !self.client_ca.is_empty() {
            let verifier = common.verifier(&self.client_ca, &mut set)?;
            builder = match self.client_optional {
                true => builder.request_client_certificate(verifier),
                false => builder.require_client_certificate(verifier),
            };
        }
        builder = match &self.ticket_keys {
            Some(path) => builder.tickets(ticket_file::read(path)?),
            None if self.no_tickets => builder,
            None => builder.tickets(keys.own_tickets.clone()),
        };
        Ok((builder, keys, set))
    }

    fn check(&self, common: &CommonSettings) -> Result<(), &'static str> {
        if self.cert.is_empty() && self.pdk_key.is_empty() {
            Err("a server needs --cert or --pdk-key")
        } else if self.client_ca.is_empty() && !common.crl.is_empty() {
            Err("a server checks --crl against client certificates; add --client-ca")
        } else if self.client_ca.is_empty() && self.client_optional {
            Err("--client-optional needs --client-ca")
        } else if self.no_tickets && self.ticket_keys.is_some() {
            Err("--ticket-keys does not go with --no-tickets")
        } else {
            Ok(())
        }
    }

    fn read_pdk_keys(&self, passphrase: &Passphrase) -> Result<Vec<PrivateKey>, Failure> {
        let read = |path: &PathBuf| {
            let key = passphrase.unlock(|passphrase| files::unlocked_key(path, passphrase))?;
            match key.as_kem() {
                Some(_) => Ok(key),
                None => Err(Failure::about(
                    path.display(),
                    format_args!("--pdk-key needs a KEM key, and this is {}", key.algorithm()),
                )),
            }
        };
        self.pdk_key.iter().map(read).collect()
    }
}
