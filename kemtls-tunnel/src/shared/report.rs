//! The JSON lines of `--report`.

use std::io;
use std::path::Path;
use std::sync::Arc;

use kemtls_core::{OfferStatus, PeerIdentity, Summary};
use serde::Serialize;

use crate::shared::console;
use crate::shared::failure::{Failure, protocol_error};
use crate::shared::spool::{Kind, Spool};

/// Does nothing without the flag.
pub struct Reporter(Option<Arc<Spool>>, Transport);

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Transport {
    Tcp,
    Quic,
}

#[derive(Serialize)]
struct Line<'a> {
    transport: Transport,
    mode: Option<&'static str>,
    client_authenticated: bool,
    group: Option<&'static str>,
    cipher_suite: Option<&'static str>,
    server_auth: Option<&'static str>,
    client_auth: Option<&'static str>,
    early_data: bool,
    hello_retry: bool,
    backend: Option<&'static str>,
    peer_names: Vec<String>,
    alpn: Option<std::borrow::Cow<'a, str>>,
    handshake_bytes_sent: usize,
    handshake_bytes_received: usize,
    error: Option<String>,
    alert: Option<String>,
}

impl Reporter {
    pub fn open(path: Option<&Path>, transport: Transport) -> Result<Self, Failure> {
        let open = |path| Spool::to_file(Kind::Report, path);
        Ok(Self(path.map(open).transpose()?, transport))
    }

    /// Records how a handshake ended.
    #[cfg(unix)]
    pub(crate) fn record(&self, connection: &kemtls_core::Connection, error: Option<&io::Error>) {
        // The peer's verdict on our certificate can arrive together with its Finished.
        let late = connection.error().cloned().map(io::Error::from);
        self.write(
            connection.summary(),
            connection.peer(),
            error.or(late.as_ref()),
        );
    }

    /// Records a connection that failed before its handshake began.
    pub fn record_unstarted(&self, error: &io::Error) {
        self.write(&Summary::default(), None, Some(error));
    }

    pub fn write(&self, summary: &Summary, peer: Option<&PeerIdentity>, error: Option<&io::Error>) {
        let Some(spool) = &self.0 else {
            return;
        };
        let names = peer.map(PeerIdentity::names).unwrap_or_default();
        let alert = error
            .and_then(protocol_error)
            .and_then(|error| error.alert());
        let line = Line {
            transport: self.1,
            mode: summary.mode().map(|mode| mode.name()),
            client_authenticated: summary.client_algorithm().is_some(),
            group: summary.group().map(|group| group.name()),
            cipher_suite: summary.cipher_suite().map(|suite| suite.name()),
            server_auth: summary.server_algorithm().map(|algorithm| algorithm.name()),
            client_auth: summary.client_algorithm().map(|algorithm| algorithm.name()),
            early_data: summary.early_data() == OfferStatus::Accepted,
            hello_retry: summary.hello_retry(),
            backend: kem_suite::mlkem_backend().ok(),
            peer_names: names.iter().map(ToString::to_string).collect(),
            alpn: summary.alpn().map(String::from_utf8_lossy),
            handshake_bytes_sent: summary.handshake_bytes_sent(),
            handshake_bytes_received: summary.handshake_bytes_received(),
            error: error.map(ToString::to_string),
            alert: alert.map(|alert| alert.to_string()),
        };
        // Strings, numbers and booleans always serialise.
        let json = serde_json::to_string(&line).unwrap_or_default();
        spool.push(console::printable(&json) + "\n");
    }
}

/// One line for people: the mode, the group, and how each side authenticated.
pub fn describe(summary: &Summary) -> String {
    let mut parts = Vec::new();
    parts.extend(summary.mode().map(|mode| mode.to_string()));
    parts.extend(summary.group().map(|group| format!("group {group}")));
    parts.extend(summary.cipher_suite().map(|suite| suite.to_string()));
    for (side, algorithm) in [
        ("server", summary.server_algorithm()),
        ("client", summary.client_algorithm()),
    ] {
        parts.push(match algorithm {
            Some(kem_suite::KeyAlgorithm::Kem(kem)) => format!("{side} by KEM ({kem})"),
            Some(signature) => format!("{side} by signature ({signature})"),
            None => format!("{side} anonymous"),
        });
    }
    match summary.early_data() {
        OfferStatus::Accepted => parts.push("0-RTT accepted".into()),
        OfferStatus::Declined => parts.push("0-RTT declined".into()),
        _ => {}
    }
    parts.join(", ")
}
