//! The test that keeps a non-invertible g out of a batch.
//!
//! g is invertible in R/3 exactly if no irreducible factor d of x^p - x - 1 divides it. Let t(i) be
//! the top coefficient of x^i mod d. The sum of g(i) t(i + k) over i is then the top coefficient of
//! x^k g mod d, and the first n of these sums vanish exactly if the top n coefficients of g mod d
//! do. Sixty-four are taken. That is the whole remainder for a factor up to that degree; for a
//! larger one it also turns away one invertible g in 3^64. It never admits a non-invertible g.

use once_cell::race::OnceBox;

use super::factors::{FACTORS_653, FACTORS_761, FACTORS_857};
use super::{Poly, mod3};
use crate::params::{ParameterSet, Params};
use crate::secret::{Wiped, nonzero_mask};
use crate::simd::{LANES, Simd, kernel};

const VECTORS: usize = 4;
const SUMS: usize = VECTORS * LANES;

struct Divisor {
    degree: usize,
    /// t(i), for i up to p + `SUMS`.
    tops: Vec<i16>,
}

pub(super) fn mask<S: Simd>(s: S, params: &Params, g: &Poly) -> i32 {
    let mut invertible = -1;
    for divisor in divisors(params.set) {
        invertible &= if divisor.degree <= 2 * LANES {
            remainder_mask::<S, 2>(s, divisor, &g[..params.p])
        } else {
            remainder_mask::<S, VECTORS>(s, divisor, &g[..params.p])
        };
    }
    invertible
}

/// All ones if any of the top 16 `N` coefficients of g mod d is not zero.
fn remainder_mask<S: Simd, const N: usize>(s: S, divisor: &Divisor, g: &[i16]) -> i32 {
    kernel!(s, {
        // t(i) is zero below the degree less one.
        let start = divisor.degree.saturating_sub(N * LANES);
        let mut sums = [s.splat(0); N];
        for (&coefficient, tops) in g[start..].iter().zip(divisor.tops[start..].windows(SUMS)) {
            let coefficient = s.splat(coefficient);
            for (k, sum) in sums.iter_mut().enumerate() {
                *sum = s.add(*sum, s.mul_low(coefficient, s.load_at(tops, k * LANES)));
            }
        }
        let mut digits = Wiped::<i16, SUMS>::zero();
        for (k, &sum) in sums.iter().enumerate() {
            s.store_at(&mut *digits, k * LANES, mod3(s, sum));
        }
        nonzero_mask(digits.iter().fold(0, |any, digit| any | digit).into())
    })
}

/// No thread waits for another's table, since in a forked child that thread would be gone.
fn divisors(set: ParameterSet) -> &'static [Divisor] {
    static FOR_653: OnceBox<Vec<Divisor>> = OnceBox::new();
    static FOR_761: OnceBox<Vec<Divisor>> = OnceBox::new();
    static FOR_857: OnceBox<Vec<Divisor>> = OnceBox::new();
    let table = match set {
        ParameterSet::Sntrup653 => &FOR_653,
        ParameterSet::Sntrup761 => &FOR_761,
        ParameterSet::Sntrup857 => &FOR_857,
    };
    table.get_or_init(|| Box::new(tabulate(set)))
}

/// The monic irreducible factors of the set's x^p - x - 1, with coefficients from 0 to 2.
pub(crate) fn factors(set: ParameterSet) -> impl Iterator<Item = Vec<i16>> {
    let factors = match set {
        ParameterSet::Sntrup653 => FACTORS_653,
        ParameterSet::Sntrup761 => FACTORS_761,
        ParameterSet::Sntrup857 => FACTORS_857,
    };
    factors.iter().map(|digits| {
        digits
            .bytes()
            .map(|digit| i16::from(digit - b'0'))
            .collect()
    })
}

/// Runs the linear recurrence whose characteristic polynomial is each factor.
fn tabulate(set: ParameterSet) -> Vec<Divisor> {
    let divisor = |factor: Vec<i16>| {
        let degree = factor.len() - 1;
        let mut tops = vec![0; set.params().p + SUMS];
        tops[degree - 1] = 1;
        for i in degree..tops.len() {
            let sum: i16 = tops[i - degree..i]
                .iter()
                .zip(&factor)
                .map(|(t, d)| t * d)
                .sum();
            tops[i] = 3 * ((i32::from(sum) * 10923 + (1 << 14)) >> 15) as i16 - sum;
        }
        Divisor { degree, tops }
    };
    factors(set).map(divisor).collect()
}
