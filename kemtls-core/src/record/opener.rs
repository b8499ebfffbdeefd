//! Decides under which key, if any, a received record is read.

use alloc::boxed::Box;
use alloc::vec::Vec;

use super::{ContentType, MAX_CIPHERTEXT_LEN, PROTECTION_LEN, Record, RecordCipher};
use crate::{Error, KeyStage, Violation};

/// What a record held. The bytes are at the start of its body.
#[derive(Clone, Copy)]
pub(crate) struct Content {
    pub(crate) content_type: ContentType,
    pub(crate) len: usize,
    pub(crate) stage: KeyStage,
}

#[derive(Default)]
pub(crate) struct Opener {
    cipher: Option<RecordCipher>,
    /// What else may come until a record opens under the current key.
    tolerance: Tolerance,
    opened_any: bool,
    /// The `record_size_limit` that we have sent.
    pub(super) size_limit: Option<u16>,
}

#[derive(Default)]
enum Tolerance {
    #[default]
    Nothing,
    /// Declined early records, up to this many bytes (RFC 9846 section 4.3.10).
    EarlyRecords(usize),
    /// Nothing, but a record that does not open shows that the server lacks its KEM key.
    ProofOfKey,
    /// The same, and an alert under the key before, from a server that did not get that far.
    AlertUnder(Box<RecordCipher>),
}

impl Opener {
    pub(crate) fn cipher(&self) -> Option<&RecordCipher> {
        self.cipher.as_ref()
    }

    /// Returns the cipher that it replaces.
    pub(crate) fn set_cipher(&mut self, cipher: RecordCipher) -> Option<RecordCipher> {
        self.tolerance = Tolerance::Nothing;
        self.cipher.replace(cipher)
    }

    pub(crate) fn skip_early_records(&mut self, limit: usize) {
        self.tolerance = Tolerance::EarlyRecords(limit);
    }

    pub(crate) fn await_proof_of_key(&mut self, alert_cipher: Option<RecordCipher>) {
        self.tolerance = match alert_cipher {
            Some(cipher) => Tolerance::AlertUnder(Box::new(cipher)),
            None => Tolerance::ProofOfKey,
        };
    }

    /// A client sends its early records before it knows our limit.
    pub(super) fn longest_body(&self) -> usize {
        match self.tolerance {
            Tolerance::EarlyRecords(_) => MAX_CIPHERTEXT_LEN,
            _ => self.longest_under_this_key(),
        }
    }

    fn longest_under_this_key(&self) -> usize {
        match (self.size_limit, self.cipher().map(RecordCipher::stage)) {
            (None, _) | (_, Some(KeyStage::EarlyHandshake | KeyStage::EarlyData)) => {
                MAX_CIPHERTEXT_LEN
            }
            // The limit counts the inner content type.
            (Some(limit), _) => usize::from(limit) - 1 + PROTECTION_LEN,
        }
    }

    /// Returns `None` for a record that is skipped.
    pub(crate) fn open(&mut self, record: &mut Record<'_>) -> Result<Option<Content>, Error> {
        let in_the_clear = Content {
            content_type: record.outer_type,
            len: record.body.len(),
            stage: KeyStage::Plaintext,
        };
        match (record.outer_type, &self.cipher) {
            (ContentType::ApplicationData, Some(_)) => self.decrypt(record),
            (ContentType::ApplicationData, None) => {
                self.skip(record, Violation::UnexpectedRecord.into())
            }
            (ContentType::ChangeCipherSpec, _) => Ok(Some(in_the_clear)),
            (ContentType::Handshake, None) => {
                self.tolerance = Tolerance::Nothing;
                Ok(Some(in_the_clear))
            }
            // A peer that refuses our hello has no key yet.
            (ContentType::Alert, _) if !self.opened_any => Ok(Some(in_the_clear)),
            _ => Err(Violation::UnexpectedRecord.into()),
        }
    }

    fn decrypt(&mut self, record: &mut Record<'_>) -> Result<Option<Content>, Error> {
        let spare = match self.tolerance {
            Tolerance::AlertUnder(_) => record.body.to_vec(),
            _ => Vec::new(),
        };
        if let Some(cipher) = &mut self.cipher
            && let Some(content) = cipher.open(record)?
        {
            if record.body.len() > self.longest_under_this_key() {
                return Err(Violation::RecordTooLong.into());
            }
            self.opened_any = true;
            self.tolerance = Tolerance::Nothing;
            return Ok(Some(content));
        }
        match &mut self.tolerance {
            Tolerance::Nothing | Tolerance::EarlyRecords(_) => self.skip(record, Error::BadRecord),
            Tolerance::ProofOfKey => Err(Error::KeyMismatch),
            Tolerance::AlertUnder(earlier) => {
                record.body.copy_from_slice(&spare);
                let content = earlier.open(record)?.ok_or(Error::KeyMismatch)?;
                match content.content_type {
                    ContentType::Alert => Ok(Some(content)),
                    _ => Err(Violation::UnexpectedRecord.into()),
                }
            }
        }
    }

    fn skip(&mut self, record: &Record<'_>, otherwise: Error) -> Result<Option<Content>, Error> {
        let Tolerance::EarlyRecords(room) = &mut self.tolerance else {
            return Err(otherwise);
        };
        // Empty records are not free, or there could be no end to them.
        let cost = record.body.len().max(PROTECTION_LEN);
        *room = room.checked_sub(cost).ok_or(otherwise)?;
        Ok(None)
    }
}
