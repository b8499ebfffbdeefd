//! One handshake message: its type, then its body.

use kemtls_core::Fault;
use kemtls_core::fuzzing::check_message;

use crate::{assert_printable, endpoint};

pub fn seeds() -> Vec<Vec<u8>> {
    let messages = endpoint::genuine_messages();
    let mut seeds: Vec<_> = messages
        .map(|bytes| [&bytes[..1], &bytes[4..]].concat())
        .collect();
    seeds.sort_by_key(|seed| (seed[0], seed.len()));
    seeds.dedup_by_key(|seed| (seed[0], seed.len()));
    seeds
}

pub fn check(input: &[u8]) {
    if let [code, body @ ..] = input
        && let Err(error) = check_message(*code, body)
    {
        assert!(error.fault() == Fault::Peer && error.alert().is_some());
        assert_printable(error);
    }
}
