//! A server that looks up its credential by the client's server name and ALPN protocol.

mod support;

use std::collections::HashMap;
use std::sync::Arc;

use kem_certs::{Credential, PrivateKey};
use kemtls_core::{
    Alert, ClientConfig, CredentialChooser, HelloInfo, Identity, Refusal, ServerConfig,
};
use support::{Ca, connect};

struct Services(HashMap<(String, Vec<u8>), Identity>);

impl CredentialChooser for Services {
    fn choose(&self, hello: &HelloInfo<'_>) -> Result<Vec<Identity>, Refusal> {
        let asked = hello.server_name().zip(hello.alpn());
        let found = asked.and_then(|(name, alpn)| self.0.get(&(name.to_str().into(), alpn.into())));
        let unknown = || Refusal::new("no such service").with_alert(Alert::UNRECOGNIZED_NAME);
        Ok(vec![found.ok_or_else(unknown)?.clone()])
    }
}

fn main() -> support::Result<()> {
    let (ca, mut services) = (Ca::new()?, HashMap::new());
    let offered = [
        ("a.example", "h2", "ML-KEM-768"),
        ("a.example", "imap", "ML-KEM-1024"),
        ("b.example", "h2", "X-Wing"),
    ];
    for (name, alpn, algorithm) in offered {
        let key = PrivateKey::generate(algorithm.parse()?)?;
        let credential = Credential::new(ca.issue(key.public_key(), name)?, key)?;
        services.insert((name.into(), alpn.into()), Identity::new(&credential)?);
    }
    let server = ServerConfig::builder().credential_chooser(Arc::new(Services(services)));
    let server = server.alpn(["h2", "imap"]).build()?;

    let ask = |name, alpn: &str| {
        let client = ClientConfig::builder()
            .verifier(ca.verifier()?)
            .alpn([alpn]);
        connect(&client.build()?, name, &server)
    };
    for (name, alpn, algorithm) in offered {
        assert_eq!(
            ask(name, alpn)?.summary().server_algorithm(),
            Some(algorithm.parse()?)
        );
        println!("{alpn} at {name}: a key of type {algorithm}");
    }
    println!(
        "imap at b.example: {}",
        ask("b.example", "imap").expect_err("it is not served")
    );
    Ok(())
}
