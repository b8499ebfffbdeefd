//! What a model does in place of cryptography: a hash of public values, filled up to the size.
//!
//! A wrong key or a changed message still fails, so a broken handshake does not go unnoticed.

use aws_lc_rs::digest::{Context, SHA256};
use kem_suite::register::{self, KemSizes};
use kem_suite::{Entropy, Error, Security};

use super::pace::taking;
use super::{Kem, Signature};

/// Of a key or a ciphertext, only so many bytes matter.
const HEAD: usize = 32;
/// A certificate has at most 64 KiB.
const MOST_CERTIFIED: usize = 62_000;

fn head(bytes: &[u8]) -> [u8; HEAD] {
    std::array::from_fn(|index| bytes.get(index).copied().unwrap_or_default())
}

fn hash_into(out: &mut [u8], key: &[u8], data: &[u8]) {
    let mut hash = Context::new(&SHA256);
    hash.update(&head(key));
    hash.update(data);
    let hash = hash.finish();
    for chunk in out.chunks_mut(HEAD) {
        chunk.copy_from_slice(&hash.as_ref()[..chunk.len()]);
    }
}

impl register::Kem for Kem {
    fn sizes(&self) -> KemSizes {
        KemSizes {
            public_key: self.public_key,
            private_key: HEAD,
            ciphertext: self.ciphertext,
            secret: HEAD,
        }
    }

    fn security(&self) -> Security {
        Security::IndCca
    }

    fn generate(&self, _: &mut dyn Entropy, pk: &mut [u8], sk: &mut [u8]) -> Result<(), Error> {
        taking(self.keygen_us, || {
            fastrand::fill(pk);
            sk.copy_from_slice(&head(pk));
        });
        Ok(())
    }

    fn encapsulate(
        &self,
        public_key: &[u8],
        _: &mut dyn Entropy,
        ciphertext: &mut [u8],
        secret: &mut [u8],
    ) -> Result<(), Error> {
        taking(self.encaps_us, || {
            fastrand::fill(ciphertext);
            hash_into(secret, public_key, &head(ciphertext));
        });
        Ok(())
    }

    fn decapsulate(&self, key: &[u8], ciphertext: &[u8], secret: &mut [u8]) -> Result<(), Error> {
        taking(self.decaps_us, || hash_into(secret, key, &head(ciphertext)));
        Ok(())
    }
}

impl Signature {
    /// If not, a short stand-in is certified, and no scenario may send it.
    pub(crate) fn key_can_be_sent(&self) -> bool {
        self.public_key <= MOST_CERTIFIED
    }

    fn made_with(&self, key: &[u8], message: &[u8]) -> Vec<u8> {
        let mut signature = vec![0; self.signature];
        hash_into(&mut signature, key, message);
        signature
    }
}

impl register::Signature for Signature {
    fn public_key_len(&self) -> usize {
        if self.key_can_be_sent() {
            self.public_key
        } else {
            HEAD
        }
    }

    fn generate(&self) -> (Vec<u8>, Vec<u8>) {
        let mut public = vec![0; self.public_key_len()];
        fastrand::fill(&mut public);
        let private = head(&public).to_vec();
        (public, private)
    }

    fn sign(&self, private_key: &[u8], message: &[u8]) -> Vec<u8> {
        taking(self.sign_us, || self.made_with(private_key, message))
    }

    fn verify(&self, public_key: &[u8], message: &[u8], signature: &[u8]) -> bool {
        taking(self.verify_us, || {
            self.made_with(public_key, message) == signature
        })
    }
}
