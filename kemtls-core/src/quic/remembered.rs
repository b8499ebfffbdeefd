//! What a client must know of a server before it can send 0-RTT data (RFC 9000 section 7.4.1).

use alloc::vec::Vec;

use crate::msgs::{Put, Reader};
use crate::schedule::sha256;
use crate::{Error, MessageKind};

const MAGIC_AND_VERSION: &[u8] = b"KEMTLS-QUIC\x01";

/// The transport parameters that outlast a connection: the idle timeout, the datagram size, flow
/// control, migration, the number of connection IDs, and RFC 9221's datagram frames.
const LASTING: [u64; 11] = [1, 3, 4, 5, 6, 7, 8, 9, 0x0c, 0x0e, 0x20];
/// Each of those is a variable-length integer, or empty.
const LONGEST_VALUE: usize = 8;

/// The protocol that a server chose, and its limits. None of it is secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remembered {
    pub(super) alpn: Vec<u8>,
    pub(crate) limits: ServerLimits,
}

impl Remembered {
    /// The stored form, which later releases will read.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = MAGIC_AND_VERSION.to_vec();
        self.store(&mut bytes);
        bytes
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let rest = bytes.strip_prefix(MAGIC_AND_VERSION)?;
        Reader::whole(MessageKind::EncryptedExtensions, rest, Self::load).ok()
    }

    pub(crate) fn store(&self, out: &mut Vec<u8>) {
        out.put_bytes::<1>(&self.alpn);
        out.put_bytes::<2>(self.limits.as_bytes());
    }

    pub(crate) fn load(reader: &mut Reader<'_>) -> Result<Self, Error> {
        let (alpn, stored) = (reader.filled_bytes::<1>()?.to_vec(), reader.bytes::<2>()?);
        let limits = ServerLimits::among(stored).filter(|limits| limits.as_bytes() == stored);
        let limits = limits.ok_or_else(|| reader.malformed())?;
        Ok(Self { alpn, limits })
    }
}

/// The lasting ones of a server's transport parameters, as it encoded them, in order of their IDs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ServerLimits(Vec<u8>);

impl ServerLimits {
    /// `None` if `parameters` are malformed.
    pub(super) fn among(mut parameters: &[u8]) -> Option<Self> {
        let mut found: [&[u8]; LASTING.len()] = Default::default();
        while !parameters.is_empty() {
            let start = parameters;
            let id = take_varint(&mut parameters)?;
            let len = usize::try_from(take_varint(&mut parameters)?).ok()?;
            parameters = parameters.get(len..)?;
            if let Some(at) = LASTING.iter().position(|&lasting| lasting == id) {
                if len > LONGEST_VALUE || !found[at].is_empty() {
                    return None;
                }
                found[at] = &start[..start.len() - parameters.len()];
            }
        }
        Some(Self(found.concat()))
    }

    pub(super) fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub(crate) fn hash(&self) -> [u8; 32] {
        sha256(&self.0)
    }
}

/// RFC 9000 section 16.
fn take_varint(input: &mut &[u8]) -> Option<u64> {
    let first = *input.first()?;
    let rest = &input.split_off(..1 << (first >> 6))?[1..];
    let append = |value: u64, &byte| value << 8 | u64::from(byte);
    Some(rest.iter().fold(u64::from(first & 0x3f), append))
}
