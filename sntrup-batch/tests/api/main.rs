//! The crate as its users see it.

mod damage;
mod memory;

use sha2::{Digest, Sha256};
use sntrup_batch::{Backend, Error, ParameterSet, PrivateKey, Sntrup};

fn every_kem() -> impl Iterator<Item = Sntrup> {
    ParameterSet::ALL.iter().flat_map(|&set| {
        Backend::available().map(move |backend| Sntrup::with_backend(set, backend))
    })
}

fn seeds(count: u16) -> Vec<[u8; 32]> {
    let seed = |n: u16| std::array::from_fn(|i| n.to_le_bytes()[i % 2]);
    (0..count).map(seed).collect()
}

/// The dispatch check names the back end that each emulated CPU must get.
#[test]
fn the_fastest_back_end_is_chosen() {
    let chosen = Sntrup::new(ParameterSet::Sntrup761).backend();
    assert_eq!(Some(chosen), Backend::available().next());
    if let Ok(expected) = std::env::var("SNTRUP_EXPECTED_BACKEND") {
        assert_eq!(chosen.name(), expected);
    }
}

#[test]
fn sizes_are_the_published_ones() {
    let published = [(994, 897, 1518), (1158, 1039, 1763), (1322, 1184, 1999)];
    for (&set, sizes) in ParameterSet::ALL.iter().zip(published) {
        assert_eq!(
            (
                set.public_key_len(),
                set.ciphertext_len(),
                set.private_key_len()
            ),
            sizes
        );
        let key = Sntrup::new(set).key_from_seed(&[1; 32]);
        let (ciphertext, _) = key.public_key().encapsulate(&[2; 32]);
        let public = key.public_key().as_bytes();
        assert_eq!(
            (public.len(), ciphertext.len(), key.as_bytes().len()),
            sizes
        );
    }
}

#[test]
fn both_sides_agree_through_the_encodings() {
    for kem in every_kem() {
        for (key, coins) in kem.keys_from_seeds(&seeds(8)).iter().zip(seeds(8)) {
            let public = kem
                .public_key_from_bytes(key.public_key().as_bytes())
                .unwrap();
            let private = kem.private_key_from_bytes(key.as_bytes()).unwrap();
            assert_eq!(private.public_key(), &public);
            assert_eq!(private.check(), Ok(()));
            let (ciphertext, sent) = public.encapsulate(&coins);
            for key in [key, &private] {
                assert_eq!(
                    key.decapsulate(&ciphertext).unwrap().as_bytes(),
                    sent.as_bytes()
                );
            }
        }
    }
}

#[test]
fn batch_keys_equal_single_keys() {
    for kem in every_kem() {
        let seeds = seeds(7);
        let single: Vec<_> = seeds.iter().map(|seed| kem.key_from_seed(seed)).collect();
        for count in [0, 1, 2, 3, 7] {
            let batch = kem.keys_from_seeds(&seeds[..count]);
            let expected = single[..count].iter().map(PrivateKey::as_bytes);
            assert!(
                batch.iter().map(PrivateKey::as_bytes).eq(expected),
                "{kem:?}, {count}"
            );
        }
    }
}

#[test]
fn a_batch_long_enough_to_be_split_keeps_its_order() {
    // One g in 27 is non-invertible in this set, so the batch meets several.
    let kem = Sntrup::new(ParameterSet::Sntrup653);
    let seeds = seeds(258);
    let keys = kem.keys_from_seeds(&seeds);
    assert_eq!(keys.len(), seeds.len());
    assert!(keys.iter().all(|key| key.check().is_ok()));
    for i in [0, 255, 256, 257] {
        assert_eq!(keys[i].as_bytes(), kem.key_from_seed(&seeds[i]).as_bytes());
    }
}

#[test]
fn wrong_lengths_are_named() {
    for kem in every_kem() {
        let set = kem.parameter_set();
        let key = kem.key_from_seed(&[3; 32]);
        let refuses = |object, expected: usize, call: &dyn Fn(&[u8]) -> Option<Error>| {
            for found in [0, 31, expected - 1, expected + 1] {
                assert_eq!(
                    call(&vec![0; found]).unwrap().to_string(),
                    format!("the {set} {object} has {found} bytes, expected {expected}")
                );
            }
        };
        refuses("public key", set.public_key_len(), &|bytes| {
            kem.public_key_from_bytes(bytes).err()
        });
        refuses("private key", set.private_key_len(), &|bytes| {
            kem.private_key_from_bytes(bytes).err()
        });
        refuses("ciphertext", set.ciphertext_len(), &|bytes| {
            key.decapsulate(bytes).err()
        });
    }
}

#[test]
fn secrets_are_equal_only_if_their_bytes_are() {
    let key = Sntrup::new(ParameterSet::Sntrup761).key_from_seed(&[3; 32]);
    let secret = |coins| key.public_key().encapsulate(&[coins; 32]).1;
    assert_eq!(secret(1), secret(1));
    assert_ne!(secret(1), secret(2));
}

/// Users store seeds, so what a seed expands to must never change.
#[test]
fn seeds_give_the_recorded_keys_on_every_back_end() {
    let recorded = include_str!("../fixtures/seeds-v1.txt");
    for kem in every_kem() {
        let mut digest = Sha256::new();
        for (key, coins) in kem.keys_from_seeds(&seeds(40)).iter().zip(seeds(40)) {
            let (ciphertext, secret) = key.public_key().encapsulate(&coins);
            digest.update(key.as_bytes());
            digest.update(ciphertext);
            digest.update(secret.as_bytes());
        }
        let line = format!("{} {}", kem.parameter_set(), hex::encode(digest.finalize()));
        assert!(recorded.lines().any(|recorded| recorded == line), "{line}");
    }
}

#[test]
fn debug_output_holds_no_secret() {
    let key = Sntrup::new(ParameterSet::Sntrup761).key_from_seed(&[4; 32]);
    let (_, secret) = key.public_key().encapsulate(&[5; 32]);
    assert_eq!(format!("{key:?}"), "PrivateKey { set: Sntrup761, .. }");
    assert_eq!(format!("{secret:?}"), "SharedSecret { .. }");
}

#[test]
#[ignore = "needs KEMTLS_VECTORS"]
fn sntrup761_decapsulates_the_outside_vector() {
    let folder = std::env::var("KEMTLS_VECTORS").expect("KEMTLS_VECTORS is set");
    let text = std::fs::read(format!("{folder}/sntrup761/decapsulation.json")).unwrap();
    let case: serde_json::Value = serde_json::from_slice(&text).unwrap();
    let field = |name: &str| hex::decode(case[name].as_str().unwrap()).unwrap();
    for backend in Backend::available() {
        let kem = Sntrup::with_backend(ParameterSet::Sntrup761, backend);
        let key = kem.private_key_from_bytes(&field("sk")).unwrap();
        assert_eq!(key.check(), Ok(()));
        assert_eq!(key.public_key().as_bytes(), field("pk"));
        assert_eq!(
            key.decapsulate(&field("ct")).unwrap().as_bytes()[..],
            field("ss")
        );
    }
}
