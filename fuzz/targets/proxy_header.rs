#![no_main]

use kemtls_fuzz::proxy_header::{check, seeds};

libfuzzer_sys::fuzz_target!(
    init: kemtls_fuzz::sow("proxy_header", seeds()),
    |input: &[u8]| kemtls_fuzz::run(check, input)
);
