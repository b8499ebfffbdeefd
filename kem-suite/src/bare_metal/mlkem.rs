//! ML-KEM by `mlkem_avx512::small_stack`. A private key is its expanded bytes, on the heap.

use alloc::boxed::Box;
use alloc::vec;
use core::marker::PhantomData;

use mlkem_avx512::{MlKem512, MlKem768, MlKem1024, ParameterSet, small_stack};

use crate::entropy::draw;
use crate::kems::{
    Encapsulate, Ephemeral, EphemeralKey, LongTerm, LongTermKey, deliver, peer_error,
};
use crate::private_key::{Loaded, SecretBytes, StoredKey};
use crate::{Entropy, Error, PrivateKeyParts};

pub(crate) const ML_KEM_512: MlKem<MlKem512> = MlKem(PhantomData);
pub(crate) const ML_KEM_768: MlKem<MlKem768> = MlKem(PhantomData);
pub(crate) const ML_KEM_1024: MlKem<MlKem1024> = MlKem(PhantomData);

pub(crate) struct MlKem<P>(PhantomData<P>);

impl<P: ParameterSet> Encapsulate for MlKem<P> {
    fn encapsulate(
        &self,
        public_key: &[u8],
        entropy: &mut dyn Entropy,
        ciphertext: &mut [u8],
        secret: &mut [u8],
    ) -> Result<(), Error> {
        let coins = draw(entropy)?;
        deliver(
            &small_stack::encapsulate::<P>(public_key, &coins, ciphertext),
            secret,
        )
    }
}

impl<P: ParameterSet> Ephemeral for MlKem<P> {
    fn generate(&self, entropy: &mut dyn Entropy) -> Result<Box<dyn EphemeralKey>, Error> {
        Ok(Key::<P>::from_seed(&*draw(entropy)?)?)
    }
}

impl<P: ParameterSet> LongTerm for MlKem<P> {
    fn generate(&self, entropy: &mut dyn Entropy) -> Result<Loaded<dyn LongTermKey>, Error> {
        self.import(PrivateKeyParts::Seed(&*draw::<64>(entropy)?))
    }

    fn import(&self, parts: PrivateKeyParts<'_>) -> Result<Loaded<dyn LongTermKey>, Error> {
        let seed = match parts {
            PrivateKeyParts::Seed(seed) | PrivateKeyParts::Both { seed, .. } => {
                seed.try_into().ok()
            }
            _ => None,
        };
        let seed = seed.ok_or_else(|| Error::private_key("it needs its seed of 64 bytes"))?;
        let key = Key::<P>::from_seed(seed)?;
        Ok(Loaded {
            stored: StoredKey::expandable(parts, key.0.clone())?,
            public: key.public_key().to_vec(),
            key,
        })
    }

    fn check_public_key(&self, public_key: &[u8]) -> Result<(), Error> {
        small_stack::check::<P>(public_key).map_err(|error| peer_error(&error))
    }
}

struct Key<P>(SecretBytes, PhantomData<P>);

impl<P: ParameterSet> Key<P> {
    fn from_seed(seed: &[u8; 64]) -> Result<Box<Self>, Error> {
        let mut bytes = SecretBytes::new(vec![0; P::DECAPSULATION_KEY_LEN]);
        small_stack::generate::<P>(seed, &mut bytes).map_err(|error| peer_error(&error))?;
        Ok(Box::new(Self(bytes, PhantomData)))
    }
}

impl<P: ParameterSet> EphemeralKey for Key<P> {
    fn public_key(&self) -> &[u8] {
        small_stack::encapsulation_key::<P>(&self.0).unwrap_or_default()
    }

    fn decapsulate(self: Box<Self>, ciphertext: &[u8], secret: &mut [u8]) -> Result<(), Error> {
        LongTermKey::decapsulate(&*self, ciphertext, secret)
    }
}

impl<P: ParameterSet> LongTermKey for Key<P> {
    fn decapsulate(&self, ciphertext: &[u8], secret: &mut [u8]) -> Result<(), Error> {
        deliver(&small_stack::decapsulate::<P>(&self.0, ciphertext), secret)
    }
}
