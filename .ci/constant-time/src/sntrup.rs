use std::hint::black_box;

use sntrup_batch::{Backend, ParameterSet, Sntrup};

use crate::Taint;

pub(crate) fn run(backend: &str, taint: &Taint) -> [u8; 32] {
    let backend = Backend::available().find(|b| b.name() == backend).unwrap();
    let run = |&set| parameter_set(Sntrup::with_backend(set, backend), taint);
    ParameterSet::ALL
        .iter()
        .map(run)
        .fold([0; 32], |_, last| last)
}

fn parameter_set(kem: Sntrup, taint: &Taint) -> [u8; 32] {
    let mut seeds = [[1; 32], [2; 32], [3; 32], [4; 32]];
    (taint.secret)(black_box(seeds.as_flattened_mut()));
    let [seeds @ .., coins] = black_box(&seeds);
    // Three keys take every path of a batch: the first, a middle one and the last.
    let keys = kem.keys_from_seeds(seeds);

    // The public key lies after f and 1/g, and each of those is as long as rho.
    let (encoded, public_len) = (keys[1].as_bytes(), kem.parameter_set().public_key_len());
    let small_len = match kem.parameter_set() {
        ParameterSet::Sntrup653 => 164,
        ParameterSet::Sntrup761 => 191,
        _ => 215,
    };
    assert_eq!(3 * small_len + public_len + 32, encoded.len());
    let public = &encoded[2 * small_len..][..public_len];
    (taint.public)(public);
    let key = kem.private_key_from_bytes(encoded).unwrap();
    key.check().unwrap();

    let (valid, sent) = kem
        .public_key_from_bytes(public)
        .unwrap()
        .encapsulate(coins);
    (taint.public)(&valid);
    let mut forged = valid.clone();
    forged[0] ^= 1;
    for (ciphertext, accepted) in [(&valid, true), (&forged, false)] {
        let received = key.decapsulate(ciphertext).unwrap();
        assert_eq!(received == sent, accepted);
    }
    *key.decapsulate(&valid).unwrap().as_bytes()
}
