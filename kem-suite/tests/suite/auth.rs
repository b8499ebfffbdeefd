//! Long-term KEM keys.

use hpke::aead::ExportOnlyAead;
use hpke::kdf::{HkdfSha256, HkdfSha384};
use hpke::{Deserializable, OpModeR, OpModeS, Serializable};
use kem_suite::{AuthKem, Error, KemPrivateKey, KemPublicKey, PrivateKeyParts, SystemEntropy};

use crate::support::{Seeded, flipped, wrong_lengths};

const INFO: &[u8] = b"tls13 auth-kem";
const CONTEXT: &[u8] = b"server authentication";

/// One test for all of it, since Classic McEliece keys are slow to make.
#[test]
fn every_kem_authenticates_and_refuses_bad_input() {
    for kem in AuthKem::all() {
        let key = KemPrivateKey::generate(kem).unwrap();
        assert_eq!(
            format!("{key:?}"),
            format!("KemPrivateKey {{ kem: {kem}, .. }}")
        );
        check_round_trip(&key);
        check_bad_input(&key);
        check_export(&key);
    }
}

fn check_round_trip(key: &KemPrivateKey) {
    let kem = key.kem();
    let public = KemPublicKey::from_bytes(kem, key.public_key().as_bytes()).unwrap();
    assert_eq!(public.as_bytes().len(), kem.public_key_len());
    assert_eq!(&public.prepared(), key.public_key());
    for public in [public.prepared(), public] {
        let (enc, secret) = public
            .encapsulate(INFO, CONTEXT, &mut SystemEntropy)
            .unwrap();
        assert_eq!(enc.len(), kem.ciphertext_len());
        assert_eq!(
            secret.as_bytes().len(),
            if [AuthKem::ML_KEM_1024, AuthKem::MLKEM1024_ECDH_P384].contains(&kem) {
                48
            } else {
                32
            }
        );
        assert_ne!(
            key.decapsulate(&enc, b"other", CONTEXT).unwrap(),
            secret,
            "{kem}"
        );
        assert_ne!(
            key.decapsulate(&enc, INFO, b"other").unwrap(),
            secret,
            "{kem}"
        );
        assert_eq!(
            key.decapsulate(&enc, INFO, CONTEXT).unwrap(),
            secret,
            "{kem}"
        );
        for index in [0, enc.len() - 1] {
            assert_ne!(
                key.decapsulate(&flipped(&enc, index), INFO, CONTEXT)
                    .as_ref(),
                Ok(&secret),
                "{kem}"
            );
        }
    }
}

fn check_bad_input(key: &KemPrivateKey) {
    let kem = key.kem();
    for bytes in wrong_lengths(key.public_key().as_bytes()) {
        assert!(matches!(
            KemPublicKey::from_bytes(kem, &bytes),
            Err(Error::WrongLength { .. })
        ));
    }
    for enc in wrong_lengths(&vec![0; kem.ciphertext_len()]) {
        assert!(matches!(
            key.decapsulate(&enc, INFO, CONTEXT),
            Err(Error::WrongLength { .. })
        ));
    }
    for fill in [0, 0xFF] {
        let decapsulated = key.decapsulate(&vec![fill; kem.ciphertext_len()], INFO, CONTEXT);
        let encapsulated = KemPublicKey::from_bytes(kem, &vec![fill; kem.public_key_len()])
            .and_then(|public| public.encapsulate(INFO, CONTEXT, &mut SystemEntropy));
        for error in [decapsulated.err(), encapsulated.err()]
            .into_iter()
            .flatten()
        {
            assert!(error.is_bad_input(), "{kem}: {error}");
        }
    }
}

fn check_export(key: &KemPrivateKey) {
    let kem = key.kem();
    let refused = |parts: PrivateKeyParts<'_>| {
        matches!(
            KemPrivateKey::import(kem, parts),
            Err(Error::InvalidPrivateKey(_))
        )
    };
    let (enc, secret) = key
        .public_key()
        .encapsulate(INFO, CONTEXT, &mut SystemEntropy)
        .unwrap();
    let mut forms = vec![key.export()];
    match (key.export(), key.export_expanded()) {
        (PrivateKeyParts::Seed(seed), Some(expanded)) => {
            forms.extend([
                PrivateKeyParts::Expanded(expanded),
                PrivateKeyParts::Both { seed, expanded },
            ]);
            assert!(refused(PrivateKeyParts::Whole(seed)));
            assert!(refused(PrivateKeyParts::Seed(&seed[1..])));
            assert!(refused(PrivateKeyParts::Expanded(&expanded[1..])));
            assert!(refused(PrivateKeyParts::Expanded(&flipped(expanded, 1))));
            assert!(refused(PrivateKeyParts::Both {
                seed: &flipped(seed, 63),
                expanded
            }));
            assert!(refused(PrivateKeyParts::Both {
                seed,
                expanded: &[]
            }));
        }
        (PrivateKeyParts::Whole(bytes), None) => {
            assert!(refused(PrivateKeyParts::Seed(bytes)), "{kem}");
            assert!(refused(PrivateKeyParts::Whole(&bytes[1..])), "{kem}");
            if let Some(start) = bytes
                .windows(kem.public_key_len())
                .position(|w| w == key.public_key().as_bytes())
            {
                let mut mismatched = bytes.to_vec();
                mismatched[start..][..kem.public_key_len()].rotate_left(3);
                assert!(refused(PrivateKeyParts::Whole(&mismatched)), "{kem}");
            }
        }
        other => panic!("{kem} exports {other:?}"),
    }
    for parts in forms {
        let loaded = KemPrivateKey::import(kem, parts).unwrap();
        assert_eq!(loaded.public_key(), key.public_key());
        assert_eq!(
            loaded.decapsulate(&enc, INFO, CONTEXT).unwrap(),
            secret,
            "{kem}"
        );
    }
}

#[test]
fn an_unreduced_ml_kem_key_is_refused_when_it_is_read() {
    for kem in [
        AuthKem::ML_KEM_512,
        AuthKem::ML_KEM_768,
        AuthKem::ML_KEM_1024,
        AuthKem::X_WING,
        AuthKem::MLKEM768_X25519,
        AuthKem::MLKEM768_ECDH_P256,
        AuthKem::MLKEM1024_ECDH_P384,
    ] {
        let mut bytes = KemPrivateKey::generate(kem)
            .unwrap()
            .public_key()
            .as_bytes()
            .to_vec();
        bytes[..2].copy_from_slice(&[0x01, 0x0D]);
        assert!(matches!(
            KemPublicKey::from_bytes(kem, &bytes),
            Err(Error::InvalidPublicKey(_))
        ));
    }
}

#[test]
fn a_prepared_key_gives_the_same_bytes() {
    for kem in [
        AuthKem::ML_KEM_768,
        AuthKem::X_WING,
        AuthKem::MLKEM1024_ECDH_P384,
        AuthKem::SNTRUP761,
        AuthKem::X25519,
    ] {
        let public = KemPrivateKey::generate(kem).unwrap().public_key().clone();
        let [prepared, plain] = [public.prepared(), public].map(|key| {
            key.encapsulate(INFO, CONTEXT, &mut Seeded::new("coins"))
                .unwrap()
        });
        assert_eq!(prepared, plain, "{kem}");
    }
}

#[test]
fn the_hpke_crate_agrees_in_both_directions() {
    check_against::<hpke::kem::X25519HkdfSha256, HkdfSha256>(AuthKem::X25519);
    check_against::<hpke::kem::MlKem768, HkdfSha256>(AuthKem::ML_KEM_768);
    check_against::<hpke::kem::MlKem1024, HkdfSha384>(AuthKem::ML_KEM_1024);
    check_against::<hpke::kem::XWing, HkdfSha256>(AuthKem::X_WING);
}

fn check_against<Kem: hpke::Kem, Kdf: hpke::kdf::Kdf>(kem: AuthKem) {
    let ours = KemPrivateKey::generate(kem).unwrap();
    let (PrivateKeyParts::Seed(bytes) | PrivateKeyParts::Whole(bytes)) = ours.export() else {
        panic!("a new key has its seed");
    };
    let private = Kem::PrivateKey::from_bytes(bytes).unwrap();
    let public = Kem::sk_to_pk(&private);
    assert_eq!(public.to_bytes().as_slice(), ours.public_key().as_bytes());

    // Changing `info` and coming back to it shows that no stale constant is kept.
    for (info, context) in [
        (INFO, CONTEXT),
        (&[], &[]),
        (&[7; 300], &[9; 300]),
        (INFO, b"client authentication"),
    ] {
        let (enc, secret) = ours
            .public_key()
            .encapsulate(info, context, &mut SystemEntropy)
            .unwrap();
        let mut exported = vec![0; secret.as_bytes().len()];
        let enc = Kem::EncappedKey::from_bytes(&enc).unwrap();
        let receiver =
            hpke::setup_receiver::<ExportOnlyAead, Kdf, Kem>(&OpModeR::Base, &private, &enc, info)
                .unwrap();
        receiver.export(context, &mut exported).unwrap();
        assert_eq!(secret.as_bytes(), exported, "{kem}");

        let (enc, sender) =
            hpke::setup_sender::<ExportOnlyAead, Kdf, Kem>(&OpModeS::Base, &public, info).unwrap();
        sender.export(context, &mut exported).unwrap();
        assert_eq!(
            ours.decapsulate(&enc.to_bytes(), info, context)
                .unwrap()
                .as_bytes(),
            exported,
            "{kem}"
        );
    }
}
