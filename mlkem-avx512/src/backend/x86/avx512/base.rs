//! The variant for any CPU with AVX-512, such as Skylake-SP and Cascade Lake.
//!
//! There, only 32-bit words cross the four 128-bit quarters of a vector cheaply, and bytes move
//! only within a quarter. So each move is one step of each kind.

use core::arch::x86_64::*;

use super::super::cpu::{Feature, Features};
use super::super::tables::{NOTHING, packed_byte, table};
use super::vector::{load, load_bytes, load_words, opaque};
use crate::backend::kernels::{SHAKE128_RATE, Sponge, UNIFORM_ROOM};
use crate::field::Q;

/// Evidence that the CPU has all of [`Feature::AVX512`].
#[derive(Clone, Copy)]
pub(in super::super) struct Base(());

impl Base {
    pub(in super::super) fn new(cpu: Features) -> Result<&'static Self, &'static str> {
        cpu.require(Feature::AVX512).map(|()| &Self(()))
    }
}

super::variant!(Base);

/// Gives each quarter its `LEN` of the first 4`LEN` bytes, and the bytes that share a word with
/// them. They then start at byte [`lead`].
#[inline]
#[target_feature(enable = "avx512f")]
fn deal<const LEN: usize>(bytes: __m512i) -> __m512i {
    let order = &const { table![0; word => (word / 4 * LEN / 4 + word % 4) as i32] };
    _mm512_permutexvar_epi32(opaque(load_words(order)), bytes)
}

const fn lead(len: usize, quarter: usize) -> usize {
    quarter * len % 4
}

/// The shuffle that fills lanes of `width` bytes after [`deal`]: each with the bytes from `skip`
/// past the one where its value of `d` bits starts.
#[inline]
const fn picking_order(d: usize, width: usize, skip: usize) -> [u8; 64] {
    table![0; i => {
        let start = lead(2 * d / width, i / 16) + i % 16 / width * d / 8;
        (start + skip + i % width) as u8
    }]
}

#[inline]
#[target_feature(enable = "avx512bw")]
fn spread<const D: usize>(_: Base, bytes: __m512i) -> __m512i {
    let quarters = deal::<D>(bytes);
    let [first, next] = &const { [picking_order(D, 2, 0), picking_order(D, 2, 2)] };
    let down: &[i16; 32] = &const { table![0; i => (i * D % 8) as i16] };
    let values = _mm512_srlv_epi16(
        _mm512_shuffle_epi8(quarters, load_bytes(first)),
        load(down, 0),
    );
    if D != 11 {
        return values;
    }
    // Only values of 11 bits can touch a third byte.
    let up: &[i16; 32] = &const { table![0; i => (16 - i * D % 8) as i16] };
    let rest = _mm512_sllv_epi16(_mm512_shuffle_epi8(quarters, load_bytes(next)), load(up, 0));
    _mm512_or_si512(values, rest)
}

/// [`spread`] backwards. Unless `D` is a multiple of 4, neighbouring quarters share a word.
#[inline]
#[target_feature(enable = "avx512bw")]
fn gather<const D: usize>(_: Base, fours: __m512i) -> __m512i {
    let [even, odd, either] = &const {
        let (even, odd) = (order_in_quarters(D, 0), order_in_quarters(D, 1));
        [
            even,
            odd,
            table![0; i => if even[i] < odd[i] { even[i] } else { odd[i] }],
        ]
    };
    let shuffled = |order: &[u8; 64]| _mm512_shuffle_epi8(fours, load_bytes(order));
    let quarters = opaque(if D.is_multiple_of(2) {
        shuffled(either)
    } else {
        _mm512_or_si512(shuffled(even), shuffled(odd))
    });
    let [starts, ends] = &const { [order_across(D, 0), order_across(D, 3)] };
    let permuted = |order| _mm512_permutexvar_epi32(opaque(load_words(order)), quarters);
    if D.is_multiple_of(4) {
        permuted(starts)
    } else {
        _mm512_or_si512(permuted(starts), permuted(ends))
    }
}

/// Packs each quarter's `d` bytes from byte [`lead`] on, with zeros around them.
const fn order_in_quarters(d: usize, odd: usize) -> [u8; 64] {
    table![0; i => match (i % 16).checked_sub(lead(d, i / 16)) {
        Some(byte) if byte < d => packed_byte(d, byte, odd),
        _ => NOTHING,
    }]
}

/// For each word of the output, the word of the quarter that holds its byte number `byte`.
const fn order_across(d: usize, byte: usize) -> [i32; 16] {
    table![0; word => {
        let quarter = (4 * word + byte) / d;
        (4 * quarter + word - quarter * d / 4) as i32
    }]
}

/// Only 32-bit lanes can be compressed, so it takes 16 candidates at a time.
#[inline]
#[target_feature(enable = "avx512bw,popcnt")]
fn accept(_: Base, block: &Sponge, out: &mut [i16; UNIFORM_ROOM]) -> usize {
    let order = load_bytes(&const { picking_order(12, 4, 0) });
    let mut accepted = 0;
    for i in 0..SHAKE128_RATE / 24 {
        let words = _mm512_shuffle_epi8(deal::<6>(load_bytes(&block.0[24 * i..])), order);
        let words = _mm512_srlv_epi32(words, _mm512_set1_epi64(4 << 32));
        let candidates = _mm512_and_si512(words, _mm512_set1_epi32(0xFFF));
        let below = _mm512_cmplt_epi32_mask(candidates, _mm512_set1_epi32(Q.into()));
        let kept = _mm512_cvtepi32_epi16(_mm512_mask_compress_epi32(candidates, below, candidates));
        // SAFETY: the slice is 32 bytes long.
        unsafe { _mm256_storeu_si256(out[accepted..][..16].as_mut_ptr().cast(), kept) };
        accepted += below.count_ones() as usize;
    }
    accepted
}
