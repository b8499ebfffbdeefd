//! The handshake in QUIC's CRYPTO streams (RFC 9001, and `docs/protocol.md`).
//!
//! This is for `kemtls-quic` alone, which depends on this crate's exact version. It is no part of
//! the API, and may change in any release.

mod negotiation;
mod receive;
mod remembered;
mod spaces;

use alloc::vec::Vec;

use kem_certs::pki_types::ServerName;

pub(crate) use negotiation::{MAX_EARLY_DATA, Negotiation, check_ticket};
pub use remembered::Remembered;

use self::receive::Receiver;
use self::spaces::{Space, Spaces};
use crate::client::Attempt;
use crate::config::Settings;
use crate::context::Endpoint;
use crate::machine::Machine;
use crate::platform::clock::Time;
use crate::random::Randomness;
use crate::schedule::TrafficSecret;
use crate::summary::Fact;
use crate::{
    Alert, CipherSuite, ClientConfig, ConnectionOptions, Error, Event, Misuse, PeerIdentity,
    ServerConfig, Side, Summary,
};

/// One end of a handshake.
pub struct Handshake {
    machine: Machine,
    spaces: Spaces,
    receiver: Receiver,
    error: Option<Error>,
}

/// Whether and how a client offers 0-RTT data.
pub enum EarlyData {
    /// It does not.
    Off,
    /// With a ticket that allows it, or with a stored key if the server's parameters are known.
    On(Option<Remembered>),
}

/// What protects one direction's packets.
pub struct Secret(TrafficSecret);

/// Both directions' secrets for the next packet space.
pub struct Secrets {
    /// For what we send.
    pub local: Secret,
    /// For what we receive.
    pub remote: Secret,
}

impl Secret {
    /// The suite that it is for.
    pub fn suite(&self) -> CipherSuite {
        self.0.suite
    }

    /// Its bytes.
    pub fn as_bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

/// Whether a client has a protocol to offer, as QUIC demands.
pub fn client_has_alpn(config: &ClientConfig) -> bool {
    !config.0.settings.alpn.is_empty()
}

/// The same for a server.
pub fn server_has_alpn(config: &ServerConfig) -> bool {
    !config.0.settings.alpn.is_empty()
}

/// The alert in a QUIC error code of the range `CRYPTO_ERROR`.
pub fn alert(code: u8) -> Alert {
    Alert(code)
}

impl Handshake {
    /// Starts a client, with its encoded transport parameters.
    pub fn client(
        config: &ClientConfig,
        server_name: ServerName<'static>,
        mut options: ConnectionOptions,
        parameters: Vec<u8>,
        early_data: EarlyData,
        now: Time,
    ) -> Result<Self, Error> {
        if !options.early_data.is_empty() {
            return Err(Misuse::EarlyDataInQuic.into());
        }
        let settings = &config.0.settings;
        let mut endpoint = endpoint(Side::Client, settings, &mut options);
        endpoint.now = now;
        let mut negotiation = Negotiation::new(parameters);
        if let EarlyData::On(remembered) = early_data {
            negotiation.wants_early_data = true;
            negotiation.remember(remembered, &settings.alpn);
        }
        let mut spaces = Spaces::new(Side::Client, negotiation);
        let machine = Machine::client(config, server_name, &[], endpoint, &mut spaces)?;
        spaces.end_flight()?;
        Ok(Self::new(machine, spaces))
    }

    /// Starts a server, with its encoded transport parameters.
    pub fn server(
        config: &ServerConfig,
        mut options: ConnectionOptions,
        parameters: Vec<u8>,
    ) -> Self {
        let endpoint = endpoint(Side::Server, &config.0.settings, &mut options);
        let spaces = Spaces::new(Side::Server, Negotiation::new(parameters));
        Self::new(Machine::server(config, endpoint), spaces)
    }

    fn new(machine: Machine, spaces: Spaces) -> Self {
        Self {
            machine,
            spaces,
            receiver: Receiver::default(),
            error: None,
        }
    }

    /// Takes the peer's CRYPTO bytes, cut anywhere. A failure is final.
    ///
    /// They count as being in the space that was due after the last [`write`](Self::write). The
    /// caller refuses new bytes in any other.
    pub fn receive(&mut self, bytes: &[u8], now: Time) -> Result<(), Error> {
        if let Some(error) = &self.error {
            return Err(error.clone());
        }
        self.peer_has_answered();
        self.machine.endpoint.now = now;
        let result = (self.receiver).receive(bytes, &mut self.machine, &mut self.spaces);
        result.inspect_err(|error| self.fail(error.clone()))
    }

    /// Appends the CRYPTO bytes of the current space. With secrets, the next space begins.
    ///
    /// Call it at the start and after each Initial or Handshake packet, until it gives nothing.
    pub fn write(&mut self, out: &mut Vec<u8>) -> Option<Secrets> {
        // The next keys would make the rest of the early records a violation.
        if self.error.is_some() || self.receiver.is_inside_early_records() {
            return None;
        }
        let secrets = self.spaces.write(out);
        self.receiver.space = self.spaces.space_due();
        let sent = Fact::BytesSent(self.spaces.handshake_bytes);
        self.machine.endpoint.report.summary.record(sent);
        secrets
    }

    /// Only now can a failure be the fault of what a client offered. A server that is down is silent.
    pub fn peer_has_answered(&mut self) {
        if let Some(attempt) = &mut self.machine.attempt {
            attempt.hello_was_sent();
        }
    }

    /// Ends the handshake for a reason that QUIC has found, and drops the secrets.
    pub fn fail(&mut self, error: Error) {
        if self.error.is_some() {
            return;
        }
        if let Some(alert) = error.alert() {
            let sender = match error {
                Error::AlertReceived(_) => self.side().peer(),
                _ => self.side(),
            };
            let report = &mut self.machine.endpoint.report;
            report.event(Event::Alert { sender, alert });
        }
        self.machine.abandon(&error);
        self.spaces.abandon();
        self.receiver.abandon();
        self.error = Some(error);
    }

    /// Drops the secrets of a connection that has ended.
    pub fn end(&mut self) {
        match &mut self.machine.confirmed {
            Some(confirmed) => confirmed.forget_secrets(),
            None => self.fail(Error::ClosedDuringHandshake),
        }
        self.spaces.abandon();
    }

    /// The secret of 0-RTT packets, on a client that offers them or a server that takes them.
    pub fn early_secret(&self) -> Option<Secret> {
        self.spaces.early_secret.clone().map(Secret)
    }

    /// On a client, whether the server took its 0-RTT packets.
    pub fn early_data_accepted(&self) -> bool {
        self.spaces.negotiation.early_data_accepted
    }

    /// The peer's transport parameters. Until they come, a client has those that it remembered.
    pub fn peer_parameters(&self) -> Option<&[u8]> {
        self.spaces.negotiation.peer_parameters()
    }

    /// What a confirmed client should remember of its server.
    pub fn learned(&self) -> Option<Remembered> {
        let is_due = self.is_confirmed() && self.side() == Side::Client;
        is_due.then(|| self.spaces.negotiation.learned())?
    }

    /// Whether the peer has more to send before 1-RTT. In a full handshake a server's `Finished`
    /// comes after that.
    pub fn is_handshaking(&self) -> bool {
        self.receiver.space != Space::OneRtt
    }

    /// Whether the peer's `Finished` has been verified, and nothing followed it in its space.
    pub fn is_confirmed(&self) -> bool {
        self.machine.confirmed.is_some() && !self.is_handshaking()
    }

    /// As [`Connection::can_write`](crate::Connection::can_write).
    pub fn can_write(&self) -> bool {
        // A server that is still skipping early records has given QUIC no keys or parameters.
        self.error.is_none() && self.machine.may_write() && !self.receiver.is_inside_early_records()
    }

    /// As [`Connection::peer`](crate::Connection::peer).
    pub fn peer(&self) -> Option<&PeerIdentity> {
        let confirmed = self.machine.confirmed.as_ref();
        confirmed.filter(|_| self.is_confirmed())?.peer.as_ref()
    }

    /// As [`Connection::export`](crate::Connection::export).
    pub fn export(&self, label: &[u8], context: &[u8], out: &mut [u8]) -> Result<(), Error> {
        let confirmed = self.machine.confirmed.as_ref();
        let exporter = confirmed.and_then(|confirmed| confirmed.exporter.as_ref());
        let exporter = exporter.filter(|_| self.is_confirmed());
        exporter
            .ok_or(Misuse::NotConfirmed)?
            .export(label, context, out)
    }

    /// What has been settled so far.
    pub fn summary(&self) -> &Summary {
        &self.machine.endpoint.report.summary
    }

    /// Which end this is.
    pub fn side(&self) -> Side {
        self.machine.endpoint.side
    }

    /// Why it has failed, if it has.
    pub fn error(&self) -> Option<&Error> {
        self.error.as_ref()
    }

    /// As [`Connection::is_worth_retrying`](crate::Connection::is_worth_retrying).
    pub fn is_worth_retrying(&self) -> bool {
        let attempt = self.machine.attempt.as_deref();
        attempt.is_some_and(Attempt::is_worth_retrying)
    }
}

fn endpoint(side: Side, settings: &Settings, options: &mut ConnectionOptions) -> Endpoint {
    let observer = options.observer.take();
    let mut endpoint = Endpoint::new(side, settings, observer, Randomness::default());
    endpoint.report.on_peer_chain = options.on_peer_chain.take();
    endpoint
}
