//! Heap, stack and wiping.

use sntrup_batch::{ParameterSet, Sntrup};

use crate::{every_kem, seeds};

#[test]
fn batch_memory_is_what_the_allocator_sees() {
    for &set in ParameterSet::ALL {
        let kem = Sntrup::new(set);
        // The first key also builds the tables of the invertibility test.
        kem.key_from_seed(&[0; 32]);
        for count in [0, 1, 32] {
            let seeds = seeds(count);
            let seen = allocation_counter::measure(|| drop(kem.keys_from_seeds(&seeds)));
            assert_eq!(seen.bytes_max as usize, kem.batch_memory(count.into()));
        }
    }
}

#[test]
fn everything_runs_on_the_documented_stack() {
    let work = || {
        for kem in every_kem() {
            let keys = kem.keys_from_seeds(&seeds(3));
            let key = kem.private_key_from_bytes(keys[2].as_bytes()).unwrap();
            key.check().unwrap();
            let (ciphertext, sent) = key.public_key().encapsulate(&[1; 32]);
            assert_eq!(
                key.decapsulate(&ciphertext).unwrap().as_bytes(),
                sent.as_bytes()
            );
        }
    };
    let kib = if cfg!(debug_assertions) { 256 } else { 128 };
    let thread = std::thread::Builder::new().stack_size(kib << 10);
    thread.spawn(work).unwrap().join().unwrap();
}

/// Reads this process's own freed memory through the kernel, which needs no `unsafe`.
#[cfg(target_os = "linux")]
#[test]
fn dropped_secrets_are_gone_from_memory() {
    use std::os::unix::fs::FileExt;

    let memory = std::fs::File::open("/proc/self/mem").unwrap();
    // Skips the first 16 bytes, which the allocator overwrites by itself.
    let read = |address: usize| {
        let mut bytes = [0; 16];
        memory
            .read_exact_at(&mut bytes, address as u64 + 16)
            .unwrap();
        bytes
    };

    let key = Sntrup::new(ParameterSet::Sntrup761).key_from_seed(&[12; 32]);
    let secret = Box::new(key.public_key().encapsulate(&[13; 32]).1);
    let places = [key.as_bytes(), secret.as_bytes()].map(|bytes| {
        let address = bytes.as_ptr().expose_provenance();
        assert_eq!(read(address), bytes[16..32]);
        (address, read(address))
    });
    drop((key, secret));
    for (address, before) in places {
        assert_ne!(read(address), before);
    }
}
