#![no_main]

use kemtls_fuzz::records::{check, seeds};

libfuzzer_sys::fuzz_target!(
    init: kemtls_fuzz::sow("records", seeds()),
    |input: &[u8]| kemtls_fuzz::run(check, input)
);
