//! The key schedule. Each stage is a type, and mixing in the next secret consumes it.
//!
//! ```text
//! EarlySecret -> HandshakeSecret -> AuthenticatedSecret -> MainSecret    full KEMTLS
//! EarlySecret -> HandshakeSecret ------------------------> MainSecret    every other mode
//! ```

mod hmac;
mod keys;
mod secret;
mod transcript;

use kem_suite::SharedSecret;

use hmac::PlainKey;
pub(crate) use hmac::{Hmac, PreparedKey};
pub(crate) use keys::{
    ApplicationSecret, Binder, ExporterSecret, FinishedKey, FinishedMatched, ResumptionSecret,
    TrafficSecret, TrafficSecrets, VerifyData,
};
pub(crate) use secret::{HashFunction, Secret, UNSET, wipe};
pub(crate) use transcript::{Transcript, TranscriptHash, sha256};

use crate::{CipherSuite, Dialect, KeyStage, Side};

/// What every stage holds.
struct Stage {
    suite: CipherSuite,
    prk: PreparedKey,
}

impl Stage {
    /// `HKDF-Extract(Derive-Secret(self, "derived", ""), input)`.
    fn next(&self, input: &[u8]) -> Self {
        let salt = self.prk.derive("derived", self.suite.hash().of_nothing());
        Self::extract(self.suite, salt.as_bytes(), input)
    }

    fn extract(suite: CipherSuite, salt: &[u8], input: &[u8]) -> Self {
        let secret = PlainKey(suite.hash(), salt).mac(input);
        let prk = PreparedKey::new(suite.hash(), secret.as_bytes());
        Self { suite, prk }
    }

    /// A handshake in which the client has no KEM key mixes in zeros.
    fn into_main(self, shared: Option<SharedSecret>) -> MainSecret {
        let zeros = self.suite.hash().zeros();
        MainSecret(self.next(shared.as_ref().map_or(zeros, SharedSecret::as_bytes)))
    }

    fn traffic(&self, stage: KeyStage, sender: Side, hash: &TranscriptHash) -> TrafficSecret {
        let secret = self.prk.derive(stage.label(sender), hash.as_ref());
        TrafficSecret::new(self.suite, stage, secret)
    }

    fn both(&self, stage: KeyStage, hash: &TranscriptHash) -> TrafficSecrets {
        TrafficSecrets {
            client: self.traffic(stage, Side::Client, hash),
            server: self.traffic(stage, Side::Server, hash),
        }
    }
}

/// `ES` (authkem-psk section 4.4.1), made from the secret to the server's stored key or from a ticket's PSK.
pub(crate) struct EarlySecret(Stage);

impl EarlySecret {
    pub(crate) fn new(suite: CipherSuite, input: &[u8]) -> Self {
        Self(Stage::extract(suite, suite.hash().zeros(), input))
    }

    pub(crate) fn early_handshake_traffic(&self, client_hello: &TranscriptHash) -> TrafficSecret {
        self.0
            .traffic(KeyStage::EarlyHandshake, Side::Client, client_hello)
    }

    pub(crate) fn early_data_traffic(&self, client_hello: &TranscriptHash) -> TrafficSecret {
        self.0
            .traffic(KeyStage::EarlyData, Side::Client, client_hello)
    }

    pub(crate) fn binder(&self, covered: &TranscriptHash) -> Binder {
        let key = self
            .0
            .prk
            .derive("res binder", self.0.suite.hash().of_nothing());
        Binder::new(&key, covered)
    }

    pub(crate) fn mix_ephemeral(self, shared: &[u8]) -> HandshakeSecret {
        HandshakeSecret(self.0.next(shared))
    }
}

/// `HS`.
pub(crate) struct HandshakeSecret(Stage);

impl HandshakeSecret {
    /// The handshake secret after an `ES` made from zeros.
    pub(crate) fn from_ephemeral(suite: CipherSuite, shared: &[u8]) -> Self {
        let salt = suite.hash().salt_without_early_secret();
        Self(Stage::extract(suite, salt, shared))
    }

    pub(crate) fn traffic(&self, through_server_hello: &TranscriptHash) -> TrafficSecrets {
        self.0.both(KeyStage::Handshake, through_server_hello)
    }

    pub(crate) fn mix_server_kem(self, shared: SharedSecret) -> AuthenticatedSecret {
        AuthenticatedSecret(self.0.next(shared.as_bytes()))
    }

    pub(crate) fn mix_client_kem(self, shared: Option<SharedSecret>) -> MainSecret {
        self.0.into_main(shared)
    }
}

/// `AHS` (authkem section 4.3.1), which only the holder of the server's KEM key shares with the client.
pub(crate) struct AuthenticatedSecret(Stage);

impl AuthenticatedSecret {
    pub(crate) fn traffic(&self, through_encapsulation: &TranscriptHash) -> TrafficSecrets {
        self.0
            .both(KeyStage::AuthenticatedHandshake, through_encapsulation)
    }

    pub(crate) fn mix_client_kem(self, shared: Option<SharedSecret>) -> MainSecret {
        self.0.into_main(shared)
    }
}

/// `MS`.
pub(crate) struct MainSecret(Stage);

impl MainSecret {
    /// The Finished key of a KEM handshake (authkem section 4.3.3). A signed one takes it from a
    /// traffic secret.
    pub(crate) fn finished_key(&self, sender: Side, dialect: Dialect) -> FinishedKey {
        let label = match (dialect, sender) {
            (Dialect::Draft, Side::Client) => "client finished",
            (Dialect::Draft, Side::Server) => "server finished",
            // That implementation has the two labels crossed.
            (Dialect::RustlsAuthkem, Side::Client) => "s finished",
            (Dialect::RustlsAuthkem, Side::Server) => "c finished",
        };
        FinishedKey::new(&self.0.prk, label)
    }

    pub(crate) fn traffic(&self, sender: Side, hash: &TranscriptHash) -> ApplicationSecret {
        ApplicationSecret(self.0.traffic(KeyStage::Application, sender, hash))
    }

    pub(crate) fn exporter(&self, through_server_finished: &TranscriptHash) -> ExporterSecret {
        let context = through_server_finished.as_ref();
        ExporterSecret::new(self.0.suite, self.0.prk.derive("exp master", context))
    }

    pub(crate) fn into_resumption(self, whole_handshake: &TranscriptHash) -> ResumptionSecret {
        let secret = self.0.prk.derive("res master", whole_handshake.as_ref());
        ResumptionSecret::new(self.0.suite, secret)
    }
}
