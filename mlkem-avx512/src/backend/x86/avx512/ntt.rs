//! The NTT, its inverse, and products in its domain. A polynomial stays in 8 registers through all
//! 7 layers.

use core::arch::x86_64::*;

use super::super::tables::{Factors, table, twiddle};
use super::vector::{
    LANES, Multiplier, barrett_reduce, canonical, load, load_words, opaque, store,
};
use crate::backend::kernels::unrolled;
use crate::field::{Factor, INVERSE_128, Q, Q_INVERSE, R, product, zeta};
use crate::poly::{NttPoly, Poly};

/// For the layers of length 16, 8, 4 and 2, and each pair of vectors.
type Twiddles = [[Factors<LANES>; 4]; 4];

static FORWARD: Twiddles = twiddles(false);
static INVERSE: Twiddles = twiddles(true);
static GAMMAS: [Factors<LANES>; 8] = table![Factors::ZERO; i => Factors::gammas(i)];

const fn twiddles(inverse: bool) -> Twiddles {
    table![[Factors::ZERO; 4]; layer =>
        table![Factors::ZERO; pair => Factors::twiddles(16 >> layer, pair, LANES, inverse)]]
}

/// Interleaves two vectors, two coefficients at a time. Five times over is the identity, so one
/// shuffle serves four layers and then restores the order.
const INTERLEAVE: [[i32; 16]; 2] =
    table![[0; 16]; half => table![0; i => (8 * half + i / 2 + i % 2 * 16) as i32]];
const DEINTERLEAVE: [[i32; 16]; 2] = table![[0; 16]; odd => table![0; i => (2 * i + odd) as i32]];

#[target_feature(enable = "avx512bw")]
pub(super) fn ntt(f: &Poly, out: &mut NttPoly) {
    let mut v = load_all(&f.0);
    forward_layer::<4>(&mut v);
    forward_layer::<2>(&mut v);
    forward_layer::<1>(&mut v);
    let (pairs, _) = v.as_chunks_mut::<2>();
    for layer in &FORWARD {
        for (pair, zetas) in pairs.iter_mut().zip(layer) {
            let [x, y] = shuffle(*pair, &INTERLEAVE);
            *pair = butterfly(x, y, Multiplier::load(zetas)).into();
        }
    }
    for (i, pair) in pairs.iter().enumerate() {
        let [x, y] = shuffle(*pair, &INTERLEAVE);
        store(&mut out.0, 2 * i, x);
        store(&mut out.0, 2 * i + 1, y);
    }
}

/// Butterflies between vectors that lie `GAP` apart.
#[inline]
#[target_feature(enable = "avx512bw")]
fn forward_layer<const GAP: usize>(v: &mut [__m512i; 8]) {
    for n in 0..4 {
        let (i, block) = (n + n / GAP * GAP, n / GAP);
        let zeta = Multiplier::splat(twiddle(LANES * GAP, block, false));
        (v[i], v[i + GAP]) = butterfly(v[i], v[i + GAP], zeta);
    }
}

#[target_feature(enable = "avx512bw")]
pub(super) fn add_inverse_ntt(f: &NttPoly, sum: &mut Poly) {
    let mut v = load_all(&f.0);
    let (pairs, _) = v.as_chunks_mut::<2>();
    unrolled!(LAYER in 3 2 1 0 => {
        for (pair, zetas) in pairs.iter_mut().zip(&INVERSE[LAYER]) {
            let [x, y] = shuffle(*pair, &DEINTERLEAVE);
            let (x, y) = inverse_butterfly(x, y, Multiplier::load(zetas));
            // This is the third layer of the inverse.
            *pair = [if LAYER == 1 { barrett_reduce(x) } else { x }, y];
        }
    });
    for pair in pairs {
        *pair = shuffle(*pair, &DEINTERLEAVE);
    }
    inverse_layer::<1>(&mut v);
    inverse_layer::<2>(&mut v);
    // Only these two hold coefficients that were sums in all of layers 4 to 6.
    (v[0], v[4]) = (barrett_reduce(v[0]), barrett_reduce(v[4]));

    // The last layer takes the scaling with it.
    let scale = Multiplier::splat(const { Factor::new(INVERSE_128) });
    let scaled_zeta = Multiplier::splat(const { Factor::new(product(zeta(1), INVERSE_128)) });
    for i in 0..4 {
        let (x, y) = inverse_butterfly(v[i], v[i + 4], scaled_zeta);
        let x = _mm512_add_epi16(scale.times(x), load(&sum.0, i));
        let y = _mm512_add_epi16(y, load(&sum.0, i + 4));
        store(&mut sum.0, i, x);
        store(&mut sum.0, i + 4, y);
    }
}

#[inline]
#[target_feature(enable = "avx512bw")]
fn inverse_layer<const GAP: usize>(v: &mut [__m512i; 8]) {
    for n in 0..4 {
        let (i, block) = (n + n / GAP * GAP, n / GAP);
        let zeta = Multiplier::splat(twiddle(LANES * GAP, block, true));
        (v[i], v[i + GAP]) = inverse_butterfly(v[i], v[i + GAP], zeta);
    }
}

#[inline]
#[target_feature(enable = "avx512bw")]
fn butterfly(a: __m512i, b: __m512i, zeta: Multiplier) -> (__m512i, __m512i) {
    let t = zeta.times(b);
    (_mm512_add_epi16(a, t), _mm512_sub_epi16(a, t))
}

#[inline]
#[target_feature(enable = "avx512bw")]
fn inverse_butterfly(a: __m512i, b: __m512i, zeta: Multiplier) -> (__m512i, __m512i) {
    (_mm512_add_epi16(a, b), zeta.times(_mm512_sub_epi16(b, a)))
}

#[inline]
#[target_feature(enable = "avx512f")]
fn shuffle([x, y]: [__m512i; 2], order: &[[i32; 16]; 2]) -> [__m512i; 2] {
    let (first, second) = (load_words(&order[0]), load_words(&order[1]));
    [
        _mm512_permutex2var_epi32(x, opaque(first), y),
        _mm512_permutex2var_epi32(x, opaque(second), y),
    ]
}

#[inline]
#[target_feature(enable = "avx512f")]
fn load_all(f: &[i16]) -> [__m512i; 8] {
    let mut v = [_mm512_setzero_si512(); 8];
    for (i, v) in v.iter_mut().enumerate() {
        *v = load(f, i);
    }
    v
}

#[target_feature(enable = "avx512bw")]
pub(super) fn multiply(matrix: &[NttPoly], vector: &[NttPoly], out: &mut [NttPoly]) {
    match vector.len() {
        2 => multiply_rank::<2>(matrix, vector, out),
        3 => multiply_rank::<3>(matrix, vector, out),
        _ => multiply_rank::<4>(matrix, vector, out),
    }
}

/// (a₀ + a₁X)(b₀ + b₁X) is (a₀, a₁)·(b₀, γb₁) + (a₀, a₁)·(b₁, b₀)X: two `vpmaddwd` on coefficients
/// in their natural order, whose right-hand sides serve every row.
#[inline]
#[target_feature(enable = "avx512bw")]
fn multiply_rank<const K: usize>(matrix: &[NttPoly], vector: &[NttPoly], out: &mut [NttPoly]) {
    let radix = Multiplier::splat(const { Factor::new(R) });
    let matrix = &matrix[..K * out.len()];
    for (i, gammas) in GAMMAS.iter().enumerate() {
        let mut factors = [[_mm512_setzero_si512(); 2]; K];
        for (factors, g) in factors.iter_mut().zip(&vector[..K]) {
            let b = load(&g.0, i);
            *factors = [
                opaque(Multiplier::load(gammas).times(b)),
                opaque(_mm512_rol_epi32::<16>(radix.times(b))),
            ];
        }
        for (row, out) in out.iter_mut().enumerate() {
            let (mut even, mut odd) = (_mm512_setzero_si512(), _mm512_setzero_si512());
            for (f, factors) in matrix[K * row..][..K].iter().zip(&factors) {
                let a = opaque(load(&f.0, i));
                even = _mm512_add_epi32(even, _mm512_madd_epi16(a, factors[0]));
                odd = _mm512_add_epi32(odd, _mm512_madd_epi16(a, factors[1]));
            }
            store(&mut out.0, i, montgomery_reduce(even, odd));
        }
    }
}

/// Reduces two vectors of 32-bit sums, and interleaves them.
#[inline]
#[target_feature(enable = "avx512bw")]
fn montgomery_reduce(even: __m512i, odd: __m512i) -> __m512i {
    const ODD: __mmask32 = 0xAAAA_AAAA;
    let low = _mm512_mask_blend_epi16(ODD, even, _mm512_slli_epi32::<16>(odd));
    let high = _mm512_mask_blend_epi16(ODD, _mm512_srli_epi32::<16>(even), odd);
    let quotient = _mm512_mullo_epi16(low, _mm512_set1_epi16(Q_INVERSE));
    _mm512_sub_epi16(high, _mm512_mulhi_epi16(quotient, _mm512_set1_epi16(Q)))
}

#[target_feature(enable = "avx512bw")]
pub(super) fn reduce(f: &mut NttPoly) {
    for i in 0..8 {
        let reduced = canonical(load(&f.0, i));
        store(&mut f.0, i, reduced);
    }
}
