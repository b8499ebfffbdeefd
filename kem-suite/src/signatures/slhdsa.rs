//! SLH-DSA (FIPS 205): pure, hedged, with an empty context.

use std::marker::PhantomData;

use slh_dsa::{ParameterSet, Signature, SigningKey, VerifyingKey};
use zeroize::Zeroize;

use super::{Family, SIGNING_FAILED, Signer};
use crate::entropy::draw_vec;
use crate::private_key::{Loaded, StoredKey, check_private_len};
use crate::{Error, PrivateKeyParts, SystemEntropy};

/// A private key is `SK.seed`, `SK.prf`, `PK.seed` and `PK.root`, of `n` bytes each.
pub(crate) struct SlhDsa<P> {
    n: usize,
    parameters: PhantomData<fn() -> P>,
}

impl<P: ParameterSet + 'static> SlhDsa<P>
where
    SigningKey<P>: Send + Sync,
{
    pub(crate) const fn new(n: usize) -> Self {
        Self {
            n,
            parameters: PhantomData,
        }
    }

    pub(crate) fn verify(public_key: &[u8], message: &[u8], signature: &[u8]) -> bool {
        match (
            VerifyingKey::<P>::try_from(public_key),
            Signature::try_from(signature),
        ) {
            (Ok(key), Ok(signature)) => key
                .try_verify_with_context(message, &[], &signature)
                .is_ok(),
            _ => false,
        }
    }

    /// Computes the root from the three seeds that `seeds` starts with.
    fn expand(&self, seeds: &[u8]) -> Loaded<dyn Signer> {
        let seed = |index: usize| &seeds[index * self.n..][..self.n];
        let key = SigningKey::<P>::slh_keygen_internal(seed(0), seed(1), seed(2));
        let mut bytes = key.to_bytes();
        let (stored, public) = (StoredKey::whole(&bytes), bytes[2 * self.n..].to_vec());
        bytes.as_mut_slice().zeroize();
        Loaded {
            stored,
            public,
            key: Box::new(Key { key, n: self.n }),
        }
    }
}

impl<P: ParameterSet + 'static> Family for SlhDsa<P>
where
    SigningKey<P>: Send + Sync,
{
    fn generate(&self) -> Result<Loaded<dyn Signer>, Error> {
        Ok(self.expand(&draw_vec(&mut SystemEntropy, 3 * self.n)?))
    }

    fn import(&self, parts: PrivateKeyParts<'_>) -> Result<Loaded<dyn Signer>, Error> {
        let bytes = parts.whole()?;
        check_private_len("SLH-DSA key", 4 * self.n, bytes)?;
        let loaded = self.expand(bytes);
        if !bytes.ends_with(&loaded.public) {
            return Err(Error::mismatched_key());
        }
        Ok(loaded)
    }
}

struct Key<P: ParameterSet> {
    key: SigningKey<P>,
    n: usize,
}

impl<P: ParameterSet> Signer for Key<P>
where
    SigningKey<P>: Send + Sync,
{
    fn sign(&self, _: u16, message: &[u8]) -> Result<Vec<u8>, Error> {
        let hedge = draw_vec(&mut SystemEntropy, self.n)?;
        let signature = self.key.try_sign_with_context(message, &[], Some(&hedge));
        Ok(signature.map_err(|_| SIGNING_FAILED)?.to_vec())
    }
}
