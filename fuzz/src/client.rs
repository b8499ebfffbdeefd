//! The client's state machine, past the encryption.

use kemtls_core::Side;

use crate::endpoint;

pub fn seeds() -> Vec<Vec<u8>> {
    endpoint::seeds(Side::Client)
}

pub fn check(input: &[u8]) {
    endpoint::check(Side::Client, input);
}
