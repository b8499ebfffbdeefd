//! Builds the records that wait to be sent.

use alloc::vec::Vec;
use core::mem;

use super::{ContentType, HEADER_LEN, MAX_CONTENT_LEN, PROTECTION_LEN, RecordCipher};
use crate::{Error, KeyStage};

#[derive(Default)]
pub(crate) struct Outgoing {
    pub(crate) cipher: Option<RecordCipher>,
    /// Handshake messages under the current key, gathered so that they share records.
    pub(crate) flight: Vec<u8>,
    /// Whether a ChangeCipherSpec must precede the first protected record (RFC 9846 appendix E.4).
    pub(crate) owes_change_cipher_spec: bool,
    /// The records of a client's first hello say TLS 1.0, for old servers (RFC 9846 section 5.1).
    pub(crate) is_first_hello: bool,
    /// The bytes of all records so far that belong to the handshake.
    pub(crate) handshake_bytes: usize,
    /// The peer's `record_size_limit`.
    pub(super) size_limit: Option<u16>,
    records: Vec<u8>,
    sent: usize,
}

impl Outgoing {
    pub(crate) fn stage(&self) -> KeyStage {
        let cipher = self.cipher.as_ref();
        cipher.map_or(KeyStage::Plaintext, RecordCipher::stage)
    }

    /// The most in one record. The peer's limit counts the inner content type, and is only for
    /// records that have one.
    pub(super) fn content_len(&self) -> usize {
        let limit = self.size_limit.filter(|_| self.cipher.is_some());
        limit.map_or(MAX_CONTENT_LEN, |limit| usize::from(limit) - 1)
    }

    pub(crate) fn seal_flight(&mut self) -> Result<(), Error> {
        let flight = mem::take(&mut self.flight);
        self.seal(ContentType::Handshake, &flight)
    }

    /// Appends as many records as `content` needs, which is none if it is empty.
    pub(crate) fn seal(&mut self, content_type: ContentType, content: &[u8]) -> Result<(), Error> {
        if content.is_empty() {
            return Ok(());
        }
        if self.cipher.is_some() {
            self.send_owed_change_cipher_spec();
        }
        self.make_room(content.len());
        let start = self.records.len();
        for fragment in content.chunks(self.content_len()) {
            match &mut self.cipher {
                Some(cipher) => cipher.seal(content_type, fragment, &mut self.records)?,
                None => {
                    let mut header = content_type.header(fragment.len());
                    if self.is_first_hello {
                        header[2] = 1;
                    }
                    self.records.extend(header);
                    self.records.extend_from_slice(fragment);
                }
            }
        }
        self.is_first_hello = false;
        if content_type != ContentType::ApplicationData && self.stage() != KeyStage::Application {
            self.handshake_bytes += self.records.len() - start;
        }
        Ok(())
    }

    pub(crate) fn send_owed_change_cipher_spec(&mut self) {
        if mem::take(&mut self.owes_change_cipher_spec) {
            self.records.extend(ContentType::ChangeCipherSpec.header(1));
            self.records.push(1);
            self.handshake_bytes += HEADER_LEN + 1;
        }
    }

    fn make_room(&mut self, content_len: usize) {
        // Moving no more than was sent keeps the cost linear.
        if self.sent > 0 && self.sent >= self.pending().len() {
            self.records.drain(..mem::take(&mut self.sent));
        }
        let overhead = content_len.div_ceil(self.content_len()) * (HEADER_LEN + PROTECTION_LEN);
        self.records.reserve(content_len + overhead);
    }

    pub(crate) fn pending(&self) -> &[u8] {
        &self.records[self.sent..]
    }

    pub(crate) fn consume(&mut self, len: usize) {
        self.sent += len.min(self.pending().len());
        if self.pending().is_empty() {
            (self.records, self.sent) = (Vec::new(), 0);
        }
    }
}
