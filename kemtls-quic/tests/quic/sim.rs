//! Two endpoints, a link, and an application that sends one request and echoes it.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use kemtls_core::ConnectionOptions;
use kemtls_quic::{Acceptor, Connector, Status};
use quinn_proto::{
    ClientConfig, Connection, ConnectionError, ConnectionHandle, DatagramEvent, Dir, Endpoint,
    Event, ServerConfig, StreamId,
};

use crate::tamper::{Passage, tampered};

pub(crate) const ROUND_TRIP: Duration = Duration::from_millis(100);
pub(crate) const REQUEST: &[u8] = b"a request";
pub(crate) const CLIENT: usize = 0;
pub(crate) const SERVER: usize = 1;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Mishap {
    Lost,
    Duplicated,
    /// By this much, so that others overtake it.
    Delayed(Duration),
}

pub(crate) struct End {
    endpoint: Endpoint,
    connection: Option<(ConnectionHandle, Connection)>,
    /// `None` for rustls.
    status: Option<Status>,
    /// Whether quinn has said `Connected`.
    pub(crate) connected: bool,
    pub(crate) lost: Option<ConnectionError>,
    stream: Option<StreamId>,
    pub(crate) received: Vec<u8>,
    /// When it read the end of the stream.
    pub(crate) read_at: Option<Duration>,
    /// When it last wrote.
    pub(crate) wrote_at: Option<Duration>,
}

pub(crate) struct Sim {
    pub(crate) ends: [End; 2],
    /// Every datagram so far, with its sender.
    pub(crate) sent: Vec<(usize, Vec<u8>)>,
    /// What befalls the datagram of this index.
    pub(crate) mishap: Option<(usize, Mishap)>,
    /// Whether the server answers with a Retry first.
    pub(crate) retry: bool,
    pub(crate) request: Vec<u8>,
    server_config: Option<ServerConfig>,
    start: Instant,
    now: Instant,
    /// With the time of arrival and the receiver.
    in_flight: Vec<(Instant, usize, Vec<u8>)>,
}

fn address(end: usize) -> SocketAddr {
    (Ipv4Addr::LOCALHOST, 1000 + end as u16).into()
}

impl Sim {
    pub(crate) fn new(connector: &Connector, acceptor: &Acceptor) -> Self {
        let (client, client_status) = connector.prepare(ConnectionOptions::new());
        let (server, server_status) = acceptor.prepare(ConnectionOptions::new());
        Self::between((client, Some(client_status)), (server, Some(server_status)))
    }

    pub(crate) fn between(
        (client, client_status): (ClientConfig, Option<Status>),
        (server, server_status): (ServerConfig, Option<Status>),
    ) -> Self {
        let now = Instant::now();
        let mut ends = [
            End::new(None, client_status),
            End::new(Some(server.clone()), server_status),
        ];
        let connection = (ends[CLIENT].endpoint).connect(now, client, address(SERVER), "localhost");
        ends[CLIENT].connection = Some(connection.unwrap());
        Self {
            ends,
            sent: Vec::new(),
            mishap: None,
            retry: false,
            request: REQUEST.into(),
            server_config: Some(server),
            start: now,
            now,
            in_flight: Vec::new(),
        }
    }

    pub(crate) fn tampering(
        mut self,
        edit: impl Fn(Passage, &mut Vec<u8>) + Send + Sync + 'static,
    ) -> Self {
        self.server_config = self.server_config.map(|it| tampered(it, Arc::new(edit)));
        self
    }

    /// Runs until the reply has been read, and then until the tickets must have come too.
    #[must_use]
    pub(crate) fn run(mut self) -> Self {
        self.run_until(|sim| sim.ends[CLIENT].read_at.is_some());
        let end = self.now + 20 * ROUND_TRIP;
        self.run_until(|sim| sim.now >= end);
        self
    }

    /// Also returns once both ends are gone.
    pub(crate) fn run_until(&mut self, is_done: impl Fn(&Self) -> bool) {
        for _ in 0..100_000 {
            for end in [CLIENT, SERVER] {
                self.drive(end);
            }
            if is_done(self) {
                return;
            }
            let connections = self.ends.iter_mut().flat_map(|end| &mut end.connection);
            let timers = connections.flat_map(|(_, connection)| connection.poll_timeout());
            let Some(next) = timers.chain(self.in_flight.iter().map(|it| it.0)).min() else {
                return;
            };
            if next > self.now + 20 * ROUND_TRIP {
                self.now += ROUND_TRIP;
                continue;
            }
            self.now = self.now.max(next);
            let now = self.now;
            let arrived = Vec::from_iter(self.in_flight.extract_if(.., |it| it.0 <= now));
            for (_, receiver, datagram) in arrived {
                self.deliver(receiver, &datagram);
            }
        }
        panic!("the simulation does not end");
    }

    /// Has the client send another request.
    pub(crate) fn ask_again(&mut self) {
        for end in &mut self.ends {
            (end.stream, end.read_at, end.wrote_at) = (None, None, None);
            end.received.clear();
        }
    }

    /// Whole round trips until the reply, since pacing adds a few milliseconds.
    pub(crate) fn round_trips(&self) -> u32 {
        let time = self.ends[CLIENT].read_at.expect("no reply");
        assert_eq!(self.ends[CLIENT].received, self.request);
        (time.as_millis() / ROUND_TRIP.as_millis()) as u32
    }

    fn drive(&mut self, index: usize) {
        let (now, end) = (self.now, &mut self.ends[index]);
        let Some((handle, connection)) = &mut end.connection else {
            return;
        };
        connection.handle_timeout(now);
        while let Some(event) = connection.poll_endpoint_events() {
            if let Some(event) = end.endpoint.handle_event(*handle, event) {
                connection.handle_event(event);
            }
        }
        while let Some(event) = connection.poll() {
            match event {
                Event::Connected => {
                    end.connected = true;
                    if index == CLIENT && connection.has_0rtt() && !connection.accepted_0rtt() {
                        end.stream = None;
                    }
                }
                Event::ConnectionLost { reason } => end.lost = Some(reason),
                _ => {}
            }
        }
        match index {
            CLIENT => end.ask(&self.request, now - self.start),
            _ => end.answer(now - self.start),
        }
        let mut datagram = Vec::new();
        while (self.ends[index]
            .connection()
            .poll_transmit(now, 1, &mut datagram))
        .is_some()
        {
            self.send(index, std::mem::take(&mut datagram));
        }
    }

    fn send(&mut self, sender: usize, datagram: Vec<u8>) {
        let delays: &[Duration] = match self.mishap.filter(|it| it.0 == self.sent.len()) {
            None => &[Duration::ZERO],
            Some((_, Mishap::Lost)) => &[],
            Some((_, Mishap::Duplicated)) => &[Duration::ZERO, ROUND_TRIP / 4],
            Some((_, Mishap::Delayed(delay))) => &[delay],
        };
        for &delay in delays {
            let arrival = self.now + ROUND_TRIP / 2 + delay;
            self.in_flight.push((arrival, 1 - sender, datagram.clone()));
        }
        self.sent.push((sender, datagram));
    }

    pub(crate) fn deliver(&mut self, receiver: usize, datagram: &[u8]) {
        let (now, end, mut reply) = (self.now, &mut self.ends[receiver], Vec::new());
        let from = address(1 - receiver);
        match (end.endpoint).handle(now, from, None, None, datagram.into(), &mut reply) {
            Some(DatagramEvent::ConnectionEvent(_, event)) => end.connection().handle_event(event),
            Some(DatagramEvent::NewConnection(incoming)) => {
                if self.retry && !incoming.remote_address_validated() {
                    assert!(end.endpoint.retry(incoming, &mut reply).is_ok());
                } else if let Some(config) = self.server_config.take() {
                    match (end.endpoint).accept(incoming, now, &mut reply, Some(config.into())) {
                        Ok(connection) => end.connection = Some(connection),
                        Err(error) => end.lost = Some(error.cause),
                    }
                } else {
                    end.endpoint.ignore(incoming);
                }
            }
            Some(DatagramEvent::Response(_)) | None => {}
        }
        if !reply.is_empty() {
            self.send(receiver, reply);
        }
    }
}

impl End {
    fn new(server: Option<ServerConfig>, status: Option<Status>) -> Self {
        Self {
            endpoint: Endpoint::new(Arc::default(), server.map(Arc::new), false, None),
            connection: None,
            status,
            connected: false,
            lost: None,
            stream: None,
            received: Vec::new(),
            read_at: None,
            wrote_at: None,
        }
    }

    pub(crate) fn connection(&mut self) -> &mut Connection {
        &mut self.connection.as_mut().unwrap().1
    }

    pub(crate) fn status(&self) -> &Status {
        self.status.as_ref().unwrap()
    }

    pub(crate) fn export(&self) -> Option<[u8; 32]> {
        let (session, mut out) = (self.connection.as_ref()?.1.crypto_session(), [0; 32]);
        let exported = session.export_keying_material(&mut out, b"label", b"context");
        exported.ok().map(|()| out)
    }

    /// Whether any of the ways to ask gives something of the peer.
    pub(crate) fn knows_its_peer(&self) -> bool {
        let mut sessions = self.connection.iter().map(|it| it.1.crypto_session());
        self.status().is_confirmed()
            || self.status().peer().is_some()
            || self.export().is_some()
            || sessions.any(|session| session.peer_identity().is_some())
    }

    fn has_reached(&self, goal: fn(&Status) -> bool) -> bool {
        self.status.as_ref().map_or(self.connected, goal)
    }

    fn ask(&mut self, request: &[u8], now: Duration) {
        let is_early = self.connection().has_0rtt() && !self.connected;
        if self.stream.is_none() && (is_early || self.has_reached(Status::can_write)) {
            self.stream = self.connection().streams().open(Dir::Bi);
            self.write(request, now);
        }
        if self.has_reached(Status::is_confirmed) {
            self.read(now);
        }
    }

    fn answer(&mut self, now: Duration) {
        if self.stream.is_none() {
            self.stream = self.connection().streams().accept(Dir::Bi);
        }
        self.read(now);
        let may_write = self.status.as_ref().is_none_or(Status::can_write);
        if self.read_at.is_some() && self.wrote_at.is_none() && may_write {
            self.write(&self.received.clone(), now);
        }
    }

    fn write(&mut self, data: &[u8], now: Duration) {
        let Some(id) = self.stream else { return };
        let mut stream = self.connection().send_stream(id);
        if stream.write(data).is_ok() {
            stream.finish().unwrap();
            self.wrote_at = Some(now);
        }
    }

    fn read(&mut self, now: Duration) {
        let (Some(id), Some((_, connection))) = (self.stream, &mut self.connection) else {
            return;
        };
        let mut stream = connection.recv_stream(id);
        let Ok(mut chunks) = stream.read(true) else {
            return;
        };
        while let Ok(chunk) = chunks.next(usize::MAX) {
            let Some(chunk) = chunk else {
                self.read_at = Some(now);
                break;
            };
            self.received.extend(chunk.bytes);
        }
        let _ = chunks.finalize();
    }
}
