//! The interface through which every implementation is driven alike.

use anyhow::Result;
use kemtls_core::Side;

pub(crate) const REQUEST: &[u8] = b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n";
pub(crate) const RESPONSE: &[u8] = b"HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nhello\n";

/// A client and a server, configured for one scenario.
pub(crate) trait Stack: Send + Sync {
    fn start(&self, side: Side) -> Result<Box<dyn Endpoint>>;
}

/// One end of a connection. It does no I/O.
pub(crate) trait Endpoint {
    /// Takes bytes from the peer.
    fn receive(&mut self, bytes: &[u8]) -> Result<()>;
    /// Appends all that waits to be sent.
    fn send_into(&mut self, wire: &mut Vec<u8>) -> Result<()>;
    /// Encrypts at most one record's worth of application data.
    fn write(&mut self, data: &[u8]) -> Result<()>;
    /// Takes the application data that has arrived, which may be none.
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize>;
    /// Takes the 0-RTT data that has arrived.
    fn take_early_data(&mut self) -> Vec<u8> {
        Vec::new()
    }
    /// The bytes sent so far without application data and tickets, if the implementation tells.
    fn handshake_bytes_sent(&self) -> Option<usize> {
        None
    }
    fn can_write(&self) -> bool;
    /// Whether the peer's `Finished` has been verified.
    fn is_confirmed(&self) -> bool;
    /// Fails unless the handshake is complete, and is the one that the scenario names.
    fn check_outcome(&self) -> Result<()>;
}
