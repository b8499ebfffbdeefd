//! One connection, from its acceptance to its end.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use kemtls_tokio::Stream;
use tokio::sync::watch::Receiver;
use tracing::{info, warn};

use super::metrics::{Metrics, Stage};
use super::opening::Opening;
use super::plan::{End, Role};
use super::relay::{Relay, Timeouts};
use super::settings::Route;
use super::socket::{Peer, Socket};
use crate::shared::failure::{Failure, protocol_error};
use crate::shared::gate::Pass;
use crate::shared::leaf::Leaf;

pub(super) struct Link {
    pub(super) peer: Peer,
    pub(super) pass: Pass,
    pub(super) metrics: Arc<Metrics>,
    /// The one that let it in, at a server.
    pub(super) route: Option<Arc<Route>>,
    /// The settings in force for its listener. Holding on to older ones would keep their keys.
    ends: Receiver<Arc<End>>,
}

struct Open {
    protected: Stream<Socket>,
    plain: Socket,
    timeouts: Timeouts,
}

/// Why we cut a sound connection, inside its `io::Error`.
#[derive(Debug)]
pub(super) enum Dismissal {
    /// By a reload.
    Withdrawn(String),
    TooOld(Duration),
}

impl Link {
    pub(super) fn new(
        peer: Peer,
        pass: Pass,
        ends: Receiver<Arc<End>>,
        metrics: Arc<Metrics>,
    ) -> Self {
        metrics.accepted.inc();
        metrics.open.inc();
        Self {
            peer,
            pass,
            metrics,
            route: None,
            ends,
        }
    }

    /// What a reload has put in force since the link was opened.
    pub(super) fn newer_end(&self) -> Option<Arc<End>> {
        let end = self.ends.borrow();
        end.has_changed().then(|| end.clone())
    }

    pub(super) fn spawn(mut self, accepted: Socket) {
        // Each box keeps something out of the task, whose memory lasts as long as the connection.
        let accepted = Box::new(accepted);
        tokio::spawn(async move {
            let Some(mut open) = Box::pin(self.open(accepted)).await else {
                return;
            };
            if self.carry(&mut open).await {
                drop(open.plain);
                open.protected.deny().await;
            }
        });
    }

    async fn open(&mut self, accepted: Box<Socket>) -> Option<Open> {
        // A reload from here on is seen before the first byte is relayed.
        let end = self.ends.borrow_and_update().clone();
        let mut opening = Opening::new(self, &end);
        let opened = match &end.role {
            Role::Server(server) => server.open(*accepted, &mut opening).await,
            Role::Client(client) => client.open(*accepted, &mut opening).await,
        };
        let (protected, plain) = opened
            .inspect_err(|failed| opening.record_failure(failed))
            .ok()?;
        protected.get_ref().keep_alive();
        plain.keep_alive();
        let timeouts = Timeouts::of(&end.settings.sockets);
        Some(Open {
            protected,
            plain,
            timeouts,
        })
    }

    /// Relays, and logs the end. Tells whether a reload has turned the client away.
    async fn carry(&mut self, open: &mut Open) -> bool {
        let mut relay = Relay::new(
            &mut open.protected,
            &mut open.plain,
            &open.timeouts,
            &self.metrics,
        );
        let mut is_denied = false;
        let result = loop {
            let changed = tokio::select! {
                biased;
                changed = self.ends.changed() => changed,
                result = relay.run() => break result,
            };
            let end = self.ends.borrow_and_update().clone();
            let verdict = match (changed, end.role.as_server().zip(self.route.as_ref())) {
                (Err(_), _) => Err("its listener is gone, and the time to drain is over".into()),
                (Ok(()), Some((server, route))) => {
                    let verdict = server.still_admits(relay.connection(), route, &end.files);
                    is_denied = verdict.is_err();
                    verdict
                }
                (Ok(()), None) => Ok(()),
            };
            if let Err(cause) = verdict {
                break Err(io::Error::other(Dismissal::Withdrawn(cause)));
            }
        };
        self.record_end(&relay, result);
        is_denied
    }

    fn record_end(&self, relay: &Relay<'_>, result: io::Result<()>) {
        let (peer, connection) = (self.peer, relay.connection());
        let (sent_bytes, received_bytes) = (relay.sent_bytes, relay.received_bytes);
        let duration_seconds = relay.began.elapsed().as_millis() as f64 / 1e3;
        let server_name = connection.summary().server_name().map(|name| name.to_str());
        let server_name = server_name.as_deref();
        let Err(error) = result else {
            return info!(%peer, server_name, sent_bytes, received_bytes, duration_seconds, "closed");
        };
        self.metrics.record_failure(Stage::Relay, &error);
        let leaf = connection.peer().and_then(|peer| Leaf::of(peer.chain()));
        warn!(
            %peer,
            stage = Stage::Relay.name(),
            alert = protocol_error(&error).and_then(|error| error.alert()).map(tracing::field::display),
            server_name,
            peer_names = leaf.as_ref().map(|leaf| &*leaf.names),
            peer_serial = leaf.as_ref().map(|leaf| &*leaf.serial),
            peer_issuer = leaf.as_ref().map(|leaf| &*leaf.issuer),
            sent_bytes,
            received_bytes,
            duration_seconds,
            "{}",
            Failure::of_connection("connection failed", connection.side(), &error)
        );
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.metrics.open.dec();
    }
}

/// Whether the peer closed or reset its connection, as a balancer's health check does.
pub(super) fn has_left(error: &io::Error) -> bool {
    use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    matches!(error.kind(), BrokenPipe | ConnectionReset | UnexpectedEof)
}

impl fmt::Display for Dismissal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Withdrawn(cause) => write!(f, "cut after a reload: {cause}"),
            Self::TooOld(age) => {
                let age = humantime::format_duration(*age);
                write!(f, "cut at the age of {age} (--max-connection-age)")
            }
        }
    }
}

impl std::error::Error for Dismissal {}
