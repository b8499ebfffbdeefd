//! X25519 as a KEM for groups. The ladder also makes public keys, which spares the base point's tables.

use alloc::boxed::Box;

use subtle::ConstantTimeEq;
use x25519_dalek::{X25519_BASEPOINT_BYTES, x25519};
use zeroize::Zeroizing;

use crate::kems::{Encapsulate, Ephemeral, EphemeralKey};
use crate::{Entropy, Error};

pub(crate) const X25519: Ladder = Ladder;

pub(crate) struct Ladder;

impl Encapsulate for Ladder {
    fn encapsulate(
        &self,
        public_key: &[u8],
        entropy: &mut dyn Entropy,
        ciphertext: &mut [u8],
        secret: &mut [u8],
    ) -> Result<(), Error> {
        let key = self.generate(entropy)?;
        ciphertext.copy_from_slice(key.public_key());
        key.decapsulate(public_key, secret)
    }
}

impl Ephemeral for Ladder {
    fn generate(&self, entropy: &mut dyn Entropy) -> Result<Box<dyn EphemeralKey>, Error> {
        let mut key = Box::<Key>::default();
        entropy.fill(&mut *key.scalar)?;
        key.public = x25519(*key.scalar, X25519_BASEPOINT_BYTES);
        Ok(key)
    }
}

#[derive(Default)]
struct Key {
    scalar: Zeroizing<[u8; 32]>,
    public: [u8; 32],
}

impl EphemeralKey for Key {
    fn public_key(&self) -> &[u8] {
        &self.public
    }

    fn decapsulate(self: Box<Self>, ciphertext: &[u8], secret: &mut [u8]) -> Result<(), Error> {
        let point = ciphertext.as_chunks().0[0];
        secret.copy_from_slice(&*Zeroizing::new(x25519(*self.scalar, point)));
        // RFC 7748, section 6.1.
        if secret.ct_eq(&[0; 32]).into() {
            return Err(Error::InvalidPublicKey(
                "the X25519 point has a small order",
            ));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::SystemEntropy;
    use crate::kems::curve::Curve;

    #[test]
    fn it_agrees_with_aws_lc_in_both_roles() {
        let pairs: [[&dyn Ephemeral; 2]; 2] =
            [[&X25519, &Curve::X25519], [&Curve::X25519, &X25519]];
        for [client, server] in pairs {
            let key = client.generate(&mut SystemEntropy).unwrap();
            let [mut reply, mut sent, mut received] = [[0; 32]; 3];
            server
                .encapsulate(key.public_key(), &mut SystemEntropy, &mut reply, &mut sent)
                .unwrap();
            key.decapsulate(&reply, &mut received).unwrap();
            assert_eq!(sent, received);
        }
    }

    #[test]
    fn a_point_of_small_order_is_refused() {
        let key = X25519.generate(&mut SystemEntropy).unwrap();
        assert_eq!(
            key.decapsulate(&[0; 32], &mut [0; 32]),
            Err(Error::InvalidPublicKey(
                "the X25519 point has a small order"
            ))
        );
    }
}
