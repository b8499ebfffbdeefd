//! Protects the records of one direction under one key (RFC 9846 sections 5.2 and 5.3).

use alloc::boxed::Box;
use alloc::vec::Vec;

use zeroize::Zeroizing;

use super::{Content, ContentType, MAX_CONTENT_LEN, PROTECTION_LEN, Record};
use crate::platform::crypto::AeadKey;
use crate::schedule::{TrafficSecret, UNSET};
use crate::{Error, KeyStage, Violation};

const NONCE_LEN: usize = 12;

pub(crate) struct RecordCipher {
    key: AeadKey,
    iv: Box<Zeroizing<[u8; NONCE_LEN]>>,
    pub(crate) sequence: u64,
    pub(crate) secret: TrafficSecret,
}

impl RecordCipher {
    pub(crate) fn new(secret: TrafficSecret) -> Result<Self, Error> {
        let mut key_bytes = Zeroizing::new([0; 32]);
        let key_bytes = &mut key_bytes[..secret.suite.key_len()];
        let mut iv = Box::new(Zeroizing::new([UNSET; NONCE_LEN]));
        secret.expand_key_and_iv(key_bytes, &mut **iv);
        Ok(Self {
            key: AeadKey::new(secret.suite, key_bytes).ok_or(Error::Encryption)?,
            iv,
            sequence: 0,
            secret,
        })
    }

    pub(crate) fn stage(&self) -> KeyStage {
        self.secret.stage
    }

    fn nonce(&self) -> [u8; NONCE_LEN] {
        let mut nonce = **self.iv;
        let tail = nonce[NONCE_LEN - 8..].iter_mut();
        tail.zip(self.sequence.to_be_bytes())
            .for_each(|(iv, sequence)| *iv ^= sequence);
        nonce
    }

    fn advance(&mut self) -> Result<(), Error> {
        self.sequence = self.sequence.checked_add(1).ok_or(Error::Encryption)?;
        Ok(())
    }

    /// Appends one record to `out`.
    pub(crate) fn seal(
        &mut self,
        content_type: ContentType,
        content: &[u8],
        out: &mut Vec<u8>,
    ) -> Result<(), Error> {
        let header = ContentType::ApplicationData.header(content.len() + PROTECTION_LEN);
        let (start, nonce) = (out.len(), self.nonce());
        self.advance()?;
        out.extend_from_slice(&header);
        let inner_type = [content_type as u8];
        self.key
            .seal(nonce, &header, (content, &inner_type), out)
            .ok_or_else(|| {
                out.truncate(start);
                Error::Encryption
            })
    }

    /// Leaves the content at the start of the body. If the record is not under this key, it
    /// returns `None`, does not count the record, and leaves the body destroyed.
    pub(crate) fn open(&mut self, record: &mut Record<'_>) -> Result<Option<Content>, Error> {
        let Some(inner) = self.key.open(self.nonce(), &record.header, record.body) else {
            return Ok(None);
        };
        self.advance()?;
        if inner.len() > MAX_CONTENT_LEN + 1 {
            return Err(Violation::RecordTooLong.into());
        }
        let len = inner.iter().rposition(|&byte| byte != 0);
        let len = len.ok_or(Violation::UnexpectedRecord)?;
        let content_type = ContentType::from_code(inner[len])
            .filter(|&inner| inner != ContentType::ChangeCipherSpec)
            .ok_or(Violation::UnexpectedRecord)?;
        Ok(Some(Content {
            content_type,
            len,
            stage: self.stage(),
        }))
    }
}
