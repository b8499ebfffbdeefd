//! One end of one connection. It does no I/O, and its caller tells it the time.

use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result};
use kemtls_core::Side;
use quinn_proto::{Connection, ConnectionHandle, DatagramEvent, Endpoint, Event};

use super::{Handshake, QuicStack, Settings};

/// What each end takes for its peer's address. The caller knows the real one.
const PEER: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 443));
/// The most datagrams that quinn's runtime asks for at once.
const BATCH: usize = 10;

pub(super) struct End<'a> {
    pub(super) side: Side,
    stack: &'a dyn QuicStack,
    endpoint: Endpoint,
    /// A server has none before its first datagram.
    open: Option<(ConnectionHandle, Connection)>,
    handshake: Box<dyn Handshake>,
    buffer: Vec<u8>,
}

impl<'a> End<'a> {
    pub(super) fn new(
        stack: &'a dyn QuicStack,
        side: Side,
        settings: &Settings,
        now: Instant,
    ) -> Result<Self> {
        let endpoint = |server| Endpoint::new(settings.endpoint.clone(), server, true, None);
        stack.before_work(side);
        let (endpoint, open, handshake) = match side {
            Side::Client => {
                let ((mut config, handshake), mut endpoint) = (stack.client()?, endpoint(None));
                config.transport_config(settings.transport.clone());
                let open = endpoint.connect(now, config, PEER, &stack.server_name())?;
                (endpoint, Some(open), handshake)
            }
            Side::Server => {
                let (mut config, handshake) = stack.server()?;
                config.transport_config(settings.transport.clone());
                (endpoint(Some(Arc::new(config))), None, handshake)
            }
        };
        Ok(Self {
            side,
            stack,
            endpoint,
            open,
            handshake,
            buffer: Vec::new(),
        })
    }

    pub(super) fn receive(&mut self, datagram: &[u8], now: Instant) -> Result<()> {
        self.stack.before_work(self.side);
        self.buffer.clear();
        let (endpoint, buffer) = (&mut self.endpoint, &mut self.buffer);
        let event = endpoint.handle(now, PEER, None, None, datagram.into(), buffer);
        match (event, &mut self.open) {
            (Some(DatagramEvent::ConnectionEvent(_, event)), Some((_, connection))) => {
                connection.handle_event(event);
            }
            (Some(DatagramEvent::NewConnection(incoming)), None) => {
                let accepted = endpoint.accept(incoming, now, buffer, None);
                self.open = Some(accepted.map_err(|error| error.cause)?);
            }
            (Some(DatagramEvent::NewConnection(late)), Some(_)) => endpoint.ignore(late),
            _ => {}
        }
        self.settle()
    }

    /// Acts on the timers that have run out, and hands over all that may be sent.
    pub(super) fn transmit(&mut self, now: Instant, mut send: impl FnMut(&[u8])) -> Result<()> {
        let Some((_, connection)) = &mut self.open else {
            return Ok(());
        };
        connection.handle_timeout(now);
        loop {
            self.buffer.clear();
            let Some(batch) = connection.poll_transmit(now, BATCH, &mut self.buffer) else {
                return self.settle();
            };
            let len = batch.segment_size.unwrap_or(batch.size);
            self.buffer[..batch.size].chunks(len).for_each(&mut send);
        }
    }

    fn settle(&mut self) -> Result<()> {
        let Some((handle, connection)) = &mut self.open else {
            return Ok(());
        };
        while let Some(event) = connection.poll_endpoint_events() {
            if let Some(answer) = self.endpoint.handle_event(*handle, event) {
                connection.handle_event(answer);
            }
        }
        while let Some(event) = connection.poll() {
            if let Event::ConnectionLost { reason } = event {
                return Err(reason.into());
            }
        }
        Ok(())
    }

    pub(super) fn next_timer(&mut self) -> Option<Instant> {
        self.connection()?.poll_timeout()
    }

    pub(super) fn connection(&mut self) -> Option<&mut Connection> {
        self.open.as_mut().map(|(_, connection)| connection)
    }

    pub(super) fn can_write(&self) -> bool {
        (self.open.as_ref()).is_some_and(|(_, connection)| self.handshake.can_write(connection))
    }

    pub(super) fn is_confirmed(&self) -> bool {
        (self.open.as_ref()).is_some_and(|(_, connection)| self.handshake.is_confirmed(connection))
    }

    pub(super) fn check_outcome(&self) -> Result<()> {
        let (_, connection) = self.open.as_ref().context("no datagram came")?;
        self.handshake.check_outcome(connection)
    }
}
