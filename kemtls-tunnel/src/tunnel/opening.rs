//! The steps that both ends take before they relay, each logged, counted and reported.

use std::io;
use std::time::Instant;

use kemtls_core::{Connection, ConnectionOptions, Error, Side};
use kemtls_tokio::Stream;
use tracing::{Level, debug, info, warn};

use super::link::{Link, has_left};
use super::metrics::{Stage, kind_of};
use super::plan::End;
use super::socket::{Address, Socket};
use crate::shared::failure::{Failure, protocol_error};
use crate::shared::leaf::{self, Leaf, Witness};

pub(super) type Failed = (Stage, io::Error);

/// A connection that does not relay yet.
pub(super) struct Opening<'a> {
    pub(super) link: &'a mut Link,
    pub(super) end: &'a End,
    /// What is known of it, for the log.
    pub(super) facts: Facts<'a>,
}

#[derive(Default)]
pub(super) struct Facts<'a> {
    target: Option<&'a Address>,
    server_name: Option<String>,
    leaf: Option<Leaf>,
    /// Whether the peer has proved that the leaf is its own.
    is_verified: bool,
    /// What was offered and what is enabled.
    pub(super) mismatch: Option<String>,
}

/// Logs an event with the facts of an opening.
macro_rules! log {
    ($level:ident, $opening:expr, $($rest:tt)*) => {{
        let (facts, leaf) = (&$opening.facts, $opening.facts.leaf.as_ref());
        $level!(
            peer = %$opening.link.peer,
            listener = %$opening.end.settings.listen,
            target_address = facts.target.map(tracing::field::display),
            server_name = facts.server_name.as_deref(),
            peer_serial = leaf.map(|leaf| &*leaf.serial),
            peer_issuer = leaf.map(|leaf| &*leaf.issuer),
            $($rest)*
        )
    }};
}

impl<'a> Opening<'a> {
    pub(super) fn new(link: &'a mut Link, end: &'a End) -> Self {
        let facts = Facts::default();
        Self { link, end, facts }
    }

    pub(super) fn options(&self, witness: &Witness) -> ConnectionOptions {
        let options = (self.end.settings.common).options(format_args!("{}: ", self.link.peer));
        witness.watch(options)
    }

    pub(super) async fn connect(&mut self, target: &'a Address) -> Result<Socket, Failed> {
        self.facts.target = Some(target);
        let connected = target
            .connect(self.end.settings.sockets.connect_timeout)
            .await;
        connected.map_err(|error| {
            let text = format!("{target}: {error}");
            (Stage::Connect, io::Error::new(error.kind(), text))
        })
    }

    /// Counts the connection against its peer, once that is known.
    pub(super) fn claim_place(&mut self) -> Result<(), Failed> {
        self.link.pass.claim_for(self.link.peer.0).map_err(|error| {
            self.end.reporter.record_unstarted(&error);
            (Stage::Handshake, error)
        })
    }

    /// Runs the handshake to the peer's `Finished`, and turns away a peer that `admit` refuses.
    pub(super) async fn handshake<T>(
        &mut self,
        stream: &mut Stream<Socket>,
        witness: Witness,
        admit: impl FnOnce(&Connection, &Link) -> Result<T, String>,
    ) -> Result<T, Failed> {
        let (started, header_len) = (Instant::now(), stream.get_ref().bytes_read());
        let confirmed = self.link.pass.unless_evicted(stream.confirmed()).await;
        self.learn(stream.connection(), &witness);
        let mut result = match confirmed.map(|()| admit(stream.connection(), self.link)) {
            Ok(Ok(admitted)) => Ok(admitted),
            Ok(Err(cause)) => Err(self.deny(stream, &cause).await),
            Err(error) => Err(error),
        };
        let connection = stream.connection();
        self.end.reporter.record(connection, result.as_ref().err());
        // A refusal can arrive together with the peer's Finished.
        if let (Ok(_), Some(refusal @ Error::AlertReceived(_))) = (&result, connection.error()) {
            result = Err(io::Error::other(refusal.clone()));
        }
        let admitted = result.map_err(|error| {
            let said_nothing = connection.side() == Side::Server
                && stream.get_ref().bytes_read() == header_len
                && has_left(&error);
            let stage = if said_nothing {
                Stage::Probe
            } else {
                Stage::Handshake
            };
            (stage, error)
        })?;
        self.link.pass.trust();
        let summary = connection.summary();
        self.link
            .metrics
            .record_handshake(summary, started.elapsed());
        log!(
            info,
            self,
            mode = summary.mode().map(|mode| mode.name()),
            group = summary.group().map(|group| group.name()),
            authentication = kind_of(summary.server_algorithm()),
            server_auth = summary.server_algorithm().map(|algorithm| algorithm.name()),
            client_auth = summary.client_algorithm().map(|algorithm| algorithm.name()),
            post_quantum_chain = connection.peer().map(leaf::is_post_quantum),
            peer_names = self.peer_names().unwrap_or_default(),
            "connected"
        );
        Ok(admitted)
    }

    fn learn(&mut self, connection: &Connection, witness: &Witness) {
        let (summary, peer) = (connection.summary(), connection.peer());
        let is_client = connection.side() == Side::Client;
        // A client that logs no success has nothing left to fail.
        if is_client
            && peer.is_some()
            && connection.error().is_none()
            && !tracing::enabled!(Level::INFO)
        {
            return;
        }
        self.facts.server_name = summary.server_name().map(|name| name.to_str().into());
        self.facts.mismatch = summary.mismatch().map(String::from);
        self.facts.is_verified = peer.is_some();
        // A stored key or a ticket has a leaf too.
        let stored = || Leaf::of(peer?.chain());
        self.facts.leaf = witness.leaf().cloned().or_else(stored);
    }

    async fn deny(&mut self, stream: &mut Stream<Socket>, cause: &str) -> io::Error {
        log!(
            warn,
            self,
            peer_names = self.peer_names().unwrap_or_default(),
            "{cause}"
        );
        let denial = async {
            stream.deny().await;
            Ok(())
        };
        let _ = self.link.pass.unless_evicted(denial).await;
        io::Error::other(Error::AccessDenied)
    }

    pub(super) fn record_failure(&self, (stage, error): &Failed) {
        self.link.metrics.record_failure(*stage, error);
        match stage {
            Stage::Probe => debug!(peer = %self.link.peer, "closed without a word"),
            _ => self.warn("connection failed", *stage, error),
        }
    }

    /// The connection goes on with the next target.
    pub(super) fn record_failover(&self, (stage, error): &Failed) {
        self.link.metrics.failovers.inc();
        self.warn("trying the next target", *stage, error);
    }

    fn warn(&self, what: &str, stage: Stage, error: &io::Error) {
        let failure = Failure::of_connection(what, self.end.side(), error);
        log!(
            warn,
            self,
            stage = stage.name(),
            alert = protocol_error(error)
                .and_then(Error::alert)
                .map(tracing::field::display),
            peer_verified = self.facts.leaf.as_ref().map(|_| self.facts.is_verified),
            peer_names = self.peer_names(),
            "{}",
            failure.with(self.facts.mismatch.as_deref())
        );
    }

    fn peer_names(&self) -> Option<&str> {
        self.facts.leaf.as_ref().map(|leaf| &*leaf.names)
    }
}
