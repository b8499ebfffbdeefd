//! NIST's ACVP cases, and the IND-1-CCA cases, from the folder that `KEMTLS_VECTORS` names.

use std::path::Path;

use mlkem_avx512::ind1cca::{self, Ch, OneTimeKey, Rh, Transform};
use mlkem_avx512::{
    Backend, DecapsulationKey, EncapsulationKey, ParameterSet, decapsulate, encapsulate,
    small_stack,
};
use serde_json::Value;

#[test]
#[ignore = "needs KEMTLS_VECTORS"]
fn acvp_key_generation() {
    let file = read("ml-kem/acvp-keyGen.json");
    everywhere!(key_generation, &file);
}

#[test]
#[ignore = "needs KEMTLS_VECTORS"]
fn acvp_encapsulation_decapsulation_and_key_checks() {
    let file = read("ml-kem/acvp-encapDecap.json");
    everywhere!(encapsulation_and_decapsulation, &file);
}

#[test]
#[ignore = "needs KEMTLS_VECTORS"]
fn rh_and_ch() {
    fn both<P: ParameterSet>(backend: Backend, file: &Value) {
        one_time::<P, Rh>(backend, file);
        one_time::<P, Ch>(backend, file);
    }
    let file = read("kemtls/ind1cca.json");
    everywhere!(both, &file);
}

fn key_generation<P: ParameterSet>(backend: Backend, file: &Value) {
    let cases = cases::<P>(file);
    assert_eq!(cases.len(), 25);
    for (_, case) in cases {
        let key = DecapsulationKey::<P>::from_seed(backend, &array(case, &["d", "z"]));
        assert_eq!(
            key.as_expanded(),
            bytes(case, "dk"),
            "case {} on {backend}",
            case["tcId"]
        );
        assert_eq!(key.encapsulation_key().as_bytes(), bytes(case, "ek"));
        let mut dk = vec![0; P::DECAPSULATION_KEY_LEN];
        let ek = small_stack::generate::<P>(&array(case, &["d", "z"]), &mut dk);
        assert_eq!(ek.unwrap(), bytes(case, "ek"));
        assert_eq!(dk, bytes(case, "dk"));
    }
}

fn encapsulation_and_decapsulation<P: ParameterSet>(backend: Backend, file: &Value) {
    let cases = cases::<P>(file);
    assert_eq!(cases.len(), 25 + 10 + 20);
    for (function, case) in cases {
        let place = format!("case {} on {backend}", case["tcId"]);
        match function {
            "encapsulation" => {
                let (c, k) =
                    encapsulate::<P>(backend, &bytes(case, "ek"), &array(case, &["m"])).unwrap();
                assert_eq!(c.as_ref(), bytes(case, "c"), "{place}");
                assert_eq!(k.as_ref(), bytes(case, "k"), "{place}");
                let (ek, mut small) = (bytes(case, "ek"), vec![0; P::CIPHERTEXT_LEN]);
                let sent = small_stack::encapsulate::<P>(&ek, &array(case, &["m"]), &mut small);
                assert_eq!((sent, &small[..]), (Ok(k), c.as_ref()), "{place}");
            }
            "decapsulation" => {
                let (dk, c) = (bytes(case, "dk"), bytes(case, "c"));
                let key = DecapsulationKey::<P>::from_expanded(backend, &dk).unwrap();
                for k in [
                    decapsulate::<P>(backend, &dk, &c),
                    small_stack::decapsulate::<P>(&dk, &c),
                    key.decapsulate(&c),
                    key.prepare().decapsulate(&c),
                ] {
                    assert_eq!(k.unwrap().as_ref(), bytes(case, "k"), "{place}");
                }
            }
            "encapsulationKeyCheck" => {
                let key = EncapsulationKey::<P>::from_bytes(backend, &bytes(case, "ek"));
                assert_eq!(key.is_ok(), case["testPassed"], "{place}");
                assert_eq!(small_stack::check::<P>(&bytes(case, "ek")), key.map(drop));
            }
            "decapsulationKeyCheck" => {
                let dk = bytes(case, "dk");
                let key = DecapsulationKey::<P>::from_expanded(backend, &dk);
                let used = decapsulate::<P>(backend, &dk, &vec![0; P::CIPHERTEXT_LEN]);
                assert_eq!(key.is_ok(), case["testPassed"], "{place}");
                assert_eq!(used.is_ok(), case["testPassed"], "{place}");
                assert_eq!(
                    small_stack::decapsulate::<P>(&dk, &vec![0; P::CIPHERTEXT_LEN]),
                    used
                );
            }
            other => panic!("unknown function {other}"),
        }
    }
}

fn one_time<P: ParameterSet, T: Transform>(backend: Backend, file: &Value) {
    let group = format!("{}-{}", P::NAME.replace('-', ""), T::NAME);
    let case = file
        .as_array()
        .unwrap()
        .iter()
        .find(|case| case["group"] == group)
        .unwrap();
    let key = OneTimeKey::<P, T>::from_seed(backend, &array(case, &["d"]));
    assert_eq!(
        key.encapsulation_key(),
        bytes(case, "ek"),
        "{group} on {backend}"
    );
    let (ciphertext, sent) =
        ind1cca::encapsulate::<P, T>(backend, key.encapsulation_key(), &array(case, &["m", "r"]))
            .unwrap();
    assert_eq!(
        ciphertext.as_ref(),
        bytes(case, "ciphertext"),
        "{group} on {backend}"
    );
    assert_eq!(sent.as_ref(), bytes(case, "secret"));
    assert_eq!(key.decapsulate(ciphertext.as_ref()).unwrap(), sent);
}

fn read(name: &str) -> Value {
    let folder = std::env::var_os("KEMTLS_VECTORS").expect("KEMTLS_VECTORS is not set");
    serde_json::from_slice(&std::fs::read(Path::new(&folder).join(name)).unwrap()).unwrap()
}

/// The cases of one parameter set, each with its group's function.
fn cases<P: ParameterSet>(file: &Value) -> Vec<(&str, &Value)> {
    let groups = file["testGroups"].as_array().unwrap().iter();
    groups
        .filter(|group| group["parameterSet"] == P::NAME)
        .flat_map(|group| {
            let function = group["function"].as_str().unwrap_or_default();
            group["tests"]
                .as_array()
                .unwrap()
                .iter()
                .map(move |case| (function, case))
        })
        .collect()
}

fn bytes(case: &Value, field: &str) -> Vec<u8> {
    hex::decode(case[field].as_str().unwrap()).unwrap()
}

fn array<const LEN: usize>(case: &Value, fields: &[&str]) -> [u8; LEN] {
    let joined: Vec<u8> = fields.iter().flat_map(|field| bytes(case, field)).collect();
    joined.try_into().unwrap()
}
