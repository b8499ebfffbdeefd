//! Wiping, and the two places where a secret meets the optimiser.

use std::hint::black_box;
use std::ops::{Deref, DerefMut};

/// An array that is wiped on drop, aligned so that no vector straddles a cache line.
#[derive(Clone)]
#[repr(align(64))]
pub(crate) struct Wiped<T: Copy + Default, const N: usize>([T; N]);

impl<T: Copy + Default, const N: usize> Wiped<T, N> {
    #[inline(always)]
    pub(crate) fn zero() -> Self {
        Self([T::default(); N])
    }
}

impl<T: Copy + Default, const N: usize> Deref for Wiped<T, N> {
    type Target = [T; N];

    #[inline(always)]
    fn deref(&self) -> &[T; N] {
        &self.0
    }
}

impl<T: Copy + Default, const N: usize> DerefMut for Wiped<T, N> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T; N] {
        &mut self.0
    }
}

impl<T: Copy + Default, const N: usize> Drop for Wiped<T, N> {
    fn drop(&mut self) {
        wipe(&mut self.0);
    }
}

/// One bulk store that the optimiser must keep; a volatile store per element is many times slower.
pub(crate) fn wipe<T: Copy + Default>(values: &mut [T]) {
    values.fill(T::default());
    zeroize::optimization_barrier(values);
}

/// All ones if `x` is negative, else zero. The optimiser cannot see that only two values occur,
/// so it cannot turn a selection by this mask into a branch.
#[inline(always)]
pub(crate) fn negative_mask(x: i32) -> i32 {
    black_box(x >> 31)
}

/// All ones if `x` is not zero, else zero.
#[inline(always)]
pub(crate) fn nonzero_mask(x: i32) -> i32 {
    negative_mask(x | x.wrapping_neg())
}

/// All ones if the equally long `a` and `b` differ, else zero.
#[inline(always)]
pub(crate) fn difference_mask(a: &[u8], b: &[u8]) -> i32 {
    debug_assert_eq!(a.len(), b.len());
    nonzero_mask(
        a.iter()
            .zip(b)
            .fold(0, |bits, (a, b)| bits | (a ^ b))
            .into(),
    )
}

/// Makes public whether a mask is set. This is the crate's only branch on secret data, and the
/// taint check exempts it by name. It serves three verdicts that say nothing about a key in use: a
/// candidate g is thrown away, a stored key is damaged, and two shared secrets are equal.
#[inline(never)]
pub(crate) fn declassify(mask: i32) -> bool {
    if mask == 0 {
        return false;
    }
    // The side effect keeps this a real branch, so that the result is a constant on each path.
    zeroize::optimization_barrier(&0u8);
    black_box(true)
}
