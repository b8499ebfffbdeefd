//! Wiping, comparing and choosing between secrets.

use core::fmt;
use core::ops::{Deref, DerefMut};

use zeroize::optimization_barrier;

use crate::Error;
use crate::poly::{NttPoly, Poly};

/// The 32 bytes that both sides agree on. Wiped on drop, compared in constant time.
pub struct SharedSecret(pub(crate) Secret<[u8; 32]>);

impl SharedSecret {
    /// The secret's bytes.
    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }

    pub(crate) fn new(bytes: &[u8; 32]) -> Self {
        Self(Secret(*bytes))
    }
}

impl AsRef<[u8]> for SharedSecret {
    fn as_ref(&self) -> &[u8] {
        self.as_bytes()
    }
}

impl PartialEq for SharedSecret {
    fn eq(&self, other: &Self) -> bool {
        reveal_equal(self.as_bytes(), other.as_bytes())
    }
}

impl Eq for SharedSecret {}

impl fmt::Debug for SharedSecret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SharedSecret(..)")
    }
}

/// Overwrites with zeros at the speed of `memset`; volatile stores would go one element at a time.
pub(crate) trait Wipe {
    fn wipe(&mut self);
}

impl Wipe for [u8] {
    #[inline]
    fn wipe(&mut self) {
        self.fill(0);
        optimization_barrier(self);
    }
}

impl Wipe for [Poly] {
    #[inline]
    fn wipe(&mut self) {
        self.iter_mut().for_each(|poly| poly.0.fill(0));
        optimization_barrier(self);
    }
}

impl Wipe for [NttPoly] {
    #[inline]
    fn wipe(&mut self) {
        self.iter_mut().for_each(|poly| poly.0.fill(0));
        optimization_barrier(self);
    }
}

impl<T, const LEN: usize> Wipe for [T; LEN]
where
    [T]: Wipe,
{
    #[inline]
    fn wipe(&mut self) {
        self.as_mut_slice().wipe();
    }
}

impl Wipe for Poly {
    #[inline]
    fn wipe(&mut self) {
        core::slice::from_mut(self).wipe();
    }
}

impl Wipe for NttPoly {
    #[inline]
    fn wipe(&mut self) {
        core::slice::from_mut(self).wipe();
    }
}

/// A value that is wiped on drop.
pub(crate) struct Secret<T: Wipe>(pub(crate) T);

impl<T: Wipe> Deref for Secret<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Wipe> DerefMut for Secret<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

impl<T: Wipe> Drop for Secret<T> {
    fn drop(&mut self) {
        self.0.wipe();
    }
}

/// Decapsulates with the single-use key in `slot`, then drops it where it lies.
pub(crate) fn use_up<K>(
    slot: &mut Option<K>,
    decapsulate: impl FnOnce(&K) -> Result<SharedSecret, Error>,
) -> Result<SharedSecret, Error> {
    let result = decapsulate(slot.as_ref().ok_or(Error::KeyAlreadyUsed)?);
    *slot = None;
    result
}

/// 0xFF if `a` and `b` differ, else 0. The barriers hide from the compiler that only zero matters
/// in the difference and that the mask has two values; it could otherwise exit early or branch.
pub(crate) fn difference_mask(a: &[u8], b: &[u8]) -> u8 {
    assert_eq!(a.len(), b.len());
    let difference = core::hint::black_box(a.iter().zip(b).fold(0, |acc, (a, b)| acc | (a ^ b)));
    core::hint::black_box((u16::from(difference).wrapping_neg() >> 8) as u8)
}

/// Replaces `value` by `other` if `mask` is 0xFF, and keeps it if `mask` is 0.
pub(crate) fn replace_if(mask: u8, value: &mut [u8; 32], other: &[u8; 32]) {
    for (value, other) in value.iter_mut().zip(other) {
        *value ^= mask & (*value ^ other);
    }
}

/// Compares in constant time, where the verdict itself is public.
pub(crate) fn reveal_equal(a: &[u8], b: &[u8]) -> bool {
    let mut verdict = [difference_mask(a, b)];
    declassify(&mut verdict);
    verdict == [0]
}

/// Marks bytes that derive from a secret as public: ρ, or a verdict that the caller is told.
///
/// Passing them through a table is what clears their taint in valgrind, whose check exempts this
/// one function by name. So the code that is checked is the code that ships.
#[inline(never)]
pub(crate) fn declassify(bytes: &mut [u8]) {
    static IDENTITY: [u8; 256] = {
        let mut table = [0; 256];
        let mut i = 0;
        while i < 256 {
            table[i] = i as u8;
            i += 1;
        }
        table
    };
    let table = core::hint::black_box(&IDENTITY);
    for byte in bytes {
        *byte = table[usize::from(*byte)];
    }
}
