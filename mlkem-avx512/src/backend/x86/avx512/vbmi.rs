//! The variant for Ice Lake, Zen 4 and later, which permute single bytes and compress words.
//!
//! Its three instructions are assembly. As intrinsics they could be inlined only into kernels that
//! enable VBMI, and each kernel would have to be written twice.

use core::arch::asm;
use core::arch::x86_64::*;

use super::super::cpu::{Feature, Features};
use super::super::tables::{NOTHING, packed_byte, table};
use super::pack::unpack;
use super::vector::{load_bytes, store};
use crate::backend::kernels::{Sponge, UNIFORM_ROOM};
use crate::field::Q;

/// Evidence that the CPU has all of [`Feature::VBMI`].
#[derive(Clone, Copy)]
pub(in super::super) struct Vbmi(());

impl Vbmi {
    pub(in super::super) fn new(cpu: Features) -> Result<&'static Self, &'static str> {
        cpu.require(Feature::VBMI).map(|()| &Self(()))
    }
}

super::variant!(Vbmi);

/// `$instruction` on a constant table and a vector. It takes the token as its evidence.
macro_rules! with_table {
    ($token:expr, $instruction:literal, $table:expr, $vector:expr) => {{
        let (Vbmi(()), table, vector) = ($token, load_bytes($table), $vector);
        let result: __m512i;
        // SAFETY: the token shows that the CPU has the instruction, which touches only its operands.
        unsafe {
            asm!(
                concat!($instruction, " {}, {}, {}"),
                lateout(zmm_reg) result, in(zmm_reg) table, in(zmm_reg) vector,
                options(pure, nomem, nostack, preserves_flags),
            )
        };
        result
    }};
}

#[inline]
#[target_feature(enable = "avx512bw")]
fn spread<const D: usize>(vbmi: Vbmi, bytes: __m512i) -> __m512i {
    // Each 64-bit word gets the bytes of its 4 values, and each of its bytes then picks 8 bits.
    let order: &[u8; 64] = &const { table![0; i => (i / 8 * 4 * D / 8 + i % 8) as u8] };
    let offsets: &[u8; 64] =
        &const { table![0; i => (i / 8 * 4 * D % 8 + i % 8 / 2 * D + i % 2 * 8) as u8] };
    let words = with_table!(vbmi, "vpermb", order, bytes);
    with_table!(vbmi, "vpmultishiftqb", offsets, words)
}

#[inline]
#[target_feature(enable = "avx512bw")]
fn gather<const D: usize>(vbmi: Vbmi, fours: __m512i) -> __m512i {
    let [even, odd, either] = &const {
        let (even, odd) = (packing_order(D, 0), packing_order(D, 1));
        [
            even,
            odd,
            table![0; i => if even[i] < odd[i] { even[i] } else { odd[i] }],
        ]
    };
    if D.is_multiple_of(2) {
        return with_table!(vbmi, "vpermb", either, fours);
    }
    _mm512_or_si512(
        with_table!(vbmi, "vpermb", even, fours),
        with_table!(vbmi, "vpermb", odd, fours),
    )
}

/// `vpermb` cannot write zero, but the last byte of a packed vector always is.
#[inline]
const fn packing_order(d: usize, odd: usize) -> [u8; 64] {
    table![0; i => match packed_byte(d, i % (4 * d), odd) {
        NOTHING => 63,
        byte => byte,
    }]
}

#[inline]
#[target_feature(enable = "avx512bw,popcnt")]
fn accept(vbmi: Vbmi, block: &Sponge, out: &mut [i16; UNIFORM_ROOM]) -> usize {
    let mut accepted = 0;
    // A block holds three and a half vectors of candidates.
    for (i, present) in [u32::MAX, u32::MAX, u32::MAX, 0xFFFF]
        .into_iter()
        .enumerate()
    {
        let mut candidates = unpack::<12>(vbmi, &block.0, i);
        let below = _mm512_mask_cmplt_epi16_mask(present, candidates, _mm512_set1_epi16(Q));
        // To memory this is microcoded on Zen 4, and with zeroing it has a false dependency.
        // SAFETY: `vbmi` shows that the CPU has the instruction, which touches only its operands.
        unsafe {
            asm!(
                "vpcompressw {0} {{{1}}}, {0}",
                inout(zmm_reg) candidates, in(kreg) below,
                options(pure, nomem, nostack, preserves_flags),
            )
        };
        store(&mut out[accepted..], 0, candidates);
        accepted += below.count_ones() as usize;
    }
    accepted
}
