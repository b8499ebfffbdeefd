//! The types of a bare-metal build, against the hosted ones.

#[path = "../../src/bare_metal/mod.rs"]
#[allow(dead_code, unreachable_pub, unused_imports)]
mod device;

use VerifyErrorKind::*;

use super::editing::*;
use super::*;

fn verify(pki: &Pki, chain: &[Cert], name: &str, day: i64) -> Result<[u8; 32], VerifyErrorKind> {
    let builder = device::Verifier::builder().roots([pki.root.certificate().clone()]);
    let verified = builder
        .build()
        .unwrap()
        .verify_server(chain, &host(name), in_days(day));
    verified
        .map(|leaf| leaf.public_key().fingerprint())
        .map_err(|error| error.kind())
}

#[test]
fn both_verifiers_give_each_chain_the_same_verdict() {
    let pki = Pki::new();
    let check = |pki: &Pki, chain: &[Cert], name, day, expected: Option<VerifyErrorKind>| {
        let hosted = pki
            .builder()
            .build()
            .unwrap()
            .verify_server(chain, &host(name), in_days(day));
        let hosted = hosted.map(|leaf| leaf.public_key().fingerprint());
        assert_eq!(hosted.clone().err().map(|error| error.kind()), expected);
        assert_eq!(
            verify(pki, chain, name, day),
            hosted.map_err(|error| error.kind())
        );
    };
    check(&pki, &pki.chain(), "other.example.org", 0, Some(WrongName));
    check(&pki, &pki.chain(), HOST, -2, Some(NotYetValid));
    check(&pki, &pki.chain(), HOST, 1000, Some(Expired));

    let leaf = |arc, value| pki.chain_of(pki.leaf_with(arc, value));
    let ca = |arc, value| vec![pki.leaf.clone(), pki.ca_with(arc, value)];
    let client = LeafParams::new(Purpose::Client, names(&[HOST]));
    let client = pki.ca.issue(pki.key.public_key(), &client).unwrap();
    let other_root = root("Another Root");
    let foreign = other_root
        .issue(pki.key.public_key(), &server(&[HOST]))
        .unwrap();
    let unreduced = replace(
        pki.key.public_key().spki(),
        &pki.key.public_key().as_bytes()[..8],
        &[0xff; 8],
    );
    let elsewhere = tlv(0x30, &tlv(0xa0, &tlv(0x30, &tlv(0x82, b"example.com"))));
    for (chain, expected) in [
        (pki.chain(), None),
        (leaf(KEY_USAGE, None), None),
        (ca(KEY_USAGE, None), None),
        (vec![], Some(Malformed)),
        (vec![pki.leaf.clone()], Some(UnknownIssuer)),
        (vec![foreign], Some(UnknownIssuer)),
        (
            pki.chain_of(resigned(&pki.leaf, other_root.key(), |_| ())),
            Some(BadSignature),
        ),
        (pki.chain_of(client), Some(WrongPurpose)),
        (leaf(KEY_USAGE, Some(ONLY_SIGNATURES)), Some(WrongKeyUsage)),
        (leaf(KEY_USAGE, Some(&[3, 2, 5, 0xa0])), Some(WrongKeyUsage)),
        (
            leaf(KEY_USAGE, Some(&[3, 3, 7, 0x20, 0x80])),
            Some(WrongKeyUsage),
        ),
        (leaf(KEY_USAGE, Some(UNREADABLE)), Some(Malformed)),
        (leaf(POLICIES, Some(UNREADABLE)), Some(Malformed)),
        (ca(KEY_USAGE, Some(ONLY_SIGNATURES)), Some(WrongKeyUsage)),
        (
            leaf(BASIC_CONSTRAINTS, Some(IS_CA)),
            Some(ConstraintViolated),
        ),
        (
            ca(BASIC_CONSTRAINTS, Some(IS_NO_CA)),
            Some(ConstraintViolated),
        ),
        (
            ca(NAME_CONSTRAINTS, Some(&elsewhere)),
            Some(ConstraintViolated),
        ),
        (
            pki.chain_of(resigned(&pki.leaf, pki.ca.key(), |leaf| {
                leaf[SPKI] = unreduced
            })),
            Some(InvalidKey),
        ),
    ] {
        check(&pki, &chain, HOST, 0, expected);
    }
}

#[test]
fn a_signing_leaf_is_refused() {
    let pki = Pki::new();
    let leaf = pki.ca.issue(signing_key().public_key(), &server(&[HOST]));
    assert_eq!(
        verify(&pki, &pki.chain_of(leaf.unwrap()), HOST, 0),
        Err(UnsupportedKey)
    );
}

#[test]
fn no_changed_or_cut_leaf_is_valid_and_none_panics() {
    let pki = Pki::new();
    for at in 0..pki.leaf.len() {
        let mut changed = pki.leaf.to_vec();
        changed[at] ^= 1 << (at % 8);
        for leaf in [changed, pki.leaf[..at].to_vec()].map(Cert::from) {
            drop(device::PublicKey::of_pinned_leaf(&leaf));
            assert!(verify(&pki, &pki.chain_of(leaf), HOST, 0).is_err());
        }
    }
}

#[test]
fn a_key_of_each_size_loads_and_pairs_only_with_its_own_certificate() {
    let pki = Pki::new();
    for kem in [
        AuthKem::ML_KEM_512,
        AuthKem::ML_KEM_768,
        AuthKem::ML_KEM_1024,
    ] {
        let hosted = PrivateKey::generate(kem.into()).unwrap();
        let (file, public) = (hosted.pkcs8(), hosted.public_key());
        let key = device::PrivateKey::parse(file).unwrap();
        assert_eq!(key.public_key().fingerprint(), public.fingerprint());
        assert_eq!(
            device::PublicKey::from_spki(public.spki()).as_ref(),
            Ok(key.public_key())
        );
        assert!((0..file.len()).all(|len| device::PrivateKey::parse(&file[..len]).is_err()));
        assert_says(
            device::PrivateKey::parse(hosted.to_pem().as_bytes()),
            &["not in DER"],
        );

        let leaf = pki.ca.issue(public, &server(&[HOST])).unwrap();
        assert!(device::Credential::new(vec![leaf], key.clone()).is_ok());
        assert_says(
            device::Credential::new(pki.chain(), key),
            &["does not begin with"],
        );
    }
}
