//! A proof of possession that is made while an ML-KEM key is generated. **Experimental.**
//!
//! `proofs-notes/possession.md` has the construction, whose names are used here, and what it shows.
//! This is shared by the project's own crates, and is not part of the API: see `kem_certs::enroll`.

mod parties;
mod prove;
mod streams;
#[cfg(test)]
mod tests;
mod values;
mod verify;

use mlkem_avx512::Backend;
use zeroize::Zeroizing;

use self::streams::Shake;
use crate::backend::chosen_backend;
use crate::entropy::draw;
use crate::{AuthKem, Entropy, Error, KemPublicKey};

/// d: the depth of a tree of seeds.
const DEPTH: usize = 8;
/// N.
const PARTIES: usize = 1 << DEPTH;

/// The proof's parameters for one ML-KEM set. They never come from a proof.
#[derive(Clone, Copy, Debug)]
pub struct Scheme {
    k: usize,
    eta: usize,
    /// lambda.
    seed_len: usize,
    /// M.
    drawn: usize,
    /// Of the XOF.
    rate: usize,
}

/// A new key, and its only proof.
pub struct Proven {
    /// FIPS 203's dk. There is no seed for it.
    pub expanded_key: Zeroizing<Vec<u8>>,
    /// It holds for this key and the attributes that were given.
    pub proof: Vec<u8>,
}

/// Why a proof does not hold.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// Found before any hashing.
    #[error("the proof has {0} bytes, expected {1}")]
    Length(usize, usize),
    /// The spot check failed.
    #[error("the proof opens a value that is too large for an ML-KEM key")]
    NotSmall,
    /// A number is not reduced, or padding is not zero.
    #[error("the proof is not encoded canonically")]
    NotCanonical,
    /// A hash differs.
    #[error("the proof is damaged, or was made for another key or other names")]
    Mismatch,
    /// The proof could not be checked.
    #[error(transparent)]
    Failed(#[from] Error),
}

impl Scheme {
    /// There is one for each pure ML-KEM set.
    pub fn of(kem: AuthKem) -> Option<Self> {
        let (k, eta, drawn, rate) = match kem {
            _ if kem == AuthKem::ML_KEM_512 => (2, 3, 1414, Shake::RATE_128),
            _ if kem == AuthKem::ML_KEM_768 => (3, 2, 2027, Shake::RATE_256),
            _ if kem == AuthKem::ML_KEM_1024 => (4, 2, 2703, Shake::RATE_256),
            _ => return None,
        };
        Some(Self {
            k,
            eta,
            seed_len: 8 * k,
            drawn,
            rate,
        })
    }

    /// The proof's object identifier, in dotted form.
    pub fn oid(self) -> String {
        let arc = "1.2.840.113556.1.8000.2554.8073.414.34664.17544.35159.8846712.3150662";
        format!("{arc}.1.{}", self.k)
    }

    /// Generates a key with a proof that is bound to `attributes`. It draws 32 bytes.
    pub fn prove(self, attributes: &[u8], entropy: &mut dyn Entropy) -> Result<Proven, Error> {
        let seed = draw::<32>(entropy)?;
        Ok(prove::prove(self, chosen_backend()?, attributes, &seed))
    }

    /// Checks that `proof` was made with `key`, for `attributes`.
    pub fn verify(
        self,
        key: &KemPublicKey,
        attributes: &[u8],
        proof: &[u8],
    ) -> Result<(), Refusal> {
        verify::verify(self, chosen_backend()?, key.as_bytes(), attributes, proof)
    }

    /// The length of every proof.
    pub fn proof_len(self) -> usize {
        3 * self.digest_len() + self.opened_len() + self.repetitions() * self.response_len()
    }

    /// L.
    fn digest_len(self) -> usize {
        2 * self.seed_len
    }

    /// tau.
    fn repetitions(self) -> usize {
        (8 * self.seed_len).div_ceil(DEPTH)
    }

    /// sigma.
    fn kept(self) -> usize {
        512 * self.k
    }

    fn audited(self) -> usize {
        self.drawn - self.kept()
    }

    fn opened_len(self) -> usize {
        self.audited().div_ceil(2)
    }

    /// Of t, and of NTT(s).
    fn vector_len(self) -> usize {
        384 * self.k
    }

    /// What a proof has for each repetition: a commitment, a path of seeds, and delta.
    fn response_len(self) -> usize {
        self.digest_len() + DEPTH * self.seed_len + values::packed_len(self.drawn)
    }

    /// k, d and tau.
    fn shape(self) -> [u8; 3] {
        [self.k, DEPTH, self.repetitions()].map(|number| number as u8)
    }

    fn shake(self, backend: Backend) -> Shake {
        Shake::new(backend, self.rate)
    }
}

/// The first byte of each hash's input.
#[derive(Clone, Copy)]
enum Tag {
    Expand = 0,
    Tree = 1,
    Commit = 2,
    Share = 3,
    FirstChallenge = 4,
    Audit = 5,
    Output = 6,
    SecondChallenge = 7,
    Hide = 8,
    Noise = 9,
}
