//! A client that judges servers itself: on top of the CA's word, it trusts on first use.

mod support;

use std::sync::{Arc, OnceLock};

use kem_certs::pki_types::{CertificateDer, ServerName, UnixTime};
use kem_certs::{Credential, PrivateKey, Verifier};
use kemtls_core::{ChainVerifier, ClientConfig, Refusal, ServerConfig};
use support::{Ca, connect};

struct SameKeyAsBefore {
    roots: Verifier,
    first_key: OnceLock<[u8; 32]>,
}

impl ChainVerifier for SameKeyAsBefore {
    fn verify_server(
        &self,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        now: UnixTime,
    ) -> Result<(), Refusal> {
        let key = self
            .roots
            .verify_server(chain, name, now)?
            .public_key()
            .fingerprint();
        if *self.first_key.get_or_init(|| key) != key {
            return Err(Refusal::new("its key has changed"));
        }
        Ok(())
    }
}

fn main() -> support::Result<()> {
    let ca = Ca::new()?;
    let new_server = || -> support::Result<ServerConfig> {
        let key = PrivateKey::generate("ML-KEM-768".parse()?)?;
        let credential = Credential::new(ca.issue(key.public_key(), "db.example")?, key)?;
        Ok(ServerConfig::builder().credential(credential).build()?)
    };
    let verifier = SameKeyAsBefore {
        roots: ca.verifier()?,
        first_key: OnceLock::new(),
    };
    let client = ClientConfig::builder()
        .chain_verifier(Arc::new(verifier))
        .build()?;

    let first = connect(&client, "db.example", &new_server()?)?;
    println!("first server: {:?}", first.peer());
    let error = connect(&client, "db.example", &new_server()?).expect_err("it has another key");
    println!("second server: {error}");
    Ok(())
}
