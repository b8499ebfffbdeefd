//! Framing and protection: a stream of raw bytes and sealed records, under each tolerance.

use kemtls_core::fuzzing::{Item, Reading, TrafficKey};
use kemtls_core::{CipherSuite, Error, KeyStage};

use crate::assert_printable;
use crate::input::{Input, prefixed};

pub(crate) const CHANGE_CIPHER_SPEC: u8 = 20;
pub(crate) const ALERT: u8 = 21;
pub(crate) const HANDSHAKE: u8 = 22;
pub(crate) const DATA: u8 = 23;
pub(crate) const MAX_CONTENT_LEN: usize = 1 << 14;

const RAW: u8 = 0;
const SEALED: u8 = 1;
const SEALED_EARLIER: u8 = 2;
const WRITTEN: u8 = 3;

pub fn seeds() -> Vec<Vec<u8>> {
    let step = |kind: u8, bytes: &[u8]| [&[kind, 0, 0][..], &prefixed(bytes)].concat();
    let mut seeds = Vec::new();
    for tolerance in 0..6 {
        for steps in [
            [step(RAW, b"\x16\x03\x03\x00\x01x"), step(RAW, b"GET / ")],
            [step(RAW, b"\x14\x03\x03\x00\x01\x01"), step(WRITTEN, b"hi")],
            [step(SEALED, b"ping\x17\0\0"), step(SEALED, b"\x01\x00\x15")],
            [
                step(SEALED_EARLIER, b"\x02\x28\x15"),
                step(SEALED, b"x\x16"),
            ],
        ] {
            seeds.push([vec![tolerance, tolerance, 3, 2], steps.concat()].concat());
        }
    }
    seeds
}

pub fn check(input: &[u8]) {
    let mut input = Input(input);
    let (suite, tolerance) = (*input.one_of(CipherSuite::ALL), input.byte() % 6);
    let (piece_len, read_len) = (input.piece_len(), input.piece_len());
    let key = |stage: KeyStage| TrafficKey {
        suite,
        stage,
        secret: vec![stage as u8; 48],
        sequence: 0,
    };
    let keys = [KeyStage::AuthenticatedHandshake, KeyStage::Handshake].map(key);
    let has_key = tolerance >= 2;
    let reading = || {
        let mut reading = Reading::default();
        if has_key {
            reading.set_key(&keys[0]);
        }
        match tolerance {
            1 | 3 => reading.skip_early_records(200),
            4 => reading.await_proof_of_key(None),
            5 => reading.await_proof_of_key(Some(&keys[1])),
            _ => {}
        }
        reading
    };

    let stream = Stream::new(input, keys.clone());
    let (items, result) = read(reading(), &stream.wire, usize::MAX, usize::MAX);
    // Few enough pieces to be quick, and still of every size in short streams.
    let piece_len = piece_len.max(stream.wire.len() / 512);
    let cut = read(reading(), &stream.wire, piece_len, read_len);
    assert_eq!((&items, &result), (&cut.0, &cut.1));

    let under = |stage| items.iter().filter(move |item| item.stage == stage);
    for (key, sealed) in keys.iter().zip(&stream.sealed) {
        let opened: Vec<_> = under(key.stage).map(inner_plaintext).collect();
        assert!(sealed.starts_with(&opened), "a record was forged or lost");
    }
    assert!(under(keys[1].stage).all(|item| item.content_type == ALERT));
    assert!(items.iter().all(|item| item.bytes.len() <= MAX_CONTENT_LEN));
    for item in under(KeyStage::Plaintext) {
        assert!(item.content_type != DATA && !(has_key && item.content_type == HANDSHAKE));
    }
    if has_key && stream.is_valid {
        assert_eq!((items.len(), &result), (stream.sealed[0].len(), &Ok(())));
    }
    if let Err(error) = result {
        assert!(error.alert().is_some());
        assert_printable(error);
    }
}

fn inner_plaintext(item: &Item) -> Vec<u8> {
    [&item.bytes[..], &[item.content_type]].concat()
}

struct Stream {
    wire: Vec<u8>,
    /// What was sealed under each key, without its padding.
    sealed: [Vec<Vec<u8>>; 2],
    /// Whether a reader with the first key must take all of it.
    is_valid: bool,
}

impl Stream {
    fn new(mut input: Input<'_>, mut keys: [TrafficKey; 2]) -> Self {
        let (mut wire, mut sealed, mut is_valid) = (Vec::new(), [Vec::new(), Vec::new()], true);
        while !input.is_empty() && wire.len() < 3 * MAX_CONTENT_LEN {
            // The filler lets a short input reach the limits.
            let (kind, filler_len) = (input.byte() % 4, input.number() % (MAX_CONTENT_LEN + 512));
            let bytes = [input.bytes(), &vec![0; filler_len]].concat();
            match kind {
                RAW => {
                    is_valid = false;
                    wire.extend(bytes);
                }
                WRITTEN => {
                    wire.extend(keys[0].write(DATA, &bytes));
                    for content in bytes.chunks(MAX_CONTENT_LEN) {
                        keys[0].sequence += 1;
                        sealed[0].push([content, &[DATA]].concat());
                    }
                }
                _ => {
                    let index = usize::from(kind == SEALED_EARLIER);
                    let unpadded = &bytes[..bytes.len() - filler_len];
                    let end = unpadded.iter().rposition(|&byte| byte != 0);
                    let unpadded = &unpadded[..end.map_or(0, |last| last + 1)];
                    is_valid &= kind == SEALED
                        && bytes.len() <= MAX_CONTENT_LEN + 1
                        && matches!(unpadded.last(), Some(&(ALERT | HANDSHAKE | DATA)));
                    sealed[index].push(unpadded.to_vec());
                    wire.extend(keys[index].seal(bytes));
                }
            }
        }
        Self {
            wire,
            sealed,
            is_valid,
        }
    }
}

fn read(
    mut reading: Reading,
    wire: &[u8],
    piece_len: usize,
    read_len: usize,
) -> (Vec<Item>, Result<(), Error>) {
    let (mut items, mut data) = (Vec::new(), Vec::new());
    let result = wire.chunks(piece_len).try_for_each(|piece| {
        reading.receive(piece, &mut items)?;
        data.extend(reading.take_data(read_len));
        Ok(())
    });
    data.extend(reading.take_data(usize::MAX));
    let sent = items.iter().filter(|item| item.content_type == DATA);
    assert_eq!(
        data,
        sent.map(|item| &item.bytes[..])
            .collect::<Vec<_>>()
            .concat()
    );
    (items, result)
}
