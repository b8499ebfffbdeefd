//! Takes opened records to the handshake, and runs the connection after it.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::mem;

use crate::budget::Account;
use crate::channel::Channel;
use crate::msgs::{HEADER_LEN, KeyUpdate, Message};
use crate::record::{self, Content, ContentType, MAX_CONTENT_LEN, Opener, Record};
use crate::state::{Confirmed, Next, State};
use crate::{Alert, Error, Event, KeyStage, Limits, MessageKind, Misuse, Side, Violation};

pub(crate) struct Machine {
    pub(crate) channel: Channel,
    /// `None` once the handshake has ended, either way.
    state: Option<Box<dyn State>>,
    pub(crate) confirmed: Option<Confirmed>,
    /// The start of a handshake message whose end is in a later record.
    partial_message: Vec<u8>,
    /// The length of the handshake's whole messages, which bounds what its state keeps of them.
    handled_len: usize,
    /// A server's, until the handshake has ended.
    pub(crate) account: Option<Account>,
    /// 0-RTT data that is accepted and unread.
    pub(crate) early_data: Vec<u8>,
    early_data_room: usize,
    /// Records and `KeyUpdate`s that the peer has sent since its last data.
    empty_records: u8,
    /// Counted apart, so that the one in every handshake takes none of the room for empty records.
    change_cipher_specs: u8,
    owes_key_update: bool,
    awaits_key_update: bool,
    pub(crate) peer_closed: bool,
}

impl Machine {
    pub(crate) fn new(channel: Channel, state: Box<dyn State>) -> Self {
        Self {
            early_data_room: channel.limits.early_data as usize,
            channel,
            state: Some(state),
            confirmed: None,
            partial_message: Vec::new(),
            handled_len: 0,
            account: None,
            early_data: Vec::new(),
            empty_records: 0,
            change_cipher_specs: 0,
            owes_key_update: false,
            awaits_key_update: false,
            peer_closed: false,
        }
    }

    /// Drops the keys after a failure (RFC 9846 section 6.2). The peer's identity stays.
    pub(crate) fn abandon(&mut self) {
        (self.state, self.account) = (None, None);
        self.partial_message = Vec::new();
        self.channel.opener = Opener::default();
        self.channel.outgoing.cipher = None;
        if let Some(confirmed) = &mut self.confirmed {
            (confirmed.exporter, confirmed.tickets) = (None, None);
        }
    }

    /// Leaves a large handshake with the budget while it waits. `also_held` counts towards it.
    pub(crate) fn rest(&mut self, also_held: usize) {
        let Some(account) = &mut self.account else {
            return;
        };
        let len = self.handled_len + self.partial_message.capacity() + also_held;
        let mut memory = Some((self.state.take(), mem::take(&mut self.partial_message)));
        account.deposit(&mut memory, len);
        (self.state, self.partial_message) = memory.unwrap_or_default();
    }

    /// Undoes [`rest`](Self::rest).
    pub(crate) fn wake(&mut self) -> Result<(), Error> {
        let mut memory = None;
        if let Some(account) = &mut self.account {
            account.withdraw(&mut memory)?;
        }
        if let Some(memory) = memory {
            (self.state, self.partial_message) = memory;
        }
        Ok(())
    }

    /// Returns how many bytes at the start of the record's body are application data.
    pub(crate) fn on_record(&mut self, mut record: Record<'_>) -> Result<usize, Error> {
        let wire_len = record::HEADER_LEN + record.body.len();
        let opened = self.channel.opener.open(&mut record)?;
        let is_traffic = opened.is_some_and(|content| {
            content.content_type == ContentType::ApplicationData
                || content.stage == KeyStage::Application
        });
        if !is_traffic {
            self.channel.summary.bytes_received += wire_len;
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
            ContentType::Handshake => self.on_handshake(content, stage)?,
            _ if !self.partial_message.is_empty() => Err(Violation::InterleavedRecord)?,
            ContentType::ApplicationData => return self.on_data(content, stage),
            ContentType::Alert => self.on_alert(content)?,
            ContentType::ChangeCipherSpec => self.on_change_cipher_spec(content)?,
        }
        Ok(0)
    }

    fn on_data(&mut self, data: &[u8], key: KeyStage) -> Result<usize, Error> {
        let kept = match key {
            KeyStage::Application if self.confirmed.is_some() => data.len(),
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
                let sender = self.channel.side.peer();
                self.channel.observe(Event::Data { sender, len, key });
            }
        }
        Ok(kept)
    }

    fn on_alert(&mut self, content: &[u8]) -> Result<(), Error> {
        // RFC 9846 section 6: the level carries no meaning.
        let alert = match *content {
            [_level, description] => Alert(description),
            [] => return Err(Violation::UnexpectedRecord.into()),
            _ => return Err(Violation::MalformedAlert.into()),
        };
        let sender = self.channel.side.peer();
        self.channel.observe(Event::Alert { sender, alert });
        match alert {
            Alert::USER_CANCELED => count_empty(&mut self.empty_records),
            Alert::CLOSE_NOTIFY if self.confirmed.is_none() => Err(Error::ClosedDuringHandshake),
            Alert::CLOSE_NOTIFY => {
                self.peer_closed = true;
                Ok(())
            }
            _ => Err(Error::AlertReceived(alert)),
        }
    }

    /// RFC 9846 section 5: tolerated from the first `ClientHello` to the peer's `Finished`.
    fn on_change_cipher_spec(&mut self, content: &[u8]) -> Result<(), Error> {
        let channel = &self.channel;
        let after_hello = channel.side == Side::Client || channel.summary.cipher_suite.is_some();
        match content == [1] && after_hello && self.confirmed.is_none() {
            true => count_empty(&mut self.change_cipher_specs),
            false => Err(Violation::UnexpectedRecord.into()),
        }
    }

    fn on_handshake(&mut self, fragment: &[u8], key: KeyStage) -> Result<(), Error> {
        if fragment.is_empty() {
            return Err(Violation::UnexpectedRecord.into());
        }
        if self.partial_message.is_empty() {
            let used = self.on_messages(fragment, key)?;
            self.partial_message.extend_from_slice(&fragment[used..]);
        } else {
            let mut joined = mem::take(&mut self.partial_message);
            joined.extend_from_slice(fragment);
            let used = self.on_messages(&joined, key)?;
            if used < joined.len() {
                self.partial_message = match used {
                    0 => joined,
                    _ => joined[used..].to_vec(),
                };
            }
        }
        Ok(())
    }

    /// Handles the whole messages at the start of `bytes`, and returns their length.
    fn on_messages(&mut self, bytes: &[u8], key: KeyStage) -> Result<usize, Error> {
        let mut rest = bytes;
        while let Some(&header) = rest.first_chunk() {
            let (kind, body_len) = self.check_header(header)?;
            let Some(message) = rest.split_off(..HEADER_LEN + body_len) else {
                break;
            };
            self.channel.observe_received(message, key);
            self.on_message(Message::new(kind, message, rest.is_empty()))?;
        }
        Ok(bytes.len() - rest.len())
    }

    fn check_header(&self, header: [u8; HEADER_LEN]) -> Result<(MessageKind, usize), Error> {
        let [code, high, middle, low] = header;
        let kind = MessageKind::from_code(code, self.channel.dialect);
        let expected: &[MessageKind] = match (&self.state, self.channel.side) {
            (Some(state), _) => state.expects(),
            (None, Side::Client) => &[MessageKind::NewSessionTicket, MessageKind::KeyUpdate],
            (None, Side::Server) => &[MessageKind::KeyUpdate],
        };
        if !expected.contains(&kind) {
            return Err(Error::UnexpectedMessage {
                expected,
                found: kind,
            });
        }
        let len = u32::from_be_bytes([0, high, middle, low]) as usize;
        let limit = match kind {
            MessageKind::Certificate => self.channel.limits.certificate_message as usize,
            _ => Limits::OTHER_MESSAGE,
        };
        match len <= limit {
            true => Ok((kind, len)),
            false => Err(Error::MessageTooLong { kind, len, limit }),
        }
    }

    fn on_message(&mut self, message: Message<'_>) -> Result<(), Error> {
        match self.state.take() {
            Some(state) => match state.handle(message, &mut self.channel)? {
                Next::Await(state) => {
                    self.state = Some(state);
                    self.handled_len += message.bytes.len();
                }
                Next::Done(confirmed) => (self.confirmed, self.account) = (Some(confirmed), None),
            },
            None if message.kind == MessageKind::KeyUpdate => self.on_key_update(message)?,
            None => {
                let ticket = crate::msgs::NewSessionTicket::parse(message.body())?;
                if let Some(receiver) = self.confirmed.as_mut().and_then(|c| c.tickets.as_mut()) {
                    receiver.keep(&ticket, &self.channel);
                }
            }
        }
        Ok(())
    }

    fn on_key_update(&mut self, message: Message<'_>) -> Result<(), Error> {
        let update = KeyUpdate::parse(message.body())?;
        let aligned = message.aligned()?;
        count_empty(&mut self.empty_records)?;
        let cipher = self.channel.opener.cipher();
        let secret = cipher.ok_or(Violation::UnexpectedRecord)?.secret.updated();
        self.channel.set_read_key(secret, aligned)?;
        // The answer is due only before our next data (RFC 9846 section 4.7.3). Waiting until then
        // means that a peer which never reads cannot make us queue answers.
        self.owes_key_update |= update.requested;
        self.awaits_key_update = false;
        Ok(())
    }

    pub(crate) fn update_write_key(&mut self, requested: bool) -> Result<(), Error> {
        let cipher = self.channel.outgoing.cipher.as_ref();
        let secret = cipher.ok_or(Misuse::NotWritable)?.secret.updated();
        // RFC 9846 section 4.7.3: no second request before the answer.
        let requested = requested && !mem::replace(&mut self.awaits_key_update, true);
        // An answer that we ask for is not the peer's idling.
        self.empty_records = self.empty_records.saturating_sub(requested.into());
        self.channel.send_untracked(&KeyUpdate { requested });
        self.channel.set_write_key(secret)
    }

    pub(crate) fn send_data(&mut self, data: &[u8]) -> Result<(), Error> {
        let records = data.len().div_ceil(MAX_CONTENT_LEN) as u64;
        let worn_out = self.channel.outgoing.cipher.as_ref().is_some_and(|cipher| {
            // One record is kept for the KeyUpdate itself.
            cipher.sequence + records >= cipher.secret.suite.records_per_key()
        });
        if mem::take(&mut self.owes_key_update) || worn_out {
            self.update_write_key(false)?;
        }
        self.channel.send_data(data)
    }
}

fn count_empty(count: &mut u8) -> Result<(), Error> {
    *count += 1;
    match *count <= Limits::EMPTY_RECORDS {
        true => Ok(()),
        false => Err(Violation::TooManyEmptyRecords.into()),
    }
}
