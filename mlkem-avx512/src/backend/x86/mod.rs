//! The x86-64 back ends: the only place in the crate where `unsafe` is allowed.

#![allow(unsafe_code)]

mod avx2;
mod avx512;
mod cpu;
mod tables;

#[cfg(test)]
pub(super) use cpu::Feature;
pub(super) use cpu::Features;

use super::{Kernels, Sponge};

/// The kernels called `name`, or the first feature that they need and `cpu` lacks.
pub(super) fn select(name: &str, cpu: Features) -> Result<Kernels, &'static str> {
    Ok(match name {
        "avx512" => return select("avx512-vbmi", cpu).or_else(|_| select("avx512-base", cpu)),
        "avx512-vbmi" => Kernels(avx512::Vbmi::new(cpu)?),
        "avx512-base" => Kernels(avx512::Base::new(cpu)?),
        _ => Kernels(avx2::Avx2::new(cpu)?),
    })
}

/// Implements the back-end trait for `$token` with the kernels of the calling module. Only a
/// successful check of every feature that they enable yields a `$token`. With `$variant`, the
/// kernels that pack and sample also get the token.
macro_rules! implement {
    ($token:ident, $lanes:literal $(, $variant:ident)?) => {
        impl Implementation for $token {
            fn lanes(&self) -> usize {
                $lanes
            }

            super::forward! {
                keccak::permute[](states: &mut [Option<&mut Sponge>]);
                ntt::ntt[](f: &Poly, out: &mut NttPoly);
                ntt::add_inverse_ntt[](f: &NttPoly, sum: &mut Poly);
                ntt::multiply[](matrix: &[NttPoly], vector: &[NttPoly], out: &mut [NttPoly]);
                ntt::reduce[](f: &mut NttPoly);
                sample::sample_uniform[$($variant)?](block: &Sponge, out: &mut [i16; UNIFORM_ROOM]) -> usize;
                sample::sample_cbd2[$($variant)?](bytes: &[u8; 128], out: &mut Poly);
                sample::sample_cbd3[$($variant)?](bytes: &[u8; 192], out: &mut Poly);
                pack::encode[$($variant)?](f: &NttPoly, out: &mut [u8; POLY_LEN]);
                pack::decode[$($variant)?](bytes: &[u8; POLY_LEN], out: &mut NttPoly) -> bool;
                pack::compress[$($variant)?](d: Bits, f: &Poly, out: &mut [u8]);
                pack::decompress[$($variant)?](d: Bits, bytes: &[u8], out: &mut Poly);
            }
        }
    };
}
use implement;

macro_rules! forward {
    ($(
        $module:ident::$kernel:ident[$($variant:ident)?]($($argument:ident: $type:ty),*)
        $(-> $output:ty)?;
    )*) => {$(
        fn $kernel(&self, $($argument: $type),*) $(-> $output)? {
            $(let $variant = *self;)?
            // SAFETY: `self` is the evidence that the CPU has every feature the kernel enables.
            unsafe { $module::$kernel($($variant,)? $($argument),*) }
        }
    )*};
}
use forward;

/// A pointer for each lane. Spare lanes repeat the first state: they compute the same result, and
/// store it over the same bytes.
#[inline(always)]
fn lane_pointers<const LANES: usize>(states: &mut [Option<&mut Sponge>]) -> [*mut Sponge; LANES] {
    let mut pointer = |lane: usize| Some(&raw mut **states.get_mut(lane)?.as_mut()?);
    let first = pointer(0).expect("a step has a state");
    core::array::from_fn(|lane| {
        if lane == 0 {
            first
        } else {
            pointer(lane).unwrap_or(first)
        }
    })
}
