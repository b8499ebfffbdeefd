//! The handshake as quinn calls it.

use std::any::Any;
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

use kemtls_core::{ConnectionOptions, Error, Violation, quic};
use quinn_proto::crypto::{self, ExportKeyingMaterialError, HeaderKey, KeyPair, Keys, PacketKey};
use quinn_proto::transport_parameters::TransportParameters;
use quinn_proto::{ConnectionId, Side, TransportError, TransportErrorCode};

use crate::Status;
use crate::packets::{self, Secret, Secrets};

/// What a configuration hands to its first connection. Any later one gets the defaults.
#[derive(Default)]
pub(crate) struct Prepared(Mutex<Option<(ConnectionOptions, Status)>>);

impl Prepared {
    pub(crate) fn new(options: ConnectionOptions) -> (Self, Status) {
        let status = Status::new();
        (Self(Mutex::new(Some((options, status.clone())))), status)
    }

    pub(crate) fn take(&self) -> (ConnectionOptions, Status) {
        let prepared = self.0.lock().unwrap_or_else(PoisonError::into_inner).take();
        prepared.unwrap_or_else(|| (ConnectionOptions::new(), Status::new()))
    }
}

pub(crate) fn encode(parameters: &TransportParameters) -> Vec<u8> {
    let mut bytes = Vec::new();
    parameters.write(&mut bytes);
    bytes
}

type Learner = Box<dyn FnOnce(quic::Remembered) + Send + Sync>;

pub(crate) struct Session {
    side: Side,
    status: Status,
    /// Those of the newest space, or of the newest key update.
    secrets: Option<Secrets>,
    has_announced_data: bool,
    learner: Option<Learner>,
}

impl Session {
    /// `learner` is told what a client should remember, once it is confirmed.
    pub(crate) fn new(side: Side, status: Status, learner: Option<Learner>) -> Box<Self> {
        Box::new(Self {
            side,
            status,
            secrets: None,
            has_announced_data: false,
            learner,
        })
    }

    fn pass_on_what_was_learned(&mut self) {
        if self.learner.is_some()
            && let Some(learned) = self.status.read(quic::Handshake::learned)
            && let Some(learner) = self.learner.take()
        {
            learner(learned);
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.status.change(quic::Handshake::end);
    }
}

impl crypto::Session for Session {
    fn initial_keys(&self, dst_cid: &ConnectionId, side: Side) -> Keys {
        Secrets::initial(dst_cid, side).keys()
    }

    fn handshake_data(&self) -> Option<Box<dyn Any>> {
        (self.has_announced_data).then(|| Box::new(self.status.clone()) as _)
    }

    fn peer_identity(&self) -> Option<Box<dyn Any>> {
        Some(Box::new(self.status.peer()?))
    }

    fn early_crypto(&self) -> Option<(Box<dyn HeaderKey>, Box<dyn PacketKey>)> {
        let secret = Secret::from(self.status.read(quic::Handshake::early_secret)?);
        Some((secret.header_key(), secret.packet_key()))
    }

    fn early_data_accepted(&self) -> Option<bool> {
        Some(self.status.read(quic::Handshake::early_data_accepted))
    }

    fn is_handshaking(&self) -> bool {
        !self.status.read(|handshake| !handshake.is_handshaking())
    }

    fn read_handshake(&mut self, bytes: &[u8]) -> Result<bool, TransportError> {
        let has_protocol = self.status.change(|handshake| {
            let received = handshake.receive(bytes, SystemTime::now());
            received.map(|()| handshake.summary().alpn().is_some())
        });
        let has_protocol = has_protocol.ok_or(TransportErrorCode::INTERNAL_ERROR)?;
        let is_news = has_protocol.map_err(transport_error)? && !self.has_announced_data;
        self.has_announced_data |= is_news;
        self.pass_on_what_was_learned();
        Ok(is_news)
    }

    fn transport_parameters(&self) -> Result<Option<TransportParameters>, TransportError> {
        let parameters = self.status.read(|handshake| {
            let mut bytes = handshake.peer_parameters()?;
            Some(TransportParameters::read(self.side, &mut bytes))
        });
        Ok(parameters.transpose()?)
    }

    fn write_handshake(&mut self, out: &mut Vec<u8>) -> Option<Keys> {
        let secrets = self.status.change(|handshake| handshake.write(out));
        self.pass_on_what_was_learned();
        Some(self.secrets.insert(secrets??.into()).keys())
    }

    fn next_1rtt_keys(&mut self) -> Option<KeyPair<Box<dyn PacketKey>>> {
        let next = self.secrets.as_ref()?.updated();
        Some(self.secrets.insert(next).packet_keys())
    }

    fn is_valid_retry(&self, orig_dst_cid: &ConnectionId, header: &[u8], payload: &[u8]) -> bool {
        // The tag's key is public, so the comparison hides nothing.
        payload.split_last_chunk().is_some_and(|(token, tag)| {
            packets::retry_tag(orig_dst_cid, &[header, token].concat()) == *tag
        })
    }

    fn export_keying_material(
        &self,
        out: &mut [u8],
        label: &[u8],
        context: &[u8],
    ) -> Result<(), ExportKeyingMaterialError> {
        let exported = (self.status).read(|handshake| handshake.export(label, context, out).ok());
        exported.ok_or(ExportKeyingMaterialError)
    }
}

/// As on TCP, the peer learns the alert and not the error's text, which may be the application's.
fn transport_error(error: Error) -> TransportError {
    match (&error, error.alert()) {
        // RFC 9001 sections 4.1.3, 4.6.1 and 8.4.
        (Error::Violation(Violation::WrongSpace | Violation::ForbiddenInQuic), _) => {
            TransportErrorCode::PROTOCOL_VIOLATION.into()
        }
        (_, Some(alert)) => TransportError {
            code: TransportErrorCode::crypto(alert.code()),
            frame: None,
            reason: alert.to_string(),
        },
        (_, None) => TransportErrorCode::INTERNAL_ERROR.into(),
    }
}
