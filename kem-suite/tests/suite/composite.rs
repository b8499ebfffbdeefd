//! What composite keys add to the checks that every row gets.

use kem_suite::{
    AuthKem, Error, KemPrivateKey, KemPublicKey, PrivateKeyParts, SignatureAlgorithm as Algorithm,
    SigningKey, SystemEntropy, VerifyingKey,
};
use shake::{ExtendableOutput, Shake256};

use crate::signatures::{MESSAGE, certifies};
use crate::support::flipped;

/// Each with its halves, and the lengths of ML-DSA's key and signature.
#[rustfmt::skip]
const SIGNATURES: [(Algorithm, [Algorithm; 2], usize, usize); 4] = [
    (Algorithm::MLDSA44_ED25519, [Algorithm::ML_DSA_44, Algorithm::ED25519], 1312, 2420),
    (Algorithm::MLDSA65_ED25519, [Algorithm::ML_DSA_65, Algorithm::ED25519], 1952, 3309),
    (Algorithm::MLDSA65_ECDSA_P256, [Algorithm::ML_DSA_65, Algorithm::ECDSA_P256], 1952, 3309),
    (Algorithm::MLDSA87_ECDSA_P384, [Algorithm::ML_DSA_87, Algorithm::ECDSA_P384], 2592, 4627),
];

fn whole(parts: PrivateKeyParts<'_>) -> &[u8] {
    let PrivateKeyParts::Whole(bytes) = parts else {
        panic!("it has one form")
    };
    bytes
}

#[test]
fn a_signature_with_either_half_spoiled_or_stripped_is_refused() {
    for (algorithm, halves, key_len, signature_len) in SIGNATURES {
        let key = SigningKey::generate(algorithm).unwrap();
        let [good, again, other] =
            [MESSAGE, MESSAGE, b"another"].map(|message| key.sign_certificate(message).unwrap());
        let (first, second) = good.split_at(signature_len);
        assert!(certifies(key.public_key(), &good), "{algorithm}");
        assert_ne!(*first, again[..signature_len], "ML-DSA is hedged");
        for (case, bad) in [
            flipped(&good, 0),
            flipped(&good, signature_len - 1),
            flipped(&good, signature_len),
            flipped(&good, good.len() - 1),
            first.to_vec(),
            second.to_vec(),
            [second, first].concat(),
            [first, &vec![0; second.len()]].concat(),
            [&vec![0; first.len()], second].concat(),
            [first, &other[signature_len..]].concat(),
            [&other[..signature_len], second].concat(),
        ]
        .iter()
        .enumerate()
        {
            assert!(!certifies(key.public_key(), bad), "{algorithm}: {case}");
        }

        // Nor does a half pass for a plain signature, under its half of the key.
        let keys: [_; 2] = key.public_key().as_bytes().split_at(key_len).into();
        for ((half, key), signature) in halves.into_iter().zip(keys).zip([first, second]) {
            let key = VerifyingKey::from_bytes(half, key).unwrap();
            assert!(!certifies(&key, signature), "{algorithm}: {half}");
        }
    }
}

#[test]
fn a_point_must_be_uncompressed_and_on_its_curve() {
    for (kem, start) in [
        (AuthKem::MLKEM768_ECDH_P256, 1184),
        (AuthKem::MLKEM1024_ECDH_P384, 1568),
    ] {
        let key = KemPrivateKey::generate(kem).unwrap();
        let public = key.public_key().as_bytes();
        for (index, reason) in [(start, "uncompressed"), (start + 9, "not on the curve")] {
            let error = KemPublicKey::from_bytes(kem, &flipped(public, index)).unwrap_err();
            assert!(error.to_string().contains(reason), "{kem}: {error}");
        }
    }

    // SEC 1's hybrid form is as long as the uncompressed one.
    let key = SigningKey::generate(Algorithm::MLDSA65_ECDSA_P256).unwrap();
    let mut public = key.public_key().as_bytes().to_vec();
    public[1952] = 6 | (public[2016] & 1);
    let hybrid = VerifyingKey::from_bytes(key.algorithm(), &public).unwrap();
    assert!(!certifies(&hybrid, &key.sign_certificate(MESSAGE).unwrap()));
}

#[test]
fn a_private_key_has_one_form() {
    let kem = KemPrivateKey::generate(AuthKem::MLKEM768_ECDH_P256).unwrap();
    let sound = &whole(kem.export())[64..];
    let [with_public_key, other_curve] = [Algorithm::ECDSA_P256, Algorithm::MLDSA87_ECDSA_P384]
        .map(|algorithm| SigningKey::generate(algorithm).unwrap());
    let with_scalar = |fill| [&sound[..7], &[fill; 32], &sound[39..]].concat();
    let outcomes = |half: &[u8]| {
        let after_seed = |len| [&vec![7; len], half].concat();
        [
            KemPrivateKey::import(kem.kem(), PrivateKeyParts::Whole(&after_seed(64))).err(),
            SigningKey::import(
                Algorithm::MLDSA65_ECDSA_P256,
                PrivateKeyParts::Whole(&after_seed(32)),
            )
            .err(),
        ]
    };
    assert_eq!(outcomes(sound), [None, None]);
    for half in [
        &[],
        &sound[7..39],
        &[sound, &[0]].concat()[..],
        &flipped(sound, 4),
        &with_scalar(0),
        &with_scalar(0xFF),
        whole(with_public_key.export()),
        &whole(other_curve.export())[32..],
    ] {
        for outcome in outcomes(half) {
            assert!(
                matches!(outcome, Some(Error::InvalidPrivateKey(_))),
                "{outcome:?}"
            );
        }
    }
    let empty = PrivateKeyParts::Whole(&[]);
    assert!(KemPrivateKey::import(kem.kem(), empty).is_err());
    assert!(SigningKey::import(Algorithm::MLDSA44_ED25519, empty).is_err());
}

#[test]
fn mlkem768_x25519_is_x_wing_with_its_seed_expanded() {
    let x_wing = KemPrivateKey::generate(AuthKem::X_WING).unwrap();
    let mut expanded = [0; 96];
    Shake256::digest_xof(whole(x_wing.export()), &mut expanded);
    let import = |parts| KemPrivateKey::import(AuthKem::MLKEM768_X25519, parts);
    let composite = import(PrivateKeyParts::Whole(&expanded)).unwrap();
    assert_ne!(composite.public_key(), x_wing.public_key());
    assert!(import(x_wing.export()).is_err());

    let sent = x_wing
        .public_key()
        .encapsulate(b"info", b"", &mut SystemEntropy);
    let (enc, secret) = sent.unwrap();
    assert_eq!(composite.decapsulate(&enc, b"info", b""), Ok(secret));
}
