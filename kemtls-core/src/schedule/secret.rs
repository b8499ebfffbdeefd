//! The two hash functions, and secrets of their length.

use alloc::boxed::Box;
use alloc::vec::Vec;

use zeroize::Zeroizing;

use super::hmac::PlainKey;
use crate::msgs::Reader;
use crate::{CipherSuite, Error};

pub(super) const MAX_HASH_LEN: usize = 48;

/// Fills a new secret. Zeros would make that a `calloc`, which bypasses glibc's cache of small blocks.
pub(crate) const UNSET: u8 = 0xFF;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum HashFunction {
    Sha256,
    Sha384,
}

impl HashFunction {
    pub(crate) fn len(self) -> usize {
        match self {
            Self::Sha256 => 32,
            Self::Sha384 => 48,
        }
    }

    pub(super) fn block_len(self) -> usize {
        match self {
            Self::Sha256 => 64,
            Self::Sha384 => 128,
        }
    }

    pub(crate) fn zeros(self) -> &'static [u8] {
        &[0; MAX_HASH_LEN][..self.len()]
    }

    /// The hash of the empty string.
    pub(super) fn of_nothing(self) -> &'static [u8] {
        match self {
            Self::Sha256 => {
                b"\xe3\xb0\xc4\x42\x98\xfc\x1c\x14\x9a\xfb\xf4\xc8\x99\x6f\xb9\x24\
                  \x27\xae\x41\xe4\x64\x9b\x93\x4c\xa4\x95\x99\x1b\x78\x52\xb8\x55"
            }
            Self::Sha384 => {
                b"\x38\xb0\x60\xa7\x51\xac\x96\x38\x4c\xd9\x32\x7e\xb1\xb1\xe3\x6a\
                  \x21\xfd\xb7\x11\x14\xbe\x07\x43\x4c\x0c\xc7\xbf\x63\xf6\xe1\xda\
                  \x27\x4e\xde\xbf\xe7\x6f\x65\xfb\xd5\x1a\xd2\xf1\x48\x98\xb9\x5b"
            }
        }
    }

    /// `Derive-Secret(HKDF-Extract(0, 0), "derived", "")`, with which every full handshake starts.
    pub(super) fn salt_without_early_secret(self) -> &'static [u8] {
        match self {
            Self::Sha256 => {
                b"\x6f\x26\x15\xa1\x08\xc7\x02\xc5\x67\x8f\x54\xfc\x9d\xba\xb6\x97\
                  \x16\xc0\x76\x18\x9c\x48\x25\x0c\xeb\xea\xc3\x57\x6c\x36\x11\xba"
            }
            Self::Sha384 => {
                b"\x15\x91\xda\xc5\xcb\xbf\x03\x30\xa4\xa8\x4d\xe9\xc7\x53\x33\x0e\
                  \x92\xd0\x1f\x0a\x88\x21\x4b\x44\x64\x97\x2f\xd6\x68\x04\x9e\x93\
                  \xe5\x2f\x2b\x16\xfa\xd9\x22\xfd\xc0\x58\x44\x78\x42\x8f\x28\x2b"
            }
        }
    }
}

/// One hash length of secret bytes. They stay where they were made, however their owner moves, and
/// are wiped on drop.
#[derive(Clone)]
pub(crate) struct Secret {
    hash: HashFunction,
    bytes: Box<[u8; MAX_HASH_LEN]>,
}

impl Secret {
    pub(super) fn new(hash: HashFunction, fill: impl FnOnce(&mut [u8])) -> Self {
        let mut bytes = Box::new([UNSET; MAX_HASH_LEN]);
        fill(&mut bytes[..hash.len()]);
        Self { hash, bytes }
    }

    /// Reads a cipher suite, then a secret of its hash's length.
    pub(crate) fn load_with_suite(reader: &mut Reader<'_>) -> Result<(CipherSuite, Self), Error> {
        let suite = CipherSuite::from_code(reader.u16()?).ok_or_else(|| reader.malformed())?;
        let bytes = reader.bytes::<1>()?;
        reader.ensure(bytes.len() == suite.hash().len())?;
        Ok((
            suite,
            Self::new(suite.hash(), |out| out.copy_from_slice(bytes)),
        ))
    }

    /// Ends `stored` with what [`Self::load_with_suite`] reads.
    pub(crate) fn store_with_suite(&self, suite: CipherSuite, stored: &[u8]) -> Zeroizing<Vec<u8>> {
        // One allocation of the final size, so that growing leaves no copy of the secret behind.
        let (suite, len) = (suite.code().to_be_bytes(), [self.hash.len() as u8]);
        Zeroizing::new([stored, &suite, &len, self.as_bytes()].concat())
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.hash.len()]
    }

    pub(super) fn key(&self) -> PlainKey<'_> {
        PlainKey(self.hash, self.as_bytes())
    }
}

impl Drop for Secret {
    fn drop(&mut self) {
        wipe(&mut *self.bytes);
    }
}

/// `Zeroize` would write the bytes one by one.
pub(crate) fn wipe(bytes: &mut [u8]) {
    bytes.fill(0);
    zeroize::optimization_barrier(bytes);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::platform::crypto::digest;
    use crate::schedule::Hmac;

    #[test]
    fn the_constants_follow_from_their_formulas() {
        for hash in [HashFunction::Sha256, HashFunction::Sha384] {
            let empty = Secret::new(hash, |out| digest(hash, &[], out));
            assert_eq!(hash.of_nothing(), empty.as_bytes());
            let early = PlainKey(hash, hash.zeros()).mac(hash.zeros());
            let salt = early.key().derive("derived", hash.of_nothing());
            assert_eq!(hash.salt_without_early_secret(), salt.as_bytes());
        }
    }
}
