//! Handshake messages. Parsed ones borrow from the bytes that were received.

mod certificate;
mod client_hello;
mod codec;
mod extensions;
mod fields;
mod server_hello;
mod small;

use alloc::format;
use alloc::vec::Vec;
use core::fmt;

pub(crate) use certificate::{
    CachedCertificate, Certificate, CertificateRequest, EncodedCertificate,
    MOST_KNOWN_INTERMEDIATES, Wishes,
};
pub(crate) use client_hello::{ClientHello, ClientOffer, QuicOffer, StoredAuthKey, TicketOffer};
use codec::{Codes, Items};
pub(crate) use codec::{Put, Reader};
pub(crate) use fields::describe;
pub(crate) use server_hello::{EncryptedExtensions, HelloReply, HelloRetryRequest, ServerHello};
pub(crate) use small::{
    CertificateVerify, EndOfEarlyData, Finished, KemEncapsulation, KeyUpdate, NewSessionTicket,
};

use crate::Dialect;

pub(crate) const HEADER_LEN: usize = 4;
const TLS_1_2: u16 = 0x0303;
const TLS_1_3: u16 = 0x0304;

/// The type of a handshake message. It displays as in the specifications.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MessageKind {
    /// `ClientHello`
    ClientHello,
    /// `ServerHello`
    ServerHello,
    /// `HelloRetryRequest`, which has the type number of `ServerHello`.
    HelloRetryRequest,
    /// `NewSessionTicket`
    NewSessionTicket,
    /// `EndOfEarlyData`
    EndOfEarlyData,
    /// `EncryptedExtensions`
    EncryptedExtensions,
    /// `Certificate`
    Certificate,
    /// `CertificateRequest`
    CertificateRequest,
    /// `CertificateVerify`
    CertificateVerify,
    /// `Finished`
    Finished,
    /// `KeyUpdate`
    KeyUpdate,
    /// `KEMEncapsulation`
    KemEncapsulation,
    /// A type that is not part of the protocol, in the dialect in use.
    Unknown(u8),
}

impl MessageKind {
    pub(crate) const ON_THE_WIRE: [Self; 11] = [
        Self::ClientHello,
        Self::ServerHello,
        Self::NewSessionTicket,
        Self::EndOfEarlyData,
        Self::EncryptedExtensions,
        Self::Certificate,
        Self::CertificateRequest,
        Self::CertificateVerify,
        Self::Finished,
        Self::KeyUpdate,
        Self::KemEncapsulation,
    ];

    pub(crate) fn code(self, dialect: Dialect) -> u8 {
        match self {
            Self::ClientHello => 1,
            Self::ServerHello | Self::HelloRetryRequest => 2,
            Self::NewSessionTicket => 4,
            Self::EndOfEarlyData => 5,
            Self::EncryptedExtensions => 8,
            Self::Certificate => 11,
            Self::CertificateRequest => 13,
            Self::CertificateVerify => 15,
            Self::Finished => 20,
            Self::KeyUpdate => 24,
            Self::KemEncapsulation => match dialect {
                Dialect::Draft => 30,
                Dialect::RustlsAuthkem => 48,
            },
            Self::Unknown(code) => code,
        }
    }

    pub(crate) fn from_code(code: u8, dialect: Dialect) -> Self {
        let mut kinds = Self::ON_THE_WIRE.into_iter();
        let known = kinds.find(|kind| kind.code(dialect) == code);
        known.unwrap_or(Self::Unknown(code))
    }
}

impl fmt::Display for MessageKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::ClientHello => "ClientHello",
            Self::ServerHello => "ServerHello",
            Self::HelloRetryRequest => "HelloRetryRequest",
            Self::NewSessionTicket => "NewSessionTicket",
            Self::EndOfEarlyData => "EndOfEarlyData",
            Self::EncryptedExtensions => "EncryptedExtensions",
            Self::Certificate => "Certificate",
            Self::CertificateRequest => "CertificateRequest",
            Self::CertificateVerify => "CertificateVerify",
            Self::Finished => "Finished",
            Self::KeyUpdate => "KeyUpdate",
            Self::KemEncapsulation => "KEMEncapsulation",
            Self::Unknown(code) => return f.pad(&format!("message type {code}")),
        })
    }
}

/// A message that we send.
pub(crate) trait Outgoing {
    const KIND: MessageKind;

    fn write_body(&self, out: &mut Vec<u8>);

    fn write(&self, dialect: Dialect, out: &mut Vec<u8>) {
        out.push(Self::KIND.code(dialect));
        out.put_nested::<3>(|out| self.write_body(out));
    }
}
