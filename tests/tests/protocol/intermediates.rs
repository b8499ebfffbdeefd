//! `known_intermediates`, and tickets that do not carry a client's chain.

use std::sync::Arc;
use std::time::SystemTime;

use kem_certs::pki_types::CertificateDer;
use kem_certs::{Credential, Purpose, Verifier, VerifyErrorKind};
use kemtls_core::{
    Alert, Authentication, ClientConfig, ClientConfigBuilder, Connection, ConnectionOptions, Error,
    MessageKind, Mode, ServerConfig, ServerConfigBuilder, Side, TicketKeys,
};
use kemtls_pdk::KeyCache;
use kemtls_tests::pair::{Pair, Start, connect};
use kemtls_tests::pki::{DAY, Pki, serving};
use kemtls_tests::wiretap::Wiretap;

use crate::editing::{CLIENT_HELLO, first, prefixed, verdict};
use crate::resumption::{holding, session_from};
use crate::tickets::{issued, keeping};

const KNOWN_INTERMEDIATES: u16 = 0xFF4E;
const KEM: &str = "ML-KEM-768";

/// The CA that `ca-tool init` makes: a root and an intermediate under ML-DSA-65.
fn hierarchy() -> (Pki, Pki) {
    let root = Pki::signing_with("ML-DSA-65");
    let ca = root.intermediate("Issuing CA");
    (root, ca)
}

fn certificate(ca: &Pki) -> CertificateDer<'static> {
    ca.0.certificate().clone()
}

fn run(client: &ClientConfig, server: &ServerConfig, name: &'static str) -> Pair {
    let (name, now) = (name.try_into().unwrap(), SystemTime::now());
    let mut pair = Pair {
        client: Connection::client(client, name, ConnectionOptions::new(), now).unwrap(),
        server: Connection::server(server, ConnectionOptions::new()),
        now,
    };
    pair.settle();
    pair
}

/// Whether the server's intermediate crossed the wire, and whether the client's did.
fn crossed(pair: &Pair) -> [bool; 2] {
    let summary = pair.client.summary();
    let signatures = if summary.mode() == Some(Mode::Tls13) {
        3000
    } else {
        0
    };
    assert!(
        pair.client.is_confirmed() && pair.server.is_confirmed(),
        "{pair:?}"
    );
    [
        summary.handshake_bytes_received(),
        summary.handshake_bytes_sent(),
    ]
    .map(|bytes| bytes > 10_000 + signatures)
}

fn announces(client: &ClientConfigBuilder, server: &ServerConfigBuilder) -> bool {
    first(Wiretap::new(Start::default(), client, server), CLIENT_HELLO).has(KNOWN_INTERMEDIATES)
}

#[test]
fn the_default_handshake_is_small_when_the_intermediate_is_known() {
    let (root, ca) = hierarchy();
    let client = root.trusting().intermediates([certificate(&ca)]);
    let server = serving(&ca.server(KEM)).intermediates([certificate(&ca)]);
    let strict = server.clone().require_client_certificate(root.verifier());
    let mutual = client.clone().credential(ca.client(KEM));
    for (mut pair, most) in [
        (connect(&client, &server), 8900),
        (connect(&mutual, &strict), 14_900),
    ] {
        let summary = pair.client.summary();
        let bytes = summary.handshake_bytes_sent() + summary.handshake_bytes_received();
        assert!(bytes <= most, "{bytes}");
        pair.assert_works(Mode::Kemtls);
    }
}

#[test]
fn each_side_leaves_out_only_what_the_other_holds_and_both_report_whole_chains() {
    let (root, ca) = hierarchy();
    let among_roots = Verifier::builder()
        .roots([&root, &ca].map(certificate))
        .build()
        .unwrap();
    for algorithm in [KEM, "ML-DSA-65"] {
        let (own, theirs) = (ca.server(algorithm), ca.client(algorithm));
        let client = root
            .trusting()
            .authentication(Authentication::Any)
            .credential(theirs.clone());
        let server = serving(&own).require_client_certificate(root.verifier());
        let given = [certificate(&ca)];
        let holding = client.clone().intermediates(given.clone());
        let trusting = server
            .clone()
            .require_client_certificate(among_roots.clone());
        for (client, server, expected) in [
            (client.clone(), server.clone(), [true, true]),
            (holding.clone(), server.clone(), [false, true]),
            (
                client.clone(),
                server.clone().intermediates(given),
                [true, false],
            ),
            (
                client.clone().verifier(among_roots.clone()),
                trusting.clone(),
                [false, false],
            ),
            (
                holding.announce_intermediates(false),
                trusting.announce_intermediates(false),
                [true, true],
            ),
        ] {
            let pair = connect(&client, &server);
            assert_eq!(crossed(&pair), expected, "{algorithm}");
            assert_eq!(pair.client.peer().unwrap().chain(), own.chain());
            assert_eq!(pair.server.peer().unwrap().chain(), theirs.chain());
        }
    }
}

#[test]
fn holding_an_intermediate_gives_it_no_trust() {
    let ((root, ca), stranger) = (hierarchy(), Pki::named("Another root"));
    let client = stranger
        .trusting()
        .intermediates([&root, &ca].map(certificate));
    connect(&client, &serving(&ca.server(KEM))).assert_refused(Side::Client, Alert::UNKNOWN_CA);

    let server = serving(&ca.server(KEM)).require_client_certificate(stranger.verifier());
    let server = server.intermediates([&root, &ca].map(certificate));
    connect(&root.trusting().credential(ca.client(KEM)), &server)
        .assert_refused(Side::Server, Alert::UNKNOWN_CA);
}

#[test]
fn an_intermediate_that_is_held_can_be_revoked() {
    let (root, ca) = hierarchy();
    let as_leaf = Credential::new(vec![certificate(&ca)], ca.0.key().clone()).unwrap();
    let client = ClientConfig::builder().verifier(root.verifier_revoking(&[&as_leaf]));
    let pair = connect(
        &client.intermediates([certificate(&ca)]),
        &serving(&ca.server(KEM)),
    );
    let error = pair.client.error().unwrap();
    assert!(
        matches!(error, Error::Certificate(why) if why.kind() == VerifyErrorKind::Revoked),
        "{error}"
    );
}

#[test]
fn both_sides_learn_an_intermediate_for_one_name_and_a_changed_one_is_sent() {
    let (root, ca) = hierarchy();
    let server = |ca: &Pki| {
        let other = ca.leaf(KEM, Purpose::Server, "other", SystemTime::now() + DAY);
        let server = serving(&ca.server(KEM)).credential(other);
        server
            .require_client_certificate(root.verifier())
            .build()
            .unwrap()
    };
    let client = root.trusting().credential(ca.client(KEM)).build().unwrap();
    let (old, renewed) = (server(&ca), server(&root.intermediate("Issuing CA")));
    for (server, name, expected) in [
        (&old, "localhost", [true, true]),
        (&old, "localhost", [false, false]),
        (&old, "other", [true, true]),
        (&renewed, "localhost", [true, true]),
        (&renewed, "localhost", [false, false]),
        (&old, "localhost", [false, false]),
    ] {
        assert_eq!(crossed(&run(&client, server, name)), expected);
    }
}

#[test]
fn nothing_is_learned_from_a_failure_or_by_a_verifier_without_a_cache() {
    let (root, ca) = hierarchy();
    let server = serving(&ca.server(KEM)).build().unwrap();
    let client = root.trusting().build().unwrap();
    let mut cut = Start::default().pair_with(&client, &serving(&ca.server(KEM)));
    cut.deliver(Side::Client);
    cut.deliver(Side::Server);
    assert!(cut.client.can_write());
    assert_eq!(crossed(&run(&client, &server, "localhost")), [true, false]);

    let forgetful = Verifier::builder()
        .roots([certificate(&root)])
        .cache_size(0);
    let client = ClientConfig::builder()
        .verifier(forgetful.build().unwrap())
        .build()
        .unwrap();
    for _ in 0..2 {
        assert_eq!(crossed(&run(&client, &server, "localhost")), [true, false]);
    }
}

#[test]
fn the_key_cache_knows_the_intermediate_when_the_server_has_a_new_key() {
    let (root, ca) = hierarchy();
    let client = root.trusting().key_store(Arc::new(KeyCache::in_memory()));
    for expected in [true, false] {
        let mut pair = connect(&client, &serving(&ca.server(KEM)));
        assert_eq!(crossed(&pair), [expected, false]);
        pair.assert_works(Mode::Kemtls);
    }
    let server = serving(&ca.server(KEM));
    assert!(announces(&client, &server) && !announces(&client.small_first_hello(true), &server));
}

#[test]
fn eight_are_announced_and_a_peer_may_send_what_is_held() {
    let root = Pki::default();
    let cas = Vec::from_iter((0..10).map(|number| root.intermediate(&format!("CA {number}"))));
    let client = root.trusting().intermediates(cas.iter().map(certificate));
    let own = cas[9].server(KEM);
    let mut hello = first(
        Wiretap::new(Start::default(), &client, &serving(&own)),
        CLIENT_HELLO,
    );
    assert_eq!(hello.get(KNOWN_INTERMEDIATES).len(), 2 + 8 * 32);
    assert_eq!(
        connect(&client, &serving(&own))
            .client
            .peer()
            .unwrap()
            .chain(),
        own.chain()
    );
}

#[test]
fn a_list_has_one_to_eight_whole_hashes_and_never_takes_the_leaf_away() {
    let (root, ca) = hierarchy();
    let own = ca.server(KEM);
    let wiretap = || Wiretap::new(Start::default(), &root.trusting(), &serving(&own));
    for (len, is_malformed) in [
        (0, true),
        (31, true),
        (32, false),
        (33, true),
        (256, false),
        (288, true),
    ] {
        let list = prefixed(&vec![7; len]);
        let error = verdict(wiretap(), (CLIENT_HELLO, 0), |hello| {
            hello.set(KNOWN_INTERMEDIATES, &list)
        });
        assert_eq!(
            error,
            is_malformed.then_some(Error::Malformed(MessageKind::ClientHello)),
            "{len}"
        );
    }

    let leaf = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, &own.chain()[0]);
    let mut wiretap = wiretap();
    crate::editing::deliver_edited(&mut wiretap, (CLIENT_HELLO, 0), |hello| {
        hello.set(KNOWN_INTERMEDIATES, &prefixed(leaf.as_ref()));
    });
    assert!(wiretap.pair.server.summary().handshake_bytes_sent() > 10_000);
}

#[test]
fn a_ticket_holds_no_certificate_under_a_server_s_own_keys_and_only_the_leaf_under_shared_ones() {
    let (root, ca) = hierarchy();
    let theirs = ca.client(KEM);
    let (client, leaf_len) = (
        root.trusting().credential(theirs.clone()),
        theirs.chain()[0].len(),
    );
    for (keys, lens) in [
        (TicketKeys::rotating(), 0..1000),
        (TicketKeys::shared(&[1; 32], []), leaf_len..leaf_len + 1000),
    ] {
        let server = serving(&ca.server(KEM)).tickets(keys);
        let strict = server.clone().require_client_certificate(root.verifier());
        let ticket = issued(Wiretap::new(Start::default(), &keeping(&client), &strict)).unwrap();
        assert!(lens.contains(&ticket.len()), "{}", ticket.len());

        let session = session_from(&client, &strict);
        let mut pair = connect(&holding(&session, client.clone()), &strict);
        pair.assert_works(Mode::Resumed);
        assert_eq!(pair.server.peer().unwrap().chain(), theirs.chain());

        let revoking = server.require_client_certificate(ca.verifier_revoking(&[&theirs]));
        connect(&holding(&session, client.clone()), &revoking)
            .assert_refused(Side::Server, Alert::CERTIFICATE_REVOKED);
    }
}

#[test]
fn a_server_that_lacks_the_intermediate_of_a_shared_ticket_learns_it_by_a_full_handshake() {
    let (root, ca) = hierarchy();
    let client = root
        .trusting()
        .credential(root.intermediate("Clients").client(KEM));
    let server = serving(&ca.server(KEM)).tickets(TicketKeys::shared(&[1; 32], []));
    let server = server.require_client_certificate(root.verifier());
    let (session, another) = (session_from(&client, &server), server.build().unwrap());
    for mode in [Mode::Kemtls, Mode::Resumed] {
        let client = holding(&session, client.clone()).build().unwrap();
        run(&client, &another, "localhost").assert_works(mode);
    }
}
