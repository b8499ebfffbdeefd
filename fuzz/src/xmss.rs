//! XMSS public keys and signatures of every parameter set, private keys, and a signer's stored trees.

use std::io;
use std::sync::LazyLock;

use kem_certs::PrivateKey;
use kem_suite::xmss::{StatefulKey, Store, signature_index};
use kem_suite::{PrivateKeyParts, SignatureAlgorithm, SigningKey, VerifyingKey};

use crate::input::{Input, prefixed};
use crate::shown;

const S1: SignatureAlgorithm = SignatureAlgorithm::XMSSMT_S1;
const ALGORITHMS: [SignatureAlgorithm; 4] = [
    S1,
    SignatureAlgorithm::XMSSMT_S3,
    SignatureAlgorithm::XMSS,
    SignatureAlgorithm::XMSS_MT,
];
const MESSAGE: &[u8] = b"a certificate";
const TREES: &[u8] = include_bytes!("../../ca-tool/tests/fixtures/v1-xmss/root.trees");

/// A key takes too long to make, so this is the tests' own, whose secret is public.
static KEY: LazyLock<PrivateKey> = LazyLock::new(|| {
    PrivateKey::parse(include_bytes!(
        "../../ca-tool/tests/fixtures/v1-xmss/root.key"
    ))
    .unwrap()
});

static GENUINE: LazyLock<Vec<u8>> = LazyLock::new(|| sign(TREES.to_vec()).unwrap());

pub fn seeds() -> Vec<Vec<u8>> {
    let signed =
        |row: u8, key: &[u8], signature: &[u8]| [&[0, row], &prefixed(key)[..], signature].concat();
    let standard = |number: u8, n: usize| [&[0, 0, 0, number], &vec![0; 2 * n][..]].concat();
    let secret = KEY.pkcs8();
    vec![
        signed(0, KEY.public_key().as_bytes(), &GENUINE),
        signed(1, &[0; 48], &[0; 1851]),
        signed(2, &standard(1, 32), &[0; 2500]),
        signed(2, &standard(0x0a, 64), &[0; 9092]),
        signed(2, &standard(0x13, 24), &[0; 1492]),
        signed(3, &standard(0x11, 32), &[0; 4963]),
        [&[1, 0], &secret[secret.len() - 65..]].concat(),
        vec![2, 0, 0],
        vec![2, 0, 1],
        vec![2, 0, 0, 0x40, 0x10, 0, 1, 1],
    ]
}

pub fn check(input: &[u8]) {
    let mut input = Input(input);
    match input.byte() % 3 {
        0 => check_signature(*input.one_of(&ALGORITHMS), input.bytes(), input.0),
        1 => check_private_key(*input.one_of(&ALGORITHMS), input.0),
        _ => check_trees(input),
    }
}

fn check_signature(algorithm: SignatureAlgorithm, key: &[u8], signature: &[u8]) {
    let verifier = algorithm.verification_algorithms()[0];
    let holds = verifier.verify_signature(key, MESSAGE, signature).is_ok();
    assert_eq!(
        holds,
        algorithm == S1 && key == KEY.public_key().as_bytes() && signature == *GENUINE
    );
    let key = shown(VerifyingKey::from_bytes(algorithm, key));
    let index = key.and_then(|key| signature_index(&key, signature));
    assert!(!holds || index == Some(0));
}

fn check_private_key(algorithm: SignatureAlgorithm, bytes: &[u8]) {
    if let Some(key) = shown(SigningKey::import(algorithm, PrivateKeyParts::Whole(bytes))) {
        assert!(bytes.ends_with(key.public_key().as_bytes()));
        assert!(shown(key.sign_certificate(MESSAGE)).is_none());
    }
}

/// The input is a length to cut off, then places with the bytes to XOR there.
fn check_trees(mut input: Input<'_>) {
    let mut trees = TREES[..TREES.len().saturating_sub(input.number())].to_vec();
    while !input.is_empty() {
        let bytes = trees.iter_mut().skip(input.number());
        bytes
            .zip(input.bytes())
            .for_each(|(byte, mask)| *byte ^= mask);
    }
    let is_intact = trees == TREES;
    assert!(sign(trees).map_or(!is_intact, |signature| signature == *GENUINE));
}

fn sign(trees: Vec<u8>) -> Option<Vec<u8>> {
    let key = StatefulKey::resume(KEY.as_signing().unwrap(), Rewound(trees)).unwrap();
    shown(key.sign_certificate(MESSAGE))
}

/// Always at index 0, for the one message. It allows no tree to be computed.
struct Rewound(Vec<u8>);

impl Store for Rewound {
    fn load_index(&mut self, _: &VerifyingKey) -> io::Result<u64> {
        Ok(0)
    }

    fn save_index(&mut self, _: &VerifyingKey, _: u64) -> io::Result<()> {
        Ok(())
    }

    fn load_trees(&mut self) -> Option<Vec<u8>> {
        Some(self.0.clone())
    }

    fn save_trees(&mut self, _: &[u8]) -> io::Result<()> {
        unreachable!("none were computed")
    }

    fn progress(&mut self, _: usize, _: usize) -> io::Result<()> {
        Err(io::ErrorKind::Interrupted.into())
    }
}
