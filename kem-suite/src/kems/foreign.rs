//! Runs a [`Kem`], whose keys are plain bytes, behind the table's traits.

use zeroize::Zeroizing;

use super::{Encapsulate, Ephemeral, EphemeralKey, LongTerm, LongTermKey, Sizes};
use crate::private_key::{Loaded, SecretBytes, StoredKey, check_private_len};
use crate::{Entropy, Error, PrivateKeyParts, Security};

/// A post-quantum KEM whose keys are byte strings of fixed lengths.
///
/// Every slice has exactly the length that [`sizes`](Self::sizes) gives, and the caller wipes
/// private keys and secrets. Public keys and ciphertexts come from the network: refuse a bad one
/// with [`Error::InvalidPublicKey`] or [`Error::InvalidCiphertext`], and never panic.
pub trait Kem: Send + Sync {
    /// The lengths of the KEM's objects, which never change.
    fn sizes(&self) -> KemSizes;

    /// The security notion. Only [`Security::IndCca`] can authenticate.
    fn security(&self) -> Security;

    /// Makes a key pair.
    fn generate(
        &self,
        entropy: &mut dyn Entropy,
        public_key: &mut [u8],
        private_key: &mut [u8],
    ) -> Result<(), Error>;

    /// Makes a ciphertext and its secret for a key that passed
    /// [`check_public_key`](Self::check_public_key).
    fn encapsulate(
        &self,
        public_key: &[u8],
        entropy: &mut dyn Entropy,
        ciphertext: &mut [u8],
        secret: &mut [u8],
    ) -> Result<(), Error>;

    /// Recovers the secret from a ciphertext.
    fn decapsulate(
        &self,
        private_key: &[u8],
        ciphertext: &[u8],
        secret: &mut [u8],
    ) -> Result<(), Error>;

    /// The input check on a peer's key. By default every string of the right length is a key.
    fn check_public_key(&self, public_key: &[u8]) -> Result<(), Error> {
        let _ = public_key;
        Ok(())
    }

    /// The most keys that are worth making at once. Above 1, the key pool serves the KEM.
    fn batch_size(&self) -> usize {
        1
    }

    /// Makes up to [`batch_size`](Self::batch_size) independent key pairs, laid end to end in the
    /// two buffers.
    fn generate_batch(
        &self,
        entropy: &mut dyn Entropy,
        public_keys: &mut [u8],
        private_keys: &mut [u8],
    ) -> Result<(), Error> {
        let sizes = self.sizes();
        public_keys
            .chunks_mut(sizes.public_key)
            .zip(private_keys.chunks_mut(sizes.private_key))
            .try_for_each(|(public, private)| self.generate(entropy, public, private))
    }
}

/// The lengths of a KEM's objects, in bytes.
///
/// It will get no further fields. What else a KEM may have to state will be a provided method of [`Kem`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KemSizes {
    /// A public key; at most 60,000 in a group.
    pub public_key: usize,
    /// A private key.
    pub private_key: usize,
    /// A ciphertext; at most 60,000.
    pub ciphertext: usize,
    /// A shared secret; from 16 to 64.
    pub secret: usize,
}

impl KemSizes {
    pub(crate) const fn public(self) -> Sizes {
        Sizes {
            public_key: self.public_key,
            ciphertext: self.ciphertext,
            secret: self.secret,
        }
    }
}

pub(crate) struct Foreign(pub(crate) &'static dyn Kem);

impl Foreign {
    fn key_pair(&self, entropy: &mut dyn Entropy) -> Result<KeyPair, Error> {
        let sizes = self.0.sizes();
        let mut public = vec![0; sizes.public_key];
        let mut private = Zeroizing::new(vec![0; sizes.private_key]);
        self.0.generate(entropy, &mut public, &mut private)?;
        Ok(KeyPair {
            private: PrivateKey {
                kem: self.0,
                bytes: private,
            },
            public,
        })
    }

    fn copy_pair(&self, public: &[u8], private: &[u8]) -> KeyPair {
        KeyPair {
            private: PrivateKey {
                kem: self.0,
                bytes: private.to_vec().into(),
            },
            public: public.to_vec(),
        }
    }
}

impl Encapsulate for Foreign {
    fn encapsulate(
        &self,
        public_key: &[u8],
        entropy: &mut dyn Entropy,
        ciphertext: &mut [u8],
        secret: &mut [u8],
    ) -> Result<(), Error> {
        self.0.check_public_key(public_key)?;
        secret.fill(0);
        self.0.encapsulate(public_key, entropy, ciphertext, secret)
    }
}

impl Ephemeral for Foreign {
    fn generate(&self, entropy: &mut dyn Entropy) -> Result<Box<dyn EphemeralKey>, Error> {
        Ok(Box::new(self.key_pair(entropy)?))
    }

    fn batch_size(&self) -> usize {
        self.0.batch_size().max(1)
    }

    fn generate_batch(
        &self,
        count: usize,
        entropy: &mut dyn Entropy,
    ) -> Result<Vec<Box<dyn EphemeralKey>>, Error> {
        let sizes = self.0.sizes();
        let mut public = vec![0; count * sizes.public_key];
        let mut private = Zeroizing::new(vec![0; count * sizes.private_key]);
        self.0.generate_batch(entropy, &mut public, &mut private)?;
        let pairs = public
            .chunks(sizes.public_key)
            .zip(private.chunks(sizes.private_key));
        Ok(pairs
            .map(|(public, private)| Box::new(self.copy_pair(public, private)) as _)
            .collect())
    }

    fn check_share(&self, public_key: &[u8]) -> Result<(), Error> {
        self.0.check_public_key(public_key)
    }
}

/// A key file holds the private key and then the public one, since a KEM need not be able to
/// derive the second from the first.
impl LongTerm for Foreign {
    fn generate(&self, entropy: &mut dyn Entropy) -> Result<Loaded<dyn LongTermKey>, Error> {
        Ok(self.key_pair(entropy)?.into_loaded())
    }

    fn import(&self, parts: PrivateKeyParts<'_>) -> Result<Loaded<dyn LongTermKey>, Error> {
        let (bytes, sizes) = (parts.whole()?, self.0.sizes());
        check_private_len("key pair", sizes.private_key + sizes.public_key, bytes)?;
        let (private, public) = bytes.split_at(sizes.private_key);
        Ok(self.copy_pair(public, private).into_loaded())
    }

    fn check_public_key(&self, public_key: &[u8]) -> Result<(), Error> {
        self.0.check_public_key(public_key)
    }
}

struct KeyPair {
    private: PrivateKey,
    public: Vec<u8>,
}

impl KeyPair {
    fn into_loaded(self) -> Loaded<dyn LongTermKey> {
        let stored = StoredKey::Whole([&self.private.bytes[..], &self.public].concat().into());
        Loaded {
            key: Box::new(self.private),
            public: self.public,
            stored,
        }
    }
}

impl EphemeralKey for KeyPair {
    fn public_key(&self) -> &[u8] {
        &self.public
    }

    fn decapsulate(self: Box<Self>, ciphertext: &[u8], secret: &mut [u8]) -> Result<(), Error> {
        self.private.decapsulate(ciphertext, secret)
    }

    fn reusable(&self) -> Option<&dyn LongTermKey> {
        Some(&self.private)
    }
}

struct PrivateKey {
    kem: &'static dyn Kem,
    bytes: SecretBytes,
}

impl LongTermKey for PrivateKey {
    fn decapsulate(&self, ciphertext: &[u8], secret: &mut [u8]) -> Result<(), Error> {
        secret.fill(0);
        self.kem.decapsulate(&self.bytes, ciphertext, secret)
    }
}
