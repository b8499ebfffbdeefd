//! Polynomials, and the bounds on their coefficients that all back ends share.
//!
//! Coefficients are signed, lazily reduced, and always in the order of FIPS 203.

use crate::field::Q;

pub(crate) const N: usize = 256;

/// The forward NTT takes |c| < q and each of its seven layers adds under q.
pub(crate) const NTT_BOUND: i16 = 8 * Q;

/// Matrix entries are sampled, reduced or decoded from 12 bits.
pub(crate) const MATRIX_BOUND: i16 = 1 << 12;

/// An element of R_q.
#[derive(Clone)]
#[repr(C, align(64))]
pub(crate) struct Poly(pub(crate) [i16; N]);

/// An element of T_q: the NTT of a [`Poly`].
#[derive(Clone)]
#[repr(C, align(64))]
pub(crate) struct NttPoly(pub(crate) [i16; N]);

impl Poly {
    pub(crate) const ZERO: Self = Self([0; N]);
}

impl NttPoly {
    pub(crate) const ZERO: Self = Self([0; N]);
}

pub(crate) fn add_to(sum: &mut [i16; N], term: &[i16; N]) {
    for (sum, term) in sum.iter_mut().zip(term) {
        *sum += term;
    }
}

pub(crate) fn subtract_from(difference: &mut [i16; N], term: &[i16; N]) {
    for (difference, term) in difference.iter_mut().zip(term) {
        *difference -= term;
    }
}

/// For debug assertions: whether every |c| < `bound`.
pub(crate) fn is_below(coefficients: &[i16; N], bound: i16) -> bool {
    coefficients
        .iter()
        .fold(0, |max, c| c.unsigned_abs().max(max))
        < bound.unsigned_abs()
}

/// For debug assertions: whether every c is in 0..q.
pub(crate) fn is_canonical(coefficients: &[i16; N]) -> bool {
    coefficients
        .iter()
        .fold(0, |max, c| c.cast_unsigned().max(max))
        < Q.cast_unsigned()
}
