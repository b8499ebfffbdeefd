#![no_main]

use kemtls_fuzz::enrolment::{check, seeds};

libfuzzer_sys::fuzz_target!(
    init: kemtls_fuzz::sow("enrolment", seeds()),
    |input: &[u8]| kemtls_fuzz::run(check, input)
);

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    kemtls_fuzz::mutate_der(data, size, max_size, seed)
});
