//! The check of a Falcon key that liboqs lacks. It signs by retrying until a signature is short,
//! which with a damaged key can be never; so a key from a file must be shown sound before it signs.

use zeroize::Zeroizing;

const Q: i64 = 12289;

type Poly = Zeroizing<Vec<i64>>;

/// Whether fG - gF = q modulo x^N + 1. The encodings, of checked lengths, hold f, g and F, and
/// h = g/f mod q; that makes G the small representative of hF mod q.
pub(super) fn solves_ntru_equation<const N: usize>(private: &[u8], public: &[u8]) -> bool {
    // Each encoding starts with a header byte (Falcon 1.2, sections 3.11.4 and 3.11.5).
    let width = if N == 512 { 6 } else { 5 };
    let (f, rest) = private[1..].split_at(N * width / 8);
    let (g, big_f) = rest.split_at(N * width / 8);
    let (f, g, big_f) = (signed(f, width), signed(g, width), signed(big_f, 8));

    let mut big_g = multiply(&unsigned(&public[1..], 14), &big_f);
    big_g.iter_mut().for_each(|c| *c = centred(*c));

    let (mut left, right) = (multiply(&f, &big_g), multiply(&g, &big_f));
    left[0] -= Q;
    left.iter()
        .zip(&*right)
        .fold(0, |difference, (a, b)| difference | (a ^ b))
        == 0
}

/// Big-endian fields of `width` bits.
fn unsigned(bytes: &[u8], width: usize) -> Poly {
    let bit = |index: usize| i64::from(bytes[index >> 3] >> (7 - (index & 7)) & 1);
    let field = |start| (start..start + width).fold(0, |value, index| value << 1 | bit(index));
    Zeroizing::new((0..8 * bytes.len()).step_by(width).map(field).collect())
}

fn signed(bytes: &[u8], width: usize) -> Poly {
    let mut poly = unsigned(bytes, width);
    poly.iter_mut()
        .for_each(|c| *c = *c << (64 - width) >> (64 - width));
    poly
}

/// Barrett reduction of |c| <= 2^31, which 1024 products of 14 and 7 bits stay within.
fn centred(c: i64) -> i64 {
    const RECIPROCAL: i64 = (1 << 44) / Q;
    c - Q * ((c * RECIPROCAL + (1 << 43)) >> 44)
}

fn multiply(a: &[i64], b: &[i64]) -> Poly {
    let mut product = Zeroizing::new(vec![0; a.len()]);
    for (shift, a) in a.iter().enumerate() {
        let (wrapped, straight) = product.split_at_mut(shift);
        let (low, high) = b.split_at(straight.len());
        straight.iter_mut().zip(low).for_each(|(c, b)| *c += a * b);
        wrapped.iter_mut().zip(high).for_each(|(c, b)| *c -= a * b);
    }
    product
}
