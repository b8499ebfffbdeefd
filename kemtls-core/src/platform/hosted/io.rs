//! Our errors as those of `std::io`.

use std::io;

use crate::{Connection, Error, Fault, Misuse};

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        let kind = match (&error, error.fault()) {
            (Error::Truncated | Error::ClosedDuringHandshake, _) => io::ErrorKind::UnexpectedEof,
            (Error::Misuse(Misuse::Closed), _) => io::ErrorKind::BrokenPipe,
            (_, Fault::Caller) => io::ErrorKind::InvalidInput,
            (_, Fault::Peer) => io::ErrorKind::InvalidData,
            _ => io::ErrorKind::Other,
        };
        Self::new(kind, error)
    }
}
impl Connection {
    /// What to report when the transport has refused a write with `refusal`.
    ///
    /// The reason is often an alert. `receive` is called if that could be waiting to be read.
    pub fn explain_refused_write(
        &mut self,
        refusal: io::Error,
        receive: impl FnOnce(&mut Self),
    ) -> io::Error {
        use io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset};
        // After any other error, a read could wait for ever.
        let peer_has_gone = matches!(
            refusal.kind(),
            BrokenPipe | ConnectionAborted | ConnectionReset
        );
        if peer_has_gone && self.data().is_empty() && self.error().is_none() {
            receive(self);
        }
        match self.error() {
            Some(alert @ Error::AlertReceived(_)) => alert.clone().into(),
            _ => refusal,
        }
    }
}
