//! Groups, suites, names, ALPN, dialects, and peers that speak something else.

use std::time::SystemTime;

use kem_certs::Purpose;
use kem_suite::Group;
use kemtls_core::{
    Alert, Authentication, CipherSuite, ConfigError, Dialect, Error, Incompatibility, Mode, Side,
    Standing, Violation,
};
use kemtls_tests::pair::{Start, connect};
use kemtls_tests::pki::{DAY, Pki, serving, stored};
use kemtls_tests::wiretap::Wiretap;

use crate::editing::{CLIENT_HELLO, KEY_SHARE, SERVER_HELLO, first, verdict};

#[test]
fn the_defaults_are_kem_authentication_and_the_hybrid_group() {
    let pki = Pki::default();
    let server = serving(&pki.server("Ed25519")).credential(pki.server("ML-KEM-768"));
    for client in [
        pki.trusting(),
        pki.trusting().authentication(Authentication::Any),
    ] {
        let mut pair = connect(&client, &server);
        pair.assert_works(Mode::Kemtls);
        assert_eq!(pair.client.summary().group(), Some(Group::X25519MLKEM768));
    }
}

#[test]
fn a_client_falls_back_to_signatures_only_if_told_to() {
    let pki = Pki::default();
    let server = serving(&pki.server("Ed25519"));
    let error =
        connect(&pki.trusting(), &server).assert_refused(Side::Server, Alert::HANDSHAKE_FAILURE);
    assert_eq!(error, Error::Incompatible(Incompatibility::Authentication));
    connect(&pki.trusting().authentication(Authentication::Any), &server).assert_works(Mode::Tls13);
}

#[test]
fn classical_and_research_algorithms_are_off_unless_named() {
    let pki = Pki::default();
    let (kem, x25519) = (pki.server("ML-KEM-768"), pki.server("X25519"));
    for (client, server) in [
        (pki.trusting(), serving(&kem).groups([Group::X25519])),
        (pki.trusting().groups([Group::MLKEM768_RH]), serving(&kem)),
        (pki.trusting(), serving(&x25519)),
        (
            pki.trusting().cipher_suites([CipherSuite::Aes128GcmSha256]),
            serving(&kem).cipher_suites([CipherSuite::Aes256GcmSha384]),
        ),
    ] {
        connect(&client, &server).assert_refused(Side::Server, Alert::HANDSHAKE_FAILURE);
    }
    let pinning = pki.trusting().key_store(stored(Standing::Pin, &x25519));
    connect(&pinning, &serving(&x25519)).assert_works(Mode::KemtlsPdk);
}

#[test]
fn a_server_does_not_settle_for_a_classical_share() {
    let pki = Pki::default();
    let server = serving(&pki.server("ML-KEM-768"));
    for (offered, chosen, retry) in [
        (
            vec![Group::X25519, Group::X25519MLKEM768],
            Group::X25519MLKEM768,
            true,
        ),
        (
            vec![Group::MLKEM1024, Group::X25519MLKEM768],
            Group::MLKEM1024,
            false,
        ),
        (
            vec![Group::SECP256R1, Group::X25519],
            Group::SECP256R1,
            false,
        ),
    ] {
        let mut pair = connect(&pki.trusting().groups(offered), &server);
        pair.assert_works(Mode::Kemtls);
        let summary = pair.server.summary();
        assert_eq!(
            (summary.group(), summary.hello_retry()),
            (Some(chosen), retry)
        );
    }
}

#[test]
fn a_second_key_share_saves_the_retry_and_never_the_stronger_group() {
    let pki = Pki::default();
    let server = serving(&pki.server("ML-KEM-512"));
    let shares = [Group::X25519, Group::X25519MLKEM768, Group::X25519];
    let client = pki
        .trusting()
        .authentication(Authentication::Any)
        .key_shares(shares);
    for (groups, retry) in [
        (vec![Group::X25519MLKEM768, Group::X25519], false),
        (vec![Group::X25519], false),
        (vec![Group::MLKEM1024, Group::X25519], true),
    ] {
        let mut pair = connect(&client, &server.clone().groups(groups.clone()));
        pair.assert_works(Mode::Kemtls);
        let summary = pair.client.summary();
        assert_eq!(
            (summary.group(), summary.hello_retry()),
            (Some(groups[0]), retry)
        );
    }
    let wiretap = Wiretap::new(Start::default(), &client, &server);
    let sent = first(wiretap, CLIENT_HELLO).get(KEY_SHARE).clone();
    assert_eq!(
        (&sent[2..4], sent.len()),
        (&[0x11, 0xEC][..], 2 + (4 + 1216) + (4 + 32))
    );

    let wiretap = Wiretap::new(
        Start::default(),
        &client,
        &server.groups([Group::MLKEM1024]),
    );
    let error = verdict(wiretap, (SERVER_HELLO, 0), |retry| {
        retry.set(KEY_SHARE, &[0, 0x1D])
    });
    assert_eq!(error, Some(Violation::PointlessRetry.into()));
    let unlisted = pki.trusting().key_shares(shares).build();
    assert_eq!(
        unlisted.err(),
        Some(ConfigError::ShareWithoutGroup(Group::X25519))
    );
}

#[test]
fn a_small_first_hello_fits_one_packet_and_reaches_the_hybrid_group() {
    let pki = Pki::default();
    for (algorithm, mode) in [
        ("ML-KEM-768", Mode::KemtlsPdk),
        ("ML-KEM-1024", Mode::Kemtls),
    ] {
        let own = pki.server(algorithm);
        let client = pki
            .trusting()
            .small_first_hello(true)
            .key_store(stored(Standing::Hint, &own));
        let mut pair =
            Start::early(b"early").pair(&client.credential(pki.client(algorithm)), &serving(&own));
        assert!(
            pair.client.output().len() <= 1400,
            "{}",
            pair.client.output().len()
        );
        pair.settle();
        pair.assert_works(mode);
        assert_eq!(pair.client.summary().group(), Some(Group::X25519MLKEM768));
    }
}

#[test]
fn the_server_name_picks_the_credential() {
    let pki = Pki::default();
    let leaf =
        |algorithm, name| pki.leaf(algorithm, Purpose::Server, name, SystemTime::now() + DAY);
    let server = serving(&leaf("ML-KEM-512", "127.0.0.1"))
        .credential(leaf("ML-KEM-768", "*.a.example"))
        .credential(leaf("Ed25519", "b.example"));
    let client = pki.trusting().authentication(Authentication::Any);
    for (name, algorithm, sent) in [
        ("WWW.A.example.", "ML-KEM-768", Some("www.a.example")),
        ("b.example", "Ed25519", Some("b.example")),
        ("127.0.0.1", "ML-KEM-512", None),
    ] {
        let pair = Start {
            name,
            ..Start::default()
        }
        .run(&client, &server);
        assert_eq!(
            pair.client.peer().map(|peer| peer.algorithm().name()),
            Some(algorithm),
            "{pair:#?}"
        );
        assert_eq!(
            pair.server
                .summary()
                .server_name()
                .map(|name| name.to_str())
                .as_deref(),
            sent
        );
    }
}

#[test]
fn alpn_follows_the_order_of_the_server() {
    let pki = Pki::default();
    let server = serving(&pki.server("ML-KEM-512"));
    let speaking = server.clone().alpn(["h2", "http/1.1"]);
    let pair = connect(&pki.trusting().alpn(["http/1.1", "h2"]), &speaking);
    assert_eq!(
        [pair.client.summary().alpn(), pair.server.summary().alpn()],
        [Some(&b"h2"[..]); 2]
    );
    for mut pair in [
        connect(&pki.trusting(), &speaking),
        connect(&pki.trusting().alpn(["h2"]), &server),
    ] {
        pair.assert_works(Mode::Kemtls);
        assert_eq!(pair.client.summary().alpn(), None);
    }
    connect(&pki.trusting().alpn(["imap"]), &speaking)
        .assert_refused(Side::Server, Alert::NO_APPLICATION_PROTOCOL);
}

#[test]
fn both_sides_need_the_same_dialect() {
    let pki = Pki::default();
    let server = serving(&pki.server("ML-KEM-512")).dialect(Dialect::RustlsAuthkem);
    connect(&pki.trusting().dialect(Dialect::RustlsAuthkem), &server).assert_works(Mode::Kemtls);
    connect(&pki.trusting(), &server).assert_refused(Side::Server, Alert::UNEXPECTED_MESSAGE);
}

#[test]
fn the_rustls_authkem_dialect_implies_x25519_as_group_and_key() {
    let pki = Pki::default();
    let server = serving(&pki.server("X25519")).dialect(Dialect::RustlsAuthkem);
    let client = pki.trusting().dialect(Dialect::RustlsAuthkem);
    for (client, server, group) in [
        (
            &client,
            &server.clone().groups([Group::X25519]),
            Group::X25519,
        ),
        (&client, &server, Group::X25519),
        (
            &client.clone().groups([Group::MLKEM768]),
            &server,
            Group::MLKEM768,
        ),
    ] {
        let mut pair = connect(client, server);
        pair.assert_works(Mode::Kemtls);
        let summary = pair.client.summary();
        assert_eq!(
            (summary.group(), summary.hello_retry()),
            (Some(group), false)
        );
    }
}

#[test]
fn a_chain_that_has_changed_since_it_was_cached_is_sent_whole() {
    let pki = Pki::default();
    let client = pki.trusting().authentication(Authentication::Signature);
    let client = client.cached_chain(pki.server("Ed25519").chain().to_vec());
    connect(&client, &serving(&pki.server("Ed25519"))).assert_works(Mode::Tls13);
}

#[test]
fn other_protocols_are_named() {
    let pki = Pki::default();
    let server = serving(&pki.server("ML-KEM-512"));
    for (receiver, bytes, found) in [
        (
            Side::Server,
            &b"GET / HTTP/1.1\r\n"[..],
            Incompatibility::PlainHttp,
        ),
        (
            Side::Client,
            b"HTTP/1.1 400 Bad Request\r\n",
            Incompatibility::PlainHttp,
        ),
        (
            Side::Client,
            b"SSH-2.0-OpenSSH_9.2\r\n",
            Incompatibility::NotTls,
        ),
        (
            Side::Server,
            b"\x80\x2e\x01\x00\x02",
            Incompatibility::OldVersion,
        ),
    ] {
        let mut pair = Start::default().pair(&pki.trusting(), &server);
        pair.feed(receiver, bytes);
        assert_eq!(
            pair.end(receiver).error(),
            Some(&Error::Incompatible(found))
        );
    }
}
