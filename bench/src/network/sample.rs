//! One connection over the link.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use serde::Serialize;

use super::link::{self, Link};
use crate::lab::models::pace::{self, Pace};
use crate::lab::ours::Ours;
use crate::lab::over_tcp::{self, Exchange, Milestones};
use crate::lab::rounded;
use crate::lab::scenario::Scenario;
use crate::lab::sweep::Conditions;
use crate::stats::Observation;

/// What one row measures.
#[derive(Clone)]
pub(super) struct Case {
    pub(super) scenario: Scenario,
    pub(super) conditions: Conditions,
    pub(super) stack: Arc<Ours>,
    pub(super) wire_bytes: Option<usize>,
    pub(super) timeout: Duration,
}

/// Its times run from the start of TCP's handshake. Those that it did not reach are `None`.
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

impl Case {
    pub(super) fn sample(&self, link: &Link, index: usize, seed: u64) -> Result<Sample> {
        let exchange = |deadline| {
            pace::set(Pace::Sleep);
            Exchange {
                response_bytes: self.conditions.response_bytes as usize,
                server_first: self.conditions.server_first,
                early_data: self.scenario.early_data,
                deadline: Some(deadline),
            }
        };
        let (mut client, mut server) = (Milestones::default(), Milestones::default());
        let (mut connected, mut accepted, mut address) = (None, None, None);
        let trip = link::connection(
            &*link.medium,
            (self.conditions.shape, seed),
            self.timeout,
            |socket, deadline| {
                accepted = Some(Instant::now());
                exchange(deadline).respond(&*self.stack, socket, &mut server)
            },
            |socket, deadline| {
                (connected, address) = (Some(Instant::now()), socket.local_addr().ok());
                exchange(deadline).request(&*self.stack, socket, &mut client)
            },
        )?;
        // The relay connects to the server at once, where TCP's last ACK would have to arrive.
        if link.congestion.is_none() {
            accepted = connected.map(|at| at + self.conditions.shape.rtt() / 2);
        }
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
        Ok(Sample {
            index,
            started: humantime::format_rfc3339_micros(started).to_string(),
            client: address,
            connect_ms: since_start(connected),
            request_ms: since_start(client.ready),
            authenticated_ms: since_start(client.confirmed),
            response_ms: since_start(client.response_received),
            server_done_ms: since_start(server.confirmed),
            server_handshake_ms: (server.confirmed.zip(accepted)).map(|(end, from)| ms(end - from)),
            stalled_at_ms,
            packets_delivered: trip.traffic.delivered,
            packets_dropped: trip.traffic.dropped,
            lag_ms: ms(trip.traffic.lag),
        })
    }
}
