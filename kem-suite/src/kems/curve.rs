//! Diffie-Hellman as a KEM: plain for groups (RFC 9846), and as DHKEM for keys (RFC 9180).

use aws_lc_rs::agreement::{self, PrivateKey, PublicKey, UnparsedPublicKey};

use super::{Encapsulate, Ephemeral, EphemeralKey, LongTerm, LongTermKey};
use crate::entropy::draw;
use crate::hpke::Kdf;
use crate::private_key::{Loaded, StoredKey, check_private_len};
use crate::{Entropy, Error, PrivateKeyParts, SharedSecret};

pub(crate) const X25519_LEN: usize = 32;
const UNCOMPRESSED_POINT: u8 = 4;

/// A draw is out of range with a chance of at most 2^-32, so only a broken source gets this far.
const MAX_DRAWS: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Curve {
    X25519,
    P256,
    P384,
    P521,
}

impl Curve {
    fn algorithm(self) -> &'static agreement::Algorithm {
        match self {
            Self::X25519 => &agreement::X25519,
            Self::P256 => &agreement::ECDH_P256,
            Self::P384 => &agreement::ECDH_P384,
            Self::P521 => &agreement::ECDH_P521,
        }
    }

    fn scalar_bits(self) -> usize {
        match self {
            Self::X25519 | Self::P256 => 256,
            Self::P384 => 384,
            Self::P521 => 521,
        }
    }

    fn random_key(self, entropy: &mut dyn Entropy) -> Result<CurveKey, Error> {
        let len = self.scalar_bits().div_ceil(8);
        let mut scalar = SharedSecret::unset(len);
        let scalar = scalar.as_mut_bytes();
        for _ in 0..MAX_DRAWS {
            entropy.fill(scalar)?;
            scalar[0] &= 0xFF >> (8 * len - self.scalar_bits());
            if let Ok(key) = self.key(scalar) {
                return Ok(key);
            }
        }
        Err(Error::Entropy)
    }

    pub(crate) fn key(self, scalar: &[u8]) -> Result<CurveKey, Error> {
        let private =
            PrivateKey::from_private_key(self.algorithm(), scalar).map_err(Error::private_key)?;
        let public = private
            .compute_public_key()
            .map_err(|_| Error::Internal("key generation"))?;
        Ok(CurveKey {
            curve: self,
            private,
            public,
        })
    }
}

impl Encapsulate for Curve {
    fn encapsulate(
        &self,
        public_key: &[u8],
        entropy: &mut dyn Entropy,
        ciphertext: &mut [u8],
        secret: &mut [u8],
    ) -> Result<(), Error> {
        let key = self.random_key(entropy)?;
        ciphertext.copy_from_slice(key.public_key());
        key.agree(public_key, secret)
    }
}

impl Ephemeral for Curve {
    fn generate(&self, entropy: &mut dyn Entropy) -> Result<Box<dyn EphemeralKey>, Error> {
        Ok(Box::new(self.random_key(entropy)?))
    }
}

pub(crate) struct CurveKey {
    curve: Curve,
    private: PrivateKey,
    public: PublicKey,
}

impl CurveKey {
    pub(crate) fn agree(&self, peer: &[u8], secret: &mut [u8]) -> Result<(), Error> {
        // AWS-LC also reads other point formats, which RFC 9846 section 4.3.8.2 rules out.
        let refusal = match self.curve {
            Curve::X25519 => "the X25519 point has a small order",
            _ if peer.first() == Some(&UNCOMPRESSED_POINT) => "the point is not on the curve",
            _ => {
                return Err(Error::InvalidPublicKey(
                    "the point is not in uncompressed form",
                ));
            }
        };
        let peer = UnparsedPublicKey::new(self.curve.algorithm(), peer);
        agreement::agree(
            &self.private,
            peer,
            Error::InvalidPublicKey(refusal),
            |agreed| {
                secret.copy_from_slice(agreed);
                Ok(())
            },
        )
    }
}

impl EphemeralKey for CurveKey {
    fn public_key(&self) -> &[u8] {
        self.public.as_ref()
    }

    fn decapsulate(self: Box<Self>, ciphertext: &[u8], secret: &mut [u8]) -> Result<(), Error> {
        self.agree(ciphertext, secret)
    }
}

/// DHKEM(X25519, HKDF-SHA256).
pub(crate) struct DhKem;

impl DhKem {
    pub(crate) const ID: u16 = 0x0020;

    /// Turns the Diffie-Hellman result in `secret` into the KEM's (RFC 9180, section 4.1).
    fn extract_and_expand(enc: &[u8], public_key: &[u8], secret: &mut [u8]) {
        let [id0, id1] = Self::ID.to_be_bytes();
        let suite_id = [b'K', b'E', b'M', id0, id1];
        let mut context = [0; 2 * X25519_LEN];
        context[..X25519_LEN].copy_from_slice(enc);
        context[X25519_LEN..].copy_from_slice(public_key);

        let kdf = Kdf::SHA256;
        let prk = kdf.labeled_extract(&suite_id, b"", b"eae_prk", secret);
        let expanded =
            kdf.labeled_expand(&suite_id, &prk, b"shared_secret", &context, secret.len());
        secret.copy_from_slice(expanded.as_bytes());
    }
}

impl Encapsulate for DhKem {
    fn encapsulate(
        &self,
        public_key: &[u8],
        entropy: &mut dyn Entropy,
        ciphertext: &mut [u8],
        secret: &mut [u8],
    ) -> Result<(), Error> {
        Curve::X25519.encapsulate(public_key, entropy, ciphertext, secret)?;
        Self::extract_and_expand(ciphertext, public_key, secret);
        Ok(())
    }
}

impl LongTerm for DhKem {
    fn generate(&self, entropy: &mut dyn Entropy) -> Result<Loaded<dyn LongTermKey>, Error> {
        self.import(PrivateKeyParts::Whole(&*draw::<X25519_LEN>(entropy)?))
    }

    fn import(&self, parts: PrivateKeyParts<'_>) -> Result<Loaded<dyn LongTermKey>, Error> {
        let scalar = parts.whole()?;
        check_private_len("X25519 key", X25519_LEN, scalar)?;
        let key = Curve::X25519.key(scalar)?;
        Ok(Loaded {
            public: key.public_key().to_vec(),
            key: Box::new(DhKemKey(key)),
            stored: StoredKey::whole(scalar),
        })
    }
}

struct DhKemKey(CurveKey);

impl LongTermKey for DhKemKey {
    fn decapsulate(&self, ciphertext: &[u8], secret: &mut [u8]) -> Result<(), Error> {
        self.0.agree(ciphertext, secret)?;
        DhKem::extract_and_expand(ciphertext, self.0.public_key(), secret);
        Ok(())
    }
}
