//! Runs each target on its seeds, without libFuzzer.

use kemtls_fuzz::*;

macro_rules! replay {
    ($($target:ident),*) => {$(
        let seeds = $target::seeds();
        assert!(!seeds.is_empty());
        println!("{}: {} seeds", stringify!($target), seeds.len());
        seeds.iter().for_each(|seed| run($target::check, seed));
    )*};
}

/// One test, since `run` watches the heap of the whole process.
#[test]
fn every_seed_passes_its_target() {
    replay!(records, messages, client, server);
    replay!(key_files, cache, tickets, possession, proxy_header);
    replay!(key_proof, xmss, enrolment, quic);
}
