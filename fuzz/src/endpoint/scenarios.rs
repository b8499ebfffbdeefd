//! A pair of configurations for each mode, and for each way of falling back from one.

use std::sync::Arc;
use std::time::SystemTime;

use kem_certs::pki_types::ServerName;
use kem_certs::{Credential, Purpose};
use kemtls_core::fuzzing::Tap;
use kemtls_core::{
    Authentication, CipherSuite, ClientConfig, ClientConfigBuilder, Dialect, KeyStore,
    KeyStoreError, Limits, Mode, ReplayGuard, ServerConfig, ServerConfigBuilder, Side, Standing,
    StoredKey, TicketKeys,
};

use crate::pair::{OneSession, first_session};
use crate::pki::{VERIFIER, credential};

pub(super) const EARLY_DATA_LIMIT: u32 = 64;

pub(super) struct Scenario {
    /// Built anew for each run, since a configuration remembers the shortcuts that failed.
    pub(super) client: ClientConfigBuilder,
    pub(super) server: ServerConfig,
    pub(super) mode: Mode,
    pub(super) requires_client: bool,
    /// The keys that the client and the server hold.
    pub(super) fingerprints: [Option<[u8; 32]>; 2],
}

pub(super) fn all() -> Vec<Scenario> {
    use Mode::*;
    let kem = || Draft::new("ML-KEM-512");
    let signed = || Draft::new("Ed25519");
    let pdk = || kem().stored_key(Standing::Pin, "ML-KEM-512");
    let stale = || kem().stored_key(Standing::Hint, "ML-KEM-768");
    vec![
        kem().build(Kemtls),
        kem().mutual().build(Kemtls),
        kem().asking().build(Kemtls),
        kem().retry().mutual().build(Kemtls),
        kem().group("MLKEM512-CH").other_dialect().build(Kemtls),
        Draft::new("X-Wing").group("X25519MLKEM768").build(Kemtls),
        pdk().group("MLKEM512-RH").build(KemtlsPdk),
        pdk().mutual().build(KemtlsPdk),
        pdk().early_data().build(KemtlsPdk),
        pdk().mutual().early_data().build(KemtlsPdk),
        pdk().retry().early_data().build(KemtlsPdk),
        pdk().retry().mutual().build(Kemtls),
        stale().mutual().early_data().build(Kemtls),
        signed().group("secp256r1").build(Tls13),
        signed().mutual().build(Tls13),
        signed().retry().asking().build(Tls13),
        signed().cached_chain().build(Tls13Cached),
        kem().resuming().build(Resumed),
        kem().mutual().retry().resuming().build(Resumed),
        signed().mutual().resuming().build(Resumed),
    ]
}

/// Gives its key whatever happens, so that one input leaves no trace for the next.
struct OneKey(StoredKey);

impl KeyStore for OneKey {
    fn get(&self, _: &ServerName<'_>, _: SystemTime) -> Result<Option<StoredKey>, KeyStoreError> {
        Ok(Some(self.0.clone()))
    }
}

struct AdmitAll;

impl ReplayGuard for AdmitAll {
    fn admit(&self, _: &[u8], _: SystemTime, _: SystemTime) -> bool {
        true
    }
}

struct Draft {
    client: ClientConfigBuilder,
    server: ServerConfigBuilder,
    server_credential: Credential,
    client_credential: Option<Credential>,
}

impl Draft {
    fn new(algorithm: &str) -> Self {
        let own = credential(Purpose::Server, algorithm);
        let limits = Limits::default().early_data(EARLY_DATA_LIMIT);
        let draft = Self {
            client: ClientConfig::builder()
                .verifier(VERIFIER.clone())
                .authentication(Authentication::Any)
                .peer_algorithms(kem_suite::KeyAlgorithm::all())
                .sessions(Arc::new(OneSession(None)))
                .alpn(["h2", "http/1.1"])
                .key_log(Tap::key_log(Side::Client)),
            server: ServerConfig::builder()
                .credential(own.clone())
                .tickets(TicketKeys::shared(&[1; 32], []))
                .alpn(["h2"])
                .limits(limits)
                .key_log(Tap::key_log(Side::Server)),
            server_credential: own,
            client_credential: None,
        };
        draft.group("MLKEM512")
    }

    fn groups(mut self, client: &[&str], server: &[&str]) -> Self {
        let parse = |name: &&str| name.parse().unwrap();
        self.client = self.client.groups(client.iter().map(parse));
        self.server = self.server.groups(server.iter().map(parse));
        self
    }

    fn group(self, name: &str) -> Self {
        self.groups(&[name, "X25519"], &[name, "X25519"])
    }

    /// Also with the suite whose hash is longer.
    fn retry(mut self) -> Self {
        self.server = self.server.cipher_suites([CipherSuite::Aes256GcmSha384]);
        self.groups(&["X25519", "MLKEM512"], &["MLKEM512"])
    }

    fn other_dialect(mut self) -> Self {
        self.client = self.client.dialect(Dialect::RustlsAuthkem);
        self.server = self.server.dialect(Dialect::RustlsAuthkem);
        self
    }

    fn mutual(mut self) -> Self {
        let algorithm = self.server_credential.key().algorithm();
        let own = credential(Purpose::Client, algorithm.name());
        self.client = self.client.credential(own.clone());
        self.server = self.server.require_client_certificate(VERIFIER.clone());
        self.client_credential = Some(own);
        self
    }

    /// The server asks for a certificate, and the client has none.
    fn asking(mut self) -> Self {
        self.server = self.server.request_client_certificate(VERIFIER.clone());
        self
    }

    fn stored_key(mut self, standing: Standing, algorithm: &str) -> Self {
        let leaf = credential(Purpose::Server, algorithm).chain()[0].clone();
        let key = StoredKey::from_chain(standing, leaf, []).unwrap();
        self.client = self.client.key_store(Arc::new(OneKey(key)));
        self
    }

    /// A client with a stored key always offers 0-RTT data. Only with this is it accepted.
    fn early_data(mut self) -> Self {
        self.server = self.server.early_data(Arc::new(AdmitAll));
        self
    }

    fn cached_chain(mut self) -> Self {
        let chain = self.server_credential.chain().to_vec();
        self.client = self.client.cached_chain(chain);
        self
    }

    fn resuming(mut self) -> Self {
        let session = first_session(self.client.clone(), &self.server.clone().build().unwrap());
        self.client = self.client.sessions(Arc::new(OneSession(Some(session))));
        self
    }

    fn build(self, mode: Mode) -> Scenario {
        let credentials = [self.client_credential, Some(self.server_credential)];
        Scenario {
            client: self.client,
            server: self.server.build().unwrap(),
            mode,
            requires_client: credentials[0].is_some(),
            fingerprints: credentials.map(|own| Some(own?.key().public_key().fingerprint())),
        }
    }
}
