//! Hellos and replies whose extensions were edited on the way.

use kem_suite::Group;
use kemtls_core::{Alert, Authentication, Error, KeyStage, Side, Standing, Violation};
use kemtls_tests::pair::Start;
use kemtls_tests::pki::{Pki, serving, stored};
use kemtls_tests::wiretap::{Item, Wiretap};

use crate::editing::*;
use crate::modes::scenarios;

#[test]
fn each_broken_rule_has_its_error() {
    use Violation::*;
    type Case = (&'static str, (u8, usize), Violation, fn(&mut Parts));
    let (ch, ch2, sh, sh2) = (
        (CLIENT_HELLO, 0),
        (CLIENT_HELLO, 1),
        (SERVER_HELLO, 0),
        (SERVER_HELLO, 1),
    );
    let (ee, certificate) = ((ENCRYPTED_EXTENSIONS, 0), (CERTIFICATE, 0));
    let (encapsulation, second_encapsulation) = ((KEM_ENCAPSULATION, 0), (KEM_ENCAPSULATION, 1));
    const RETRIED: &str = "full, retried";
    let cases: &[Case] = &[
        ("full", ch, DuplicateExtension, |m| {
            m.add(VERSIONS, &[2, 3, 4])
        }),
        ("full", ch, MissingExtension, |m| m.remove(KEY_SHARE)),
        ("full", ch, MissingExtension, |m| m.remove(GROUPS)),
        ("full", ch, MissingExtension, |m| m.remove(SCHEMES)),
        ("full", ch, Compression, |m| *m.head.last_mut().unwrap() = 1),
        ("full", ch, BadServerName, |m| m.get(0)[6] = 0x1B),
        ("full", ch, BadKeyShare, |m| {
            m.get(KEY_SHARE)[6..9].fill(0xFF)
        }),
        ("full", ch, BadKeyShare, |m| {
            *m.get(KEY_SHARE) = prefixed(&[2, 0, 0, 1, 7])
        }),
        ("full", ch, ConflictingExtensions, |m| {
            m.add(EARLY_AUTH, &[])
        }),
        ("PDK", ch, BadEncapsulation, |m| {
            m.get(STORED_KEY).truncate(33);
            m.get(STORED_KEY).extend(prefixed(&[0; 31]));
        }),
        ("resumed", ch, ConflictingExtensions, |m| {
            m.extensions.insert(0, (STORED_KEY, vec![1, 0, 0, 1, 0]))
        }),
        ("resumed", ch, MisplacedExtension, |m| m.add(0x0A0A, &[])),
        ("resumed", ch, MissingExtension, |m| m.remove(PSK_MODES)),
        ("resumed", ch, BadBinder, |m| {
            *m.get(PSK).last_mut().unwrap() ^= 1
        }),
        ("resumed", ch, BadTicketOffer, |m| {
            *m.get(PSK) = [prefixed(&[0, 1, 9, 0, 0, 0, 0]), prefixed(&[1, 0, 1, 0])].concat();
        }),
        (RETRIED, ch2, ChangedAfterRetry, |m| m.add(EARLY_DATA, &[])),
        (RETRIED, ch2, ChangedAfterRetry, |m| {
            m.add(STORED_KEY, &[1, 0, 0, 1, 0])
        }),
        (RETRIED, ch2, ChangedAfterRetry, |m| m.get(0)[6] ^= 1),
        (RETRIED, ch2, ChangedAfterRetry, |m| m.head[40] ^= 1),
        (RETRIED, ch2, ChangedAfterRetry, |m| m.head[70] = 2),
        (RETRIED, ch2, ChangedAfterRetry, |m| {
            *m.get(KEY_SHARE) = vec![0, 0]
        }),
        (RETRIED, ch2, ChangedAfterRetry, |m| m.head[2] ^= 1),
        (RETRIED, ch2, ChangedAfterRetry, |m| {
            m.add(EARLY_DATA_TIME, &[0; 8])
        }),
        (RETRIED, ch2, ChangedAfterRetry, |m| {
            m.set(GROUPS, &prefixed(&[0, 0x1D]))
        }),
        (RETRIED, ch2, ChangedAfterRetry, |m| {
            let two_shares = [&m.get(KEY_SHARE)[2..], &[0, 0x1D, 0, 1, 7]].concat();
            m.set(KEY_SHARE, &prefixed(&two_shares));
        }),
        (RETRIED, sh, PointlessRetry, |m| m.remove(KEY_SHARE)),
        (RETRIED, sh, UnofferedChoice, |m| {
            *m.get(KEY_SHARE) = vec![0, 0x1D]
        }),
        (RETRIED, sh, MisplacedExtension, |m| m.add(STORED_KEY, &[1])),
        (RETRIED, sh, OversizedCookie, |m| {
            m.add(COOKIE, &prefixed(&[7; 65_000]))
        }),
        (RETRIED, sh2, ChangedAfterRetry, |m| m.head[68] = 3),
        (RETRIED, sh2, SecondRetry, |m| {
            let random =
                aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, b"HelloRetryRequest");
            m.head[2..34].copy_from_slice(random.as_ref());
            m.get(KEY_SHARE).truncate(2);
        }),
        ("full", sh, WrongSessionId, |m| m.head[40] ^= 1),
        ("full", sh, UnofferedChoice, |m| m.head[68] = 4),
        ("full", sh, UnofferedChoice, |m| m.get(VERSIONS)[1] = 3),
        ("full", sh, UnofferedChoice, |m| m.get(KEY_SHARE)[1] = 1),
        ("full", sh, Compression, |m| m.head[69] = 1),
        ("full", sh, MissingExtension, |m| m.remove(KEY_SHARE)),
        ("full", sh, BadKeyShare, |m| {
            *m.get(KEY_SHARE) = vec![2, 0, 0, 1, 7]
        }),
        ("full", sh, UnsolicitedExtension, |m| {
            m.add(STORED_KEY, &[1])
        }),
        ("full", sh, UnsolicitedExtension, |m| m.add(PSK, &[0, 0])),
        ("full", sh, UnsolicitedExtension, |m| m.add(0x0A0A, &[])),
        ("full", sh, MisplacedExtension, |m| {
            m.add(ALPN, &[0, 2, 1, b'x'])
        }),
        ("PDK", sh, UnsolicitedExtension, |m| m.add(EARLY_AUTH, &[])),
        ("PDK", sh, ImpossibleAcknowledgement, |m| {
            m.get(STORED_KEY)[0] = 0
        }),
        ("PDK, mutual", sh, ImpossibleAcknowledgement, |m| {
            m.remove(STORED_KEY)
        }),
        ("PDK, mutual", sh, ImpossibleAcknowledgement, |m| {
            m.head[68] = 3
        }),
        ("resumed", sh, ImpossibleAcknowledgement, |m| {
            m.get(PSK)[1] = 1
        }),
        ("resumed", sh, ImpossibleAcknowledgement, |m| m.head[68] = 2),
        ("PDK", ee, UnsolicitedExtension, |m| m.add(EARLY_DATA, &[])),
        ("full", ee, UnsolicitedExtension, |m| {
            m.add(ALPN, &[0, 2, 1, b'x'])
        }),
        ("full", ee, UnsolicitedExtension, |m| {
            m.add(CACHED_INFO, &[0, 1, 1])
        }),
        ("full", ee, MisplacedExtension, |m| m.add(KEY_SHARE, &[])),
        ("cached", ee, ImpossibleAcknowledgement, |m| {
            m.get(CACHED_INFO)[2] = 2
        }),
        ("cached", certificate, WrongCachedHash, |m| m.head[5] ^= 1),
        ("full", certificate, EmptyServerChain, |m| {
            m.head = vec![0; 4]
        }),
        ("full", certificate, WrongContext, |m| {
            drop(m.head.splice(..1, [1, 7]))
        }),
        ("PDK, mutual", certificate, EmptyEarlyCertificate, |m| {
            m.head = vec![0; 4]
        }),
        ("signed", (CERTIFICATE_VERIFY, 0), UnofferedChoice, |m| {
            m.head[..2].copy_from_slice(&[4, 3])
        }),
        ("full", encapsulation, WrongContext, |m| {
            drop(m.head.splice(..1, [1, 7]))
        }),
        ("full", encapsulation, BadEncapsulation, |m| {
            m.head = [vec![0], prefixed(&[0; 31])].concat()
        }),
        (
            "full, mutual",
            second_encapsulation,
            BadEncapsulation,
            |m| m.head = vec![0; 3],
        ),
    ];
    let scenarios = scenarios();
    for (index, &(name, message, violation, change)) in cases.iter().enumerate() {
        let scenario = scenarios
            .iter()
            .find(|scenario| scenario.name == name)
            .unwrap();
        let (mut pair, receiver) = edit(scenario.wiretap(), message, change);
        let error = pair.end(receiver).error();
        assert_eq!(error, Some(&Error::Violation(violation)), "case {index}");
    }
}

#[test]
fn a_server_that_has_not_decapsulated_can_still_be_heard() {
    let (mut pair, _) = edit(scenarios()[0].wiretap(), (KEM_ENCAPSULATION, 0), |m| {
        m.head = vec![0; 3]
    });
    pair.assert_refused(Side::Server, Alert::ILLEGAL_PARAMETER);
}

#[test]
fn an_all_zero_x25519_result_is_refused() {
    let pki = Pki::default();
    let (client, server) = (
        pki.trusting().groups([Group::X25519]),
        serving(&pki.server("ML-KEM-512")),
    );
    for (message, at) in [(CLIENT_HELLO, 6), (SERVER_HELLO, 4)] {
        let wiretap = Wiretap::new(Start::default(), &client, &server);
        let (mut pair, receiver) = edit(wiretap, (message, 0), |m| m.get(KEY_SHARE)[at..].fill(0));
        pair.assert_refused(receiver, Alert::ILLEGAL_PARAMETER);
    }
}

#[test]
fn a_cookie_is_sent_back() {
    let mut wiretap = scenarios()[1].wiretap();
    let hello = wiretap.intercept(Side::Client).remove(0);
    wiretap.inject(Side::Client, &hello);
    let retry = wiretap.intercept(Side::Server).remove(0);
    let mut parts = Parts::of(&retry);
    parts.add(COOKIE, &prefixed(b"biscuit"));
    wiretap.inject(Side::Server, &parts.into_item(&retry));
    let second = wiretap.intercept(Side::Client).pop().unwrap();
    assert_eq!(*Parts::of(&second).get(COOKIE), prefixed(b"biscuit"));
}

/// The edit changes the transcript, so the proof is that the server answers as usual.
#[test]
fn grease_and_unknown_extensions_are_ignored() {
    let mut wiretap = scenarios()[0].wiretap();
    let hello = wiretap.intercept(Side::Client).remove(0);
    let mut parts = Parts::of(&hello);
    parts.head[69..71].copy_from_slice(&[0x2A, 0x2A]);
    parts.extensions.insert(0, (0x1A1A, vec![]));
    parts.add(0x4469, b"anything");
    parts.remove(50);
    *parts.get(VERSIONS) = vec![6, 0x3A, 0x3A, 3, 4, 3, 3];
    for (code, grease) in [
        (GROUPS, &[0x4A; 2][..]),
        (SCHEMES, &[0x5A; 2]),
        (KEY_SHARE, &[0x4A, 0x4A, 0, 1, 0]),
    ] {
        *parts.get(code) = prefixed(&[grease, &parts.get(code)[2..]].concat());
    }
    let hello = parts.into_item(&hello);
    let record = wiretap
        .seal(
            Side::Client,
            &Item {
                stage: KeyStage::Plaintext,
                ..hello
            },
            0,
        )
        .unwrap();
    wiretap.pair.feed(Side::Server, &record);
    let server = &wiretap.pair.server;
    assert_eq!(
        (server.error(), server.summary().hello_retry()),
        (None, false)
    );
    assert_eq!(server.summary().mode(), Some(kemtls_core::Mode::Kemtls));
}

/// An attacker on the path has no keys, so only the hello is edited and the rest passes as it is.
#[test]
fn a_downgrade_is_never_confirmed() {
    let pki = Pki::default();
    let kem = pki.server("ML-KEM-768");
    let server = serving(&kem).credential(pki.server("Ed25519"));
    let client = pki.trusting().authentication(Authentication::Any);
    type Strip = fn(&mut Parts);
    let downgrades: [(_, Strip); 3] = [
        (
            client.clone().key_store(stored(Standing::Hint, &kem)),
            |m| m.remove(STORED_KEY),
        ),
        (client.clone(), |m| *m.get(SCHEMES) = prefixed(&[8, 7])),
        (client.groups([Group::X25519, Group::X25519MLKEM768]), |m| {
            *m.get(GROUPS) = prefixed(&[0, 0x1D])
        }),
    ];
    for (client, strip) in downgrades {
        let mut wiretap = Wiretap::new(Start::default(), &client, &server);
        let hello = wiretap.intercept(Side::Client).remove(0);
        let mut parts = Parts::of(&hello);
        strip(&mut parts);
        wiretap.inject(Side::Client, &parts.into_item(&hello));
        let mut pair = wiretap.pair;
        assert_eq!(
            pair.server.error(),
            None,
            "the server took the weaker offer"
        );
        pair.settle();
        assert_eq!(pair.client.error(), Some(&Error::BadRecord));
        assert!(!pair.client.can_write() && !pair.server.is_confirmed());
    }
}
