//! Cuts received bytes into records, and holds application data until it is read.

use alloc::vec::Vec;

use super::{ContentType, HEADER_LEN, Longest, MAX_CIPHERTEXT_LEN, Record};
use crate::{Error, Incompatibility, Violation};

/// One buffer holds data that was read, then unread data, then the body of the next record. That
/// is decrypted in place, so application data is never moved, and an idle connection holds nothing.
#[derive(Default)]
pub(crate) struct Incoming {
    buffer: Vec<u8>,
    unread_start: usize,
    body_start: usize,
    header: [u8; HEADER_LEN],
    header_len: u8,
    seen_record: bool,
}

impl Incoming {
    /// Takes bytes from `input` up to the end of a record. Follow a record with [`Self::keep`].
    pub(crate) fn next_record(
        &mut self,
        input: &mut &[u8],
        longest: Longest,
    ) -> Result<Option<Record<'_>>, Error> {
        let filled = usize::from(self.header_len);
        let piece = take(input, HEADER_LEN - filled);
        self.header[filled..filled + piece.len()].copy_from_slice(piece);
        self.header_len += piece.len() as u8;
        if usize::from(self.header_len) < HEADER_LEN {
            return Ok(None);
        }
        let (outer_type, len) = self.check_header(longest)?;
        let missing = len - (self.buffer.len() - self.body_start);
        self.make_room(missing, input.len());
        let piece = take(input, missing);
        self.buffer.extend_from_slice(piece);
        if piece.len() < missing {
            return Ok(None);
        }
        self.header_len = 0;
        self.seen_record = true;
        Ok(Some(Record {
            outer_type,
            header: self.header,
            body: &mut self.buffer[self.body_start..],
        }))
    }

    fn check_header(&self, longest: Longest) -> Result<(ContentType, usize), Error> {
        let [outer_type, _, _, high, low] = self.header;
        let outer_type = ContentType::from_code(outer_type).ok_or_else(|| self.not_a_record())?;
        let len = usize::from(u16::from_be_bytes([high, low]));
        let limit = match outer_type {
            ContentType::ApplicationData => longest.protected,
            _ => longest.plain,
        };
        match len <= limit {
            true => Ok((outer_type, len)),
            false => Err(Violation::RecordTooLong.into()),
        }
    }

    fn not_a_record(&self) -> Error {
        const HTTP: [&[u8]; 10] = [
            b"GET ", b"HEAD ", b"POST ", b"PUT ", b"DELET", b"CONNE", b"OPTIO", b"PATCH", b"PRI *",
            b"HTTP/",
        ];
        match self.header {
            _ if self.seen_record => Violation::UnexpectedRecord.into(),
            // The ClientHello of SSL 2.
            [0x80..=0xFF, _, 1, ..] => Incompatibility::OldVersion.into(),
            start if HTTP.iter().any(|word| start.starts_with(word)) => {
                Incompatibility::PlainHttp.into()
            }
            _ => Incompatibility::NotTls.into(),
        }
    }

    fn make_room(&mut self, missing: usize, at_hand: usize) {
        // Moving no more than was read keeps the cost linear.
        if self.unread_start > 0 && self.unread_start >= self.buffer.len() - self.unread_start {
            self.buffer.drain(..self.unread_start);
            self.body_start -= self.unread_start;
            self.unread_start = 0;
        }
        if self.buffer.capacity() - self.buffer.len() < missing.min(at_hand) {
            self.buffer.reserve(at_hand);
        }
    }

    /// Keeps the first `len` bytes of the last record as application data, and drops the rest.
    pub(crate) fn keep(&mut self, len: usize) {
        self.body_start += len;
        self.buffer.truncate(self.body_start);
    }

    pub(crate) fn unread(&self) -> &[u8] {
        &self.buffer[self.unread_start..self.body_start]
    }

    pub(crate) fn consume(&mut self, len: usize) {
        self.unread_start += len.min(self.unread().len());
        self.release_if_empty();
    }

    /// Gives back the room that a long read left beside the start of a record. Returns what stays.
    pub(crate) fn shrink(&mut self) -> usize {
        // Twice the length, so that a record which comes byte by byte is not copied each time.
        self.buffer
            .shrink_to((2 * self.buffer.len()).min(MAX_CIPHERTEXT_LEN));
        self.buffer.capacity()
    }

    pub(crate) fn release_if_empty(&mut self) {
        if self.unread_start == self.buffer.len() {
            self.buffer = Vec::new();
            (self.unread_start, self.body_start) = (0, 0);
        }
    }
}

fn take<'a>(input: &mut &'a [u8], at_most: usize) -> &'a [u8] {
    let (piece, rest) = input.split_at(at_most.min(input.len()));
    *input = rest;
    piece
}
