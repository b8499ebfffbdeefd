//! A server whose CRYPTO bytes can be seen and changed, inside its packet protection.

use std::any::Any;
use std::sync::Arc;

use quinn_proto::crypto::{
    self, ExportKeyingMaterialError, HeaderKey, KeyPair, Keys, PacketKey, UnsupportedVersion,
};
use quinn_proto::transport_parameters::TransportParameters;
use quinn_proto::{ConnectionId, ServerConfig, Side, TransportError};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Space {
    Initial,
    Handshake,
    OneRtt,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Passage {
    /// A whole flight.
    Sent(Space),
    /// The bytes of one frame.
    Received(Space),
}

pub(crate) type Edit = Arc<dyn Fn(Passage, &mut Vec<u8>) + Send + Sync>;

pub(crate) fn tampered(mut config: ServerConfig, edit: Edit) -> ServerConfig {
    config.crypto = Arc::new(Config(config.crypto, edit));
    config
}

struct Config(Arc<dyn crypto::ServerConfig>, Edit);

impl crypto::ServerConfig for Config {
    fn initial_keys(&self, version: u32, id: &ConnectionId) -> Result<Keys, UnsupportedVersion> {
        self.0.initial_keys(version, id)
    }

    fn retry_tag(&self, version: u32, id: &ConnectionId, packet: &[u8]) -> [u8; 16] {
        self.0.retry_tag(version, id, packet)
    }

    fn start_session(
        self: Arc<Self>,
        version: u32,
        own: &TransportParameters,
    ) -> Box<dyn crypto::Session> {
        Box::new(Session {
            inner: self.0.clone().start_session(version, own),
            edit: self.1.clone(),
            writing: Space::Initial,
        })
    }
}

struct Session {
    inner: Box<dyn crypto::Session>,
    edit: Edit,
    writing: Space,
}

impl crypto::Session for Session {
    fn read_handshake(&mut self, bytes: &[u8]) -> Result<bool, TransportError> {
        let space = match self.writing {
            Space::OneRtt if self.is_handshaking() => Space::Handshake,
            space => space,
        };
        let mut bytes = bytes.to_vec();
        (self.edit)(Passage::Received(space), &mut bytes);
        self.inner.read_handshake(&bytes)
    }

    fn write_handshake(&mut self, out: &mut Vec<u8>) -> Option<Keys> {
        let keys = self.inner.write_handshake(out);
        if !out.is_empty() {
            (self.edit)(Passage::Sent(self.writing), out);
        }
        self.writing = match (self.writing, &keys) {
            (space, None) => space,
            (Space::Initial, _) => Space::Handshake,
            _ => Space::OneRtt,
        };
        keys
    }

    fn initial_keys(&self, id: &ConnectionId, side: Side) -> Keys {
        self.inner.initial_keys(id, side)
    }

    fn handshake_data(&self) -> Option<Box<dyn Any>> {
        self.inner.handshake_data()
    }

    fn peer_identity(&self) -> Option<Box<dyn Any>> {
        self.inner.peer_identity()
    }

    fn early_crypto(&self) -> Option<(Box<dyn HeaderKey>, Box<dyn PacketKey>)> {
        self.inner.early_crypto()
    }

    fn early_data_accepted(&self) -> Option<bool> {
        self.inner.early_data_accepted()
    }

    fn is_handshaking(&self) -> bool {
        self.inner.is_handshaking()
    }

    fn transport_parameters(&self) -> Result<Option<TransportParameters>, TransportError> {
        self.inner.transport_parameters()
    }

    fn next_1rtt_keys(&mut self) -> Option<KeyPair<Box<dyn PacketKey>>> {
        self.inner.next_1rtt_keys()
    }

    fn is_valid_retry(&self, id: &ConnectionId, header: &[u8], payload: &[u8]) -> bool {
        self.inner.is_valid_retry(id, header, payload)
    }

    fn export_keying_material(
        &self,
        out: &mut [u8],
        label: &[u8],
        context: &[u8],
    ) -> Result<(), ExportKeyingMaterialError> {
        self.inner.export_keying_material(out, label, context)
    }
}
