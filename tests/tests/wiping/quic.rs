//! The secrets and keys that QUIC adds. The stages before them are those of TCP.

use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};

use kemtls_core::{ClientConfigBuilder, KeyLog, Mode, ServerConfigBuilder, SessionCache};
use kemtls_quic::quinn::Endpoint;
use kemtls_quic::{Acceptor, Connector, Status};

use crate::{KEM_SECRET, Secrets, expand, watched};

#[derive(Default)]
struct Logged(Mutex<Vec<(String, Vec<u8>)>>);

impl KeyLog for Logged {
    fn log(&self, label: &str, _: &[u8; 32], secret: &[u8]) {
        self.0.lock().unwrap().push((label.into(), secret.into()));
    }
}

/// Connects twice, so that the second can resume or offer 0-RTT, and returns the secrets of both.
pub(crate) fn run(
    mode: Mode,
    client: &ClientConfigBuilder,
    server: &ServerConfigBuilder,
) -> Secrets {
    let logged = Arc::new(Logged::default());
    let mut client = client.clone().alpn(["test"]).key_log(logged.clone());
    if mode == Mode::Resumed {
        client = client.sessions(Arc::new(SessionCache::default()));
    }
    let connector = Connector::new(client.build().unwrap()).unwrap();
    let acceptor = Acceptor::new(server.clone().alpn(["test"]).build().unwrap()).unwrap();
    let found = watched(move || {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_all().build().unwrap();
        runtime.block_on(connect_twice(connector.early_data(true), acceptor))
    });
    assert_eq!(found, Some(mode));

    let mut secrets = Secrets::from([("KEM secret".into(), KEM_SECRET.into())]);
    for (index, (label, secret)) in logged.0.lock().unwrap().iter().enumerate() {
        let mut secret = secret.clone();
        // As many as can happen, and one that quinn derives ahead.
        for update in 0..5 {
            let name = format!("{label} (line {index}, update {update})");
            for (part, len) in [("quic key", 16), ("quic iv", 12), ("quic hp", 16)] {
                secrets.insert(format!("{part} of {name}"), expand(&secret, part, b"", len));
            }
            let next = expand(&secret, "quic ku", b"", 32);
            secrets.insert(name, std::mem::replace(&mut secret, next));
        }
    }
    secrets
}

async fn connect_twice(connector: Connector, acceptor: Acceptor) -> Option<Mode> {
    let any_port = (Ipv4Addr::LOCALHOST, 0).into();
    let client = Endpoint::client(any_port).unwrap();
    let server = Endpoint::server(acceptor.server_config(), any_port).unwrap();
    let (address, mut mode) = (server.local_addr().unwrap(), None);
    for _ in 0..2 {
        let dialling = connector.connect(&client, address, "localhost".try_into().unwrap());
        let accepting = async { acceptor.accept(server.accept().await.unwrap()).await };
        let (dialled, accepted) = tokio::join!(dialling, accepting);
        let (dialled, accepted) = (dialled.unwrap(), accepted.unwrap());
        // Each round trip lets the tickets, and the update before it, arrive.
        for _ in 0..3 {
            accepted.open_uni().await.unwrap().finish().unwrap();
            dialled.accept_uni().await.unwrap();
            dialled.force_key_update();
            dialled.open_uni().await.unwrap().finish().unwrap();
            accepted.accept_uni().await.unwrap();
        }
        mode = Status::of(&dialled).unwrap().summary().mode();
    }
    mode
}
