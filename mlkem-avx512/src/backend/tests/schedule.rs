//! Counts the scheduler's steps: how many vector permutations an operation runs one after another.

use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::backend::kernels::Implementation;
use crate::backend::portable::Portable;
use crate::backend::{Backend, Kernels, Sponge, UNIFORM_ROOM};
use crate::ind1cca::{self, OneTimeKey, Rh};
use crate::params::{Bits, POLY_LEN};
use crate::poly::{NttPoly, Poly};
use crate::{
    DecapsulationKey, EphemeralKey, MlKem512, MlKem768, MlKem1024, ParameterSet, decapsulate,
    encapsulate,
};

/// The steps of: keygen, encaps, encaps-prepared, decaps, decaps-prepared, a batch of 8 keys, an
/// ephemeral key's keygen and decaps, and RH's keygen, encaps and decaps.
type Steps = [usize; 10];

#[test]
fn with_8_lanes_an_operation_costs_its_longest_chain() {
    assert_eq!(
        [
            steps::<MlKem512>(8),
            steps::<MlKem768>(8),
            steps::<MlKem1024>(8)
        ],
        [
            [10, 9, 3, 6, 6, 29, 13, 4, 9, 6],
            [13, 11, 2, 9, 9, 44, 16, 7, 15, 9],
            [16, 15, 3, 12, 12, 70, 22, 9, 20, 12]
        ]
    );
}

#[test]
fn with_4_lanes_few_are_idle() {
    assert_eq!(steps::<MlKem768>(4), [15, 12, 3, 14, 9, 87, 20, 10, 18, 9]);
}

#[test]
fn with_1_lane_no_permutation_is_wasted() {
    assert_eq!(
        steps::<MlKem768>(1),
        [43, 44, 8, 53, 17, 8 * 43, 60, 34, 43, 9]
    );
}

/// About one matrix entry in 120 needs a fourth block, so this takes the least over some seeds.
fn steps<P: ParameterSet>(lanes: usize) -> Steps {
    let least = |a: Steps, b: Steps| core::array::from_fn(|i| a[i].min(b[i]));
    (0..6)
        .map(|seed| steps_with_seed::<P>(lanes, seed))
        .reduce(least)
        .unwrap()
}

fn steps_with_seed<P: ParameterSet>(lanes: usize, seed: u8) -> Steps {
    let counter: &'static Counter = Box::leak(Box::new(Counter {
        lanes,
        steps: AtomicUsize::new(0),
    }));
    let backend = Backend {
        name: "counter",
        kernels: Kernels(counter),
    };
    let (seed, coins) = ([seed; 64], [seed; 32]);
    let key = DecapsulationKey::<P>::from_seed(backend, &seed);
    assert_eq!(key, DecapsulationKey::from_seed(Backend::portable(), &seed));
    let (public, prepared) = (key.encapsulation_key(), key.prepare());
    let prepared_public = public.prepare();
    let (ciphertext, secret) = public.encapsulate(&coins);
    let ciphertext = ciphertext.as_ref();
    let one_time = OneTimeKey::<P, Rh>::from_seed(backend, &coins);
    [
        counter.during(|| DecapsulationKey::<P>::from_seed(backend, &seed)),
        counter.during(|| encapsulate::<P>(backend, public.as_bytes(), &coins).unwrap()),
        counter.during(|| prepared_public.encapsulate(&coins)),
        counter.during(|| {
            assert_eq!(
                decapsulate::<P>(backend, key.as_expanded(), ciphertext).unwrap(),
                secret
            )
        }),
        counter.during(|| prepared.decapsulate(ciphertext).unwrap()),
        counter.during(|| DecapsulationKey::<P>::from_seeds(backend, &[seed; 8])),
        counter.during(|| {
            EphemeralKey::<P>::from_seed(backend, &seed)
                .decapsulate(ciphertext)
                .unwrap()
        }),
        counter.during(|| OneTimeKey::<P, Rh>::from_seed(backend, &coins)),
        counter
            .during(|| ind1cca::encapsulate::<P, Rh>(backend, public.as_bytes(), &seed).unwrap()),
        counter.during(|| one_time.decapsulate(ciphertext).unwrap()),
    ]
}

/// The portable kernels, claiming any number of lanes.
struct Counter {
    lanes: usize,
    steps: AtomicUsize,
}

impl Counter {
    fn during<T>(&self, operation: impl FnOnce() -> T) -> usize {
        self.steps.store(0, Relaxed);
        operation();
        self.steps.load(Relaxed)
    }
}

macro_rules! as_portable {
    ($($kernel:ident($($argument:ident: $type:ty),*) $(-> $output:ty)?;)*) => {$(
        fn $kernel(&self, $($argument: $type),*) $(-> $output)? {
            Portable.$kernel($($argument),*)
        }
    )*};
}

impl Implementation for Counter {
    fn lanes(&self) -> usize {
        self.lanes
    }

    fn permute(&self, states: &mut [Option<&mut Sponge>]) {
        self.steps.fetch_add(1, Relaxed);
        Portable.permute(states);
    }

    as_portable! {
        sample_uniform(block: &Sponge, out: &mut [i16; UNIFORM_ROOM]) -> usize;
        sample_cbd2(bytes: &[u8; 128], out: &mut Poly);
        sample_cbd3(bytes: &[u8; 192], out: &mut Poly);
        ntt(f: &Poly, out: &mut NttPoly);
        add_inverse_ntt(f: &NttPoly, sum: &mut Poly);
        multiply(matrix: &[NttPoly], vector: &[NttPoly], out: &mut [NttPoly]);
        reduce(f: &mut NttPoly);
        encode(f: &NttPoly, out: &mut [u8; POLY_LEN]);
        decode(bytes: &[u8; POLY_LEN], out: &mut NttPoly) -> bool;
        compress(d: Bits, f: &Poly, out: &mut [u8]);
        decompress(d: Bits, bytes: &[u8], out: &mut Poly);
    }
}
