//! The AVX2 back end.

mod keccak;
mod ntt;
mod pack;
mod sample;
mod vector;

pub(super) use keccak::transpose;

use super::cpu::{Feature, Features};
use crate::backend::kernels::{Implementation, Sponge, UNIFORM_ROOM};
use crate::params::{Bits, POLY_LEN};
use crate::poly::{NttPoly, Poly};

/// Evidence that the CPU has all of [`Feature::AVX2`].
pub(super) struct Avx2(());

impl Avx2 {
    pub(super) fn new(cpu: Features) -> Result<&'static Self, &'static str> {
        cpu.require(Feature::AVX2).map(|()| &Self(()))
    }
}

super::implement!(Avx2, 4);
