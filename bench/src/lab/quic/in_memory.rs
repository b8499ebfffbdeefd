//! Runs both ends in one thread, on a simulated clock. Only the path takes time, and it loses nothing.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use kemtls_core::Side;
use quinn_proto::{DEFAULT_SUPPORTED_VERSIONS, FixedLengthConnectionIdParser, PartialDecode};

use super::conversation::{Conversation, Message};
use super::end::End;
use super::{QuicStack, Settings};
use crate::lab::in_memory::RECORD;
use crate::lab::over_tcp::Exchange;
use crate::lab::sweep::MTU;

const ROUND_TRIP: Duration = Duration::from_millis(100);
/// The simulated time that one step may take. No lossless handshake comes near it.
const PATIENCE: Duration = Duration::from_secs(600);

pub(crate) struct Pair<'a> {
    /// By `Side as usize`.
    ends: [End<'a>; 2],
    /// Each with when it arrives, and where.
    in_flight: VecDeque<(Instant, Side, Vec<u8>)>,
    delay: Duration,
    now: Instant,
}

impl<'a> Pair<'a> {
    fn new(stack: &'a dyn QuicStack, settings: &Settings, round_trip: Duration) -> Result<Self> {
        let now = Instant::now();
        let end = |side| End::new(stack, side, settings, now);
        Ok(Self {
            ends: [end(Side::Client)?, end(Side::Server)?],
            in_flight: VecDeque::new(),
            delay: round_trip / 2,
            now,
        })
    }

    /// Lets `act` use the ends after every event, until it says that it is done.
    fn run(
        &mut self,
        mut act: impl FnMut(&mut [End<'a>; 2], Instant) -> Result<bool>,
    ) -> Result<()> {
        let deadline = self.now + PATIENCE;
        loop {
            let is_done = act(&mut self.ends, self.now)?;
            for end in &mut self.ends {
                let (due, to) = (self.now + self.delay, end.side.peer());
                end.transmit(self.now, |bytes| {
                    self.in_flight.push_back((due, to, bytes.to_vec()));
                })?;
            }
            if is_done {
                return Ok(());
            }
            let timers = self.ends.iter_mut().filter_map(End::next_timer);
            let next = timers.chain(self.in_flight.front().map(|(due, ..)| *due));
            let next = next.min().filter(|&next| next < deadline);
            // quinn's pacer can ask to be woken at the very time that it has just refused.
            self.now = next
                .context("it stalled")?
                .max(self.now + Duration::from_nanos(100));
            while let Some((_, to, bytes)) =
                self.in_flight.pop_front_if(|(due, ..)| *due <= self.now)
            {
                self.ends[to as usize].receive(&bytes, self.now)?;
            }
        }
    }

    /// Runs a handshake, a request and its response, and returns when that came.
    fn converse(&mut self, early_data: bool) -> Result<Instant> {
        let exchange = Exchange {
            early_data,
            ..Exchange::PLAIN
        };
        let [mut asking, mut answering] = [exchange; 2].map(Conversation::new);
        self.run(|[client, server], now| {
            Ok(asking.advance(client, now)? & answering.advance(server, now)?)
        })?;
        self.ends.iter().try_for_each(End::check_outcome)?;
        (asking.reached.response_received).context("no response came")
    }
}

/// The round trips until the client has its response. Pacing can add part of one.
pub(crate) fn round_trips(
    stack: &dyn QuicStack,
    settings: &Settings,
    early_data: bool,
) -> Result<f64> {
    let mut pair = Pair::new(stack, settings, ROUND_TRIP)?;
    let start = pair.now;
    let response = pair.converse(early_data)?;
    // So that a ticket which follows the handshake arrives.
    let over = pair.now + ROUND_TRIP;
    while pair.in_flight.front().is_some_and(|(due, ..)| *due <= over) {
        let mut is_second = false;
        pair.run(|_, _| Ok(std::mem::replace(&mut is_second, true)))?;
    }
    Ok((response - start).div_duration_f64(ROUND_TRIP))
}

/// The bytes of UDP payload that cross before the server knows that the client's address is real.
pub(crate) struct Opening {
    pub(crate) from_client: usize,
    /// The handshake's packets that the server has ready, whether or not it may send them.
    pub(crate) from_server: usize,
}

impl Opening {
    pub(crate) fn measure(stack: &dyn QuicStack, early_data: bool) -> Result<Self> {
        // quinn paces no window this large.
        let unlimited = Settings::new(u32::MAX, MTU, "cubic")?;
        let Pair { ends, now, .. } = Pair::new(stack, &unlimited, ROUND_TRIP)?;
        let [mut client, mut server] = ends;
        let mut asking = Conversation::new(Exchange {
            early_data,
            ..Exchange::PLAIN
        });
        let (mut from_client, mut from_server) = (0, 0);
        // A HelloRetryRequest makes it two rounds.
        for _ in 0..2 {
            asking.advance(&mut client, now)?;
            let (mut flight, mut answer) = (Vec::new(), Vec::new());
            client.transmit(now, |bytes| flight.push(bytes.to_vec()))?;
            from_client += flight.iter().map(Vec::len).sum::<usize>();
            // A server discards duplicates, but each raises its limit.
            loop {
                let before = answer.len();
                (flight.iter()).try_for_each(|bytes| server.receive(bytes, now))?;
                server.transmit(now, |bytes| answer.push(bytes.to_vec()))?;
                if answer.len() == before {
                    break;
                }
            }
            let packets = Vec::from_iter(answer.iter().flat_map(|bytes| long_packets(bytes)));
            from_server += packets.iter().map(|(_, len)| len).sum::<usize>();
            if packets.iter().any(|&(is_handshake, _)| is_handshake) {
                return Ok(Self {
                    from_client,
                    from_server,
                });
            }
            (answer.iter()).try_for_each(|bytes| client.receive(bytes, now))?;
        }
        anyhow::bail!("the server sent no Handshake packet")
    }
}

/// Of each packet with a long header: whether it is of the Handshake space, and its length.
fn long_packets(datagram: &[u8]) -> impl Iterator<Item = (bool, usize)> {
    const LONG: u8 = 0x80;
    const TYPE: u8 = 0x30;
    const HANDSHAKE: u8 = 0x20;
    let mut rest = datagram;
    std::iter::from_fn(move || {
        let first = *rest.first().filter(|&first| first & LONG != 0)?;
        let ids = FixedLengthConnectionIdParser::new(0);
        let (packet, _) =
            PartialDecode::new(rest.into(), &ids, DEFAULT_SUPPORTED_VERSIONS, true).ok()?;
        rest = &rest[packet.len()..];
        Some((first & TYPE == HANDSHAKE, packet.len()))
    })
}

/// An established connection, over which the server sends.
pub(crate) struct Download<'a> {
    pair: Pair<'a>,
    sent: Message,
    received: Message,
}

impl<'a> Download<'a> {
    pub(crate) fn start(stack: &'a dyn QuicStack, early_data: bool, data: &[u8]) -> Result<Self> {
        ensure!(data.len() == RECORD, "it is sent a record at a time");
        let mut pair = Pair::new(stack, &Settings::usual()?, Duration::ZERO)?;
        pair.converse(early_data)?;
        let [sent, received] = [data; 2].map(|data| Message::new(data, RECORD));
        Ok(Self {
            pair,
            sent,
            received,
        })
    }

    /// Carries the data once more, and checks it.
    pub(crate) fn repeat(&mut self) -> Result<()> {
        self.pair.run(|[client, server], _| {
            self.sent
                .send(server.connection().context("it is closed")?)?;
            (self.received).receive(client.connection().context("it is closed")?)
        })?;
        self.sent.extend();
        self.received.extend();
        Ok(())
    }
}
