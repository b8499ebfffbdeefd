//! HQC, as in its specification of August 2025.

use std::marker::PhantomData;

use hqc_kem::{Ciphertext, DecapsulationKey, EncapsulationKey, HqcKem, HqcParams};

use super::{Encapsulate, Ephemeral, EphemeralKey, LongTermKey};
use crate::entropy::{draw, draw_vec};
use crate::{Entropy, Error};

pub(crate) const HQC_1: Hqc<hqc_kem::Hqc128Params> = Hqc::new(hqc_kem::hqc128::MESSAGE_SIZE);
pub(crate) const HQC_3: Hqc<hqc_kem::Hqc192Params> = Hqc::new(hqc_kem::hqc192::MESSAGE_SIZE);
pub(crate) const HQC_5: Hqc<hqc_kem::Hqc256Params> = Hqc::new(hqc_kem::hqc256::MESSAGE_SIZE);

/// The crate refuses only lengths, and those have been checked.
const FAILED: Error = Error::Internal("HQC");

pub(crate) struct Hqc<P> {
    message_len: usize,
    parameters: PhantomData<fn() -> P>,
}

impl<P> Hqc<P> {
    const fn new(message_len: usize) -> Self {
        Self {
            message_len,
            parameters: PhantomData,
        }
    }
}

impl<P: HqcParams> Encapsulate for Hqc<P> {
    fn encapsulate(
        &self,
        public_key: &[u8],
        entropy: &mut dyn Entropy,
        ciphertext: &mut [u8],
        secret: &mut [u8],
    ) -> Result<(), Error> {
        let key = EncapsulationKey::<P>::try_from(public_key).map_err(|_| FAILED)?;
        let (message, salt) = (draw_vec(entropy, self.message_len)?, draw(entropy)?);
        let made = key.encapsulate_deterministic(&message, &salt);
        let (sent, shared) = made.as_ref().map_err(|_| FAILED)?;
        ciphertext.copy_from_slice(sent.as_ref());
        secret.copy_from_slice(shared.as_ref());
        Ok(())
    }
}

impl<P: HqcParams> Ephemeral for Hqc<P>
where
    DecapsulationKey<P>: Send + Sync,
{
    fn generate(&self, entropy: &mut dyn Entropy) -> Result<Box<dyn EphemeralKey>, Error> {
        let (_, key) = HqcKem::<P>::generate_key_deterministic(&*draw(entropy)?);
        Ok(Box::new(key))
    }
}

impl<P: HqcParams> EphemeralKey for DecapsulationKey<P>
where
    Self: Send + Sync,
{
    fn public_key(&self) -> &[u8] {
        self.encapsulation_key().as_ref()
    }

    fn decapsulate(self: Box<Self>, ciphertext: &[u8], secret: &mut [u8]) -> Result<(), Error> {
        LongTermKey::decapsulate(&*self, ciphertext, secret)
    }

    fn reusable(&self) -> Option<&dyn LongTermKey> {
        Some(self)
    }
}

impl<P: HqcParams> LongTermKey for DecapsulationKey<P>
where
    Self: Send + Sync,
{
    fn decapsulate(&self, ciphertext: &[u8], secret: &mut [u8]) -> Result<(), Error> {
        let ciphertext = Ciphertext::try_from(ciphertext).map_err(|_| FAILED)?;
        secret.copy_from_slice(Self::decapsulate(self, &ciphertext).as_ref());
        Ok(())
    }
}
