//! Unmodified rustls, set up like [ours](super::ours): the same chain, group and cipher suite.

use std::io::{ErrorKind, Read, Write};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use kem_certs::Credential;
use kem_certs::pki_types::{PrivateKeyDer, PrivatePkcs8KeyDer, ServerName};
use kem_suite::{Group, SignatureAlgorithm};
use kemtls_core::Side;
use quinn_proto::crypto::rustls::{QuicClientConfig, QuicServerConfig};
use rustls::client::Resumption;
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use rustls::version::TLS13;
use rustls::{
    ClientConfig, ClientConnection, Connection, HandshakeKind, RootCertStore, ServerConfig,
    ServerConnection,
};

use super::endpoint::{Endpoint, Stack};
use super::name::Name;
use super::pki::{Material, Pki};
use super::quic::{ALPN, Handshake, QuicStack};
use super::scenario::{Mode, Scenario};

/// rustls's aws-lc-rs provider, if it has the scenario's algorithms.
pub(crate) fn default_provider(scenario: &Scenario) -> Option<CryptoProvider> {
    let code = scenario.group.parse::<Group>().ok()?.code();
    let mut groups = aws_lc_rs::ALL_KX_GROUPS.iter();
    let group = groups.find(|group| u16::from(group.name()) == code)?;
    let provider = CryptoProvider {
        kx_groups: vec![*group],
        ..aws_lc_rs::default_provider()
    };
    narrowed(provider, scenario)
}

/// kem-suite's provider, if it has the scenario's algorithms and differs from the default there.
pub(crate) fn kem_suite_provider(scenario: &Scenario) -> Option<CryptoProvider> {
    let group = scenario.group.parse::<Group>().ok()?;
    let provider = kem_suite::rustls::provider_with_groups([group]);
    narrowed(provider, scenario).filter(|_| group.is_post_quantum())
}

fn narrowed(mut provider: CryptoProvider, scenario: &Scenario) -> Option<CryptoProvider> {
    let known = provider
        .signature_verification_algorithms
        .supported_schemes();
    let is_known = |name: Name| {
        name.parse().is_ok_and(|algorithm: SignatureAlgorithm| {
            let mut schemes = algorithm.handshake_schemes().iter();
            schemes.any(|&scheme| known.contains(&scheme.into()))
        })
    };
    provider.cipher_suites = vec![aws_lc_rs::cipher_suite::TLS13_AES_128_GCM_SHA256];
    let runs = scenario.algorithms().skip(1).all(is_known) && !scenario.modelled && !scenario.retry;
    (runs && scenario.mode == Mode::Tls13).then_some(provider)
}

pub(crate) struct Stock {
    asked: Asked,
    server_name: ServerName<'static>,
    client: Arc<ClientConfig>,
    server: Arc<ServerConfig>,
}

#[derive(Clone, Copy)]
struct Asked {
    group: Group,
    mutual: bool,
}

impl Stock {
    pub(crate) fn new(
        scenario: &Scenario,
        provider: CryptoProvider,
        pki: &mut Pki,
    ) -> Result<Self> {
        let provider = Arc::new(provider);
        let [truth, belief] = pki.material(scenario)?;
        Ok(Self {
            asked: Asked {
                group: scenario.group.parse()?,
                mutual: scenario.mutual,
            },
            server_name: truth.server_name.clone(),
            client: Arc::new(client_config(&provider, &belief)?),
            server: Arc::new(server_config(&provider, &truth)?),
        })
    }
}

fn roots(material: &Material) -> Result<Arc<RootCertStore>> {
    let mut roots = RootCertStore::empty();
    for anchor in &material.anchors {
        roots.add(anchor.clone())?;
    }
    Ok(Arc::new(roots))
}

fn key(credential: &Credential) -> PrivateKeyDer<'static> {
    PrivatePkcs8KeyDer::from(credential.key().pkcs8().to_vec()).into()
}

fn client_config(provider: &Arc<CryptoProvider>, material: &Material) -> Result<ClientConfig> {
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_protocol_versions(&[&TLS13])?
        .with_root_certificates(roots(material)?);
    let mut config = match &material.client {
        Some(own) => builder.with_client_auth_cert(own.chain().to_vec(), key(own))?,
        None => builder.with_no_client_auth(),
    };
    config.resumption = Resumption::disabled();
    Ok(config)
}

fn server_config(provider: &Arc<CryptoProvider>, material: &Material) -> Result<ServerConfig> {
    let clients = match material.client {
        Some(_) => WebPkiClientVerifier::builder_with_provider(roots(material)?, provider.clone())
            .build()?,
        None => WebPkiClientVerifier::no_client_auth(),
    };
    let own = material.server.as_ref().context("there is no chain")?;
    let mut config = ServerConfig::builder_with_provider(provider.clone())
        .with_protocol_versions(&[&TLS13])?
        .with_client_cert_verifier(clients)
        .with_single_cert(own.chain().to_vec(), key(own))?;
    config.send_tls13_tickets = 0;
    config.session_storage = Arc::new(NoServerSessionStorage {});
    Ok(config)
}

impl Stack for Stock {
    fn start(&self, side: Side) -> Result<Box<dyn Endpoint>> {
        let connection = match side {
            Side::Client => {
                ClientConnection::new(self.client.clone(), self.server_name.clone())?.into()
            }
            Side::Server => ServerConnection::new(self.server.clone())?.into(),
        };
        Ok(Box::new(End(connection, self.asked)))
    }
}

impl QuicStack for Stock {
    fn server_name(&self) -> String {
        self.server_name.to_str().into_owned()
    }

    fn client(&self) -> Result<(quinn_proto::ClientConfig, Box<dyn Handshake>)> {
        let mut config = ClientConfig::clone(&self.client);
        config.alpn_protocols = vec![ALPN.into()];
        let crypto = Arc::new(QuicClientConfig::try_from(config)?);
        Ok((quinn_proto::ClientConfig::new(crypto), Box::new(InQuic)))
    }

    fn server(&self) -> Result<(quinn_proto::ServerConfig, Box<dyn Handshake>)> {
        let mut config = ServerConfig::clone(&self.server);
        config.alpn_protocols = vec![ALPN.into()];
        let crypto = Arc::new(QuicServerConfig::try_from(config)?);
        Ok((
            quinn_proto::ServerConfig::with_crypto(crypto),
            Box::new(InQuic),
        ))
    }
}

/// quinn hides the rest of rustls's state, but the configurations allow only one kind of handshake.
struct InQuic;

impl Handshake for InQuic {
    fn can_write(&self, connection: &quinn_proto::Connection) -> bool {
        self.is_confirmed(connection)
    }

    fn is_confirmed(&self, connection: &quinn_proto::Connection) -> bool {
        !connection.is_handshaking()
    }

    fn check_outcome(&self, connection: &quinn_proto::Connection) -> Result<()> {
        ensure!(
            self.is_confirmed(connection),
            "the handshake did not complete"
        );
        Ok(())
    }
}

struct End(Connection, Asked);

impl Endpoint for End {
    fn receive(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() && self.0.read_tls(&mut bytes)? > 0 {
            self.0.process_new_packets()?;
        }
        Ok(())
    }

    fn send_into(&mut self, wire: &mut Vec<u8>) -> Result<()> {
        while self.0.wants_write() {
            self.0.write_tls(wire)?;
        }
        Ok(())
    }

    fn write(&mut self, data: &[u8]) -> Result<()> {
        Ok(self.0.writer().write_all(data)?)
    }

    fn read(&mut self, buffer: &mut [u8]) -> Result<usize> {
        match self.0.reader().read(buffer) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(0),
            result => Ok(result?),
        }
    }

    fn can_write(&self) -> bool {
        self.is_confirmed()
    }

    fn is_confirmed(&self) -> bool {
        !self.0.is_handshaking()
    }

    fn check_outcome(&self) -> Result<()> {
        let Self(connection, asked) = self;
        ensure!(self.is_confirmed(), "the handshake did not complete");
        let kind = connection.handshake_kind();
        let group = connection.negotiated_key_exchange_group();
        let group = group.map(|group| group.name());
        let peer_has_chain = asked.mutual || matches!(connection, Connection::Client(_));
        ensure!(
            kind == Some(HandshakeKind::Full)
                && group == Some(asked.group.code().into())
                && connection.peer_certificates().is_some() == peer_has_chain,
            "the handshake is not the one asked for: {kind:?} with {group:?}"
        );
        Ok(())
    }
}
