//! When 0-RTT data is offered, and when it is taken.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use kem_certs::pki_types::UnixTime;
use kem_certs::{CertificateInfo, CrlParams, Revocation, RevocationReason, Verifier};
use kemtls_core::{CipherSuite, Mode, OfferStatus, ServerConfig, TicketKeys};
use kemtls_quic::{Acceptor, Connector, Error};

use crate::cases::*;
use crate::sim::{CLIENT, REQUEST, SERVER, Sim};

fn shortcuts() -> [(Connector, Mode); 2] {
    [
        (with_key_of(&PKI.server), Mode::KemtlsPdk),
        (resuming(), Mode::Resumed),
    ]
    .map(|(config, mode)| (connector(config).early_data(true), mode))
}

/// The request is answered in any case.
#[track_caller]
fn outcome(connector: &Connector, acceptor: &Acceptor) -> (Mode, OfferStatus) {
    let sim = Sim::new(connector, acceptor).run();
    let [client, server] = sim.ends.each_ref().map(|end| end.status().summary());
    assert_eq!(client.early_data(), server.early_data());
    assert_eq!(
        sim.round_trips() == 1,
        client.early_data() == OfferStatus::Accepted
    );
    (client.mode().unwrap(), client.early_data())
}

#[test]
fn it_needs_an_earlier_connection_and_the_clients_wish() {
    let acceptor = acceptor(server());
    for (connector, mode) in shortcuts() {
        assert_eq!(outcome(&connector, &acceptor).1, OfferStatus::NotOffered);
        assert_eq!(
            outcome(&connector, &acceptor),
            (mode, OfferStatus::Accepted)
        );
        let connector = connector.early_data(false);
        assert_eq!(
            outcome(&connector, &acceptor),
            (mode, OfferStatus::NotOffered)
        );
    }
}

#[test]
fn a_server_without_a_replay_guard_takes_none() {
    let config = ServerConfig::builder()
        .credential(PKI.server.clone())
        .alpn(["echo"]);
    let unguarded = acceptor(config.tickets(TicketKeys::shared(&[1; 32], [])));
    for ((connector, mode), later) in shortcuts()
        .into_iter()
        .zip([OfferStatus::Declined, OfferStatus::NotOffered])
    {
        outcome(&connector, &acceptor(server()));
        assert_eq!(
            outcome(&connector, &unguarded),
            (mode, OfferStatus::Declined)
        );
        assert_eq!(outcome(&connector, &unguarded), (mode, later));
    }
}

#[test]
fn a_server_whose_limits_have_changed_declines_it_once() {
    let mut transport = kemtls_quic::transport_config();
    transport.max_concurrent_bidi_streams(1u8.into());
    let stricter = acceptor(server()).configure(|quinn| quinn.transport = Arc::new(transport));
    for (connector, mode) in shortcuts() {
        outcome(&connector, &acceptor(server()));
        assert_eq!(
            outcome(&connector, &stricter),
            (mode, OfferStatus::Declined)
        );
        assert_eq!(
            outcome(&connector, &stricter),
            (mode, OfferStatus::Accepted)
        );
    }
}

#[test]
fn it_is_only_for_the_first_protocol() {
    let [first, second] = ["echo", "other"].map(|name| acceptor(server().alpn([name])));
    for config in [with_key_of(&PKI.server), resuming()] {
        let connector = connector(config.alpn(["echo", "other"])).early_data(true);
        outcome(&connector, &first);
        assert_eq!(outcome(&connector, &second).1, OfferStatus::Declined);
        assert_eq!(outcome(&connector, &second).1, OfferStatus::NotOffered);
    }
}

#[test]
fn a_tickets_data_is_only_for_the_suite_of_that_ticket() {
    let preferring =
        |suite| acceptor(server().cipher_suites([suite, CipherSuite::Aes128GcmSha256]));
    let connector = connector(resuming()).early_data(true);
    for suite in [
        CipherSuite::Aes256GcmSha384,
        CipherSuite::ChaCha20Poly1305Sha256,
    ] {
        outcome(&connector, &preferring(suite));
        assert_eq!(
            outcome(&connector, &preferring(suite)),
            (Mode::Resumed, OfferStatus::Accepted)
        );
    }
    assert_eq!(
        outcome(&connector, &acceptor(server())),
        (Mode::Resumed, OfferStatus::Declined)
    );
}

#[test]
fn a_replayed_flight_delivers_its_data_only_where_it_is_new() {
    for (connector, _) in shortcuts() {
        let guard = Arc::new(OnceEach::default());
        let acceptor = acceptor(server().early_data(guard.clone()));
        let before = SystemTime::now() - Duration::from_millis(2);
        outcome(&connector, &acceptor);
        let mut sim = Sim::new(&connector, &acceptor);
        sim.run_until(|_| true);
        let flight = sim.sent.clone();
        assert_eq!(sim.run().round_trips(), 1);
        let stamps = Vec::from_iter(guard.0.lock().unwrap().values().copied());
        assert!(stamps.len() == 1 && (before..=SystemTime::now()).contains(&stamps[0]));

        for (acceptor, expected) in [(acceptor, &[][..]), (self::acceptor(server()), REQUEST)] {
            let mut sim = Sim::new(&self::connector(client()), &acceptor);
            flight
                .iter()
                .for_each(|(_, datagram)| sim.deliver(SERVER, datagram));
            sim.run_until(|_| true);
            assert_eq!(sim.ends[SERVER].received, expected);
            assert!(sim.ends[SERVER].status().can_write() && !sim.ends[SERVER].knows_its_peer());
        }
    }
}

#[test]
fn its_sender_is_unknown_whatever_certificate_or_ticket_came_with_it() {
    for name in ["early certificate, 0-RTT", "resumed, 0-RTT"] {
        let mut sim = Case::named(name).sim();
        sim.run_until(|sim| sim.ends[SERVER].read_at.is_some());
        assert_eq!(sim.ends[SERVER].received, REQUEST);
        assert!(!sim.ends[SERVER].knows_its_peer(), "{name}");
        assert!(sim.run().ends[CLIENT].knows_its_peer());
    }
}

#[test]
fn a_revoked_client_brings_none_by_certificate_or_ticket() {
    let serial = CertificateInfo::of(&PKI.client.chain()[0]).unwrap().serial;
    let entry = Revocation::new(serial, UnixTime::now(), RevocationReason::KeyCompromise);
    for name in ["early certificate, 0-RTT", "resumed, 0-RTT"] {
        for (revoked, expected) in [(None, REQUEST), (Some(entry.clone()), &[][..])] {
            let crls = [(&PKI.root, None), (&PKI.intermediate, revoked)]
                .map(|(ca, revoked)| ca.crl(&CrlParams::new(1, revoked)).unwrap());
            let roots = Verifier::builder().roots([PKI.root.certificate().clone()]);
            let config = server().require_client_certificate(roots.crls(crls).build().unwrap());
            let mut sim = Sim::new(&Case::named(name).ends().0, &acceptor(config));
            sim.run_until(|sim| sim.ends[SERVER].read_at.is_some());
            assert_eq!(sim.ends[SERVER].received, expected, "{name}");
            assert!(!sim.ends[SERVER].knows_its_peer(), "{name}");
        }
    }
}

#[test]
fn saved_parameters_give_another_connector_0_rtt_at_once() {
    let (name, acceptor) = ("localhost".try_into().unwrap(), acceptor(server()));
    let [first, second] = [(); 2].map(|()| connector(with_key_of(&PKI.server)).early_data(true));
    outcome(&first, &acceptor);
    let saved = first.saved_parameters(&name).unwrap();
    for len in 0..saved.len() {
        let restored = second.restore_parameters(name.clone(), &saved[..len]);
        assert_eq!(restored, Err(Error::BadParameters));
    }
    second.restore_parameters(name, &saved).unwrap();
    assert_eq!(
        outcome(&second, &acceptor),
        (Mode::KemtlsPdk, OfferStatus::Accepted)
    );
}
