use fastrand::Rng;
use mlkem_avx512::ind1cca::{self, Ch, OneTimeKey, Rh, Transform};
use mlkem_avx512::{BATCH, Backend, DecapsulationKey, EphemeralKey, Error, MlKem768, ParameterSet};

use crate::random;

#[test]
fn each_key_of_a_batch_equals_the_single_key_of_its_seed() {
    fn check<P: ParameterSet>(backend: Backend, rng: &mut Rng) {
        let seeds: [[u8; 64]; BATCH] = std::array::from_fn(|_| random(rng));
        let stored = DecapsulationKey::<P>::from_seeds(backend, &seeds);
        for (ephemeral, (stored, seed)) in EphemeralKey::<P>::from_seeds(backend, &seeds)
            .into_iter()
            .zip(stored.iter().zip(&seeds))
        {
            assert_eq!(*stored, DecapsulationKey::from_seed(backend, seed));
            assert_eq!(
                ephemeral.encapsulation_key(),
                stored.encapsulation_key().as_bytes()
            );
            // A valid ciphertext exercises H(ek), and a forged one the key's own z.
            let (mut ciphertext, _) = stored.encapsulation_key().encapsulate(&random(rng));
            ciphertext.as_mut()[0] ^= rng.u8(..2);
            assert_eq!(
                ephemeral.decapsulate(ciphertext.as_ref()),
                stored.decapsulate(ciphertext.as_ref())
            );
        }
        one_time::<P, Rh>(backend, rng);
        one_time::<P, Ch>(backend, rng);
    }
    fn one_time<P: ParameterSet, T: Transform>(backend: Backend, rng: &mut Rng) {
        let seeds = std::array::from_fn(|_| random(rng));
        for (key, seed) in OneTimeKey::<P, T>::from_seeds(backend, &seeds)
            .into_iter()
            .zip(&seeds)
        {
            let single = OneTimeKey::<P, T>::from_seed(backend, seed);
            assert_eq!(key.encapsulation_key(), single.encapsulation_key());
            let (ciphertext, sent) =
                ind1cca::encapsulate::<P, T>(backend, key.encapsulation_key(), &random(rng))
                    .unwrap();
            assert_eq!(key.decapsulate(ciphertext.as_ref()).unwrap(), sent);
        }
    }
    for seed in 0..3 {
        everywhere!(check, &mut Rng::with_seed(seed));
    }
}

#[test]
fn a_batch_made_in_place_replaces_what_its_slots_held() {
    fn check<P: ParameterSet>(backend: Backend, rng: &mut Rng) {
        let seeds = std::array::from_fn(|_| random(rng));
        let mut slots = [const { None }; BATCH];
        slots[3] = Some(EphemeralKey::<P>::from_seed(backend, &random(rng)));
        EphemeralKey::from_seeds_in_place(slots.each_mut(), backend, &seeds);
        for (slot, seed) in slots.iter_mut().zip(&seeds) {
            let single = DecapsulationKey::<P>::from_seed(backend, seed);
            let (ciphertext, sent) = single.encapsulation_key().encapsulate(&random(rng));
            let received = EphemeralKey::decapsulate_in_place(slot, ciphertext.as_ref());
            assert_eq!(received, Ok(sent));
        }

        let seeds = std::array::from_fn(|_| random(rng));
        let mut slots = [const { None }; BATCH];
        slots[3] = Some(OneTimeKey::<P, Ch>::from_seed(backend, &random(rng)));
        OneTimeKey::from_seeds_in_place(slots.each_mut(), backend, &seeds);
        for (slot, seed) in slots.iter_mut().zip(&seeds) {
            let single = OneTimeKey::<P, Ch>::from_seed(backend, seed);
            let (ciphertext, sent) =
                ind1cca::encapsulate::<P, Ch>(backend, single.encapsulation_key(), &random(rng))
                    .unwrap();
            let received = OneTimeKey::decapsulate_in_place(slot, ciphertext.as_ref());
            assert_eq!(received, Ok(sent));
        }
    }
    everywhere!(check, &mut Rng::with_seed(3));
}

#[test]
fn a_slot_is_emptied_by_its_first_use_even_if_that_fails() {
    let backend = Backend::detect();
    let mut slot = Some(EphemeralKey::<MlKem768>::from_seed(backend, &[1; 64]));
    assert!(EphemeralKey::decapsulate_in_place(&mut slot, &[0; 1088]).is_ok());
    assert_eq!(
        EphemeralKey::decapsulate_in_place(&mut slot, &[0; 1088]),
        Err(Error::KeyAlreadyUsed)
    );

    let mut slot = Some(OneTimeKey::<MlKem768, Ch>::from_seed(backend, &[1; 32]));
    assert_eq!(
        OneTimeKey::decapsulate_in_place(&mut slot, &[0; 1120]),
        Err(Error::TagMismatch)
    );
    assert_eq!(
        OneTimeKey::decapsulate_in_place(&mut slot, &[0; 1120]),
        Err(Error::KeyAlreadyUsed)
    );
}

#[test]
fn debug_output_holds_no_secret() {
    let backend = Backend::portable();
    let key = DecapsulationKey::<MlKem768>::from_seed(backend, &[1; 64]);
    let all = (
        key.prepare(),
        EphemeralKey::<MlKem768>::from_seed(backend, &[1; 64]),
        OneTimeKey::<MlKem768, Rh>::from_seed(backend, &[1; 32]),
        key.decapsulate(&[0; 1088]).unwrap(),
        key,
    );
    assert_eq!(
        format!("{all:?}"),
        "(PreparedDecapsulationKey(ML-KEM-768, portable), EphemeralKey(ML-KEM-768, portable), \
         OneTimeKey(ML-KEM-768-RH, portable), SharedSecret(..), DecapsulationKey(ML-KEM-768, portable))"
    );
}

#[test]
fn back_ends_are_found_by_name() {
    assert_eq!("Portable".parse(), Ok(Backend::portable()));
    assert_eq!(Backend::from_name("AVX-512"), Backend::from_name("avx512"));
    assert_eq!(Backend::from_name("sse2"), Err(Error::UnknownBackend));
    for name in Backend::NAMES {
        match Backend::from_name(name) {
            Ok(backend) => assert_eq!(backend.name(), *name),
            Err(error) => assert!(
                error
                    .to_string()
                    .starts_with(&format!("the {name} back end needs "))
            ),
        }
    }
}

/// The emulator checks list the back ends that their CPU model must get.
#[test]
fn detection_picks_the_fastest_back_end() {
    let best = Backend::detect();
    let mut faster = Backend::NAMES
        .iter()
        .take_while(|name| **name != best.name());
    assert!(faster.all(|name| Backend::from_name(name).is_err()));
    if let Ok(expected) = std::env::var("MLKEM_EXPECTED_BACKENDS") {
        let available = Vec::from_iter(Backend::available().map(Backend::name));
        assert_eq!(available.join(","), expected);
        assert_eq!(best.name(), available[0]);
    }
}
