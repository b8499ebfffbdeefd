use serde_json::Value;
use shake::{ExtendableOutput, Shake128, Shake256, Update, XofReader};

use super::values::{Q, pack, reduce, unpack};
use super::*;
use crate::{KemPrivateKey, PrivateKeyParts};

const ATTRIBUTES: &[u8] = b"db.example.org";

/// ML-KEM-512 is the quickest, and only the others have padding.
struct Case {
    scheme: Scheme,
    key: Vec<u8>,
    proof: Vec<u8>,
}

impl Case {
    fn new(kem: AuthKem, seed: u8) -> Self {
        let scheme = Scheme::of(kem).unwrap();
        let proven = prove::prove(scheme, Backend::detect(), ATTRIBUTES, &[seed; 32]);
        let key = KemPrivateKey::import(kem, PrivateKeyParts::Expanded(&proven.expanded_key));
        Self {
            scheme,
            key: key.unwrap().public_key().as_bytes().to_vec(),
            proof: proven.proof,
        }
    }

    fn verify(&self, key: &[u8], attributes: &[u8], proof: &[u8]) -> Result<(), Refusal> {
        verify::verify(self.scheme, Backend::detect(), key, attributes, proof)
    }

    fn with(&self, change: impl FnOnce(&mut Vec<u8>)) -> Result<(), Refusal> {
        let mut proof = self.proof.clone();
        change(&mut proof);
        self.verify(&self.key, ATTRIBUTES, &proof)
    }
}

#[test]
#[ignore = "needs KEMTLS_VECTORS"]
fn the_vectors_are_reproduced_and_get_their_verdicts() {
    let path = std::env::var("KEMTLS_VECTORS").unwrap() + "/possession/proofs.json";
    let cases: Vec<Value> = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    assert_eq!(cases.len(), 4);
    for case in cases {
        let bytes = |name: &str| hex::decode(case[name].as_str().unwrap()).unwrap();
        let kem = case["algorithm"].as_str().unwrap().parse().unwrap();
        let (scheme, attributes) = (Scheme::of(kem).unwrap(), bytes("attrs"));
        let is_quick = kem == AuthKem::ML_KEM_512;
        for backend in Backend::available().take(if is_quick { usize::MAX } else { 1 }) {
            let verdict =
                verify::verify(scheme, backend, &bytes("ek"), &attributes, &bytes("proof"));
            if case["valid"] == false {
                assert_eq!(verdict, Err(Refusal::NotSmall));
                continue;
            }
            let made = prove::prove(
                scheme,
                backend,
                &attributes,
                &bytes("seed").try_into().unwrap(),
            );
            assert!(*made.expanded_key == bytes("dk"), "{kem}, {backend}");
            assert!(made.proof == bytes("proof"), "{kem}, {backend}");
            assert_eq!(verdict, Ok(()), "{kem}, {backend}");
        }
    }
}

#[test]
fn a_proof_holds_only_for_its_key_and_attributes() {
    let [case, other] = [1, 2].map(|seed| Case::new(AuthKem::ML_KEM_512, seed));
    assert_eq!(case.with(|_| ()), Ok(()));
    let refused = Err(Refusal::Mismatch);
    assert_eq!(
        case.verify(&case.key, b"db.example.com", &case.proof),
        refused
    );
    // With the proof's own rho, h1 fits, and only h2 tells the keys apart.
    let same_rho = [&other.key[..768], &case.key[768..]].concat();
    for key in [&other.key[..], &same_rho, &case.key[32..], &[]] {
        assert_eq!(case.verify(key, ATTRIBUTES, &case.proof), refused);
    }
}

#[test]
fn a_flipped_bit_in_any_part_is_refused() {
    let case = Case::new(AuthKem::ML_KEM_512, 3);
    let (scheme, digest) = (case.scheme, case.scheme.digest_len());
    // An opened value that stays small, so that the hash has to catch it.
    let opened = (3 * digest..).find(|&at| case.proof[at] & 15 < 6).unwrap();
    let mut places = vec![0, digest, 2 * digest, opened];
    for repetition in [0, scheme.repetitions() - 1] {
        let start = 3 * digest + scheme.opened_len() + repetition * scheme.response_len();
        let (path, delta) = (start + digest, start + digest + DEPTH * scheme.seed_len);
        places.extend([start, delta, start + scheme.response_len() - 3]);
        places.extend((path..delta).step_by(scheme.seed_len));
    }
    for at in places {
        assert_eq!(
            case.with(|proof| proof[at] ^= 1),
            Err(Refusal::Mismatch),
            "{at}"
        );
    }
}

#[test]
fn wrong_lengths_large_values_and_padding_are_refused() {
    let case = Case::new(AuthKem::ML_KEM_768, 4);
    let (len, opened) = (case.proof.len(), 3 * case.scheme.digest_len());
    for wrong in [0, len - 1, len + 1, 2 * len] {
        let refusal = Err(Refusal::Length(wrong, 79_134));
        assert_eq!(case.with(|proof| proof.resize(wrong, 0)), refusal);
        // Nothing can be hashed without a key, so the length came first.
        assert_eq!(case.verify(&[], ATTRIBUTES, &vec![0xff; wrong]), refusal);
    }
    let last = opened + case.scheme.opened_len() - 1;
    for (at, byte) in [(opened, 0x05), (opened, 0x50), (last, 0x0f)] {
        assert_eq!(case.with(|proof| proof[at] = byte), Err(Refusal::NotSmall));
    }
    let refused = Err(Refusal::NotCanonical);
    assert_eq!(case.with(|proof| proof[last] |= 0x10), refused);
    assert_eq!(case.with(|proof| proof[len - 1] |= 0x10), refused);
    let q = (Q as u16).to_le_bytes();
    assert_eq!(
        case.with(|proof| proof[len - 2..].copy_from_slice(&q)),
        refused
    );
    assert_eq!(
        case.with(|proof| proof[len - 5..][..2].copy_from_slice(&q)),
        refused
    );
}

#[test]
fn reduction_and_packing_agree_with_plain_arithmetic() {
    for x in -1024 * Q..=1024 * Q {
        assert_eq!(i32::from(reduce(x)), x.rem_euclid(Q));
    }
    let values: Vec<_> = (0..Q as i16).collect();
    let mut bytes = vec![0; values::packed_len(values.len())];
    pack(&values, &mut bytes);
    assert_eq!(unpack(&bytes), Some(values));
}

#[test]
fn the_lanes_compute_shake_around_every_block_boundary() {
    fn expected<X: Default + Update + ExtendableOutput>(message: &[u8]) -> Vec<u8> {
        let mut out = vec![0; 400];
        X::default().chain(message).finalize_xof().read(&mut out);
        out
    }
    let bytes: Vec<_> = (0..8 * 340u32).map(|i| (i * i / 7) as u8).collect();
    for backend in Backend::available() {
        for len in 1..340 {
            let (messages, last) = (&bytes[..(1 + len % 8) * len], len % 8);
            let message = &messages[last * len..];
            for (rate, expected) in [
                (Shake::RATE_128, expected::<Shake128>(message)),
                (Shake::RATE_256, expected::<Shake256>(message)),
            ] {
                let shake = Shake::new(backend, rate);
                assert_eq!(shake.start(messages, len).block(last), &expected[..rate]);
                assert!(shake.stream(&[message]).take(400).eq(expected));
            }
        }
    }
}
