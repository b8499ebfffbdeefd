//! What carries a handshake. TLS records do, and so do QUIC's packet spaces.

use alloc::vec::Vec;

use crate::reassembly::Aligned;
use crate::schedule::TrafficSecret;
use crate::{Error, KeyStage};

/// All that the handshake asks of the layer below it.
pub(crate) trait Transport {
    /// Whether it has what RFC 9001 section 8 leaves out: the disguise as TLS 1.2 with a session
    /// ID, `EndOfEarlyData`, and records whose size can be limited.
    fn has_records(&self) -> bool;

    /// What only QUIC negotiates.
    #[cfg(not(target_os = "none"))]
    fn quic(&self) -> Option<&crate::quic::Negotiation> {
        None
    }

    #[cfg(not(target_os = "none"))]
    fn quic_mut(&mut self) -> Option<&mut crate::quic::Negotiation> {
        None
    }

    /// The messages that are to go out under the current write secret, for appending to.
    fn flight(&mut self) -> &mut Vec<u8>;

    /// Sends the only message under the current write secret, which need not be copied to the flight.
    fn send_alone(&mut self, message: &[u8]) -> Result<(), Error> {
        self.flight().extend_from_slice(message);
        Ok(())
    }

    fn write_stage(&self) -> KeyStage;

    /// Whether this side has ended its sending.
    fn is_closed(&self) -> bool;

    /// What is in the flight still goes under the secret before.
    fn install_write_secret(&mut self, secret: TrafficSecret) -> Result<(), Error>;

    fn install_read_secret(
        &mut self,
        secret: TrafficSecret,
        first: FirstUnder,
        aligned: Aligned,
    ) -> Result<(), Error>;

    /// The peer's application secret is known, though its `Finished` is still to come. A transport
    /// that must have both directions' keys at once takes it here.
    fn foresee_read_secret(&mut self, _: &TrafficSecret) {}

    fn send_early_data(&mut self, data: &[u8]) -> Result<(), Error>;

    fn announce(&mut self, intent: Intent) -> Result<(), Error>;

    /// The peer has sent a `KeyUpdate`, which may ask for one of ours.
    fn follow_key_update(&mut self, requested: bool, aligned: Aligned) -> Result<(), Error>;
}

/// What may come first under a new read secret.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum FirstUnder {
    NextMessage,
    /// Early records that we declined, under a key that we do not have.
    DeclinedEarlyRecords,
    /// The first sign that the server holds its KEM key. If it does not open, the server does not.
    ProofOfKey,
    /// The same, or an alert under the secret before, from a server that did not get that far.
    ProofOfKeyOrAlert,
}

/// A turn of the handshake that is neither a message nor a secret.
#[derive(Clone, Copy)]
pub(crate) enum Intent {
    FirstHelloFollows,
    HelloReceived {
        has_session_id: bool,
    },
    RetrySent {
        declined_early_records: bool,
    },
    /// Our early records are lost, and what follows them is in the clear again.
    RetryReceived,
    SecondHelloFollows,
    /// We have told the peer this `record_size_limit`.
    OwnRecordLimit(u16),
    PeerRecordLimit(u16),
}
