//! The record layer on its own.

use super::Item;
use crate::msgs::{Put, Reader};
use crate::platform::crypto::AeadKey;
use crate::record::{ContentType, Incoming, Longest, Opener, Outgoing, RecordCipher};
use crate::schedule::{Secret, TrafficSecret};
use crate::{CipherSuite, Error, KeyStage, MessageKind};

/// A traffic secret, and the number of its next record.
#[derive(Clone)]
pub struct TrafficKey {
    pub suite: CipherSuite,
    pub stage: KeyStage,
    /// Cut to the length of the suite's hash.
    pub secret: Vec<u8>,
    pub sequence: u64,
}

impl TrafficKey {
    pub(super) fn of(cipher: &RecordCipher) -> Self {
        Self {
            suite: cipher.secret.suite,
            stage: cipher.stage(),
            secret: cipher.secret.as_bytes().to_vec(),
            sequence: cipher.sequence,
        }
    }

    fn traffic_secret(&self) -> TrafficSecret {
        let mut stored = self.suite.code().to_be_bytes().to_vec();
        stored.put_bytes::<1>(&self.secret[..self.suite.hash().len()]);
        let loaded = Reader::whole(MessageKind::Finished, &stored, Secret::load_with_suite);
        TrafficSecret::new(self.suite, self.stage, loaded.unwrap().1)
    }

    pub(super) fn cipher(&self) -> RecordCipher {
        let mut cipher = RecordCipher::new(self.traffic_secret()).unwrap();
        cipher.sequence = self.sequence;
        cipher
    }

    /// One record around any `TLSInnerPlaintext`, even one that our own writer would never make.
    pub fn seal(&mut self, inner: Vec<u8>) -> Vec<u8> {
        let (mut key, mut nonce) = (vec![0; self.suite.key_len()], [0; 12]);
        self.traffic_secret()
            .expand_key_and_iv(&mut key, &mut nonce);
        for (iv, byte) in nonce[4..].iter_mut().zip(self.sequence.to_be_bytes()) {
            *iv ^= byte;
        }
        self.sequence += 1;
        let header = ContentType::ApplicationData.header(inner.len() + 16);
        let (key, mut record) = (AeadKey::new(self.suite, &key).unwrap(), header.to_vec());
        key.seal(nonce, &header, (&inner, &[]), &mut record)
            .unwrap();
        record
    }

    /// The records that our own writer makes of `content`.
    pub fn write(&self, content_type: u8, content: &[u8]) -> Vec<u8> {
        let mut outgoing = Outgoing::default();
        outgoing.cipher = Some(self.cipher());
        let content_type = ContentType::from_code(content_type).unwrap();
        outgoing.seal(content_type, content).unwrap();
        outgoing.pending().to_vec()
    }
}

/// The receiving half.
#[derive(Default)]
pub struct Reading {
    incoming: Incoming,
    opener: Opener,
}

impl Reading {
    pub fn set_key(&mut self, key: &TrafficKey) {
        self.opener.set_cipher(key.cipher());
    }

    pub fn skip_early_records(&mut self, limit: usize) {
        self.opener.skip_early_records(limit);
    }

    pub fn await_proof_of_key(&mut self, alert_key: Option<&TrafficKey>) {
        let cipher = alert_key.map(TrafficKey::cipher);
        self.opener.await_proof_of_key(cipher);
    }

    /// Adds each record's content to `items`. Application data also waits to be taken.
    pub fn receive(&mut self, mut bytes: &[u8], items: &mut Vec<Item>) -> Result<(), Error> {
        while let Some(mut record) = self.incoming.next_record(&mut bytes, Longest::default())? {
            let mut kept = 0;
            if let Some(content) = self.opener.open(&mut record)? {
                items.push(Item::of(content, &record));
                if content.content_type == ContentType::ApplicationData {
                    kept = content.len;
                }
            }
            self.incoming.keep(kept);
        }
        self.incoming.release_if_empty();
        Ok(())
    }

    pub fn take_data(&mut self, at_most: usize) -> Vec<u8> {
        let unread = self.incoming.unread();
        let data = unread[..at_most.min(unread.len())].to_vec();
        self.incoming.consume(at_most);
        data
    }
}
