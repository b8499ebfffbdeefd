//! Cuts the peer's CRYPTO bytes into messages and nested records, and keeps each to its space.

use alloc::vec::Vec;
use core::mem;

use super::spaces::{Space, Spaces};
use crate::machine::Machine;
use crate::record::{ContentType, HEADER_LEN, MAX_CIPHERTEXT_LEN, Record};
use crate::summary::Fact;
use crate::{Error, KeyStage, MessageKind, Violation};

const EARLY_LENGTH_LEN: usize = 4;

#[derive(Default)]
pub(super) struct Receiver {
    /// The space of the bytes that arrive.
    pub(super) space: Space,
    early_records: Option<EarlyRecords>,
    /// The start of a record, or of the early records' length.
    partial: Vec<u8>,
}

/// What a server has yet to read of the records that follow a hello, with the bytes that are left.
#[derive(Clone, Copy)]
enum EarlyRecords {
    Length,
    Wanted(usize),
    Declined(usize),
}

impl Receiver {
    pub(super) fn is_inside_early_records(&self) -> bool {
        self.early_records.is_some()
    }

    pub(super) fn abandon(&mut self) {
        self.partial = Vec::new();
    }

    pub(super) fn receive(
        &mut self,
        mut input: &[u8],
        machine: &mut Machine,
        spaces: &mut Spaces,
    ) -> Result<(), Error> {
        machine.wake()?;
        while !input.is_empty() {
            let (before, is_handshake) = (input.len(), machine.confirmed.is_none());
            let stage = spaces.reading.stage;
            match self.early_records {
                Some(early) => self.read_early_records(early, &mut input, machine, spaces)?,
                None if Space::of(stage) != self.space => Err(Violation::WrongSpace)?,
                None if spaces.reading.cipher.is_some() => {
                    self.read_record(&mut input, machine, spaces)?;
                }
                None => read_message(&mut input, machine, spaces)?,
            }
            if mem::take(&mut spaces.negotiation.early_records_follow) {
                self.early_records = Some(EarlyRecords::Length);
            }
            if is_handshake {
                let summary = &mut machine.endpoint.report.summary;
                summary.record(Fact::BytesReceived(before - input.len()));
            }
        }
        machine.rest(self.partial.capacity());
        Ok(())
    }

    fn read_early_records(
        &mut self,
        early: EarlyRecords,
        input: &mut &[u8],
        machine: &mut Machine,
        spaces: &mut Spaces,
    ) -> Result<(), Error> {
        let awaits_certificate = |spaces: &Spaces| spaces.reading.stage == KeyStage::EarlyHandshake;
        self.early_records = match early {
            EarlyRecords::Length => {
                let Some(&length) = self.fill::<EARLY_LENGTH_LEN>(input) else {
                    return Ok(());
                };
                self.partial.clear();
                let len = u32::from_be_bytes(length) as usize;
                let (kind, limit) = (
                    MessageKind::Certificate,
                    machine.endpoint.limits.skipped_records(),
                );
                match len {
                    0 => return Err(Violation::EmptyEarlyCertificate.into()),
                    _ if len > limit => return Err(Error::MessageTooLong { kind, len, limit }),
                    _ if awaits_certificate(spaces) => Some(EarlyRecords::Wanted(len)),
                    _ => Some(EarlyRecords::Declined(len)),
                }
            }
            EarlyRecords::Declined(left) => {
                let left = left - take(input, left).len();
                (left > 0).then_some(EarlyRecords::Declined(left))
            }
            EarlyRecords::Wanted(left) => {
                let mut piece = take(input, left);
                let left = left - piece.len();
                while !piece.is_empty() && awaits_certificate(spaces) {
                    self.read_record(&mut piece, machine, spaces)?;
                }
                match (awaits_certificate(spaces), left + piece.len()) {
                    (true, 0) => return Err(Error::Malformed(MessageKind::Certificate)),
                    (true, _) => Some(EarlyRecords::Wanted(left)),
                    (false, 0) => None,
                    (false, _) => return Err(Violation::DataAfterLastMessage.into()),
                }
            }
        };
        Ok(())
    }

    /// Takes bytes up to the end of a nested record, which holds handshake messages and nothing else.
    fn read_record(
        &mut self,
        input: &mut &[u8],
        machine: &mut Machine,
        spaces: &mut Spaces,
    ) -> Result<(), Error> {
        let outer_type = ContentType::ApplicationData;
        let Some(&header @ [code, _, _, high, low]) = self.fill::<HEADER_LEN>(input) else {
            return Ok(());
        };
        if code != outer_type as u8 {
            return Err(Violation::WrongSpace.into());
        }
        let whole = HEADER_LEN + usize::from(u16::from_be_bytes([high, low]));
        if whole > HEADER_LEN + MAX_CIPHERTEXT_LEN {
            return Err(Violation::RecordTooLong.into());
        }
        let missing = whole - self.partial.len();
        self.partial.reserve_exact(missing);
        self.partial.extend_from_slice(take(input, missing));
        if self.partial.len() < whole {
            return Ok(());
        }
        let mut bytes = mem::take(&mut self.partial);
        let mut record = Record {
            outer_type,
            header,
            body: &mut bytes[HEADER_LEN..],
        };
        let cipher = spaces.reading.cipher.as_mut();
        let cipher = cipher.ok_or(Violation::UnexpectedRecord)?;
        let content = cipher.open(&mut record)?.ok_or(match cipher.sequence {
            0 => Error::KeyMismatch,
            _ => Error::BadRecord,
        })?;
        if content.content_type != ContentType::Handshake || content.len == 0 {
            return Err(Violation::UnexpectedRecord.into());
        }
        let mut messages = &record.body[..content.len];
        while !messages.is_empty() {
            if spaces.reading.stage != content.stage {
                return Err(Violation::WrongSpace.into());
            }
            read_message(&mut messages, machine, spaces)?;
        }
        Ok(())
    }

    /// The first `N` bytes of what is gathered, once there are so many.
    fn fill<const N: usize>(&mut self, input: &mut &[u8]) -> Option<&[u8; N]> {
        let missing = N.saturating_sub(self.partial.len());
        self.partial.extend_from_slice(take(input, missing));
        self.partial.first_chunk()
    }
}

/// Takes bytes up to the end of a message, since what follows it may be under another key.
fn read_message(
    input: &mut &[u8],
    machine: &mut Machine,
    spaces: &mut Spaces,
) -> Result<(), Error> {
    let piece = take(input, machine.message_share_of(input));
    machine.receive(piece, spaces.reading.stage, spaces)?;
    spaces.end_flight()
}

fn take<'a>(input: &mut &'a [u8], at_most: usize) -> &'a [u8] {
    let (piece, rest) = input.split_at(at_most.min(input.len()));
    *input = rest;
    piece
}
