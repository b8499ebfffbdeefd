//! Version numbers, and the small rules that RFC 9846 added.

use kemtls_core::{Alert, Error, Incompatibility, KeyStage, Side, Violation};
use kemtls_tests::pair::take_output;
use kemtls_tests::wiretap::{ALERT, DATA, Item};

use crate::editing::{CLIENT_HELLO, KEY_UPDATE, SERVER_HELLO, VERSIONS, verdict};
use crate::modes::scenario;

#[test]
fn the_legacy_version_of_every_hello_is_0x0303() {
    let hellos = [CLIENT_HELLO, SERVER_HELLO].map(|hello| [(hello, 0), (hello, 1)]);
    for &message in hellos.as_flattened() {
        for minor in 0..=4 {
            let wiretap = scenario("full, retried").wiretap();
            let error = verdict(wiretap, message, |parts| parts.head[1] = minor);
            assert_eq!(
                error.and_then(|error| error.alert()),
                (minor != 3).then_some(Alert::PROTOCOL_VERSION),
                "{message:?} with 3.{minor}"
            );
        }
    }
}

#[test]
fn a_marked_downgrade_is_told_from_an_old_server() {
    for (end, expected) in [
        (b"DOWNGRD\x01", Error::from(Violation::Downgrade)),
        (b"DOWNGRD\x00", Violation::Downgrade.into()),
        (b"DOWNGRD\x02", Incompatibility::OldVersion.into()),
    ] {
        let error = verdict(scenario("full").wiretap(), (SERVER_HELLO, 0), |parts| {
            parts.head[26..34].copy_from_slice(end);
            parts.remove(VERSIONS);
        });
        assert_eq!(error, Some(expected));
    }
    assert_eq!(
        Error::from(Violation::Downgrade).alert(),
        Some(Alert::ILLEGAL_PARAMETER)
    );
}

#[test]
fn only_the_record_of_the_first_hello_says_0x0301() {
    let (mut pair, mut minors) = (scenario("full, retried").pair(), Vec::new());
    for sender in [Side::Client, Side::Server].repeat(3) {
        let flight = take_output(pair.end(sender));
        pair.feed(sender.peer(), &flight);
        let mut rest = &flight[..];
        while let [_, 3, minor, high, low, ref after @ ..] = *rest {
            minors.push(minor);
            rest = &after[usize::from(u16::from_be_bytes([high, low]))..];
        }
    }
    minors.dedup();
    assert_eq!(minors, [1, 3]);
}

#[test]
fn alert_117_is_general_error() {
    let mut wiretap = scenario("full").wiretap();
    let alert = Item::record(KeyStage::Plaintext, ALERT, &[2, 117]);
    wiretap.inject(Side::Server, &alert);
    let message = wiretap.pair.client.error().unwrap().to_string();
    assert!(message.contains("alert general_error"), "{message}");
}

#[test]
fn no_second_key_update_is_requested_before_the_answer() {
    let mut wiretap = scenario("full").wiretap();
    wiretap.settle(|_, item| vec![item]);
    let update = |request| Item::message(KeyStage::Application, KEY_UPDATE, &[request]);
    for (answered, request) in [(false, 1), (false, 0), (false, 0), (true, 1)] {
        if answered {
            wiretap.inject(Side::Server, &update(0));
        }
        wiretap.pair.client.update_keys().unwrap();
        assert_eq!(wiretap.intercept(Side::Client), [update(request)]);
        wiretap.follow_key_update(Side::Client);
    }
}

#[test]
fn the_change_cipher_spec_of_the_handshake_leaves_room_for_32_empty_records() {
    for sender in [Side::Client, Side::Server] {
        let mut wiretap = scenario("full").wiretap();
        wiretap.settle(|_, item| vec![item]);
        for count in 1..=33 {
            wiretap.inject(sender, &Item::record(KeyStage::Application, DATA, &[]));
            let error = wiretap.pair.end(sender.peer()).error();
            assert_eq!(error.is_some(), count > 32, "after {count}");
        }
    }
}
