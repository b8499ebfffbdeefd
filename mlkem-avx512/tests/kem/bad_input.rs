use mlkem_avx512::ind1cca::{self, Ch, OneTimeKey, Rh};
use mlkem_avx512::{
    Backend, DecapsulationKey, EncapsulationKey, EphemeralKey, Error, ParameterSet, decapsulate,
    encapsulate,
};

fn key<P: ParameterSet>(backend: Backend) -> DecapsulationKey<P> {
    DecapsulationKey::from_seed(backend, &[5; 64])
}

fn with_coefficient(bytes: &[u8], index: usize, value: u16) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    let (word, shift) = (
        bytes[index * 3 / 2..].first_chunk_mut().unwrap(),
        index % 2 * 4,
    );
    *word = (u16::from_le_bytes(*word) & !(0xFFF << shift) | value << shift).to_le_bytes();
    bytes
}

#[test]
fn a_coefficient_of_3329_or_more_is_refused_at_every_position() {
    fn check<P: ParameterSet>(backend: Backend) {
        let public = key::<P>(backend).encapsulation_key();
        let load = |index, value| {
            EncapsulationKey::<P>::from_bytes(
                backend,
                &with_coefficient(public.as_bytes(), index, value),
            )
            .err()
        };
        let count = (P::ENCAPSULATION_KEY_LEN - 32) * 2 / 3;
        for index in 0..count {
            assert_eq!(load(index, 3328), None);
            assert_eq!(
                load(index, 3329),
                Some(Error::ModulusCheck),
                "{index} on {backend}"
            );
        }
        for value in 3329..4096 {
            let bad = with_coefficient(public.as_bytes(), usize::from(value) % count, value);
            assert_eq!(
                encapsulate::<P>(backend, &bad, &[0; 32]),
                Err(Error::ModulusCheck)
            );
            assert_eq!(
                ind1cca::encapsulate::<P, Rh>(backend, &bad, &[0; 64]),
                Err(Error::ModulusCheck)
            );
        }
    }
    everywhere!(check);
}

#[test]
fn wrong_lengths_are_errors_that_give_both_lengths() {
    fn refuses<T>(object: &str, expected: usize, call: impl Fn(&[u8]) -> Result<T, Error>) {
        for found in [
            0,
            31,
            expected - 32,
            expected - 1,
            expected + 1,
            expected + 32,
        ] {
            assert_eq!(
                call(&vec![0; found]).err().unwrap().to_string(),
                format!("the ML-KEM {object} has {found} bytes, expected {expected}")
            );
        }
    }
    fn check<P: ParameterSet>(backend: Backend) {
        let len = P::ENCAPSULATION_KEY_LEN;
        refuses("key", len, |ek| {
            EncapsulationKey::<P>::from_bytes(backend, ek)
        });
        refuses("key", len, |ek| encapsulate::<P>(backend, ek, &[0; 32]));
        refuses("key", len, |ek| {
            ind1cca::encapsulate::<P, Ch>(backend, ek, &[0; 64])
        });

        let (len, c) = (P::DECAPSULATION_KEY_LEN, vec![0; P::CIPHERTEXT_LEN]);
        refuses("key", len, |dk| {
            DecapsulationKey::<P>::from_expanded(backend, dk)
        });
        refuses("key", len, |dk| decapsulate::<P>(backend, dk, &c));

        let (len, key) = (P::CIPHERTEXT_LEN, key::<P>(backend));
        refuses("ciphertext", len, |c| key.decapsulate(c));
        refuses("ciphertext", len, |c| key.prepare().decapsulate(c));
        refuses("ciphertext", len, |c| {
            decapsulate::<P>(backend, key.as_expanded(), c)
        });
        refuses("ciphertext", len, |c| {
            EphemeralKey::<P>::from_seed(backend, &[0; 64]).decapsulate(c)
        });
        refuses("ciphertext", len, |c| {
            OneTimeKey::<P, Rh>::from_seed(backend, &[0; 32]).decapsulate(c)
        });
        refuses("ciphertext", len + 32, |c| {
            OneTimeKey::<P, Ch>::from_seed(backend, &[0; 32]).decapsulate(c)
        });
    }
    everywhere!(check);
}

#[test]
fn a_damaged_expanded_key_is_refused_by_the_check_that_fits() {
    fn check<P: ParameterSet>(backend: Backend) {
        let key = key::<P>(backend);
        let good = key.as_expanded();
        let load = |bytes: &[u8]| DecapsulationKey::<P>::from_expanded(backend, bytes);
        let flipped = |at: usize| {
            let mut bytes = good.to_vec();
            bytes[at] ^= 1;
            bytes
        };
        assert_eq!(load(good).unwrap(), key);
        assert_eq!(load(&flipped(0)), Err(Error::PairwiseCheck));
        let first_public = (P::ENCAPSULATION_KEY_LEN - 32) * 2 / 3;
        assert_eq!(
            load(&with_coefficient(good, first_public, 3329)),
            Err(Error::ModulusCheck)
        );
        // The last byte of ρ, then the first and last of H(ek).
        for bad in [65, 64, 33].map(|back| flipped(good.len() - back)) {
            assert_eq!(load(&bad), Err(Error::HashCheck));
            assert_eq!(
                decapsulate::<P>(backend, &bad, &vec![0; P::CIPHERTEXT_LEN]),
                Err(Error::HashCheck)
            );
        }
        let all_ones = decapsulate::<P>(
            backend,
            &vec![0xFF; good.len()],
            &vec![0xFF; P::CIPHERTEXT_LEN],
        );
        assert_eq!(all_ones, Err(Error::HashCheck));
    }
    everywhere!(check);
}

#[test]
fn a_changed_ciphertext_changes_the_rh_secret_and_fails_the_ch_tag() {
    fn check<P: ParameterSet>(backend: Backend) {
        let rh = || OneTimeKey::<P, Rh>::from_seed(backend, &[3; 32]);
        let ch = || OneTimeKey::<P, Ch>::from_seed(backend, &[3; 32]);
        for at in [0, P::CIPHERTEXT_LEN / 2, P::CIPHERTEXT_LEN - 1] {
            let (mut ciphertext, sent) =
                ind1cca::encapsulate::<P, Rh>(backend, rh().encapsulation_key(), &[4; 64]).unwrap();
            ciphertext.as_mut()[at] ^= 1;
            assert_ne!(rh().decapsulate(ciphertext.as_ref()).unwrap(), sent);
        }
        for at in [
            0,
            P::CIPHERTEXT_LEN - 1,
            P::CIPHERTEXT_LEN,
            P::CIPHERTEXT_LEN + 31,
        ] {
            let (mut ciphertext, _) =
                ind1cca::encapsulate::<P, Ch>(backend, ch().encapsulation_key(), &[4; 64]).unwrap();
            ciphertext.as_mut()[at] ^= 1;
            assert_eq!(
                ch().decapsulate(ciphertext.as_ref()),
                Err(Error::TagMismatch)
            );
        }
    }
    everywhere!(check);
}

#[test]
fn the_small_stack_path_names_each_wrong_length() {
    use mlkem_avx512::{MlKem512 as P, small_stack};

    let (mut dk, mut c) = ([0; P::DECAPSULATION_KEY_LEN], [0; P::CIPHERTEXT_LEN]);
    let is_key = |error| matches!(error, Some(Error::KeyLength { .. }));
    let is_ciphertext = |error| matches!(error, Some(Error::CiphertextLength { .. }));
    assert!(is_key(
        small_stack::generate::<P>(&[1; 64], &mut dk[1..]).err()
    ));
    let ek = small_stack::generate::<P>(&[1; 64], &mut dk).unwrap();
    assert!(is_key(
        small_stack::encapsulate::<P>(&ek[1..], &[2; 32], &mut c).err()
    ));
    assert!(is_ciphertext(
        small_stack::encapsulate::<P>(ek, &[2; 32], &mut c[1..]).err()
    ));
    assert!(is_key(small_stack::encapsulation_key::<P>(&dk[1..]).err()));
    assert!(is_key(small_stack::decapsulate::<P>(&dk[1..], &c).err()));
    assert!(is_ciphertext(
        small_stack::decapsulate::<P>(&dk, &c[1..]).err()
    ));
}
