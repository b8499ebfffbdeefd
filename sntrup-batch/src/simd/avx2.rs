//! The vector operations on AVX2.

use std::arch::x86_64::*;

use super::{Block, Divider, LANES, Simd};

/// Proof that the CPU has AVX2, the only feature that this back end enables.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Avx2(());

impl Avx2 {
    pub(crate) fn detect() -> Option<Self> {
        is_x86_feature_detected!("avx2").then_some(Self(()))
    }

    /// The low 16 bits of sixteen words.
    #[inline(always)]
    fn narrow(self, [first, second]: [__m256i; 2]) -> Block {
        let (mut block, low) = ([0; LANES], self.splat_word(0xffff));
        // SAFETY: `self` proves that the CPU has AVX2.
        unsafe {
            let packed = _mm256_packus_epi32(self.and(first, low), self.and(second, low));
            self.store(
                &mut block,
                _mm256_permute4x64_epi64::<0b11_01_10_00>(packed),
            );
        }
        block
    }
}

#[inline(never)]
#[target_feature(enable = "avx2")]
fn with_avx2<R>(body: impl FnOnce() -> R) -> R {
    body()
}

macro_rules! single_instructions {
    ($($name:ident => $intrinsic:ident,)*) => {$(
        #[inline(always)]
        fn $name(self, a: __m256i, b: __m256i) -> __m256i {
            // SAFETY: `self` proves that the CPU has AVX2.
            unsafe { $intrinsic(a, b) }
        }
    )*};
}

impl Simd for Avx2 {
    type V = __m256i;
    type W = __m256i;

    #[inline(always)]
    fn run<R>(self, body: impl FnOnce() -> R) -> R {
        // SAFETY: `self` proves that the CPU has AVX2.
        unsafe { with_avx2(body) }
    }

    single_instructions! {
        add => _mm256_add_epi16,
        sub => _mm256_sub_epi16,
        wrapping_sub => _mm256_sub_epi16,
        mul_low => _mm256_mullo_epi16,
        mul_high => _mm256_mulhi_epi16,
        mul_round => _mm256_mulhrs_epi16,
        and => _mm256_and_si256,
        or => _mm256_or_si256,
        xor => _mm256_xor_si256,
    }

    #[inline(always)]
    fn load(self, from: &Block) -> __m256i {
        // SAFETY: `self` proves that the CPU has AVX2, and the array spans 32 bytes.
        unsafe { _mm256_loadu_si256(from.as_ptr().cast()) }
    }

    #[inline(always)]
    fn store(self, to: &mut Block, a: __m256i) {
        // SAFETY: `self` proves that the CPU has AVX2, and the array spans 32 bytes.
        unsafe { _mm256_storeu_si256(to.as_mut_ptr().cast(), a) }
    }

    #[inline(always)]
    fn splat(self, x: i16) -> __m256i {
        // SAFETY: `self` proves that the CPU has AVX2.
        unsafe { _mm256_set1_epi16(x) }
    }

    #[inline(always)]
    fn splat_twin(self, x: &[i16; 2]) -> __m256i {
        // SAFETY: `self` proves that the CPU has AVX2, and the array spans 4 bytes.
        unsafe { _mm256_set1_epi32(x.as_ptr().cast::<i32>().read_unaligned()) }
    }

    #[inline(always)]
    fn select(self, a: __m256i, b: __m256i, mask: __m256i) -> __m256i {
        // SAFETY: `self` proves that the CPU has AVX2.
        unsafe { _mm256_blendv_epi8(a, b, mask) }
    }

    /// Swaps neighbours, for `vpmaddwd` pairs ascending lanes and a convolution runs one side down.
    #[inline(always)]
    fn arrange(self, a: __m256i) -> __m256i {
        // SAFETY: `self` proves that the CPU has AVX2.
        unsafe { _mm256_or_si256(_mm256_slli_epi32::<16>(a), _mm256_srli_epi32::<16>(a)) }
    }

    #[inline(always)]
    fn convolve(self, a: &Block, b: &[i16; 2 * LANES]) -> (__m256i, __m256i) {
        // SAFETY: `self` proves that the CPU has AVX2.
        unsafe {
            let (mut even, mut odd) = (_mm256_setzero_si256(), _mm256_setzero_si256());
            for k in 0..LANES / 2 {
                let pair = self.splat_twin(&a.as_chunks().0[k]);
                let (for_even, for_odd) =
                    (self.load_at(b, 15 - 2 * k), self.load_at(b, 16 - 2 * k));
                even = _mm256_add_epi32(even, _mm256_madd_epi16(pair, for_even));
                odd = _mm256_add_epi32(odd, _mm256_madd_epi16(pair, for_odd));
            }
            (
                _mm256_blend_epi16::<0xaa>(even, _mm256_slli_epi32::<16>(odd)),
                _mm256_blend_epi16::<0xaa>(_mm256_srli_epi32::<16>(even), odd),
            )
        }
    }

    #[inline(always)]
    fn merge_digits(self, pairs: &[i16; 2 * LANES], radix: i16, shift: u32) -> (Block, Block) {
        // SAFETY: `self` proves that the CPU has AVX2.
        unsafe {
            let weights = self.splat_twin(&[1, radix]);
            let first = _mm256_madd_epi16(self.load_at(pairs, 0), weights);
            let second = _mm256_madd_epi16(self.load_at(pairs, LANES), weights);
            let upper = [
                self.shift_right(first, [shift; 8]),
                self.shift_right(second, [shift; 8]),
            ];
            (self.narrow([first, second]), self.narrow(upper))
        }
    }

    #[inline(always)]
    fn separate_digits(
        self,
        low: &Block,
        upper: &Block,
        radix: Divider,
        shift: u32,
    ) -> [i16; 2 * LANES] {
        let mut pairs = [0; 2 * LANES];
        // SAFETY: `self` proves that the CPU has AVX2, and each load is of 16 of a block's 32 bytes.
        unsafe {
            let (divisor, reciprocal) = (
                self.splat_word(radix.value),
                self.splat_word(radix.reciprocal),
            );
            let scale = _mm256_set1_epi64x(radix.shift.into());
            for half in 0..2 {
                let low = _mm256_cvtepu16_epi32(_mm_loadu_si128(low[8 * half..].as_ptr().cast()));
                let upper =
                    _mm256_cvtepu16_epi32(_mm_loadu_si128(upper[8 * half..].as_ptr().cast()));
                let x = self.or(low, self.shift_left(upper, [shift; 8]));
                let even = _mm256_srlv_epi64(_mm256_mul_epu32(x, reciprocal), scale);
                let odd = _mm256_mul_epu32(_mm256_srli_epi64::<32>(x), reciprocal);
                let odd = _mm256_slli_epi64::<32>(_mm256_srlv_epi64(odd, scale));
                let quotient = _mm256_blend_epi32::<0xaa>(even, odd);
                let first = self.wrapping_sub(x, self.mul_low(quotient, divisor));
                let second = _mm256_min_epu32(quotient, _mm256_sub_epi32(quotient, divisor));
                let both = _mm256_blend_epi16::<0xaa>(first, _mm256_slli_epi32::<16>(second));
                self.store_at(&mut pairs, LANES * half, both);
            }
        }
        pairs
    }

    #[inline(always)]
    fn load_words(self, from: &[u32; 8]) -> __m256i {
        // SAFETY: `self` proves that the CPU has AVX2, and the array spans 32 bytes.
        unsafe { _mm256_loadu_si256(from.as_ptr().cast()) }
    }

    #[inline(always)]
    fn store_words(self, to: &mut [u32; 8], a: __m256i) {
        // SAFETY: `self` proves that the CPU has AVX2, and the array spans 32 bytes.
        unsafe { _mm256_storeu_si256(to.as_mut_ptr().cast(), a) }
    }

    #[inline(always)]
    fn splat_word(self, x: u32) -> __m256i {
        // SAFETY: `self` proves that the CPU has AVX2.
        unsafe { _mm256_set1_epi32(x.cast_signed()) }
    }

    #[inline(always)]
    fn permute(self, a: __m256i, from: [u32; 8]) -> __m256i {
        // SAFETY: `self` proves that the CPU has AVX2.
        unsafe { _mm256_permutevar8x32_epi32(a, self.load_words(&from)) }
    }

    #[inline(always)]
    fn shift_left(self, a: __m256i, by: [u32; 8]) -> __m256i {
        // SAFETY: `self` proves that the CPU has AVX2.
        unsafe { _mm256_sllv_epi32(a, self.load_words(&by)) }
    }

    #[inline(always)]
    fn shift_right(self, a: __m256i, by: [u32; 8]) -> __m256i {
        // SAFETY: `self` proves that the CPU has AVX2.
        unsafe { _mm256_srlv_epi32(a, self.load_words(&by)) }
    }

    #[inline(always)]
    fn min_max(self, a: __m256i, b: __m256i) -> (__m256i, __m256i) {
        // SAFETY: `self` proves that the CPU has AVX2.
        unsafe { (_mm256_min_epu32(a, b), _mm256_max_epu32(a, b)) }
    }
}
