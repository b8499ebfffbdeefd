//! SHA-2 and the AEADs, from aws-lc, which has assembly for CPUs with and without SHA extensions.
//!
//! It keeps hash states and keys in memory of its own, which it wipes as it frees it.

use alloc::vec::Vec;

use aws_lc_rs::aead::{self, Aad, LessSafeKey, Nonce, UnboundKey};
use aws_lc_rs::digest;
use hmac::KeyInit;
use hmac::block_api::HmacCore;
use hmac::digest::block_api::{Buffer, FixedOutputCore, UpdateCore};
use sha2::Sha256;

use crate::CipherSuite;
use crate::schedule::HashFunction;

fn algorithm(hash: HashFunction) -> &'static digest::Algorithm {
    match hash {
        HashFunction::Sha256 => &digest::SHA256,
        HashFunction::Sha384 => &digest::SHA384,
    }
}

/// `out` has the hash's length.
pub(crate) fn digest(hash: HashFunction, input: &[u8], out: &mut [u8]) {
    out.copy_from_slice(digest::digest(algorithm(hash), input).as_ref());
}

/// A running hash, wiped on drop.
#[derive(Clone)]
pub(crate) struct Hasher(digest::Context);

impl Hasher {
    pub(crate) fn new(hash: HashFunction) -> Self {
        Self(digest::Context::new(algorithm(hash)))
    }

    pub(crate) fn update(&mut self, input: &[u8]) {
        self.0.update(input);
    }

    /// `out` has the hash's length.
    pub(crate) fn finish(self, out: &mut [u8]) {
        out.copy_from_slice(self.0.finish().as_ref());
    }
}

/// An HMAC key for a CPU with SHA extensions, on which aws-lc's set-up for each short hash would cost
/// a tenth of a server's time. It is wiped on drop.
#[derive(Clone)]
pub(crate) struct QuickHmac(HmacCore<Sha256>);

impl QuickHmac {
    pub(crate) fn new(hash: HashFunction, key: &[u8]) -> Option<Self> {
        let is_quick = hash == HashFunction::Sha256 && kem_suite::has_sha_extensions();
        is_quick.then(|| Self(HmacCore::new_from_slice(key).expect("any length will do")))
    }

    /// `tag` has the hash's length.
    pub(crate) fn finish(mut self, input: &[u8], tag: &mut [u8]) {
        let mut buffer = Buffer::<HmacCore<Sha256>>::default();
        buffer.digest_blocks(input, |blocks| self.0.update_blocks(blocks));
        self.0
            .finalize_fixed_core(&mut buffer, tag.try_into().expect("the hash is SHA-256"));
    }
}

/// A key of a suite's AEAD, wiped on drop. Its user keeps the nonces unique.
pub(crate) struct AeadKey(LessSafeKey);

impl AeadKey {
    pub(crate) fn new(suite: CipherSuite, key: &[u8]) -> Option<Self> {
        let algorithm = match suite {
            CipherSuite::Aes128GcmSha256 => &aead::AES_128_GCM,
            CipherSuite::Aes256GcmSha384 => &aead::AES_256_GCM,
            CipherSuite::ChaCha20Poly1305Sha256 => &aead::CHACHA20_POLY1305,
        };
        Some(Self(LessSafeKey::new(
            UnboundKey::new(algorithm, key).ok()?,
        )))
    }

    /// Appends the encryption of `content` followed by `trailer`, and then the tag.
    pub(crate) fn seal(
        &self,
        nonce: [u8; 12],
        aad: &[u8],
        (content, trailer): (&[u8], &[u8]),
        out: &mut Vec<u8>,
    ) -> Option<()> {
        let (nonce, aad) = (Nonce::assume_unique_for_key(nonce), Aad::from(aad));
        self.0
            .seal_out_of_place_append(nonce, aad, content, trailer, out)
            .ok()
    }

    /// Decrypts in place, and returns all but the tag. After a failure, `sealed` is destroyed.
    pub(crate) fn open<'a>(
        &self,
        nonce: [u8; 12],
        aad: &[u8],
        sealed: &'a mut [u8],
    ) -> Option<&'a mut [u8]> {
        let nonce = Nonce::assume_unique_for_key(nonce);
        self.0.open_in_place(nonce, Aad::from(aad), sealed).ok()
    }
}
