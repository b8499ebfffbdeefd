//! Reads what a connection sends, with the secrets from its key log.

use std::cell::RefCell;
use std::sync::Arc;

use super::TrafficKey;
use crate::record::{Content, ContentType, Incoming, Longest, Record, RecordCipher};
use crate::{CipherSuite, Connection, Dialect, KeyLog, KeyStage, MessageKind, Side, msgs};

/// One handshake message, or the content of one record.
#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    pub stage: KeyStage,
    pub content_type: u8,
    pub bytes: Vec<u8>,
}

impl Item {
    pub(super) fn of(content: Content, record: &Record<'_>) -> Self {
        Self {
            stage: content.stage,
            content_type: content.content_type as u8,
            bytes: record.body[..content.len].to_vec(),
        }
    }
}

/// The key under which `connection` expects its next record.
pub fn read_key(connection: &Connection) -> Option<TrafficKey> {
    let cipher = connection.records.opener.cipher();
    cipher.map(TrafficKey::of)
}

thread_local! {
    /// The keys that each side has logged for its own records, and its tap has not yet taken.
    static LOGGED: RefCell<[Vec<TrafficKey>; 2]> = RefCell::default();
}

struct Log(Side);

impl KeyLog for Log {
    fn log(&self, label: &str, _: &[u8; 32], secret: &[u8]) {
        use KeyStage::*;
        let stages = [
            EarlyHandshake,
            EarlyData,
            Handshake,
            AuthenticatedHandshake,
            Application,
        ];
        let is_named = |stage: &KeyStage| stage.key_log_label(self.0) == Some(label);
        let Some(stage) = stages.into_iter().find(is_named) else {
            return;
        };
        // The log does not say which suite a secret is for.
        let suites = CipherSuite::ALL.iter();
        let suites = suites.filter(|suite| suite.hash().len() == secret.len());
        let keys = suites.map(|&suite| TrafficKey {
            suite,
            stage,
            secret: secret.to_vec(),
            sequence: 0,
        });
        LOGGED.with_borrow_mut(|logged| logged[self.0 as usize].extend(keys));
    }
}

/// Serves one connection on this thread, whose configuration has [`Tap::key_log`].
pub struct Tap {
    ciphers: Vec<RecordCipher>,
}

impl Tap {
    pub fn key_log(side: Side) -> Arc<dyn KeyLog> {
        Arc::new(Log(side))
    }

    /// Must come before the connection starts.
    pub fn new(side: Side) -> Self {
        LOGGED.with_borrow_mut(|logged| logged[side as usize].clear());
        Self {
            ciphers: Vec::new(),
        }
    }

    /// Takes the connection's output, which must be whole records and whole messages.
    pub fn intercept(&mut self, connection: &mut Connection) -> Vec<Item> {
        LOGGED.with_borrow_mut(|logged| {
            let keys = logged[connection.side() as usize].drain(..);
            self.ciphers.extend(keys.map(|key| key.cipher()));
        });
        let (mut output, mut incoming) = (connection.output(), Incoming::default());
        let (mut items, mut handshake) = (Vec::new(), Vec::new());
        while !output.is_empty() {
            let item = self.open(
                incoming
                    .next_record(&mut output, Longest::default())
                    .unwrap()
                    .unwrap(),
            );
            incoming.keep(0);
            if item.content_type != ContentType::Handshake as u8 {
                items.push(item);
                continue;
            }
            handshake.extend(item.bytes);
            while let [code, a, b, c, ref body @ ..] = handshake[..]
                && let len = u32::from_be_bytes([0, a, b, c]) as usize
                && len <= body.len()
            {
                if code == MessageKind::KeyUpdate.code(Dialect::Draft) {
                    let current = self.ciphers.last_mut().unwrap();
                    *current = RecordCipher::new(current.secret.updated()).unwrap();
                }
                let bytes = handshake.drain(..msgs::HEADER_LEN + len).collect();
                items.push(Item { bytes, ..item });
            }
        }
        assert!(handshake.is_empty());
        connection.consume_output(usize::MAX);
        items
    }

    /// Leaves the cipher that opened the record last.
    fn open(&mut self, record: Record<'_>) -> Item {
        if record.outer_type != ContentType::ApplicationData {
            return Item {
                stage: KeyStage::Plaintext,
                content_type: record.outer_type as u8,
                bytes: record.body.to_vec(),
            };
        }
        let last = self.ciphers.len() - 1;
        for index in (0..=last).rev() {
            let body = &mut record.body.to_vec()[..];
            let mut attempt = Record { body, ..record };
            if let Some(content) = self.ciphers[index].open(&mut attempt).unwrap() {
                self.ciphers.swap(index, last);
                return Item::of(content, &attempt);
            }
        }
        panic!("a record was sent under a key that is not in the key log");
    }
}
