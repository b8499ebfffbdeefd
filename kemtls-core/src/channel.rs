//! What a handshake state acts on: the two directions of the record layer, and the hooks.

use alloc::boxed::Box;
use alloc::sync::Arc;

use kem_certs::pki_types::UnixTime;

use crate::config::Settings;
use crate::msgs::{self, Aligned, HEADER_LEN, Outgoing};
use crate::platform::clock::{self, Time};
use crate::random::Randomness;
use crate::record::{self, ContentType, Opener, RecordCipher};
use crate::schedule::{FinishedKey, TrafficSecret, Transcript};
use crate::{
    Alert, Dialect, Error, Event, KeyLog, KeyStage, Limits, MessageKind, Observer, Operation, Side,
    Summary,
};

/// Room for a message with one ML-KEM ciphertext, so that writing it allocates once.
const USUAL_MESSAGE_LEN: usize = 1792;

pub(crate) struct Channel {
    pub(crate) side: Side,
    pub(crate) dialect: Dialect,
    pub(crate) limits: Limits,
    pub(crate) now: Time,
    pub(crate) randomness: Randomness,
    pub(crate) summary: Summary,
    pub(crate) opener: Opener,
    pub(crate) outgoing: record::Outgoing,
    /// Whether application data may be sent. This says nothing of who the peer is.
    pub(crate) writable: bool,
    /// Whether we have sent `close_notify` or a fatal alert, after which nothing more is sent.
    pub(crate) closed: bool,
    pub(crate) observer: Option<Box<dyn Observer>>,
    key_log: Option<Arc<dyn KeyLog>>,
    pub(crate) client_random: [u8; 32],
}

impl Channel {
    pub(crate) fn new(side: Side, settings: &Settings, randomness: Randomness) -> Self {
        Self {
            side,
            dialect: settings.dialect,
            limits: settings.limits,
            now: clock::EPOCH,
            randomness,
            summary: Summary::default(),
            opener: Opener::default(),
            outgoing: record::Outgoing::default(),
            writable: false,
            closed: false,
            observer: None,
            key_log: settings.key_log.clone(),
            client_random: [0; 32],
        }
    }

    pub(crate) fn unix_time(&self) -> UnixTime {
        UnixTime::since_unix_epoch(clock::since_epoch(self.now))
    }

    pub(crate) fn unix_millis(&self) -> u64 {
        u64::try_from(clock::since_epoch(self.now).as_millis()).unwrap_or(u64::MAX)
    }

    /// Queues a message, and adds it to the transcript.
    pub(crate) fn send(&mut self, message: &impl Outgoing, transcript: &mut Transcript) {
        let start = self.send_untracked(message);
        transcript.add(&self.outgoing.flight[start..]);
    }

    /// Queues a message that is in no transcript. Returns where it begins in the flight.
    pub(crate) fn send_untracked(&mut self, message: &impl Outgoing) -> usize {
        let start = self.outgoing.flight.len();
        if start == 0 {
            self.outgoing.flight.reserve(USUAL_MESSAGE_LEN);
        }
        message.write(self.dialect, &mut self.outgoing.flight);
        self.observe_sent(start);
        start
    }

    /// Queues a message that is already encoded.
    pub(crate) fn send_encoded(&mut self, message: &[u8]) {
        let start = self.outgoing.flight.len();
        self.outgoing.flight.extend_from_slice(message);
        self.observe_sent(start);
    }

    pub(crate) fn send_data(&mut self, data: &[u8]) -> Result<(), Error> {
        self.outgoing.seal_flight()?;
        self.observe(Event::Data {
            sender: self.side,
            len: data.len(),
            key: self.outgoing.stage(),
        });
        self.outgoing.seal(ContentType::ApplicationData, data)
    }

    /// Sends the last record of this side, unless that has been sent.
    pub(crate) fn close_with(&mut self, alert: Alert) -> Result<(), Error> {
        const WARNING: u8 = 1;
        const FATAL: u8 = 2;
        if self.closed {
            return Ok(());
        }
        self.closed = true;
        let level = match alert {
            Alert::CLOSE_NOTIFY => WARNING,
            _ => FATAL,
        };
        self.outgoing.seal_flight()?;
        let sender = self.side;
        self.observe(Event::Alert { sender, alert });
        self.outgoing.seal(ContentType::Alert, &[level, alert.0])
    }

    /// Seals what is queued under the old key first.
    pub(crate) fn set_write_key(&mut self, secret: TrafficSecret) -> Result<(), Error> {
        self.outgoing.seal_flight()?;
        let old_stage = self.outgoing.stage();
        self.announce_key(self.side, old_stage, &secret);
        self.outgoing.cipher = Some(RecordCipher::new(secret)?);
        Ok(())
    }

    /// Returns the cipher that it replaces.
    pub(crate) fn set_read_key(
        &mut self,
        secret: TrafficSecret,
        _: Aligned,
    ) -> Result<Option<RecordCipher>, Error> {
        let old_stage = self.opener.cipher().map(RecordCipher::stage);
        let old_stage = old_stage.unwrap_or(KeyStage::Plaintext);
        self.announce_key(self.side.peer(), old_stage, &secret);
        Ok(self.opener.set_cipher(RecordCipher::new(secret)?))
    }

    /// RFC 9846's Finished key, which comes from the key that `sender` now writes with.
    pub(crate) fn finished_key_of(&self, sender: Side) -> Result<FinishedKey, Error> {
        let cipher = match sender == self.side {
            true => self.outgoing.cipher.as_ref(),
            false => self.opener.cipher(),
        };
        Ok(cipher.ok_or(Error::Encryption)?.secret.finished_key())
    }

    fn announce_key(&mut self, sender: Side, old_stage: KeyStage, secret: &TrafficSecret) {
        let key = secret.stage;
        // Readers of the log derive the keys after a KeyUpdate themselves.
        if key != old_stage
            && let Some(label) = key.key_log_label(sender)
        {
            self.log_secret(label, secret.as_bytes());
        }
        self.observe(Event::KeyChange { sender, key });
    }

    pub(crate) fn log_secret(&self, label: &str, secret: &[u8]) {
        if let Some(key_log) = &self.key_log {
            key_log.log(label, &self.client_random, secret);
        }
    }

    /// Runs a public-key operation between the two events that let an observer time it.
    pub(crate) fn perform<T>(
        &mut self,
        operation: Operation,
        run: impl FnOnce(&mut Randomness) -> T,
    ) -> T {
        self.observe(Event::OperationStarted(operation));
        let result = run(&mut self.randomness);
        self.observe(Event::OperationEnded(operation));
        result
    }

    pub(crate) fn observe(&mut self, event: Event<'_>) {
        if let Some(observer) = &mut self.observer {
            observer.observe(&event);
        }
    }

    pub(crate) fn observe_received(&mut self, message: &[u8], key: KeyStage) {
        if let Some(mut observer) = self.observer.take() {
            self.report(&mut *observer, self.side.peer(), message, key);
            self.observer = Some(observer);
        }
    }

    fn observe_sent(&mut self, start: usize) {
        if let Some(mut observer) = self.observer.take() {
            let message = &self.outgoing.flight[start..];
            self.report(&mut *observer, self.side, message, self.outgoing.stage());
            self.observer = Some(observer);
        }
    }

    fn report(&self, observer: &mut dyn Observer, sender: Side, message: &[u8], key: KeyStage) {
        let kind = MessageKind::from_code(message[0], self.dialect);
        let (kind, fields) = msgs::describe(kind, &message[HEADER_LEN..], &self.limits);
        observer.observe(&Event::Message {
            sender,
            kind,
            len: message.len(),
            key,
            fields: &fields,
        });
    }
}
