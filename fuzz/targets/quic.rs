#![no_main]

use kemtls_fuzz::quic::{check, seeds};

libfuzzer_sys::fuzz_target!(
    init: kemtls_fuzz::sow("quic", seeds()),
    |input: &[u8]| kemtls_fuzz::run(check, input)
);
