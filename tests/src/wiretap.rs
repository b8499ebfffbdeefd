//! Stands between two peers with their traffic keys, and so can make either one misbehave.
//!
//! It has its own record layer, written from RFC 9846, for `TLS_AES_128_GCM_SHA256`.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use aws_lc_rs::aead::{AES_128_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use aws_lc_rs::hmac;
use kemtls_core::{ClientConfigBuilder, KeyLog, KeyStage, ServerConfigBuilder, Side};

use crate::pair::{Pair, Start, take_output};

/// The content type of ChangeCipherSpec.
pub const CHANGE_CIPHER_SPEC: u8 = 20;
/// The content type of alerts.
pub const ALERT: u8 = 21;
/// The content type of handshake messages.
pub const HANDSHAKE: u8 = 22;
/// The content type of application data.
pub const DATA: u8 = 23;

/// The stages that have a key.
pub const STAGES: [KeyStage; 5] = [
    KeyStage::EarlyHandshake,
    KeyStage::EarlyData,
    KeyStage::Handshake,
    KeyStage::AuthenticatedHandshake,
    KeyStage::Application,
];

/// One handshake message, or the content of one record of another type.
#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    /// The key that protects it.
    pub stage: KeyStage,
    /// Its content type.
    pub content_type: u8,
    /// Its bytes.
    pub bytes: Vec<u8>,
}

impl Item {
    /// A handshake message.
    pub fn message(stage: KeyStage, message_type: u8, body: &[u8]) -> Self {
        let mut bytes = (body.len() as u32).to_be_bytes().to_vec();
        bytes[0] = message_type;
        bytes.extend(body);
        Self::record(stage, HANDSHAKE, &bytes)
    }

    /// A record's content.
    pub fn record(stage: KeyStage, content_type: u8, bytes: &[u8]) -> Self {
        Self {
            stage,
            content_type,
            bytes: bytes.to_vec(),
        }
    }

    /// Its type, if it is a handshake message.
    pub fn message_type(&self) -> Option<u8> {
        (self.content_type == HANDSHAKE).then(|| self.bytes[0])
    }
}

#[derive(Default)]
struct Secrets(Mutex<HashMap<String, Vec<u8>>>);

impl KeyLog for Secrets {
    fn log(&self, label: &str, _: &[u8; 32], secret: &[u8]) {
        self.0.lock().unwrap().insert(label.into(), secret.into());
    }
}

/// One direction: its sender's secrets, and the records read and written under each.
#[derive(Default)]
struct Direction {
    secrets: Arc<Secrets>,
    read: Ciphers,
    written: Ciphers,
}

/// By `KeyStage as usize`, each made on first use.
type Ciphers = [Option<Cipher>; STAGES.len() + 1];

struct Cipher {
    key: LessSafeKey,
    iv: [u8; 12],
    sequence: u64,
}

/// A pair whose records can be rewritten.
pub struct Wiretap {
    /// The two ends.
    pub pair: Pair,
    directions: [Direction; 2],
}

impl Wiretap {
    /// Starts a pair.
    pub fn new(start: Start, client: &ClientConfigBuilder, server: &ServerConfigBuilder) -> Self {
        let directions = <[Direction; 2]>::default();
        let client = client.clone().key_log(directions[0].secrets.clone());
        let server = server.clone().key_log(directions[1].secrets.clone());
        Self {
            pair: start.pair(&client, &server),
            directions,
        }
    }

    /// Delivers flights until there are none, with each item replaced by what `rewrite` returns.
    pub fn settle(&mut self, mut rewrite: impl FnMut(Side, Item) -> Vec<Item>) {
        let mut busy = true;
        while std::mem::take(&mut busy) {
            for sender in [Side::Client, Side::Server] {
                for item in self.intercept(sender) {
                    busy = true;
                    for item in rewrite(sender, item) {
                        self.inject(sender, &item);
                    }
                }
            }
        }
    }

    /// Takes and decrypts a side's output.
    pub fn intercept(&mut self, sender: Side) -> Vec<Item> {
        let output = take_output(self.pair.end(sender));
        let (mut rest, mut items) = (&output[..], Vec::new());
        let mut handshake = Vec::new();
        while let Some(&[.., high, low]) = rest.first_chunk::<5>() {
            let record = rest
                .split_off(..5 + usize::from(u16::from_be_bytes([high, low])))
                .unwrap();
            let item = self.open(sender, record);
            if item.content_type != HANDSHAKE {
                items.push(item);
                continue;
            }
            handshake.extend(item.bytes);
            while let [_, a, b, c, ref body @ ..] = handshake[..]
                && let len = u32::from_be_bytes([0, a, b, c]) as usize
                && len <= body.len()
            {
                let message: Vec<u8> = handshake.drain(..4 + len).collect();
                items.push(Item::record(item.stage, HANDSHAKE, &message));
            }
        }
        items
    }

    /// Delivers an item as `sender`'s. Under a key that `sender` does not have, nothing is sent.
    pub fn inject(&mut self, sender: Side, item: &Item) {
        let mut pieces: Vec<&[u8]> = item.bytes.chunks(1 << 14).collect();
        pieces.resize(pieces.len().max(1), &[]);
        for piece in pieces {
            if let Some(record) = self.seal(
                sender,
                &Item::record(item.stage, item.content_type, piece),
                0,
            ) {
                self.pair.feed(sender.peer(), &record);
            }
        }
    }

    /// One record of any length, with `padding` zeros.
    pub fn seal(&mut self, sender: Side, item: &Item, padding: usize) -> Option<Vec<u8>> {
        let header = |outer: u8, len: usize| [outer, 3, 3, (len >> 8) as u8, len as u8];
        if item.stage == KeyStage::Plaintext {
            return Some(
                [
                    &header(item.content_type, item.bytes.len())[..],
                    &item.bytes,
                ]
                .concat(),
            );
        }
        let direction = &mut self.directions[sender as usize];
        let cipher = (direction.secrets).cipher(&mut direction.written, sender, item.stage)?;
        let mut body = [&item.bytes[..], &[item.content_type], &vec![0; padding]].concat();
        let header = header(DATA, body.len() + 16);
        let (nonce, aad) = (cipher.nonce(), Aad::from(header));
        cipher
            .key
            .seal_in_place_append_tag(nonce, aad, &mut body)
            .unwrap();
        cipher.sequence += 1;
        Some([&header[..], &body].concat())
    }

    /// The secrets that either side has logged, by their labels.
    pub fn logged(&self) -> HashMap<String, Vec<u8>> {
        let logs = self.directions.iter().map(|direction| &direction.secrets.0);
        logs.flat_map(|log| log.lock().unwrap().clone()).collect()
    }

    /// Does what a `KeyUpdate` does to the records that are injected as `sender`'s.
    pub fn update_key(&mut self, sender: Side) {
        let direction = &mut self.directions[sender as usize];
        let mut secrets = direction.secrets.0.lock().unwrap();
        let secret = secrets
            .get_mut(&label(sender, KeyStage::Application))
            .unwrap();
        *secret = expand(secret, "traffic upd", 32);
        direction.written[KeyStage::Application as usize] = None;
    }

    /// The same, also for the records that are intercepted from `sender`.
    pub fn follow_key_update(&mut self, sender: Side) {
        self.update_key(sender);
        self.directions[sender as usize].read[KeyStage::Application as usize] = None;
    }

    fn open(&mut self, sender: Side, record: &[u8]) -> Item {
        let (header, body) = record.split_at(5);
        if header[0] != DATA {
            return Item::record(KeyStage::Plaintext, header[0], body);
        }
        let direction = &mut self.directions[sender as usize];
        let mut attempts = STAGES.into_iter().filter_map(|stage| {
            let cipher = direction
                .secrets
                .cipher(&mut direction.read, sender, stage)?;
            let mut body = body.to_vec();
            let (nonce, aad) = (cipher.nonce(), Aad::from(header));
            let inner = cipher.key.open_in_place(nonce, aad, &mut body).ok()?;
            cipher.sequence += 1;
            let (content_type, content) = inner.split_last()?;
            Some(Item::record(stage, *content_type, content))
        });
        // A record under another cipher suite passes as it is.
        let opaque = || Item::record(KeyStage::Plaintext, DATA, body);
        attempts.next().unwrap_or_else(opaque)
    }
}

fn label(sender: Side, stage: KeyStage) -> String {
    let name = match stage {
        KeyStage::EarlyHandshake => "EARLY_HANDSHAKE_TRAFFIC_SECRET",
        KeyStage::EarlyData => "EARLY_TRAFFIC_SECRET",
        KeyStage::Handshake => "HANDSHAKE_TRAFFIC_SECRET",
        KeyStage::AuthenticatedHandshake => "AUTH_HANDSHAKE_TRAFFIC_SECRET",
        _ => "TRAFFIC_SECRET_0",
    };
    format!("{}_{name}", ["CLIENT", "SERVER"][sender as usize])
}

fn expand(secret: &[u8], label: &str, len: u8) -> Vec<u8> {
    let info = [
        &[0, len, 6 + label.len() as u8],
        &b"tls13 "[..],
        label.as_bytes(),
        &[0, 1],
    ]
    .concat();
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret), &info).as_ref()[..len.into()].to_vec()
}

impl Secrets {
    fn cipher<'a>(
        &self,
        ciphers: &'a mut Ciphers,
        sender: Side,
        stage: KeyStage,
    ) -> Option<&'a mut Cipher> {
        let slot = &mut ciphers[stage as usize];
        if slot.is_none() {
            let secrets = self.0.lock().unwrap();
            let secret = secrets.get(&label(sender, stage))?;
            let key = UnboundKey::new(&AES_128_GCM, &expand(secret, "key", 16)).unwrap();
            *slot = Some(Cipher {
                key: LessSafeKey::new(key),
                iv: expand(secret, "iv", 12).try_into().unwrap(),
                sequence: 0,
            });
        }
        slot.as_mut()
    }
}

impl Cipher {
    fn nonce(&self) -> Nonce {
        let mut nonce = self.iv;
        for (iv, byte) in nonce[4..].iter_mut().zip(self.sequence.to_be_bytes()) {
            *iv ^= byte;
        }
        Nonce::assume_unique_for_key(nonce)
    }
}
