#![no_main]

use kemtls_fuzz::key_proof::{check, seeds};

libfuzzer_sys::fuzz_target!(
    init: kemtls_fuzz::sow("key_proof", seeds()),
    |input: &[u8]| kemtls_fuzz::run(check, input)
);
