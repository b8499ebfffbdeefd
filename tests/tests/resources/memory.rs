//! Each limit at, just over and far over its value, with the receiver's heap under a cap.

use std::time::SystemTime;

use kemtls_core::{Alert, Connection, ConnectionOptions, Error, KeyStage, Side};
use kemtls_tests::pki::Pki;
use kemtls_tests::wiretap::{CHANGE_CIPHER_SPEC, DATA, Item};

use crate::flood::{CROWDED_HELLOS, FULL, Flood, KIB};

/// What `kemtls-tokio` reads at once.
const READ_LEN: usize = 64 * KIB;
/// A buffer for one read, and room for the rest of the handshake.
const BASE: usize = READ_LEN + 32 * KIB;
const LONGEST_MESSAGE: usize = (1 << 24) - 1;

/// Delivers all of the flood, even past a failure, and asserts the alert and the cap.
#[track_caller]
fn assert_within(cap: usize, mut flood: Flood, refusal: Option<Alert>) {
    let (bytes, now) = (std::mem::take(&mut flood.bytes), SystemTime::now());
    let receiver = flood.receiver();
    let heap = allocation_counter::measure(|| {
        for read in bytes.chunks(READ_LEN) {
            let _ = receiver.receive(read, now);
            receiver.consume_data(usize::MAX);
        }
    });
    let (peak, error) = (heap.bytes_max as usize, receiver.error());
    assert_eq!(error.and_then(Error::alert), refusal, "{error:?}");
    assert!(peak <= cap, "{peak} bytes held for {} sent", bytes.len());
    assert!(peak > 0, "the allocator does not count");
}

/// The buffer that joins a message's records doubles as it grows, and both are held for a moment.
const fn to_join(message_len: usize) -> usize {
    BASE + 3 * message_len
}

#[test]
fn a_hello_of_64_kib() {
    for record_len in [FULL, 1] {
        assert_within(
            to_join(64 * KIB),
            Flood::hello_of(64 * KIB, record_len),
            None,
        );
    }
    for len in [64 * KIB + 1, LONGEST_MESSAGE] {
        assert_within(BASE, Flood::hello_of(len, FULL), Some(Alert::DECODE_ERROR));
    }
}

#[test]
fn a_hello_that_is_full_of_list_entries() {
    for (_, hello) in CROWDED_HELLOS {
        assert_within(to_join(64 * KIB), hello(63 * KIB), None);
    }
}

#[test]
fn a_certificate_message_of_256_kib() {
    assert_within(
        to_join(256 * KIB),
        Flood::certificate_of(256 * KIB, FULL),
        None,
    );
    for len in [256 * KIB + 1, LONGEST_MESSAGE] {
        let flood = Flood::certificate_of(len, FULL);
        assert_within(BASE, flood, Some(Alert::DECODE_ERROR));
    }
}

#[test]
fn a_chain_of_8_certificates_of_64_kib() {
    let refused = Some(Alert::DECODE_ERROR);
    for (extra, len, refusal) in [
        (7, 100, None),
        (8, 100, refused),
        (40_000, 1, refused),
        (1, 64 * KIB, None),
        (1, 64 * KIB + 1, refused),
        (1, 250 * KIB, refused),
    ] {
        let flood = Flood::certificate(|_| vec![len; extra], FULL);
        assert_within(to_join(flood.bytes.len()), flood, refusal);
    }
}

#[test]
fn early_data_of_16_kib() {
    let refused = Some(Alert::UNEXPECTED_MESSAGE);
    for (len, refusal) in [(FULL, None), (FULL + 1, refused), (1000 * FULL, refused)] {
        let flood = Flood::accepting_early_data().data(KeyStage::EarlyData, len, FULL);
        assert_within(BASE, flood, refusal);
    }
}

#[test]
fn skipped_early_records_of_288_kib() {
    let refused = Some(Alert::BAD_RECORD_MAC);
    let limit = 288 * KIB;
    for (len, refusal) in [(limit, None), (limit + 1, refused), (60 * limit, refused)] {
        let flood = Flood::skipping_early_data().data(KeyStage::Plaintext, len, FULL);
        assert_within(BASE, flood, refusal);
    }
}

#[test]
fn thirty_two_records_that_carry_nothing() {
    let refused = Some(Alert::UNEXPECTED_MESSAGE);
    let change_cipher_spec = Item::record(KeyStage::Plaintext, CHANGE_CIPHER_SPEC, &[1]);
    let empty = Item::record(KeyStage::Application, DATA, &[]);
    let established = || Flood::established(Side::Client);
    for (count, refusal) in [(32, None), (33, refused), (10_000, refused)] {
        let repeat = |flood, item| (0..count).fold(flood, |all: Flood, _| all.send(item, FULL));
        for flood in [
            repeat(Flood::before_server_hello(), &change_cipher_spec),
            repeat(established(), &empty),
            established().key_updates(count),
        ] {
            assert_within(BASE, flood, refusal);
        }
    }
}

#[test]
fn data_and_tickets_have_no_limit_and_do_not_pile_up() {
    let data = Flood::established(Side::Client).data(KeyStage::Application, 1000 * FULL, FULL);
    // A read that ends inside a record leaves that record's start in the buffer.
    assert_within(BASE + 2 * READ_LEN, data, None);
    assert_within(BASE + 2 * READ_LEN, Flood::tickets(100_000), None);
}

#[test]
fn without_the_key_pool_no_key_outlives_its_connection() {
    for pool in [true, false] {
        let config = Pki::default().trusting().key_pool(pool).build().unwrap();
        let start = || {
            let name = "localhost".try_into().unwrap();
            Connection::client(&config, name, ConnectionOptions::new(), SystemTime::now()).unwrap();
        };
        let left_behind = std::thread::scope(|scope| {
            let thread = scope.spawn(|| {
                start();
                (0..32).any(|_| allocation_counter::measure(start).bytes_current > KIB as i64)
            });
            thread.join().unwrap()
        });
        assert_eq!(left_behind, pool);
    }
}
