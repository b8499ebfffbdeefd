//! QUIC's three packet spaces as the handshake's transport.
//!
//! Two stages of keys have no space of their own, so their messages are nested as TLS records: the
//! early `Certificate` in Initial, and the authenticated stage in Handshake.

use alloc::vec::Vec;
use core::mem;

use super::{Negotiation, Secret, Secrets};
use crate::reassembly::Aligned;
use crate::record::{ContentType, MAX_CONTENT_LEN, RecordCipher};
use crate::schedule::TrafficSecret;
use crate::transport::{FirstUnder, Intent, Transport};
use crate::{Error, KeyStage, Misuse, Side, Violation};

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Space {
    #[default]
    Initial,
    Handshake,
    OneRtt,
}

impl Space {
    /// Where the messages of a stage travel.
    pub(super) fn of(stage: KeyStage) -> Self {
        match stage {
            KeyStage::Plaintext | KeyStage::EarlyHandshake | KeyStage::EarlyData => Self::Initial,
            KeyStage::Handshake | KeyStage::AuthenticatedHandshake => Self::Handshake,
            KeyStage::Application => Self::OneRtt,
        }
    }
}

/// The keys of one direction.
pub(super) struct Direction {
    pub(super) stage: KeyStage,
    /// In a nested stage.
    pub(super) cipher: Option<RecordCipher>,
    /// By space, until QUIC takes them.
    secrets: [Option<TrafficSecret>; 3],
}

impl Direction {
    fn new() -> Self {
        Self {
            stage: KeyStage::Plaintext,
            cipher: None,
            secrets: Default::default(),
        }
    }

    fn enter(&mut self, stage: KeyStage) {
        (self.stage, self.cipher) = (stage, None);
    }

    fn install(&mut self, secret: TrafficSecret) -> Result<(), Error> {
        self.enter(secret.stage);
        match self.stage {
            KeyStage::EarlyHandshake | KeyStage::AuthenticatedHandshake => {
                self.cipher = Some(RecordCipher::new(secret)?);
            }
            stage => self.secrets[Space::of(stage) as usize] = Some(secret),
        }
        Ok(())
    }
}

pub(super) struct Spaces {
    side: Side,
    pub(super) negotiation: Negotiation,
    pub(super) reading: Direction,
    writing: Direction,
    pub(super) early_secret: Option<TrafficSecret>,
    flight: Vec<u8>,
    /// By space, until QUIC takes it.
    output: [Vec<u8>; 3],
    /// The last space whose secrets QUIC has taken.
    newest: Space,
    /// All output so far, but for tickets.
    pub(super) handshake_bytes: usize,
}

impl Spaces {
    pub(super) fn new(side: Side, negotiation: Negotiation) -> Self {
        Self {
            side,
            negotiation,
            reading: Direction::new(),
            writing: Direction::new(),
            early_secret: None,
            flight: Vec::new(),
            output: Default::default(),
            newest: Space::Initial,
            handshake_bytes: 0,
        }
    }

    /// Moves the flight to the output of its space.
    pub(super) fn end_flight(&mut self) -> Result<(), Error> {
        let (flight, stage) = (mem::take(&mut self.flight), self.writing.stage);
        if flight.is_empty() {
            return Ok(());
        }
        let mut bytes = Vec::new();
        match &mut self.writing.cipher {
            Some(cipher) => (flight.chunks(MAX_CONTENT_LEN))
                .try_for_each(|piece| cipher.seal(ContentType::Handshake, piece, &mut bytes))?,
            None => bytes = flight,
        }
        let output = &mut self.output[Space::of(stage) as usize];
        let start = output.len();
        if stage == KeyStage::EarlyHandshake {
            // With this, a server that declines the records can skip them.
            output.extend((bytes.len() as u32).to_be_bytes());
        }
        output.extend_from_slice(&bytes);
        let has_one_rtt_secret =
            self.newest == Space::OneRtt || self.writing.secrets[Space::OneRtt as usize].is_some();
        if !has_one_rtt_secret {
            self.handshake_bytes += output.len() - start;
        }
        Ok(())
    }

    pub(super) fn write(&mut self, out: &mut Vec<u8>) -> Option<Secrets> {
        out.extend(mem::take(&mut self.output[self.newest as usize]));
        let next = match self.newest {
            Space::Initial => Space::Handshake,
            Space::Handshake => Space::OneRtt,
            Space::OneRtt => return None,
        };
        let local = &mut self.writing.secrets[next as usize];
        let remote = self.reading.secrets[next as usize].take_if(|_| local.is_some())?;
        self.newest = next;
        if next == Space::OneRtt && self.reading.stage == KeyStage::Application {
            self.early_secret = None;
        }
        Some(Secrets {
            local: Secret(local.take()?),
            remote: Secret(remote),
        })
    }

    /// Where the peer's next bytes belong, as far as QUIC has the keys.
    pub(super) fn space_due(&self) -> Space {
        match self.newest {
            Space::Initial => Space::Initial,
            _ => Space::of(self.reading.stage),
        }
    }

    pub(super) fn abandon(&mut self) {
        (self.reading, self.writing) = (Direction::new(), Direction::new());
        (self.early_secret, self.flight, self.output) = Default::default();
    }
}

impl Transport for Spaces {
    fn has_records(&self) -> bool {
        false
    }

    fn quic(&self) -> Option<&Negotiation> {
        Some(&self.negotiation)
    }

    fn quic_mut(&mut self) -> Option<&mut Negotiation> {
        Some(&mut self.negotiation)
    }

    fn flight(&mut self) -> &mut Vec<u8> {
        &mut self.flight
    }

    fn write_stage(&self) -> KeyStage {
        self.writing.stage
    }

    fn is_closed(&self) -> bool {
        false
    }

    fn install_write_secret(&mut self, secret: TrafficSecret) -> Result<(), Error> {
        self.end_flight()?;
        if secret.stage == KeyStage::EarlyData {
            self.early_secret = Some(secret);
            return Ok(());
        }
        self.writing.install(secret)
    }

    fn install_read_secret(
        &mut self,
        secret: TrafficSecret,
        _: FirstUnder,
        _: Aligned,
    ) -> Result<(), Error> {
        if secret.stage == KeyStage::EarlyData {
            self.early_secret = Some(secret);
            return Ok(());
        }
        if secret.stage == KeyStage::Application {
            // A server drops its Handshake space now, so a full handshake's `Finished` goes in 1-RTT.
            if self.writing.stage == KeyStage::AuthenticatedHandshake {
                self.end_flight()?;
                self.writing.enter(KeyStage::Application);
            }
            // It was foreseen.
            if self.newest == Space::OneRtt {
                self.early_secret = None;
                self.reading.enter(KeyStage::Application);
                return Ok(());
            }
        }
        self.reading.install(secret)
    }

    fn foresee_read_secret(&mut self, secret: &TrafficSecret) {
        self.reading.secrets[Space::OneRtt as usize] = Some(secret.clone());
        // The server's `Finished` comes under this secret, but the client's does not.
        if self.side == Side::Client {
            self.reading.enter(KeyStage::Application);
        }
    }

    fn send_early_data(&mut self, _: &[u8]) -> Result<(), Error> {
        Err(Misuse::EarlyDataInQuic.into())
    }

    fn announce(&mut self, intent: Intent) -> Result<(), Error> {
        if let Intent::RetryReceived = intent {
            self.writing.enter(KeyStage::Plaintext);
        }
        Ok(())
    }

    /// RFC 9001 section 6.
    fn follow_key_update(&mut self, _: bool, _: Aligned) -> Result<(), Error> {
        Err(Violation::KeyUpdateInQuic.into())
    }
}
