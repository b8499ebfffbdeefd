//! Published vectors and the project's traces. HPKE's own are beside its code.

use std::path::PathBuf;

use der::Decode;
use der::asn1::AnyRef;
use kem_suite::{AuthKem, Error, Group, KemPrivateKey, KeyAlgorithm, PrivateKeyParts, SigningKey};
use rustls_pki_types::PrivatePkcs8KeyDer;
use rustls_pki_types::pem::PemObject;
use serde_json::Value;
use shake::{ExtendableOutput, Shake256};

use crate::support::Replay;

fn read(name: &str) -> Vec<u8> {
    std::fs::read(PathBuf::from(std::env::var("KEMTLS_VECTORS").unwrap()).join(name)).unwrap()
}

fn json(name: &str) -> Value {
    serde_json::from_slice(&read(name)).unwrap()
}

fn bytes(value: &Value) -> Vec<u8> {
    hex::decode(value.as_str().unwrap()).unwrap()
}

#[test]
#[ignore = "needs KEMTLS_VECTORS"]
fn x_wing() {
    let cases = json("hpke/x-wing.json");
    assert_eq!(cases.as_array().unwrap().len(), 3);
    for case in cases.as_array().unwrap() {
        let key = KemPrivateKey::import(
            AuthKem::X_WING,
            PrivateKeyParts::Whole(&bytes(&case["seed"])),
        )
        .unwrap();
        assert_eq!(key.public_key().as_bytes(), bytes(&case["pk"]));
        let (enc, secret) = key
            .public_key()
            .encapsulate(b"", b"", &mut Replay(&bytes(&case["eseed"])))
            .unwrap();
        assert_eq!(enc, bytes(&case["ct"]));
        assert_eq!(
            key.decapsulate_raw(&enc).unwrap().as_bytes(),
            bytes(&case["ss"])
        );
        assert_eq!(key.decapsulate(&enc, b"", b"").unwrap(), secret);
    }
}

#[test]
#[ignore = "needs KEMTLS_VECTORS"]
fn ind_1_cca_groups() {
    let mut groups = std::collections::HashSet::new();
    for case in json("kemtls/ind1cca.json").as_array().unwrap() {
        let group: Group = case["group"].as_str().unwrap().parse().unwrap();
        let share = group.start_with(&mut Replay(&bytes(&case["d"]))).unwrap();
        assert_eq!(share.as_bytes(), bytes(&case["ek"]));
        let coins = [bytes(&case["m"]), bytes(&case["r"])].concat();
        let (reply, secret) = group
            .respond(share.as_bytes(), &mut Replay(&coins))
            .unwrap();
        assert_eq!(reply, bytes(&case["ciphertext"]));
        assert_eq!(secret.as_bytes(), bytes(&case["secret"]));
        assert_eq!(share.finish(&reply).unwrap(), secret);
        groups.insert(group);
    }
    assert_eq!(groups.len(), 6);
}

#[test]
#[ignore = "needs KEMTLS_VECTORS"]
fn the_entropy_of_a_trace_gives_its_secrets() {
    for name in [
        "full-mlkem768",
        "full-mutual-mlkem1024",
        "full-retry",
        "rustls-authkem",
    ] {
        let trace = json(&format!("kemtls/{name}.json"));
        let (client, server) = (&trace["inputs"]["client"], &trace["inputs"]["server"]);
        if !server.is_null() {
            let group: Group = trace["group"].as_str().unwrap().parse().unwrap();
            let share = group
                .start_with(&mut Replay(&bytes(
                    &client[format!("{group} key_share seed")],
                )))
                .unwrap();
            let (_, secret) = group
                .respond(
                    share.as_bytes(),
                    &mut Replay(&bytes(&server["key_share coins"])),
                )
                .unwrap();
            assert_eq!(secret.as_bytes(), bytes(&trace["secrets"]["SSe"]), "{name}");
        }

        let stored = &trace["static_keys"]["server"];
        let kem: AuthKem = stored["algorithm"].as_str().unwrap().parse().unwrap();
        let private = bytes(&stored["private_key"]);
        let parts = if kem == AuthKem::X25519 {
            PrivateKeyParts::Whole(&private)
        } else {
            PrivateKeyParts::Expanded(&private)
        };
        let key = KemPrivateKey::import(kem, parts).unwrap();
        let coins = bytes(&client["KEMEncapsulation coins"]);
        let sent = key.public_key().encapsulate(
            b"tls13 auth-kem",
            b"server authentication",
            &mut Replay(&coins),
        );
        assert_eq!(
            sent.unwrap().1.as_bytes(),
            bytes(&trace["secrets"]["SSs"]),
            "{name}"
        );
    }
}

#[test]
#[ignore = "needs KEMTLS_VECTORS"]
fn hqc_1() {
    let text = String::from_utf8(read("hqc/hqc-1.rsp")).unwrap();
    let cases: Vec<_> = text.split("count = ").skip(1).collect();
    assert_eq!(cases.len(), 3);
    for case in cases {
        let [seed, public, ciphertext, expected] =
            ["seed = ", "pk = ", "ct = ", "ss = "].map(|name| {
                hex::decode(
                    case.lines()
                        .find_map(|line| line.strip_prefix(name))
                        .unwrap(),
                )
                .unwrap()
            });
        // The reference's generator gives the key's seed, the message and the salt.
        let mut coins = [0; 32 + 16 + 16];
        Shake256::digest_xof([&seed[..], &[0]].concat(), &mut coins);
        let entropy = &mut Replay(&coins);
        let share = Group::HQC_1.start_with(entropy).unwrap();
        assert_eq!(share.as_bytes(), public);
        let (reply, secret) = Group::HQC_1.respond(&public, entropy).unwrap();
        assert_eq!((&reply, secret.as_bytes()), (&ciphertext, &expected[..]));
        assert_eq!(share.finish(&reply).unwrap(), secret);
    }
}

#[test]
#[ignore = "needs KEMTLS_VECTORS"]
fn sntrup761() {
    let case = json("sntrup761/decapsulation.json");
    let case = case.get(0).unwrap_or(&case);
    let key = KemPrivateKey::import(
        AuthKem::SNTRUP761,
        PrivateKeyParts::Whole(&bytes(&case["sk"])),
    )
    .unwrap();
    assert_eq!(key.public_key().as_bytes(), bytes(&case["pk"]));
    assert_eq!(
        key.decapsulate_raw(&bytes(&case["ct"])).unwrap().as_bytes(),
        bytes(&case["ss"])
    );
}

#[test]
#[ignore = "needs KEMTLS_VECTORS"]
fn other_implementations_keys_load_unless_they_are_inconsistent() {
    let manifest = String::from_utf8(read("x509/manifest.tsv")).unwrap();
    let (mut loaded, mut refused) = (0, 0);
    for row in manifest
        .lines()
        .skip(1)
        .map(|line| line.split('\t').collect::<Vec<_>>())
    {
        let (algorithm, path, form, verdict) = (row[1], row[4], row[5], row[9]);
        if path == "-" {
            continue;
        }
        let file = read(&format!("x509/{path}"));
        let der = PrivatePkcs8KeyDer::from_pem_slice(&file).unwrap_or(file.into());
        let info = pkcs8::PrivateKeyInfoRef::from_der(der.secret_pkcs8_der()).unwrap();
        let choice = info.private_key.as_bytes();
        let parts = match form {
            "seed" => PrivateKeyParts::Seed(AnyRef::from_der(choice).unwrap().value()),
            "expanded" => PrivateKeyParts::Expanded(AnyRef::from_der(choice).unwrap().value()),
            _ => {
                let both = Vec::<AnyRef<'_>>::from_der(choice).unwrap();
                PrivateKeyParts::Both {
                    seed: both[0].value(),
                    expanded: both[1].value(),
                }
            }
        };
        let algorithm: KeyAlgorithm = algorithm.parse().unwrap();
        assert_eq!(info.algorithm.oid.to_string(), algorithm.oid());
        let outcome = match algorithm {
            KeyAlgorithm::Kem(kem) => KemPrivateKey::import(kem, parts).map(drop),
            KeyAlgorithm::Signature(algorithm) => SigningKey::import(algorithm, parts).map(drop),
        };
        match (outcome, verdict == "key-rejected") {
            (Ok(()), false) => loaded += 1,
            (Err(Error::InvalidPrivateKey(_)), true) => refused += 1,
            (outcome, _) => panic!("{path}: {outcome:?}"),
        }
    }
    assert!(loaded > 70, "{loaded}");
    assert_eq!(refused, 7);
}
