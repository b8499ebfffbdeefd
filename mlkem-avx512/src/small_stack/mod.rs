//! ML-KEM for devices: one polynomial of the matrix at a time, and every large buffer the caller's.
//!
//! It gives the same results as the rest of the crate, with a fraction of the stack and the code,
//! and more slowly. The source follows FIPS 203 line by line, so it is also the place to start
//! reading.
//!
//! ```
//! use mlkem_avx512::{MlKem512, ParameterSet, small_stack};
//!
//! # let (seed, coins) = ([1; 64], [2; 32]);
//! let mut private = [0; MlKem512::DECAPSULATION_KEY_LEN];
//! let public = small_stack::generate::<MlKem512>(&seed, &mut private)?;
//! let mut ciphertext = [0; MlKem512::CIPHERTEXT_LEN];
//! let sent = small_stack::encapsulate::<MlKem512>(public, &coins, &mut ciphertext)?;
//! assert_eq!(small_stack::decapsulate::<MlKem512>(&private, &ciphertext)?, sent);
//! # Ok::<(), mlkem_avx512::Error>(())
//! ```

mod encoding;
mod k_pke;
mod sampling;

use self::sampling::{g, h, j};
use crate::error::{check_ciphertext_length, check_key_length};
use crate::kem::Expanded;
use crate::keys::split_seed;
use crate::params::{MAX_CIPHERTEXT_LEN, Params};
use crate::secret::{Secret, difference_mask, replace_if};
use crate::{Error, ParameterSet, SharedSecret};

/// Writes the decapsulation key of the seed `d ‖ z` to `key`, which the caller wipes after use.
/// Returns the encapsulation key, which is a part of it.
///
/// # Errors
///
/// [`Error::KeyLength`].
pub fn generate<'a, P: ParameterSet>(
    seed: &[u8; 64],
    key: &'a mut [u8],
) -> Result<&'a [u8], Error> {
    check_key_length(key, P::DECAPSULATION_KEY_LEN)?;
    let (d, z) = split_seed(seed);
    key_gen_internal(P::PARAMS, d, z, key);
    encapsulation_key::<P>(key)
}

/// The encapsulation key inside the decapsulation key `key`.
///
/// # Errors
///
/// [`Error::KeyLength`].
pub fn encapsulation_key<P: ParameterSet>(key: &[u8]) -> Result<&[u8], Error> {
    check_key_length(key, P::DECAPSULATION_KEY_LEN)?;
    Ok(Expanded::split(P::PARAMS, key).key)
}

/// The input check on an encapsulation key (FIPS 203, section 7.2).
///
/// # Errors
///
/// [`Error::KeyLength`] or [`Error::ModulusCheck`].
pub fn check<P: ParameterSet>(key: &[u8]) -> Result<(), Error> {
    check_key_length(key, P::ENCAPSULATION_KEY_LEN)?;
    k_pke::check_modulus(P::PARAMS, key)
}

/// Checks the encapsulation key `key` and encapsulates to it. `coins` is FIPS 203's `m`.
///
/// # Errors
///
/// Those of [`check`], or [`Error::CiphertextLength`].
pub fn encapsulate<P: ParameterSet>(
    key: &[u8],
    coins: &[u8; 32],
    ciphertext: &mut [u8],
) -> Result<SharedSecret, Error> {
    check::<P>(key)?;
    check_ciphertext_length(ciphertext, P::CIPHERTEXT_LEN)?;
    Ok(encaps_internal(P::PARAMS, key, coins, ciphertext))
}

/// Checks the decapsulation key `key` (FIPS 203, section 7.3) and decapsulates with it.
///
/// A forged ciphertext is not an error: it gives a secret that its sender does not know.
///
/// # Errors
///
/// [`Error::KeyLength`], [`Error::CiphertextLength`] or [`Error::HashCheck`].
pub fn decapsulate<P: ParameterSet>(key: &[u8], ciphertext: &[u8]) -> Result<SharedSecret, Error> {
    check_key_length(key, P::DECAPSULATION_KEY_LEN)?;
    check_ciphertext_length(ciphertext, P::CIPHERTEXT_LEN)?;
    let dk = Expanded::split(P::PARAMS, key);
    if h(dk.key) != *dk.hash {
        return Err(Error::HashCheck);
    }
    Ok(decaps_internal(P::PARAMS, &dk, ciphertext))
}

/// ML-KEM.KeyGen_internal, Algorithm 16: dk is dk_PKE ‖ ek ‖ H(ek) ‖ z.
fn key_gen_internal(params: Params, d: &[u8; 32], z: &[u8; 32], dk: &mut [u8]) {
    let (dk_pke, rest) = dk.split_at_mut(params.vector_len());
    let (ek, rest) = rest.split_at_mut(params.encapsulation_key_len());
    k_pke::key_gen(params, d, ek, dk_pke);
    rest[..32].copy_from_slice(&h(ek));
    rest[32..].copy_from_slice(z);
}

/// ML-KEM.Encaps_internal, Algorithm 17.
fn encaps_internal(params: Params, ek: &[u8], m: &[u8; 32], c: &mut [u8]) -> SharedSecret {
    let (k, r) = g(m, &h(ek));
    k_pke::encrypt(params, ek, m, &r, c);
    SharedSecret(k)
}

/// ML-KEM.Decaps_internal, Algorithm 18.
fn decaps_internal(params: Params, dk: &Expanded<'_>, c: &[u8]) -> SharedSecret {
    let m = k_pke::decrypt(params, dk.secret, c);
    let (mut k, r) = g(&m, dk.hash);
    let k_bar = j(dk.z, c);
    let mut buffer = Secret([0; MAX_CIPHERTEXT_LEN]);
    let c_again = &mut buffer[..c.len()];
    k_pke::encrypt(params, dk.key, &m, &r, c_again);
    replace_if(difference_mask(c, c_again), &mut k, &k_bar);
    SharedSecret(k)
}
