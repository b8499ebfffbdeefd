//! The calls into liboqs, which draws its own randomness.

use std::thread;

use zeroize::Zeroizing;

use crate::kems::foreign::{Kem, KemSizes};
use crate::{Entropy, Error, Security};

/// Classic McEliece's key generation keeps a matrix larger than its public key on the stack,
/// which overflows an ordinary thread's. Such keys are made on a thread of their own.
const LARGE_KEY_LEN: usize = 100_000;
const LARGE_STACK: usize = 32 << 20;

pub(crate) struct Liboqs {
    pub(crate) name: &'static str,
    pub(crate) algorithm: oqs::kem::Algorithm,
    pub(crate) security: Security,
    pub(crate) sizes: KemSizes,
}

impl Kem for Liboqs {
    fn sizes(&self) -> KemSizes {
        self.sizes
    }

    fn security(&self) -> Security {
        self.security
    }

    fn generate(
        &self,
        _: &mut dyn Entropy,
        public_key: &mut [u8],
        private_key: &mut [u8],
    ) -> Result<(), Error> {
        let kem = self.open()?;
        let pair = if public_key.len() < LARGE_KEY_LEN {
            kem.keypair().ok()
        } else {
            thread::scope(|scope| {
                let worker = thread::Builder::new()
                    .stack_size(LARGE_STACK)
                    .spawn_scoped(scope, || kem.keypair());
                worker.ok()?.join().ok()?.ok()
            })
        };
        let (public, private) = pair.ok_or(Error::Internal(self.name))?;
        public_key.copy_from_slice(public.as_ref());
        private_key.copy_from_slice(&Zeroizing::new(private.into_vec()));
        Ok(())
    }

    fn encapsulate(
        &self,
        public_key: &[u8],
        _: &mut dyn Entropy,
        ciphertext: &mut [u8],
        secret: &mut [u8],
    ) -> Result<(), Error> {
        let kem = self.open()?;
        let (sent, shared) = kem
            .public_key_from_bytes(public_key)
            .and_then(|key| kem.encapsulate(key).ok())
            .ok_or(Error::InvalidPublicKey("liboqs refuses it"))?;
        ciphertext.copy_from_slice(sent.as_ref());
        secret.copy_from_slice(&Zeroizing::new(shared.into_vec()));
        Ok(())
    }

    fn decapsulate(
        &self,
        private_key: &[u8],
        ciphertext: &[u8],
        secret: &mut [u8],
    ) -> Result<(), Error> {
        let kem = self.open()?;
        let key = kem
            .secret_key_from_bytes(private_key)
            .ok_or(Error::Internal(self.name))?;
        let shared = kem
            .ciphertext_from_bytes(ciphertext)
            .and_then(|ciphertext| kem.decapsulate(key, ciphertext).ok())
            .ok_or(Error::InvalidCiphertext("liboqs refuses it"))?;
        secret.copy_from_slice(&Zeroizing::new(shared.into_vec()));
        Ok(())
    }
}

impl Liboqs {
    /// The liboqs that was linked may be the system's, so its sizes are checked against the table.
    fn open(&self) -> Result<oqs::kem::Kem, Error> {
        oqs::init();
        oqs::kem::Kem::new(self.algorithm)
            .ok()
            .filter(|kem| {
                kem.length_public_key() == self.sizes.public_key
                    && kem.length_secret_key() == self.sizes.private_key
                    && kem.length_ciphertext() == self.sizes.ciphertext
                    && kem.length_shared_secret() == self.sizes.secret
            })
            .ok_or(Error::Internal(self.name))
    }
}
