#![no_main]

use kemtls_fuzz::messages::{check, seeds};

libfuzzer_sys::fuzz_target!(
    init: kemtls_fuzz::sow("messages", seeds()),
    |input: &[u8]| kemtls_fuzz::run(check, input)
);
