//! Long-lived keys, and the operations on key bytes.

use core::fmt;

use crate::kem::{self, Expanded, KeyHash, PrivateKey};
use crate::lanes::Hash;
use crate::params::{Array, ParameterSet};
use crate::pke::{self, Hashing, KeyParts, PublicRows};
use crate::secret::{Secret, Wipe};
use crate::{BATCH, Backend, Error, SharedSecret};

/// Checks the encapsulation key `key` and encapsulates to it. `coins` is FIPS 203's `m`.
///
/// # Errors
///
/// [`Error::KeyLength`] or [`Error::ModulusCheck`].
pub fn encapsulate<P: ParameterSet>(
    backend: Backend,
    key: &[u8],
    coins: &[u8; 32],
) -> Result<(P::Ciphertext, SharedSecret), Error> {
    let (mut rows, mut ciphertext) = (P::Rows::ZERO, P::blank_ciphertext());
    let secret = kem::encapsulate_bytes(
        backend.kernels(),
        P::PARAMS,
        key,
        rows.as_mut(),
        coins,
        ciphertext.as_mut(),
    )?;
    Ok((ciphertext, secret))
}

/// Runs FIPS 203's checks on the expanded decapsulation key `key` and decapsulates with it.
///
/// A forged ciphertext is not an error: it gives a secret that its sender does not know.
///
/// # Errors
///
/// [`Error::KeyLength`], [`Error::CiphertextLength`] or [`Error::HashCheck`].
pub fn decapsulate<P: ParameterSet>(
    backend: Backend,
    key: &[u8],
    ciphertext: &[u8],
) -> Result<SharedSecret, Error> {
    let mut rows = P::Rows::ZERO;
    kem::decapsulate_bytes(
        backend.kernels(),
        P::PARAMS,
        key,
        true,
        rows.as_mut(),
        ciphertext,
    )
}

/// A public key that has passed the input check.
#[derive(Clone)]
pub struct EncapsulationKey<P: ParameterSet> {
    backend: Backend,
    bytes: P::EncapsulationKey,
}

impl<P: ParameterSet> EncapsulationKey<P> {
    /// Checks and copies a key. Nothing is hashed or expanded.
    ///
    /// # Errors
    ///
    /// [`Error::KeyLength`] or [`Error::ModulusCheck`].
    pub fn from_bytes(backend: Backend, bytes: &[u8]) -> Result<Self, Error> {
        pke::check_key(backend.kernels(), P::PARAMS, bytes)?;
        Ok(Self::from_checked(backend, bytes))
    }

    fn from_checked(backend: Backend, checked: &[u8]) -> Self {
        let mut bytes = P::EncapsulationKey::ZERO;
        bytes.as_mut().copy_from_slice(checked);
        Self { backend, bytes }
    }

    /// FIPS 203's `ek`.
    pub fn as_bytes(&self) -> &[u8] {
        self.bytes.as_ref()
    }

    /// Makes a ciphertext and its secret. `coins` is FIPS 203's `m`.
    pub fn encapsulate(&self, coins: &[u8; 32]) -> (P::Ciphertext, SharedSecret) {
        let (kernels, key) = (self.backend.kernels(), self.as_bytes());
        let (mut rows, mut ciphertext) = (P::Rows::ZERO, P::blank_ciphertext());
        pke::decode_key(kernels, P::PARAMS, key, rows.as_mut());
        let rows = PublicRows::Seeded {
            rho: pke::rho(key),
            rows: rows.as_mut(),
        };
        let secret = kem::encapsulate(
            kernels,
            P::PARAMS,
            rows,
            KeyHash::Of(key),
            coins,
            ciphertext.as_mut(),
        );
        (ciphertext, secret)
    }

    /// Expands the matrix and hashes the key, once for all later encapsulations.
    pub fn prepare(&self) -> PreparedEncapsulationKey<P> {
        let mut rows = P::Rows::ZERO;
        let hash = pke::expand(
            self.backend.kernels(),
            P::PARAMS,
            self.as_bytes(),
            rows.as_mut(),
        );
        PreparedEncapsulationKey {
            backend: self.backend,
            rows,
            hash,
        }
    }
}

impl<P: ParameterSet> PartialEq for EncapsulationKey<P> {
    fn eq(&self, other: &Self) -> bool {
        self.as_bytes() == other.as_bytes()
    }
}

impl<P: ParameterSet> Eq for EncapsulationKey<P> {}

/// A public key with its matrix expanded and its hash known, from [`EncapsulationKey::prepare`].
#[derive(Clone)]
pub struct PreparedEncapsulationKey<P: ParameterSet> {
    backend: Backend,
    rows: P::Rows,
    hash: [u8; 32],
}

impl<P: ParameterSet> PreparedEncapsulationKey<P> {
    /// Makes a ciphertext and its secret. `coins` is FIPS 203's `m`.
    pub fn encapsulate(&self, coins: &[u8; 32]) -> (P::Ciphertext, SharedSecret) {
        let (rows, hash) = (
            PublicRows::Expanded(self.rows.as_ref()),
            KeyHash::Known(&self.hash),
        );
        let mut ciphertext = P::blank_ciphertext();
        let secret = kem::encapsulate(
            self.backend.kernels(),
            P::PARAMS,
            rows,
            hash,
            coins,
            ciphertext.as_mut(),
        );
        (ciphertext, secret)
    }
}

/// A private key in FIPS 203's expanded form. Wiped on drop.
#[derive(Clone)]
pub struct DecapsulationKey<P: ParameterSet> {
    backend: Backend,
    bytes: P::DecapsulationKey,
}

impl<P: ParameterSet> DecapsulationKey<P> {
    const BLANK: Self = Self {
        backend: Backend::portable(),
        bytes: Array::ZERO,
    };

    /// Generates the key of the seed `d ‖ z`.
    pub fn from_seed(backend: Backend, seed: &[u8; 64]) -> Self {
        let mut key = Self::BLANK;
        Self::generate(
            core::array::from_mut(&mut key),
            backend,
            core::array::from_ref(seed),
        );
        key
    }

    /// Generates a batch, which keeps every Keccak lane busy. Each key is what
    /// [`Self::from_seed`] gives for its seed.
    pub fn from_seeds(backend: Backend, seeds: &[[u8; 64]; BATCH]) -> [Self; BATCH] {
        let mut keys = [Self::BLANK; BATCH];
        Self::generate(&mut keys, backend, seeds);
        keys
    }

    /// ML-KEM.KeyGen_internal, Algorithm 16.
    fn generate<const COUNT: usize>(
        keys: &mut [Self; COUNT],
        backend: Backend,
        seeds: &[[u8; 64]; COUNT],
    ) {
        let (kernels, params) = (backend.kernels(), P::PARAMS);
        // Apart from the hashes the parts are all zeros, which are set and not copied.
        let mut parts = [KeyParts::<P>::ZERO; COUNT];
        let mut hashes = [const { Hash::h() }; COUNT];
        let mut scratch = pke::each_pair(&mut parts, &mut hashes, |_, parts, hash| (parts, hash));
        let mut new = pke::each_pair(keys, &mut scratch, |i, key, (parts, hash)| {
            let (d, z) = split_seed(&seeds[i]);
            key.backend = backend;
            let public = &mut key.bytes.as_mut()[params.vector_len()..];
            let (encoded, rest) = public.split_at_mut(params.encapsulation_key_len());
            rest[32..].copy_from_slice(z);
            parts.receive(d, encoded, hash)
        });
        pke::generate(kernels, params, &mut new, Hashing::Complete);
        for (i, (parts, hash)) in scratch.iter().enumerate() {
            let bytes = keys[i].bytes.as_mut();
            pke::encode_vector(kernels, parts.secret.as_ref(), bytes);
            bytes[P::DECAPSULATION_KEY_LEN - 64..][..32].copy_from_slice(hash.halves()[0]);
        }
    }

    /// Loads FIPS 203's `dk`, after checking its length, the modulus and hash of the public key
    /// inside it, and that the two halves belong together. No check can cover `z`.
    ///
    /// # Errors
    ///
    /// [`Error::KeyLength`], [`Error::ModulusCheck`], [`Error::HashCheck`] or
    /// [`Error::PairwiseCheck`].
    pub fn from_expanded(backend: Backend, bytes: &[u8]) -> Result<Self, Error> {
        let mut rows = P::Rows::ZERO;
        kem::check_expanded(backend.kernels(), P::PARAMS, bytes, rows.as_mut())?;
        let mut key = Self {
            backend,
            bytes: Array::ZERO,
        };
        key.bytes.as_mut().copy_from_slice(bytes);
        Ok(key)
    }

    /// FIPS 203's `dk`, which is secret.
    pub fn as_expanded(&self) -> &[u8] {
        self.bytes.as_ref()
    }

    /// The public key.
    pub fn encapsulation_key(&self) -> EncapsulationKey<P> {
        EncapsulationKey::from_checked(
            self.backend,
            Expanded::split(P::PARAMS, self.as_expanded()).key,
        )
    }

    /// Recovers the secret. A forged ciphertext gives a secret that its sender does not know.
    ///
    /// # Errors
    ///
    /// [`Error::CiphertextLength`].
    pub fn decapsulate(&self, ciphertext: &[u8]) -> Result<SharedSecret, Error> {
        let mut rows = P::Rows::ZERO;
        kem::decapsulate_bytes(
            self.backend.kernels(),
            P::PARAMS,
            self.as_expanded(),
            false,
            rows.as_mut(),
            ciphertext,
        )
    }

    /// Decodes the key and expands its matrix, once for all later decapsulations.
    pub fn prepare(&self) -> PreparedDecapsulationKey<P> {
        let kernels = self.backend.kernels();
        let Expanded {
            secret,
            key,
            hash,
            z,
        } = Expanded::split(P::PARAMS, self.as_expanded());
        let mut prepared = PreparedDecapsulationKey::<P> {
            backend: self.backend,
            parts: KeyParts::ZERO,
            hash: *hash,
            z: Secret(*z),
        };
        pke::decode_vector(kernels, secret, prepared.parts.secret.as_mut());
        pke::expand(kernels, P::PARAMS, key, prepared.parts.rows.as_mut());
        prepared
    }
}

/// Compares in constant time.
impl<P: ParameterSet> PartialEq for DecapsulationKey<P> {
    fn eq(&self, other: &Self) -> bool {
        crate::secret::reveal_equal(self.as_expanded(), other.as_expanded())
    }
}

impl<P: ParameterSet> Eq for DecapsulationKey<P> {}

impl<P: ParameterSet> Drop for DecapsulationKey<P> {
    fn drop(&mut self) {
        self.bytes.as_mut().wipe();
    }
}

/// A private key with its matrix expanded, from [`DecapsulationKey::prepare`]. Wiped on drop.
pub struct PreparedDecapsulationKey<P: ParameterSet> {
    backend: Backend,
    parts: KeyParts<P>,
    hash: [u8; 32],
    z: Secret<[u8; 32]>,
}

impl<P: ParameterSet> PreparedDecapsulationKey<P> {
    /// Recovers the secret. A forged ciphertext gives a secret that its sender does not know.
    ///
    /// # Errors
    ///
    /// [`Error::CiphertextLength`].
    pub fn decapsulate(&self, ciphertext: &[u8]) -> Result<SharedSecret, Error> {
        let key = PrivateKey {
            secret: self.parts.secret.as_ref(),
            rows: PublicRows::Expanded(self.parts.rows.as_ref()),
            hash: KeyHash::Known(&self.hash),
            z: &self.z,
        };
        kem::decapsulate(self.backend.kernels(), P::PARAMS, key, ciphertext)
    }
}

/// `d` and `z`.
pub(crate) fn split_seed(seed: &[u8; 64]) -> (&[u8; 32], &[u8; 32]) {
    let (halves, _) = seed.as_chunks();
    (&halves[0], &halves[1])
}

macro_rules! debug_without_contents {
    ($($type:ident),*) => {$(
        impl<P: ParameterSet> fmt::Debug for $type<P> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}({}, {})", stringify!($type), P::NAME, self.backend)
            }
        }
    )*};
}

debug_without_contents!(
    EncapsulationKey,
    PreparedEncapsulationKey,
    DecapsulationKey,
    PreparedDecapsulationKey
);
