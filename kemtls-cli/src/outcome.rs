//! How far a handshake got, whichever transport it ran on.

use std::io;

use kemtls_core::{Connection, Error, PeerIdentity, Summary};
use kemtls_quic::Status;
use kemtls_tunnel::shared::report::Reporter;

pub(crate) struct Outcome {
    pub(crate) summary: Summary,
    pub(crate) peer: Option<PeerIdentity>,
    error: Option<Error>,
    pub(crate) is_worth_retrying: bool,
}

impl Outcome {
    pub(crate) fn record(&self, reporter: &Reporter, error: Option<&io::Error>) {
        // The peer's verdict on our certificate can arrive together with its Finished.
        let late = self.error.clone().map(io::Error::from);
        reporter.write(&self.summary, self.peer.as_ref(), error.or(late.as_ref()));
    }
}

impl From<&Connection> for Outcome {
    fn from(connection: &Connection) -> Self {
        Self {
            summary: connection.summary().clone(),
            peer: connection.peer().cloned(),
            error: connection.error().cloned(),
            is_worth_retrying: connection.is_worth_retrying(),
        }
    }
}

impl From<&Status> for Outcome {
    fn from(status: &Status) -> Self {
        Self {
            summary: status.summary(),
            peer: status.peer(),
            error: status.error(),
            is_worth_retrying: status.is_worth_retrying(),
        }
    }
}
