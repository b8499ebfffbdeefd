//! Seeded random inputs against the `ml-kem` crate, corrupted ciphertexts included.

use fastrand::Rng;
use ml_kem::{Decapsulate, KeyExport};
use mlkem_avx512::{DecapsulationKey, EphemeralKey, ParameterSet, decapsulate, small_stack};

use crate::{backends, random};

macro_rules! agrees_with_ml_kem {
    ($test:ident, $set:ident) => {
        #[test]
        fn $test() {
            type Ours = mlkem_avx512::$set;
            let mut rng = Rng::with_seed(203);
            for round in 0..24 {
                let (seed, coins) = (random::<64>(&mut rng), random::<32>(&mut rng));
                let theirs = ml_kem::DecapsulationKey::<ml_kem::$set>::from_seed(seed.into());
                let (ciphertext, secret) = theirs
                    .encapsulation_key()
                    .encapsulate_deterministic(&coins.into());
                let mut corrupted = ciphertext.clone();
                match round {
                    0 => corrupted.fill(0),
                    1 => corrupted.fill(0xFF),
                    2 => corrupted[0] ^= 1,
                    3 => corrupted[ciphertext.len() - 1] ^= 0x80,
                    _ => corrupted[rng.usize(..ciphertext.len())] ^= 1 << rng.u8(..8),
                }
                let rejected = theirs.decapsulate(&corrupted);

                let (mut dk, mut c) = ([0; Ours::DECAPSULATION_KEY_LEN], [0; Ours::CIPHERTEXT_LEN]);
                let ek = small_stack::generate::<Ours>(&seed, &mut dk).unwrap();
                let k = small_stack::encapsulate::<Ours>(ek, &coins, &mut c).unwrap();
                assert_eq!((&c[..], k.as_ref()), (&ciphertext[..], &secret[..]));

                for backend in backends() {
                    let ours = DecapsulationKey::<Ours>::from_seed(backend, &seed);
                    let public = ours.encapsulation_key();
                    assert_eq!(
                        public.as_bytes(),
                        &theirs.encapsulation_key().to_bytes()[..]
                    );
                    for (c, k) in [
                        public.encapsulate(&coins),
                        public.prepare().encapsulate(&coins),
                    ] {
                        assert_eq!((&c[..], k.as_ref()), (&ciphertext[..], &secret[..]));
                    }
                    for (c, expected) in [(&ciphertext, &secret), (&corrupted, &rejected)] {
                        for k in [
                            small_stack::decapsulate::<Ours>(&dk, c),
                            ours.decapsulate(c),
                            ours.prepare().decapsulate(c),
                            decapsulate::<Ours>(backend, ours.as_expanded(), c),
                            EphemeralKey::<Ours>::from_seed(backend, &seed).decapsulate(c),
                        ] {
                            assert_eq!(
                                k.unwrap().as_ref(),
                                &expected[..],
                                "round {round} on {backend}"
                            );
                        }
                    }
                }
            }
        }
    };
}

agrees_with_ml_kem!(ml_kem_512, MlKem512);
agrees_with_ml_kem!(ml_kem_768, MlKem768);
agrees_with_ml_kem!(ml_kem_1024, MlKem1024);
