//! The AVX-512 back end. Its two variants differ only in how they move bytes and words across a
//! vector.

mod base;
mod keccak;
mod ntt;
mod pack;
mod sample;
mod vbmi;
mod vector;

use core::arch::x86_64::__m512i;

pub(super) use base::Base;
pub(super) use vbmi::Vbmi;

use crate::backend::kernels::{Implementation, Sponge, UNIFORM_ROOM};
use crate::params::{Bits, POLY_LEN};
use crate::poly::{NttPoly, Poly};

/// What VBMI and VBMI2 make shorter. A value of the type is the evidence that the CPU runs it.
trait Variant: Copy {
    /// Spreads the first 32 values of `D` bits over the 16-bit lanes. Their higher bits are junk.
    fn spread<const D: usize>(self, bytes: __m512i) -> __m512i;

    /// Brings together the bytes that [`packed_byte`](super::tables::packed_byte) describes, as the
    /// first 4`D` of the result.
    fn gather<const D: usize>(self, fours: __m512i) -> __m512i;

    /// As [`Kernels::sample_uniform`](crate::backend::Kernels::sample_uniform).
    fn accept(self, block: &Sponge, out: &mut [i16; UNIFORM_ROOM]) -> usize;
}

/// Implements [`Variant`] for `$token` with the functions of the calling module.
macro_rules! variant {
    ($token:ident) => {
        impl super::Variant for $token {
            #[inline(always)]
            fn spread<const D: usize>(self, bytes: __m512i) -> __m512i {
                // SAFETY: `self` is the evidence that the CPU has every feature that this enables.
                unsafe { spread::<D>(self, bytes) }
            }

            #[inline(always)]
            fn gather<const D: usize>(self, fours: __m512i) -> __m512i {
                // SAFETY: as above.
                unsafe { gather::<D>(self, fours) }
            }

            #[inline(always)]
            fn accept(self, block: &Sponge, out: &mut [i16; UNIFORM_ROOM]) -> usize {
                // SAFETY: as above.
                unsafe { accept(self, block, out) }
            }
        }
    };
}
use variant;

super::implement!(Base, 8, variant);
super::implement!(Vbmi, 8, variant);
