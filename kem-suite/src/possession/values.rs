//! Vectors of numbers modulo q.

use std::ops::{Deref, DerefMut};

use zeroize::optimization_barrier;

pub(super) const Q: i32 = 3329;

/// A buffer that never grows, and is wiped on drop at the speed of `memset`.
pub(super) struct Wiped<T: Copy + Default>(Box<[T]>);

impl<T: Copy + Default> Wiped<T> {
    pub(super) fn new(len: usize) -> Self {
        Self(vec![T::default(); len].into())
    }
}

impl<T: Copy + Default> Deref for Wiped<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T: Copy + Default> DerefMut for Wiped<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.0
    }
}

impl<T: Copy + Default> Drop for Wiped<T> {
    fn drop(&mut self) {
        wipe(&mut self.0);
    }
}

pub(super) fn wipe<T: Copy + Default>(values: &mut [T]) {
    values.fill(T::default());
    optimization_barrier(values);
}

/// x mod q, for |x| ≤ 1024q. The quotient is a product with ⌈2³⁵/q⌉, which is exact below 2²³.
pub(super) fn reduce(x: i32) -> i16 {
    const RECIPROCAL: u64 = (1u64 << 35).div_ceil(Q as u64);
    let x = (x + 1024 * Q) as u64;
    (x - ((x * RECIPROCAL) >> 35) * Q as u64) as i16
}

pub(super) fn add_to(sum: &mut [i32], term: &[i16]) {
    for (sum, &term) in sum.iter_mut().zip(term) {
        *sum = sum.wrapping_add(term.into());
    }
}

/// Adds `term` modulo q.
pub(super) fn shift(values: &mut [i16], term: &[i16]) {
    for (value, &term) in values.iter_mut().zip(term) {
        *value = reduce(i32::from(*value) + i32::from(term));
    }
}

pub(super) fn packed_len(count: usize) -> usize {
    (3 * count).div_ceil(2)
}

/// P12. Fills `out`, which has [`packed_len`] bytes.
pub(super) fn pack(values: &[i16], out: &mut [u8]) {
    let ((pairs, odd), (triples, tail)) = (values.as_chunks::<2>(), out.as_chunks_mut::<3>());
    for (&[a, b], triple) in pairs.iter().zip(triples) {
        *triple = [a as u8, ((a >> 8) | (b << 4)) as u8, (b >> 4) as u8];
    }
    if let [last] = odd {
        tail.copy_from_slice(&last.to_le_bytes());
    }
}

/// The inverse of [`pack`]; `None` for what that never writes.
pub(super) fn unpack(bytes: &[u8]) -> Option<Vec<i16>> {
    let (triples, tail) = bytes.as_chunks::<3>();
    let pairs = triples.iter().flat_map(|triple| {
        let [a, b, c] = triple.map(u16::from);
        [a | ((b & 15) << 8), (b >> 4) | (c << 4)]
    });
    pairs
        .chain(tail.first_chunk().copied().map(u16::from_le_bytes))
        .map(|value| (i32::from(value) < Q).then_some(value as i16))
        .collect()
}
