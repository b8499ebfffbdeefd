//! Arithmetic modulo q, and the constants that every back end derives its tables from.

pub(crate) const Q: i16 = 3329;

/// q⁻¹ mod 2¹⁶.
pub(crate) const Q_INVERSE: i16 = -3327;
const _: () = assert!(Q.wrapping_mul(Q_INVERSE) == 1);

/// The Montgomery radix, 2¹⁶ mod q.
pub(crate) const R: i16 = ((1 << 16) % Q as i32) as i16;

/// 128⁻¹ mod q, the scale of the inverse NTT.
pub(crate) const INVERSE_128: i16 = 3303;
const _: () = assert!(INVERSE_128 as i32 * 128 % Q as i32 == 1);

/// round(2¹⁵ / q).
pub(crate) const BARRETT: i16 = (((1 << 15) + Q as i32 / 2) / Q as i32) as i16;

/// ζ^BitRev₇(i), the twiddle factors of FIPS 203, appendix A. For tables only.
pub(crate) const fn zeta(i: usize) -> i16 {
    power_of_17(bit_reverse_7(i))
}

/// ζ^(2·BitRev₇(i) + 1), the modulus X² − γ of coefficient pair `i`. For tables only.
pub(crate) const fn gamma(i: usize) -> i16 {
    power_of_17(2 * bit_reverse_7(i) + 1)
}

const fn bit_reverse_7(i: usize) -> u32 {
    ((i as u8).reverse_bits() >> 1) as u32
}

const fn power_of_17(mut exponent: u32) -> i16 {
    let (mut power, mut square) = (1, 17);
    while exponent > 0 {
        if exponent & 1 == 1 {
            power = product(power, square);
        }
        square = product(square, square);
        exponent >>= 1;
    }
    power
}

/// a·b mod q, within ±q/2. It divides, so it is for tables only.
pub(crate) const fn product(a: i16, b: i16) -> i16 {
    let r = (a as i32 * b as i32).rem_euclid(Q as i32) as i16;
    if r > Q / 2 { r - Q } else { r }
}

/// A constant factor, stored the way Montgomery multiplication wants it.
#[derive(Clone, Copy)]
pub(crate) struct Factor {
    /// c·2¹⁶ mod q, within ±q/2.
    pub(crate) scaled: i16,
    /// `scaled`·q⁻¹ mod 2¹⁶.
    pub(crate) twisted: i16,
}

impl Factor {
    pub(crate) const fn new(c: i16) -> Self {
        let scaled = product(c, R);
        Self {
            scaled,
            twisted: scaled.wrapping_mul(Q_INVERSE),
        }
    }

    /// x·c mod q for any x. The magnitude is at most |x|·(q/2)/2¹⁶ + q/2 + 1 ≤ 3q/4 + 1.
    #[inline(always)]
    pub(crate) fn times(self, x: i16) -> i16 {
        high_product(x, self.scaled) - high_product(x.wrapping_mul(self.twisted), Q)
    }
}

/// The twiddle factors in the order that Algorithm 9 uses them.
pub(crate) const ZETAS: [Factor; 128] = {
    let mut table = [Factor::new(0); 128];
    let mut i = 0;
    while i < 128 {
        table[i] = Factor::new(zeta(i));
        i += 1;
    }
    table
};

#[inline(always)]
fn high_product(a: i16, b: i16) -> i16 {
    ((i32::from(a) * i32::from(b)) >> 16) as i16
}

/// x·2⁻¹⁶ mod q. The magnitude is at most |x|/2¹⁶ + q/2 + 1.
#[inline(always)]
pub(crate) fn montgomery_reduce(x: i32) -> i16 {
    ((x >> 16) as i16).wrapping_sub(high_product((x as i16).wrapping_mul(Q_INVERSE), Q))
}

/// x mod q for any x. `BARRETT` is 1.6% too large, so the magnitude is at most
/// q/2 + 0.016·|x| < 2q/3.
#[inline(always)]
pub(crate) fn barrett_reduce(x: i16) -> i16 {
    let quotient = (high_product(x, 4 * BARRETT) + 1) >> 1;
    x.wrapping_sub(quotient.wrapping_mul(Q))
}

/// x mod q in 0..q, for any x.
#[inline(always)]
pub(crate) fn canonical(x: i16) -> i16 {
    let r = barrett_reduce(x);
    // `sign` is 0 or -1. A product, unlike a mask, is not turned into a select and then a branch.
    let sign = high_product(r, BARRETT);
    r.wrapping_sub(sign.wrapping_mul(Q))
}

/// Equation 4.7. The division by q is a product with ⌈2³⁵/q⌉, exact for dividends below 2²³.
#[inline(always)]
pub(crate) fn compress(d: usize, x: i16) -> i16 {
    const RECIPROCAL: u64 = (1u64 << 35).div_ceil(Q as u64);
    let dividend = (u32::from(canonical(x).cast_unsigned()) << d) + const { Q as u32 / 2 };
    ((u64::from(dividend) * RECIPROCAL) >> 35) as i16 & ((1 << d) - 1)
}

/// Equation 4.8.
#[inline(always)]
pub(crate) fn decompress(d: usize, y: i16) -> i16 {
    ((i32::from(y) * i32::from(Q) + (1 << (d - 1))) >> d) as i16
}

#[cfg(test)]
mod tests {
    use super::*;

    fn residue(x: impl Into<i32>) -> i32 {
        x.into().rem_euclid(Q.into())
    }

    #[test]
    fn reductions_are_right_for_every_input() {
        for x in i16::MIN..=i16::MAX {
            assert_eq!(i32::from(canonical(x)), residue(x));
            assert_eq!(residue(barrett_reduce(x)), residue(x));
            assert!(barrett_reduce(x).abs() < 2 * Q / 3);
        }
    }

    #[test]
    fn montgomery_products_are_right_and_bounded_for_every_input() {
        for c in [0, 1, -1, 17, R, INVERSE_128, product(Q / 2, 169)] {
            let factor = Factor::new(c);
            for x in i16::MIN..=i16::MAX {
                assert_eq!(
                    residue(factor.times(x)),
                    residue(i32::from(x) * i32::from(c))
                );
                assert!(factor.times(x).abs() <= 3 * Q / 4 + 1);
            }
        }
    }

    #[test]
    fn twiddle_factors_match_appendix_a() {
        assert_eq!(
            [0, 1, 2, 3, 127].map(|i| residue(zeta(i))),
            [1, 1729, 2580, 3289, 2154]
        );
        assert_eq!([0, 1, 2].map(|i| residue(gamma(i))), [17, 3329 - 17, 2761]);
    }
}
