//! What a back end provides, and the bounds that hold on all of them.

use crate::field::Q;
use crate::params::{Bits, POLY_LEN};
use crate::poly::{MATRIX_BOUND, NTT_BOUND, NttPoly, Poly, is_below, is_canonical};

pub(crate) const MAX_LANES: usize = 8;
pub(crate) const SHAKE128_RATE: usize = 168;

/// Coefficients that rejection sampling of one block may overwrite: its 112 candidates, rounded up
/// to whole vectors.
pub(crate) const UNIFORM_ROOM: usize = 128;

/// A Keccak state: 25 little-endian words, then padding up to a whole number of 256-bit vectors.
#[derive(Clone)]
#[repr(C, align(32))]
pub(crate) struct Sponge(pub(crate) [u8; 224]);

impl Sponge {
    pub(crate) const ZERO: Self = Self([0; _]);

    pub(crate) fn prefix<const LEN: usize>(&self) -> &[u8; LEN] {
        self.0.first_chunk().expect("no rate exceeds the state")
    }
}

/// The kernels of one back end. [`Kernels`] documents them.
pub(crate) trait Implementation: Sync {
    fn lanes(&self) -> usize;
    fn permute(&self, states: &mut [Option<&mut Sponge>]);
    fn sample_uniform(&self, block: &Sponge, out: &mut [i16; UNIFORM_ROOM]) -> usize;
    fn sample_cbd2(&self, bytes: &[u8; 128], out: &mut Poly);
    fn sample_cbd3(&self, bytes: &[u8; 192], out: &mut Poly);
    fn ntt(&self, f: &Poly, out: &mut NttPoly);
    fn add_inverse_ntt(&self, f: &NttPoly, sum: &mut Poly);
    fn multiply(&self, matrix: &[NttPoly], vector: &[NttPoly], out: &mut [NttPoly]);
    fn reduce(&self, f: &mut NttPoly);
    fn encode(&self, f: &NttPoly, out: &mut [u8; POLY_LEN]);
    fn decode(&self, bytes: &[u8; POLY_LEN], out: &mut NttPoly) -> bool;
    fn compress(&self, d: Bits, f: &Poly, out: &mut [u8]);
    fn decompress(&self, d: Bits, bytes: &[u8], out: &mut Poly);
}

/// Calls a back end's kernels, and in debug builds asserts their bounds.
///
/// Each result is congruent modulo q to that of the FIPS 203 function: Montgomery factors never
/// leave a kernel.
#[derive(Clone, Copy)]
pub(crate) struct Kernels(pub(super) &'static dyn Implementation);

impl Kernels {
    /// How many states [`Self::permute`] takes at most.
    pub(crate) fn lanes(self) -> usize {
        self.0.lanes()
    }

    /// Keccak-f\[1600\] on each state.
    pub(crate) fn permute(self, states: &mut [Option<&mut Sponge>]) {
        debug_assert!((1..=self.lanes()).contains(&states.len()));
        self.0.permute(states);
    }

    /// One SHAKE128 block of SampleNTT, Algorithm 7: writes the candidates below q to the start of
    /// `out` and returns their number. The block is public, and the time taken depends on it.
    pub(crate) fn sample_uniform(self, block: &Sponge, out: &mut [i16; UNIFORM_ROOM]) -> usize {
        self.0.sample_uniform(block, out)
    }

    /// SamplePolyCBD₂, Algorithm 8. Gives |c| ≤ 2.
    pub(crate) fn sample_cbd2(self, bytes: &[u8; 128], out: &mut Poly) {
        self.0.sample_cbd2(bytes, out);
        debug_assert!(is_below(&out.0, 3));
    }

    /// SamplePolyCBD₃, Algorithm 8. Gives |c| ≤ 3.
    pub(crate) fn sample_cbd3(self, bytes: &[u8; 192], out: &mut Poly) {
        self.0.sample_cbd3(bytes, out);
        debug_assert!(is_below(&out.0, 4));
    }

    /// NTT, Algorithm 9. Takes |c| < q. Each of seven layers adds a Montgomery product, which is
    /// under q, so it gives |c| < 8q with no reduction.
    pub(crate) fn ntt(self, f: &Poly, out: &mut NttPoly) {
        debug_assert!(is_below(&f.0, Q));
        self.0.ntt(f, out);
        debug_assert!(is_below(&out.0, NTT_BOUND));
    }

    /// Adds NTT⁻¹(f), Algorithm 10, to `sum`. Takes |c| < q in both, and gives |c| < 2q.
    ///
    /// A layer doubles the bound of its sums and leaves its products under q. Three layers reach
    /// 8q, which fits, so sums are reduced after layers 3 and 6. The final scaling is a product.
    pub(crate) fn add_inverse_ntt(self, f: &NttPoly, sum: &mut Poly) {
        debug_assert!(is_below(&f.0, Q) && is_below(&sum.0, Q));
        self.0.add_inverse_ntt(f, sum);
        debug_assert!(is_below(&sum.0, 2 * Q));
    }

    /// `matrix`, stored by rows, times `vector`, by Algorithms 11 and 12. Takes |c| < 2¹² in
    /// the matrix and anything in the 2 to 4 polynomials of the vector. Gives |c| < q.
    ///
    /// The vector is first multiplied by 2¹⁶, which leaves it at most 3q/4 + 1. A coefficient is
    /// then a sum of at most 8 products, under 8·2¹²·2498 in 32 bits, and one Montgomery reduction
    /// brings that under 1249 + q/2 + 1.
    pub(crate) fn multiply(self, matrix: &[NttPoly], vector: &[NttPoly], out: &mut [NttPoly]) {
        debug_assert_eq!(matrix.len(), out.len() * vector.len());
        debug_assert!(matrix.iter().all(|f| is_below(&f.0, MATRIX_BOUND)));
        self.0.multiply(matrix, vector, out);
        debug_assert!(out.iter().all(|f| is_below(&f.0, Q)));
    }

    /// Takes anything, and gives 0 ≤ c < q.
    pub(crate) fn reduce(self, f: &mut NttPoly) {
        self.0.reduce(f);
        debug_assert!(is_canonical(&f.0));
    }

    /// ByteEncode₁₂, Algorithm 5. Takes 0 ≤ c < q.
    pub(crate) fn encode(self, f: &NttPoly, out: &mut [u8; POLY_LEN]) {
        debug_assert!(is_canonical(&f.0));
        self.0.encode(f, out);
    }

    /// ByteDecode₁₂, Algorithm 6, unreduced: gives 0 ≤ c < 2¹². Returns whether every c < q.
    pub(crate) fn decode(self, bytes: &[u8; POLY_LEN], out: &mut NttPoly) -> bool {
        let reduced = self.0.decode(bytes, out);
        debug_assert!(is_below(&out.0, MATRIX_BOUND));
        reduced
    }

    /// ByteEncode_d(Compress_d(f)). Takes anything.
    pub(crate) fn compress(self, d: Bits, f: &Poly, out: &mut [u8]) {
        debug_assert_eq!(out.len(), d.poly_len());
        self.0.compress(d, f, out);
    }

    /// Decompress_d(ByteDecode_d(bytes)). Gives 0 ≤ c < q.
    pub(crate) fn decompress(self, d: Bits, bytes: &[u8], out: &mut Poly) {
        debug_assert_eq!(bytes.len(), d.poly_len());
        self.0.decompress(d, bytes, out);
        debug_assert!(is_canonical(&out.0));
    }
}

/// Calls `$kernel::<D>` for the `D` that `$d` names.
macro_rules! with_bits {
    ($d:expr, $($kernel:ident)::+ ($($argument:expr),*)) => {
        match $d {
            Bits::One => $($kernel)::+::<1>($($argument),*),
            Bits::Four => $($kernel)::+::<4>($($argument),*),
            Bits::Five => $($kernel)::+::<5>($($argument),*),
            Bits::Ten => $($kernel)::+::<10>($($argument),*),
            Bits::Eleven => $($kernel)::+::<11>($($argument),*),
        }
    };
}
pub(super) use with_bits;

/// The array of `$body` for each value of the constant `$i`. Unlike a loop it is unrolled at every
/// optimisation level, and `$i` can be an immediate operand.
macro_rules! unrolled {
    ($i:ident in $($value:literal)* => $body:expr) => {
        [$({
            const $i: usize = $value;
            $body
        }),*]
    };
}
pub(super) use unrolled;
