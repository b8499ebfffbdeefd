//! A client with the server's key built in. It links no signature and no validation of chains.

#![no_std]
#![no_main]

extern crate alloc;

use alloc::sync::Arc;

use kem_certs::PublicKey;
use kem_suite::Algorithms;
use kemtls_core::{Standing, StoredKey};
use kemtls_firmware::board::Slot;
use kemtls_firmware::level;

static ALGORITHMS: Algorithms = Algorithms {
    groups: &[level::GROUP],
    auth_kems: &[level::KEM],
    signatures: &[],
};

#[cortex_m_rt::entry]
fn main() -> ! {
    kemtls_firmware::run(|builder| {
        ALGORITHMS.install()?;
        let key = PublicKey::from_spki(Slot::Trust.read().ok_or("there is no pin")?)?;
        Ok(builder.key_store(Arc::new(StoredKey::from_key(Standing::Pin, key))))
    })
}
