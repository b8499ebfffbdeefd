//! The same tests for Streamlined NTRU Prime, and one for its key generation.

use std::hint::black_box;

use fastrand::Rng;
use sntrup_batch::{Backend, ParameterSet, Sntrup};

use super::{COINS, CONTROL, KEYS, Row, VALIDITY, largest_t, random_unless};

/// The sets share all their code, so one stands for the three. In this one a candidate g is almost
/// never thrown away, which would rightly show in the time of key generation.
const SET: ParameterSet = ParameterSet::Sntrup761;
/// Making a key costs as much as this many of the other operations, so it gets fewer samples.
const KEYGEN_COST: usize = 32;

pub(super) fn tests(backend: Backend, samples: usize) -> [Row; 5] {
    eprintln!("testing {SET} on {backend}");
    let kem = Sntrup::with_backend(SET, backend);
    let key = kem.key_from_seed(&[1; 32]);
    let exchange = |rng: &mut Rng, valid: bool| {
        let (mut ciphertext, sent) = key.public_key().encapsulate(&random_unless(rng, false));
        ciphertext[rng.usize(..SET.ciphertext_len())] ^= rng.u8(1..) * u8::from(!valid);
        (ciphertext, sent)
    };

    let validity = largest_t(samples, exchange, |(ciphertext, _)| {
        key.decapsulate(ciphertext)
    });
    // Both classes copy their key from a pool of the same size, so that the caches treat them alike.
    let pools = [false, true].map(|fixed| {
        let mut rng = Rng::new();
        let seeds: Vec<_> = (0..64).map(|_| random_unless(&mut rng, fixed)).collect();
        kem.keys_from_seeds(&seeds)
    });
    let keys = largest_t(
        samples,
        |rng, fixed| {
            (
                pools[usize::from(fixed)][rng.usize(..64)].clone(),
                exchange(rng, true).0,
            )
        },
        |(key, ciphertext)| key.decapsulate(ciphertext),
    );
    let coins = largest_t(samples, random_unless, |coins| {
        key.public_key().encapsulate(coins)
    });
    let seeds = largest_t(
        samples / KEYGEN_COST,
        |rng, fixed| [random_unless(rng, fixed), random_unless(rng, fixed)],
        |seeds| kem.keys_from_seeds(seeds),
    );
    let planted = largest_t(samples, exchange, |(ciphertext, sent)| {
        let valid = key
            .decapsulate(ciphertext)
            .is_ok_and(|got| got.as_bytes() == sent.as_bytes());
        let compared = if valid { ciphertext.len() } else { 1 };
        ciphertext[..compared]
            .iter()
            .all(|byte| black_box(*byte) == *byte)
    });

    let results = [
        (VALIDITY, validity),
        (KEYS, keys),
        (COINS, coins),
        ("batch keygen, fixed against random seeds", seeds),
        (CONTROL, planted),
    ];
    results.map(|(test, t)| Row::new(SET.name(), backend, test, t))
}
