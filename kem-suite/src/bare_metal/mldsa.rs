//! ML-DSA.Verify (FIPS 204, Algorithms 3 and 8) with an empty context, a row of Â at a time.
//!
//! Library verifiers hold the whole matrix, which alone is 16 to 56 KiB. This holds three
//! polynomials. Nothing here is secret.

use shake::{ExtendableOutput, Shake128, Shake256, Update, XofReader};

use crate::key_algorithm::AlgorithmId;
use crate::signatures::Verifier;

/// The parameters of table 1, but for those that follow from these.
struct Parameters {
    k: usize,
    l: usize,
    tau: usize,
    beta: u32,
    omega: usize,
    /// λ/4, the bytes of the commitment hash.
    hash_len: usize,
    /// log₂ γ₁.
    gamma1_bits: usize,
    /// (q − 1)/2γ₂, the number of values that a coefficient of w₁ can have.
    steps: u32,
}

macro_rules! verifier {
    ($constant:ident, $name:literal, $oid:literal, { $($field:ident: $value:literal),+ }) => {
        pub(crate) const $constant: &Verifier = &Verifier {
            name: $name,
            id: &AlgorithmId::new($oid),
            verify: |key, message, signature| {
                verify(&Parameters { $($field: $value),+ }, key, message, signature).is_some()
            },
        };
    };
}

verifier!(ML_DSA_44, "ML-DSA-44", "2.16.840.1.101.3.4.3.17",
    { k: 4, l: 4, tau: 39, beta: 78, omega: 80, hash_len: 32, gamma1_bits: 17, steps: 44 });
verifier!(ML_DSA_65, "ML-DSA-65", "2.16.840.1.101.3.4.3.18",
    { k: 6, l: 5, tau: 49, beta: 196, omega: 55, hash_len: 48, gamma1_bits: 19, steps: 16 });
verifier!(ML_DSA_87, "ML-DSA-87", "2.16.840.1.101.3.4.3.19",
    { k: 8, l: 7, tau: 60, beta: 120, omega: 75, hash_len: 64, gamma1_bits: 19, steps: 16 });

const Q: u32 = 8_380_417;
/// The low bits that t₁ leaves out, and the bits that it keeps.
const D: u32 = 13;
const T1_BITS: usize = 10;

/// Coefficients from 0 to q − 1.
type Poly = [u32; 256];

fn verify(p: &Parameters, key: &[u8], message: &[u8], signature: &[u8]) -> Option<()> {
    let (z_bits, gamma1) = (p.gamma1_bits + 1, 1 << p.gamma1_bits);
    let (rho, t1) = key.split_first_chunk()?;
    let (commitment, rest) = signature.split_at_checked(p.hash_len)?;
    let (z, rest) = rest.split_at_checked(p.l * 32 * z_bits)?;
    let (mut hints, hint_ends) = rest.split_at_checked(p.omega)?;
    (t1.len() == p.k * 32 * T1_BITS && hint_ends.len() == p.k).then_some(())?;

    let (mut tr, mut mu) = ([0; 64], [0; 64]);
    h(&[key]).read(&mut tr);
    h(&[&tr, &[0, 0], message]).read(&mut mu);
    let mut recomputed = Shake256::default().chain(mu);

    let [mut c, mut w, mut term] = [[0; 256]; 3];
    sample_in_ball(commitment, p.tau, &mut c);
    ntt(&mut c);
    for (row, &hint_end) in hint_ends.iter().enumerate() {
        // w = NTT⁻¹(Â ∘ NTT(z) − NTT(c) ∘ NTT(t₁·2ᵈ))
        for (i, w) in w.iter_mut().enumerate() {
            *w = unpack(t1, T1_BITS, 256 * row + i) << D;
        }
        ntt(&mut w);
        for (w, &c) in w.iter_mut().zip(&c) {
            *w = subtract(0, multiply(*w, c));
        }
        for column in 0..p.l {
            for (i, term) in term.iter_mut().enumerate() {
                let packed = unpack(z, z_bits, 256 * column + i);
                (packed.abs_diff(gamma1) < gamma1 - p.beta).then_some(())?;
                *term = subtract(gamma1, packed);
            }
            ntt(&mut term);
            for ((w, &z), a) in w.iter_mut().zip(&term).zip(matrix_entry(rho, row, column)) {
                *w = add(*w, multiply(a, z));
            }
        }
        inverse_ntt(&mut w);

        // HintBitUnpack, Algorithm 21, which allows each set of hints one encoding.
        let used = p.omega - hints.len();
        let here = hints.split_off(..usize::from(hint_end).checked_sub(used)?)?;
        here.is_sorted_by(|a, b| a < b).then_some(())?;
        // w1Encode, Algorithm 28.
        let (bits, mut pending, mut count) = ((p.steps - 1).ilog2() + 1, 0, 0);
        for (i, &w) in w.iter().enumerate() {
            pending |= use_hint(here.contains(&(i as u8)), w, p.steps) << count;
            count += bits;
            if count >= 8 {
                recomputed.update(&[pending as u8]);
                (pending, count) = (pending >> 8, count - 8);
            }
        }
    }
    let found = &mut mu[..p.hash_len];
    recomputed.finalize_xof().read(found);
    (hints.iter().all(|&unused| unused == 0) && found == commitment).then_some(())
}

fn h(parts: &[&[u8]]) -> impl XofReader + use<> {
    let mut hash = Shake256::default();
    parts.iter().for_each(|part| hash.update(part));
    hash.finalize_xof()
}

/// Algorithm 29.
fn sample_in_ball(seed: &[u8], tau: usize, c: &mut Poly) {
    let (mut stream, mut signs) = (h(&[seed]), [0; 8]);
    stream.read(&mut signs);
    for (n, i) in (256 - tau..256).enumerate() {
        let mut j = [0];
        stream.read(&mut j);
        while usize::from(j[0]) > i {
            stream.read(&mut j);
        }
        c[i] = c[usize::from(j[0])];
        c[usize::from(j[0])] = [1, Q - 1][unpack(&signs, 1, n) as usize];
    }
}

/// The coefficients of Â\[row, column\]: Algorithms 30 and 32.
fn matrix_entry(rho: &[u8; 32], row: usize, column: usize) -> impl Iterator<Item = u32> {
    let seeded = Shake128::default()
        .chain(rho)
        .chain([column as u8, row as u8]);
    let mut stream = seeded.finalize_xof();
    let candidate = move || {
        let mut bytes = [0; 3];
        stream.read(&mut bytes);
        unpack(&bytes, 23, 0)
    };
    core::iter::repeat_with(candidate).filter(|&value| value < Q)
}

/// Value `index` of a string of values of up to 25 `bits`.
fn unpack(bytes: &[u8], bits: usize, index: usize) -> u32 {
    let start = bits * index;
    let covering = bytes[start >> 3..(start + bits + 7) >> 3].iter().rev();
    let word = covering.fold(0, |word, &byte| word << 8 | u32::from(byte));
    word >> (start & 7) & ((1 << bits) - 1)
}

/// Algorithm 40, with Decompose (Algorithm 36), whose special case is the wrap from `steps` to 0.
fn use_hint(hint: bool, r: u32, steps: u32) -> u32 {
    let step = (Q - 1) / steps;
    let high = (r + step / 2 - 1) / step;
    let moved = match hint {
        false => high,
        true if r > high * step => high + 1,
        true => high + steps - 1,
    };
    moved % steps
}

/// Algorithm 41.
fn ntt(w: &mut Poly) {
    for (m, &zeta) in ZETAS.iter().enumerate().skip(1) {
        let (low, high) = halves(w, m);
        for (a, b) in low.iter_mut().zip(high) {
            let t = multiply(zeta, *b);
            (*a, *b) = (add(*a, t), subtract(*a, t));
        }
    }
}

/// Algorithm 42. It also takes out the factor that one [`multiply`] has left in `w`.
fn inverse_ntt(w: &mut Poly) {
    const SCALE: u32 = (power(2, 64 - 8)) as u32;
    for m in (1..256usize).rev() {
        // The blocks of a layer take their factors in reverse.
        let zeta = ZETAS[(3 << m.ilog2()) - 1 - m];
        let (low, high) = halves(w, m);
        for (a, b) in low.iter_mut().zip(high) {
            (*a, *b) = (add(*a, *b), multiply(zeta, subtract(*b, *a)));
        }
    }
    w.iter_mut().for_each(|w| *w = multiply(SCALE, *w));
}

/// The two halves of butterfly block `m`, counted from 1 through all layers.
fn halves(w: &mut Poly, m: usize) -> (&mut [u32], &mut [u32]) {
    let layer = m.ilog2();
    let len = 128 >> layer;
    w[2 * len * (m - (1 << layer))..][..2 * len].split_at_mut(len)
}

/// 1753^BitRev₈(m), times 2³².
static ZETAS: Poly = {
    let (mut zetas, mut m) = ([0; 256], 0);
    while m < 256 {
        zetas[m] = ((power(1753, (m as u8).reverse_bits()) << 32) % Q as u64) as u32;
        m += 1;
    }
    zetas
};

const fn power(base: u64, mut exponent: u8) -> u64 {
    let mut result = 1;
    while exponent > 0 {
        (result, exponent) = (result * base % Q as u64, exponent - 1);
    }
    result
}

/// a·b·2⁻³² mod q.
fn multiply(a: u32, b: u32) -> u32 {
    const Q_INVERSE: u32 = 58_728_449;
    const _: () = assert!(Q.wrapping_mul(Q_INVERSE) == 1);
    let product = u64::from(a) * u64::from(b);
    let multiple = u64::from((product as u32).wrapping_mul(Q_INVERSE)) * u64::from(Q);
    subtract((product >> 32) as u32, (multiple >> 32) as u32)
}

fn add(a: u32, b: u32) -> u32 {
    subtract(a + b, Q)
}

fn subtract(a: u32, b: u32) -> u32 {
    a.checked_sub(b).unwrap_or_else(|| a + Q - b)
}

#[cfg(test)]
mod tests;
