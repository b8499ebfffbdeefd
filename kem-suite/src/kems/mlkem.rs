//! ML-KEM, and the IND-1-CCA KEMs on its encryption scheme.

use std::marker::PhantomData;

use mlkem_avx512::ind1cca::{self, Ch, OneTimeKey, Rh, Transform};
use mlkem_avx512::{
    BATCH, DecapsulationKey, EncapsulationKey, MlKem512, MlKem768, MlKem1024, ParameterSet,
    PreparedDecapsulationKey, PreparedEncapsulationKey,
};

use super::{
    Encapsulate, Ephemeral, EphemeralKey, LongTerm, LongTermKey, PreparedKey, deliver, peer_error,
    spare,
};
use crate::backend::chosen_backend;
use crate::entropy::{draw, with_seeds};
use crate::private_key::{Loaded, SecretBytes, StoredKey, check_private_len};
use crate::{Entropy, Error, PrivateKeyParts};

pub(crate) const ML_KEM_512: MlKem<MlKem512> = MlKem(PhantomData);
pub(crate) const ML_KEM_768: MlKem<MlKem768> = MlKem(PhantomData);
pub(crate) const ML_KEM_1024: MlKem<MlKem1024> = MlKem(PhantomData);
pub(crate) const RH_512: OneTime<MlKem512, Rh> = OneTime(PhantomData);
pub(crate) const RH_768: OneTime<MlKem768, Rh> = OneTime(PhantomData);
pub(crate) const RH_1024: OneTime<MlKem1024, Rh> = OneTime(PhantomData);
pub(crate) const CH_512: OneTime<MlKem512, Ch> = OneTime(PhantomData);
pub(crate) const CH_768: OneTime<MlKem768, Ch> = OneTime(PhantomData);
pub(crate) const CH_1024: OneTime<MlKem1024, Ch> = OneTime(PhantomData);

pub(crate) const SEED_LEN: usize = 64;

pub(crate) struct MlKem<P>(PhantomData<P>);

impl<P: ParameterSet> Encapsulate for MlKem<P> {
    fn encapsulate(
        &self,
        public_key: &[u8],
        entropy: &mut dyn Entropy,
        ciphertext: &mut [u8],
        secret: &mut [u8],
    ) -> Result<(), Error> {
        let made = mlkem_avx512::encapsulate::<P>(chosen_backend()?, public_key, &*draw(entropy)?);
        let (sent, shared) = made.as_ref().map_err(peer_error)?;
        ciphertext.copy_from_slice(sent.as_ref());
        secret.copy_from_slice(shared.as_bytes());
        Ok(())
    }
}

impl<P: ParameterSet> LongTerm for MlKem<P> {
    fn generate(&self, entropy: &mut dyn Entropy) -> Result<Loaded<dyn LongTermKey>, Error> {
        self.import(PrivateKeyParts::Seed(&*draw::<SEED_LEN>(entropy)?))
    }

    fn import(&self, parts: PrivateKeyParts<'_>) -> Result<Loaded<dyn LongTermKey>, Error> {
        let backend = chosen_backend()?;
        let key = match parts {
            PrivateKeyParts::Seed(seed) | PrivateKeyParts::Both { seed, .. } => {
                check_private_len("ML-KEM seed", SEED_LEN, seed)?;
                DecapsulationKey::<P>::from_seed(backend, &seed.as_chunks().0[0])
            }
            PrivateKeyParts::Expanded(expanded) => {
                DecapsulationKey::from_expanded(backend, expanded).map_err(Error::private_key)?
            }
            PrivateKeyParts::Whole(_) => return Err(PrivateKeyParts::not_seed_or_expanded()),
        };
        Ok(Loaded {
            stored: StoredKey::expandable(parts, key.as_expanded().to_vec().into())?,
            public: key.encapsulation_key().as_bytes().to_vec(),
            key: Box::new(key.prepare()),
        })
    }

    fn check_public_key(&self, public_key: &[u8]) -> Result<(), Error> {
        let key = EncapsulationKey::<P>::from_bytes(chosen_backend()?, public_key);
        key.as_ref().map(|_| ()).map_err(peer_error)
    }

    fn prepare(&self, public_key: &[u8]) -> Option<Box<dyn PreparedKey>> {
        let key = EncapsulationKey::<P>::from_bytes(chosen_backend().ok()?, public_key).ok()?;
        Some(Box::new(key.prepare()))
    }
}

impl<P: ParameterSet> LongTermKey for PreparedDecapsulationKey<P> {
    fn decapsulate(&self, ciphertext: &[u8], secret: &mut [u8]) -> Result<(), Error> {
        deliver(&self.decapsulate(ciphertext), secret)
    }
}

impl<P: ParameterSet> PreparedKey for PreparedEncapsulationKey<P> {
    fn encapsulate(
        &self,
        entropy: &mut dyn Entropy,
        ciphertext: &mut [u8],
        secret: &mut [u8],
    ) -> Result<(), Error> {
        let (sent, shared) = &self.encapsulate(&*draw(entropy)?);
        ciphertext.copy_from_slice(sent.as_ref());
        secret.copy_from_slice(shared.as_bytes());
        Ok(())
    }
}

/// An IND-1-CCA KEM. It is not [`LongTerm`], so no row can certify it.
pub(crate) struct OneTime<P, T>(PhantomData<(P, T)>);

impl<P: ParameterSet, T: Transform> Encapsulate for OneTime<P, T> {
    fn encapsulate(
        &self,
        public_key: &[u8],
        entropy: &mut dyn Entropy,
        ciphertext: &mut [u8],
        secret: &mut [u8],
    ) -> Result<(), Error> {
        let made = ind1cca::encapsulate::<P, T>(chosen_backend()?, public_key, &*draw(entropy)?);
        let (sent, shared) = made.as_ref().map_err(peer_error)?;
        ciphertext.copy_from_slice(sent.as_ref());
        secret.copy_from_slice(shared.as_bytes());
        Ok(())
    }
}

/// Makes `$kem` a KEM for groups, with keys of type `$key`. Each key lies in a boxed `Option`, so
/// that it can be built and wiped in place; it is `Some` until it decapsulates.
macro_rules! ephemeral {
    (<$($parameter:ident: $bound:ident),+> $kem:ty, $key:ty { $($key_method:item)* }) => {
        impl<$($parameter: $bound),+> Ephemeral for $kem {
            fn generate(&self, entropy: &mut dyn Entropy) -> Result<Box<dyn EphemeralKey>, Error> {
                let mut slot = spare::take();
                *slot = Some(<$key>::from_seed(chosen_backend()?, &*draw(entropy)?));
                Ok(slot)
            }

            fn batch_size(&self) -> usize {
                BATCH
            }

            fn generate_batch(
                &self,
                count: usize,
                entropy: &mut dyn Entropy,
            ) -> Result<Vec<Box<dyn EphemeralKey>>, Error> {
                if count < BATCH {
                    return Ok(Vec::new());
                }
                let backend = chosen_backend()?;
                let mut boxes: [_; BATCH] = std::array::from_fn(|_| spare::take());
                let slots = boxes.each_mut().map(|slot| &mut **slot);
                with_seeds(entropy, |seeds| <$key>::from_seeds_in_place(slots, backend, seeds))?;
                Ok(boxes.map(|key| key as _).into())
            }

            fn check_share(&self, public_key: &[u8]) -> Result<(), Error> {
                MlKem::<P>(PhantomData).check_public_key(public_key)
            }
        }

        impl<$($parameter: $bound),+> EphemeralKey for Option<$key> {
            fn public_key(&self) -> &[u8] {
                self.as_ref().map_or(&[], |key| key.encapsulation_key())
            }

            fn decapsulate(
                mut self: Box<Self>,
                ciphertext: &[u8],
                secret: &mut [u8],
            ) -> Result<(), Error> {
                let result = deliver(&<$key>::decapsulate_in_place(&mut self, ciphertext), secret);
                spare::keep(self);
                result
            }

            $($key_method)*
        }
    };
}

ephemeral!(<P: ParameterSet> MlKem<P>, mlkem_avx512::EphemeralKey<P> {
    fn reusable(&self) -> Option<&dyn LongTermKey> {
        Some(self.as_ref()?)
    }

    fn seed(&self) -> Option<&[u8]> {
        Some(self.as_ref()?.seed())
    }

    fn export(&self) -> Option<SecretBytes> {
        let key = DecapsulationKey::<P>::from_seed(chosen_backend().ok()?, self.as_ref()?.seed());
        Some(key.as_expanded().to_vec().into())
    }
});
ephemeral!(<P: ParameterSet, T: Transform> OneTime<P, T>, OneTimeKey<P, T> {});

impl<P: ParameterSet> LongTermKey for mlkem_avx512::EphemeralKey<P> {
    fn decapsulate(&self, ciphertext: &[u8], secret: &mut [u8]) -> Result<(), Error> {
        deliver(&self.recover(ciphertext), secret)
    }
}
