use der::asn1::OctetStringRef;
use der::{Encode, Tag};
use kem_certs::PublicKey;
use kem_certs::enroll::Request;
use kem_suite::{KeyAlgorithm, PrivateKeyParts};
use pkcs8::PrivateKeyInfoRef;

use super::*;

#[test]
fn every_key_in_the_table_reads_back_and_is_certified_if_it_fits() {
    let pki = Pki::new();
    for algorithm in KeyAlgorithm::all() {
        if matches!(algorithm, KeyAlgorithm::Signature(each) if each.is_stateful()) {
            continue;
        }
        let key = PrivateKey::generate(algorithm).unwrap();
        let read = PrivateKey::parse(key.to_pem().as_bytes()).unwrap();
        assert_eq!((read.algorithm(), read.pkcs8()), (algorithm, key.pkcs8()));
        assert_eq!(
            PublicKey::parse(key.public_key().to_pem().as_bytes()).unwrap(),
            *read.public_key()
        );

        let issued = pki.ca.issue(key.public_key(), &server(&[HOST]));
        if algorithm.is_certifiable() {
            assert_eq!(
                pki.verify(&pki.chain_of(issued.unwrap()))
                    .unwrap()
                    .public_key(),
                key.public_key()
            );
        } else {
            assert_says(issued, &["pin"]);
        }
    }
}

#[test]
fn a_hybrid_key_has_the_secret_id_of_its_post_quantum_half() {
    let with_start = |key: &PublicKey, start: &[u8]| {
        PublicKey::from_spki(&replace(key.spki(), &key.as_bytes()[..start.len()], start)).unwrap()
    };
    for (hybrid, half) in [
        ("X-Wing", "ML-KEM-768"),
        ("MLKEM768-X25519", "ML-KEM-768"),
        ("MLKEM768-ECDH-P256", "ML-KEM-768"),
        ("MLKEM1024-ECDH-P384", "ML-KEM-1024"),
        ("MLDSA44-Ed25519", "ML-DSA-44"),
        ("MLDSA65-Ed25519", "ML-DSA-65"),
        ("MLDSA65-ECDSA-P256", "ML-DSA-65"),
        ("MLDSA87-ECDSA-P384", "ML-DSA-87"),
    ] {
        let [one, another, plain] = [hybrid, hybrid, half].map(|name| {
            PrivateKey::generate(name.parse().unwrap())
                .unwrap()
                .public_key()
                .clone()
        });
        assert_ne!(one.secret_id(), another.secret_id());
        for key in [one, another] {
            let key = with_start(&key, plain.as_bytes());
            assert_eq!(key.secret_id(), plain.secret_id(), "{hybrid}");
        }
    }
}

#[test]
fn a_composite_key_signs_its_request() {
    let key = PrivateKey::generate(SignatureAlgorithm::MLDSA65_ECDSA_P256.into()).unwrap();
    let request = Request::new(&key, &names(&[HOST])).unwrap().to_pem();
    let der = kem_certs::Document::parse_all(request.as_bytes())
        .unwrap()
        .remove(0);
    let check = |der: &[u8]| Request::parse(der).unwrap().verify_signature();
    check(der.der()).unwrap();
    assert!(check(&replace(der.der(), b"\x82\x0edb", b"\x82\x0edc")).is_err());
}

#[test]
fn pre_standard_encodings_are_named() {
    let key = kem_key();
    let kem = key.as_kem().unwrap();
    let PrivateKeyParts::Seed(seed) = kem.export() else {
        panic!("a new key has its seed")
    };
    let expanded = kem.export_expanded().unwrap();
    let wrapped = |bytes: &[u8]| {
        AnyRef::new(Tag::OctetString, bytes)
            .unwrap()
            .to_der()
            .unwrap()
    };
    let file = |field: &[u8]| {
        let algorithm = PrivateKeyInfoRef::from_der(key.pkcs8()).unwrap().algorithm;
        PrivateKeyInfoRef::new(algorithm, OctetStringRef::new(field).unwrap())
            .to_der()
            .unwrap()
    };
    assert_eq!(
        PrivateKey::parse(&file(&wrapped(expanded)))
            .unwrap()
            .public_key(),
        key.public_key()
    );
    for (field, form) in [
        (seed.to_vec(), "a bare seed"),
        (wrapped(seed), "a seed in an OCTET STRING"),
        (expanded.to_vec(), "a bare expanded key"),
        (
            [expanded, key.public_key().as_bytes()].concat(),
            "followed by the public key",
        ),
        (
            wrapped(&[expanded, key.public_key().as_bytes()].concat()),
            "followed by the public key",
        ),
    ] {
        assert_says(
            super::files::with_file(&file(&field), |path| kem_certs::files::private_key(path)),
            &["input", "pre-standard", form],
        );
    }
}

#[test]
fn traditional_rsa_and_ec_files_load() {
    for algorithm in [SignatureAlgorithm::RSA_2048, SignatureAlgorithm::ECDSA_P256] {
        let key = PrivateKey::generate(algorithm.into()).unwrap();
        let PrivateKeyParts::Whole(traditional) = key.as_signing().unwrap().export() else {
            panic!("{algorithm}")
        };
        assert_eq!(
            PrivateKey::parse(traditional).unwrap().public_key(),
            key.public_key()
        );
    }
}

#[test]
fn debug_output_has_no_secret() {
    let key = kem_key();
    let shown = format!(
        "{key:?} {:?}",
        kem_certs::Document::parse_all(key.pkcs8()).unwrap()
    );
    let secret = &key.pkcs8()[key.pkcs8().len() - 8..];
    assert!(
        !shown.contains(&hex::encode(secret))
            && !shown.contains(format!("{secret:?}").trim_matches(['[', ']']))
    );
    assert!(shown.contains("ML-KEM-512"));
}

#[cfg(feature = "encrypted-keys")]
#[test]
fn an_encrypted_key_needs_its_passphrase_and_a_sane_cost() {
    let key = PrivateKey::generate(AuthKem::MLKEM768_ECDH_P256.into()).unwrap();
    let pem = key.to_encrypted_pem(b"right").unwrap();
    assert_eq!(
        PrivateKey::parse_encrypted(pem.as_bytes(), b"right")
            .unwrap()
            .pkcs8(),
        key.pkcs8()
    );
    assert_says(
        PrivateKey::parse_encrypted(pem.as_bytes(), b"wrong"),
        &["passphrase is wrong"],
    );
    assert_says(PrivateKey::parse(pem.as_bytes()), &["encrypted"]);
    assert_says(key.to_encrypted_pem(b""), &["empty"]);

    let document = kem_certs::Document::parse_all(pem.as_bytes())
        .unwrap()
        .remove(0);
    let n_r_p = [2, 2, 0x40, 0, 2, 1, 8, 2, 1, 5];
    for hostile in [
        [2, 2, 0x40, 0, 2, 1, 127, 2, 1, 127],
        [2, 1, 0, 2, 2, 1, 0, 2, 1, 5],
    ] {
        assert_says(
            PrivateKey::parse_encrypted(&replace(document.der(), &n_r_p, &hostile), b"right"),
            &["too costly"],
        );
    }
}
