//! Constant vectors, computed from their formulas for any vector width.

use crate::field::{Factor, R, ZETAS, gamma, product};
use crate::poly::N;

/// The array of `$body` for each index `$i`, where `array::from_fn` is not `const`.
macro_rules! table {
    ($zero:expr; $i:ident => $body:expr) => {{
        let mut table = [$zero; _];
        let mut $i = 0;
        while $i < table.len() {
            table[$i] = $body;
            $i += 1;
        }
        table
    }};
}
pub(super) use table;

/// A [`Factor`] for each 16-bit lane.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub(super) struct Factors<const LANES: usize> {
    pub(super) scaled: [i16; LANES],
    pub(super) twisted: [i16; LANES],
}

impl<const LANES: usize> Factors<LANES> {
    pub(super) const ZERO: Self = Self {
        scaled: [0; LANES],
        twisted: [0; LANES],
    };

    const fn new(factors: [Factor; LANES]) -> Self {
        Self {
            scaled: table![0; lane => factors[lane].scaled],
            twisted: table![0; lane => factors[lane].twisted],
        }
    }

    /// The twiddle factors of the layer with butterflies of length `len`, for the vectors
    /// 2·`pair` and 2·`pair` + 1 once they have been shuffled for it.
    ///
    /// A shuffle interleaves two runs of `run` coefficients, two at a time. Each one rotates the
    /// bits of a coefficient's index, so the blocks of a layer come to repeat along the run.
    pub(super) const fn twiddles(len: usize, pair: usize, run: usize, inverse: bool) -> Self {
        let blocks_per_run = run / len;
        Self::new(table![ZETAS[0]; lane => {
            let block = (pair * LANES + lane) / run * blocks_per_run + lane / 2 % blocks_per_run;
            twiddle(len, block, inverse)
        }])
    }

    /// For vector `index` of a polynomial: 2¹⁶ for the first coefficient of each pair, and γ·2¹⁶
    /// for the second.
    pub(super) const fn gammas(index: usize) -> Self {
        Self::new(table![ZETAS[0]; lane => match lane % 2 {
            0 => Factor::new(R),
            _ => Factor::new(product(gamma((index * LANES + lane) / 2), R)),
        }])
    }
}

/// The factor of Algorithm 9, or of Algorithm 10 if `inverse`, for one block of a layer.
#[inline(always)]
pub(super) const fn twiddle(len: usize, block: usize, inverse: bool) -> Factor {
    let blocks = (N / 2) >> len.trailing_zeros();
    ZETAS[if inverse {
        2 * blocks - 1 - block
    } else {
        blocks + block
    }]
}

/// Makes a byte shuffle write zero.
pub(super) const NOTHING: u8 = 0x80;

/// After packing, each 64-bit word holds 4`d` bits, and for odd `d` every second word is moved up
/// by 4 bits. This is the byte of the even word (`odd` = 0) or of the odd word (`odd` = 1) that
/// output byte `index` takes, or [`NOTHING`]. For odd `d`, one byte in `d` takes from both.
///
/// It divides, and is for tables only. As it is inline, no compiled copy is left in the library.
#[inline]
pub(super) const fn packed_byte(d: usize, index: usize, odd: usize) -> u8 {
    let (group, byte) = (index / d, index % d);
    match odd {
        0 if byte < d.div_ceil(2) => (16 * group + byte) as u8,
        1 if byte >= d / 2 => (16 * group + 8 + byte - d / 2) as u8,
        _ => NOTHING,
    }
}
