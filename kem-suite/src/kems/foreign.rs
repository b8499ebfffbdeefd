//! Runs a [`Kem`], whose keys are plain bytes, behind the table's traits.

use zeroize::Zeroizing;

use super::{Encapsulate, Ephemeral, EphemeralKey, LongTerm, LongTermKey};
use crate::private_key::{Loaded, SecretBytes, StoredKey, check_private_len};
use crate::register::Kem;
use crate::{Entropy, Error, PrivateKeyParts};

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
}

struct PrivateKey {
    kem: &'static dyn Kem,
    bytes: SecretBytes,
}

impl LongTermKey for PrivateKey {
    fn decapsulate(&self, ciphertext: &[u8], secret: &mut [u8]) -> Result<(), Error> {
        self.kem.decapsulate(&self.bytes, ciphertext, secret)
    }
}
