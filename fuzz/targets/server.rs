#![no_main]

use kemtls_fuzz::server::{check, seeds};

libfuzzer_sys::fuzz_target!(
    init: kemtls_fuzz::sow("server", seeds()),
    |input: &[u8]| kemtls_fuzz::run(check, input)
);
