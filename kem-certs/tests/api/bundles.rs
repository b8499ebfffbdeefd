//! Files that hold more, less or something other than what was asked for.

use std::fs;

use kem_certs::{Document, DocumentKind, PublicKey, files};

use super::editing::*;
use super::files::with_file;
use super::*;

fn ordered(bundle: &[&Cert]) -> Result<Vec<Cert>, kem_certs::Error> {
    files::parse_chain(
        &bundle
            .iter()
            .flat_map(|cert| cert.to_vec())
            .collect::<Vec<_>>(),
    )
}

fn pem(cert: &Cert) -> String {
    Document::new(DocumentKind::Certificate, cert.as_ref()).to_pem()
}

#[test]
fn the_leaf_of_a_bundle_is_the_certificate_that_issued_no_other() {
    let pki = Pki::new();
    let (root, ca) = (pki.root.certificate(), pki.ca.certificate());
    let other = Authority::root(ED25519, &CaParams::new("Other")).unwrap();
    let other_ca = other
        .intermediate(ED25519, &CaParams::new("Other CA"))
        .unwrap();
    let keyless = pki.leaf_with(ISSUER_KEY_ID, None);
    let odd = pki.leaf_with(BASIC_CONSTRAINTS, Some(UNREADABLE));
    let unmarked = pki.ca_with(KEY_ID, None);
    for (bundle, chain) in [
        (vec![root], vec![root]),
        (vec![root, ca], vec![ca]),
        (vec![other.certificate(), &odd], vec![&odd]),
        (
            vec![other_ca.certificate(), ca, &keyless],
            vec![&keyless, ca],
        ),
        (vec![&unmarked, &pki.leaf], vec![&pki.leaf, &unmarked]),
    ] {
        assert_eq!(ordered(&bundle).unwrap().iter().collect::<Vec<_>>(), chain);
    }
    let under = |subject: &Authority, issuer: &Authority| -> Cert {
        resigned(subject.certificate(), issuer.key(), |cert| {
            cert[ISSUER] = body(issuer.certificate()).remove(SUBJECT);
        })
    };
    let cycle = [&under(&pki.root, &other), &under(&other, &pki.root)];
    assert_says(ordered(&cycle), &["no leaf"]);
}

#[test]
fn a_chain_is_followed_for_16_certificates() {
    let mut cas = vec![Authority::root(ED25519, &CaParams::new("Root")).unwrap()];
    for depth in 0..17 {
        let params = CaParams::new(format!("CA {depth}"));
        cas.insert(0, cas[0].intermediate(ED25519, &params).unwrap());
    }
    let bundle: Vec<_> = cas.iter().map(Authority::certificate).collect();
    assert_eq!(
        ordered(&bundle).unwrap().iter().collect::<Vec<_>>(),
        bundle[..16]
    );
}

#[test]
fn a_public_key_file_is_refused_with_its_cause() {
    let pki = Pki::new();
    let (leaf, key) = (pem(&pki.leaf), pki.key.public_key());
    let legacy = "-----BEGIN RSA PRIVATE KEY-----\nProc-Type: 4,ENCRYPTED\n\nAA==\n\
                  -----END RSA PRIVATE KEY-----";
    let in_a_set = edited(key.spki(), |spki| spki[0][0] = 0x31);
    let too_short = edited(key.spki(), |spki| spki[1] = tlv(3, &[0; 100]));
    let key_file = |spki| Document::new(DocumentKind::PublicKey, spki).to_pem();
    for (file, cause) in [
        ("-----BEGIN CERTIFICATE".to_owned(), "no END line"),
        (format!("{leaf}{}", &leaf[100..]), "no BEGIN line"),
        (legacy.to_owned(), "legacy encryption"),
        (pki.key.to_pem().to_string(), "expected a public key"),
        (pem(&UNREADABLE.into()), "certificate"),
        (key_file(in_a_set), "malformed public key"),
        (key_file(too_short), "invalid key"),
    ] {
        assert_says(PublicKey::parse(file.as_bytes()), &[cause]);
    }
    assert_eq!(
        PublicKey::parse(key.to_pem().repeat(2).as_bytes()).unwrap(),
        *key
    );
}

#[test]
fn two_files_count_as_swapped_only_if_each_holds_the_other_s_part() {
    let (pki, dir) = (Pki::new(), tempfile::tempdir().unwrap());
    let [chain, key, public] = ["chain", "key", "public"].map(|name| dir.path().join(name));
    fs::write(&chain, pem(&pki.leaf)).unwrap();
    fs::write(&key, pki.key.to_pem()).unwrap();
    fs::write(&public, pki.key.public_key().to_pem()).unwrap();
    for (first, second, cause) in [
        (
            &key,
            &public,
            "expected a certificate, but found a private key",
        ),
        (
            &public,
            &chain,
            "expected a certificate, but found a public key",
        ),
        (
            &chain,
            &public,
            "expected a private key, but found a public key",
        ),
    ] {
        assert_says(files::credential(first, second), &[cause]);
    }
    fs::write(&chain, pem(&pki.leaf_with(ALT_NAMES, Some(UNREADABLE)))).unwrap();
    assert_says(
        files::credential(&chain, &key),
        &["chain: malformed extension"],
    );
}

#[test]
fn a_file_of_16_mib_is_read_and_a_directory_is_not() {
    with_file(b"", |path| {
        let file = fs::File::options().write(true).open(path).unwrap();
        file.set_len(16 << 20).unwrap();
        assert_eq!(
            files::read(path, |bytes| Ok(bytes.len())).unwrap(),
            16 << 20
        );
        // A sparse file, which its length alone must refuse: no memory has room for it.
        if cfg!(target_os = "linux") {
            file.set_len(1 << 40).unwrap();
            assert_says(files::certificates(path), &["16 MiB"]);
        }
        let directory = path.parent().unwrap();
        assert_says(
            files::certificates(directory),
            &[directory.to_str().unwrap(), "check the path"],
        );
    });
}

#[test]
fn the_public_key_beside_a_private_key_must_be_its_own() {
    let key = signing_key();
    let beside = |public: &PublicKey| {
        PrivateKey::parse(&edited(key.pkcs8(), |info| {
            info[0] = tlv(2, &[1]);
            info.push(tlv(0x81, &[&[0], public.as_bytes()].concat()));
        }))
    };
    assert_eq!(beside(key.public_key()).unwrap().pkcs8(), key.pkcs8());
    assert_says(beside(signing_key().public_key()), &["another key's"]);
}

#[test]
fn a_public_key_beside_a_certificate_must_be_the_same_key() {
    let pki = Pki::new();
    let (leaf, key) = (pem(&pki.leaf), pki.key.public_key());
    let parse = |first: &str, second: &str| PublicKey::parse([first, second].concat().as_bytes());
    assert_eq!(parse(&key.to_pem(), &leaf).unwrap(), *key);
    let other = kem_key().public_key().to_pem();
    assert_says(parse(&other, &leaf), &["a certificate for"]);
    // Damage to either is not passed over.
    let damaged_key = Document::new(DocumentKind::PublicKey, UNREADABLE).to_pem();
    assert_says(parse(&damaged_key, &leaf), &["public key"]);
    assert_says(parse(&other, &pem(&UNREADABLE.into())), &["certificate"]);
}
