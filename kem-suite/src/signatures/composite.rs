//! Composite ML-DSA (draft-ietf-lamps-pq-composite-sigs-19), with SHA-512 and an empty context.
//!
//! Keys and signatures have ML-DSA's part first. That part needs a context string, which AWS-LC
//! offers only in an interface that any release may break, so it comes from the `ml-dsa` crate.

use std::marker::PhantomData;

use aws_lc_rs::digest::{SHA512, digest};
use getrandom::SysRng;
use ml_dsa::{
    EncodedSignature, EncodedVerifyingKey, ExpandedSigningKey, MlDsaParams, Seed, Signature,
    VerifyingKey,
};

use super::{Family, Signer};
use crate::entropy::draw;
use crate::kems::curve::Curve;
use crate::private_key::{Loaded, StoredKey};
use crate::{Error, PrivateKeyParts, SignatureAlgorithm, SystemEntropy};

const PREFIX: &[u8] = b"CompositeAlgorithmSignatures2025";
const SEED_LEN: usize = size_of::<Seed>();

pub(crate) struct Composite<P> {
    pub(crate) label: &'static str,
    /// The row of the traditional half.
    pub(crate) traditional: SignatureAlgorithm,
    /// Its keys have the encodings of this curve's. Ed25519's are 32 raw bytes, as X25519's are.
    pub(crate) curve: Curve,
    pub(crate) parameters: PhantomData<fn() -> P>,
}

impl<P: MlDsaParams> Composite<P> {
    pub(crate) fn verify(&self, public_key: &[u8], message: &[u8], signature: &[u8]) -> bool {
        self.verified(public_key, &representative(self.label, message), signature)
            .is_some()
    }

    fn verified(&self, public_key: &[u8], message: &[u8], signature: &[u8]) -> Option<()> {
        let (key, point) = public_key.split_at_checked(size_of::<EncodedVerifyingKey<P>>())?;
        let (first, second) = signature.split_at_checked(size_of::<EncodedSignature<P>>())?;
        self.curve.check_form(point).ok()?;
        self.traditional.verification_algorithms()[0]
            .verify_signature(point, message, second)
            .ok()?;
        let (key, first) = (key.try_into().ok()?, Signature::try_from(first).ok()?);
        VerifyingKey::<P>::decode(key)
            .verify_with_context(message, self.label.as_bytes(), &first)
            .then_some(())
    }
}

impl<P: MlDsaParams + 'static> Family for Composite<P>
where
    ExpandedSigningKey<P>: Send + Sync,
{
    fn generate(&self) -> Result<Loaded<dyn Signer>, Error> {
        let seed = draw::<SEED_LEN>(&mut SystemEntropy)?;
        let keys = self.curve.append_new_private(&*seed, &mut SystemEntropy)?;
        self.import(PrivateKeyParts::Whole(&keys))
    }

    fn import(&self, parts: PrivateKeyParts<'_>) -> Result<Loaded<dyn Signer>, Error> {
        let keys = parts.whole()?;
        let (seed, rest) = keys
            .split_first_chunk::<SEED_LEN>()
            .ok_or_else(|| Error::private_key("it is shorter than its ML-DSA seed"))?;
        // The traditional row also reads forms that the draft rules out.
        self.curve.decode_private(rest)?;
        let family = self.traditional.0.family;
        let traditional = family.import(PrivateKeyParts::Whole(rest))?;
        let key = Box::new(Key {
            ml_dsa: ExpandedSigningKey::<P>::from_seed(seed.into()),
            traditional: traditional.key,
            label: self.label,
        });
        let first = key.ml_dsa.verifying_key().encode();
        Ok(Loaded {
            public: [first.as_slice(), &traditional.public].concat(),
            stored: StoredKey::whole(keys),
            key,
        })
    }
}

struct Key<P: MlDsaParams> {
    ml_dsa: ExpandedSigningKey<P>,
    traditional: Box<dyn Signer>,
    label: &'static str,
}

impl<P: MlDsaParams> Signer for Key<P>
where
    ExpandedSigningKey<P>: Send + Sync,
{
    fn sign(&self, scheme: u16, message: &[u8]) -> Result<Vec<u8>, Error> {
        let message = representative(self.label, message);
        let first = self
            .ml_dsa
            .sign_randomized(&message, self.label.as_bytes(), &mut SysRng)
            .map_err(|_| Error::Entropy)?;
        let second = self.traditional.sign(scheme, &message)?;
        Ok([first.encode().as_slice(), &second].concat())
    }
}

/// What both halves sign. The zero is the length of the context.
fn representative(label: &str, message: &[u8]) -> Vec<u8> {
    let hash = digest(&SHA512, message);
    [PREFIX, label.as_bytes(), &[0], hash.as_ref()].concat()
}
