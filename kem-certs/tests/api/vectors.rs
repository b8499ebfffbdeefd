//! The examples of RFC 9935, RFC 9881 and the composite drafts, and other implementations' keys.

use std::fs;
use std::path::PathBuf;

use base64ct::{Base64, Encoding};
use kem_certs::{ErrorKind, PublicKey, files};
use serde_json::Value;

use super::*;

fn folder(name: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("KEMTLS_VECTORS").expect("KEMTLS_VECTORS")).join(name)
}

fn path(name: &str) -> PathBuf {
    folder("x509").join(name)
}

#[test]
#[ignore = "needs KEMTLS_VECTORS"]
fn keys_of_every_form_load_and_decapsulate_unless_they_are_inconsistent() {
    let (mut decapsulated, mut refused) = (0, 0);
    for line in fs::read_to_string(path("manifest.tsv"))
        .unwrap()
        .lines()
        .skip(1)
    {
        let fields: [&str; 10] = line.split('\t').collect::<Vec<_>>().try_into().unwrap();
        let [
            _,
            algorithm,
            _,
            certificate,
            key,
            _,
            ciphertext,
            secret,
            _,
            verdict,
        ] = fields;
        if verdict == "key-rejected" {
            let result = PrivateKey::parse(&fs::read(path(key)).unwrap());
            assert!(
                matches!(&result, Err(error) if error.kind() == ErrorKind::InvalidKey),
                "{key}: {result:?}"
            );
            refused += 1;
        } else if key != "-" {
            let credential = files::credential(path(certificate), path(key)).unwrap();
            assert_eq!(credential.key().algorithm().name(), algorithm);
            if ciphertext != "-" {
                let found = credential
                    .key()
                    .as_kem()
                    .unwrap()
                    .decapsulate_raw(&fs::read(path(ciphertext)).unwrap());
                assert_eq!(
                    found.unwrap().as_bytes(),
                    fs::read(path(secret)).unwrap(),
                    "{key}"
                );
                decapsulated += 1;
            }
        }
    }
    assert_eq!((decapsulated, refused), (30, 7));
}

#[test]
#[ignore = "needs KEMTLS_VECTORS"]
fn written_keys_match_the_rfc_examples_byte_for_byte() {
    let kems = ["512", "768", "1024"].map(|size| format!("lamps-ml-kem/ML-KEM-{size}"));
    let signers = ["44", "65", "87"].map(|size| format!("lamps-ml-dsa/ML-DSA-{size}"));
    for stem in kems.iter().chain(&signers) {
        let example = |suffix: &str| fs::read_to_string(path(&format!("{stem}{suffix}"))).unwrap();
        for (form, written_as) in [("seed", "seed"), ("both", "seed"), ("expanded", "expanded")] {
            let key = PrivateKey::parse(example(&format!("-{form}.priv")).as_bytes()).unwrap();
            assert_eq!(
                *key.to_pem(),
                example(&format!("-{written_as}.priv")),
                "{stem} {form}"
            );
            assert_eq!(key.public_key().to_pem(), example(".pub"), "{stem} {form}");
        }
    }
}

/// Validates `certificate` as `ca-tool verify` does.
fn validate(anchor: &Cert, certificate: &Cert, now: UnixTime) -> Result<VerifiedLeaf, VerifyError> {
    let verifier = trusting(&[anchor]).build().unwrap();
    verifier.verify(std::slice::from_ref(certificate), None, None, now)
}

#[test]
#[ignore = "needs KEMTLS_VECTORS"]
fn five_more_providers_get_the_verdicts_of_openssl() {
    let path = |name: &str| folder("x509-more").join(name);
    let read = |name: &str| fs::read(path(name)).unwrap();
    let manifest = fs::read_to_string(path("manifest.tsv")).unwrap();
    let (mut valid, mut decapsulated) = (0, 0);
    for line in manifest.lines().skip(1) {
        let fields: [&str; 10] = line.split('\t').collect::<Vec<_>>().try_into().unwrap();
        let [
            _,
            algorithm,
            anchor,
            certificate,
            key,
            form,
            ciphertext,
            secret,
            now,
            verdict,
        ] = fields;
        let (anchor, leaf) = (read(anchor).into(), read(certificate).into());
        let outcome = validate(&anchor, &leaf, at(now.parse().unwrap()));
        if verdict == "ok" {
            let leaf = outcome.unwrap_or_else(|error| panic!("{line}: {error}"));
            assert_eq!(leaf.public_key().algorithm().name(), algorithm);
            valid += 1;
        } else {
            let kind = outcome.err().map(|error| error.kind());
            assert_eq!(kind, Some(VerifyErrorKind::UnknownIssuer), "{line}");
        }
        if form == "nonstandard" {
            assert_says(files::private_key(path(key)), &[key, "pre-standard"]);
        } else if key != "-" {
            let credential = files::credential(path(certificate), path(key)).unwrap();
            if let Some(key) = credential.key().as_kem() {
                let found = key.decapsulate_raw(&read(ciphertext)).unwrap();
                assert_eq!(found.as_bytes(), read(secret), "{line}");
                decapsulated += 1;
            }
        }
    }
    assert_eq!((valid, decapsulated), (73, 36));
}

fn composite_vectors(name: &str) -> Value {
    serde_json::from_slice(&fs::read(folder("composite").join(name)).unwrap()).unwrap()
}

fn base64(value: &Value) -> Vec<u8> {
    Base64::decode_vec(value.as_str().unwrap()).unwrap()
}

/// Checks a case's key file and certificate, and returns its key unless we lack the algorithm.
fn composite_key(case: &Value, [file, public]: [&str; 2], anchor: &Value) -> Option<PrivateKey> {
    let key = match PrivateKey::parse(&base64(&case[file])) {
        Err(error) if error.kind() == ErrorKind::UnsupportedKey => return None,
        key => key.unwrap(),
    };
    assert_eq!(key.pkcs8(), base64(&case[file]));
    assert_eq!(key.public_key().as_bytes(), base64(&case[public]));
    let certificate: Cert = base64(&case["x5c"]).into();
    assert_eq!(
        PublicKey::of_certificate(&certificate).unwrap(),
        *key.public_key()
    );
    let now = CertificateInfo::of(&certificate).unwrap().not_before;
    validate(&base64(anchor).into(), &certificate, now).unwrap();
    Some(key)
}

#[test]
#[ignore = "needs KEMTLS_VECTORS"]
fn composite_signatures_match_the_draft() {
    let vectors = composite_vectors("signatures.json");
    let (message, mut checked) = (base64(&vectors["m"]), Vec::new());
    for case in vectors["tests"].as_array().unwrap() {
        let Some(key) = composite_key(case, ["sk_pkcs8", "pk"], &case["x5c"]) else {
            continue;
        };
        let key = key.as_signing().unwrap();
        let verifier = key.algorithm().verification_algorithms()[0];
        let ours = key.sign_certificate(&message).unwrap();
        let verdicts = [base64(&case["s"]), ours, base64(&case["sWithContext"])].map(|signature| {
            verifier
                .verify_signature(key.public_key().as_bytes(), &message, &signature)
                .is_ok()
        });
        assert_eq!(verdicts, [true, true, false], "{}", key.algorithm());
        checked.push(key.algorithm().name());
    }
    assert_eq!(
        checked[3..],
        [
            "MLDSA44-Ed25519",
            "MLDSA65-ECDSA-P256",
            "MLDSA65-Ed25519",
            "MLDSA87-ECDSA-P384"
        ]
    );
}

#[test]
#[ignore = "needs KEMTLS_VECTORS"]
fn composite_kems_match_the_draft() {
    let (vectors, mut checked) = (composite_vectors("kems.json"), Vec::new());
    for case in vectors["tests"].as_array().unwrap() {
        let Some(key) = composite_key(case, ["dk_pkcs8", "ek"], &vectors["cacert"]) else {
            continue;
        };
        let secret = key.as_kem().unwrap().decapsulate_raw(&base64(&case["c"]));
        assert_eq!(secret.unwrap().as_bytes(), base64(&case["k"]));
        checked.push(key.algorithm().name());
    }
    assert_eq!(
        checked[2..],
        [
            "MLKEM768-X25519",
            "MLKEM768-ECDH-P256",
            "MLKEM1024-ECDH-P384"
        ]
    );
}
