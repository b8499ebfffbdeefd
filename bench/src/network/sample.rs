//! One connection over the link.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use serde::Serialize;

use super::link::{self, Link, Trip};
use crate::lab::models::pace::{self, Pace};
use crate::lab::ours::{Ours, OursInQuic};
use crate::lab::over_tcp::{self, Exchange, Milestones};
use crate::lab::quic::Settings;
use crate::lab::quic::over_udp::Call;
use crate::lab::rounded;
use crate::lab::scenario::Scenario;
use crate::lab::sweep::Conditions;
use crate::stats::Observation;

/// What one row measures.
#[derive(Clone)]
pub(super) struct Case {
    pub(super) scenario: Scenario,
    pub(super) conditions: Conditions,
    pub(super) ends: Ends,
    pub(super) wire_bytes: Option<usize>,
    pub(super) timeout: Duration,
}

#[derive(Clone)]
pub(super) enum Ends {
    Tcp(Arc<Ours>),
    Quic(Arc<OursInQuic>, Settings),
}

/// Its times run from the client's first packet. Those that it did not reach are `None`.
#[derive(Clone, Serialize)]
pub(super) struct Sample {
    pub(super) index: usize,
    /// With `client`, this finds it in a capture.
    started: String,
    client: Option<SocketAddr>,
    connect_ms: Option<f64>,
    pub(super) request_ms: Option<f64>,
    pub(super) authenticated_ms: Option<f64>,
    pub(super) response_ms: Option<f64>,
    /// The server had verified the client's `Finished`.
    pub(super) server_done_ms: Option<f64>,
    /// The same, from when the server accepted the connection.
    pub(super) server_handshake_ms: Option<f64>,
    /// When it was given up.
    pub(super) stalled_at_ms: Option<f64>,
    packets_delivered: usize,
    packets_dropped: usize,
    /// The most by which the link itself was late with a packet.
    pub(super) lag_ms: f64,
}

impl Sample {
    /// One of its times, which is censored if it was not reached.
    pub(super) fn observed(&self, time: Option<f64>) -> Observation {
        let censored = Observation::at_least(self.stalled_at_ms.unwrap_or(0.0));
        time.map_or(censored, Observation::exactly)
    }
}

/// What either transport tells of a connection.
struct Record {
    trip: Trip<()>,
    address: Option<SocketAddr>,
    /// The end of TCP's handshake.
    connected: Option<Instant>,
    accepted: Option<Instant>,
    client: Milestones,
    server: Milestones,
}

impl Case {
    pub(super) fn sample(&self, link: &Link, index: usize, seed: u64) -> Result<Sample> {
        let record = match &self.ends {
            Ends::Tcp(stack) => self.over_tcp(stack, link, seed)?,
            Ends::Quic(stack, settings) => self.over_quic(stack, settings, link, seed)?,
        };
        let Record {
            trip,
            client,
            server,
            ..
        } = record;
        let ms = |time: Duration| rounded(time.as_secs_f64() * 1e3, 3);
        let since_start = |time: Option<Instant>| Some(ms(time? - trip.start));
        let stalled_at_ms = match trip.outcome {
            Ok(()) => None,
            Err(error) if over_tcp::is_timeout(&error) => {
                Some(ms(self.timeout.min(trip.start.elapsed())))
            }
            Err(error) => return Err(error),
        };
        let started = SystemTime::now() - trip.start.elapsed();
        let at_server = server.confirmed.zip(record.accepted);
        Ok(Sample {
            index,
            started: humantime::format_rfc3339_micros(started).to_string(),
            client: record.address,
            connect_ms: since_start(record.connected),
            request_ms: since_start(client.ready),
            authenticated_ms: since_start(client.confirmed),
            response_ms: since_start(client.response_received),
            server_done_ms: since_start(server.confirmed),
            server_handshake_ms: at_server.map(|(end, from)| ms(end - from)),
            stalled_at_ms,
            packets_delivered: trip.traffic.delivered,
            packets_dropped: trip.traffic.dropped,
            lag_ms: ms(trip.traffic.lag),
        })
    }

    fn exchange(&self, deadline: Instant) -> Exchange {
        Exchange {
            response_bytes: self.conditions.response_bytes as usize,
            server_first: self.conditions.server_first,
            early_data: self.scenario.early_data,
            deadline: Some(deadline),
        }
    }

    fn over_tcp(&self, stack: &Ours, link: &Link, seed: u64) -> Result<Record> {
        let exchange = |deadline| {
            pace::set(Pace::Sleep);
            self.exchange(deadline)
        };
        let (mut client, mut server) = (Milestones::default(), Milestones::default());
        let (mut connected, mut accepted, mut address) = (None, None, None);
        let trip = link::connection(
            &*link.medium,
            (self.conditions.shape, seed),
            self.timeout,
            |socket, deadline| {
                accepted = Some(Instant::now());
                exchange(deadline).respond(stack, socket, &mut server)
            },
            |socket, deadline| {
                (connected, address) = (Some(Instant::now()), socket.local_addr().ok());
                exchange(deadline).request(stack, socket, &mut client)
            },
        )?;
        // The relay connects to the server at once, where TCP's last ACK would have to arrive.
        if link.congestion.is_none() {
            accepted = connected.map(|at| at + self.conditions.shape.rtt() / 2);
        }
        Ok(Record {
            trip,
            address,
            connected,
            accepted,
            client,
            server,
        })
    }

    fn over_quic(
        &self,
        stack: &OursInQuic,
        settings: &Settings,
        link: &Link,
        seed: u64,
    ) -> Result<Record> {
        let path = link.medium.path(self.conditions.shape, seed);
        let path = path.context("cannot prepare a connection")?;
        let (start, mut traffic) = (Instant::now(), None);
        let call = Call {
            stack,
            settings,
            exchange: self.exchange(start + self.timeout),
        };
        let ([client, server], outcome) = call.run(path.ports, || traffic = Some((path.traffic)()));
        Ok(Record {
            trip: Trip {
                start,
                traffic: traffic.unwrap_or_else(path.traffic),
                outcome,
            },
            address: path.client,
            connected: None,
            accepted: server.first_datagram,
            client: client.reached,
            server: server.reached,
        })
    }
}
