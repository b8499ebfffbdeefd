//! HKDF (RFC 5869) with TLS 1.3's labels (RFC 9846 section 7.1).

use std::sync::LazyLock;

use aws_lc_rs::digest;
use zeroize::{Zeroize, Zeroizing};

use super::hmac::HmacKey;
use crate::msgs::Reader;
use crate::{CipherSuite, Error};

const MAX_HASH_LEN: usize = 48;
const LABEL_PREFIX: &[u8] = b"tls13 ";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum HashFunction {
    Sha256,
    Sha384,
}

impl HashFunction {
    pub(crate) fn algorithm(self) -> &'static digest::Algorithm {
        match self {
            Self::Sha256 => &digest::SHA256,
            Self::Sha384 => &digest::SHA384,
        }
    }

    pub(crate) fn len(self) -> usize {
        match self {
            Self::Sha256 => digest::SHA256_OUTPUT_LEN,
            Self::Sha384 => digest::SHA384_OUTPUT_LEN,
        }
    }

    pub(crate) fn zeros(self) -> &'static [u8] {
        &[0; MAX_HASH_LEN][..self.len()]
    }

    /// The hash of the empty string.
    pub(crate) fn of_nothing(self) -> &'static [u8] {
        static HASHES: LazyLock<[digest::Digest; 2]> = LazyLock::new(|| {
            [HashFunction::Sha256, HashFunction::Sha384]
                .map(|hash| digest::digest(hash.algorithm(), &[]))
        });
        HASHES[self as usize].as_ref()
    }
}

/// One hash length of secret bytes, wiped on drop.
#[derive(Clone)]
pub(crate) struct Secret {
    bytes: [u8; MAX_HASH_LEN],
    len: u8,
}

impl Secret {
    fn zeroed(hash: HashFunction) -> Self {
        Self {
            bytes: [0; MAX_HASH_LEN],
            len: hash.len() as u8,
        }
    }

    /// Reads a cipher suite, then a secret of its hash's length.
    pub(crate) fn load_with_suite(reader: &mut Reader<'_>) -> Result<(CipherSuite, Self), Error> {
        let suite = CipherSuite::from_code(reader.u16()?).ok_or_else(|| reader.malformed())?;
        let bytes = reader.bytes::<1>()?;
        reader.ensure(bytes.len() == suite.hash().len())?;
        let mut secret = Self::zeroed(suite.hash());
        secret.bytes[..bytes.len()].copy_from_slice(bytes);
        Ok((suite, secret))
    }

    /// Ends `stored` with what [`Self::load_with_suite`] reads.
    pub(crate) fn store_with_suite(&self, suite: CipherSuite, stored: &[u8]) -> Zeroizing<Vec<u8>> {
        // One allocation of the final size, so that growing leaves no copy of the secret behind.
        let suite = suite.code().to_be_bytes();
        Zeroizing::new([stored, &suite, &[self.len], self.as_bytes()].concat())
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.bytes[..usize::from(self.len)]
    }
}

impl Drop for Secret {
    fn drop(&mut self) {
        // `Zeroize` would write the bytes one by one.
        self.bytes.fill(0);
        zeroize::optimization_barrier(&self.bytes);
    }
}

/// A secret set up as an HMAC key, so that each derivation from it costs two compressions.
pub(crate) struct Prk(HmacKey);

impl Prk {
    pub(crate) const MAX_LABEL_LEN: usize = 255 - LABEL_PREFIX.len();

    pub(crate) fn new(hash: HashFunction, secret: &[u8]) -> Self {
        Self(HmacKey::new(hash, secret))
    }

    pub(crate) fn hash(&self) -> HashFunction {
        self.0.hash()
    }

    /// With a salt as the key, this is `HKDF-Extract`.
    pub(crate) fn mac(&self, input: &[u8]) -> Secret {
        let mut secret = Secret::zeroed(self.hash());
        self.0.sign(input, &mut secret.bytes[..self.hash().len()]);
        secret
    }

    /// `HKDF-Expand-Label` to one hash length.
    pub(crate) fn derive(&self, label: &str, context: &[u8]) -> Secret {
        let mut secret = Secret::zeroed(self.hash());
        let out = &mut secret.bytes[..self.hash().len()];
        self.expand(label.as_bytes(), context, out);
        secret
    }

    /// `HKDF-Expand-Label`. The caller keeps the label, context and output within its limits.
    pub(crate) fn expand(&self, label: &[u8], context: &[u8], out: &mut [u8]) {
        debug_assert!(label.len() <= Self::MAX_LABEL_LEN && context.len() <= 255);
        debug_assert!(out.len() <= 255 * self.hash().len());
        // The HMAC's input: room for the previous block, then HkdfLabel, then a counter.
        let mut input = [0; MAX_HASH_LEN + 2 + 256 + 256 + 1];
        let hash_len = self.hash().len();
        let mut end = hash_len;
        for part in [
            &(out.len() as u16).to_be_bytes()[..],
            &[(LABEL_PREFIX.len() + label.len()) as u8],
            LABEL_PREFIX,
            label,
            &[context.len() as u8],
            context,
        ] {
            input[end..end + part.len()].copy_from_slice(part);
            end += part.len();
        }
        let mut block: Option<Secret> = None;
        for (chunk, counter) in out.chunks_mut(hash_len).zip(1..=u8::MAX) {
            input[end] = counter;
            let next = match &block {
                None => self.mac(&input[hash_len..=end]),
                Some(previous) => {
                    input[..hash_len].copy_from_slice(previous.as_bytes());
                    let next = self.mac(&input[..=end]);
                    input[..hash_len].zeroize();
                    next
                }
            };
            chunk.copy_from_slice(&next.as_bytes()[..chunk.len()]);
            block = Some(next);
        }
    }
}
