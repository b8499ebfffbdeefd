//! The steps of a connection that both ends take, each logged, counted and reported.

use std::io;
use std::time::Instant;

use kemtls_core::{Connection, ConnectionOptions, Error, PeerIdentity, Side};
use kemtls_tokio::Stream;
use tracing::{debug, info, warn};

use super::TunnelFlags;
use super::metrics::{Metrics, Stage, kind_of};
use super::socket::{Peer, Socket};
use crate::shared::failure::{Failure, protocol_error};
use crate::shared::gate::Pass;
use crate::shared::report::Reporter;

/// A certificate can hold thousands of names. `--report` has them all.
const MAX_NAMES_LEN: usize = 1024;

/// One connection, and where its events go.
pub(super) struct Link<'a> {
    pub(super) peer: Peer,
    pub(super) pass: &'a mut Pass,
    pub(super) reporter: &'a Reporter,
    pub(super) flags: &'a TunnelFlags,
    pub(super) side: Side,
    pub(super) metrics: &'a Metrics,
}

impl Link<'_> {
    pub(super) fn options(&self) -> ConnectionOptions {
        self.flags.common.options(format_args!("{}: ", self.peer))
    }

    pub(super) async fn connect(&self) -> Result<Socket, (Stage, io::Error)> {
        let connected = self.flags.target.connect(self.flags.connect_timeout).await;
        connected.map_err(|error| self.cannot_reach(&error))
    }

    /// Says that an error is about the target.
    pub(super) fn cannot_reach(&self, error: &io::Error) -> (Stage, io::Error) {
        let text = format!("{}: {error}", self.flags.target);
        (Stage::Connect, io::Error::new(error.kind(), text))
    }

    /// Counts the connection against its peer, once that is known.
    pub(super) fn claim_place(&mut self) -> Result<(), (Stage, io::Error)> {
        self.pass.claim_for(self.peer.0).map_err(|error| {
            self.reporter.record_unstarted(&error);
            (Stage::Handshake, error)
        })
    }

    /// Runs the handshake to the peer's `Finished`, and turns away a peer that `admits` refuses.
    pub(super) async fn handshake(
        &mut self,
        stream: &mut Stream<Socket>,
        admits: impl Fn(Option<&PeerIdentity>) -> bool,
    ) -> Result<(), (Stage, io::Error)> {
        let (started, header_len) = (Instant::now(), stream.get_ref().bytes_read());
        let mut result = self.pass.unless_evicted(stream.confirmed()).await;
        if result.is_ok() && !admits(stream.connection().peer()) {
            let peer_names = peer_names(stream.connection());
            warn!(peer = %self.peer, peer_names, "no --allow-dns or --allow-uri names this client");
            let denial = async {
                stream.deny().await;
                Ok(())
            };
            let _ = self.pass.unless_evicted(denial).await;
            result = Err(io::Error::other(Error::AccessDenied));
        }
        let connection = stream.connection();
        self.reporter.record(connection, result.as_ref().err());
        // A refusal can arrive together with the peer's Finished.
        if let (Ok(()), Some(refusal @ Error::AlertReceived(_))) = (&result, connection.error()) {
            result = Err(io::Error::other(refusal.clone()));
        }
        result.map_err(|error| {
            let said_nothing = self.side == Side::Server
                && stream.get_ref().bytes_read() == header_len
                && has_left(&error);
            let stage = if said_nothing {
                Stage::Probe
            } else {
                Stage::Handshake
            };
            (stage, error)
        })?;
        self.pass.trust();
        let summary = connection.summary();
        self.metrics.record_handshake(summary, started.elapsed());
        info!(
            peer = %self.peer,
            mode = summary.mode().map(|mode| mode.name()),
            group = summary.group().map(|group| group.name()),
            authentication = kind_of(summary.server_algorithm()),
            server_auth = summary.server_algorithm().map(|algorithm| algorithm.name()),
            client_auth = summary.client_algorithm().map(|algorithm| algorithm.name()),
            peer_names = peer_names(connection),
            "connected"
        );
        Ok(())
    }

    pub(super) fn record_failure(&self, stage: Stage, error: &io::Error) {
        self.metrics.record_failure(stage, error);
        let peer = self.peer;
        let alert = protocol_error(error).and_then(Error::alert);
        match stage {
            Stage::Probe => debug!(%peer, "closed without a word"),
            _ => warn!(
                %peer,
                stage = stage.name(),
                alert = alert.map(tracing::field::display),
                "{}",
                Failure::of_connection("connection failed", self.side, error)
            ),
        }
    }
}

/// Whether the peer closed or reset its connection, as a balancer's health check does.
pub(super) fn has_left(error: &io::Error) -> bool {
    use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    matches!(error.kind(), BrokenPipe | ConnectionReset | UnexpectedEof)
}

/// Joined by commas, so a comma within a URI is written as `%2C`.
fn peer_names(connection: &Connection) -> String {
    let names = connection.peer().map(PeerIdentity::names);
    let names = names.unwrap_or_default();
    let mut len = 0;
    let mut shown: Vec<_> = (names.iter())
        .map(|name| name.to_string().replace(',', "%2C"))
        .take_while(|name| {
            len += name.len() + 1;
            len <= MAX_NAMES_LEN
        })
        .collect();
    if shown.len() < names.len() {
        shown.push(format!("({} more)", names.len() - shown.len()));
    }
    shown.join(",")
}
