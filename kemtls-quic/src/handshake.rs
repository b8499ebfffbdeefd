//! A connection until its peer is authenticated, which quinn does not wait for.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use kemtls_core::{OfferStatus, Side, quic};
use quinn::{Connecting, Connection, ConnectionError, RecvStream, SendStream, VarInt};
use tokio::sync::{Notify, watch};

use crate::{Error, Status};

/// A connection whose handshake may still be under way. Clones share it.
///
/// | This side | A client in a full KEMTLS handshake | Use |
/// |---|---|---|
/// | may send 0-RTT data | never | [`open_early`](Self::open_early), [`accept_early`](Self::accept_early) |
/// | [may write](Status::can_write) | after one round trip | [`open_bi`](Self::open_bi) |
/// | is confirmed, and may read | after two | [`confirmed`](Self::confirmed) |
///
/// The connection is closed if it is not confirmed by the deadline, whether or not anyone waits.
/// Otherwise it lasts as long as this, or any of quinn's handles to it.
#[derive(Clone, Debug)]
pub struct Handshake {
    status: Status,
    progress: watch::Receiver<Progress>,
    abort: Arc<Notify>,
}

#[derive(Debug, Default)]
struct Progress {
    /// From when quinn gives it: at once to a server or in 0-RTT, otherwise with the 1-RTT keys.
    connection: Option<Connection>,
    can_write: bool,
    outcome: Option<Result<(), Error>>,
}

/// The receiving half of a stream, which opens once the peer is authenticated.
#[derive(Debug)]
pub struct Reply {
    handshake: Handshake,
    stream: RecvStream,
}

impl Handshake {
    /// The summary, the peer, and the reason for a failure.
    pub fn status(&self) -> &Status {
        &self.status
    }

    /// Waits until the peer's `Finished` is verified. From then on the connection is like any of quinn's.
    pub async fn confirmed(&self) -> Result<Connection, Error> {
        self.until(|_| false).await
    }

    /// Opens a stream as soon as this side [may write](Status::can_write).
    ///
    /// In a full KEMTLS handshake the server has proved nothing by then, though only the holder of
    /// its key can read what is written. A client whose stored key was declined waits for the proof.
    pub async fn open_bi(&self) -> Result<(SendStream, Reply), Error> {
        self.open_on(&self.unconfirmed().await?).await
    }

    /// Opens a stream in 0-RTT if a client [offers](crate::Connector::early_data) that and is still
    /// in time. Otherwise it is [`open_bi`](Self::open_bi).
    ///
    /// 0-RTT data has no forward secrecy and can be replayed, so it must be safe to repeat. If the
    /// server declines it, writes fail and the reply is [`Error::EarlyDataDeclined`].
    pub async fn open_early(&self) -> Result<(SendStream, Reply), Error> {
        let connection = self.until(|_| true).await?;
        let (send, reply) = tokio::select! {
            biased;
            // quinn wakes nobody when the server's new limits replace the remembered ones.
            _ = self.unconfirmed() => return self.open_bi().await,
            opened = self.open_on(&connection) => opened?,
        };
        if !reply.stream.is_0rtt() {
            self.unconfirmed().await?;
        }
        Ok((send, reply))
    }

    /// Waits for the next two-way stream of a client's 0-RTT data. It gives `None` once the client is
    /// confirmed, and any other streams then come from the [connection](Self::confirmed).
    ///
    /// The sender is unknown, whatever certificate or ticket came with it, and it may be a replay.
    /// A stream that arrives just as the client is confirmed may come either way. Without accepted
    /// 0-RTT data, and on a client, this only waits for the confirmation.
    pub async fn accept_early(&self) -> Result<Option<(SendStream, RecvStream)>, Error> {
        let connection = self.unconfirmed().await?;
        let mut next = pin!(connection.accept_bi());
        // quinn has the streams that follow `Finished` before the watcher has the outcome.
        let next_early = poll_fn(|cx| match self.status.read(takes_early_data) {
            true => next.as_mut().poll(cx),
            false => Poll::Pending,
        });
        tokio::select! {
            biased;
            confirmed = self.confirmed() => confirmed.map(|_| None),
            Ok(stream) = next_early => Ok(Some(stream)),
        }
    }

    /// Gives quinn's connection as soon as this side may write, for a library such as `h3` that
    /// opens its own streams.
    ///
    /// **Only write to it.** Accept no stream, and read nothing, until it is [confirmed](Self::confirmed).
    pub async fn unconfirmed(&self) -> Result<Connection, Error> {
        self.until(|progress| progress.can_write).await
    }

    /// Gives up a handshake that is still under way, and closes its connection.
    ///
    /// It does nothing once the peer is confirmed: close that connection as any other.
    pub fn abort(&self) {
        self.abort.notify_one();
    }

    async fn open_on(&self, connection: &Connection) -> Result<(SendStream, Reply), Error> {
        match connection.open_bi().await {
            Ok((send, stream)) => {
                let handshake = self.clone();
                Ok((send, Reply { handshake, stream }))
            }
            Err(error) => Err(self.confirmed().await.err().unwrap_or(error.into())),
        }
    }

    /// The connection, once it `is_enough` or is confirmed.
    async fn until(&self, is_enough: impl Fn(&Progress) -> bool) -> Result<Connection, Error> {
        let mut progress = self.progress.clone();
        let progress = progress.wait_for(|progress| {
            progress.outcome.is_some() || (progress.connection.is_some() && is_enough(progress))
        });
        // The task ends without an outcome only if its runtime does.
        let gone = || Error::Connection(ConnectionError::LocallyClosed);
        let progress = progress.await.map_err(|_| gone())?;
        progress.outcome.clone().transpose()?;
        progress.connection.clone().ok_or_else(gone)
    }

    pub(crate) fn run(
        connecting: Result<Connecting, ConnectionError>,
        status: Status,
        timeout: Duration,
    ) -> Self {
        let (sender, progress) = watch::channel(Progress::default());
        let abort = Arc::new(Notify::new());
        let watcher = Watcher {
            status: status.clone(),
            progress: sender,
        };
        match connecting {
            Ok(connecting) => {
                let start = connecting.into_0rtt().map(|(connection, _)| connection);
                if let Ok(connection) = &start {
                    watcher.publish(connection);
                }
                let (deadline, abort) = (tokio::time::sleep(timeout), abort.clone());
                tokio::spawn(async move {
                    watcher.end(tokio::select! {
                        biased;
                        outcome = watcher.follow(start) => outcome,
                        () = deadline => Err(Error::TimedOut),
                        () = abort.notified() => Err(ConnectionError::LocallyClosed.into()),
                    });
                });
            }
            Err(error) => watcher.end(Err(error.into())),
        }
        Self {
            status,
            progress,
            abort,
        }
    }
}

fn takes_early_data(handshake: &quic::Handshake) -> bool {
    handshake.side() == Side::Server
        && handshake.summary().early_data() == OfferStatus::Accepted
        && !handshake.is_confirmed()
}

impl Reply {
    /// Waits until the peer is [confirmed](Handshake::confirmed).
    pub async fn confirmed(self) -> Result<RecvStream, Error> {
        let Self { handshake, stream } = self;
        handshake.confirmed().await?;
        if stream.is_0rtt() && !handshake.status.read(quic::Handshake::early_data_accepted) {
            return Err(Error::EarlyDataDeclined);
        }
        Ok(stream)
    }
}

/// The task that follows one handshake to its end.
struct Watcher {
    status: Status,
    progress: watch::Sender<Progress>,
}

impl Watcher {
    async fn follow(&self, start: Result<Connection, Connecting>) -> Result<(), Error> {
        let connection = match start {
            Ok(connection) => connection,
            Err(connecting) => tokio::select! {
                connection = connecting => connection.inspect(|it| self.publish(it))?,
                // Nobody can have a stream yet, so nobody is left.
                () = self.progress.closed() => Err(ConnectionError::LocallyClosed)?,
            },
        };
        self.reach(Status::can_write, &connection).await?;
        self.progress
            .send_modify(|progress| progress.can_write = true);
        self.reach(Status::is_confirmed, &connection).await
    }

    async fn reach(&self, goal: fn(&Status) -> bool, connection: &Connection) -> Result<(), Error> {
        let is_reached = |status: &Status| goal(status) || status.is_confirmed();
        tokio::select! {
            () = self.status.until(is_reached) => {}
            _ = connection.closed() => {}
        }
        // This waits for the end of the packet, after which quinn has judged the peer's parameters.
        match connection.close_reason() {
            Some(error @ ConnectionError::TransportError(_)) => Err(error.into()),
            Some(error) if !self.status.is_confirmed() => Err(error.into()),
            _ => Ok(()),
        }
    }

    fn publish(&self, connection: &Connection) {
        (self.progress).send_modify(|progress| progress.connection = Some(connection.clone()));
    }

    fn end(&self, outcome: Result<(), Error>) {
        let outcome = outcome.map_err(|error| self.give_up(error));
        (self.progress).send_modify(|progress| progress.outcome = Some(outcome));
    }

    /// Returns the first cause.
    fn give_up(&self, error: Error) -> Error {
        use kemtls_core::Error::ClosedDuringHandshake;
        let own = self
            .status
            .error()
            .filter(|own| *own != ClosedDuringHandshake);
        let cause = match &error {
            Error::Handshake(alert) => alert.clone(),
            _ => ClosedDuringHandshake,
        };
        if let Error::Connection(ConnectionError::ConnectionClosed(_)) = error {
            self.status.change(quic::Handshake::peer_has_answered);
        }
        self.status.change(|handshake| handshake.fail(cause));
        let connection = self.progress.borrow().connection.clone();
        if let Some(open) = connection.filter(|it| it.close_reason().is_none()) {
            open.close(VarInt::from_u32(0), b"the handshake was given up");
        }
        own.map_or(error, Error::Handshake)
    }
}
