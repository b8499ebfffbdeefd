//! A client that validates the server's chain under one root.

#![no_std]
#![no_main]

use kem_certs::Verifier;
use kem_suite::Algorithms;
use kemtls_firmware::board::Slot;
use kemtls_firmware::level;

static ALGORITHMS: Algorithms = Algorithms {
    groups: &[level::GROUP],
    auth_kems: &[level::KEM],
    signatures: &[level::SIGNATURE],
};

#[cortex_m_rt::entry]
fn main() -> ! {
    kemtls_firmware::run(|builder| {
        ALGORITHMS.install()?;
        let root = Slot::Trust.read().ok_or("there is no root")?;
        Ok(builder.verifier(Verifier::builder().roots([root.into()]).build()?))
    })
}
