#![no_main]

use kemtls_fuzz::cache::{check, seeds};

libfuzzer_sys::fuzz_target!(
    init: kemtls_fuzz::sow("cache", seeds()),
    |input: &[u8]| kemtls_fuzz::run(check, input)
);
