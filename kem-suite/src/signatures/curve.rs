//! ECDSA and Ed25519.

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{EcdsaKeyPair, EcdsaSigningAlgorithm, Ed25519KeyPair, KeyPair};

use super::{Family, GENERATION_FAILED, SIGNING_FAILED, Signer};
use crate::entropy::draw;
use crate::private_key::{Loaded, StoredKey, check_private_len};
use crate::{Error, PrivateKeyParts, SystemEntropy};

const ED25519_SEED_LEN: usize = 32;

pub(crate) struct Ecdsa(pub(crate) &'static EcdsaSigningAlgorithm);

impl Ecdsa {
    fn load(key: EcdsaKeyPair) -> Result<Loaded<dyn Signer>, Error> {
        let der = key.private_key().as_der().map_err(|_| GENERATION_FAILED)?;
        Ok(Loaded {
            stored: StoredKey::whole(der.as_ref()),
            public: key.public_key().as_ref().to_vec(),
            key: Box::new(key),
        })
    }
}

impl Family for Ecdsa {
    fn generate(&self) -> Result<Loaded<dyn Signer>, Error> {
        Self::load(EcdsaKeyPair::generate(self.0).map_err(|_| GENERATION_FAILED)?)
    }

    fn import(&self, parts: PrivateKeyParts<'_>) -> Result<Loaded<dyn Signer>, Error> {
        let key = EcdsaKeyPair::from_private_key_der(self.0, parts.whole()?).map_err(|why| {
            Error::private_key(format_args!(
                "not a sound ECPrivateKey on this curve ({why})"
            ))
        })?;
        Self::load(key)
    }
}

impl Signer for EcdsaKeyPair {
    fn sign(&self, _: u16, message: &[u8]) -> Result<Vec<u8>, Error> {
        let signature = self
            .sign(&SystemRandom::new(), message)
            .map_err(|_| SIGNING_FAILED)?;
        Ok(signature.as_ref().to_vec())
    }
}

pub(crate) struct Ed25519;

impl Family for Ed25519 {
    fn generate(&self) -> Result<Loaded<dyn Signer>, Error> {
        self.import(PrivateKeyParts::Whole(&*draw::<ED25519_SEED_LEN>(
            &mut SystemEntropy,
        )?))
    }

    fn import(&self, parts: PrivateKeyParts<'_>) -> Result<Loaded<dyn Signer>, Error> {
        let seed = parts.whole()?;
        check_private_len("Ed25519 key", ED25519_SEED_LEN, seed)?;
        let key = Ed25519KeyPair::from_seed_unchecked(seed).map_err(Error::private_key)?;
        Ok(Loaded {
            stored: StoredKey::whole(seed),
            public: key.public_key().as_ref().to_vec(),
            key: Box::new(key),
        })
    }
}

impl Signer for Ed25519KeyPair {
    fn sign(&self, _: u16, message: &[u8]) -> Result<Vec<u8>, Error> {
        Ok(self
            .try_sign(message)
            .map_err(|_| SIGNING_FAILED)?
            .as_ref()
            .to_vec())
    }
}
