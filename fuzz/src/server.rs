//! The server's state machine, past the encryption.

use kemtls_core::Side;

use crate::endpoint;

pub fn seeds() -> Vec<Vec<u8>> {
    endpoint::seeds(Side::Server)
}

pub fn check(input: &[u8]) {
    endpoint::check(Side::Server, input);
}
