//! K-PKE (FIPS 203, section 5), a row at a time. A name that ends in `_hat` is in the NTT domain.

use super::encoding::{compress, decompress};
use super::sampling::{g, sample_ntt, sample_poly_cbd};
use crate::Error;
use crate::backend::{Implementation, Portable};
use crate::params::{Bits, Eta, MAX_K, POLY_LEN, Params};
use crate::pke::rho;
use crate::poly::{NttPoly, Poly, add_to, subtract_from};
use crate::secret::{Secret, declassify};

/// K-PKE.KeyGen, Algorithm 13. ŝ is read back from `dk`, so that only one of its polynomials is held.
pub(super) fn key_gen(params: Params, d: &[u8; 32], ek: &mut [u8], dk: &mut [u8]) {
    let Params { k, eta1, .. } = params;
    let (mut rho, sigma) = g(d, &[k as u8]);
    declassify(&mut *rho);
    let (mut s_hat, mut t_hat) = (Secret(NttPoly::ZERO), Secret(NttPoly::ZERO));
    let mut a_hat = NttPoly::ZERO;
    for i in 0..k {
        sample_transformed(eta1, &sigma, i, &mut s_hat);
        byte_encode_12(&mut s_hat, dk, i);
    }
    // t̂ = Â ∘ ŝ + ê
    for i in 0..k {
        sample_transformed(eta1, &sigma, k + i, &mut t_hat);
        for j in 0..k {
            sample_ntt(&rho, j, i, &mut a_hat);
            byte_decode_12(dk, j, &mut s_hat);
            Portable.add_product(&a_hat, &s_hat, &mut t_hat);
        }
        byte_encode_12(&mut t_hat, ek, i);
    }
    ek[params.vector_len()..].copy_from_slice(&*rho);
}

/// K-PKE.Encrypt, Algorithm 14.
pub(super) fn encrypt(params: Params, ek: &[u8], m: &[u8; 32], r: &[u8; 32], c: &mut [u8]) {
    let Params { k, eta1, du, dv } = params;
    let (c1, c2) = c.split_at_mut(k * du.poly_len());
    let mut y_hat = const { Secret([NttPoly::ZERO; MAX_K]) };
    for i in 0..k {
        sample_transformed(eta1, r, i, &mut y_hat[i]);
    }
    let mut sum = Secret(Poly::ZERO);
    // u = NTT⁻¹(Âᵀ ∘ ŷ) + e₁
    for i in 0..k {
        sample_poly_cbd(Eta::Two, r, k + i, &mut sum);
        add_dot_product(
            &y_hat[..k],
            &|j, a_hat| sample_ntt(rho(ek), i, j, a_hat),
            &mut sum,
        );
        compress(du, &sum, &mut c1[i * du.poly_len()..][..du.poly_len()]);
    }
    // v = NTT⁻¹(t̂ᵀ ∘ ŷ) + e₂ + μ
    sample_poly_cbd(Eta::Two, r, 2 * k, &mut sum);
    add_dot_product(
        &y_hat[..k],
        &|j, t_hat| _ = byte_decode_12(ek, j, t_hat),
        &mut sum,
    );
    let mut mu = Secret(Poly::ZERO);
    decompress(Bits::One, m, &mut mu);
    add_to(&mut sum.0.0, &mu.0.0);
    compress(dv, &sum, c2);
}

/// K-PKE.Decrypt, Algorithm 15. Its frame is gone before the encryption that follows needs one.
#[inline(never)]
pub(super) fn decrypt(params: Params, dk: &[u8], c: &[u8]) -> Secret<[u8; 32]> {
    let Params { k, du, dv, .. } = params;
    let (c1, c2) = c.split_at(k * du.poly_len());
    let mut u_hat = [NttPoly::ZERO; MAX_K];
    let (mut w, mut mask) = (Secret(Poly::ZERO), Secret(Poly::ZERO));
    for i in 0..k {
        decompress(du, &c1[i * du.poly_len()..][..du.poly_len()], &mut w);
        Portable.ntt(&w, &mut u_hat[i]);
    }
    // w = v − NTT⁻¹(ŝᵀ ∘ NTT(u))
    add_dot_product(
        &u_hat[..k],
        &|j, s_hat| _ = byte_decode_12(dk, j, s_hat),
        &mut mask,
    );
    decompress(dv, c2, &mut w);
    subtract_from(&mut w.0.0, &mask.0.0);
    let mut m = Secret([0; 32]);
    compress(Bits::One, &w, &mut *m);
    m
}

/// Equation 7.1.
pub(super) fn check_modulus(params: Params, ek: &[u8]) -> Result<(), Error> {
    let mut t_hat = NttPoly::ZERO;
    let is_reduced = (0..params.k).all(|i| byte_decode_12(ek, i, &mut t_hat));
    is_reduced.then_some(()).ok_or(Error::ModulusCheck)
}

/// Adds NTT⁻¹(row ∘ vector) to `sum`. `row` writes each of its entries when that is needed.
fn add_dot_product(vector: &[NttPoly], row: &dyn Fn(usize, &mut NttPoly), sum: &mut Poly) {
    let (mut entry, mut product) = (Secret(NttPoly::ZERO), Secret(NttPoly::ZERO));
    for (j, factor) in vector.iter().enumerate() {
        row(j, &mut entry);
        Portable.add_product(&entry, factor, &mut product);
    }
    Portable.add_inverse_ntt(&product, sum);
}

/// NTT(SamplePolyCBD(PRF(seed, n))).
fn sample_transformed(eta: Eta, seed: &[u8; 32], n: usize, f_hat: &mut NttPoly) {
    let mut f = Secret(Poly::ZERO);
    sample_poly_cbd(eta, seed, n, &mut f);
    Portable.ntt(&f, f_hat);
}

/// Reduces `f_hat`, and writes it as polynomial `i` of an encoded vector.
fn byte_encode_12(f_hat: &mut NttPoly, vector: &mut [u8], i: usize) {
    let bytes = vector[i * POLY_LEN..].first_chunk_mut();
    Portable.reduce(f_hat);
    Portable.encode(f_hat, bytes.expect("the key's length is checked"));
}

/// Reads polynomial `i` of an encoded vector, and returns whether it was reduced.
fn byte_decode_12(vector: &[u8], i: usize, f_hat: &mut NttPoly) -> bool {
    let bytes = vector[i * POLY_LEN..].first_chunk();
    Portable.decode(bytes.expect("the key's length is checked"), f_hat)
}
