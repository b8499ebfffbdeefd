//! The record layer (RFC 9846 section 5).

mod cipher;
mod incoming;
mod layer;
mod opener;
mod outgoing;

pub(crate) use cipher::RecordCipher;
pub(crate) use incoming::Incoming;
pub(crate) use layer::Records;
pub(crate) use opener::{Content, Opener};
pub(crate) use outgoing::Outgoing;

pub(crate) const HEADER_LEN: usize = 5;
pub(crate) const MAX_CONTENT_LEN: usize = 1 << 14;
pub(crate) const MAX_CIPHERTEXT_LEN: usize = MAX_CONTENT_LEN + 256;
/// The inner content type and the AEAD's tag.
const PROTECTION_LEN: usize = 1 + 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ContentType {
    ChangeCipherSpec = 20,
    Alert = 21,
    Handshake = 22,
    ApplicationData = 23,
}

impl ContentType {
    pub(crate) fn from_code(code: u8) -> Option<Self> {
        match code {
            20 => Some(Self::ChangeCipherSpec),
            21 => Some(Self::Alert),
            22 => Some(Self::Handshake),
            23 => Some(Self::ApplicationData),
            _ => None,
        }
    }

    /// The header of a record of this type whose body has `len` bytes.
    pub(crate) fn header(self, len: usize) -> [u8; HEADER_LEN] {
        let [high, low] = (len as u16).to_be_bytes();
        [self as u8, 3, 3, high, low]
    }
}

/// The longest bodies that are taken.
#[derive(Clone, Copy)]
pub(crate) struct Longest {
    plain: usize,
    protected: usize,
}

impl Default for Longest {
    fn default() -> Self {
        Self {
            plain: MAX_CONTENT_LEN,
            protected: MAX_CIPHERTEXT_LEN,
        }
    }
}

/// A whole record as it came, which is decrypted where it lies.
pub(crate) struct Record<'a> {
    pub(crate) outer_type: ContentType,
    pub(crate) header: [u8; HEADER_LEN],
    pub(crate) body: &'a mut [u8],
}
