//! Hooks that watch a connection: events for traces and measurements, and the key log.

use crate::{Alert, MessageKind};

/// Receives the [`Event`]s of one connection, in order. Closures implement it.
///
/// Events hold no secrets. A received message is reported before it is checked.
pub trait Observer: Send + Sync {
    /// Called as the event happens.
    fn observe(&mut self, event: &Event<'_>);
}

impl<F: FnMut(&Event<'_>) + Send + Sync> Observer for F {
    fn observe(&mut self, event: &Event<'_>) {
        self(event);
    }
}

/// Something that happened on a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event<'a> {
    /// A handshake message was sent or received.
    #[non_exhaustive]
    Message {
        /// Who sent it.
        sender: Side,
        /// Its type.
        kind: MessageKind,
        /// Its length, with the 4-byte header.
        len: usize,
        /// The key that protects it.
        key: KeyStage,
        /// The public-key objects in it. The rest of `len` is framing, names and negotiation.
        /// On bare metal, none are listed for `ClientHello` and `Certificate`.
        fields: &'a [Field],
    },
    /// Application data was sent or received.
    #[non_exhaustive]
    Data {
        /// Who sent it.
        sender: Side,
        /// Its length.
        len: usize,
        /// The key that protects it.
        key: KeyStage,
    },
    /// An alert was sent or received.
    #[non_exhaustive]
    Alert {
        /// Who sent it.
        sender: Side,
        /// Its description.
        alert: Alert,
    },
    /// One direction has moved to a new key.
    #[non_exhaustive]
    KeyChange {
        /// Who writes with it.
        sender: Side,
        /// The new key.
        key: KeyStage,
    },
    /// A public-key operation begins. An observer with a clock can time it.
    OperationStarted(Operation),
    /// That operation has ended.
    OperationEnded(Operation),
    /// The peer's `Finished` has been verified.
    Confirmed,
}

/// One end of a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    /// The end that sends `ClientHello`.
    Client,
    /// The end that answers.
    Server,
}

impl Side {
    /// The other end.
    pub fn peer(self) -> Self {
        match self {
            Self::Client => Self::Server,
            Self::Server => Self::Client,
        }
    }
}

/// Which of a connection's keys protects a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum KeyStage {
    /// None.
    Plaintext,
    /// The key of the client's early `Certificate`.
    EarlyHandshake,
    /// The key of 0-RTT data.
    EarlyData,
    /// The keys that follow the ephemeral exchange.
    Handshake,
    /// The keys that only the holder of the server's KEM key can derive.
    AuthenticatedHandshake,
    /// The keys of application data.
    Application,
}

impl KeyStage {
    /// The label that derives this key for a sender, such as `c hs traffic`.
    pub fn label(self, sender: Side) -> &'static str {
        match (self, sender) {
            (Self::Plaintext, _) => "plaintext",
            (Self::EarlyHandshake, _) => "c e hs traffic",
            (Self::EarlyData, _) => "c e traffic",
            (Self::Handshake, Side::Client) => "c hs traffic",
            (Self::Handshake, Side::Server) => "s hs traffic",
            (Self::AuthenticatedHandshake, Side::Client) => "c ahs traffic",
            (Self::AuthenticatedHandshake, Side::Server) => "s ahs traffic",
            (Self::Application, Side::Client) => "c ap traffic",
            (Self::Application, Side::Server) => "s ap traffic",
        }
    }

    pub(crate) fn key_log_label(self, sender: Side) -> Option<&'static str> {
        Some(match (self, sender) {
            (Self::Plaintext, _) => return None,
            (Self::EarlyHandshake, _) => "CLIENT_EARLY_HANDSHAKE_TRAFFIC_SECRET",
            (Self::EarlyData, _) => "CLIENT_EARLY_TRAFFIC_SECRET",
            (Self::Handshake, Side::Client) => "CLIENT_HANDSHAKE_TRAFFIC_SECRET",
            (Self::Handshake, Side::Server) => "SERVER_HANDSHAKE_TRAFFIC_SECRET",
            (Self::AuthenticatedHandshake, Side::Client) => "CLIENT_AUTH_HANDSHAKE_TRAFFIC_SECRET",
            (Self::AuthenticatedHandshake, Side::Server) => "SERVER_AUTH_HANDSHAKE_TRAFFIC_SECRET",
            (Self::Application, Side::Client) => "CLIENT_TRAFFIC_SECRET_0",
            (Self::Application, Side::Server) => "SERVER_TRAFFIC_SECRET_0",
        })
    }
}

/// A public-key object in a handshake message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Field {
    /// What it is.
    pub kind: FieldKind,
    /// Its length, without any length prefix or DER framing.
    pub len: usize,
}

/// The kinds of public-key object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FieldKind {
    /// The client's key share.
    EphemeralKey,
    /// The server's key share.
    EphemeralCiphertext,
    /// An encapsulation to a long-term key, in `stored_auth_key` or `KEMEncapsulation`.
    AuthenticationCiphertext,
    /// The signature in `CertificateVerify`.
    HandshakeSignature,
    /// The key in a certificate. Certificates are listed leaf first.
    CertificateKey,
    /// The issuer's signature on a certificate.
    CertificateSignature,
}

/// The public-key operations of a handshake.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Operation {
    /// Making, answering or finishing the ephemeral exchange.
    KeyExchange,
    /// Encapsulating to the peer's long-term key.
    Encapsulate,
    /// Decapsulating with our long-term key.
    Decapsulate,
    /// Signing the transcript.
    Sign,
    /// Verifying the peer's signature on the transcript.
    Verify,
    /// Validating the peer's chain.
    ValidateChain,
}

/// Receives traffic secrets, to write them in the `SSLKEYLOGFILE` format (RFC 9850).
///
/// Whoever reads them can read and forge all of the connection's data.
pub trait KeyLog: Send + Sync {
    /// Called once for each secret of the connection whose `ClientHello` has `client_random`.
    fn log(&self, label: &str, client_random: &[u8; 32], secret: &[u8]);
}
