//! X-Wing, the hybrid of ML-KEM-768 and X25519 (draft-connolly-cfrg-xwing-kem).

use sha3::{Digest, Sha3_256};
use shake::{ExtendableOutput, Shake256};
use zeroize::{Zeroize, Zeroizing};

use super::curve::{Curve, CurveKey, X25519_LEN};
use super::mlkem::{self, ML_KEM_768};
use super::{Encapsulate, EphemeralKey, LongTerm, LongTermKey, PreparedKey};
use crate::entropy::draw;
use crate::private_key::{Loaded, StoredKey, check_private_len};
use crate::{Entropy, Error, PrivateKeyParts};

const SEED_LEN: usize = 32;
const LABEL: &[u8] = br"\.//^\";

pub(crate) struct XWing;

impl Encapsulate for XWing {
    fn encapsulate(
        &self,
        public_key: &[u8],
        entropy: &mut dyn Entropy,
        ciphertext: &mut [u8],
        secret: &mut [u8],
    ) -> Result<(), Error> {
        let (ml_kem_key, point) = split(public_key);
        let (ml_kem_ciphertext, ephemeral) = split_mut(ciphertext);
        ML_KEM_768.encapsulate(ml_kem_key, entropy, ml_kem_ciphertext, secret)?;
        add_x25519(point, entropy, ephemeral, secret)
    }
}

impl LongTerm for XWing {
    fn generate(&self, entropy: &mut dyn Entropy) -> Result<Loaded<dyn LongTermKey>, Error> {
        self.import(PrivateKeyParts::Whole(&*draw::<SEED_LEN>(entropy)?))
    }

    fn import(&self, parts: PrivateKeyParts<'_>) -> Result<Loaded<dyn LongTermKey>, Error> {
        let seed = parts.whole()?;
        check_private_len("X-Wing seed", SEED_LEN, seed)?;
        let mut expanded = Zeroizing::new([0; mlkem::SEED_LEN + X25519_LEN]);
        Shake256::digest_xof(seed, &mut *expanded);
        let (ml_kem_seed, scalar) = split(&*expanded);

        let ml_kem = ML_KEM_768.import(PrivateKeyParts::Seed(ml_kem_seed))?;
        let curve = Curve::X25519.key(scalar)?;
        Ok(Loaded {
            public: [&ml_kem.public, curve.public_key()].concat(),
            key: Box::new(PrivateKey {
                ml_kem: ml_kem.key,
                curve,
            }),
            stored: StoredKey::whole(seed),
        })
    }

    fn check_public_key(&self, public_key: &[u8]) -> Result<(), Error> {
        ML_KEM_768.check_public_key(split(public_key).0)
    }

    fn prepare(&self, public_key: &[u8]) -> Option<Box<dyn PreparedKey>> {
        let (ml_kem_key, point) = public_key.split_last_chunk()?;
        Some(Box::new(Prepared {
            ml_kem: ML_KEM_768.prepare(ml_kem_key)?,
            point: *point,
        }))
    }
}

struct Prepared {
    ml_kem: Box<dyn PreparedKey>,
    point: [u8; X25519_LEN],
}

impl PreparedKey for Prepared {
    fn encapsulate(
        &self,
        entropy: &mut dyn Entropy,
        ciphertext: &mut [u8],
        secret: &mut [u8],
    ) -> Result<(), Error> {
        let (ml_kem_ciphertext, ephemeral) = split_mut(ciphertext);
        self.ml_kem
            .encapsulate(entropy, ml_kem_ciphertext, secret)?;
        add_x25519(&self.point, entropy, ephemeral, secret)
    }
}

struct PrivateKey {
    ml_kem: Box<dyn LongTermKey>,
    curve: CurveKey,
}

impl LongTermKey for PrivateKey {
    fn decapsulate(&self, ciphertext: &[u8], secret: &mut [u8]) -> Result<(), Error> {
        let (ml_kem_ciphertext, ephemeral) = split(ciphertext);
        self.ml_kem.decapsulate(ml_kem_ciphertext, secret)?;
        let mut agreed = Zeroizing::new([0; X25519_LEN]);
        self.curve.agree(ephemeral, &mut *agreed)?;
        combine(secret, &*agreed, ephemeral, self.curve.public_key());
        Ok(())
    }
}

/// The second half of an encapsulation, once `secret` holds ML-KEM's.
fn add_x25519(
    point: &[u8],
    entropy: &mut dyn Entropy,
    ephemeral: &mut [u8],
    secret: &mut [u8],
) -> Result<(), Error> {
    let mut agreed = Zeroizing::new([0; X25519_LEN]);
    Curve::X25519.encapsulate(point, entropy, ephemeral, &mut *agreed)?;
    combine(secret, &*agreed, ephemeral, point);
    Ok(())
}

/// Turns ML-KEM's secret in `secret` into X-Wing's.
fn combine(secret: &mut [u8], agreed: &[u8], ephemeral: &[u8], point: &[u8]) {
    let mut hash = Sha3_256::new();
    for piece in [&*secret, agreed, ephemeral, point, LABEL] {
        hash.update(piece);
    }
    let mut combined = hash.finalize();
    secret.copy_from_slice(&combined);
    combined.as_mut_slice().zeroize();
}

/// Keys, ciphertexts and expanded seeds all end with their X25519 part.
fn split(bytes: &[u8]) -> (&[u8], &[u8]) {
    bytes.split_at(bytes.len() - X25519_LEN)
}

fn split_mut(bytes: &mut [u8]) -> (&mut [u8], &mut [u8]) {
    bytes.split_at_mut(bytes.len() - X25519_LEN)
}
