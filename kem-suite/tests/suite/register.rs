//! KEMs from outside the crate. Once registered, they also run through the table-wide tests.

use kem_suite::register::{self, KemSizes};
use kem_suite::{
    AuthKem, Error, Group, KemPrivateKey, KeyAlgorithm, PrivateKeyParts, Security, SystemEntropy,
};

use crate::support::{OUTSIDE, OutsideKem};

#[test]
fn a_registered_group_is_a_row_like_any_other() {
    let alone = register::group("Outside-Alone", 0xFED0, &OUTSIDE).unwrap();
    let hybrid = register::hybrid_group("X25519Outside", 0xFED1, &OUTSIDE).unwrap();
    assert_eq!((alone.share_len(), hybrid.share_len()), (800, 832));
    for (group, twin) in [(alone, Group::MLKEM512), (hybrid, Group::X25519MLKEM512)] {
        assert!(Group::all().contains(&group));
        assert_eq!(group.name().to_lowercase().parse(), Ok(group));
        assert_eq!(Group::from_code(group.code()), Some(group));
        assert!(group.is_post_quantum() && !group.is_standard());

        let share = group.start().unwrap();
        let (reply, secret) = twin.respond(share.as_bytes(), &mut SystemEntropy).unwrap();
        assert_eq!(share.finish(&reply).unwrap(), secret);
        let refusal = group
            .respond(&vec![0xFF; group.share_len()], &mut SystemEntropy)
            .unwrap_err();
        assert_eq!(refusal, Error::InvalidPublicKey("not reduced"));
    }
}

#[test]
fn a_registered_kem_authenticates_and_its_keys_can_be_stored() {
    let kem = register::auth_kem("Outside", 0xFE90, "1.3.6.1.4.1.32473.1", &OUTSIDE).unwrap();
    assert_eq!(AuthKem::from_scheme(0xFE90), Some(kem));
    assert!(kem.is_certifiable() && !kem.is_standard());
    let id = [6, 9, 0x2B, 6, 1, 4, 1, 0x81, 0xFD, 0x59, 1];
    assert_eq!(KeyAlgorithm::from_algorithm_id(&id), Ok(kem.into()));

    let key = KemPrivateKey::generate(kem).unwrap();
    let PrivateKeyParts::Whole(stored) = key.export() else {
        panic!("it has one form")
    };
    assert_eq!(&stored[64..], key.public_key().as_bytes());
    let loaded = KemPrivateKey::import(kem, key.export()).unwrap();
    let (enc, secret) = key
        .public_key()
        .encapsulate(b"info", b"", &mut SystemEntropy)
        .unwrap();
    assert_eq!(loaded.decapsulate(&enc, b"info", b"").unwrap(), secret);
}

#[test]
fn a_bad_registration_says_why_and_adds_nothing() {
    const ONE_TIME: OutsideKem = OutsideKem {
        security: Security::IndOneCca,
        ..OUTSIDE
    };
    const LONG_SECRET: OutsideKem = OutsideKem {
        sizes: KemSizes {
            secret: 65,
            ..OUTSIDE.sizes
        },
        ..OUTSIDE
    };
    const HUGE_KEY: OutsideKem = OutsideKem {
        sizes: KemSizes {
            public_key: 70_000,
            ..OUTSIDE.sizes
        },
        ..OUTSIDE
    };
    let oid = "1.3.6.1.4.1.32473.2";
    let group = |name, code, kem| register::group(name, code, kem).unwrap_err();
    let auth = |name, scheme, oid, kem| register::auth_kem(name, scheme, oid, kem).unwrap_err();
    for (error, reason) in [
        (group("ml-kem-768", 0xFEDF, &OUTSIDE), "taken by MLKEM768"),
        (group("a,b", 0xFEDF, &OUTSIDE), "letters and digits"),
        (group("", 0xFEDF, &OUTSIDE), "letters and digits"),
        (
            group("Refused", 0x11EC, &OUTSIDE),
            "outside 0xFEB0 to 0xFEDF",
        ),
        (group("Refused", 0xFEC0, &OUTSIDE), "belongs to BIKE-L1"),
        (group("Refused", 0xFEDF, &LONG_SECRET), "65 bytes"),
        (group("Refused", 0xFEDF, &HUGE_KEY), "does not fit"),
        (auth("Refused", 0xFE9F, oid, &ONE_TIME), "needs IND-CCA"),
        (auth("ed25519", 0xFE9F, oid, &OUTSIDE), "taken by Ed25519"),
        (
            auth("Refused", 0xFE81, oid, &OUTSIDE),
            "belongs to sntrup761",
        ),
        (
            auth("Refused", 0xFE9F, "1.3.101.110", &OUTSIDE),
            "belongs to X25519",
        ),
        (
            auth("Refused", 0xFE9F, "1.2.840.10045.2.1", &OUTSIDE),
            "belongs to ECDSA-P256",
        ),
        (
            auth("Refused", 0xFE9F, "one.two", &OUTSIDE),
            "not a usable OID",
        ),
    ] {
        assert!(error.to_string().contains(reason), "{error}");
    }
    assert_eq!(Group::from_code(0xFEDF), None);
    assert_eq!(AuthKem::from_scheme(0xFE9F), None);
}

#[test]
fn of_threads_that_race_for_a_code_point_one_wins() {
    let names = ["Outside-A", "Outside-B", "Outside-C", "Outside-D"];
    let threads =
        names.map(|name| std::thread::spawn(move || register::group(name, 0xFED2, &OUTSIDE)));
    let winners: Vec<_> = threads
        .into_iter()
        .filter_map(|thread| thread.join().unwrap().ok())
        .map(Group::name)
        .collect();
    assert_eq!(winners, [Group::from_code(0xFED2).unwrap().name()]);
}
