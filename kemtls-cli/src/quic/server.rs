//! `kemtls server --quic`: echoes each stream.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::select_all;
use kemtls_core::Side;
use kemtls_quic::quinn::{
    self, Connection, Endpoint, EndpointConfig, Incoming, RecvStream, SendStream, TokioRuntime,
    TransportConfig,
};
use kemtls_quic::{Acceptor, Handshake};
use kemtls_tunnel::shared::failure::Failure;
use kemtls_tunnel::shared::gate::{Gate, Limits, Pass};
use kemtls_tunnel::shared::leaf::Witness;
use kemtls_tunnel::shared::net::{HostPort, unmapped};
use kemtls_tunnel::shared::{console, listen};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;

use super::{DONE, GIVEN_UP, explain, explain_stream, was_closed_cleanly};
use crate::idle;
use crate::input::CHUNK_LEN;
use crate::server::Server;

/// The most handshakes whose source address may be forged. Any more get a Retry, which costs their
/// client a round trip and us nothing.
const MOST_UNPROVEN: usize = 256;
/// The stream data that a client may have unread here: before its `Finished`, and after.
const EARLY_WINDOW: u32 = 32 << 10;
const WINDOW: u32 = 2 << 20;
/// The datagrams that are kept for a connection without a place, and for all of them.
const WAITING_BYTES: u64 = 64 << 10;
const ALL_WAITING_BYTES: u64 = 16 << 20;

/// A connection's first packet. One from an address that is not proved comes with a permit.
type Arrival = (Incoming, Option<OwnedSemaphorePermit>);

pub(crate) async fn run(
    server: Arc<Server>,
    address: &HostPort,
    limits: Limits,
    connections: u64,
) -> Result<(), Failure> {
    let mut transport = super::transport();
    transport
        .receive_window(EARLY_WINDOW.into())
        .send_window(WINDOW.into());
    let transport = Arc::new(transport);
    let mut config = acceptor(&server, &transport)?.server_config();
    config
        .max_incoming(limits.waiting + MOST_UNPROVEN)
        .incoming_buffer_size(WAITING_BYTES)
        .incoming_buffer_size_total(ALL_WAITING_BYTES);
    let (address, endpoints) = bind(address, &config).await?;
    #[cfg(unix)]
    {
        let endpoints = endpoints.clone();
        let farewell =
            async move { super::close(&endpoints, GIVEN_UP, "the server was stopped").await };
        kemtls_tunnel::shared::signals::before_dying(farewell)?;
    }
    console::say(format_args!("listening on {address}"));

    // A limit for each address would otherwise let anyone shut out an address by forging it.
    let unproven = Arc::new(Semaphore::new(match limits.places_per_source {
        Some(_) => 0,
        None => MOST_UNPROVEN.min(limits.places / 2),
    }));
    let mut gate = Gate::new(address, limits);
    for _ in 0..connections {
        let (arrival, _, pass) = gate.admit(|| next_arrival(&endpoints, &unproven)).await;
        let acceptor = acceptor(&server, &transport)?;
        // After a reload the endpoints let go of the old private keys, and keep that of their tokens.
        config.crypto = acceptor.server_config().crypto;
        for endpoint in &endpoints {
            endpoint.set_server_config(Some(config.clone()));
        }
        let server = server.clone();
        tokio::spawn(async move {
            let (peer, mut clue) = (unmapped(arrival.0.remote_address()), None);
            let client = Client { server, peer, pass };
            if let Err(error) = client.serve(&acceptor, arrival, &mut clue).await {
                let failure = Failure::of_connection(peer, Side::Server, &error);
                console::say(failure.with(clue.as_deref()));
            }
        });
    }
    let emptied = gate.emptied();
    drop(gate);
    // An arrival that is dropped is refused.
    let refuse = async {
        loop {
            next_arrival(&endpoints, &unproven).await;
        }
    };
    tokio::select! {
        () = emptied => {}
        () = refuse => {}
    }
    super::close(&endpoints, DONE, "").await;
    Ok(())
}

/// With the files that are in force.
fn acceptor(server: &Server, transport: &Arc<TransportConfig>) -> Result<Acceptor, Failure> {
    let acceptor = Acceptor::new(server.config()).map_err(Failure::usage)?;
    Ok(
        (acceptor.timeout(server.common.handshake_timeout)).configure(|config| {
            config.transport_config(transport.clone());
        }),
    )
}

async fn bind(
    host: &HostPort,
    config: &quinn::ServerConfig,
) -> Result<(SocketAddr, Vec<Endpoint>), Failure> {
    let (address, first, second) = listen::bind_with(host, |address| {
        let (socket, config) = (std::net::UdpSocket::bind(address)?, Some(config.clone()));
        let endpoint = Endpoint::new(
            EndpointConfig::default(),
            config,
            socket,
            Arc::new(TokioRuntime),
        )?;
        Ok((endpoint.local_addr()?, endpoint))
    })
    .await?;
    Ok((address, [first].into_iter().chain(second).collect()))
}

/// Cancel safe.
async fn next_arrival(
    endpoints: &[Endpoint],
    unproven: &Arc<Semaphore>,
) -> (Arrival, Option<SocketAddr>) {
    loop {
        let accepts = endpoints.iter().map(|endpoint| Box::pin(endpoint.accept()));
        let Some(incoming) = select_all(accepts).await.0 else {
            // It was closed by a signal, which is about to end the process.
            return std::future::pending().await;
        };
        let peer = Some(incoming.remote_address());
        if incoming.remote_address_validated() {
            return ((incoming, None), peer);
        }
        match unproven.clone().try_acquire_owned() {
            Ok(permit) => return ((incoming, Some(permit)), peer),
            Err(_) => drop(incoming.retry()),
        }
    }
}

struct Client {
    server: Arc<Server>,
    peer: SocketAddr,
    pass: Pass,
}

impl Client {
    /// `clue` gets what else is known of a failed handshake.
    async fn serve(
        mut self,
        acceptor: &Acceptor,
        (incoming, unproven): Arrival,
        clue: &mut Option<String>,
    ) -> io::Result<()> {
        let (server, peer, witness) = (&self.server, self.peer, Witness::default());
        let claimed = self.pass.claim_for(Some(peer));
        claimed.inspect_err(|error| server.reporter.record_unstarted(error))?;

        let options = witness.watch(server.common.options(format_args!("{peer}: ")));
        let handshake = acceptor.start(incoming, options);
        let mut echoes = Echoes::default();
        let confirmed = self
            .pass
            .unless_evicted(confirm(&handshake, &mut echoes))
            .await;
        if confirmed.is_err() {
            handshake.abort();
            // An echo that is dropped while its connection is open would look whole.
            if let Ok(connection) = handshake.confirmed().await {
                connection.close(GIVEN_UP, b"");
            }
        }
        let outcome = handshake.status().into();
        let connection = server.handshake_ended(peer, &outcome, confirmed, &witness, clue)?;
        self.pass.trust();
        drop(unproven);
        connection.set_receive_window(WINDOW.into());
        echoes.serve(&connection, server.idle_timeout()).await
    }
}

/// Echoes 0-RTT data at once.
async fn confirm(handshake: &Handshake, echoes: &mut Echoes) -> io::Result<Connection> {
    while let Some(stream) = handshake.accept_early().await.map_err(explain)? {
        echoes.add(stream);
    }
    handshake.confirmed().await.map_err(explain)
}

/// The streams of one connection. quinn limits their number.
#[derive(Default)]
struct Echoes {
    tasks: JoinSet<()>,
    moved: Arc<Notify>,
}

impl Echoes {
    fn add(&mut self, (mut send, mut receive): (SendStream, RecvStream)) {
        while self.tasks.try_join_next().is_some() {}
        let moved = self.moved.clone();
        self.tasks.spawn(async move {
            // Dropping it would tell the client that the echo is whole.
            if echo(&mut send, &mut receive, &moved).await.is_err() {
                let _ = send.reset(GIVEN_UP);
            }
        });
    }

    /// A limit of zero is none.
    async fn serve(mut self, connection: &Connection, limit: Duration) -> io::Result<()> {
        loop {
            tokio::select! {
                biased;
                stream = connection.accept_bi() => match stream {
                    Ok(stream) => self.add(stream),
                    Err(_) if was_closed_cleanly(connection) => return Ok(()),
                    Err(error) => return Err(explain_stream(connection, error)),
                },
                () = self.moved.notified(), if !limit.is_zero() => {}
                () = tokio::time::sleep(limit), if !limit.is_zero() => {
                    let error = idle::timed_out(limit);
                    connection.close(GIVEN_UP, error.to_string().as_bytes());
                    return Err(error);
                }
            }
        }
    }
}

async fn echo(send: &mut SendStream, receive: &mut RecvStream, moved: &Notify) -> io::Result<()> {
    while let Some(chunk) = receive.read_chunk(CHUNK_LEN, true).await? {
        moved.notify_one();
        send.write_all(&chunk.bytes).await?;
    }
    Ok(send.finish()?)
}
