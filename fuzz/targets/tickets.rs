#![no_main]

use kemtls_fuzz::tickets::{check, seeds};

libfuzzer_sys::fuzz_target!(
    init: kemtls_fuzz::sow("tickets", seeds()),
    |input: &[u8]| kemtls_fuzz::run(check, input)
);
