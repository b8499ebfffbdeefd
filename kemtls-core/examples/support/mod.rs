//! What the examples share: a CA, and a handshake in memory.

use std::time::SystemTime;

use kem_certs::pki_types::CertificateDer;
use kem_certs::{Authority, CaParams, LeafParams, PublicKey, Purpose, Verifier};
use kemtls_core::{ClientConfig, Connection, ConnectionOptions, ServerConfig};

pub(crate) type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

pub(crate) struct Ca(Authority);

impl Ca {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self(Authority::root(
            "ML-DSA-65".parse()?,
            &CaParams::new("Example CA"),
        )?))
    }

    pub(crate) fn issue(
        &self,
        key: &PublicKey,
        name: &str,
    ) -> Result<Vec<CertificateDer<'static>>> {
        let params = LeafParams::new(Purpose::Server, [name.parse()?]);
        Ok(vec![self.0.issue(key, &params)?])
    }

    pub(crate) fn verifier(&self) -> Result<Verifier> {
        Ok(Verifier::builder()
            .roots([self.0.certificate().clone()])
            .build()?)
    }
}

/// Returns the client once it is confirmed, or else the error of the side that failed first.
pub(crate) fn connect(
    client: &ClientConfig,
    name: &'static str,
    server: &ServerConfig,
) -> Result<Connection> {
    let now = SystemTime::now();
    let mut client = Connection::client(client, name.try_into()?, ConnectionOptions::new(), now)?;
    let mut server = Connection::server(server, ConnectionOptions::new());
    while !client.is_confirmed() {
        server.receive(client.output(), now)?;
        client.consume_output(client.output().len());
        client.receive(server.output(), now)?;
        server.consume_output(server.output().len());
    }
    Ok(client)
}
