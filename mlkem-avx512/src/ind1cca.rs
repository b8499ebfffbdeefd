//! IND-1-CCA KEMs on ML-KEM's encryption scheme, for ephemeral key exchange only.
//!
//! They skip ML-KEM's re-encryption, and are secure only while each key decapsulates **once**.
//! They are not part of FIPS 203.
//!
//! ```
//! use mlkem_avx512::ind1cca::{self, OneTimeKey, Rh};
//! use mlkem_avx512::{Backend, MlKem768};
//!
//! # let (seed, coins) = ([1; 32], [2; 64]);
//! let backend = Backend::detect();
//! let key = OneTimeKey::<MlKem768, Rh>::from_seed(backend, &seed);
//! let (ciphertext, sent) =
//!     ind1cca::encapsulate::<MlKem768, Rh>(backend, key.encapsulation_key(), &coins)?;
//! assert_eq!(key.decapsulate(&ciphertext)?, sent);
//! # Ok::<(), mlkem_avx512::Error>(())
//! ```
//!
//! A key cannot decapsulate twice:
//!
//! ```compile_fail,E0382
//! # use mlkem_avx512::{MlKem768, ind1cca::{OneTimeKey, Rh}};
//! fn twice(key: OneTimeKey<MlKem768, Rh>, ciphertext: &[u8]) {
//!     let _ = key.decapsulate(ciphertext);
//!     let _ = key.decapsulate(ciphertext);
//! }
//! ```
//!
//! It cannot be cloned:
//!
//! ```compile_fail,E0599
//! # use mlkem_avx512::{MlKem768, ind1cca::{Ch, OneTimeKey}};
//! fn copy(key: OneTimeKey<MlKem768, Ch>) -> [OneTimeKey<MlKem768, Ch>; 2] {
//!     [key.clone(), key]
//! }
//! ```
//!
//! It cannot be saved:
//!
//! ```compile_fail,E0599
//! # use mlkem_avx512::{MlKem768, ind1cca::{OneTimeKey, Rh}};
//! fn save(key: &OneTimeKey<MlKem768, Rh>) -> &[u8] {
//!     key.as_expanded()
//! }
//! ```
//!
//! Nor can it become the long-lived key that a certificate needs:
//!
//! ```compile_fail,E0277
//! # use mlkem_avx512::{DecapsulationKey, MlKem768, ind1cca::{OneTimeKey, Rh}};
//! fn keep(key: OneTimeKey<MlKem768, Rh>) -> DecapsulationKey<MlKem768> {
//!     key.into()
//! }
//! ```

use core::fmt::{self, Debug};
use core::marker::PhantomData;

use crate::backend::Kernels;
use crate::error::check_ciphertext_length;
use crate::keys::split_seed;
use crate::lanes::{Hash, Lanes};
use crate::params::{Array, ParameterSet, Params};
use crate::pke::{self, Encryption, Hashing, NewKey, PublicRows};
use crate::poly::NttPoly;
use crate::secret::{Wipe, reveal_equal, use_up};
use crate::{BATCH, Backend, Error, SharedSecret};

/// [`Rh`] or [`Ch`]. No other crate can implement it.
#[expect(private_bounds, reason = "it seals the trait")]
pub trait Transform: Blank + Copy + Debug + Send + Sync + 'static {
    /// `RH` or `CH`.
    const NAME: &'static str;
    /// Bytes that a ciphertext has beyond [`ParameterSet::CIPHERTEXT_LEN`].
    const TAG_LEN: usize;
    /// `[u8; P::CIPHERTEXT_LEN + TAG_LEN]`.
    type Ciphertext<P: ParameterSet>: AsRef<[u8]>
        + AsMut<[u8]>
        + Clone
        + Debug
        + Eq
        + Send
        + Sync
        + 'static;
}

trait Blank {
    fn blank_ciphertext<P: ParameterSet>() -> Self::Ciphertext<P>
    where
        Self: Transform;
}

/// T_RH (Jiang, Ma and Zhang, 2023): the ciphertext is `c` and the secret `SHA3-256(m ‖ c)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rh {}

impl Transform for Rh {
    const NAME: &'static str = "RH";
    const TAG_LEN: usize = 0;
    type Ciphertext<P: ParameterSet> = P::Ciphertext;
}

impl Blank for Rh {
    fn blank_ciphertext<P: ParameterSet>() -> <Self as Transform>::Ciphertext<P> {
        P::blank_ciphertext()
    }
}

/// T_CH (Huguenin-Dumittan and Vaudenay, 2022): the ciphertext is `c ‖ SHA3-256(0x01 ‖ m ‖ c)` and
/// the secret `SHA3-256(0x00 ‖ m)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ch {}

impl Transform for Ch {
    const NAME: &'static str = "CH";
    const TAG_LEN: usize = 32;
    type Ciphertext<P: ParameterSet> = P::TaggedCiphertext;
}

impl Blank for Ch {
    fn blank_ciphertext<P: ParameterSet>() -> <Self as Transform>::Ciphertext<P> {
        P::blank_tagged_ciphertext()
    }
}

/// Checks the encapsulation key `key` and encapsulates to it. `coins` is the message `m`, then the
/// encryption's randomness `r`.
///
/// # Errors
///
/// [`Error::KeyLength`] or [`Error::ModulusCheck`].
pub fn encapsulate<P: ParameterSet, T: Transform>(
    backend: Backend,
    key: &[u8],
    coins: &[u8; 64],
) -> Result<(T::Ciphertext<P>, SharedSecret), Error> {
    let (mut rows, mut ciphertext) = (P::Rows::ZERO, T::blank_ciphertext::<P>());
    let secret = seal(
        backend.kernels(),
        P::PARAMS,
        key,
        rows.as_mut(),
        coins,
        ciphertext.as_mut(),
    )?;
    Ok((ciphertext, secret))
}

/// A private key that decapsulates once. Wiped on drop.
pub struct OneTimeKey<P: ParameterSet, T: Transform> {
    backend: Backend,
    secret: P::Vector,
    encoded: P::EncapsulationKey,
    transform: PhantomData<T>,
}

impl<P: ParameterSet, T: Transform> OneTimeKey<P, T> {
    /// Generates the key of the seed `d`, which must never be used again.
    pub fn from_seed(backend: Backend, seed: &[u8; 32]) -> Self {
        let mut key = Self::blank(backend);
        Self::generate([&mut key], core::array::from_ref(seed));
        key
    }

    /// Generates a batch, which keeps every Keccak lane busy. Each key is what
    /// [`Self::from_seed`] gives for its seed.
    pub fn from_seeds(backend: Backend, seeds: &[[u8; 32]; BATCH]) -> [Self; BATCH] {
        let mut keys = core::array::from_fn(|_| Self::blank(backend));
        Self::generate(keys.each_mut(), seeds);
        keys
    }

    /// As [`Self::from_seeds`], but builds each key in its slot, over whatever was there. Slots on
    /// the heap keep the batch off the stack, and no copy of a key is left behind.
    pub fn from_seeds_in_place(
        slots: [&mut Option<Self>; BATCH],
        backend: Backend,
        seeds: &[[u8; 32]; BATCH],
    ) {
        Self::generate(slots.map(|slot| slot.insert(Self::blank(backend))), seeds);
    }

    #[inline]
    fn blank(backend: Backend) -> Self {
        Self {
            backend,
            secret: Array::ZERO,
            encoded: Array::ZERO,
            transform: PhantomData,
        }
    }

    fn generate<const COUNT: usize>(mut keys: [&mut Self; COUNT], seeds: &[[u8; 32]; COUNT]) {
        let kernels = keys[0].backend.kernels();
        let mut rows = [const { P::Rows::ZERO }; COUNT];
        let mut new = pke::each_pair(&mut keys, &mut rows, |i, key, rows| NewKey {
            d: &seeds[i],
            rows: rows.as_mut(),
            secret: key.secret.as_mut(),
            encoded: key.encoded.as_mut(),
            hash: None,
        });
        pke::generate(kernels, P::PARAMS, &mut new, Hashing::Complete);
    }

    /// The public key to send.
    pub fn encapsulation_key(&self) -> &[u8] {
        self.encoded.as_ref()
    }

    /// Recovers the secret, and uses the key up whatever the outcome.
    ///
    /// # Errors
    ///
    /// [`Error::CiphertextLength`], or for [`Ch`], [`Error::TagMismatch`].
    pub fn decapsulate(self, ciphertext: &[u8]) -> Result<SharedSecret, Error> {
        self.recover(ciphertext)
    }

    /// As [`Self::decapsulate`], but wipes the key where it lies and leaves `None`. Use it for a
    /// key on the heap: moving a value out of a `Box` leaves its bytes behind.
    ///
    /// # Errors
    ///
    /// Those of [`Self::decapsulate`], or [`Error::KeyAlreadyUsed`] if the slot is empty.
    pub fn decapsulate_in_place(
        slot: &mut Option<Self>,
        ciphertext: &[u8],
    ) -> Result<SharedSecret, Error> {
        use_up(slot, |key| key.recover(ciphertext))
    }

    fn recover(&self, ciphertext: &[u8]) -> Result<SharedSecret, Error> {
        check_ciphertext_length(ciphertext, P::CIPHERTEXT_LEN + T::TAG_LEN)?;
        open(
            self.backend.kernels(),
            P::PARAMS,
            self.secret.as_ref(),
            ciphertext,
        )
    }
}

impl<P: ParameterSet, T: Transform> Drop for OneTimeKey<P, T> {
    fn drop(&mut self) {
        self.secret.as_mut().wipe();
    }
}

impl<P: ParameterSet, T: Transform> Debug for OneTimeKey<P, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "OneTimeKey({}-{}, {})", P::NAME, T::NAME, self.backend)
    }
}

/// Encapsulates with CH if `ciphertext` has room for a tag, else with RH.
fn seal(
    kernels: Kernels,
    params: Params,
    key: &[u8],
    rows: &mut [NttPoly],
    coins: &[u8; 64],
    ciphertext: &mut [u8],
) -> Result<SharedSecret, Error> {
    pke::load_key(kernels, params, key, rows)?;
    let (message, randomness) = split_seed(coins);
    let (c, tag) = ciphertext.split_at_mut(params.ciphertext_len());
    let mut encryption = Encryption::new(
        params,
        PublicRows::Seeded {
            rho: pke::rho(key),
            rows,
        },
    );
    encryption.set_coins(randomness);
    encryption.sample(kernels);
    encryption.finish(kernels, message, c);
    if tag.is_empty() {
        return Ok(rh_secret(kernels, message, c));
    }
    let (secret, confirmation) = ch_secret_and_tag(kernels, message, c);
    tag.copy_from_slice(confirmation.halves()[0]);
    Ok(secret)
}

/// Decapsulates with CH if `ciphertext` has a tag, else with RH.
fn open(
    kernels: Kernels,
    params: Params,
    secret: &[NttPoly],
    ciphertext: &[u8],
) -> Result<SharedSecret, Error> {
    let (c, tag) = ciphertext.split_at(params.ciphertext_len());
    let message = pke::decrypt(kernels, params, secret, c);
    if tag.is_empty() {
        return Ok(rh_secret(kernels, &message, c));
    }
    let (secret, confirmation) = ch_secret_and_tag(kernels, &message, c);
    if reveal_equal(tag, confirmation.halves()[0]) {
        Ok(secret)
    } else {
        Err(Error::TagMismatch)
    }
}

fn rh_secret(kernels: Kernels, message: &[u8; 32], c: &[u8]) -> SharedSecret {
    SharedSecret::new(Hash::h().run(kernels, &[message, c]))
}

fn ch_secret_and_tag(kernels: Kernels, message: &[u8; 32], c: &[u8]) -> (SharedSecret, Hash) {
    let (mut tag, mut secret) = (Hash::h(), Hash::h());
    loop {
        let mut lanes = Lanes::new(kernels);
        tag.offer(&mut lanes, &[&[1], message, c]);
        secret.offer(&mut lanes, &[&[0], message]);
        if !lanes.permute() {
            return (SharedSecret::new(secret.halves()[0]), tag);
        }
    }
}
