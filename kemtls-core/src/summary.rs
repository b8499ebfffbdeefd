//! What a handshake has negotiated.

use alloc::boxed::Box;
use core::fmt;

use kem_certs::pki_types::ServerName;
use kem_suite::{Group, KeyAlgorithm};

use crate::CipherSuite;

/// What a handshake has settled so far.
///
/// Until [`Connection::is_confirmed`](crate::Connection::is_confirmed), an attacker may have
/// chosen any of it.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    mode: Option<Mode>,
    group: Option<Group>,
    cipher_suite: Option<CipherSuite>,
    alpn: Option<Box<[u8]>>,
    server_name: Option<ServerName<'static>>,
    server_algorithm: Option<KeyAlgorithm>,
    client_algorithm: Option<KeyAlgorithm>,
    hello_retry: bool,
    stored_key: OfferStatus,
    early_data: OfferStatus,
    bytes_sent: usize,
    bytes_received: usize,
    #[cfg(not(target_os = "none"))]
    mismatch: Option<Box<str>>,
}

impl Summary {
    /// The kind of handshake.
    pub fn mode(&self) -> Option<Mode> {
        self.mode
    }

    /// The group of the ephemeral exchange.
    pub fn group(&self) -> Option<Group> {
        self.group
    }

    /// The cipher suite.
    pub fn cipher_suite(&self) -> Option<CipherSuite> {
        self.cipher_suite
    }

    /// The ALPN protocol.
    pub fn alpn(&self) -> Option<&[u8]> {
        self.alpn.as_deref()
    }

    /// The name that the client asked for. A server learns only DNS names.
    pub fn server_name(&self) -> Option<&ServerName<'static>> {
        self.server_name.as_ref()
    }

    /// The algorithm of the server's key. On resumption it is that of the original handshake.
    pub fn server_algorithm(&self) -> Option<KeyAlgorithm> {
        self.server_algorithm
    }

    /// The algorithm of the client's key, once a handshake that included it is confirmed.
    pub fn client_algorithm(&self) -> Option<KeyAlgorithm> {
        self.client_algorithm
    }

    /// Whether the server sent a `HelloRetryRequest`.
    pub fn hello_retry(&self) -> bool {
        self.hello_retry
    }

    /// What became of the client's pre-distributed key.
    pub fn stored_key(&self) -> OfferStatus {
        self.stored_key
    }

    /// What became of the client's 0-RTT data. Unless it is accepted, it was not delivered on
    /// this connection, and the library does not send it again.
    pub fn early_data(&self) -> OfferStatus {
        self.early_data
    }

    /// The bytes of the records sent for the handshake, without application data and tickets.
    pub fn handshake_bytes_sent(&self) -> usize {
        self.bytes_sent
    }

    /// The same for records received. It includes early records that were declined.
    pub fn handshake_bytes_received(&self) -> usize {
        self.bytes_received
    }

    /// On a server that failed for want of a common suite, group, kind of key or ALPN protocol: what
    /// the client offered and what is enabled. It is a short line for people, and safe to print.
    #[cfg(not(target_os = "none"))]
    pub fn mismatch(&self) -> Option<&str> {
        self.mismatch.as_deref()
    }

    pub(crate) fn record(&mut self, fact: Fact<'_>) {
        match fact {
            Fact::Offered {
                stored_key,
                early_data,
            } => {
                self.stored_key = OfferStatus::pending_if(stored_key);
                self.early_data = OfferStatus::pending_if(early_data);
            }
            Fact::ServerName(name) => self.server_name = name.cloned(),
            Fact::CipherSuite(suite) => self.cipher_suite = Some(suite),
            Fact::Group(group) => self.group = Some(group),
            Fact::Retry => {
                self.hello_retry = true;
                self.early_data.settle(false);
            }
            Fact::StoredKey { accepted } => self.stored_key.settle(accepted),
            Fact::EarlyData { accepted } => self.early_data.settle(accepted),
            Fact::Alpn(protocol) => self.alpn = protocol.map(Box::from),
            Fact::Mode(mode, server) => {
                (self.mode, self.server_algorithm) = (Some(mode), Some(server))
            }
            Fact::ClientAlgorithm(algorithm) => self.client_algorithm = algorithm,
            Fact::BytesSent(total) => self.bytes_sent = total,
            Fact::BytesReceived(more) => self.bytes_received += more,
            #[cfg(not(target_os = "none"))]
            Fact::Mismatch(text) => self.mismatch = Some(text.into()),
        }
    }
}

/// One line of a [`Summary`]. The handshake writes these, and never reads them back.
pub(crate) enum Fact<'a> {
    Offered {
        stored_key: bool,
        early_data: bool,
    },
    ServerName(Option<&'a ServerName<'static>>),
    CipherSuite(CipherSuite),
    Group(Group),
    Retry,
    StoredKey {
        accepted: bool,
    },
    EarlyData {
        accepted: bool,
    },
    Alpn(Option<&'a [u8]>),
    /// With the algorithm of the server's key.
    Mode(Mode, KeyAlgorithm),
    ClientAlgorithm(Option<KeyAlgorithm>),
    BytesSent(usize),
    BytesReceived(usize),
    #[cfg(not(target_os = "none"))]
    Mismatch(&'a str),
}

/// A kind of handshake.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Mode {
    /// The server sends a certificate for a KEM key.
    Kemtls,
    /// The client already has the server's KEM key.
    KemtlsPdk,
    /// Ordinary TLS 1.3, with signatures.
    Tls13,
    /// Ordinary TLS 1.3 in which the client already has the server's chain (RFC 7924).
    Tls13Cached,
    /// Resumption with a ticket from any of the others.
    Resumed,
}

impl Mode {
    /// `kemtls`, `kemtls-pdk`, `tls13`, `tls13-cached` or `resumed`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Kemtls => "kemtls",
            Self::KemtlsPdk => "kemtls-pdk",
            Self::Tls13 => "tls13",
            Self::Tls13Cached => "tls13-cached",
            Self::Resumed => "resumed",
        }
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// What became of something that a client may offer in its first flight.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OfferStatus {
    /// It was not sent.
    #[default]
    NotOffered,
    /// It was sent, and the server has not answered.
    Pending,
    /// The server took it.
    Accepted,
    /// The server went on without it.
    Declined,
}

impl OfferStatus {
    /// Records the server's answer, if one was due.
    fn settle(&mut self, accepted: bool) {
        if *self == Self::Pending {
            *self = if accepted {
                Self::Accepted
            } else {
                Self::Declined
            };
        }
    }

    fn pending_if(offered: bool) -> Self {
        if offered {
            Self::Pending
        } else {
            Self::NotOffered
        }
    }
}
