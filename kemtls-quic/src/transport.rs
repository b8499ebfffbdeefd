//! quinn's settings, as a handshake of many packets needs them.

use std::any::Any;
use std::sync::Arc;
use std::time::Instant;

use quinn::TransportConfig;
use quinn::congestion::{Controller, ControllerFactory, ControllerMetrics, CubicConfig};
use quinn_proto::RttEstimator;

/// Strangers can fill this, outside the handshakes' budget.
const CRYPTO_BUFFER: usize = 64 << 10;

/// Once so much is acknowledged, even a handshake with the longest chain is over.
const START_BYTES: u64 = 512 << 10;

/// The transport settings of a new [`Connector`](crate::Connector) or [`Acceptor`](crate::Acceptor).
/// Start your own from these.
///
/// They are quinn's defaults, with two changes without which one lost packet can end a post-quantum
/// handshake. Up to 64 KiB of handshake may arrive behind a gap, not 16. And early in a connection,
/// the congestion controller lets lost data be sent again before it shrinks its window.
pub fn transport_config() -> TransportConfig {
    let mut config = TransportConfig::default();
    config.crypto_buffer_size(CRYPTO_BUFFER);
    config.congestion_controller_factory(resending_first(Arc::new(CubicConfig::default())));
    config
}

/// Gives another congestion controller the change that Cubic has in [`transport_config`].
pub fn resending_first(
    controller: Arc<dyn ControllerFactory + Send + Sync>,
) -> Arc<dyn ControllerFactory + Send + Sync> {
    Arc::new(Factory(controller))
}

struct Factory(Arc<dyn ControllerFactory + Send + Sync>);

impl ControllerFactory for Factory {
    fn build(self: Arc<Self>, now: Instant, mtu: u16) -> Box<dyn Controller> {
        Box::new(ResendFirst {
            inner: self.0.clone().build(now, mtu),
            mtu: mtu.into(),
            acknowledged: 0,
            in_flight: 0,
            owed: 0,
        })
    }
}

/// Sends what was lost before the window is reduced, as RFC 9002 section 7.3.2 allows for a packet.
///
/// A peer cannot acknowledge packets whose keys wait for the lost one. If those fill the reduced
/// window, quinn 0.11 never sends the lost one again, since it probes only the later space.
/// The same goes for the unsent rest of a flight, and one MTU probe can fill a small window. So an
/// acknowledgement lets a datagram out too, and the handshake always has one on its way.
struct ResendFirst {
    inner: Box<dyn Controller>,
    mtu: u64,
    acknowledged: u64,
    /// An upper bound.
    in_flight: u64,
    /// What may still be sent because of the last loss or acknowledgement.
    owed: u64,
}

impl Controller for ResendFirst {
    fn window(&self) -> u64 {
        match self.owed {
            0 => self.inner.window(),
            _ => self.inner.window().max(self.in_flight + self.mtu + 1),
        }
    }

    fn on_congestion_event(&mut self, now: Instant, sent: Instant, persistent: bool, lost: u64) {
        if lost > 0 && self.acknowledged < START_BYTES {
            // With other frames beside it, the same data may need one datagram more.
            self.owed = lost + self.mtu;
        }
        self.inner.on_congestion_event(now, sent, persistent, lost);
    }

    fn on_sent(&mut self, now: Instant, bytes: u64, last_packet: u64) {
        self.in_flight = self.in_flight.saturating_add(bytes);
        self.owed = self.owed.saturating_sub(bytes);
        self.inner.on_sent(now, bytes, last_packet);
    }

    fn on_ack(&mut self, now: Instant, sent: Instant, bytes: u64, idle: bool, rtt: &RttEstimator) {
        self.acknowledged = self.acknowledged.saturating_add(bytes);
        self.inner.on_ack(now, sent, bytes, idle, rtt);
    }

    fn on_end_acks(&mut self, now: Instant, in_flight: u64, idle: bool, largest: Option<u64>) {
        self.in_flight = in_flight;
        if self.acknowledged < START_BYTES {
            self.owed = self.owed.max(self.mtu);
        }
        self.inner.on_end_acks(now, in_flight, idle, largest);
    }

    fn on_mtu_update(&mut self, mtu: u16) {
        self.mtu = mtu.into();
        self.inner.on_mtu_update(mtu);
    }

    fn metrics(&self) -> ControllerMetrics {
        self.inner.metrics()
    }

    fn initial_window(&self) -> u64 {
        self.inner.initial_window()
    }

    fn clone_box(&self) -> Box<dyn Controller> {
        let inner = self.inner.clone_box();
        Box::new(Self { inner, ..*self })
    }

    fn into_any(self: Box<Self>) -> Box<dyn Any> {
        self.inner.into_any()
    }
}
