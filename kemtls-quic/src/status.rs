//! One handshake, shared between quinn and whoever watches it.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use kemtls_core::{PeerIdentity, Summary, quic};
use tokio::sync::Notify;

/// How far one connection's handshake has come. Clones watch the same one.
///
/// Do not call it from that connection's own observer or hooks, which run under its lock.
#[derive(Clone)]
pub struct Status(Arc<Shared>);

struct Shared {
    /// `None` until quinn starts the connection. A client can fail to start.
    handshake: Mutex<Option<Result<quic::Handshake, kemtls_core::Error>>>,
    changed: Notify,
}

impl Status {
    /// The status of a connection that this crate has made.
    ///
    /// It is also what quinn's `handshake_data` holds, as its `peer_identity` holds a [`PeerIdentity`].
    pub fn of(connection: &quinn::Connection) -> Option<Self> {
        Some(*connection.handshake_data()?.downcast().ok()?)
    }

    /// What the handshake has settled so far. Its bytes are those of the CRYPTO streams.
    pub fn summary(&self) -> Summary {
        self.read(|handshake| handshake.summary().clone())
    }

    /// Whether this side may write, as [on TCP](kemtls_core::Connection::can_write).
    ///
    /// quinn's event `Connected` does not tell: a client whose stored key was declined must wait longer.
    pub fn can_write(&self) -> bool {
        self.read(quic::Handshake::can_write)
    }

    /// Whether the peer's `Finished` has been verified. Until then, read nothing but 0-RTT data.
    pub fn is_confirmed(&self) -> bool {
        self.read(quic::Handshake::is_confirmed)
    }

    /// Who the peer is. It is `None` until the connection is confirmed, and for anonymous clients.
    pub fn peer(&self) -> Option<PeerIdentity> {
        self.read(|handshake| handshake.peer().cloned())
    }

    /// Why the handshake has failed, if it has. One that QUIC or the deadline cut short has
    /// [`ClosedDuringHandshake`](kemtls_core::Error::ClosedDuringHandshake).
    pub fn error(&self) -> Option<kemtls_core::Error> {
        match self.lock().as_ref()? {
            Ok(handshake) => handshake.error().cloned(),
            Err(error) => Some(error.clone()),
        }
    }

    /// Whether a client that has failed [may do better](kemtls_core::Connection::is_worth_retrying)
    /// without its hint, learned key or session, as its next connection will be.
    pub fn is_worth_retrying(&self) -> bool {
        self.read(quic::Handshake::is_worth_retrying)
    }

    pub(crate) fn new() -> Self {
        Self(Arc::new(Shared {
            handshake: Mutex::new(None),
            changed: Notify::new(),
        }))
    }

    pub(crate) fn start(&self, handshake: Result<quic::Handshake, kemtls_core::Error>) {
        *self.lock() = Some(handshake);
    }

    /// Gives the default if there is no handshake.
    pub(crate) fn read<T: Default>(&self, read: impl FnOnce(&quic::Handshake) -> T) -> T {
        match &*self.lock() {
            Some(Ok(handshake)) => read(handshake),
            _ => T::default(),
        }
    }

    pub(crate) fn change<T>(&self, change: impl FnOnce(&mut quic::Handshake) -> T) -> Option<T> {
        let result = change(self.lock().as_mut()?.as_mut().ok()?);
        self.0.changed.notify_waiters();
        Some(result)
    }

    pub(crate) async fn until(&self, is_reached: impl Fn(&Self) -> bool) {
        loop {
            let changed = self.0.changed.notified();
            if is_reached(self) {
                return;
            }
            changed.await;
        }
    }

    fn lock(&self) -> MutexGuard<'_, Option<Result<quic::Handshake, kemtls_core::Error>>> {
        // A panic in the application's hooks leaves a handshake that cannot be confirmed.
        (self.0.handshake.lock()).unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Status")
            .field("summary", &self.summary())
            .field("confirmed", &self.is_confirmed())
            .field("error", &self.error())
            .finish()
    }
}
