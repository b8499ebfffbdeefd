//! The back end for every target, and the reference for the others. It follows FIPS 203.

use super::keccak;
use super::kernels::{Implementation, SHAKE128_RATE, Sponge, UNIFORM_ROOM, with_bits};
use crate::field::{
    self, Factor, INVERSE_128, Q, R, ZETAS, barrett_reduce, canonical, gamma, montgomery_reduce,
    product,
};
use crate::params::{Bits, MAX_K, POLY_LEN};
use crate::poly::{N, NttPoly, Poly};
use crate::secret::Secret;

pub(crate) struct Portable;

impl Portable {
    /// Adds a ∘ b to `sum`, by Algorithms 11 and 12. Takes |c| < 2¹² in `a`, anything in `b` and
    /// |c| < 8q in `sum`. A product is under 2·2¹²·2498/2¹⁶ + q/2 + 1 < q, and it gives |c| < q.
    pub(crate) fn add_product(&self, a: &NttPoly, b: &NttPoly, sum: &mut NttPoly) {
        for (i, gamma) in RADIX_GAMMAS.iter().enumerate() {
            let (a0, a1) = (i32::from(a.0[2 * i]), i32::from(a.0[2 * i + 1]));
            let (b0, b1) = (b.0[2 * i], b.0[2 * i + 1]);
            let add = |c: &mut i16, x: i16, y: i16| {
                *c = barrett_reduce(*c + montgomery_reduce(a0 * i32::from(x) + a1 * i32::from(y)));
            };
            add(&mut sum.0[2 * i], RADIX.times(b0), gamma.times(b1));
            add(&mut sum.0[2 * i + 1], RADIX.times(b1), RADIX.times(b0));
        }
    }
}

impl Implementation for Portable {
    fn lanes(&self) -> usize {
        1
    }

    fn permute(&self, states: &mut [Option<&mut Sponge>]) {
        for state in states.iter_mut().flatten() {
            keccak::permute(state);
        }
    }

    /// Algorithm 7.
    fn sample_uniform(&self, block: &Sponge, out: &mut [i16; UNIFORM_ROOM]) -> usize {
        let mut accepted = 0;
        for c in block.prefix::<SHAKE128_RATE>().as_chunks::<3>().0 {
            let c = c.map(i16::from);
            for candidate in [c[0] | (c[1] & 15) << 8, c[1] >> 4 | c[2] << 4] {
                out[accepted] = candidate;
                accepted += usize::from(candidate < Q);
            }
        }
        accepted
    }

    fn sample_cbd2(&self, bytes: &[u8; 128], out: &mut Poly) {
        for (pair, byte) in out.0.as_chunks_mut().0.iter_mut().zip(bytes) {
            *pair = [i16::from(byte & 15), i16::from(byte >> 4)];
        }
        binomial::<2>(out);
    }

    fn sample_cbd3(&self, bytes: &[u8; 192], out: &mut Poly) {
        byte_decode::<6>(bytes, &mut out.0);
        binomial::<3>(out);
    }

    /// Algorithm 9.
    fn ntt(&self, f: &Poly, out: &mut NttPoly) {
        out.0 = f.0;
        forward_layer::<128>(&mut out.0);
        forward_layer::<64>(&mut out.0);
        forward_layer::<32>(&mut out.0);
        forward_layer::<16>(&mut out.0);
        forward_layer::<8>(&mut out.0);
        forward_layer::<4>(&mut out.0);
        forward_layer::<2>(&mut out.0);
    }

    /// Algorithm 10.
    fn add_inverse_ntt(&self, f: &NttPoly, sum: &mut Poly) {
        const SCALE: Factor = Factor::new(INVERSE_128);
        let mut copy = Secret(f.clone());
        let f = &mut copy.0.0;
        inverse_layer::<2, false>(f);
        inverse_layer::<4, false>(f);
        inverse_layer::<8, true>(f);
        inverse_layer::<16, false>(f);
        inverse_layer::<32, false>(f);
        inverse_layer::<64, true>(f);
        inverse_layer::<128, false>(f);
        for (sum, c) in sum.0.iter_mut().zip(f) {
            *sum += SCALE.times(*c);
        }
    }

    /// Algorithms 11 and 12, with one reduction for a whole row.
    fn multiply(&self, matrix: &[NttPoly], vector: &[NttPoly], out: &mut [NttPoly]) {
        // (b₀, γb₁) and (b₁, b₀) of each pair, times 2¹⁶. They serve every row.
        let mut storage = Secret([NttPoly::ZERO; 2 * MAX_K]);
        let (factors, _) = storage.as_chunks_mut::<2>();
        for (g, [even, odd]) in vector.iter().zip(&mut *factors) {
            for (i, gamma) in RADIX_GAMMAS.iter().enumerate() {
                let (b0, b1) = (g.0[2 * i], g.0[2 * i + 1]);
                (even.0[2 * i], even.0[2 * i + 1]) = (RADIX.times(b0), gamma.times(b1));
                (odd.0[2 * i], odd.0[2 * i + 1]) = (RADIX.times(b1), RADIX.times(b0));
            }
        }
        let k = vector.len();
        for (row, out) in out.iter_mut().enumerate() {
            let (mut c0, mut c1) = ([0; N / 2], [0; N / 2]);
            for (f, [even, odd]) in matrix[k * row..][..k].iter().zip(&*factors) {
                add_pair_products(&mut c0, f, even);
                add_pair_products(&mut c1, f, odd);
            }
            for i in 0..N / 2 {
                (out.0[2 * i], out.0[2 * i + 1]) =
                    (montgomery_reduce(c0[i]), montgomery_reduce(c1[i]));
            }
        }
    }

    fn reduce(&self, f: &mut NttPoly) {
        f.0.iter_mut().for_each(|c| *c = canonical(*c));
    }

    fn encode(&self, f: &NttPoly, out: &mut [u8; POLY_LEN]) {
        byte_encode::<12>(&f.0, out);
    }

    fn decode(&self, bytes: &[u8; POLY_LEN], out: &mut NttPoly) -> bool {
        byte_decode::<12>(bytes, &mut out.0);
        out.0.iter().fold(0, |signs, c| signs | (Q - 1 - c)) >= 0
    }

    fn compress(&self, d: Bits, f: &Poly, out: &mut [u8]) {
        with_bits!(d, compress(f, out));
    }

    fn decompress(&self, d: Bits, bytes: &[u8], out: &mut Poly) {
        with_bits!(d, decompress(bytes, out));
    }
}

const RADIX: Factor = Factor::new(R);

/// γ·2¹⁶ for each pair of coefficients.
static RADIX_GAMMAS: [Factor; N / 2] = {
    let mut table = [Factor::new(0); N / 2];
    let mut i = 0;
    while i < N / 2 {
        table[i] = Factor::new(product(gamma(i), R));
        i += 1;
    }
    table
};

fn add_pair_products(sums: &mut [i32; N / 2], a: &NttPoly, b: &NttPoly) {
    let product = |i: usize| i32::from(a.0[i]) * i32::from(b.0[i]);
    for (i, sum) in sums.iter_mut().enumerate() {
        *sum += product(2 * i) + product(2 * i + 1);
    }
}

/// Algorithm 8, on coefficients that each hold their 2η bits.
fn binomial<const ETA: usize>(f: &mut Poly) {
    for c in &mut f.0 {
        *c = (0..ETA)
            .map(|j| (*c >> j & 1) - (*c >> (ETA + j) & 1))
            .sum();
    }
}

fn forward_layer<const LEN: usize>(f: &mut [i16; N]) {
    let blocks = const { N / (2 * LEN) };
    for (block, zeta) in ZETAS[blocks..2 * blocks].iter().enumerate() {
        let (low, high) = f[2 * LEN * block..][..2 * LEN].split_at_mut(LEN);
        for (a, b) in low.iter_mut().zip(high) {
            let t = zeta.times(*b);
            (*a, *b) = (*a + t, *a - t);
        }
    }
}

fn inverse_layer<const LEN: usize, const REDUCE: bool>(f: &mut [i16; N]) {
    let blocks = const { N / (2 * LEN) };
    for (block, zeta) in ZETAS[blocks..2 * blocks].iter().rev().enumerate() {
        let (low, high) = f[2 * LEN * block..][..2 * LEN].split_at_mut(LEN);
        for (a, b) in low.iter_mut().zip(high) {
            let sum = if REDUCE {
                barrett_reduce(*a + *b)
            } else {
                *a + *b
            };
            (*a, *b) = (sum, zeta.times(*b - *a));
        }
    }
}

fn compress<const D: usize>(f: &Poly, out: &mut [u8]) {
    let mut rounded = Secret(Poly::ZERO);
    for (y, x) in rounded.0.0.iter_mut().zip(&f.0) {
        *y = field::compress(D, *x);
    }
    byte_encode::<D>(&rounded.0.0, out);
}

fn decompress<const D: usize>(bytes: &[u8], out: &mut Poly) {
    byte_decode::<D>(bytes, &mut out.0);
    // For d = 1 the compiler would otherwise see a choice between two values, and might branch.
    for y in &mut core::hint::black_box(out).0 {
        *y = field::decompress(D, *y);
    }
}

/// Algorithm 5. Eight coefficients fill `D` bytes.
fn byte_encode<const D: usize>(f: &[i16; N], out: &mut [u8]) {
    for (group, coefficients) in f.as_chunks::<8>().0.iter().enumerate() {
        let bits = (0..8).fold(0, |bits, i| {
            bits | u128::from(coefficients[i].cast_unsigned()) << (D * i)
        });
        out[D * group..][..D].copy_from_slice(&bits.to_le_bytes()[..D]);
    }
}

/// Algorithm 6, without the reduction modulo q.
fn byte_decode<const D: usize>(bytes: &[u8], out: &mut [i16; N]) {
    for (group, coefficients) in out.as_chunks_mut::<8>().0.iter_mut().enumerate() {
        let mut padded = [0; 16];
        padded[..D].copy_from_slice(&bytes[D * group..][..D]);
        let bits = u128::from_le_bytes(padded);
        for (i, c) in coefficients.iter_mut().enumerate() {
            *c = (bits >> (D * i)) as i16 & ((1 << D) - 1);
        }
    }
}
