//! `--quic`, for `kemtls server` and `kemtls client`.

pub(crate) mod client;
mod parameters_file;
mod probe;
pub(crate) mod server;

use std::io;
use std::time::Duration;

use kemtls_quic::quinn::{Connection, ConnectionError, Endpoint, TransportConfig, VarInt};
use kemtls_quic::{Error, Status};
use kemtls_tunnel::shared::failure::Failure;
use kemtls_tunnel::shared::settings::KeyLogFormat;

use crate::flags::CommonFlags;

const ALPN: &str = "kemtls-echo";
/// The codes that a connection is closed with.
const DONE: VarInt = VarInt::from_u32(0);
const GIVEN_UP: VarInt = VarInt::from_u32(1);
/// A third of quinn's idle timeout. So a quiet peer stays, as on TCP, and one that is gone does not.
const KEEP_ALIVE: Duration = Duration::from_secs(10);
/// For a close to leave. It is not worth waiting for the peer's answer.
const FAREWELL: Duration = Duration::from_millis(50);

/// Fills in what QUIC needs, and refuses what it cannot do.
pub(crate) fn adapt(flags: &mut CommonFlags) -> Result<(), Failure> {
    flags.default_alpn([ALPN]);
    match flags.keylog_format {
        KeyLogFormat::Standard => Ok(()),
        KeyLogFormat::Wireshark => Err(Failure::usage(
            "--keylog-format wireshark is for TCP; with --quic, Wireshark reads the standard format",
        )),
    }
}

fn transport() -> TransportConfig {
    let mut transport = kemtls_quic::transport_config();
    transport
        .keep_alive_interval(Some(KEEP_ALIVE))
        .max_concurrent_uni_streams(0u8.into())
        .datagram_receive_buffer_size(None);
    transport
}

/// No kernel tells a peer that this process has gone.
async fn close(endpoints: &[Endpoint], code: VarInt, reason: &str) {
    for endpoint in endpoints {
        endpoint.close(code, reason.as_bytes());
    }
    let idle = futures_util::future::join_all(endpoints.iter().map(Endpoint::wait_idle));
    let _ = tokio::time::timeout(FAREWELL, idle).await;
}

fn explain(error: Error) -> io::Error {
    match error {
        Error::Connection(ConnectionError::TimedOut) => {
            io::Error::new(io::ErrorKind::TimedOut, "the peer stopped answering")
        }
        other => other.into(),
    }
}

/// Why a stream failed. quinn's own word for most causes is "connection lost".
fn explain_stream(connection: &Connection, error: impl Into<io::Error>) -> io::Error {
    let own = Status::of(connection).and_then(|status| status.error());
    let own = own.filter(|own| *own != kemtls_core::Error::ClosedDuringHandshake);
    let cause = (own.map(Error::from)).or_else(|| connection.close_reason().map(Error::from));
    cause.map_or_else(|| error.into(), explain)
}

fn was_closed_cleanly(connection: &Connection) -> bool {
    let reason = connection.close_reason();
    matches!(reason, Some(ConnectionError::ApplicationClosed(close)) if close.error_code == DONE)
}
