//! `Handshake`, over loopback.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use kemtls_core::{Alert, ClientConfig, ConnectionOptions, Misuse, Mode, PeerIdentity};
use kemtls_pdk::KnownKeys;
use kemtls_quic::{Acceptor, Connector, Error, Handshake, Reply, Status};
use quinn::{ConnectionError, Endpoint, RecvStream, SendStream};

use crate::cases::*;
use crate::sim::{CLIENT, REQUEST, Sim};
use crate::tamper::{Passage, Space, tampered};

const LOOPBACK: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 0);
/// Longer than a loaded machine takes, and shorter than quinn's idle timeout.
const TIMEOUT: Duration = Duration::from_secs(25);

struct Link {
    client: Endpoint,
    server: Endpoint,
    /// Keeps the client's first port taken.
    _socket: UdpSocket,
}

impl Link {
    fn new(config: quinn::ServerConfig) -> Self {
        let (client, socket) = (
            Endpoint::client(LOOPBACK).unwrap(),
            UdpSocket::bind(LOOPBACK).unwrap(),
        );
        client.rebind(socket.try_clone().unwrap()).unwrap();
        Self {
            client,
            _socket: socket,
            server: Endpoint::server(config, LOOPBACK).unwrap(),
        }
    }

    fn try_start(
        &self,
        connector: &Connector,
        options: ConnectionOptions,
    ) -> Result<Handshake, Error> {
        let (address, name) = (
            self.server.local_addr().unwrap(),
            "localhost".try_into().unwrap(),
        );
        (connector.clone().timeout(TIMEOUT)).start(&self.client, address, name, options)
    }

    fn start(&self, connector: &Connector) -> Handshake {
        self.try_start(connector, ConnectionOptions::new()).unwrap()
    }

    async fn accept_from_a_client_that_goes_deaf(&self) -> quinn::Incoming {
        let incoming = self.server.accept().await.unwrap();
        // An endpoint still reads the socket before its last.
        for _ in 0..2 {
            self.client
                .rebind(UdpSocket::bind(LOOPBACK).unwrap())
                .unwrap();
        }
        incoming
    }

    async fn accept(&self, acceptor: &Acceptor) -> Handshake {
        let incoming = self.server.accept().await.unwrap();
        (acceptor.clone().timeout(TIMEOUT)).start(incoming, ConnectionOptions::new())
    }
}

/// Its server sends no `Finished`, and is otherwise sound.
fn withholding() -> Link {
    let edit =
        |passage, bytes: &mut Vec<u8>| bytes.retain(|_| passage != Passage::Sent(Space::OneRtt));
    Link::new(tampered(acceptor(server()).server_config(), Arc::new(edit)))
}

async fn pass_the_deadline() {
    tokio::time::pause();
    tokio::time::advance(TIMEOUT).await;
    tokio::time::resume();
}

async fn ask((mut request, reply): (SendStream, Reply)) -> Reply {
    request.write_all(REQUEST).await.unwrap();
    request.finish().unwrap();
    reply
}

async fn echo((mut response, mut request): (SendStream, RecvStream)) -> SendStream {
    response
        .write_all(&request.read_to_end(100).await.unwrap())
        .await
        .unwrap();
    response.finish().unwrap();
    response
}

async fn read(reply: Reply) -> Result<Vec<u8>, Error> {
    Ok(reply.confirmed().await?.read_to_end(100).await.unwrap())
}

#[tokio::test]
async fn each_mode_gives_a_confirmed_connection() {
    for case in Case::all() {
        let (connector, acceptor) = case.ends();
        let link = Link::new(acceptor.server_config());
        let client = link.start(&connector);
        let server = link.accept(&acceptor).await;
        let reply = ask(client.open_bi().await.unwrap()).await;
        let connection = server.confirmed().await.unwrap();
        echo(connection.accept_bi().await.unwrap()).await;
        assert_eq!(read(reply).await.unwrap(), REQUEST);
        let status = Status::of(&connection).unwrap();
        assert_eq!(status.summary().mode(), Some(case.mode), "{}", case.name);
        let identity = connection
            .peer_identity()
            .map(|any| any.is::<PeerIdentity>());
        assert_eq!(identity, case.identity.map(|_| true));
    }
}

#[tokio::test]
async fn a_finished_that_never_comes_ends_at_the_deadline_with_nothing_read() {
    let link = withholding();
    let client = link.start(&connector(client()));
    let (stream, server) = tokio::join!(client.open_bi(), async {
        link.server.accept().await.unwrap().await.unwrap()
    });
    let reply = tokio::spawn(read(ask(stream.unwrap()).await));
    let response = echo(server.accept_bi().await.unwrap()).await;
    assert_eq!(
        response.stopped().await,
        Ok(None),
        "the client has the response"
    );
    assert!(!reply.is_finished());
    pass_the_deadline().await;
    assert_eq!(reply.await.unwrap(), Err(Error::TimedOut));
    assert_eq!(client.confirmed().await.unwrap_err(), Error::TimedOut);
    assert!(client.status().peer().is_none() && !client.status().can_write());
    assert!(matches!(
        server.closed().await,
        ConnectionError::ApplicationClosed(_)
    ));
}

#[tokio::test]
async fn the_deadline_holds_though_nobody_waits_for_it() {
    let link = withholding();
    let client = link.start(&connector(client()));
    let _server = link.server.accept().await.unwrap().await.unwrap();
    let connection = client.unconfirmed().await.unwrap();
    drop(client);
    pass_the_deadline().await;
    assert_eq!(connection.closed().await, ConnectionError::LocallyClosed);
}

#[tokio::test]
async fn a_client_whose_stored_key_is_declined_gets_no_stream_before_confirmation() {
    let (link, connector) = (withholding(), Case::named("key declined").ends().0);
    let client = link.start(&connector);
    let early = ask(client.open_early().await.unwrap()).await;
    let server = link.server.accept().await.unwrap().await.unwrap();
    let attempts = tokio::spawn(async move {
        let (stream, early, connection) =
            tokio::join!(client.open_bi(), client.open_early(), client.unconfirmed());
        [stream.err(), early.err(), connection.err()]
    });
    tokio::task::yield_now().await;
    pass_the_deadline().await;
    assert_eq!(
        attempts.await.unwrap(),
        [const { Some(Error::TimedOut) }; 3]
    );
    assert_eq!(read(early).await, Err(Error::TimedOut));
    server.closed().await;
    assert_eq!(server.stats().frame_rx.stream, 0);
}

#[tokio::test]
async fn a_silent_peer_times_out_and_a_handshake_can_be_aborted() {
    let (silent, endpoint) = (
        UdpSocket::bind(LOOPBACK).unwrap(),
        Endpoint::client(LOOPBACK).unwrap(),
    );
    let (address, name) = (silent.local_addr().unwrap(), || {
        "localhost".try_into().unwrap()
    });
    let hasty =
        connector(Case::named("early certificate").client).timeout(Duration::from_millis(10));
    let refused = hasty.connect(&endpoint, address, name()).await;
    assert_eq!(refused.unwrap_err(), Error::TimedOut);
    let next = hasty.start(&endpoint, address, name(), ConnectionOptions::new());
    let offer = next.unwrap().status().summary().stored_key();
    assert_eq!(
        offer,
        kemtls_core::OfferStatus::Pending,
        "silence costs no key"
    );

    let handshake = connector(client()).start(&endpoint, address, name(), ConnectionOptions::new());
    let handshake = handshake.unwrap();
    handshake.abort();
    let closed = Error::Connection(ConnectionError::LocallyClosed);
    assert_eq!(handshake.confirmed().await.unwrap_err(), closed);
}

#[tokio::test]
async fn a_server_gives_up_on_a_client_that_never_finishes() {
    let acceptor = acceptor(server());
    let link = Link::new(acceptor.server_config());
    let _client = link.start(&connector(client()));
    let incoming = link.accept_from_a_client_that_goes_deaf().await;
    let server = acceptor
        .timeout(Duration::from_millis(10))
        .accept(incoming)
        .await;
    assert_eq!(server.unwrap_err(), Error::TimedOut);
}

#[tokio::test]
async fn early_data_is_read_before_the_client_is_known() {
    let (connector, acceptor) = Case::named("resumed, 0-RTT").ends();
    let link = Link::new(acceptor.server_config());
    let _reply = ask(link.start(&connector).open_early().await.unwrap()).await;
    let incoming = link.accept_from_a_client_that_goes_deaf().await;
    let server = acceptor.start(incoming, ConnectionOptions::new());
    let (_, mut request) = server.accept_early().await.unwrap().unwrap();
    assert_eq!(request.read_to_end(100).await.unwrap(), REQUEST);
    assert!(server.status().can_write() && server.status().peer().is_none());
}

#[tokio::test]
async fn accepted_early_data_has_its_reply() {
    for name in ["pdk, 0-RTT", "resumed, 0-RTT"] {
        let (connector, acceptor) = Case::named(name).ends();
        let link = Link::new(acceptor.server_config());
        let client = link.start(&connector);
        let reply = ask(client.open_early().await.unwrap()).await;
        let server = link.accept(&acceptor).await;
        // The client's `Finished` may have been quicker.
        let stream = match server.accept_early().await.unwrap() {
            Some(stream) => stream,
            None => server.confirmed().await.unwrap().accept_bi().await.unwrap(),
        };
        echo(stream).await;
        assert_eq!(read(reply).await.unwrap(), REQUEST);
        assert!(server.accept_early().await.unwrap().is_none());
        assert!(client.accept_early().await.unwrap().is_none());
    }
}

#[tokio::test]
async fn declined_early_data_is_an_error_and_is_not_sent_again() {
    let (connector, acceptor) = Case::named("key declined").ends();
    let link = Link::new(acceptor.server_config());
    let client = link.start(&connector);
    let reply = ask(client.open_early().await.unwrap()).await;
    let server = link.accept(&acceptor).await;
    assert!(server.accept_early().await.unwrap().is_none());
    assert_eq!(read(reply).await, Err(Error::EarlyDataDeclined));
    let (mut request, _reply) = client.open_bi().await.unwrap();
    request.write_all(b"another").await.unwrap();
    request.finish().unwrap();
    let (_, mut first) = server.confirmed().await.unwrap().accept_bi().await.unwrap();
    assert_eq!(first.read_to_end(100).await.unwrap(), b"another");
}

#[tokio::test]
async fn an_early_stream_waits_for_old_limits_only_until_the_new_ones_come() {
    let mut transport = kemtls_quic::transport_config();
    transport.max_concurrent_bidi_streams(0u8.into());
    let (connector, acceptor) = Case::named("pdk, 0-RTT").ends();
    let former = (acceptor.clone()).configure(|quinn| quinn.transport = Arc::new(transport));
    Sim::new(&connector, &former).run_until(|sim| sim.ends[CLIENT].status().is_confirmed());
    let link = Link::new(acceptor.server_config());
    let client = link.start(&connector);
    let (stream, server) = tokio::join!(client.open_early(), link.accept(&acceptor));
    let reply = ask(stream.unwrap()).await;
    echo(server.confirmed().await.unwrap().accept_bi().await.unwrap()).await;
    assert_eq!(read(reply).await.unwrap(), REQUEST);
}

/// Each end runs only when told to, and the caller goes first, as it can among threads.
#[test]
fn a_stream_that_follows_the_clients_finished_is_not_early() {
    async fn until(is_done: impl Fn() -> bool) {
        while !is_done() {
            tokio::task::yield_now().await;
        }
    }
    let [near, far] = [(); 2].map(|()| {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        builder.enable_all().event_interval(1).build().unwrap()
    });
    let (connector, acceptor) = Case::named("pdk, 0-RTT").ends();
    let mut link = far.block_on(async { Link::new(acceptor.server_config()) });
    link.client = near.block_on(async { Endpoint::client(LOOPBACK).unwrap() });
    let (_stream, server) = std::thread::scope(|scope| {
        let client = scope.spawn(|| {
            near.block_on(async {
                let client = link.start(&connector);
                let reply = ask(client.open_bi().await.unwrap()).await;
                let connection = client.confirmed().await.unwrap();
                until(|| connection.stats().frame_tx.stream > 0).await;
                reply
            })
        });
        let server = far.block_on(async {
            let server = link.accept(&acceptor).await;
            let connection = server.unconfirmed().await.unwrap();
            until(|| connection.stats().frame_tx.crypto > 1).await;
            server
        });
        (client.join().unwrap(), server)
    });
    assert!(far.block_on(server.accept_early()).unwrap().is_none());
}

#[tokio::test]
async fn each_side_learns_why_a_handshake_failed() {
    let acceptor = acceptor(mutual_server());
    let link = Link::new(acceptor.server_config());
    let client = link.start(&connector(client()));
    let server = link.accept(&acceptor).await;
    let required = kemtls_core::Error::CertificateRequired;
    assert_eq!(server.confirmed().await.unwrap_err(), required.into());
    let alert = kemtls_core::Error::AlertReceived(Alert::CERTIFICATE_REQUIRED);
    assert_eq!(client.confirmed().await.unwrap_err(), alert.clone().into());
    assert_eq!(client.status().error(), Some(alert));
    assert_eq!(server.status().summary().mode(), Some(Mode::Kemtls));
}

#[tokio::test]
async fn a_client_that_cannot_start_says_why() {
    let link = Link::new(acceptor(server()).server_config());
    let pinless = ClientConfig::builder().key_store(Arc::new(KnownKeys::new()));
    for (config, options, misuse) in [
        (
            pinless.alpn(["echo"]),
            ConnectionOptions::new(),
            Misuse::NoTrust,
        ),
        (
            client(),
            ConnectionOptions::new().early_data("data"),
            Misuse::EarlyDataInQuic,
        ),
    ] {
        let refused = link.try_start(&connector(config), options);
        assert_eq!(refused.unwrap_err(), Error::Handshake(misuse.into()));
    }
}

#[tokio::test]
async fn a_hint_that_spoils_a_handshake_is_left_out_of_the_next() {
    let config = kemtls_core::ServerConfig::builder().identity(impostor(&PKI.server));
    let broken = acceptor(
        config
            .require_client_certificate(PKI.roots.clone())
            .alpn(["echo"]),
    );
    let connector = connector(with_key_of(&PKI.server).credential(PKI.client.clone()));
    let link = Link::new(broken.server_config());
    let client = link.start(&connector);
    let _server = link.accept(&broken).await;
    client.confirmed().await.unwrap_err();
    assert!(client.status().is_worth_retrying());
    let next = link.start(&connector).status().summary();
    assert_eq!(next.stored_key(), kemtls_core::OfferStatus::NotOffered);
}

#[test]
fn a_peers_reason_stays_text() {
    let close = quinn::ApplicationClose {
        error_code: 0u8.into(),
        reason: "\x1b[2J\n\u{202e}".into(),
    };
    let text = Error::from(ConnectionError::ApplicationClosed(close)).to_string();
    assert!(text.contains(r"\u{1b}[2J\n\u{202e}"), "{text:?}");
}
