use std::hint::black_box;

use mlkem_avx512::ind1cca::{self, Ch, OneTimeKey, Rh, Transform};
use mlkem_avx512::{
    BATCH, Backend, DecapsulationKey, EphemeralKey, MlKem512, MlKem768, MlKem1024, ParameterSet,
    decapsulate, encapsulate, small_stack,
};

use crate::Taint;

pub(crate) fn run(backend: &str, taint: &Taint) -> [u8; 32] {
    let backend = Backend::from_name(backend).unwrap();
    parameter_set::<MlKem512>(backend, taint);
    parameter_set::<MlKem1024>(backend, taint);
    parameter_set::<MlKem768>(backend, taint)
}

fn parameter_set<P: ParameterSet>(backend: Backend, taint: &Taint) -> [u8; 32] {
    one_time::<P, Rh>(backend, taint);
    one_time::<P, Ch>(backend, taint);

    let (seed, coins) = (secret::<64>(taint), secret::<32>(taint));
    black_box(DecapsulationKey::<P>::from_seeds(backend, &[seed; BATCH]));
    let key = DecapsulationKey::<P>::from_seed(backend, &seed);
    // ek and H(ek) lie between the secret vector and z.
    let expanded = key.as_expanded();
    (taint.public)(&expanded[P::ENCAPSULATION_KEY_LEN - 32..expanded.len() - 32]);
    assert!(DecapsulationKey::<P>::from_expanded(backend, expanded).unwrap() == key);

    let public = key.encapsulation_key();
    black_box(public.encapsulate(&coins));
    black_box(public.prepare().encapsulate(&coins));
    let (valid, sent) = encapsulate::<P>(backend, public.as_bytes(), &coins).unwrap();
    black_box(small_stack::generate::<P>(&seed, &mut expanded.to_vec()).unwrap());
    let mut again = valid.clone();
    assert!(
        small_stack::encapsulate::<P>(public.as_bytes(), &coins, again.as_mut()).unwrap() == sent
    );
    (taint.public)(valid.as_ref());
    let mut forged = valid.clone();
    forged.as_mut()[0] ^= 1;
    for (ciphertext, accepted) in [(valid.as_ref(), true), (forged.as_ref(), false)] {
        let [batched, ..] = EphemeralKey::<P>::from_seeds(backend, &[seed; BATCH]);
        let mut pool = [const { None }; BATCH];
        EphemeralKey::<P>::from_seeds_in_place(pool.each_mut(), backend, &[seed; BATCH]);
        for received in [
            decapsulate::<P>(backend, expanded, ciphertext),
            small_stack::decapsulate::<P>(expanded, ciphertext),
            key.decapsulate(ciphertext),
            key.prepare().decapsulate(ciphertext),
            EphemeralKey::<P>::from_seed(backend, &seed).decapsulate(ciphertext),
            batched.decapsulate(ciphertext),
            EphemeralKey::decapsulate_in_place(&mut pool[0], ciphertext),
        ] {
            assert_eq!(received.unwrap() == sent, accepted);
        }
    }
    *key.decapsulate(valid.as_ref()).unwrap().as_bytes()
}

fn one_time<P: ParameterSet, T: Transform>(backend: Backend, taint: &Taint) {
    let seed = secret(taint);
    let key = OneTimeKey::<P, T>::from_seed(backend, &seed);
    (taint.public)(key.encapsulation_key());
    let (mut ciphertext, sent) =
        ind1cca::encapsulate::<P, T>(backend, key.encapsulation_key(), &secret(taint)).unwrap();
    (taint.public)(ciphertext.as_ref());
    assert!(key.decapsulate(ciphertext.as_ref()).unwrap() == sent);

    black_box(OneTimeKey::<P, T>::from_seeds(backend, &[seed; BATCH]));
    let mut pool = [const { None }; BATCH];
    OneTimeKey::<P, T>::from_seeds_in_place(pool.each_mut(), backend, &[seed; BATCH]);
    ciphertext.as_mut()[0] ^= 1;
    assert!(OneTimeKey::decapsulate_in_place(&mut pool[0], ciphertext.as_ref()) != Ok(sent));
}

fn secret<const LEN: usize>(taint: &Taint) -> [u8; LEN] {
    // The compiler must read the bytes back from the memory that valgrind has marked.
    let bytes = black_box(std::array::from_fn(|i| i as u8));
    (taint.secret)(&bytes);
    *black_box(&bytes)
}
