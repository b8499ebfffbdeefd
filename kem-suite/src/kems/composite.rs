//! ML-KEM and a curve as one long-term KEM: Composite ML-KEM (draft-ietf-lamps-pq-composite-kem-17)
//! and X-Wing (draft-connolly-cfrg-xwing-kem), which differ only in their private keys.
//!
//! Keys and ciphertexts have ML-KEM's part first.

use sha3::{Digest, Sha3_256};
use shake::{ExtendableOutput, Shake256};
use zeroize::Zeroize;

use super::curve::{Curve, CurveKey};
use super::mlkem::{self, ML_KEM_768, ML_KEM_1024};
use super::{Encapsulate, EphemeralKey, LongTerm, LongTermKey, PreparedKey};
use crate::entropy::draw;
use crate::private_key::{Loaded, StoredKey, check_private_len};
use crate::{Entropy, Error, PrivateKeyParts, SharedSecret};

pub(crate) const MLKEM768_X25519: Composite =
    Composite::new(&ML_KEM_768, Curve::X25519, br"\.//^\");
pub(crate) const MLKEM768_P256: Composite =
    Composite::new(&ML_KEM_768, Curve::P256, b"MLKEM768-P256");
pub(crate) const MLKEM1024_P384: Composite =
    Composite::new(&ML_KEM_1024, Curve::P384, b"MLKEM1024-P384");
pub(crate) const X_WING: Composite = Composite {
    has_one_seed: true,
    ..MLKEM768_X25519
};

const X_WING_SEED_LEN: usize = 32;

pub(crate) struct Composite {
    ml_kem: &'static dyn LongTerm,
    combiner: Combiner,
    /// Whether a key file holds one seed for both keys, in place of the keys themselves.
    has_one_seed: bool,
}

impl Composite {
    const fn new(ml_kem: &'static dyn LongTerm, curve: Curve, label: &'static [u8]) -> Self {
        Self {
            ml_kem,
            combiner: Combiner { curve, label },
            has_one_seed: false,
        }
    }

    /// `keys` is ML-KEM's seed and the curve's key; `stored` is what a key file holds.
    fn load(&self, keys: &[u8], stored: &[u8]) -> Result<Loaded<dyn LongTermKey>, Error> {
        let combiner = self.combiner;
        let (seed, curve_key) = keys
            .split_at_checked(mlkem::SEED_LEN)
            .ok_or_else(|| Error::private_key("it is shorter than its ML-KEM seed"))?;
        let curve = combiner
            .curve
            .key(combiner.curve.decode_private(curve_key)?)?;
        let ml_kem = self.ml_kem.import(PrivateKeyParts::Seed(seed))?;
        Ok(Loaded {
            public: [&ml_kem.public, curve.public_key()].concat(),
            key: Box::new(PrivateKey {
                ml_kem: ml_kem.key,
                curve,
                combiner,
            }),
            stored: StoredKey::whole(stored),
        })
    }
}

impl Encapsulate for Composite {
    fn encapsulate(
        &self,
        public_key: &[u8],
        entropy: &mut dyn Entropy,
        ciphertext: &mut [u8],
        secret: &mut [u8],
    ) -> Result<(), Error> {
        let (ml_kem_key, point) = self.combiner.split(public_key);
        let (ml_kem_ciphertext, ephemeral) = self.combiner.split_mut(ciphertext);
        self.ml_kem
            .encapsulate(ml_kem_key, entropy, ml_kem_ciphertext, secret)?;
        self.combiner.add_curve(point, entropy, ephemeral, secret)
    }
}

impl LongTerm for Composite {
    fn generate(&self, entropy: &mut dyn Entropy) -> Result<Loaded<dyn LongTermKey>, Error> {
        if self.has_one_seed {
            return self.import(PrivateKeyParts::Whole(&*draw::<X_WING_SEED_LEN>(entropy)?));
        }
        let seed = draw::<{ mlkem::SEED_LEN }>(entropy)?;
        let keys = self.combiner.curve.append_new_private(&*seed, entropy)?;
        self.load(&keys, &keys)
    }

    fn import(&self, parts: PrivateKeyParts<'_>) -> Result<Loaded<dyn LongTermKey>, Error> {
        let stored = parts.whole()?;
        if !self.has_one_seed {
            return self.load(stored, stored);
        }
        check_private_len("X-Wing seed", X_WING_SEED_LEN, stored)?;
        let mut keys = SharedSecret::unset(mlkem::SEED_LEN + self.combiner.curve.field_len());
        Shake256::digest_xof(stored, keys.as_mut_bytes());
        self.load(keys.as_bytes(), stored)
    }

    fn check_public_key(&self, public_key: &[u8]) -> Result<(), Error> {
        let (ml_kem_key, point) = self.combiner.split(public_key);
        self.ml_kem.check_public_key(ml_kem_key)?;
        self.combiner.curve.check_point(point)
    }

    fn prepare(&self, public_key: &[u8]) -> Option<Box<dyn PreparedKey>> {
        let (ml_kem_key, point) = self.combiner.split(public_key);
        Some(Box::new(Prepared {
            ml_kem: self.ml_kem.prepare(ml_kem_key)?,
            point: point.into(),
            combiner: self.combiner,
        }))
    }
}

struct Prepared {
    ml_kem: Box<dyn PreparedKey>,
    point: Box<[u8]>,
    combiner: Combiner,
}

impl PreparedKey for Prepared {
    fn encapsulate(
        &self,
        entropy: &mut dyn Entropy,
        ciphertext: &mut [u8],
        secret: &mut [u8],
    ) -> Result<(), Error> {
        let (ml_kem_ciphertext, ephemeral) = self.combiner.split_mut(ciphertext);
        self.ml_kem
            .encapsulate(entropy, ml_kem_ciphertext, secret)?;
        self.combiner
            .add_curve(&self.point, entropy, ephemeral, secret)
    }
}

struct PrivateKey {
    ml_kem: Box<dyn LongTermKey>,
    curve: CurveKey,
    combiner: Combiner,
}

impl LongTermKey for PrivateKey {
    fn decapsulate(&self, ciphertext: &[u8], secret: &mut [u8]) -> Result<(), Error> {
        let (ml_kem_ciphertext, ephemeral) = self.combiner.split(ciphertext);
        self.ml_kem.decapsulate(ml_kem_ciphertext, secret)?;
        let mut agreed = SharedSecret::unset(self.combiner.curve.field_len());
        self.curve.agree(ephemeral, agreed.as_mut_bytes())?;
        self.combiner
            .combine(secret, &agreed, ephemeral, self.curve.public_key());
        Ok(())
    }
}

#[derive(Clone, Copy)]
struct Combiner {
    curve: Curve,
    label: &'static [u8],
}

impl Combiner {
    /// The second half of an encapsulation, once `secret` holds ML-KEM's.
    fn add_curve(
        self,
        point: &[u8],
        entropy: &mut dyn Entropy,
        ephemeral: &mut [u8],
        secret: &mut [u8],
    ) -> Result<(), Error> {
        let mut agreed = SharedSecret::unset(self.curve.field_len());
        self.curve
            .encapsulate(point, entropy, ephemeral, agreed.as_mut_bytes())?;
        self.combine(secret, &agreed, ephemeral, point);
        Ok(())
    }

    /// Turns ML-KEM's secret in `secret` into the composite's.
    fn combine(self, secret: &mut [u8], agreed: &SharedSecret, ephemeral: &[u8], point: &[u8]) {
        let mut hash = Sha3_256::new();
        for piece in [&*secret, agreed.as_bytes(), ephemeral, point, self.label] {
            hash.update(piece);
        }
        let mut combined = hash.finalize();
        secret.copy_from_slice(&combined);
        combined.as_mut_slice().zeroize();
    }

    fn split(self, bytes: &[u8]) -> (&[u8], &[u8]) {
        bytes.split_at(bytes.len() - self.curve.point_len())
    }

    fn split_mut(self, bytes: &mut [u8]) -> (&mut [u8], &mut [u8]) {
        bytes.split_at_mut(bytes.len() - self.curve.point_len())
    }
}
