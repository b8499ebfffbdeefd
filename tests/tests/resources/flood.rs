//! Connections in each state where a peer chooses how much to send, with what it sends.

use std::sync::{Arc, LazyLock};
use std::time::SystemTime;

use kem_certs::Credential;
use kem_suite::Group;
use kemtls_core::{
    ClientConfigBuilder, Connection, KeyStage, ServerConfigBuilder, SessionCache, Side, Standing,
    TicketKeys,
};
use kemtls_pdk::ReplayCache;
use kemtls_tests::pair::Start;
use kemtls_tests::pki::{DAY, Pki, serving, stored};
use kemtls_tests::wiretap::{DATA, HANDSHAKE, Item, Wiretap};

pub(crate) const KIB: usize = 1 << 10;
/// The most that a record holds.
pub(crate) const FULL: usize = 16 * KIB;

static PKI: LazyLock<(Pki, Credential)> = LazyLock::new(|| {
    let pki = Pki::default();
    let server = pki.server("ML-KEM-512");
    (pki, server)
});

fn client() -> ClientConfigBuilder {
    let sessions = Arc::new(SessionCache::default());
    let client = PKI.0.trusting().groups([Group::X25519]);
    client.alpn(["test"]).sessions(sessions)
}

fn server() -> ServerConfigBuilder {
    let server = serving(&PKI.1).alpn(["test"]);
    server.tickets(TicketKeys::rotating())
}

/// `bytes` behind a length of `N` bytes.
fn prefixed<const N: usize>(bytes: &[u8]) -> Vec<u8> {
    assert!(bytes.len() < 1 << (8 * N));
    [&(bytes.len() as u32).to_be_bytes()[4 - N..], bytes].concat()
}

/// Bytes that are about to reach one end of a connection.
pub(crate) struct Flood {
    wiretap: Wiretap,
    sender: Side,
    pub(crate) bytes: Vec<u8>,
}

impl Flood {
    fn new(wiretap: Wiretap, sender: Side) -> Self {
        let bytes = Vec::new();
        Self {
            wiretap,
            sender,
            bytes,
        }
    }

    /// The end that the bytes are for.
    pub(crate) fn receiver(&mut self) -> &mut Connection {
        self.wiretap.pair.end(self.sender.peer())
    }

    /// Adds `item` in records of `record_len` bytes. An empty item makes one empty record.
    pub(crate) fn send(mut self, item: &Item, record_len: usize) -> Self {
        let nothing = item.bytes.is_empty().then_some(&[][..]);
        for piece in item.bytes.chunks(record_len).chain(nothing) {
            let piece = Item::record(item.stage, item.content_type, piece);
            let record = self.wiretap.seal(self.sender, &piece, 0);
            self.bytes.extend(record.unwrap());
        }
        self
    }

    /// Adds `len` bytes of application data under `stage`.
    pub(crate) fn data(self, stage: KeyStage, len: usize, record_len: usize) -> Self {
        self.send(&Item::record(stage, DATA, &vec![7; len]), record_len)
    }

    /// Adds this many `KeyUpdate`s that each ask for an answer.
    pub(crate) fn key_updates(mut self, count: usize) -> Self {
        for _ in 0..count {
            self = self.send(&Item::message(KeyStage::Application, 24, &[1]), FULL);
            self.wiretap.update_key(self.sender);
        }
        self
    }

    /// An established connection.
    pub(crate) fn established(sender: Side) -> Self {
        let mut wiretap = Wiretap::new(Start::default(), &client(), &server());
        wiretap.settle(|_, item| vec![item]);
        Self::new(wiretap, sender)
    }

    /// A client that has sent its hello.
    pub(crate) fn before_server_hello() -> Self {
        let wiretap = Wiretap::new(Start::default(), &client(), &server());
        Self::new(wiretap, Side::Server)
    }

    /// A server that has accepted 0-RTT data.
    pub(crate) fn accepting_early_data() -> Self {
        let guard = ReplayCache::new(SystemTime::now() - DAY);
        Self::after_early_hello(&server().early_data(Arc::new(guard)))
    }

    /// A server that has declined 0-RTT data.
    pub(crate) fn skipping_early_data() -> Self {
        Self::after_early_hello(&server())
    }

    fn after_early_hello(server: &ServerConfigBuilder) -> Self {
        let client = client().key_store(stored(Standing::Pin, &PKI.1));
        let mut wiretap = Wiretap::new(Start::early(b"x"), &client, server);
        let hello = wiretap.intercept(Side::Client).remove(0);
        wiretap.inject(Side::Client, &hello);
        Self::new(wiretap, Side::Client)
    }

    /// A genuine `ClientHello` whose extensions `edit` has changed.
    pub(crate) fn hello(edit: impl FnOnce(&mut Vec<(u16, Vec<u8>)>), record_len: usize) -> Self {
        // The version, the random, a session ID, three suites and the compression method.
        const BEFORE_EXTENSIONS: usize = 2 + 32 + 33 + 8 + 2;
        let mut wiretap = Wiretap::new(Start::default(), &client(), &server());
        let hello = wiretap.intercept(Side::Client).remove(0);
        let (start, rest) = hello.bytes[4..].split_at(BEFORE_EXTENSIONS);
        let (mut rest, mut extensions) = (&rest[2..], Vec::new());
        while let Some(&[a, b, c, d]) = rest.split_off(..4) {
            let contents = rest.split_off(..usize::from(u16::from_be_bytes([c, d])));
            extensions.push((u16::from_be_bytes([a, b]), contents.unwrap().to_vec()));
        }
        edit(&mut extensions);
        let encoded = extensions.iter().flat_map(|(code, contents)| {
            code.to_be_bytes()
                .into_iter()
                .chain(prefixed::<2>(contents))
        });
        let body = [start, &prefixed::<2>(&encoded.collect::<Vec<u8>>())].concat();
        let hello = Item::message(KeyStage::Plaintext, 1, &body);
        Self::new(wiretap, Side::Client).send(&hello, record_len)
    }

    /// A `ClientHello` whose body has `len` bytes. Up to 64 KiB it is a valid one.
    pub(crate) fn hello_of(len: usize, record_len: usize) -> Self {
        const PADDING: u16 = 21;
        if len > 64 * KIB {
            let wiretap = Wiretap::new(Start::default(), &client(), &server());
            let hello = Item::message(KeyStage::Plaintext, 1, &vec![0; len]);
            return Self::new(wiretap, Side::Client).send(&hello, record_len);
        }
        let padded = |by| move |list: &mut Vec<_>| list.push((PADDING, vec![0; by]));
        let least = Self::hello(padded(0), FULL).bytes.len() - 5 - 4;
        Self::hello(padded(len - least), record_len)
    }

    /// The server's genuine `Certificate`, with the entries that `extra` gives for its length.
    pub(crate) fn certificate(extra: impl FnOnce(usize) -> Vec<usize>, record_len: usize) -> Self {
        let mut wiretap = Wiretap::new(Start::default(), &client(), &server());
        let mut genuine = None;
        wiretap.settle(|_, item| match item.message_type() {
            Some(11) => genuine.replace(item).into_iter().collect(),
            _ => vec![item],
        });
        let genuine = genuine.unwrap();
        let mut list = genuine.bytes[8..].to_vec();
        for len in extra(genuine.bytes.len() - 4) {
            list.extend(prefixed::<3>(&vec![0; len]));
            list.extend([0, 0]);
        }
        let body = [vec![0], prefixed::<3>(&list)].concat();
        let message = Item::message(genuine.stage, 11, &body);
        Self::new(wiretap, Side::Server).send(&message, record_len)
    }

    /// A `Certificate` whose body has `len` bytes, in at most 8 entries.
    pub(crate) fn certificate_of(len: usize, record_len: usize) -> Self {
        let fill = |genuine: usize| {
            let room = len - genuine - 7 * 5;
            (0..7).map(|index| (room + index) / 7).collect()
        };
        Self::certificate(fill, record_len)
    }

    /// This many tickets, packed into as few records as they fit.
    pub(crate) fn tickets(count: usize) -> Self {
        let body = [0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 1, 7, 0, 0];
        let ticket = Item::message(KeyStage::Application, 4, &body);
        let all = Item::record(ticket.stage, HANDSHAKE, &ticket.bytes.repeat(count));
        Self::established(Side::Server).send(&all, FULL)
    }
}

/// Puts `entries` at the front of the list in the extension `code`.
fn prepend(code: u16, entries: Vec<u8>) -> impl FnOnce(&mut Vec<(u16, Vec<u8>)>) {
    move |extensions| {
        let (_, list) = extensions.iter_mut().find(|(of, _)| *of == code).unwrap();
        *list = prefixed::<2>(&[&entries, &list[2..]].concat());
    }
}

/// A kind of input, and how to make it in a given size.
pub(crate) type Shape = (&'static str, fn(usize) -> Flood);

/// The hellos with the most entries in each list, for about `len` bytes of them.
pub(crate) const CROWDED_HELLOS: [Shape; 7] = [
    ("groups", |len| {
        Flood::hello(prepend(10, [0xAA; 2].repeat(len / 2)), FULL)
    }),
    ("signature schemes", |len| {
        Flood::hello(prepend(13, [0xAA; 2].repeat(len / 2)), FULL)
    }),
    ("ALPN protocols", |len| {
        Flood::hello(prepend(16, [1, b'x'].repeat(len / 2)), FULL)
    }),
    ("key shares", |len| {
        Flood::hello(prepend(51, [0xAA, 0xAA, 0, 0].repeat(len / 4)), FULL)
    }),
    ("extensions", |len| {
        // Distinct codes, out of order.
        let codes = (0..len / 4).map(|index| (0x100 + index * 7919 % 0x4000) as u16);
        Flood::hello(|list| list.extend(codes.map(|code| (code, vec![]))), FULL)
    }),
    ("cached chains", |len| {
        let hashes = prefixed::<2>(&[1, 1, 0].repeat(len / 3));
        Flood::hello(|list| list.push((25, hashes)), FULL)
    }),
    ("offered tickets", |len| {
        let identities = prefixed::<2>(&[0, 1, 7, 0, 0, 0, 0].repeat(len / 9));
        let binders = prefixed::<2>(&[1, 7].repeat(len / 9));
        Flood::hello(|list| list.push((41, [identities, binders].concat())), FULL)
    }),
];
