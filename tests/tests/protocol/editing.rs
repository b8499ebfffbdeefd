//! Takes handshake messages apart and puts them together again.

use kemtls_core::{Error, Side};
use kemtls_tests::pair::Pair;
use kemtls_tests::wiretap::{Item, Wiretap};

pub(crate) const CLIENT_HELLO: u8 = 1;
pub(crate) const SERVER_HELLO: u8 = 2;
pub(crate) const NEW_SESSION_TICKET: u8 = 4;
pub(crate) const ENCRYPTED_EXTENSIONS: u8 = 8;
pub(crate) const CERTIFICATE: u8 = 11;
pub(crate) const CERTIFICATE_REQUEST: u8 = 13;
pub(crate) const CERTIFICATE_VERIFY: u8 = 15;
pub(crate) const KEY_UPDATE: u8 = 24;
pub(crate) const KEM_ENCAPSULATION: u8 = 30;

pub(crate) const SERVER_NAME: u16 = 0;
pub(crate) const GROUPS: u16 = 10;
pub(crate) const SCHEMES: u16 = 13;
pub(crate) const ALPN: u16 = 16;
pub(crate) const CACHED_INFO: u16 = 25;
pub(crate) const PSK: u16 = 41;
pub(crate) const EARLY_DATA: u16 = 42;
pub(crate) const VERSIONS: u16 = 43;
pub(crate) const COOKIE: u16 = 44;
pub(crate) const PSK_MODES: u16 = 45;
pub(crate) const CERTIFICATE_SCHEMES: u16 = 50;
pub(crate) const KEY_SHARE: u16 = 51;
pub(crate) const STORED_KEY: u16 = 0xFF4B;
pub(crate) const EARLY_AUTH: u16 = 0xFF4C;
pub(crate) const EARLY_DATA_TIME: u16 = 0xFF4D;

/// A message, as the bytes before its extensions and the extensions.
pub(crate) struct Parts {
    pub(crate) head: Vec<u8>,
    pub(crate) extensions: Vec<(u16, Vec<u8>)>,
}

pub(crate) fn prefixed(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u16).to_be_bytes()[..], bytes].concat()
}

impl Parts {
    pub(crate) fn of(item: &Item) -> Self {
        let body = &item.bytes[4..];
        let word = |at: usize| u16::from_be_bytes([body[at], body[at + 1]]);
        let head_len = match item.bytes[0] {
            CLIENT_HELLO => 67 + 2 + usize::from(word(67)) + 2,
            SERVER_HELLO => 67 + 3,
            ENCRYPTED_EXTENSIONS => 0,
            _ => body.len(),
        };
        let (mut at, mut extensions) = (head_len + 2, Vec::new());
        while at < body.len() {
            let end = at + 4 + usize::from(word(at + 2));
            extensions.push((word(at), body[at + 4..end].to_vec()));
            at = end;
        }
        let head = body[..head_len].to_vec();
        Self { head, extensions }
    }

    pub(crate) fn into_item(self, original: &Item) -> Item {
        let encode =
            |(code, data): &(u16, Vec<u8>)| [code.to_be_bytes().to_vec(), prefixed(data)].concat();
        let extensions: Vec<u8> = self.extensions.iter().flat_map(encode).collect();
        let body = match original.bytes[0] {
            CLIENT_HELLO | SERVER_HELLO | ENCRYPTED_EXTENSIONS => {
                [self.head, prefixed(&extensions)].concat()
            }
            _ => self.head,
        };
        Item::message(original.stage, original.bytes[0], &body)
    }

    pub(crate) fn add(&mut self, code: u16, data: &[u8]) {
        self.extensions.push((code, data.to_vec()));
    }

    pub(crate) fn remove(&mut self, code: u16) {
        self.extensions.retain(|(other, _)| *other != code);
    }

    pub(crate) fn has(&self, code: u16) -> bool {
        self.extensions.iter().any(|(other, _)| *other == code)
    }

    pub(crate) fn set(&mut self, code: u16, data: &[u8]) {
        match self.has(code) {
            true => *self.get(code) = data.to_vec(),
            false => self.add(code, data),
        }
    }

    pub(crate) fn get(&mut self, code: u16) -> &mut Vec<u8> {
        &mut self
            .extensions
            .iter_mut()
            .find(|(other, _)| *other == code)
            .unwrap()
            .1
    }
}

/// Runs a handshake up to the `nth` message of a type, and holds it back with all that follows.
pub(crate) fn hold(wiretap: &mut Wiretap, (message_type, nth): (u8, usize)) -> (Side, Item) {
    let (mut count, mut held) = (0.., None);
    wiretap.settle(|sender, item| {
        if item.message_type() == Some(message_type) && count.next() == Some(nth) {
            held = Some((sender, item.clone()));
        }
        held.is_none().then_some(item).into_iter().collect()
    });
    held.expect("the message is sent")
}

/// The first message of a type.
pub(crate) fn first(mut wiretap: Wiretap, message_type: u8) -> Parts {
    Parts::of(&hold(&mut wiretap, (message_type, 0)).1)
}

/// Delivers an edited message and nothing after it, and returns its receiver.
pub(crate) fn deliver_edited(
    wiretap: &mut Wiretap,
    message: (u8, usize),
    change: impl FnOnce(&mut Parts),
) -> Side {
    let (sender, item) = hold(wiretap, message);
    let mut parts = Parts::of(&item);
    change(&mut parts);
    wiretap.inject(sender, &parts.into_item(&item));
    sender.peer()
}

/// What the receiver makes of an edited message by itself.
pub(crate) fn verdict(
    mut wiretap: Wiretap,
    message: (u8, usize),
    change: impl FnOnce(&mut Parts),
) -> Option<Error> {
    let receiver = deliver_edited(&mut wiretap, message, change);
    wiretap.pair.end(receiver).error().cloned()
}

/// Edits the `nth` message of a type, and returns the pair with that message's receiver.
pub(crate) fn edit(
    mut wiretap: Wiretap,
    (message_type, nth): (u8, usize),
    change: impl Fn(&mut Parts),
) -> (Pair, Side) {
    let (mut count, mut receiver) = (0.., None);
    wiretap.settle(|sender, item| {
        if item.message_type() != Some(message_type) || count.next() != Some(nth) {
            return vec![item];
        }
        receiver = Some(sender.peer());
        let mut parts = Parts::of(&item);
        change(&mut parts);
        vec![parts.into_item(&item)]
    });
    (wiretap.pair, receiver.unwrap())
}
