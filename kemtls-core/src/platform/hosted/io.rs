//! Our errors as those of `std::io`.

use std::io;

use crate::{Error, Fault, Misuse};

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
