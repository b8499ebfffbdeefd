use core::fmt;

use crate::kem::{self, KeyHash, PrivateKey};
use crate::keys::split_seed;
use crate::lanes::Hash;
use crate::params::{Array, ParameterSet};
use crate::pke::{self, Hashing, KeyParts, NewKey, PublicRows};
use crate::secret::{Secret, use_up};
use crate::{BATCH, Backend, Error, SharedSecret};

/// An ML-KEM key for one exchange. Wiped on drop.
///
/// It gives the same results as a [`DecapsulationKey`](crate::DecapsulationKey) of the same seed,
/// for less: the matrix is kept from key generation, the private key is never encoded, and the
/// public key is hashed in lanes that would be idle.
///
/// ```
/// use mlkem_avx512::{Backend, EphemeralKey, MlKem768};
///
/// # let (seed, coins) = ([1; 64], [2; 32]);
/// let backend = Backend::detect();
/// let key = EphemeralKey::<MlKem768>::from_seed(backend, &seed);
/// let (ciphertext, sent) =
///     mlkem_avx512::encapsulate::<MlKem768>(backend, key.encapsulation_key(), &coins)?;
/// assert_eq!(key.decapsulate(&ciphertext)?, sent);
/// # Ok::<(), mlkem_avx512::Error>(())
/// ```
pub struct EphemeralKey<P: ParameterSet> {
    backend: Backend,
    parts: KeyParts<P>,
    encoded: P::EncapsulationKey,
    /// H(ek), finished or not.
    hash: Hash,
    /// `d ‖ z`.
    seed: Secret<[u8; 64]>,
}

impl<P: ParameterSet> EphemeralKey<P> {
    const BLANK: Self = Self {
        backend: Backend::portable(),
        parts: KeyParts::ZERO,
        encoded: Array::ZERO,
        hash: Hash::h(),
        seed: Secret([0; 64]),
    };

    /// Generates the key of the seed `d ‖ z`.
    pub fn from_seed(backend: Backend, seed: &[u8; 64]) -> Self {
        let mut key = Self::BLANK;
        // The rest of H(ek) waits, to run beside J in decapsulation.
        pke::generate(
            backend.kernels(),
            P::PARAMS,
            &mut [key.receive(backend, seed)],
            Hashing::InSpareLanes,
        );
        pke::transpose(P::PARAMS, key.parts.rows.as_mut());
        key
    }

    /// Generates a batch, which keeps every Keccak lane busy. Each key is what
    /// [`Self::from_seed`] gives for its seed.
    pub fn from_seeds(backend: Backend, seeds: &[[u8; 64]; BATCH]) -> [Self; BATCH] {
        let mut keys = [Self::BLANK; BATCH];
        Self::generate_batch(keys.each_mut(), backend, seeds);
        keys
    }

    /// As [`Self::from_seeds`], but builds each key in its slot, over whatever was there. Slots on
    /// the heap keep the batch off the stack, and no copy of a key is left behind.
    pub fn from_seeds_in_place(
        slots: [&mut Option<Self>; BATCH],
        backend: Backend,
        seeds: &[[u8; 64]; BATCH],
    ) {
        Self::generate_batch(slots.map(|slot| slot.insert(Self::BLANK)), backend, seeds);
    }

    fn generate_batch(mut keys: [&mut Self; BATCH], backend: Backend, seeds: &[[u8; 64]; BATCH]) {
        let mut seeds = seeds.each_ref();
        let mut new = pke::each_pair(&mut keys, &mut seeds, |_, key, seed| {
            key.receive(backend, seed)
        });
        pke::generate(backend.kernels(), P::PARAMS, &mut new, Hashing::Complete);
        for key in keys {
            pke::transpose(P::PARAMS, key.parts.rows.as_mut());
        }
    }

    fn receive<'a>(&'a mut self, backend: Backend, seed: &'a [u8; 64]) -> NewKey<'a> {
        let (d, _) = split_seed(seed);
        self.backend = backend;
        *self.seed = *seed;
        self.parts.receive(d, self.encoded.as_mut(), &mut self.hash)
    }

    /// The public key to send: FIPS 203's `ek`.
    pub fn encapsulation_key(&self) -> &[u8] {
        self.encoded.as_ref()
    }

    /// Recovers the secret. A forged ciphertext gives a secret that its sender does not know.
    ///
    /// # Errors
    ///
    /// [`Error::CiphertextLength`].
    pub fn decapsulate(self, ciphertext: &[u8]) -> Result<SharedSecret, Error> {
        self.recover(ciphertext)
    }

    /// As [`Self::decapsulate`], but wipes the key where it lies and leaves `None`. Use it for a
    /// key on the heap: moving a value out of a `Box` leaves its bytes behind.
    ///
    /// # Errors
    ///
    /// [`Error::CiphertextLength`], or [`Error::KeyAlreadyUsed`] if the slot is empty.
    pub fn decapsulate_in_place(
        slot: &mut Option<Self>,
        ciphertext: &[u8],
    ) -> Result<SharedSecret, Error> {
        use_up(slot, |key| key.recover(ciphertext))
    }

    /// For `kem-suite`; no part of the API.
    #[doc(hidden)]
    pub fn seed(&self) -> &[u8; 64] {
        &self.seed
    }

    /// Decapsulates and keeps the key. For `kem-suite`; no part of the API.
    #[doc(hidden)]
    pub fn recover(&self, ciphertext: &[u8]) -> Result<SharedSecret, Error> {
        let key = PrivateKey {
            secret: self.parts.secret.as_ref(),
            rows: PublicRows::Expanded(self.parts.rows.as_ref()),
            hash: KeyHash::Begun {
                state: &self.hash,
                key: self.encapsulation_key(),
            },
            z: split_seed(&self.seed).1,
        };
        kem::decapsulate(self.backend.kernels(), P::PARAMS, key, ciphertext)
    }
}

impl<P: ParameterSet> fmt::Debug for EphemeralKey<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "EphemeralKey({}, {})", P::NAME, self.backend)
    }
}
