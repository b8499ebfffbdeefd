//! Rejection and binomial sampling.

use core::arch::x86_64::*;

use super::super::tables::table;
use super::Variant;
use super::pack::unpack;
use super::vector::{LANES, load, store};
use crate::backend::kernels::{Sponge, UNIFORM_ROOM};
use crate::poly::Poly;

#[target_feature(enable = "avx512bw,popcnt")]
pub(super) fn sample_uniform(
    variant: impl Variant,
    block: &Sponge,
    out: &mut [i16; UNIFORM_ROOM],
) -> usize {
    variant.accept(block, out)
}

/// The tables are registers, so the look-ups take constant time.
#[target_feature(enable = "avx512bw")]
pub(super) fn sample_cbd2(variant: impl Variant, bytes: &[u8; 128], out: &mut Poly) {
    let coefficients = load(&const { binomial(2) }, 0);
    for i in 0..8 {
        store(
            &mut out.0,
            i,
            _mm512_permutexvar_epi16(unpack::<4>(variant, bytes, i), coefficients),
        );
    }
}

#[target_feature(enable = "avx512bw")]
pub(super) fn sample_cbd3(variant: impl Variant, bytes: &[u8; 192], out: &mut Poly) {
    let coefficients = &const { binomial(3) };
    let (low, high) = (load(coefficients, 0), load(coefficients, 1));
    for i in 0..8 {
        store(
            &mut out.0,
            i,
            _mm512_permutex2var_epi16(low, unpack::<6>(variant, bytes, i), high),
        );
    }
}

/// The coefficient that SamplePolyCBD makes of each value of 2η bits.
const fn binomial(eta: usize) -> [i16; 2 * LANES] {
    table![0; bits => (bits % (1 << eta)).count_ones() as i16 - (bits >> eta).count_ones() as i16]
}
