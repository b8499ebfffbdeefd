//! The hash functions and samplers of FIPS 203, section 4, one Keccak state at a time.

use crate::backend::{Implementation, Portable, SHAKE128_RATE, Sponge};
use crate::field::Q;
use crate::lanes::{SHA3_256_RATE, SHA3_512_RATE, SHA3_SUFFIX, SHAKE_SUFFIX, SHAKE256_RATE};
use crate::params::Eta;
use crate::poly::{N, NttPoly, Poly};
use crate::secret::{Secret, Wipe};

/// G(a ‖ b), in its two halves.
pub(super) fn g(a: &[u8; 32], b: &[u8]) -> (Secret<[u8; 32]>, Secret<[u8; 32]>) {
    let mut output = Output::ZERO;
    output.absorb(SHA3_512_RATE, SHA3_SUFFIX, a, b);
    (output.squeeze(), output.squeeze())
}

pub(super) fn h(ek: &[u8]) -> [u8; 32] {
    let mut output = Output::ZERO;
    output.absorb(SHA3_256_RATE, SHA3_SUFFIX, ek, &[]);
    *output.squeeze()
}

pub(super) fn j(z: &[u8; 32], c: &[u8]) -> Secret<[u8; 32]> {
    let mut output = Output::ZERO;
    output.absorb(SHAKE256_RATE, SHAKE_SUFFIX, z, c);
    output.squeeze()
}

/// SampleNTT(ρ ‖ j ‖ i), Algorithm 7.
pub(super) fn sample_ntt(rho: &[u8; 32], j: usize, i: usize, a_hat: &mut NttPoly) {
    let mut xof = Output::ZERO;
    xof.absorb(SHAKE128_RATE, SHAKE_SUFFIX, rho, &[j as u8, i as u8]);
    let mut filled = 0;
    while filled < N {
        let c = xof.squeeze::<3>().map(i16::from);
        for d in [c[0] | (c[1] & 15) << 8, c[1] >> 4 | c[2] << 4] {
            if d < Q && filled < N {
                a_hat.0[filled] = d;
                filled += 1;
            }
        }
    }
}

/// SamplePolyCBD(PRF(seed, n)), Algorithm 8.
pub(super) fn sample_poly_cbd(eta: Eta, seed: &[u8; 32], n: usize, f: &mut Poly) {
    let mut prf = Output::ZERO;
    prf.absorb(SHAKE256_RATE, SHAKE_SUFFIX, seed, &[n as u8]);
    match eta {
        Eta::Two => Portable.sample_cbd2(&prf.squeeze(), f),
        Eta::Three => Portable.sample_cbd3(&prf.squeeze(), f),
    }
}

/// A sponge (FIPS 202, Algorithm 8). It absorbs where it lies, since a move would leave a copy.
struct Output {
    state: Sponge,
    rate: usize,
    position: usize,
}

impl Output {
    const ZERO: Self = Self {
        state: Sponge::ZERO,
        rate: 0,
        position: 0,
    };

    fn absorb(&mut self, rate: usize, suffix: u8, first: &[u8], second: &[u8]) {
        self.rate = rate;
        for byte in first.iter().chain(second).chain([&suffix]) {
            *self.next_byte() ^= byte;
        }
        self.state.0[rate - 1] ^= 0x80;
        self.position = rate;
    }

    fn squeeze<const LEN: usize>(&mut self) -> Secret<[u8; LEN]> {
        let mut bytes = Secret([0; LEN]);
        bytes.fill_with(|| *self.next_byte());
        bytes
    }

    fn next_byte(&mut self) -> &mut u8 {
        if self.position == self.rate {
            Portable.permute(&mut [Some(&mut self.state)]);
            self.position = 0;
        }
        self.position += 1;
        &mut self.state.0[self.position - 1]
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        self.state.0.wipe();
    }
}
