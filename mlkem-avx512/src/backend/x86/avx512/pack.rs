//! Compression, and packing of `D`-bit values into bytes.

use core::arch::x86_64::*;

use super::Variant;
use super::vector::{canonical, count, load, load_bytes, store, store_bytes};
use crate::backend::kernels::with_bits;
use crate::field::Q;
use crate::params::{Bits, POLY_LEN};
use crate::poly::{NttPoly, Poly};

#[target_feature(enable = "avx512bw")]
pub(super) fn encode(variant: impl Variant, f: &NttPoly, out: &mut [u8; POLY_LEN]) {
    for i in 0..8 {
        pack::<12>(variant, load(&f.0, i), out, i);
    }
}

#[target_feature(enable = "avx512bw")]
pub(super) fn decode(variant: impl Variant, bytes: &[u8; POLY_LEN], out: &mut NttPoly) -> bool {
    let mut largest = _mm512_setzero_si512();
    for i in 0..8 {
        let values = unpack::<12>(variant, bytes, i);
        largest = _mm512_max_epi16(largest, values);
        store(&mut out.0, i, values);
    }
    _mm512_cmpge_epi16_mask(largest, _mm512_set1_epi16(Q)) == 0
}

#[target_feature(enable = "avx512bw")]
pub(super) fn compress(variant: impl Variant, d: Bits, f: &Poly, out: &mut [u8]) {
    with_bits!(d, compress_to(variant, f, out));
}

#[target_feature(enable = "avx512bw")]
pub(super) fn decompress(variant: impl Variant, d: Bits, bytes: &[u8], out: &mut Poly) {
    with_bits!(d, decompress_from(variant, bytes, out));
}

/// The estimate of x·2ᴰ/q is short by under 8q/2¹⁵ < 1 before it is rounded, so it is right or one
/// too small. The remainder tells which.
#[target_feature(enable = "avx512bw")]
fn compress_to<const D: usize>(variant: impl Variant, f: &Poly, out: &mut [u8]) {
    let out = &mut out[..32 * D];
    let reciprocal = _mm512_set1_epi16(const { ((1 << (D + 12)) / Q as i32) as i16 });
    for i in 0..8 {
        let x = canonical(load(&f.0, i));
        let estimate = _mm512_mulhrs_epi16(_mm512_slli_epi16::<3>(x), reciprocal);
        let multiple = _mm512_mullo_epi16(estimate, _mm512_set1_epi16(Q));
        let remainder = _mm512_sub_epi16(_mm512_sll_epi16(x, count(D)), multiple);
        let short = _mm512_cmpgt_epi16_mask(remainder, _mm512_set1_epi16(const { Q / 2 }));
        let rounded = _mm512_mask_add_epi16(estimate, short, estimate, _mm512_set1_epi16(1));
        pack::<D>(
            variant,
            _mm512_and_si512(rounded, _mm512_set1_epi16((1 << D) - 1)),
            out,
            i,
        );
    }
}

#[target_feature(enable = "avx512bw")]
fn decompress_from<const D: usize>(variant: impl Variant, bytes: &[u8], out: &mut Poly) {
    let bytes = &bytes[..32 * D];
    for i in 0..8 {
        let fraction = _mm512_sll_epi16(unpack::<D>(variant, bytes, i), count(15 - D));
        store(
            &mut out.0,
            i,
            _mm512_mulhrs_epi16(fraction, _mm512_set1_epi16(Q)),
        );
    }
}

/// Writes 32 values as group `index` of `out`. It may overwrite later groups, so go upwards.
#[inline]
#[target_feature(enable = "avx512bw")]
fn pack<const D: usize>(variant: impl Variant, values: __m512i, out: &mut [u8], index: usize) {
    let out = &mut out[4 * D * index..];
    if D == 1 {
        return out[..4].copy_from_slice(&_mm512_test_epi16_mask(values, values).to_le_bytes());
    }
    let pairs = _mm512_madd_epi16(values, _mm512_set1_epi32(1 << (16 + D) | 1));
    let gap = 32 - 2 * D;
    let fours = _mm512_srl_epi64(
        _mm512_sllv_epi32(pairs, _mm512_set1_epi64(gap as i64)),
        count(gap),
    );
    let fours = if D.is_multiple_of(2) {
        fours
    } else {
        _mm512_sllv_epi64(fours, _mm512_setr_epi64(0, 4, 0, 4, 0, 4, 0, 4))
    };
    store_bytes(out, variant.gather::<D>(fours));
}

/// The 32 values of group `index` of `bytes`.
#[inline]
#[target_feature(enable = "avx512bw")]
pub(super) fn unpack<const D: usize>(variant: impl Variant, bytes: &[u8], index: usize) -> __m512i {
    let values = variant.spread::<D>(load_bytes(&bytes[4 * D * index..]));
    _mm512_and_si512(values, _mm512_set1_epi16((1 << D) - 1))
}
