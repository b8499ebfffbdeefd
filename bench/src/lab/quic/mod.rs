//! QUIC: quinn's state machine without its runtime, so that it runs on a link or on a simulated clock.

mod conversation;
mod end;
pub(crate) mod in_memory;
pub(crate) mod over_udp;

use std::sync::Arc;

use anyhow::{Result, ensure};
use kemtls_core::Side;
use quinn_proto::congestion::{BbrConfig, ControllerFactory, CubicConfig, NewRenoConfig};
use quinn_proto::{
    ClientConfig, Connection, EndpointConfig, MtuDiscoveryConfig, ServerConfig, TransportConfig,
};

use super::sweep::{INITIAL_WINDOW, MTU};

pub(crate) const ALPN: &str = "lab";
pub(crate) const IP_AND_UDP_HEADERS: u16 = 28;
/// The size of a datagram until a larger one is known to pass (RFC 9000, section 14).
const BASE_DATAGRAM: u16 = 1200;
pub(crate) const LEAST_MTU: u16 = BASE_DATAGRAM + IP_AND_UDP_HEADERS;
/// As TCP's on the packet link, so that no buffer is what limits a flight.
const BUFFER: u32 = 6 << 20;

/// A client and a server for quinn, configured for one scenario. Each call is for one connection.
pub(crate) trait QuicStack: Send + Sync {
    fn server_name(&self) -> String;
    fn client(&self) -> Result<(ClientConfig, Box<dyn Handshake>)>;
    fn server(&self) -> Result<(ServerConfig, Box<dyn Handshake>)>;
    /// `side` is about to work on its handshake.
    fn before_work(&self, side: Side) {
        let _ = side;
    }
}

/// What quinn does not tell of one end's handshake.
pub(crate) trait Handshake {
    fn can_write(&self, connection: &Connection) -> bool;
    /// Whether the peer's `Finished` has been verified.
    fn is_confirmed(&self, connection: &Connection) -> bool;
    /// Fails unless the handshake is complete, and is the one that the scenario names.
    fn check_outcome(&self, connection: &Connection) -> Result<()>;
}

/// What the link's settings mean for QUIC. The rest is as kemtls-quic has it, for rustls too.
#[derive(Clone)]
pub(crate) struct Settings {
    transport: Arc<TransportConfig>,
    endpoint: Arc<EndpointConfig>,
}

impl Settings {
    pub(crate) fn usual() -> Result<Self> {
        Self::new(INITIAL_WINDOW.into(), MTU, "cubic")
    }

    /// `window` counts datagrams of 1,200 bytes.
    pub(crate) fn new(window: u32, mtu: u16, congestion: &str) -> Result<Self> {
        ensure!(mtu >= LEAST_MTU, "QUIC needs an MTU of {LEAST_MTU} or more");
        let largest = mtu - IP_AND_UDP_HEADERS;
        let mut discovery = MtuDiscoveryConfig::default();
        discovery.upper_bound(largest);
        // quinn stays below its window, where TCP fills it.
        let window = u64::from(window) * u64::from(BASE_DATAGRAM) + 1;
        let mut transport = kemtls_quic::transport_config();
        transport
            .congestion_controller_factory(kemtls_quic::resending_first(controller(
                congestion, window,
            )?))
            .mtu_discovery_config(Some(discovery))
            .max_idle_timeout(None)
            .stream_receive_window(BUFFER.into())
            .crypto_buffer_size(BUFFER as usize);
        let mut endpoint = EndpointConfig::default();
        // quinn adds a parameter of random length to each hello, and `sizes` must repeat its figures.
        endpoint.rng_seed(Some([0; 32]));
        endpoint.max_udp_payload_size(largest)?;
        Ok(Self {
            transport: Arc::new(transport),
            endpoint: Arc::new(endpoint),
        })
    }
}

/// By Linux's name for it.
fn controller(name: &str, window: u64) -> Result<Arc<dyn ControllerFactory + Send + Sync>> {
    Ok(match name {
        "cubic" => Arc::new(CubicConfig::default().initial_window(window).clone()),
        "reno" => Arc::new(NewRenoConfig::default().initial_window(window).clone()),
        "bbr" => Arc::new(BbrConfig::default().initial_window(window).clone()),
        _ => anyhow::bail!("QUIC has the congestion controls cubic, reno and bbr, but no {name:?}"),
    })
}
