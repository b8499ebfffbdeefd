//! Signing keys.

use der::{Decode, Encode};
use kem_suite::{
    Error, KeyAlgorithm, PrivateKeyParts, SignatureAlgorithm, SigningKey, VerifyingKey,
};

use crate::support::{OpenSsl, flipped, wrong_lengths};

pub(crate) const MESSAGE: &[u8] = b"to be signed";
const RSA_PKCS1_SHA256: u16 = 0x0401;
const RSA_PSS_SHA256: u16 = 0x0804;

/// One test for all of it, since RSA and SLH-DSA keys are slow to make.
#[test]
fn every_algorithm_signs_and_refuses_bad_input() {
    for algorithm in SignatureAlgorithm::all() {
        if algorithm.is_stateful() {
            continue;
        }
        let made = SigningKey::generate(algorithm).unwrap();
        assert_eq!(
            format!("{made:?}"),
            format!("SigningKey {{ algorithm: {algorithm}, .. }}")
        );
        let key = SigningKey::import(algorithm, made.export()).unwrap();
        let public = VerifyingKey::from_bytes(algorithm, made.public_key().as_bytes()).unwrap();
        assert_eq!(key.public_key(), &public);

        check_handshakes(&key);
        check_certificates(&key);
        check_damaged_keys(&key);
    }
}

fn check_handshakes(key: &SigningKey) {
    let (algorithm, public) = (key.algorithm(), key.public_key());
    for &scheme in algorithm.handshake_schemes() {
        let signature = key.sign(scheme, MESSAGE).unwrap();
        assert_eq!(
            public.verify(scheme, MESSAGE, &signature),
            Ok(()),
            "{algorithm}"
        );
        assert_eq!(
            public.verify(scheme, b"another", &signature),
            Err(Error::BadSignature)
        );
        for &other in algorithm
            .handshake_schemes()
            .iter()
            .filter(|&&other| other != scheme)
        {
            assert_eq!(
                public.verify(other, MESSAGE, &signature),
                Err(Error::BadSignature)
            );
        }
    }
    let foreign = SignatureAlgorithm::all()
        .into_iter()
        .flat_map(|other| other.certificate_schemes());
    for &scheme in foreign.filter(|scheme| !algorithm.handshake_schemes().contains(scheme)) {
        assert!(matches!(
            key.sign(scheme, MESSAGE),
            Err(Error::WrongScheme { .. })
        ));
        assert!(matches!(
            public.verify(scheme, MESSAGE, &[]),
            Err(Error::WrongScheme { .. })
        ));
    }
}

/// Verifies as webpki does, for the kind of signature that we put on certificates.
pub(crate) fn certifies(key: &VerifyingKey, signature: &[u8]) -> bool {
    let algorithm = key.algorithm();
    let mut verifiers = algorithm.verification_algorithms().iter();
    verifiers
        .find(|verifier| *verifier.signature_alg_id() == *algorithm.signature_algorithm_id())
        .unwrap()
        .verify_signature(key.as_bytes(), MESSAGE, signature)
        .is_ok()
}

fn check_certificates(key: &SigningKey) {
    let (algorithm, public) = (key.algorithm(), key.public_key());
    let signature = key.sign_certificate(MESSAGE).unwrap();
    assert!(certifies(public, &signature), "{algorithm}");
    for bad in wrong_lengths(&signature)
        .into_iter()
        .chain([flipped(&signature, 20)])
    {
        assert!(!certifies(public, &bad), "{algorithm}");
    }
    for verifier in algorithm.verification_algorithms() {
        assert_eq!(
            *verifier.public_key_alg_id(),
            *KeyAlgorithm::from(algorithm).algorithm_id()
        );
        assert!(verifier.verify_signature(&[], MESSAGE, &signature).is_err());
    }
}

fn check_damaged_keys(key: &SigningKey) {
    let algorithm = key.algorithm();
    for bytes in wrong_lengths(key.public_key().as_bytes()) {
        assert!(
            VerifyingKey::from_bytes(algorithm, &bytes)
                .unwrap_err()
                .is_bad_input(),
            "{algorithm}"
        );
    }
    let refused = |parts: PrivateKeyParts<'_>| {
        matches!(
            SigningKey::import(algorithm, parts),
            Err(Error::InvalidPrivateKey(_))
        )
    };
    match (key.export(), key.export_expanded()) {
        (PrivateKeyParts::Seed(seed), Some(expanded)) => {
            for parts in [
                PrivateKeyParts::Expanded(expanded),
                PrivateKeyParts::Both { seed, expanded },
            ] {
                assert_eq!(
                    SigningKey::import(algorithm, parts).unwrap().public_key(),
                    key.public_key()
                );
            }
            assert!(refused(PrivateKeyParts::Seed(expanded)));
            assert!(refused(PrivateKeyParts::Expanded(seed)));
            assert!(refused(PrivateKeyParts::Both {
                seed: &flipped(seed, 0),
                expanded
            }));
            // In rho, tr, s1 and t0.
            for index in [0, 64, 128, expanded.len() - 1] {
                assert!(
                    refused(PrivateKeyParts::Expanded(&flipped(expanded, index))),
                    "{algorithm} at {index}"
                );
            }
        }
        (PrivateKeyParts::Whole(bytes), None) => {
            assert!(refused(PrivateKeyParts::Seed(bytes)), "{algorithm}");
            assert!(refused(PrivateKeyParts::Whole(&bytes[1..])), "{algorithm}");
            // Every string of 32 bytes is an Ed25519 key, and an ML-DSA seed.
            if !algorithm.name().ends_with("Ed25519") {
                assert!(
                    refused(PrivateKeyParts::Whole(&flipped(bytes, bytes.len() - 2))),
                    "{algorithm}"
                );
            }
        }
        other => panic!("{algorithm} exports {other:?}"),
    }
}

/// liboqs would try to sign with some of these for ever.
#[cfg(feature = "oqs")]
#[test]
fn a_falcon_key_with_a_zeroed_polynomial_is_refused() {
    for (name, bounds) in [
        ("Falcon-512", [1, 385, 769, 1281]),
        ("Falcon-1024", [1, 641, 1281, 2305]),
    ] {
        let key = SigningKey::generate(name.parse().unwrap()).unwrap();
        let PrivateKeyParts::Whole(sound) = key.export() else {
            panic!("it has one form")
        };
        for polynomial in bounds.windows(2) {
            let mut damaged = sound.to_vec();
            damaged[polynomial[0]..polynomial[1]].fill(0);
            let outcome = SigningKey::import(key.algorithm(), PrivateKeyParts::Whole(&damaged));
            assert!(matches!(outcome, Err(Error::InvalidPrivateKey(_))));
        }
    }
}

#[test]
fn an_rsa_key_belongs_to_the_row_that_its_size_reaches() {
    let read = |bits: usize| {
        let mut modulus = vec![0xFF; bits.div_ceil(8)];
        modulus[0] >>= 8 * modulus.len() - bits;
        let integers = vec![
            der::asn1::UintRef::new(&modulus).unwrap(),
            der::asn1::UintRef::new(&[1, 0, 1]).unwrap(),
        ];
        VerifyingKey::from_bytes(SignatureAlgorithm::RSA_3072, &integers.to_der().unwrap())
            .map(|key| key.algorithm().name())
    };
    for (bits, name) in [
        (2048, "RSA-2048"),
        (3071, "RSA-2048"),
        (3072, "RSA-3072"),
        (4096, "RSA-4096"),
        (8192, "RSA-4096"),
    ] {
        assert_eq!(read(bits), Ok(name));
    }
    assert!(
        read(2047)
            .unwrap_err()
            .to_string()
            .contains("at least 2048")
    );
    assert!(read(8193).unwrap_err().to_string().contains("at most 8192"));
}

#[test]
#[ignore = "needs OpenSSL 4 in KEMTLS_OPENSSL"]
fn an_rsa_key_of_an_odd_size_works_with_openssl() {
    let openssl = OpenSsl::new();
    openssl.write("message", MESSAGE);
    openssl.run("genrsa -out key 2504");
    let der = openssl.run("rsa -in key -traditional -outform DER");
    let key =
        SigningKey::import(SignatureAlgorithm::RSA_2048, PrivateKeyParts::Whole(&der)).unwrap();

    let pss = openssl.run("dgst -sha256 -sigopt rsa_padding_mode:pss -sigopt rsa_pss_saltlen:digest -sign key message");
    assert_eq!(
        key.public_key().verify(RSA_PSS_SHA256, MESSAGE, &pss),
        Ok(())
    );
    let pkcs1 = openssl.run("dgst -sha256 -sign key message");
    assert_eq!(key.sign_certificate(MESSAGE).unwrap(), pkcs1);
    assert!(
        key.public_key()
            .verify(RSA_PKCS1_SHA256, MESSAGE, &pkcs1)
            .is_err()
    );
}

#[test]
#[ignore = "needs OpenSSL 4 in KEMTLS_OPENSSL"]
fn openssl_and_we_agree_on_slh_dsa() {
    let openssl = OpenSsl::new();
    openssl.write("message", MESSAGE);
    for algorithm in SignatureAlgorithm::all()
        .into_iter()
        .filter(|a| a.name().starts_with("SLH"))
    {
        let file = openssl.run(&format!("genpkey -algorithm {algorithm} -outform DER"));
        openssl.write("key", &file);
        let info = pkcs8::PrivateKeyInfoRef::from_der(&file).unwrap();
        assert_eq!(
            info.algorithm.oid.to_string(),
            KeyAlgorithm::from(algorithm).oid()
        );

        let key = SigningKey::import(
            algorithm,
            PrivateKeyParts::Whole(info.private_key.as_bytes()),
        )
        .unwrap();
        let signature = openssl.run("pkeyutl -sign -rawin -inkey key -in message");
        assert!(certifies(key.public_key(), &signature), "{algorithm}");
    }
}
