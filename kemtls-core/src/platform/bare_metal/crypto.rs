//! SHA-256 and AES-128-GCM, a device's only suite, from RustCrypto. Its AES has no tables.

use alloc::boxed::Box;
use alloc::vec::Vec;

use aes_gcm::{AeadInOut, Aes128Gcm, KeyInit};
use sha2::{Digest, Sha256};

use crate::CipherSuite;
use crate::schedule::HashFunction;

/// `out` has the hash's length.
pub(crate) fn digest(hash: HashFunction, input: &[u8], out: &mut [u8]) {
    let mut hasher = Hasher::new(hash);
    hasher.update(input);
    hasher.finish(out);
}

/// A running hash. It stays where it was made, and is wiped on drop.
#[derive(Clone)]
pub(crate) struct Hasher(Box<Sha256>);

impl Hasher {
    pub(crate) fn new(_: HashFunction) -> Self {
        Self(Box::default())
    }

    pub(crate) fn update(&mut self, input: &[u8]) {
        self.0.update(input);
    }

    /// `out` has the hash's length.
    pub(crate) fn finish(mut self, out: &mut [u8]) {
        self.0
            .finalize_into_reset(out.try_into().expect("the hash is SHA-256"));
    }
}

/// A device has no faster HMAC than the one that is built on its hash.
#[derive(Clone)]
pub(crate) struct QuickHmac(core::convert::Infallible);

impl QuickHmac {
    pub(crate) fn new(_: HashFunction, _: &[u8]) -> Option<Self> {
        None
    }

    pub(crate) fn finish(self, _: &[u8], _: &mut [u8]) {
        match self.0 {}
    }
}

/// A key of the AEAD, wiped on drop. Its user keeps the nonces unique.
pub(crate) struct AeadKey(Box<Aes128Gcm>);

impl AeadKey {
    pub(crate) fn new(_: CipherSuite, key: &[u8]) -> Option<Self> {
        Some(Self(Box::new(Aes128Gcm::new_from_slice(key).ok()?)))
    }

    /// Appends the encryption of `content` followed by `trailer`, and then the tag.
    pub(crate) fn seal(
        &self,
        nonce: [u8; 12],
        aad: &[u8],
        (content, trailer): (&[u8], &[u8]),
        out: &mut Vec<u8>,
    ) -> Option<()> {
        let start = out.len();
        out.extend_from_slice(content);
        out.extend_from_slice(trailer);
        let text = (&mut out[start..]).into();
        let tag = self.0.encrypt_inout_detached(&nonce.into(), aad, text);
        out.extend_from_slice(&tag.ok()?);
        Some(())
    }

    /// Decrypts in place, and returns all but the tag.
    pub(crate) fn open<'a>(
        &self,
        nonce: [u8; 12],
        aad: &[u8],
        sealed: &'a mut [u8],
    ) -> Option<&'a mut [u8]> {
        let (text, tag) = sealed.split_last_chunk_mut::<16>()?;
        self.0
            .decrypt_inout_detached(&nonce.into(), aad, (&mut *text).into(), (&*tag).into())
            .ok()?;
        Some(text)
    }
}
