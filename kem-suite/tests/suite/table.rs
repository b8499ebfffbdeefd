//! Names, code points and OIDs.

use std::collections::HashSet;

use kem_suite::{
    AuthKem, Error, Group, KemPrivateKey, KeyAlgorithm, KeyUsage, PrivateKeyParts,
    SignatureAlgorithm,
};

/// The rows that other tests have not registered.
fn built_in_groups() -> impl Iterator<Item = Group> {
    Group::all()
        .into_iter()
        .filter(|group| group.code() < 0xFED0)
}

#[test]
fn every_row_is_found_by_its_name_and_its_code() {
    for group in Group::all() {
        assert_eq!(
            group.name().to_lowercase().replace('-', "").parse(),
            Ok(group)
        );
        assert_eq!(
            Group::from_code(group.code()).map(Group::name),
            Some(group.name())
        );
    }
    for kem in AuthKem::all() {
        assert_eq!(kem.name().to_uppercase().parse(), Ok(kem));
        assert_eq!(
            AuthKem::from_scheme(kem.scheme()).map(AuthKem::name),
            Some(kem.name())
        );
    }
    for algorithm in SignatureAlgorithm::all() {
        assert_eq!(algorithm.name().replace('-', "_").parse(), Ok(algorithm));
        assert!(
            algorithm
                .certificate_schemes()
                .iter()
                .all(|&scheme| AuthKem::from_scheme(scheme).is_none())
        );
    }
    for algorithm in KeyAlgorithm::all() {
        assert_eq!(algorithm.to_string().parse(), Ok(algorithm));
        let expected = if algorithm.name().starts_with("RSA") {
            SignatureAlgorithm::RSA_2048.into()
        } else {
            algorithm
        };
        assert_eq!(
            KeyAlgorithm::from_algorithm_id(algorithm.algorithm_id()),
            Ok(expected)
        );
    }
    assert_eq!(Group::from_code(0x0A0A), None);
    assert_eq!(
        KeyAlgorithm::from_algorithm_id(&[6, 1, 42]),
        Err(Error::UnknownKeyAlgorithm)
    );
}

#[test]
fn an_unknown_name_lists_the_known_ones_and_stays_text() {
    let message = "kyber\x1b[2J".parse::<Group>().unwrap_err().to_string();
    assert!(
        message
            .starts_with(r#"unknown group "kyber\u{1b}[2J"; the known ones are X25519MLKEM768, "#),
        "{message}"
    );
    assert!(built_in_groups().all(|group| message.contains(group.name())));
    assert!(
        "MLKEM768-RH".parse::<KeyAlgorithm>().is_err(),
        "an IND-1-CCA key cannot be certified"
    );
}

#[test]
fn liboqs_algorithms_exist_or_say_how_to_get_them() {
    let errors = [
        "frodokem-640-aes".parse::<Group>().err(),
        "bikel1".parse::<Group>().err(),
        "classic-mceliece-348864".parse::<AuthKem>().err(),
        "falcon512".parse::<SignatureAlgorithm>().err(),
        "falcon1024".parse::<KeyAlgorithm>().err(),
        "uov-ip-pkc".parse::<SignatureAlgorithm>().err(),
        "mayo1".parse::<KeyAlgorithm>().err(),
        KeyAlgorithm::from_algorithm_id(&[6, 5, 0x2B, 0xCE, 0x0F, 3, 11]).err(),
    ];
    for error in errors {
        let advice = error.map(|error| error.to_string().contains("--features oqs"));
        assert_eq!(advice, (!cfg!(feature = "oqs")).then_some(true));
    }
    assert_eq!(Group::from_code(0xFEC0).is_some(), cfg!(feature = "oqs"));
    assert_eq!(
        AuthKem::from_scheme(0xFE88).is_some(),
        cfg!(feature = "oqs")
    );
}

#[test]
fn the_defaults_are_standard_and_post_quantum_first() {
    let standard: Vec<_> = Group::all()
        .into_iter()
        .filter(|group| group.is_standard())
        .map(Group::code)
        .collect();
    assert_eq!(
        standard,
        [
            0x11EC, 0x11EB, 0x11ED, 0x0201, 0x0202, 0x0200, 0x001D, 0x0017, 0x0018
        ]
    );
    let classical: HashSet<_> = Group::all()
        .into_iter()
        .filter(|group| !group.is_post_quantum())
        .collect();
    assert_eq!(
        classical,
        [Group::X25519, Group::SECP256R1, Group::SECP384R1].into()
    );
    let standard: Vec<_> = AuthKem::all()
        .into_iter()
        .filter(|kem| kem.is_standard())
        .map(AuthKem::scheme)
        .collect();
    assert_eq!(standard, [0xFE41, 0xFE42, 0xFE40, 0xFE7A]);
}

#[test]
fn key_usage_and_certifiability_follow_the_algorithm() {
    for algorithm in KeyAlgorithm::all() {
        let usage = match algorithm {
            KeyAlgorithm::Kem(kem) if kem == AuthKem::X25519 => KeyUsage::KeyAgreement,
            KeyAlgorithm::Kem(_) => KeyUsage::KeyEncipherment,
            KeyAlgorithm::Signature(_) => KeyUsage::DigitalSignature,
        };
        assert_eq!(algorithm.key_usage(), usage);
        assert_eq!(
            algorithm.is_certifiable(),
            !algorithm.name().contains("McEliece")
        );
    }
}

/// No outside vector covers the key format and HPKE identifiers that this project gives sntrup.
#[test]
fn a_stored_sntrup_key_keeps_its_meaning() {
    let fixture: serde_json::Value =
        serde_json::from_str(include_str!("../fixtures/sntrup761.json")).unwrap();
    let [private, enc, secret] = ["private_key", "enc", "secret"]
        .map(|name| hex::decode(fixture[name].as_str().unwrap()).unwrap());
    let key = KemPrivateKey::import(AuthKem::SNTRUP761, PrivateKeyParts::Whole(&private)).unwrap();
    assert_eq!(
        key.decapsulate(&enc, b"tls13 auth-kem", b"server authentication")
            .unwrap()
            .as_bytes(),
        secret
    );
}
