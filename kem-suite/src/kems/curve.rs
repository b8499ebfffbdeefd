//! Diffie-Hellman as a KEM: plain for groups (RFC 9846), and as DHKEM for keys (RFC 9180).

use aws_lc_rs::agreement::{self, ParsedPublicKey, PrivateKey, PublicKey, UnparsedPublicKey};
use aws_lc_rs::encoding::{AsBigEndian, Curve25519SeedBin, EcPrivateKeyBin};
use der::asn1::{ObjectIdentifier, OctetStringRef};
use der::{Decode, Encode};
use zeroize::Zeroizing;

use super::{Encapsulate, Ephemeral, EphemeralKey, LongTerm, LongTermKey};
use crate::entropy::draw;
use crate::hpke::Kdf;
use crate::private_key::{Loaded, SecretBytes, StoredKey, check_private_len};
use crate::{Entropy, Error, PrivateKeyParts, SharedSecret};

const X25519_LEN: usize = 32;
const UNCOMPRESSED_POINT: u8 = 4;
const OFF_CURVE: Error = Error::InvalidPublicKey("the point is not on the curve");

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

    /// The length of a scalar, a coordinate and a Diffie-Hellman result.
    pub(crate) fn field_len(self) -> usize {
        self.scalar_bits().div_ceil(8)
    }

    pub(crate) fn point_len(self) -> usize {
        match self {
            Self::X25519 => X25519_LEN,
            _ => 1 + 2 * self.field_len(),
        }
    }

    /// AWS-LC also reads other point formats, which RFC 9846 section 4.3.8.2 and the composite
    /// drafts rule out.
    pub(crate) fn check_form(self, point: &[u8]) -> Result<(), Error> {
        if point.len() == self.point_len()
            && (self == Self::X25519 || point[0] == UNCOMPRESSED_POINT)
        {
            return Ok(());
        }
        Err(Error::InvalidPublicKey(
            "the point is not in uncompressed form",
        ))
    }

    /// An X25519 point of small order passes, and is refused when it is used.
    pub(crate) fn check_point(self, point: &[u8]) -> Result<(), Error> {
        self.check_form(point)?;
        if self != Self::X25519 {
            ParsedPublicKey::try_from(UnparsedPublicKey::new(self.algorithm(), point))
                .map_err(|_| OFF_CURVE)?;
        }
        Ok(())
    }

    fn random_key(self, entropy: &mut dyn Entropy) -> Result<CurveKey, Error> {
        self.draw_key(
            entropy,
            SharedSecret::unset(self.field_len()).as_mut_bytes(),
        )
    }

    /// Leaves the key's scalar in `scalar`.
    fn draw_key(self, entropy: &mut dyn Entropy, scalar: &mut [u8]) -> Result<CurveKey, Error> {
        let len = self.field_len();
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

const NOT_EC_PRIVATE_KEY: &str =
    "its second half is not an ECPrivateKey with the right curve and no public key";

/// RFC 5915, in the one form that a composite key may hold.
#[derive(der::Sequence)]
struct EcPrivateKey<'a> {
    version: u8,
    scalar: &'a OctetStringRef,
    #[asn1(context_specific = "0")]
    curve: ObjectIdentifier,
}

/// The second half of a composite private key: raw bytes for X25519, or else an `ECPrivateKey`.
impl Curve {
    /// Makes a whole composite key, from the seed that is its first half.
    pub(crate) fn append_new_private(
        self,
        seed: &[u8],
        entropy: &mut dyn Entropy,
    ) -> Result<SecretBytes, Error> {
        let mut half = Zeroizing::new(vec![0; self.field_len()]);
        self.draw_key(entropy, &mut half)?;
        if let Some(curve) = self.oid() {
            let der = OctetStringRef::new(&half).and_then(|scalar| {
                EcPrivateKey {
                    version: 1,
                    scalar,
                    curve,
                }
                .to_der()
            });
            half = der.map_err(|_| Error::Internal("key generation"))?.into();
        }
        Ok([seed, &half].concat().into())
    }

    /// Returns the scalar.
    pub(crate) fn decode_private(self, half: &[u8]) -> Result<&[u8], Error> {
        let scalar = match self.oid() {
            None => half,
            Some(curve) => EcPrivateKey::from_der(half)
                .ok()
                .filter(|key| key.version == 1 && key.curve == curve)
                .ok_or_else(|| Error::private_key(NOT_EC_PRIVATE_KEY))?
                .scalar
                .as_bytes(),
        };
        check_private_len("curve's key", self.field_len(), scalar)?;
        Ok(scalar)
    }

    fn oid(self) -> Option<ObjectIdentifier> {
        Some(ObjectIdentifier::new_unwrap(match self {
            Self::X25519 => return None,
            Self::P256 => "1.2.840.10045.3.1.7",
            Self::P384 => "1.3.132.0.34",
            Self::P521 => "1.3.132.0.35",
        }))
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

    fn check_share(&self, public_key: &[u8]) -> Result<(), Error> {
        self.check_point(public_key)
    }

    fn import_scalar(&self, scalar: &[u8]) -> Result<Box<dyn EphemeralKey>, Error> {
        Ok(Box::new(self.key(scalar)?))
    }
}

pub(crate) struct CurveKey {
    curve: Curve,
    private: PrivateKey,
    public: PublicKey,
}

impl CurveKey {
    pub(crate) fn agree(&self, peer: &[u8], secret: &mut [u8]) -> Result<(), Error> {
        self.curve.check_form(peer)?;
        let refusal = match self.curve {
            Curve::X25519 => Error::InvalidPublicKey("the X25519 point has a small order"),
            _ => OFF_CURVE,
        };
        let peer = UnparsedPublicKey::new(self.curve.algorithm(), peer);
        agreement::agree(&self.private, peer, refusal, |agreed| {
            secret.copy_from_slice(agreed);
            Ok(())
        })
    }
}

impl EphemeralKey for CurveKey {
    fn public_key(&self) -> &[u8] {
        self.public.as_ref()
    }

    fn decapsulate(self: Box<Self>, ciphertext: &[u8], secret: &mut [u8]) -> Result<(), Error> {
        self.agree(ciphertext, secret)
    }

    fn reusable(&self) -> Option<&dyn LongTermKey> {
        Some(self)
    }

    fn export(&self) -> Option<SecretBytes> {
        let scalar = if self.curve == Curve::X25519 {
            let bytes: Curve25519SeedBin<'_> = self.private.as_be_bytes().ok()?;
            bytes.as_ref().to_vec()
        } else {
            let bytes: EcPrivateKeyBin<'_> = self.private.as_be_bytes().ok()?;
            bytes.as_ref().to_vec()
        };
        Some(scalar.into())
    }
}

impl LongTermKey for CurveKey {
    fn decapsulate(&self, ciphertext: &[u8], secret: &mut [u8]) -> Result<(), Error> {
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
