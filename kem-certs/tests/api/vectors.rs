//! The examples of RFC 9935 and RFC 9881, and other implementations' keys.

use std::fs;
use std::path::PathBuf;

use kem_certs::{ErrorKind, files};

use super::*;

fn path(name: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("KEMTLS_VECTORS").expect("KEMTLS_VECTORS"))
        .join("x509")
        .join(name)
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
