//! The key schedule. Each stage is a type, and mixing in the next secret consumes it.
//!
//! ```text
//! EarlySecret -> HandshakeSecret -> AuthenticatedSecret -> MainSecret    full KEMTLS
//! EarlySecret -> HandshakeSecret ------------------------> MainSecret    every other mode
//! ```

mod hkdf;
mod hmac;
mod keys;
mod transcript;

use std::sync::LazyLock;

use kem_suite::SharedSecret;

pub(crate) use hkdf::{HashFunction, Prk, Secret};
pub(crate) use keys::{
    ExporterSecret, FinishedKey, FinishedMatched, ResumptionSecret, TrafficSecret, TrafficSecrets,
};
pub(crate) use transcript::{Transcript, TranscriptHash};

use crate::{CipherSuite, Dialect, KeyStage, Side};

/// What every stage holds.
struct Stage {
    suite: CipherSuite,
    prk: Prk,
}

impl Stage {
    /// `HKDF-Extract(Derive-Secret(self, "derived", ""), input)`; no input stands for zeros.
    fn next(&self, input: Option<&SharedSecret>) -> Self {
        let hash = self.suite.hash();
        let input = input.map_or(hash.zeros(), SharedSecret::as_bytes);
        Self::extract(self.suite, &salt_after(&self.prk), input)
    }

    fn extract(suite: CipherSuite, salt: &Prk, input: &[u8]) -> Self {
        let prk = Prk::new(suite.hash(), salt.mac(input).as_bytes());
        Self { suite, prk }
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

fn salt_after(prk: &Prk) -> Prk {
    let hash = prk.hash();
    Prk::new(hash, prk.derive("derived", hash.of_nothing()).as_bytes())
}

/// The salts that do not depend on a connection.
struct Salts {
    zero: Prk,
    after_empty_early_secret: Prk,
}

impl Salts {
    fn of(hash: HashFunction) -> &'static Self {
        static SHA256: LazyLock<Salts> = LazyLock::new(|| Salts::new(HashFunction::Sha256));
        static SHA384: LazyLock<Salts> = LazyLock::new(|| Salts::new(HashFunction::Sha384));
        match hash {
            HashFunction::Sha256 => &SHA256,
            HashFunction::Sha384 => &SHA384,
        }
    }

    fn new(hash: HashFunction) -> Self {
        let zero = Prk::new(hash, hash.zeros());
        let early = Prk::new(hash, zero.mac(hash.zeros()).as_bytes());
        Self {
            zero,
            after_empty_early_secret: salt_after(&early),
        }
    }
}

/// `ES`, made from the secret to the server's stored key or from a ticket's PSK.
pub(crate) struct EarlySecret(Stage);

impl EarlySecret {
    pub(crate) fn new(suite: CipherSuite, input: &[u8]) -> Self {
        Self(Stage::extract(suite, &Salts::of(suite.hash()).zero, input))
    }

    pub(crate) fn early_handshake_traffic(&self, client_hello: &TranscriptHash) -> TrafficSecret {
        self.0
            .traffic(KeyStage::EarlyHandshake, Side::Client, client_hello)
    }

    pub(crate) fn early_data_traffic(&self, client_hello: &TranscriptHash) -> TrafficSecret {
        self.0
            .traffic(KeyStage::EarlyData, Side::Client, client_hello)
    }

    /// RFC 9846 section 4.3.11.2.
    pub(crate) fn binder_key(&self) -> FinishedKey {
        let hash = self.0.suite.hash();
        let base = self.0.prk.derive("res binder", hash.of_nothing());
        FinishedKey::new(&Prk::new(hash, base.as_bytes()), "finished")
    }

    pub(crate) fn mix_ephemeral(self, shared: &[u8]) -> HandshakeSecret {
        HandshakeSecret(Stage::extract(
            self.0.suite,
            &salt_after(&self.0.prk),
            shared,
        ))
    }
}

/// `HS`.
pub(crate) struct HandshakeSecret(Stage);

impl HandshakeSecret {
    /// The handshake secret after an `ES` made from zeros.
    pub(crate) fn from_ephemeral(suite: CipherSuite, shared: &[u8]) -> Self {
        let salt = &Salts::of(suite.hash()).after_empty_early_secret;
        Self(Stage::extract(suite, salt, shared))
    }

    pub(crate) fn traffic(&self, through_server_hello: &TranscriptHash) -> TrafficSecrets {
        self.0.both(KeyStage::Handshake, through_server_hello)
    }

    pub(crate) fn mix_server_kem(self, shared: SharedSecret) -> AuthenticatedSecret {
        AuthenticatedSecret(self.0.next(Some(&shared)))
    }

    /// Signed, resumed and anonymous handshakes have no secret to mix in.
    pub(crate) fn mix_client_kem(self, shared: Option<SharedSecret>) -> MainSecret {
        MainSecret(self.0.next(shared.as_ref()))
    }
}

/// `AHS`, which only the holder of the server's KEM key shares with the client.
pub(crate) struct AuthenticatedSecret(Stage);

impl AuthenticatedSecret {
    pub(crate) fn traffic(&self, through_encapsulation: &TranscriptHash) -> TrafficSecrets {
        self.0
            .both(KeyStage::AuthenticatedHandshake, through_encapsulation)
    }

    pub(crate) fn mix_client_kem(self, shared: Option<SharedSecret>) -> MainSecret {
        MainSecret(self.0.next(shared.as_ref()))
    }
}

/// `MS`.
pub(crate) struct MainSecret(Stage);

impl MainSecret {
    /// The Finished key of a KEM handshake. A signed one takes it from a traffic secret.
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

    pub(crate) fn traffic(&self, sender: Side, hash: &TranscriptHash) -> TrafficSecret {
        self.0.traffic(KeyStage::Application, sender, hash)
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
