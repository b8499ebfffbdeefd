//! The small verifier against AWS-LC, which makes the signatures and judges each altered one.

use webpki::aws_lc_rs as oracle;

use super::*;
use crate::{PrivateKeyParts, SignatureAlgorithm as Algorithm, SigningKey};

/// Calls `check` with a key, its signature on `b"message"`, ω + k, and a verifier that asserts
/// that both implementations agree.
fn with_each_set(
    seeds: u8,
    check: impl Fn(&[u8], &[u8], usize, &dyn Fn(&[u8], &[u8], &[u8]) -> bool),
) {
    for (algorithm, ours, theirs, hint_len) in [
        (Algorithm::ML_DSA_44, ML_DSA_44, oracle::ML_DSA_44, 84),
        (Algorithm::ML_DSA_65, ML_DSA_65, oracle::ML_DSA_65, 61),
        (Algorithm::ML_DSA_87, ML_DSA_87, oracle::ML_DSA_87, 83),
    ] {
        assert_eq!(ours.id.as_bytes(), algorithm.signature_algorithm_id());
        let verify = |key: &[u8], message: &[u8], signature: &[u8]| {
            let verdict = (ours.verify)(key, message, signature);
            let expected = theirs.verify_signature(key, message, signature);
            assert_eq!(verdict, expected.is_ok(), "{algorithm}");
            verdict
        };
        for seed in 0..seeds {
            let key = SigningKey::import(algorithm, PrivateKeyParts::Seed(&[seed; 32])).unwrap();
            let signature = key.sign_certificate(b"message").unwrap();
            check(key.public_key().as_bytes(), &signature, hint_len, &verify);
        }
    }
}

#[test]
fn a_signature_holds_for_its_own_message_and_lengths_only() {
    with_each_set(40, |key, signature, _, verify| {
        assert!(verify(key, b"message", signature));
        assert!(!verify(key, b"messagf", signature));
        for len in [0, 31, 100, signature.len() - 1] {
            assert!(!verify(key, b"message", &signature[..len]));
        }
        assert!(!verify(key, b"message", &[signature, &[0]].concat()));
        assert!(!verify(&key[1..], b"message", signature));
        assert!(!verify(&[key, &[0]].concat(), b"message", signature));
    });
}

#[test]
fn a_flipped_bit_in_any_part_is_refused() {
    let flipped = |bytes: &[u8], at: usize| {
        let mut bytes = bytes.to_vec();
        bytes[at] ^= 1 << (at % 8);
        bytes
    };
    with_each_set(1, |key, signature, hint_len, verify| {
        let hints = signature.len() - hint_len;
        for at in (0..hints).step_by(31).chain(hints..signature.len()) {
            assert!(!verify(key, b"message", &flipped(signature, at)));
        }
        for at in (0..key.len()).step_by(31) {
            assert!(!verify(&flipped(key, at), b"message", signature));
        }
    });
}

/// Each of these leaves the set of hints as it was, so only the rules of its encoding refuse it.
#[test]
fn hints_have_one_encoding() {
    with_each_set(4, |key, signature, hint_len, verify| {
        let hints = signature.len() - hint_len;
        let ends = signature.len() - (key.len() - 32) / 320;
        let mut swapped = signature.to_vec();
        swapped.swap(hints, hints + 1);
        assert!(!verify(key, b"message", &swapped));

        let mut repeated = signature.to_vec();
        repeated.copy_within(hints..ends - 1, hints + 1);
        repeated[ends..].iter_mut().for_each(|end| *end += 1);
        assert!(!verify(key, b"message", &repeated));
    });
}

/// With t₁ = 0 anyone can sign: c drops out, and the commitment is a hash of Â·z.
#[test]
fn the_bound_on_z_is_exact() {
    let (gamma1, beta) = (1 << 17, 78);
    let key = [0; 1312];
    for (packed, is_valid) in [
        (beta, false),
        (beta + 1, true),
        (2 * gamma1 - beta - 1, true),
        (2 * gamma1 - beta, false),
    ] {
        let values = (0..1024).map(|i| if i == 0 { packed } else { gamma1 });
        let z = pack(values, 18);

        let (mut tr, mut mu) = ([0; 64], [0; 64]);
        h(&[&key]).read(&mut tr);
        h(&[&tr, &[0, 0]]).read(&mut mu);
        let w1 = (0..4).flat_map(|row| {
            let mut entry = matrix_entry(&[0; 32], row, 0);
            let mut w =
                [(); 256].map(|()| multiply(entry.next().unwrap(), subtract(gamma1, packed)));
            inverse_ntt(&mut w);
            w.map(|w| use_hint(false, w, 44))
        });
        let mut commitment = [0; 32];
        h(&[&mu, &pack(w1, 6)]).read(&mut commitment);

        let signature = [&commitment[..], &z, &[0; 84]].concat();
        assert_eq!((ML_DSA_44.verify)(&key, b"", &signature), is_valid);
        assert_eq!(
            oracle::ML_DSA_44
                .verify_signature(&key, b"", &signature)
                .is_ok(),
            is_valid
        );
    }
}

fn pack(values: impl Iterator<Item = u32>, bits: u32) -> Vec<u8> {
    let bits =
        Vec::from_iter(values.flat_map(|value| (0..bits).map(move |i| (value >> i & 1) as u8)));
    let byte = |bits: &[u8]| bits.iter().rev().fold(0, |byte, bit| byte << 1 | bit);
    bits.chunks(8).map(byte).collect()
}

#[test]
fn use_hint_follows_the_standard_for_every_coefficient() {
    for steps in [16, 44] {
        let step = i64::from((Q - 1) / steps);
        for r in 0..i64::from(Q) {
            let low = step / 2 - (step / 2 - r).rem_euclid(step);
            let wraps = r - low == i64::from(Q - 1);
            let (high, low) = if wraps {
                (0, low - 1)
            } else {
                ((r - low) / step, low)
            };
            let hinted = (high + if low > 0 { 1 } else { -1 }).rem_euclid(steps.into());
            let found = [false, true].map(|hint| i64::from(use_hint(hint, r as u32, steps)));
            assert_eq!(found, [high, hinted]);
        }
    }
}
