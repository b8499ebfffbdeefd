//! Signing is tested on trees of 16 leaves, which differ from the real ones in height only.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard};

use mlkem_avx512::Backend;

use super::chains::{self, Chain};
use super::hash::{Hasher, Kind, Place};
use super::params::{MAX_N, Params};
use super::signer::Signer;
use super::*;
use crate::{Error, SigningKey, SystemEntropy};

const MESSAGE: &[u8] = b"a certificate";
const S1: SignatureAlgorithm = SignatureAlgorithm::XMSSMT_S1;
const LOW_S1: Params = Params {
    height: 4,
    ..Params::S1
};

#[derive(Default)]
struct Disk {
    index: u64,
    trees: Option<Vec<u8>>,
    is_full: bool,
    /// The calls of `progress`.
    reports: Vec<(usize, usize)>,
}

#[derive(Clone, Default)]
struct Shared(Arc<Mutex<Disk>>);

impl Shared {
    fn disk(&self) -> MutexGuard<'_, Disk> {
        self.0.lock().unwrap()
    }

    /// The leaves that were computed for whole trees since the last call.
    fn leaves_grown(&self) -> usize {
        self.disk()
            .reports
            .drain(..)
            .next_back()
            .map_or(0, |(done, _)| done)
    }
}

impl Store for Shared {
    fn load_index(&mut self, _: &VerifyingKey) -> io::Result<u64> {
        Ok(self.disk().index)
    }

    fn save_index(&mut self, _: &VerifyingKey, next: u64) -> io::Result<()> {
        if self.disk().is_full {
            return Err(io::Error::other("the disk is full"));
        }
        self.disk().index = next;
        Ok(())
    }

    fn load_trees(&mut self) -> Option<Vec<u8>> {
        self.disk().trees.clone()
    }

    fn save_trees(&mut self, trees: &[u8]) -> io::Result<()> {
        self.disk().trees = Some(trees.to_vec());
        Ok(())
    }

    /// It divides no tree evenly.
    fn threads(&self) -> NonZero<usize> {
        NonZero::new(3).unwrap()
    }

    fn progress(&mut self, done: usize, total: usize) -> io::Result<()> {
        self.disk().reports.push((done, total));
        Ok(())
    }
}

fn low_key(algorithm: SignatureAlgorithm, params: Params) -> (StatefulKey, Shared) {
    let store = Shared::default();
    let key = StatefulKey::generate_with(
        algorithm,
        params,
        &mut SystemEntropy,
        Box::new(store.clone()),
    );
    (key.unwrap(), store)
}

fn verifies(params: Params, key: &[u8], message: &[u8], signature: &[u8]) -> bool {
    Hasher::new(params, Backend::detect(), key).verify(message, signature)
}

/// Signs, verifies, and returns the index.
fn sign(key: &StatefulKey) -> u64 {
    let signature = key.sign_certificate(MESSAGE).unwrap();
    assert!(verifies(
        LOW_S1,
        key.public_key().as_bytes(),
        MESSAGE,
        &signature
    ));
    LOW_S1.index(&signature).unwrap()
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T, Error>, words: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(words), "{message}");
}

#[test]
fn indexes_count_up_across_trees_until_the_key_is_exhausted() {
    let (key, store) = low_key(S1, LOW_S1);
    assert_eq!(store.disk().reports, [0, 16, 32].map(|done| (done, 32)));
    store.leaves_grown();
    for index in [0, 1, 7, 8, 15, 16, 17] {
        store.disk().index = index;
        assert_eq!(sign(&key), index);
        assert_eq!(store.disk().index, index + 1);
        assert_eq!(store.leaves_grown(), if index == 16 { 16 } else { 0 });
    }
    store.disk().index = 255;
    assert_eq!(sign(&key), 255);
    assert_refused(key.sign_certificate(MESSAGE), "exhausted");
    store.disk().index = u64::MAX;
    assert_refused(key.sign_certificate(MESSAGE), "exhausted");
}

#[test]
fn no_signature_leaves_unless_the_store_takes_its_index() {
    let (key, store) = low_key(S1, LOW_S1);
    store.disk().is_full = true;
    assert_refused(key.sign_certificate(MESSAGE), "the disk is full");
    store.disk().is_full = false;
    let indexes: HashSet<_> = std::thread::scope(|scope| {
        let threads = [(); 4].map(|()| scope.spawn(|| sign(&key)));
        threads.map(|thread| thread.join().unwrap()).into()
    });
    assert_eq!(indexes, (0..4).collect());
    store.disk().index = 3;
    assert_refused(key.sign_certificate(MESSAGE), "went back from 4 to 3");
}

#[test]
fn a_key_without_its_store_is_neither_made_nor_used() {
    let (key, store) = low_key(S1, LOW_S1);
    let copy = SigningKey::import(S1, key.export()).unwrap();
    assert_eq!(copy.public_key(), key.public_key());
    assert_refused(copy.sign_certificate(MESSAGE), "stateful");
    assert_refused(
        copy.sign(S1.certificate_schemes()[0], MESSAGE),
        "cannot sign",
    );
    assert_eq!(
        format!("{key:?}"),
        "StatefulKey { algorithm: XMSSMT-S1, .. }"
    );

    let mut stateful = SignatureAlgorithm::all();
    stateful.retain(|algorithm| algorithm.is_stateful());
    let causes = ["stateful", "stateful", "only verified", "only verified"];
    assert_eq!(stateful.len(), causes.len());
    for (algorithm, cause) in stateful.into_iter().zip(causes) {
        assert_refused(SigningKey::generate(algorithm), cause);
    }
    assert_refused(
        StatefulKey::generate(SignatureAlgorithm::XMSS, store.clone()),
        "only verified",
    );
    assert_refused(
        StatefulKey::generate(SignatureAlgorithm::ED25519, store),
        "no index",
    );
    for (bytes, cause) in [
        (&[][..], "0 bytes"),
        (&[1; 64], "64 bytes"),
        (&[2; 65], "version 2"),
    ] {
        assert_refused(
            SigningKey::import(S1, crate::PrivateKeyParts::Whole(bytes)),
            cause,
        );
    }
}

#[test]
fn damaged_trees_are_computed_again_and_never_signed() {
    let (key, store) = low_key(S1, LOW_S1);
    let good = store.disk().trees.clone().unwrap();
    let flipped = |at: usize| {
        let mut trees = good.clone();
        trees[at] ^= 1;
        Some(trees)
    };
    // The version, then two nodes of each tree, then the link. These leaves need the second node.
    for (trees, grown) in [
        (None, 32),
        (Some(good[..good.len() - 1].to_vec()), 32),
        (flipped(0), 32),
        (flipped(1 + 48), 16),
        (flipped(1 + 64), 16),
        (flipped(good.len() - 1), 16),
        (low_key(S1, LOW_S1).1.load_trees(), 32),
    ] {
        store.leaves_grown();
        store.disk().trees = trees;
        sign(&key);
        assert_eq!(store.leaves_grown(), grown);
        assert_eq!(store.disk().trees.as_ref(), Some(&good));
    }
}

#[test]
fn a_changed_signature_message_or_key_is_refused() {
    for (algorithm, real, len) in [
        (S1, Params::S1, 979),
        (SignatureAlgorithm::XMSSMT_S3, Params::S3, 1851),
    ] {
        assert_eq!(real.signature_len(), len);
        let params = Params { height: 4, ..real };
        let (key, _) = low_key(algorithm, params);
        let signature = key.sign_certificate(MESSAGE).unwrap();
        let key = key.public_key().as_bytes();
        assert!(verifies(params, key, MESSAGE, &signature));
        assert!(!verifies(params, key, b"another", &signature));
        for at in (0..3).chain((3..signature.len()).step_by(params.n)) {
            let mut changed = signature.clone();
            changed[at] ^= 1;
            assert!(!verifies(params, key, MESSAGE, &changed), "{at}");
        }
        for at in [0, params.n] {
            let mut changed = key.to_vec();
            changed[at] ^= 1;
            assert!(!verifies(params, &changed, MESSAGE, &signature));
        }
        for changed in [&[][..], &signature[1..], &[&signature[..], &[0]].concat()] {
            assert!(!verifies(params, key, MESSAGE, changed));
        }
    }
}

#[test]
fn the_checksum_keeps_its_high_byte() {
    assert_eq!(Params::S1.digits(&[0; 16])[16..], [0x0f, 0xf0]);
    assert_eq!(Params::S3.digits(&[0xfe; 24])[24..], [0, 24]);
}

fn standard(number: u32, n: usize, is_multi_tree: bool) -> Option<Params> {
    let key = [&number.to_be_bytes()[..], &vec![0; 2 * n]].concat();
    Params::of_standard_key(&key, is_multi_tree).map(|(params, _)| params)
}

/// The lengths are those of RFC 8391's tables 3 and 5, where XMSS^MT's follow from its formula.
#[test]
fn a_standard_key_names_its_parameters() {
    for (number, n, is_multi_tree, len) in [
        (1, 32, false, Some(2500)),
        (3, 32, false, Some(2820)),
        (4, 64, false, Some(9092)),
        (1, 32, true, Some(4963)),
        (8, 32, true, Some(27_688)),
        (0, 32, false, None),
        (1, 24, false, None),
        (0x16, 24, false, None),
        (0x39, 24, true, None),
        (u32::MAX, 32, true, None),
    ] {
        assert_eq!(
            standard(number, n, is_multi_tree).map(Params::signature_len),
            len
        );
    }
}

#[test]
fn the_lanes_agree_with_one_chain_at_a_time() {
    let shake =
        [(7, 32), (0x10, 32), (0x13, 24)].map(|(number, n)| standard(number, n, false).unwrap());
    for params in [Params::S1, Params::S3].into_iter().chain(shake) {
        let place = Place {
            layer: 1,
            tree: 1 << 40,
        };
        let chain = |number: usize| Chain {
            address: place.address(Kind::OneTimeKey, [300, number, number % 5]),
            end: if number == 7 {
                params.last_step()
            } else {
                number as u8 % 16
            },
            value: [number as u8; MAX_N],
        };
        let key: Vec<_> = (0..2 * params.n as u8).collect();
        for backend in Backend::available() {
            let hasher = Hasher::new(params, backend, &key);
            let [mut ours, mut expected] = [(); 2].map(|()| (0..21).map(chain).collect::<Vec<_>>());
            chains::run(&hasher, &mut ours);
            chains::one_by_one(&hasher, &mut expected);
            assert_eq!(hasher.values(&ours), hasher.values(&expected), "{params:?}");
        }
    }
}

fn vectors(name: &str) -> String {
    std::fs::read_to_string(format!(
        "{}/xmss/{name}",
        std::env::var("KEMTLS_VECTORS").unwrap()
    ))
    .unwrap()
}

#[test]
#[ignore = "needs KEMTLS_VECTORS"]
fn the_known_answers_verify_and_those_with_two_layers_are_reproduced() {
    for name in [
        "XMSS-SHA2_10_192",
        "XMSS-SHA2_10_256",
        "XMSSMT-SHA2_20-2_256",
        "XMSSMT-SHAKE_20-2_256",
    ] {
        let text = vectors(&format!("{name}.rsp"));
        let [key, secret, message, signature] =
            ["pk = ", "sk = ", "msg = ", "sm = "].map(|field| {
                hex::decode(
                    text.lines()
                        .find_map(|line| line.strip_prefix(field))
                        .unwrap(),
                )
                .unwrap()
            });
        let (row, other) = match name.starts_with("XMSSMT") {
            true => (Xmss::MultiTree, Xmss::SingleTree),
            false => (Xmss::SingleTree, Xmss::MultiTree),
        };
        assert!(row.verify(&key, &message, &signature), "{name}");
        assert!(!row.verify(&key, &message[1..], &signature));
        assert!(!other.verify(&key, &message, &signature));
        if name.contains("SHAKE") {
            let (params, key) = row.split(&key).unwrap();
            let signer = Signer {
                hasher: Hasher::new(params, Backend::detect(), key),
                secret_seed: &secret[7..39],
                prf_key: &secret[39..71],
            };
            let trees = signer.grow(0, None, &mut Shared::default()).unwrap();
            assert!(signer.sign(0, &message, &trees) == Some(signature));
        }
    }
}

#[test]
#[ignore = "needs KEMTLS_VECTORS"]
fn the_paper_s_signatures_verify_only_with_its_flawed_checksum() {
    let json: serde_json::Value = serde_json::from_str(&vectors("xmssmt-s-l1.json")).unwrap();
    let bytes = |value: &serde_json::Value| hex::decode(value.as_str().unwrap()).unwrap();
    let (key, cases) = (bytes(&json["pk"]), json["signatures"].as_array().unwrap());
    let flawed = Params {
        has_flawed_checksum: true,
        ..Params::S1
    };
    assert_eq!(cases.len(), 3);
    for case in cases {
        let (message, signature) = (bytes(&case["msg"]), bytes(&case["sig"]));
        assert!(verifies(flawed, &key, &message, &signature));
        let verifier = S1.verification_algorithms()[0];
        assert!(
            verifier
                .verify_signature(&key, &message, &signature)
                .is_err()
        );
    }
}
