//! Every way in which a connection fails, and the alert that each one sends.

use core::{fmt, iter};

use kem_certs::{VerifyError, VerifyErrorKind};
use kem_suite::KeyAlgorithm;

use crate::{Alert, KeyStoreError, MessageKind, Refusal};

/// Why a connection failed, or why it refused a call.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The peer ended the connection with this alert.
    #[error("the peer sent the alert {0}: {meaning}", meaning = .0.meaning())]
    AlertReceived(Alert),
    /// The peer's chain is not valid.
    #[error("the peer's certificate is not valid: {0}")]
    Certificate(VerifyError),
    /// The peer's leaf holds a kind of key that we did not offer to accept.
    #[error("the peer's certificate holds a key of type {0}, which is not accepted here")]
    KeyNotAccepted(KeyAlgorithm),
    /// The server's leaf does not hold the pinned key.
    #[error("the server's key is not the pinned one")]
    PinMismatch,
    /// The client sent no certificate, and the server requires one.
    #[error("the client sent no certificate, and one is required")]
    CertificateRequired,
    /// The application turned the peer away with [`Connection::deny`](crate::Connection::deny).
    #[error("the peer is not allowed in")]
    AccessDenied,
    /// The first record under a key that depends on the server's KEM key did not decrypt.
    #[error(
        "the two sides derived different keys: the server lacks the private key that the client \
         encapsulated to, or the handshake was changed on the way"
    )]
    KeyMismatch,
    /// The peer's `Finished` is wrong.
    #[error(
        "the peer's Finished is wrong: the client lacks the private key of its certificate, or \
         the handshake was changed on the way"
    )]
    BadFinished,
    /// The peer's `CertificateVerify` is wrong.
    #[error("the peer's handshake signature is wrong: it lacks the private key of its certificate")]
    BadSignature,
    /// A record did not decrypt.
    #[error("a record did not decrypt: it was changed on the way")]
    BadRecord,
    /// The two sides have nothing in common for one of the choices.
    #[error("{0}")]
    Incompatible(Incompatibility),
    /// The peer sent a handshake message that does not belong here.
    #[error("the peer sent {found} where {} belongs", either(.expected))]
    #[non_exhaustive]
    UnexpectedMessage {
        /// What could have come.
        expected: &'static [MessageKind],
        /// What came.
        found: MessageKind,
    },
    /// A handshake message does not parse.
    #[error("the peer's {0} is malformed")]
    Malformed(MessageKind),
    /// A handshake message is longer than its [limit](crate::Limits).
    #[error("the peer's {kind} has {len} bytes, and the limit is {limit}")]
    #[non_exhaustive]
    MessageTooLong {
        /// The message.
        kind: MessageKind,
        /// The length in its header.
        len: usize,
        /// The most that is accepted.
        limit: usize,
    },
    /// The peer broke another rule of the protocol.
    #[error("the peer broke the protocol: {0}")]
    Violation(Violation),
    /// The peer closed the connection before it was authenticated.
    #[error("the peer closed the connection during the handshake")]
    ClosedDuringHandshake,
    /// The stream ended without `close_notify`.
    #[error("the connection ended without close_notify, so data may be missing")]
    Truncated,
    /// The caller asked for something that the connection cannot do.
    #[error("{0}")]
    Misuse(Misuse),
    /// The client's [`KeyStore`](crate::KeyStore) failed, so nothing was sent.
    #[error("cannot look up the server's key: {0}")]
    KeyStore(KeyStoreError),
    /// One of our own cryptographic operations failed, such as drawing random bytes.
    #[error("a cryptographic operation failed: {0}")]
    Crypto(kem_suite::Error),
    /// The AEAD failed on our own data.
    #[error("encryption failed")]
    Encryption,
    /// Newer handshakes needed this one's share of the [budget](crate::HandshakeBudget).
    #[error("the handshake was dropped, as too many others with long messages were under way")]
    Overloaded,
    /// The application's [`ChainVerifier`](crate::ChainVerifier) refused the peer's chain.
    #[error("the peer's certificate was refused: {0}")]
    ChainRefused(Refusal),
    /// The application's [`CredentialChooser`](crate::CredentialChooser) refused the client.
    #[error("there is no credential for this client: {0}")]
    HelloRefused(Refusal),
    /// Our [`ExternalKey`](crate::ExternalKey) failed.
    #[error("our private key could not be used: {0}")]
    ExternalKey(Refusal),
    /// The server began a full handshake, which a device without a verifier does not link.
    #[error("the server's key is not the pinned one, or it requires a client certificate")]
    PinDeclined,
}

/// A choice for which the two sides have nothing in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Incompatibility {
    /// The first bytes are those of plain HTTP.
    #[error("the peer speaks plain HTTP, not TLS")]
    PlainHttp,
    /// The first bytes are not a TLS record.
    #[error("the peer does not speak TLS")]
    NotTls,
    /// The peer speaks TLS 1.2 or older.
    #[error("the peer speaks only an older version of TLS; 1.3 is required")]
    OldVersion,
    /// No cipher suite.
    #[error("the client offers none of the server's cipher suites")]
    CipherSuite,
    /// No group.
    #[error("the client offers none of the server's groups")]
    Group,
    /// No credential that the client accepts.
    #[error(
        "the client accepts none of the server's certificates: one side wants KEM authentication \
         and the other signatures, or they differ on the algorithm"
    )]
    Authentication,
    /// No ALPN protocol.
    #[error("the client offers none of the server's ALPN protocols")]
    Alpn,
}

/// Defines [`Violation`] from one table of variant, alert and description.
macro_rules! violations {
    ($($(#[$cfg:meta])? $variant:ident => $alert:ident, $text:literal;)*) => {
        /// A rule of the protocol that the peer broke.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
        #[non_exhaustive]
        pub enum Violation {
            $($(#[$cfg])? #[doc = concat!("It sent ", $text, ".")] #[error("it sent {}", $text)] $variant,)*
        }

        impl Violation {
            fn alert(self) -> Alert {
                match self {
                    $($(#[$cfg])? Self::$variant => Alert::$alert,)*
                }
            }
        }
    };
}

violations! {
    RecordTooLong => RECORD_OVERFLOW, "a record that is too long";
    UnexpectedRecord => UNEXPECTED_MESSAGE, "a kind of record that does not belong here";
    InterleavedRecord => UNEXPECTED_MESSAGE, "another record in the middle of a handshake message";
    DataAfterLastMessage => UNEXPECTED_MESSAGE, "more in a record after the last message under a key";
    DataBeforeFinished => UNEXPECTED_MESSAGE, "application data before its Finished";
    TooManyEmptyRecords => UNEXPECTED_MESSAGE, "too many records that carry no data";
    TooMuchEarlyData => UNEXPECTED_MESSAGE, "more 0-RTT data than the limit";
    SecondRetry => UNEXPECTED_MESSAGE, "a second HelloRetryRequest";
    MalformedAlert => DECODE_ERROR, "a malformed alert";
    ChainTooLong => DECODE_ERROR, "a chain with more certificates than the limit";
    CertificateTooLong => DECODE_ERROR, "a certificate of more than 64 KiB";
    EmptyServerChain => DECODE_ERROR, "no certificate";
    MissingExtension => MISSING_EXTENSION, "a message that lacks a required extension";
    UnsolicitedExtension => UNSUPPORTED_EXTENSION, "an extension that we did not ask for";
    BadBinder => DECRYPT_ERROR, "a ticket with a wrong binder";
    DuplicateExtension => ILLEGAL_PARAMETER, "an extension twice";
    MisplacedExtension => ILLEGAL_PARAMETER, "an extension where it does not belong";
    ConflictingExtensions => ILLEGAL_PARAMETER, "extensions that do not go together";
    Compression => ILLEGAL_PARAMETER, "a compression method";
    BadServerName => ILLEGAL_PARAMETER, "a server name that is not a host name";
    WrongSessionId => ILLEGAL_PARAMETER, "a session ID that is not ours";
    UnofferedChoice => ILLEGAL_PARAMETER, "a version, suite, group, scheme or protocol that we did not offer";
    PointlessRetry => ILLEGAL_PARAMETER, "a HelloRetryRequest that changes nothing";
    OversizedCookie => ILLEGAL_PARAMETER, "a cookie too long to send back";
    ChangedAfterRetry => ILLEGAL_PARAMETER, "a second hello that does not follow from the first";
    BadKeyShare => ILLEGAL_PARAMETER, "a key share that is not valid";
    BadEncapsulation => ILLEGAL_PARAMETER, "an encapsulation that is not valid";
    BadCertificateKey => ILLEGAL_PARAMETER, "a certificate whose key is not valid";
    WrongContext => ILLEGAL_PARAMETER, "a wrong certificate_request_context";
    EmptyEarlyCertificate => ILLEGAL_PARAMETER, "an empty early Certificate";
    ImpossibleAcknowledgement => ILLEGAL_PARAMETER, "an acknowledgement that its other choices rule out";
    WrongCachedHash => ILLEGAL_PARAMETER, "the hash of a chain that we did not offer";
    BadTicketOffer => ILLEGAL_PARAMETER, "tickets and binders that do not pair up";
    BadKeyUpdate => ILLEGAL_PARAMETER, "a KeyUpdate with an unknown request";
    WrongLegacyVersion => PROTOCOL_VERSION, "a hello whose legacy_version is not 0x0303";
    Downgrade => ILLEGAL_PARAMETER, "a hello of an older TLS that is marked as a downgrade from 1.3";
    BadRecordSizeLimit => ILLEGAL_PARAMETER, "a record_size_limit of less than 64";
    #[cfg(not(target_os = "none"))]
    WrongSpace => UNEXPECTED_MESSAGE, "a handshake message in the wrong QUIC packet space";
    #[cfg(not(target_os = "none"))]
    KeyUpdateInQuic => UNEXPECTED_MESSAGE, "a KeyUpdate, which QUIC forbids";
    #[cfg(not(target_os = "none"))]
    ForbiddenInQuic => ILLEGAL_PARAMETER, "a session ID or a limit on 0-RTT data, which QUIC forbids";
}

/// A call that the connection cannot follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Misuse {
    /// The handshake has not come far enough to send data.
    #[error("the handshake has not come far enough to send data")]
    NotWritable,
    /// The peer's `Finished` has not been verified.
    #[error("the peer is not authenticated yet")]
    NotConfirmed,
    /// This side has already closed.
    #[error("this side has closed the connection")]
    Closed,
    /// There is more 0-RTT data than the [limit](crate::Limits::early_data).
    #[error("there is more 0-RTT data than the limit allows")]
    EarlyDataTooLong,
    /// An exporter's label or output is too long.
    #[error("an exporter takes a label of at most 249 bytes and gives at most 255 hash lengths")]
    ExporterTooLong,
    /// The client has no way to authenticate this server.
    #[error("there is neither a trusted root nor a pin for this server")]
    NoTrust,
    /// The client's own settings rule out the pinned key.
    #[error("the pinned key's algorithm, {0}, is not among those accepted from the server")]
    PinNotAccepted(KeyAlgorithm),
    /// The client's settings do not fit in a `ClientHello`.
    #[error("the ClientHello would be longer than 64 KiB")]
    HelloTooLong,
    /// A stream was read while accepted 0-RTT data was waiting.
    #[error("accepted 0-RTT data is waiting; read it with read_early_data first")]
    EarlyDataUnread,
    /// A QUIC connection was given [`early_data`](crate::ConnectionOptions::early_data).
    #[cfg(not(target_os = "none"))]
    #[error("in QUIC, 0-RTT data is written to a stream, and not given as an option")]
    EarlyDataInQuic,
}

/// Whose fault an [`Error`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// The peer, or whoever stands between us and it.
    Peer,
    /// The program that calls this library.
    Caller,
    /// The stream under the connection.
    Transport,
    /// This library or the system that it runs on.
    Local,
}

impl Error {
    /// The alert that was sent or received with this error.
    pub fn alert(&self) -> Option<Alert> {
        match self {
            Self::AlertReceived(alert) => Some(*alert),
            _ => self.alert_to_send(),
        }
    }

    /// Whose fault this is.
    pub fn fault(&self) -> Fault {
        match self {
            Self::Misuse(_) => Fault::Caller,
            Self::Truncated => Fault::Transport,
            Self::ExternalKey(_)
            | Self::KeyStore(_)
            | Self::Crypto(_)
            | Self::Encryption
            | Self::Overloaded => Fault::Local,
            _ => Fault::Peer,
        }
    }

    pub(crate) fn alert_to_send(&self) -> Option<Alert> {
        Some(match self {
            Self::AlertReceived(_)
            | Self::ClosedDuringHandshake
            | Self::Truncated
            | Self::KeyStore(_)
            | Self::Misuse(_) => return None,
            Self::Certificate(error) => certificate_alert(error.kind()),
            Self::KeyNotAccepted(_) => Alert::UNSUPPORTED_CERTIFICATE,
            Self::ChainRefused(refusal) => refusal.alert.unwrap_or(Alert::BAD_CERTIFICATE),
            Self::HelloRefused(refusal) => refusal.alert.unwrap_or(Alert::HANDSHAKE_FAILURE),
            Self::ExternalKey(refusal) => refusal.alert.unwrap_or(Alert::INTERNAL_ERROR),
            Self::PinMismatch => Alert::BAD_CERTIFICATE,
            Self::PinDeclined => Alert::HANDSHAKE_FAILURE,
            Self::CertificateRequired => Alert::CERTIFICATE_REQUIRED,
            Self::AccessDenied => Alert::ACCESS_DENIED,
            Self::KeyMismatch | Self::BadRecord => Alert::BAD_RECORD_MAC,
            Self::BadFinished | Self::BadSignature => Alert::DECRYPT_ERROR,
            Self::Incompatible(Incompatibility::PlainHttp | Incompatibility::NotTls)
            | Self::UnexpectedMessage { .. } => Alert::UNEXPECTED_MESSAGE,
            Self::Incompatible(Incompatibility::OldVersion) => Alert::PROTOCOL_VERSION,
            Self::Incompatible(Incompatibility::Alpn) => Alert::NO_APPLICATION_PROTOCOL,
            Self::Incompatible(_) => Alert::HANDSHAKE_FAILURE,
            Self::Malformed(_) | Self::MessageTooLong { .. } => Alert::DECODE_ERROR,
            Self::Violation(violation) => violation.alert(),
            Self::Crypto(_) | Self::Encryption | Self::Overloaded => Alert::INTERNAL_ERROR,
        })
    }

    /// Blames the peer for a failed KEM operation if its bytes were the cause.
    pub(crate) fn from_kem(error: kem_suite::Error, violation: Violation) -> Self {
        match error.is_bad_input() {
            true => violation.into(),
            false => Self::Crypto(error),
        }
    }
}

fn certificate_alert(kind: VerifyErrorKind) -> Alert {
    match kind {
        VerifyErrorKind::UnknownIssuer => Alert::UNKNOWN_CA,
        VerifyErrorKind::Expired | VerifyErrorKind::NotYetValid => Alert::CERTIFICATE_EXPIRED,
        VerifyErrorKind::Revoked => Alert::CERTIFICATE_REVOKED,
        VerifyErrorKind::RevocationUnknown => Alert::CERTIFICATE_UNKNOWN,
        VerifyErrorKind::UnsupportedKey
        | VerifyErrorKind::UnsupportedSignatureAlgorithm
        | VerifyErrorKind::WrongPurpose => Alert::UNSUPPORTED_CERTIFICATE,
        VerifyErrorKind::InvalidKey => Alert::ILLEGAL_PARAMETER,
        _ => Alert::BAD_CERTIFICATE,
    }
}

fn either(kinds: &[MessageKind]) -> impl fmt::Display {
    fmt::from_fn(move |f| {
        let joints = iter::once("").chain(iter::repeat(" or "));
        (kinds.iter().zip(joints)).try_for_each(|(kind, joint)| write!(f, "{joint}{kind}"))
    })
}

macro_rules! wrap {
    ($($source:ty => $variant:ident),*) => {$(
        impl From<$source> for Error {
            fn from(source: $source) -> Self {
                Self::$variant(source)
            }
        }
    )*};
}

wrap!(
    VerifyError => Certificate,
    Incompatibility => Incompatible,
    Violation => Violation,
    Misuse => Misuse,
    KeyStoreError => KeyStore,
    kem_suite::Error => Crypto
);
