//! `record_size_limit` (RFC 8449).

use kemtls_core::{Error, KeyStage, Limits, MessageKind, Side, Violation};
use kemtls_tests::pair::{Start, take_output};
use kemtls_tests::wiretap::{DATA, Item, Wiretap};

use crate::editing::{
    CLIENT_HELLO, ENCRYPTED_EXTENSIONS, SERVER_HELLO, deliver_edited, first, verdict,
};
use crate::modes::{Scenario, scenario, scenarios};

const RECORD_SIZE_LIMIT: u16 = 28;
const TAG_LEN: usize = 16;

fn limited(scenario: Scenario, [client, server]: [Option<u16>; 2]) -> Scenario {
    let limits = |size: Option<u16>| {
        size.map_or(Limits::default(), |size| {
            Limits::default().record_size(size)
        })
    };
    Scenario {
        client: scenario.client.limits(limits(client)),
        server: scenario.server.limits(limits(server)),
        ..scenario
    }
}

fn longest_encrypted(mut flight: &[u8]) -> usize {
    let mut longest = 0;
    while let [outer, _, _, high, low, ref rest @ ..] = *flight {
        let len = usize::from(u16::from_be_bytes([high, low]));
        if outer == DATA {
            longest = longest.max(len - TAG_LEN);
        }
        flight = &rest[len..];
    }
    longest
}

#[test]
fn each_side_keeps_to_the_limit_of_the_other_in_every_mode() {
    for scenario in scenarios() {
        let scenario = limited(scenario, [Some(0), Some(300)]);
        let (mut pair, mut longest) = (scenario.pair(), [0; 2]);
        // Early records leave before the server's limit is known.
        pair.deliver(Side::Client);
        for sender in [Side::Server, Side::Client].repeat(5) {
            let _ = pair.end(sender).write(&[7; 1000]);
            let flight = take_output(pair.end(sender));
            longest[sender as usize] = longest_encrypted(&flight).max(longest[sender as usize]);
            pair.feed(sender.peer(), &flight);
            pair.end(sender.peer()).consume_data(usize::MAX);
        }
        assert_eq!(longest, [300, 64], "{}", scenario.name);
        pair.assert_works(scenario.mode);
    }
}

#[test]
fn early_records_that_are_skipped_may_be_longer_but_not_the_record_after_them() {
    let mut declined = limited(scenario("PDK"), [Some(64), Some(64)]);
    declined.early_data = &[7; 1000];
    let mut pair = declined.pair();
    pair.settle();
    pair.assert_works(declined.mode);

    let mut wiretap = declined.wiretap();
    for item in wiretap.intercept(Side::Client) {
        wiretap.inject(Side::Client, &item);
    }
    wiretap.pair.deliver(Side::Server);
    wiretap.inject(
        Side::Client,
        &Item::message(KeyStage::Handshake, 20, &[0; 60]),
    );
    assert_eq!(
        wiretap.pair.server.error(),
        Some(&Violation::RecordTooLong.into())
    );
}

#[test]
fn a_longer_record_is_refused_from_its_header_once_the_limit_was_sent() {
    for (limits, receiver, enforced) in [
        ([Some(100), None], Side::Client, true),
        ([Some(200), Some(100)], Side::Server, true),
        ([None, Some(100)], Side::Server, false),
    ] {
        for len in [100, 101] {
            let mut pair = limited(scenario("full"), limits).pair();
            pair.settle();
            pair.feed(receiver, &[DATA, 3, 3, 0, len + TAG_LEN as u8]);
            let refusal = (enforced && len > 100).then_some(Violation::RecordTooLong.into());
            assert_eq!(pair.end(receiver).error(), refusal.as_ref());
        }
    }
}

#[test]
fn the_extension_is_sent_only_when_set_or_asked_and_is_at_least_64() {
    let start = |limits| limited(scenario("full"), limits).wiretap();
    for message in [CLIENT_HELLO, ENCRYPTED_EXTENSIONS] {
        assert!(!first(start([None, Some(100)]), message).has(RECORD_SIZE_LIMIT));
        for (value, error) in [
            (
                &[0, 63][..],
                Some(Error::from(Violation::BadRecordSizeLimit)),
            ),
            (&[0, 64], None),
            (&[0xFF, 0xFF], None),
        ] {
            let set = |parts: &mut crate::editing::Parts| parts.set(RECORD_SIZE_LIMIT, value);
            assert_eq!(verdict(start([Some(1000), None]), (message, 0), set), error);
        }
    }
    let mut answer = first(start([Some(100), None]), ENCRYPTED_EXTENSIONS);
    assert_eq!(answer.get(RECORD_SIZE_LIMIT)[..], 16_385u16.to_be_bytes());
    let unasked = verdict(start([None; 2]), (ENCRYPTED_EXTENSIONS, 0), |parts| {
        parts.add(RECORD_SIZE_LIMIT, &[1, 0])
    });
    assert_eq!(unasked, Some(Violation::UnsolicitedExtension.into()));
}

#[test]
fn a_lower_limit_on_messages_also_bounds_the_records_in_the_clear() {
    let full = scenario("full");
    let client = full.client.limits(Limits::default().other_message(1000));
    let start = || Wiretap::new(Start::default(), &client, &full.server);
    let mut wiretap = start();
    wiretap.pair.feed(Side::Client, &[22, 3, 3, 0x03, 0xED]);
    assert_eq!(
        wiretap.pair.client.error(),
        Some(&Violation::RecordTooLong.into())
    );

    let mut wiretap = start();
    deliver_edited(&mut wiretap, (SERVER_HELLO, 0), |_| {});
    wiretap.inject(
        Side::Server,
        &Item::message(KeyStage::Handshake, ENCRYPTED_EXTENSIONS, &[0; 1001]),
    );
    assert!(matches!(
        wiretap.pair.client.error(),
        Some(Error::MessageTooLong {
            kind: MessageKind::EncryptedExtensions,
            limit: 1000,
            ..
        })
    ));
}
