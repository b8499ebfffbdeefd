//! What the record layer tolerates, and when that ends.

use std::io::ErrorKind;

use kem_suite::Group;
use kemtls_core::KeyStage::{Application, Handshake, Plaintext};
use kemtls_core::{Alert, Error, Limits, Misuse, Mode, Side, Violation};
use kemtls_tests::pair::{Start, connect};
use kemtls_tests::wiretap::{ALERT, CHANGE_CIPHER_SPEC, DATA, HANDSHAKE, Item, Wiretap};

use crate::editing::*;
use crate::modes::{Scenario, scenario};

const FINISHED: u8 = 20;

fn garbage() -> Item {
    Item::record(Plaintext, DATA, &[0; 40])
}

/// The error of the receiver of a message, if `item` comes in its place.
fn in_place_of(name: &str, message: (u8, usize), item: &Item) -> Option<Error> {
    let mut wiretap = scenario(name).wiretap();
    let (sender, _) = hold(&mut wiretap, message);
    wiretap.inject(sender, item);
    wiretap.pair.end(sender.peer()).error().cloned()
}

fn established() -> Wiretap {
    let mut wiretap = scenario("full").wiretap();
    wiretap.settle(|_, item| vec![item]);
    wiretap
}

#[test]
fn a_record_without_a_place_is_unexpected() {
    for (before, item) in [
        (
            CLIENT_HELLO,
            Item::record(Plaintext, CHANGE_CIPHER_SPEC, &[1]),
        ),
        (
            CERTIFICATE,
            Item::record(Handshake, CHANGE_CIPHER_SPEC, &[1]),
        ),
        (CERTIFICATE, Item::record(Handshake, ALERT, &[])),
        // Nothing but padding.
        (CERTIFICATE, Item::record(Handshake, 0, &[0; 4])),
        // The peer has spoken TLS by now, so this is not some other protocol.
        (CERTIFICATE, Item::record(Plaintext, 24, &[1])),
    ] {
        let found = in_place_of("full", (before, 0), &item);
        assert_eq!(found, Some(Violation::UnexpectedRecord.into()), "{item:?}");
    }
}

#[test]
fn only_the_first_record_under_a_new_secret_blames_the_key() {
    let alert = Item::record(Handshake, ALERT, &[2, 40]);
    let heard = Error::AlertReceived(Alert::HANDSHAKE_FAILURE);
    for (message, item, expected) in [
        // To the server.
        ((CERTIFICATE, 1), garbage(), Error::KeyMismatch),
        ((FINISHED, 0), garbage(), Error::BadRecord),
        // To the client, for which the server's old key counts until it has used the new one.
        ((KEM_ENCAPSULATION, 1), alert.clone(), heard),
        ((FINISHED, 1), alert, Error::BadRecord),
    ] {
        assert_eq!(in_place_of("full, mutual", message, &item), Some(expected));
    }
}

#[test]
fn early_records_are_skipped_only_until_the_second_hello_begins() {
    let Scenario { client, server, .. } = scenario("PDK");
    let client = client.groups([Group::MLKEM512, Group::MLKEM768]);
    let server = server.groups([Group::MLKEM768]);
    let mut wiretap = Wiretap::new(Start::early(b"early"), &client, &server);
    let (_, hello) = hold(&mut wiretap, (CLIENT_HELLO, 1));
    wiretap.inject(Side::Client, &garbage());
    wiretap.inject(
        Side::Client,
        &Item::record(Plaintext, HANDSHAKE, &hello.bytes[..9]),
    );
    assert_eq!(wiretap.pair.server.error(), None);
    wiretap.inject(Side::Client, &garbage());
    assert_eq!(
        wiretap.pair.server.error(),
        Some(&Violation::UnexpectedRecord.into())
    );
}

#[test]
fn a_server_that_takes_no_0_rtt_data_still_skips_some() {
    let Scenario { client, server, .. } = scenario("PDK");
    let server = server.limits(Limits::default().early_data(0).certificate_message(0));
    Start::early(&[7; 16_000])
        .run(&client, &server)
        .assert_works(Mode::KemtlsPdk);
}

#[test]
fn a_server_sends_change_cipher_spec_only_to_a_client_with_a_session_id() {
    for (removed, sent) in [(0, true), (32, false)] {
        let mut wiretap = scenario("full").wiretap();
        deliver_edited(&mut wiretap, (CLIENT_HELLO, 0), |m| {
            m.head.splice(34..35 + usize::from(removed), [32 - removed]);
        });
        let flight = wiretap.intercept(Side::Server);
        assert_eq!(flight[1].content_type == CHANGE_CIPHER_SPEC, sent);
    }
}

#[test]
fn the_answer_to_a_key_update_is_not_answered() {
    let mut pair = established().pair;
    pair.client.update_keys().unwrap();
    pair.settle();
    pair.transfer(Side::Server, b"after the answer");
    pair.client.write(b"x").unwrap();
    assert_eq!(pair.client.output().len(), 5 + 1 + 17);
}

#[test]
fn key_updates_that_were_asked_for_are_not_counted_as_idling() {
    let mut wiretap = established();
    for _ in 0..40 {
        wiretap.pair.server.update_keys().unwrap();
        wiretap.inject(Side::Client, &Item::message(Application, KEY_UPDATE, &[0]));
        wiretap.update_key(Side::Client);
    }
    assert_eq!(wiretap.pair.server.error(), None);
}

#[test]
fn data_and_key_updates_are_not_bytes_of_the_handshake() {
    let mut pair = scenario("PDK, mutual, 0-RTT").pair();
    pair.settle();
    pair.client.update_keys().unwrap();
    pair.transfer(Side::Client, b"data");
    assert_eq!(
        pair.server.summary().handshake_bytes_received(),
        pair.client.summary().handshake_bytes_sent()
    );
}

#[test]
fn a_failure_is_final_and_ends_the_keys() {
    let mut wiretap = established();
    wiretap.inject(Side::Client, &garbage());
    let data = wiretap.seal(Side::Client, &Item::record(Application, DATA, b"x"), 0);
    let (mut server, now) = (wiretap.pair.server, wiretap.pair.now);
    assert_eq!(server.receive(&data.unwrap(), now), Err(Error::BadRecord));
    assert_eq!(
        server.export(b"label", b"", &mut [0; 8]),
        Err(Error::BadRecord)
    );
    assert!(server.data().is_empty());

    let mut pair = scenario("PDK, mutual, 0-RTT").pair();
    pair.deliver(Side::Client);
    pair.server.deny();
    assert!(!pair.server.expects_early_data());
}

#[test]
fn a_handshake_ends_with_its_connection() {
    let mut pair = scenario("full").pair();
    assert_eq!(pair.server.receive_end(), Err(Error::ClosedDuringHandshake));
    pair.client.close();
    assert_eq!(pair.client.error(), Some(&Misuse::Closed.into()));
}

#[test]
fn a_server_writes_early_only_if_no_stranger_can_read_it() {
    for (name, writable) in [
        ("full", false),
        ("PDK, mutual", true),
        ("signed", true),
        ("signed, mutual", false),
        ("resumed", true),
    ] {
        let mut pair = scenario(name).pair();
        pair.deliver(Side::Client);
        assert_eq!(pair.server.can_write(), writable, "{name}");
    }
}

#[test]
fn an_error_tells_its_alert_and_its_kind_of_io_error() {
    let Scenario { client, server, .. } = scenario("full");
    let pair = connect(&client.alpn(["a"]), &server.alpn(["b"]));
    let heard = pair.client.error().unwrap().clone();
    assert_eq!(heard.alert(), Some(Alert::NO_APPLICATION_PROTOCOL));
    for (error, kind) in [
        (heard, ErrorKind::InvalidData),
        (Misuse::Closed.into(), ErrorKind::BrokenPipe),
        (Misuse::NotWritable.into(), ErrorKind::InvalidInput),
    ] {
        assert_eq!(std::io::Error::from(error).kind(), kind);
    }
}
