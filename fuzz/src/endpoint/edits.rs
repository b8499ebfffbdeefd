//! What an input does to the peer's messages.

use kemtls_core::KeyStage;
use kemtls_core::fuzzing::Item;

use super::{FINISHED, KEY_UPDATE, NEW_SESSION_TICKET};
use crate::input::{Input, prefixed};
use crate::records::{CHANGE_CIPHER_SPEC, HANDSHAKE};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Action {
    Flip,
    Truncate,
    Insert,
    Replace,
    SetExtension,
    RemoveExtension,
    Drop,
    Repeat,
    SendBefore,
    SendAfter,
}

const ACTIONS: [Action; 10] = {
    use Action::*;
    [
        Flip,
        Truncate,
        Insert,
        Replace,
        SetExtension,
        RemoveExtension,
        Drop,
        Repeat,
        SendBefore,
        SendAfter,
    ]
};

/// An item's content type, its message type, and how many others of the kind came before it.
pub(super) type Label = (u8, u8, usize);

pub(super) struct Edit {
    label: Label,
    action: Action,
    /// Whether the peer owns up to it, by hashing what is sent. If not, it happens in transit.
    is_owned: bool,
    /// An offset, an extension's type, a count, or a record's key and type.
    number: usize,
    bytes: Vec<u8>,
}

impl Edit {
    pub(super) fn read(input: &mut Input<'_>, labels: &[Label]) -> Self {
        Self {
            label: *input.one_of(labels),
            action: *input.one_of(&ACTIONS),
            is_owned: input.byte() % 4 < 3,
            number: input.number(),
            bytes: input.bytes().to_vec(),
        }
    }

    /// An edit that the peer owns up to.
    pub(super) fn write(item: usize, action: Action, number: u16, bytes: &[u8]) -> Vec<u8> {
        let head = [item as u8, action as u8, 0];
        [&head[..], &number.to_be_bytes(), &prefixed(bytes)].concat()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Protection {
    /// The receiver's key if it is at this stage, or else a wrong one.
    Of(KeyStage),
    /// The receiver's key, at any stage.
    Current,
    Wrong,
}

#[derive(Clone)]
pub(super) struct Content {
    pub(super) protection: Protection,
    pub(super) content_type: u8,
    pub(super) bytes: Vec<u8>,
}

impl From<Item> for Content {
    fn from(item: Item) -> Self {
        Self {
            protection: Protection::Of(item.stage),
            content_type: item.content_type,
            bytes: item.bytes,
        }
    }
}

#[derive(Default)]
pub(super) struct Editor {
    pub(super) edits: Vec<Edit>,
    /// The peer's items so far. It hashes some before it sends them, and some after.
    seen: Vec<(Label, Vec<u8>)>,
    /// The target's messages, which the peer hashes too.
    pub(super) foreign: Vec<Vec<u8>>,
}

impl Editor {
    pub(super) fn label(&mut self, content_type: u8, bytes: &[u8]) -> Label {
        let kind = (
            content_type,
            if content_type == HANDSHAKE {
                bytes[0]
            } else {
                0
            },
        );
        let alike = self.seen.iter().filter(|(of, _)| (of.0, of.1) == kind);
        if let Some((label, _)) = alike.clone().find(|(_, seen)| seen == bytes) {
            return *label;
        }
        let label = (kind.0, kind.1, alike.count());
        self.seen.push((label, bytes.to_vec()));
        label
    }

    /// What the peer's transcript takes for `message`.
    pub(super) fn as_hashed(&mut self, message: &[u8]) -> Vec<u8> {
        // A retry also hashes things that are no messages.
        let is_editable = message.len() >= 4
            && with_header(message[0], &message[4..]) == message
            && ![FINISHED, NEW_SESSION_TICKET, KEY_UPDATE].contains(&message[0])
            && !self.foreign.iter().any(|foreign| foreign == message);
        if !is_editable {
            return message.to_vec();
        }
        let message = Content {
            protection: Protection::Current,
            content_type: HANDSHAKE,
            bytes: message.to_vec(),
        };
        let mut contents = self.apply(message, |edit| edit.is_owned);
        contents.retain(|content| content.content_type == HANDSHAKE);
        contents.into_iter().flat_map(|each| each.bytes).collect()
    }

    pub(super) fn as_sent(&mut self, item: Item) -> Vec<Content> {
        self.apply(item.into(), |_| true)
    }

    fn apply(&mut self, mut content: Content, counts: fn(&Edit) -> bool) -> Vec<Content> {
        let label = self.label(content.content_type, &content.bytes);
        let is_message = content.content_type == HANDSHAKE;
        let mut body = content.bytes.split_off(if is_message { 4 } else { 0 });
        let (mut before, mut copies, mut after) = (Vec::new(), 1, Vec::new());
        for edit in self
            .edits
            .iter()
            .filter(|edit| edit.label == label && counts(edit))
        {
            let (at, bytes) = (edit.number % (body.len() + 1), &edit.bytes);
            match edit.action {
                Action::Flip => (body[at..].iter_mut().zip(bytes)).for_each(|(a, b)| *a ^= b),
                Action::Truncate => body.truncate(at),
                Action::Insert => drop(body.splice(at..at, bytes.iter().copied())),
                Action::Replace => body.clone_from(bytes),
                Action::SetExtension | Action::RemoveExtension => {
                    body = with_extension(label.1, &body, edit).unwrap_or(body);
                }
                Action::Drop => copies = 0,
                Action::Repeat => copies = 2 + edit.number % 40,
                Action::SendBefore => before.push(extra(edit)),
                Action::SendAfter => after.push(extra(edit)),
            }
        }
        content.bytes = if is_message {
            with_header(label.1, &body)
        } else {
            body
        };
        [before, vec![content; copies], after].concat()
    }
}

fn with_header(message_type: u8, body: &[u8]) -> Vec<u8> {
    [
        &[message_type],
        &(body.len() as u32).to_be_bytes()[1..],
        body,
    ]
    .concat()
}

/// A `number` of zero gives a message under the right key: its type, then its body.
fn extra(edit: &Edit) -> Content {
    let [key, kind] = (edit.number as u16).to_be_bytes();
    let (content_type, bytes) = match (kind % 6, edit.bytes.split_first()) {
        (0, Some((&message_type, body))) => (HANDSHAKE, with_header(message_type, body)),
        (kind, _) => (CHANGE_CIPHER_SPEC - 1 + kind, edit.bytes.clone()),
    };
    let protection = match key % 4 {
        2 => Protection::Of(KeyStage::Plaintext),
        3 => Protection::Wrong,
        _ => Protection::Current,
    };
    Content {
        protection,
        content_type,
        bytes,
    }
}

/// Sets or removes one extension, and repairs the length of their list.
fn with_extension(message_type: u8, body: &[u8], edit: &Edit) -> Option<Vec<u8>> {
    let past = |at: usize, width: usize| {
        let prefix = body.get(at..at + width)?.iter();
        Some(at + width + prefix.fold(0, |len, &byte| len << 8 | usize::from(byte)))
    };
    let start = match message_type {
        1 => past(past(past(34, 1)?, 2)?, 1)?,
        2 => past(34, 1)? + 3,
        4 => past(past(8, 1)?, 2)?,
        8 => 0,
        13 => past(0, 1)?,
        _ => return None,
    };
    let (mut list, mut extensions) = (Input(body.get(start + 2..)?), Vec::new());
    while !list.is_empty() {
        extensions.push((list.number(), list.bytes()));
    }
    let old = extensions.iter().position(|(of, _)| *of == edit.number);
    extensions.retain(|(of, _)| *of != edit.number);
    if edit.action == Action::SetExtension {
        extensions.insert(old.unwrap_or(0), (edit.number, &edit.bytes));
    }
    let encode = |(of, bytes)| [&(of as u16).to_be_bytes()[..], &prefixed(bytes)].concat();
    let list: Vec<u8> = extensions.into_iter().flat_map(encode).collect();
    Some([&body[..start], &prefixed(&list)].concat())
}
