#![no_main]

use kemtls_fuzz::client::{check, seeds};

libfuzzer_sys::fuzz_target!(
    init: kemtls_fuzz::sow("client", seeds()),
    |input: &[u8]| kemtls_fuzz::run(check, input)
);
