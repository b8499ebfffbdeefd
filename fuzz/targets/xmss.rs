#![no_main]

use kemtls_fuzz::xmss::{check, seeds};

libfuzzer_sys::fuzz_target!(
    init: kemtls_fuzz::sow("xmss", seeds()),
    |input: &[u8]| kemtls_fuzz::run(check, input)
);
