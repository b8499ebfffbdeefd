//! TLS records as the handshake's transport, and all else that they carry.

use alloc::vec::Vec;
use core::mem;

use super::{
    Content, ContentType, HEADER_LEN, Longest, MAX_CONTENT_LEN, Opener, Outgoing, Record,
    RecordCipher,
};
use crate::context::{Context, Endpoint};
use crate::machine::Machine;
use crate::msgs::{self, KeyUpdate};
use crate::reassembly::Aligned;
use crate::schedule::TrafficSecret;
use crate::summary::Fact;
use crate::transport::{FirstUnder, Intent, Transport};
use crate::{Alert, Error, Event, KeyStage, Limits, Misuse, Violation};

/// Room for a message with one ML-KEM ciphertext, so that writing it allocates once. A device
/// would rather allocate twice.
const USUAL_MESSAGE_LEN: usize = if cfg!(target_os = "none") { 0 } else { 1792 };

#[derive(Default)]
pub(crate) struct Records {
    pub(crate) opener: Opener,
    pub(crate) outgoing: Outgoing,
    /// 0-RTT data that is accepted and unread.
    pub(crate) early_data: Vec<u8>,
    early_data_room: usize,
    skipping_room: usize,
    /// Records and `KeyUpdate`s that the peer has sent since its last data.
    empty_records: u8,
    /// Counted apart, so that the one in every handshake takes none of the room for empty records.
    change_cipher_specs: u8,
    is_past_first_hello: bool,
    owes_key_update: bool,
    awaits_key_update: bool,
    /// Whether we have sent `close_notify` or a fatal alert, after which nothing more is sent.
    closed: bool,
    pub(crate) peer_closed: bool,
}

impl Records {
    pub(crate) fn new(limits: &Limits) -> Self {
        Self {
            early_data_room: limits.early_data as usize,
            skipping_room: limits.skipped_records(),
            ..Self::default()
        }
    }

    /// How long the next record's body may be, so that a longer one is refused from its header.
    pub(crate) fn longest(&self, limits: &Limits) -> Longest {
        Longest {
            // Only hellos come in the clear, each alone in its records.
            plain: MAX_CONTENT_LEN.min(msgs::HEADER_LEN + limits.other_message as usize),
            protected: self.opener.longest_body(),
        }
    }

    /// Returns how many bytes at the start of the record's body are application data.
    pub(crate) fn receive(
        &mut self,
        mut record: Record<'_>,
        machine: &mut Machine,
    ) -> Result<usize, Error> {
        let wire_len = HEADER_LEN + record.body.len();
        let opened = self.opener.open(&mut record)?;
        let is_traffic = opened.is_some_and(|content| {
            content.content_type == ContentType::ApplicationData
                || content.stage == KeyStage::Application
        });
        if !is_traffic {
            machine
                .endpoint
                .report
                .summary
                .record(Fact::BytesReceived(wire_len));
        }
        let Some(Content {
            content_type,
            len,
            stage,
        }) = opened
        else {
            return Ok(0);
        };
        let content = &record.body[..len];
        match content_type {
            ContentType::Handshake if content.is_empty() => Err(Violation::UnexpectedRecord)?,
            ContentType::Handshake => machine.receive(content, stage, self)?,
            _ if machine.is_inside_a_message() => Err(Violation::InterleavedRecord)?,
            ContentType::ApplicationData => return self.on_data(content, stage, machine),
            ContentType::Alert => self.on_alert(content, machine)?,
            ContentType::ChangeCipherSpec => self.on_change_cipher_spec(content, machine)?,
        }
        Ok(0)
    }

    fn on_data(
        &mut self,
        data: &[u8],
        key: KeyStage,
        machine: &mut Machine,
    ) -> Result<usize, Error> {
        let kept = match key {
            KeyStage::Application if machine.confirmed.is_some() => data.len(),
            KeyStage::EarlyData => {
                let room = self.early_data_room.checked_sub(data.len());
                self.early_data_room = room.ok_or(Violation::TooMuchEarlyData)?;
                self.early_data.extend_from_slice(data);
                0
            }
            _ => return Err(Violation::DataBeforeFinished.into()),
        };
        match data.len() {
            0 => count_empty(&mut self.empty_records)?,
            len => {
                self.empty_records = 0;
                let sender = machine.endpoint.side.peer();
                machine
                    .endpoint
                    .report
                    .event(Event::Data { sender, len, key });
            }
        }
        Ok(kept)
    }

    fn on_alert(&mut self, content: &[u8], machine: &mut Machine) -> Result<(), Error> {
        // RFC 9846 section 6: the level carries no meaning.
        let alert = match *content {
            [_level, description] => Alert(description),
            [] => return Err(Violation::UnexpectedRecord.into()),
            _ => return Err(Violation::MalformedAlert.into()),
        };
        let sender = machine.endpoint.side.peer();
        machine
            .endpoint
            .report
            .event(Event::Alert { sender, alert });
        match alert {
            Alert::USER_CANCELED => count_empty(&mut self.empty_records),
            Alert::CLOSE_NOTIFY if machine.confirmed.is_none() => Err(Error::ClosedDuringHandshake),
            Alert::CLOSE_NOTIFY => {
                self.peer_closed = true;
                Ok(())
            }
            _ => Err(Error::AlertReceived(alert)),
        }
    }

    /// RFC 9846 section 5: tolerated from the first `ClientHello` to the peer's `Finished`.
    fn on_change_cipher_spec(&mut self, content: &[u8], machine: &Machine) -> Result<(), Error> {
        if content != [1] || !self.is_past_first_hello || machine.confirmed.is_some() {
            return Err(Violation::UnexpectedRecord.into());
        }
        count_empty(&mut self.change_cipher_specs)
    }

    pub(crate) fn send_data(&mut self, data: &[u8], endpoint: &mut Endpoint) -> Result<(), Error> {
        let records = data.len().div_ceil(self.outgoing.content_len()) as u64;
        let worn_out = self.outgoing.cipher.as_ref().is_some_and(|cipher| {
            // One record is kept for the KeyUpdate itself.
            cipher.sequence + records >= cipher.secret.suite.records_per_key()
        });
        if mem::take(&mut self.owes_key_update) || worn_out {
            self.update_write_key(false, endpoint)?;
        }
        let (sender, len, key) = (endpoint.side, data.len(), KeyStage::Application);
        endpoint.report.event(Event::Data { sender, len, key });
        self.seal_after_flight(ContentType::ApplicationData, data)
    }

    pub(crate) fn update_write_key(
        &mut self,
        requested: bool,
        endpoint: &mut Endpoint,
    ) -> Result<(), Error> {
        let cipher = self.outgoing.cipher.as_ref();
        let secret = cipher.ok_or(Misuse::NotWritable)?.secret.updated();
        // RFC 9846 section 4.7.3: no second request before the answer.
        let requested = requested && !mem::replace(&mut self.awaits_key_update, true);
        // An answer that we ask for is not the peer's idling.
        self.empty_records = self.empty_records.saturating_sub(requested.into());
        Context::new(endpoint, self).send_untracked(&KeyUpdate { requested });
        let (sender, key) = (endpoint.side, KeyStage::Application);
        endpoint.report.event(Event::KeyChange { sender, key });
        self.install_write_secret(secret)
    }

    /// Sends the last record of this side, unless that has been sent.
    pub(crate) fn close_with(
        &mut self,
        alert: Alert,
        endpoint: &mut Endpoint,
    ) -> Result<(), Error> {
        const WARNING: u8 = 1;
        const FATAL: u8 = 2;
        if mem::replace(&mut self.closed, true) {
            return Ok(());
        }
        let level = match alert {
            Alert::CLOSE_NOTIFY => WARNING,
            _ => FATAL,
        };
        let sender = endpoint.side;
        endpoint.report.event(Event::Alert { sender, alert });
        self.seal_after_flight(ContentType::Alert, &[level, alert.0])
    }

    /// Drops the keys after a failure.
    pub(crate) fn abandon(&mut self) {
        self.opener = Opener::default();
        self.outgoing.cipher = None;
    }

    fn seal_after_flight(
        &mut self,
        content_type: ContentType,
        content: &[u8],
    ) -> Result<(), Error> {
        self.outgoing.seal_flight()?;
        self.outgoing.seal(content_type, content)
    }
}

impl Transport for Records {
    fn has_records(&self) -> bool {
        true
    }

    fn flight(&mut self) -> &mut Vec<u8> {
        if self.outgoing.flight.is_empty() {
            self.outgoing.flight.reserve(USUAL_MESSAGE_LEN);
        }
        &mut self.outgoing.flight
    }

    fn send_alone(&mut self, message: &[u8]) -> Result<(), Error> {
        self.seal_after_flight(ContentType::Handshake, message)
    }

    fn write_stage(&self) -> KeyStage {
        self.outgoing.stage()
    }

    fn is_closed(&self) -> bool {
        self.closed
    }

    fn install_write_secret(&mut self, secret: TrafficSecret) -> Result<(), Error> {
        self.outgoing.seal_flight()?;
        self.outgoing.cipher = Some(RecordCipher::new(secret)?);
        Ok(())
    }

    fn install_read_secret(
        &mut self,
        secret: TrafficSecret,
        first: FirstUnder,
        _: Aligned,
    ) -> Result<(), Error> {
        let earlier = self.opener.set_cipher(RecordCipher::new(secret)?);
        match first {
            FirstUnder::NextMessage => {}
            FirstUnder::DeclinedEarlyRecords => self.opener.skip_early_records(self.skipping_room),
            FirstUnder::ProofOfKey => self.opener.await_proof_of_key(None),
            FirstUnder::ProofOfKeyOrAlert => self.opener.await_proof_of_key(earlier),
        }
        Ok(())
    }

    fn send_early_data(&mut self, data: &[u8]) -> Result<(), Error> {
        self.seal_after_flight(ContentType::ApplicationData, data)
    }

    /// Most of this is the disguise as TLS 1.2 (RFC 9846 appendix E.4).
    fn announce(&mut self, intent: Intent) -> Result<(), Error> {
        let outgoing = &mut self.outgoing;
        match intent {
            Intent::FirstHelloFollows => {
                self.is_past_first_hello = true;
                (outgoing.is_first_hello, outgoing.owes_change_cipher_spec) = (true, true);
            }
            Intent::HelloReceived { has_session_id } => {
                self.is_past_first_hello = true;
                outgoing.owes_change_cipher_spec = has_session_id;
            }
            Intent::RetrySent {
                declined_early_records,
            } => {
                outgoing.seal_flight()?;
                outgoing.send_owed_change_cipher_spec();
                if declined_early_records {
                    self.opener.skip_early_records(self.skipping_room);
                }
            }
            Intent::OwnRecordLimit(limit) => self.opener.size_limit = Some(limit),
            Intent::PeerRecordLimit(limit) => outgoing.size_limit = Some(limit),
            Intent::RetryReceived => outgoing.cipher = None,
            Intent::SecondHelloFollows => outgoing.send_owed_change_cipher_spec(),
        }
        Ok(())
    }

    fn follow_key_update(&mut self, requested: bool, aligned: Aligned) -> Result<(), Error> {
        count_empty(&mut self.empty_records)?;
        // The answer is due only before our next data (RFC 9846 section 4.7.3). Waiting until then
        // means that a peer which never reads cannot make us queue answers.
        self.owes_key_update |= requested;
        self.awaits_key_update = false;
        let cipher = self.opener.cipher().ok_or(Violation::UnexpectedRecord)?;
        self.install_read_secret(cipher.secret.updated(), FirstUnder::NextMessage, aligned)
    }
}

fn count_empty(count: &mut u8) -> Result<(), Error> {
    *count += 1;
    if *count > Limits::EMPTY_RECORDS {
        return Err(Violation::TooManyEmptyRecords.into());
    }
    Ok(())
}
