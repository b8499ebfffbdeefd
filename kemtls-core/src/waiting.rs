//! The decisions that every stream over a [`Connection`] has to make, made once.

use core::time::Duration;

use crate::{Connection, Error, Misuse};

/// What a stream waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Goal {
    /// The handshake has come far enough for a write to be taken, or refused for good.
    Writable,
    /// The peer's `Finished` has been verified.
    Confirmed,
    /// There is data to read, or the peer has closed.
    Data,
    /// There is 0-RTT data to take, or there will be no more.
    EarlyData,
}

impl Connection {
    /// How long a stream that [should linger](Self::should_linger) does so.
    pub const LINGER: Duration = Duration::from_secs(1);

    /// `false` means: send the output, receive more, and ask again.
    ///
    /// What was reached before a failure still counts. Waiting for [`Goal::Data`] is an error while
    /// accepted 0-RTT data is untaken, so that none is lost unnoticed; the connection stays sound.
    pub fn has_reached(&self, goal: Goal) -> Result<bool, Error> {
        let is_writable = || self.can_write() || self.is_confirmed();
        let reached = match goal {
            Goal::Writable => is_writable(),
            Goal::Confirmed => self.is_confirmed(),
            Goal::Data if self.has_early_data() => return Err(Misuse::EarlyDataUnread.into()),
            Goal::Data => !self.data().is_empty() || self.peer_has_closed(),
            Goal::EarlyData => {
                self.has_early_data() || (is_writable() && !self.expects_early_data())
            }
        };
        match self.error() {
            Some(error) if !reached => Err(error.clone()),
            _ => Ok(reached),
        }
    }

    /// Whether this side has failed with an alert that the peer has yet to read.
    ///
    /// Closing a socket that has unread input resets it, and the peer may then lose the alert. So
    /// send the output, shut down the sending half, and discard input until it ends or
    /// [`LINGER`](Self::LINGER) is over.
    pub fn should_linger(&self) -> bool {
        self.error()
            .is_some_and(|error| error.alert_to_send().is_some())
    }
}
