//! Streamlined NTRU Prime. A key file holds the specification's encoding of the private key.

use sntrup_batch::{ParameterSet, PrivateKey, PublicKey, SEED_LEN};

use super::{Encapsulate, Ephemeral, EphemeralKey, LongTerm, LongTermKey, PreparedKey};
use crate::entropy::{draw, draw_vec};
use crate::private_key::{Loaded, StoredKey};
use crate::{Entropy, Error, PrivateKeyParts};

/// Larger batches gain little, and keep a connection waiting for longer.
const BATCH: usize = 32;

pub(crate) struct Sntrup(pub(crate) ParameterSet);

impl Sntrup {
    fn kem(&self) -> sntrup_batch::Sntrup {
        sntrup_batch::Sntrup::new(self.0)
    }

    fn public_key(&self, bytes: &[u8]) -> Result<PublicKey, Error> {
        let key = self.kem().public_key_from_bytes(bytes);
        key.map_err(|_| Error::InvalidPublicKey("an sntrup coefficient is out of range"))
    }
}

impl Encapsulate for Sntrup {
    fn encapsulate(
        &self,
        public_key: &[u8],
        entropy: &mut dyn Entropy,
        ciphertext: &mut [u8],
        secret: &mut [u8],
    ) -> Result<(), Error> {
        PreparedKey::encapsulate(&self.public_key(public_key)?, entropy, ciphertext, secret)
    }
}

impl Ephemeral for Sntrup {
    fn generate(&self, entropy: &mut dyn Entropy) -> Result<Box<dyn EphemeralKey>, Error> {
        Ok(Box::new(self.kem().key_from_seed(&*draw(entropy)?)))
    }

    fn batch_size(&self) -> usize {
        BATCH
    }

    fn generate_batch(
        &self,
        count: usize,
        entropy: &mut dyn Entropy,
    ) -> Result<Vec<Box<dyn EphemeralKey>>, Error> {
        let seeds = draw_vec(entropy, count * SEED_LEN)?;
        let keys = self.kem().keys_from_seeds(seeds.as_chunks().0);
        Ok(keys.into_iter().map(|key| Box::new(key) as _).collect())
    }

    fn check_share(&self, public_key: &[u8]) -> Result<(), Error> {
        self.check_public_key(public_key)
    }
}

impl LongTerm for Sntrup {
    fn generate(&self, entropy: &mut dyn Entropy) -> Result<Loaded<dyn LongTermKey>, Error> {
        Ok(load(self.kem().key_from_seed(&*draw(entropy)?)))
    }

    fn import(&self, parts: PrivateKeyParts<'_>) -> Result<Loaded<dyn LongTermKey>, Error> {
        let key = self
            .kem()
            .private_key_from_bytes(parts.whole()?)
            .map_err(Error::private_key)?;
        key.check().map_err(Error::private_key)?;
        Ok(load(key))
    }

    fn check_public_key(&self, public_key: &[u8]) -> Result<(), Error> {
        self.public_key(public_key).map(drop)
    }

    fn prepare(&self, public_key: &[u8]) -> Option<Box<dyn PreparedKey>> {
        Some(Box::new(self.public_key(public_key).ok()?))
    }
}

fn load(key: PrivateKey) -> Loaded<dyn LongTermKey> {
    Loaded {
        stored: StoredKey::whole(key.as_bytes()),
        public: key.public_key().as_bytes().to_vec(),
        key: Box::new(key),
    }
}

impl PreparedKey for PublicKey {
    fn encapsulate(
        &self,
        entropy: &mut dyn Entropy,
        ciphertext: &mut [u8],
        secret: &mut [u8],
    ) -> Result<(), Error> {
        let (sent, shared) = self.encapsulate(&*draw(entropy)?);
        ciphertext.copy_from_slice(&sent);
        secret.copy_from_slice(shared.as_bytes());
        Ok(())
    }
}

impl LongTermKey for PrivateKey {
    fn decapsulate(&self, ciphertext: &[u8], secret: &mut [u8]) -> Result<(), Error> {
        let shared = self
            .decapsulate(ciphertext)
            .map_err(|_| Error::Internal("sntrup"))?;
        secret.copy_from_slice(shared.as_bytes());
        Ok(())
    }
}

impl EphemeralKey for PrivateKey {
    fn public_key(&self) -> &[u8] {
        self.public_key().as_bytes()
    }

    fn decapsulate(self: Box<Self>, ciphertext: &[u8], secret: &mut [u8]) -> Result<(), Error> {
        LongTermKey::decapsulate(&*self, ciphertext, secret)
    }

    fn reusable(&self) -> Option<&dyn LongTermKey> {
        Some(self)
    }
}
