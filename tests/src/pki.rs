//! A CA in memory.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use kem_certs::pki_types::UnixTime;
use kem_certs::{
    Authority, CaParams, CertificateInfo, Credential, CrlParams, LeafParams, PrivateKey, Purpose,
    Revocation, RevocationReason, Verifier,
};
use kemtls_core::{
    ClientConfig, ClientConfigBuilder, KeyStore, ServerConfig, ServerConfigBuilder, Standing,
    StoredKey,
};
use kemtls_pdk::KnownKeys;

/// One day.
pub const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// A CA that issues leaves directly.
pub struct Pki(pub Authority);

/// The same instant, as certificates count time.
pub fn unix(time: SystemTime) -> UnixTime {
    UnixTime::since_unix_epoch(time.duration_since(SystemTime::UNIX_EPOCH).unwrap())
}

/// A store that gives the key of `credential` for every server.
pub fn stored(standing: Standing, credential: &Credential) -> Arc<dyn KeyStore> {
    let key = StoredKey::from_chain(standing, credential.chain()[0].clone(), []).unwrap();
    Arc::new(KnownKeys::new().for_every_name(key))
}

/// A server with this credential.
pub fn serving(credential: &Credential) -> ServerConfigBuilder {
    ServerConfig::builder().credential(credential.clone())
}

impl Default for Pki {
    /// An Ed25519 root, which keeps handshakes short and quick.
    fn default() -> Self {
        Self::signing_with("Ed25519")
    }
}

impl Pki {
    /// A root with a key of this algorithm.
    pub fn signing_with(algorithm: &str) -> Self {
        Self::new(algorithm, "Test CA")
    }

    /// The default, under another common name.
    pub fn named(name: &str) -> Self {
        Self::new("Ed25519", name)
    }

    fn new(algorithm: &str, name: &str) -> Self {
        let now = SystemTime::now();
        let params = CaParams::new(name).validity(unix(now - 100 * DAY), unix(now + 100 * DAY));
        Self(Authority::root(algorithm.parse().unwrap(), &params).unwrap())
    }

    /// An intermediate under this CA, with a key of the same algorithm.
    pub fn intermediate(&self, name: &str) -> Self {
        let now = SystemTime::now();
        let params = CaParams::new(name).validity(unix(now - 90 * DAY), unix(now + 90 * DAY));
        let key = self.0.key().public_key().as_verifying().unwrap();
        Self(self.0.intermediate(key.algorithm(), &params).unwrap())
    }

    /// A leaf that is valid from 60 days ago until `not_after`.
    pub fn leaf(
        &self,
        algorithm: &str,
        purpose: Purpose,
        name: &str,
        not_after: SystemTime,
    ) -> Credential {
        let key = PrivateKey::generate(algorithm.parse().unwrap()).unwrap();
        let params = LeafParams::new(purpose, [name.parse().unwrap()])
            .validity(unix(SystemTime::now() - 60 * DAY), unix(not_after));
        let leaf = self.0.issue(key.public_key(), &params).unwrap();
        // A credential leaves out a root.
        Credential::new(vec![leaf, self.0.certificate().clone()], key).unwrap()
    }

    /// A leaf for `localhost`, valid for 30 days.
    pub fn server(&self, algorithm: &str) -> Credential {
        self.leaf(
            algorithm,
            Purpose::Server,
            "localhost",
            SystemTime::now() + 30 * DAY,
        )
    }

    /// A leaf for `client.example`, valid for 30 days.
    pub fn client(&self, algorithm: &str) -> Credential {
        self.leaf(
            algorithm,
            Purpose::Client,
            "client.example",
            SystemTime::now() + 30 * DAY,
        )
    }

    /// Trusts this root.
    pub fn verifier(&self) -> Verifier {
        Verifier::builder()
            .roots([self.0.certificate().clone()])
            .build()
            .unwrap()
    }

    /// Trusts this root, with a CRL that lists these leaves.
    pub fn verifier_revoking(&self, revoked: &[&Credential]) -> Verifier {
        let since = SystemTime::now() - DAY;
        let entries = revoked.iter().map(|credential| {
            let serial = CertificateInfo::of(&credential.chain()[0]).unwrap().serial;
            Revocation::new(serial, unix(since), RevocationReason::KeyCompromise)
        });
        let params = CrlParams::new(1, entries).validity(unix(since), unix(since + 20 * DAY));
        let roots = Verifier::builder().roots([self.0.certificate().clone()]);
        roots.crls([self.0.crl(&params).unwrap()]).build().unwrap()
    }

    /// A client that trusts this root.
    pub fn trusting(&self) -> ClientConfigBuilder {
        ClientConfig::builder().verifier(self.verifier())
    }
}
