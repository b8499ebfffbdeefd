//! Loads, stores and modular arithmetic on 32 coefficients. The bounds are those of `field`.

use core::arch::x86_64::*;

use super::super::tables::Factors;
use crate::field::{BARRETT, Factor, Q};

pub(super) const LANES: usize = 32;

/// Vector `index` of `coefficients`.
#[inline]
#[target_feature(enable = "avx512f")]
pub(super) fn load(coefficients: &[i16], index: usize) -> __m512i {
    let source = &coefficients[LANES * index..][..LANES];
    // SAFETY: `source` is 64 bytes long.
    unsafe { _mm512_loadu_si512(source.as_ptr().cast()) }
}

#[inline]
#[target_feature(enable = "avx512f")]
pub(super) fn store(coefficients: &mut [i16], index: usize, value: __m512i) {
    let target = &mut coefficients[LANES * index..][..LANES];
    // SAFETY: `target` is 64 bytes long.
    unsafe { _mm512_storeu_si512(target.as_mut_ptr().cast(), value) }
}

#[inline]
#[target_feature(enable = "avx512f")]
pub(super) fn load_words(words: &[i32; 16]) -> __m512i {
    // SAFETY: `words` is 64 bytes long.
    unsafe { _mm512_loadu_si512(words.as_ptr().cast()) }
}

/// The first 64 of `bytes`, or all of them and then zeros.
#[inline]
#[target_feature(enable = "avx512bw")]
pub(super) fn load_bytes(bytes: &[u8]) -> __m512i {
    // SAFETY: the mask covers only bytes of the slice, and the others are not accessed.
    unsafe { _mm512_maskz_loadu_epi8(first_bytes(bytes.len()), bytes.as_ptr().cast()) }
}

/// Stores as much of `value` as fits.
#[inline]
#[target_feature(enable = "avx512bw")]
pub(super) fn store_bytes(bytes: &mut [u8], value: __m512i) {
    // SAFETY: the mask covers only bytes of the slice, and the others are not accessed.
    unsafe { _mm512_mask_storeu_epi8(bytes.as_mut_ptr().cast(), first_bytes(bytes.len()), value) }
}

#[inline(always)]
fn first_bytes(len: usize) -> __mmask64 {
    if len < 64 { (1 << len) - 1 } else { u64::MAX }
}

/// Hides where a value comes from, at no cost. The compiler rewrites some instructions into longer
/// sequences when it can see their operands.
#[inline]
#[target_feature(enable = "avx512f")]
pub(super) fn opaque(mut value: __m512i) -> __m512i {
    // SAFETY: the assembly is a comment.
    unsafe {
        core::arch::asm!("/* {} */", inout(zmm_reg) value, options(pure, nomem, nostack, preserves_flags))
    };
    value
}

/// A shift count that depends on a const parameter. It compiles to an immediate.
#[inline]
#[target_feature(enable = "avx512f")]
pub(super) fn count(bits: usize) -> __m128i {
    _mm_cvtsi32_si128(bits as i32)
}

/// A constant factor for each lane.
#[derive(Clone, Copy)]
pub(super) struct Multiplier {
    scaled: __m512i,
    twisted: __m512i,
}

impl Multiplier {
    #[inline]
    #[target_feature(enable = "avx512bw")]
    pub(super) fn splat(factor: Factor) -> Self {
        Self {
            scaled: _mm512_set1_epi16(factor.scaled),
            twisted: _mm512_set1_epi16(factor.twisted),
        }
    }

    #[inline]
    #[target_feature(enable = "avx512bw")]
    pub(super) fn load(factors: &Factors<LANES>) -> Self {
        Self {
            scaled: load(&factors.scaled, 0),
            twisted: load(&factors.twisted, 0),
        }
    }

    #[inline]
    #[target_feature(enable = "avx512bw")]
    pub(super) fn times(self, x: __m512i) -> __m512i {
        let multiple =
            _mm512_mulhi_epi16(_mm512_mullo_epi16(x, self.twisted), _mm512_set1_epi16(Q));
        _mm512_sub_epi16(_mm512_mulhi_epi16(x, self.scaled), multiple)
    }
}

#[inline]
#[target_feature(enable = "avx512bw")]
pub(super) fn barrett_reduce(x: __m512i) -> __m512i {
    let quotient = _mm512_mulhrs_epi16(x, _mm512_set1_epi16(BARRETT));
    _mm512_sub_epi16(x, _mm512_mullo_epi16(quotient, _mm512_set1_epi16(Q)))
}

#[inline]
#[target_feature(enable = "avx512bw")]
pub(super) fn canonical(x: __m512i) -> __m512i {
    let r = barrett_reduce(x);
    _mm512_min_epu16(r, _mm512_add_epi16(r, _mm512_set1_epi16(Q)))
}
