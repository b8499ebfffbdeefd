//! Stack use, and wiping on drop.

use std::hint::black_box;

use mlkem_avx512::ind1cca::{self, Ch, OneTimeKey};
use mlkem_avx512::{
    Backend, DecapsulationKey, EphemeralKey, ParameterSet, decapsulate, encapsulate, small_stack,
};

/// The thread stacks that DESIGN.md promises are enough, in KiB.
const SINGLE_STACK: usize = if cfg!(debug_assertions) { 256 } else { 64 };
const SMALL_STACK: usize = if cfg!(debug_assertions) { 64 } else { 28 };
const IN_PLACE_STACK: usize = if cfg!(debug_assertions) { 256 } else { 128 };
const BATCH_STACK: usize = if cfg!(debug_assertions) { 512 } else { 256 };

type Operation<'a> = &'a (dyn Fn() + Sync);

/// Each operation is a function of its own, so that no two share a stack frame.
fn for_each_operation<P: ParameterSet>(backend: Backend, run: &dyn Fn(&str, usize, Operation<'_>)) {
    fn keep<T>(value: &T) {
        black_box(value);
    }
    let (seed, coins) = ([1; 64], [2; 32]);
    let key = DecapsulationKey::<P>::from_seed(backend, &seed);
    let public = key.encapsulation_key();
    let (prepared, prepared_public) = (key.prepare(), public.prepare());
    let (ciphertext, _) = public.encapsulate(&coins);
    let (ek, dk, c) = (public.as_bytes(), key.as_expanded(), ciphertext.as_ref());

    run("keygen", SINGLE_STACK, &|| {
        keep(&DecapsulationKey::<P>::from_seed(backend, &seed))
    });
    run("load", SINGLE_STACK, &|| {
        keep(&DecapsulationKey::<P>::from_expanded(backend, dk))
    });
    run("prepare", SINGLE_STACK, &|| keep(&key.prepare()));
    run("encaps", SINGLE_STACK, &|| {
        keep(&encapsulate::<P>(backend, ek, &coins))
    });
    run("encaps-prepared", SINGLE_STACK, &|| {
        keep(&prepared_public.encapsulate(&coins))
    });
    run("decaps", SINGLE_STACK, &|| {
        keep(&decapsulate::<P>(backend, dk, c))
    });
    run("decaps-prepared", SINGLE_STACK, &|| {
        keep(&prepared.decapsulate(c))
    });
    run("ephemeral", SINGLE_STACK, &|| {
        keep(&EphemeralKey::<P>::from_seed(backend, &seed).decapsulate(c))
    });
    run("one-time", SINGLE_STACK, &|| {
        let key = OneTimeKey::<P, Ch>::from_seed(backend, &coins);
        let (ciphertext, sent) =
            ind1cca::encapsulate::<P, Ch>(backend, key.encapsulation_key(), &seed).unwrap();
        assert_eq!(key.decapsulate(ciphertext.as_ref()), Ok(sent));
    });
    run("small stack", SMALL_STACK, &|| {
        let (mut dk, mut c) = (dk.to_vec(), c.to_vec());
        keep(&small_stack::generate::<P>(&seed, &mut dk));
        keep(&small_stack::encapsulate::<P>(ek, &coins, &mut c));
        keep(&small_stack::decapsulate::<P>(&dk, &c));
    });
    run("batch", BATCH_STACK, &|| {
        keep(&DecapsulationKey::<P>::from_seeds(backend, &[seed; 8]))
    });
    run("ephemeral batch", BATCH_STACK, &|| {
        keep(&EphemeralKey::<P>::from_seeds(backend, &[seed; 8]))
    });
    run("one-time batch", BATCH_STACK, &|| {
        keep(&OneTimeKey::<P, Ch>::from_seeds(backend, &[coins; 8]))
    });
    run("ephemeral batch in place", IN_PLACE_STACK, &|| {
        in_boxes(|slots| EphemeralKey::<P>::from_seeds_in_place(slots, backend, &[seed; 8]))
    });
    run("one-time batch in place", IN_PLACE_STACK, &|| {
        in_boxes(|slots| OneTimeKey::<P, Ch>::from_seeds_in_place(slots, backend, &[coins; 8]))
    });
}

fn in_boxes<K>(fill: impl FnOnce([&mut Option<K>; 8])) {
    let mut slots: [_; 8] = std::array::from_fn(|_| Box::new(None));
    fill(slots.each_mut().map(|slot| &mut **slot));
    black_box(&slots);
}

fn on_thread<T: Send>(name: &str, kib: usize, work: impl FnOnce() -> T + Send) -> T {
    let thread = std::thread::Builder::new()
        .name(name.to_owned())
        .stack_size(kib * 1024);
    std::thread::scope(|scope| thread.spawn_scoped(scope, work).unwrap().join().unwrap())
}

/// An overflow aborts the test run with the name of the operation.
#[test]
fn every_operation_runs_on_a_thread_with_the_documented_stack() {
    everywhere!(for_each_operation, &|name, kib, operation| on_thread(
        name, kib, operation
    ));
}

/// Linux lets a process read its own memory as a file, which needs no `unsafe`.
#[cfg(target_os = "linux")]
mod inspected {
    use std::fs::File;
    use std::os::unix::fs::FileExt;

    use mlkem_avx512::MlKem768;

    use super::*;

    fn read(address: usize, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        File::open("/proc/self/mem")
            .unwrap()
            .read_exact_at(&mut bytes, address as u64)
            .unwrap();
        bytes
    }

    /// With `--nocapture` this prints the table of DESIGN.md.
    #[test]
    fn stack_use_leaves_room_for_the_caller() {
        const PAINT: u8 = 0xA5;
        const PAINTED: usize = 2 * BATCH_STACK * 1024;
        #[inline(never)]
        fn paint() -> usize {
            black_box(&[black_box(PAINT); PAINTED]).as_ptr().addr()
        }
        fn check<P: ParameterSet>(backend: Backend) {
            for_each_operation::<P>(backend, &|name, kib, operation| {
                let stack = on_thread(name, 8 * BATCH_STACK, || {
                    let bottom = paint();
                    operation();
                    read(bottom, PAINTED)
                });
                let untouched = stack
                    .chunks(1024)
                    .take_while(|kib| **kib == [PAINT; 1024])
                    .count();
                let used = PAINTED / 1024 - untouched;
                println!("{} {backend} {name}: {used} KiB", P::NAME);
                assert!((4..=kib - 16).contains(&used), "{name} uses {used} KiB");
            });
        }
        everywhere!(check);
    }

    /// How many non-zero bytes become zero when `value` is dropped where it lies, and what is left.
    fn dropped<T>(value: T) -> (usize, Vec<u8>) {
        let mut holder = vec![value];
        let address = black_box(holder.as_ptr()).addr();
        let before = read(address, size_of::<T>());
        holder.clear();
        let after = read(address, size_of::<T>());
        (
            before
                .iter()
                .zip(&after)
                .filter(|(before, after)| **before != 0 && **after == 0)
                .count(),
            after,
        )
    }

    #[test]
    fn secrets_are_wiped_on_drop() {
        let (backend, seed) = (Backend::detect(), [0x5A; 64]);
        let key = DecapsulationKey::<MlKem768>::from_seed(backend, &seed);
        assert_eq!(dropped(key.decapsulate(&[0; 1088]).unwrap()).1, [0; 32]);
        // ŝ is 1536 bytes, of which about 1470 are not zero.
        for (wiped, left) in [
            dropped(key.prepare()),
            dropped(EphemeralKey::<MlKem768>::from_seed(backend, &seed)),
            dropped(OneTimeKey::<MlKem768, Ch>::from_seed(backend, &[0x5A; 32])),
            dropped(key),
        ] {
            assert!(wiped > 1400, "only {wiped} bytes were wiped");
            assert!(
                !left.windows(32).any(|window| window == &seed[32..]),
                "z is left"
            );
        }
    }
}
