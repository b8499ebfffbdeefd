//! ML-DSA (FIPS 204): pure, with an empty context.

use aws_lc_rs::encoding::AsRawBytes;
use aws_lc_rs::signature::{KeyPair, PqdsaKeyPair, PqdsaSigningAlgorithm};

use super::{Family, GENERATION_FAILED, SIGNING_FAILED, Signer};
use crate::entropy::draw;
use crate::private_key::{Loaded, StoredKey, check_private_len};
use crate::{Error, PrivateKeyParts, SystemEntropy};

const SEED_LEN: usize = 32;

pub(crate) struct MlDsa {
    pub(crate) algorithm: &'static PqdsaSigningAlgorithm,
    pub(crate) expanded_len: usize,
}

impl Family for MlDsa {
    fn generate(&self) -> Result<Loaded<dyn Signer>, Error> {
        self.import(PrivateKeyParts::Seed(&*draw::<SEED_LEN>(
            &mut SystemEntropy,
        )?))
    }

    fn import(&self, parts: PrivateKeyParts<'_>) -> Result<Loaded<dyn Signer>, Error> {
        let key = match parts {
            PrivateKeyParts::Seed(seed) | PrivateKeyParts::Both { seed, .. } => {
                check_private_len("ML-DSA seed", SEED_LEN, seed)?;
                PqdsaKeyPair::from_seed(self.algorithm, seed).map_err(|_| GENERATION_FAILED)?
            }
            PrivateKeyParts::Expanded(expanded) => {
                check_private_len("expanded ML-DSA key", self.expanded_len, expanded)?;
                // AWS-LC derives the public key, and compares `t0` and `tr` with what it gives.
                PqdsaKeyPair::from_raw_private_key(self.algorithm, expanded)
                    .map_err(|_| Error::mismatched_key())?
            }
            PrivateKeyParts::Whole(_) => return Err(PrivateKeyParts::not_seed_or_expanded()),
        };
        let expanded = key
            .private_key()
            .as_raw_bytes()
            .map_err(|_| GENERATION_FAILED)?;
        Ok(Loaded {
            stored: StoredKey::expandable(parts, expanded.as_ref().to_vec().into())?,
            public: key.public_key().as_ref().to_vec(),
            key: Box::new(key),
        })
    }
}

impl Signer for PqdsaKeyPair {
    fn sign(&self, _: u16, message: &[u8]) -> Result<Vec<u8>, Error> {
        let mut signature = vec![0; self.algorithm().signature_len()];
        self.sign(message, &mut signature)
            .map_err(|_| SIGNING_FAILED)?;
        Ok(signature)
    }
}
