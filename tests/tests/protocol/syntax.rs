//! The bounds that RFC 9846 and the drafts put on each field of a message.

use kemtls_core::{Error, Incompatibility, MessageKind, Violation};
use kemtls_tests::wiretap::Item;

use crate::editing::*;
use crate::modes::scenario;

#[test]
fn a_client_hello_with_a_malformed_extension_is_refused() {
    let full = scenario("full");
    let cases: &[(u16, &[u8])] = &[
        (SERVER_NAME, &[0, 3, 0, 0, 0]),
        (SERVER_NAME, &[0, 4, 1, 0, 1, b'a']),
        (SERVER_NAME, &[0, 8, 0, 0, 1, b'a', 0, 0, 1, b'b']),
        (GROUPS, &[0, 0]),
        (GROUPS, &[0, 3, 2, 0, 0]),
        (VERSIONS, &[2, 3, 4, 0]),
        (ALPN, &[0, 0]),
        (ALPN, &[0, 1, 0]),
        (CACHED_INFO, &[0, 0]),
        (CACHED_INFO, &[0, 2, 1, 0]),
        (STORED_KEY, &[0, 0, 1, 7]),
        (STORED_KEY, &[1, 7, 0, 0]),
        (EARLY_DATA, &[0]),
        (PSK_MODES, &[0]),
        // No ticket, an empty ticket, no binder, and an empty binder.
        (PSK, &[0, 0, 0, 2, 1, 7]),
        (PSK, &[0, 6, 0, 0, 0, 0, 0, 0, 0, 2, 1, 7]),
        (PSK, &[0, 7, 0, 1, 7, 0, 0, 0, 0, 0, 0]),
        (PSK, &[0, 7, 0, 1, 7, 0, 0, 0, 0, 0, 1, 0]),
    ];
    for (code, data) in cases {
        assert_eq!(
            verdict(full.wiretap(), (CLIENT_HELLO, 0), |m| m.set(*code, data)),
            Some(Error::Malformed(MessageKind::ClientHello)),
            "{code}: {data:?}"
        );
    }
}

#[test]
fn a_client_hello_has_a_short_session_id_and_a_compression_method() {
    let changes: [fn(&mut Parts); 2] = [
        |m| drop(m.head.splice(34..35, [33, 0])),
        |m| drop(m.head.splice(m.head.len() - 2.., [0])),
    ];
    for change in changes {
        assert_eq!(
            verdict(scenario("full").wiretap(), (CLIENT_HELLO, 0), change),
            Some(Error::Malformed(MessageKind::ClientHello))
        );
    }
}

#[test]
fn a_hello_without_extensions_is_from_an_older_version() {
    for message_type in [CLIENT_HELLO, SERVER_HELLO] {
        let mut wiretap = scenario("full").wiretap();
        let (sender, hello) = hold(&mut wiretap, (message_type, 0));
        let bare = Item::message(hello.stage, message_type, &Parts::of(&hello).head);
        wiretap.inject(sender, &bare);
        assert_eq!(
            wiretap.pair.end(sender.peer()).error(),
            Some(&Incompatibility::OldVersion.into())
        );
    }
}

#[test]
fn the_extensions_of_a_server_have_their_bounds() {
    let full = scenario("full");
    let malformed = Some(Error::Malformed(MessageKind::EncryptedExtensions));
    for (code, data, expected) in [
        (GROUPS, &[0, 2, 2, 0][..], &None),
        (GROUPS, &[0, 0], &malformed),
        (ALPN, &[0, 1, 0], &malformed),
        (ALPN, &[0, 4, 1, b'a', 1, b'b'], &malformed),
        (CACHED_INFO, &[0, 0], &malformed),
    ] {
        let found = verdict(full.wiretap(), (ENCRYPTED_EXTENSIONS, 0), |m| {
            m.set(code, data)
        });
        assert_eq!(&found, expected, "{code}: {data:?}");
    }
    let retried = scenario("full, retried").wiretap();
    assert_eq!(
        verdict(retried, (SERVER_HELLO, 0), |m| m.add(COOKIE, &[0, 0])),
        Some(Error::Malformed(MessageKind::ServerHello))
    );
}

#[track_caller]
fn assert_verdicts(name: &str, message_type: u8, cases: &[(&[u8], Option<Error>)]) {
    let scenario = scenario(name);
    for (body, expected) in cases {
        let found = verdict(scenario.wiretap(), (message_type, 0), |m| {
            m.head = body.to_vec()
        });
        assert_eq!(&found, expected, "{body:?}");
    }
}

#[test]
fn a_certificate_is_not_empty_and_has_no_extensions() {
    let malformed = Some(Error::Malformed(MessageKind::Certificate));
    let extended = |code| [0, 0, 0, 10, 0, 0, 1, 7, 0, 4, 0, code, 0, 0];
    assert_verdicts(
        "full",
        CERTIFICATE,
        &[
            (&[0, 0, 0, 5, 0, 0, 0, 0, 0], malformed.clone()),
            (&extended(5), Some(Violation::UnsolicitedExtension.into())),
            (&extended(51), Some(Violation::MisplacedExtension.into())),
        ],
    );
    assert_verdicts("cached", CERTIFICATE, &[(&[0], malformed)]);
}

#[test]
fn a_certificate_request_lists_schemes_and_may_have_unknown_extensions() {
    let request = |context: &[u8], more: &[u8]| {
        let schemes = [0, 13, 0, 4, 0, 2, 0xFE, 0x40];
        [context, &prefixed(&[&schemes, more].concat())].concat()
    };
    assert_verdicts(
        "full, mutual",
        CERTIFICATE_REQUEST,
        &[
            (&request(&[0], &[0, 47, 0, 1, 7]), None),
            (
                &request(&[0], &[0, 51, 0, 0]),
                Some(Violation::MisplacedExtension.into()),
            ),
            (&request(&[1, 7], &[]), Some(Violation::WrongContext.into())),
            (&[0, 0, 0], Some(Violation::MissingExtension.into())),
        ],
    );
}

#[test]
fn a_ticket_is_not_empty_and_may_have_unknown_extensions() {
    let message = |ticket: &[u8], extensions: &[u8]| {
        [vec![1; 8], vec![0], prefixed(ticket), prefixed(extensions)].concat()
    };
    let malformed = Some(Error::Malformed(MessageKind::NewSessionTicket));
    assert_verdicts(
        "resumed",
        NEW_SESSION_TICKET,
        &[
            (&message(b"x", &[0x0A, 0x0A, 0, 1, 7]), None),
            (&message(b"x", &[0, 42, 0, 4, 0, 0, 0, 1]), None),
            (&message(b"x", &[0, 42, 0, 0]), malformed.clone()),
            (&message(b"", &[]), malformed),
            (
                &message(b"x", &[0, 51, 0, 0]),
                Some(Violation::MisplacedExtension.into()),
            ),
        ],
    );
}
