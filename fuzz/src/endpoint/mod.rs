//! One endpoint, the target, against a genuine peer whose messages the input edits.
//!
//! An input picks a scenario, then how bytes are cut into records and reads, then up to eight edits.
//! Records are sealed under whatever key their receiver holds, so no edit dies at the AEAD.

mod edits;
mod scenarios;
mod watch;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::LazyLock;

use kemtls_core::fuzzing::{Item, Tap, read_key, with_rewritten_transcript};
use kemtls_core::{Connection, ConnectionOptions, Event, KeyStage, Side};

use self::edits::{Action, Content, Edit, Editor, Label, Protection};
use self::scenarios::Scenario;
use self::watch::Watch;
use crate::input::Input;
use crate::pki::{now, server_name};
use crate::records::{DATA, HANDSHAKE, MAX_CONTENT_LEN};
use crate::shown;

const CLIENT_HELLO: u8 = 1;
const NEW_SESSION_TICKET: u8 = 4;
const ENCRYPTED_EXTENSIONS: u8 = 8;
const FINISHED: u8 = 20;
const KEY_UPDATE: u8 = 24;

/// A scenario, with what the client and the server send in it.
struct Rehearsed {
    scenario: Scenario,
    items: [Vec<Item>; 2],
    labels: [Vec<Label>; 2],
}

static SCENARIOS: LazyLock<Vec<Rehearsed>> = LazyLock::new(|| {
    let rehearse = |scenario| {
        let whole = Cuts::read(&mut Input(&[]));
        let items =
            [Side::Server, Side::Client].map(|target| run(&scenario, target, whole, vec![]).0);
        let labels = items.each_ref().map(|items| {
            let mut editor = Editor::default();
            let label = |item: &Item| editor.label(item.content_type, &item.bytes);
            items.iter().map(label).collect()
        });
        Rehearsed {
            scenario,
            items,
            labels,
        }
    };
    scenarios::all().into_iter().map(rehearse).collect()
});

/// Every message of every scenario.
pub(crate) fn genuine_messages() -> impl Iterator<Item = &'static [u8]> {
    let items = SCENARIOS
        .iter()
        .flat_map(|each| each.items.iter().flatten());
    let messages = items.filter(|item| item.content_type == HANDSHAKE);
    messages.map(|item| &item.bytes[..])
}

pub(crate) fn seeds(target: Side) -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for (scenario, rehearsed) in (0..).zip(&*SCENARIOS) {
        seeds.extend([vec![scenario, 0, 0, 0], vec![scenario, 200, 100, 1]]);
        let mut add = |edit: Vec<u8>| seeds.push([vec![scenario, 0, 0, 0], edit].concat());
        for (at, item) in rehearsed.items[target.peer() as usize].iter().enumerate() {
            if item.content_type != HANDSHAKE {
                add(Edit::write(at, Action::SendBefore, 0, &[KEY_UPDATE, 1]));
                continue;
            }
            add(Edit::write(at, Action::Replace, 0, &item.bytes[4..]));
            add(Edit::write(at, Action::Flip, 2, &[1]));
            // The first is a cookie. The second is unknown.
            add(Edit::write(at, Action::SetExtension, 44, &[0, 1, 0]));
            add(Edit::write(at, Action::SetExtension, 0xFF00, &[]));
            // Another list of groups does no harm, so the target must get to the end with it.
            if scenario == 0 && matches!(item.bytes[0], CLIENT_HELLO | ENCRYPTED_EXTENSIONS) {
                let edit = Edit::write(at, Action::SetExtension, 10, &[0, 2, 2, 0]);
                assert!(check(target, &[&[0; 4], &edit[..]].concat()));
                add(edit);
            }
        }
    }
    seeds
}

/// Returns whether the target was confirmed.
pub(crate) fn check(target: Side, input: &[u8]) -> bool {
    let mut input = Input(input);
    let rehearsed = input.one_of(&SCENARIOS);
    let cuts = Cuts::read(&mut input);
    let mut edits = Vec::new();
    while !input.is_empty() && edits.len() < 8 {
        edits.push(Edit::read(
            &mut input,
            &rehearsed.labels[target.peer() as usize],
        ));
    }
    run(&rehearsed.scenario, target, cuts, edits).1
}

#[derive(Clone, Copy)]
struct Cuts {
    record_len: usize,
    read_len: usize,
    joins_messages: bool,
}

impl Cuts {
    fn read(input: &mut Input<'_>) -> Self {
        Self {
            record_len: input.piece_len(),
            read_len: input.piece_len(),
            joins_messages: input.byte() % 2 == 1,
        }
    }

    /// The contents of each record.
    fn records(self, mut contents: Vec<Content>) -> Vec<Content> {
        contents.dedup_by(|next, last| {
            let joins = self.joins_messages
                && (last.content_type, next.content_type) == (HANDSHAKE, HANDSHAKE)
                && last.protection == next.protection
                && last.bytes.first() != Some(&KEY_UPDATE);
            if joins {
                last.bytes.append(&mut next.bytes);
            }
            joins
        });
        let mut records = Vec::new();
        for content in contents {
            if content.content_type != HANDSHAKE || content.bytes.is_empty() {
                records.push(content);
                continue;
            }
            let pieces = cut(&content.bytes, self.record_len);
            let pieces = pieces.flat_map(|piece| piece.chunks(MAX_CONTENT_LEN));
            records.extend(pieces.map(|piece| Content {
                bytes: piece.to_vec(),
                ..content
            }));
        }
        records
    }
}

/// Up to eight pieces of `len`, and then the rest.
fn cut(bytes: &[u8], len: usize) -> impl Iterator<Item = &[u8]> {
    let (start, rest) = bytes.split_at(len.saturating_mul(8).min(bytes.len()));
    start.chunks(len).chain(rest.chunks(usize::MAX))
}

/// A connection, and the program that uses it.
struct End {
    tap: Tap,
    connection: Connection,
    steps_taken: u8,
}

impl End {
    fn new(scenario: &Scenario, side: Side) -> Self {
        let options = ConnectionOptions::new().early_data("early");
        let options = options.observer(|_: &Event<'_>| {});
        Self {
            tap: Tap::new(side),
            connection: match side {
                Side::Client => {
                    let config = scenario.client.clone().build().unwrap();
                    Connection::client(&config, server_name(), options, now()).unwrap()
                }
                Side::Server => Connection::server(&scenario.server, options),
            },
            steps_taken: 0,
        }
    }

    /// Writes as early as it can, updates its keys once it is confirmed, and then closes.
    fn speak(&mut self) -> Vec<Item> {
        let connection = &mut self.connection;
        if connection.can_write() && (self.steps_taken == 0 || connection.is_confirmed()) {
            match self.steps_taken {
                0 => assert_eq!(connection.write(b"first"), Ok(5)),
                1 => {
                    connection.update_keys().unwrap();
                    assert_eq!(connection.write(b"second"), Ok(6));
                }
                _ => connection.close(),
            }
            self.steps_taken += 1;
        }
        self.tap.intercept(connection)
    }

    /// Delivers one record. Returns its stage if it was under the key that this end expected.
    fn hear(&mut self, content: &Content, read_len: usize) -> Option<KeyStage> {
        let key = read_key(&self.connection);
        let expected = key.as_ref().map_or(KeyStage::Plaintext, |key| key.stage);
        let stage = match content.protection {
            Protection::Of(stage) => Some(stage),
            Protection::Current => Some(expected),
            Protection::Wrong => None,
        };
        let (content_type, bytes) = (content.content_type, &content.bytes[..]);
        let framed = |outer, body| [&[outer, 3, 3][..], &crate::input::prefixed(body)].concat();
        let record = match (stage, key) {
            (Some(KeyStage::Plaintext), _) => framed(content_type, bytes),
            (Some(stage), Some(mut key)) if stage == expected => {
                key.seal([bytes, &[content_type]].concat())
            }
            _ => framed(DATA, &[bytes, &[0; 17]].concat()),
        };
        for piece in cut(&record, read_len) {
            shown(self.connection.receive(piece, now()));
        }
        stage.filter(|stage| *stage == expected)
    }
}

/// Returns what the peer meant to send, and whether the target was confirmed.
fn run(scenario: &Scenario, side: Side, cuts: Cuts, edits: Vec<Edit>) -> (Vec<Item>, bool) {
    let is_undisturbed = edits.is_empty();
    let editor = Rc::new(RefCell::new(Editor::default()));
    editor.borrow_mut().edits = edits;
    let rewrite = || {
        let editor = editor.clone();
        Box::new(move |message: &[u8]| editor.borrow_mut().as_hashed(message))
    };
    let mut peer = with_rewritten_transcript(rewrite(), || End::new(scenario, side.peer()));
    let mut target = End::new(scenario, side);
    let (mut watch, mut meant) = (Watch::new(scenario), Vec::new());
    for round in 0.. {
        assert!(round < 12, "the two never stop talking");
        let from_target = target.speak();
        watch.target_sent(&from_target);
        let is_quiet = from_target.is_empty();
        for item in from_target {
            editor.borrow_mut().foreign.push(item.bytes.clone());
            with_rewritten_transcript(rewrite(), || peer.hear(&item.into(), usize::MAX));
        }
        let from_peer = peer.speak();
        if is_quiet && from_peer.is_empty() {
            break;
        }
        let mut contents = Vec::new();
        for item in from_peer {
            let mut editor = editor.borrow_mut();
            if item.content_type == HANDSHAKE {
                watch.peer_hashed(item.stage, editor.as_hashed(&item.bytes));
            }
            contents.extend(editor.as_sent(item.clone()));
            meant.push(item);
        }
        for content in cuts.records(contents) {
            let stage = target.hear(&content, cuts.read_len);
            watch.target_heard(&mut target.connection, &content, stage);
        }
    }
    watch.finish(&mut target.connection, &peer.connection, is_undisturbed);
    (meant, target.connection.is_confirmed())
}
