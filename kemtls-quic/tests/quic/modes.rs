//! Each mode, on a sound link and on one that mistreats a datagram.

use std::sync::{Arc, Mutex};

use kemtls_core::{
    Alert, CipherSuite, ConnectionOptions, Error, Event, Incompatibility, KeyStage, MessageKind,
    Mode, Side,
};
use kemtls_pdk::KeyCache;
use quinn_proto::{ConnectionError, Dir};

use crate::cases::*;
use crate::sim::{CLIENT, Mishap, ROUND_TRIP, SERVER, Sim};

#[test]
fn each_mode_takes_its_round_trips() {
    let (mut found, mut expected) = (Vec::new(), Vec::new());
    for case in Case::all() {
        let sim = case.sim().run();
        case.assert_worked(&sim);
        let retried = sim.ends[CLIENT].status().summary().hello_retry();
        assert_eq!(retried, case.name.starts_with("hello retry"));
        found.push((case.name, sim.round_trips()));
        expected.push((case.name, case.round_trips));
    }
    assert_eq!(found, expected);
}

#[test]
fn each_mode_works_after_a_retry() {
    for case in Case::all() {
        let mut sim = case.sim();
        sim.retry = true;
        let sim = sim.run();
        case.assert_worked(&sim);
        let first_answer = sim.sent.iter().find(|(sender, _)| *sender == SERVER);
        assert_eq!(first_answer.unwrap().1[0] & 0xb0, 0xb0, "not a Retry");
    }
}

fn befalls_each_datagram(mishap: Mishap) {
    for case in Case::all() {
        let (connector, acceptor) = case.ends();
        let retries: &[bool] = match case.name {
            "full" | "early certificate, 0-RTT" => &[false, true],
            _ => &[false],
        };
        for &retry in retries {
            for index in 0.. {
                let mut sim = Sim::new(&connector, &acceptor);
                (sim.mishap, sim.retry) = (Some((index, mishap)), retry);
                let sim = sim.run();
                case.assert_worked(&sim);
                if index >= sim.sent.len() {
                    break;
                }
            }
        }
    }
}

#[test]
fn each_mode_survives_any_one_datagram_lost() {
    befalls_each_datagram(Mishap::Lost);
}

#[test]
fn each_mode_survives_any_one_datagram_duplicated() {
    befalls_each_datagram(Mishap::Duplicated);
}

#[test]
fn each_mode_survives_any_one_datagram_overtaken_by_its_flight() {
    befalls_each_datagram(Mishap::Delayed(ROUND_TRIP / 4));
}

#[test]
fn each_mode_survives_any_one_datagram_overtaken_by_the_next_flight() {
    befalls_each_datagram(Mishap::Delayed(ROUND_TRIP * 3 / 2));
}

/// The peer cannot read that data, nor acknowledge it, until it has the lost datagram.
#[test]
fn a_handshake_survives_a_loss_behind_a_window_full_of_data() {
    for name in [
        "full",
        "mutual",
        "pdk, 0-RTT",
        "resumed, 0-RTT",
        "signed, mutual",
    ] {
        let case = Case::named(name);
        let (connector, acceptor) = case.ends();
        for index in 0..32 {
            let mut sim = Sim::new(&connector, &acceptor);
            (sim.mishap, sim.request) = (Some((index, Mishap::Lost)), vec![7; 20_000]);
            case.assert_worked(&sim.run());
        }
    }
}

#[test]
fn a_flight_longer_than_quinns_buffer_survives_a_loss() {
    let pki = Pki::new("SLH-DSA-SHA2-128f");
    let roots = kem_certs::Verifier::builder().roots([pki.root.certificate().clone()]);
    let config = kemtls_core::ServerConfig::builder().credential(pki.server);
    let acceptor = acceptor(config.alpn(["echo"]));
    let config = new_client().verifier(roots.build().unwrap());
    let connector = connector(config.announce_intermediates(false));
    for index in 0..40 {
        let mut sim = Sim::new(&connector, &acceptor);
        sim.mishap = Some((index, Mishap::Lost));
        let sim = sim.run();
        assert!(sim.ends[CLIENT].read_at.is_some(), "{index}");
        assert!(
            sim.ends[CLIENT]
                .status()
                .summary()
                .handshake_bytes_received()
                > 32 << 10
        );
    }
}

#[test]
fn a_client_may_write_a_round_trip_before_it_knows_its_server() {
    let mut sim = Case::named("full").sim();
    sim.run_until(|sim| sim.ends[CLIENT].connected);
    let client = &sim.ends[CLIENT];
    assert!(client.status().can_write() && client.wrote_at.is_some());
    assert!(!client.knows_its_peer() && !sim.ends[SERVER].knows_its_peer());
    assert!(sim.run().ends[CLIENT].knows_its_peer());
}

#[test]
fn a_client_whose_stored_key_is_declined_may_not_write_before_confirmation() {
    let mut sim = Case::named("key declined").sim();
    sim.run_until(|sim| sim.ends[CLIENT].connected);
    assert!(!sim.ends[CLIENT].status().can_write());
    sim.run_until(|sim| sim.ends[CLIENT].status().can_write());
    assert!(sim.ends[CLIENT].status().is_confirmed());
    assert!(sim.ends[SERVER].received.is_empty());
}

#[test]
fn an_intermediate_costs_a_round_trip_until_it_is_known() {
    let (connector, acceptor) = (connector(new_client()), acceptor(server()));
    let [first, second] = [(); 2].map(|()| Sim::new(&connector, &acceptor).run());
    assert_eq!([first.round_trips(), second.round_trips()], [3, 2]);
    let received = |sim: Sim| {
        sim.ends[CLIENT]
            .status()
            .summary()
            .handshake_bytes_received()
    };
    assert!(received(first) > received(second) + 5000);
}

#[test]
fn a_key_is_learned_only_once_its_server_is_confirmed() {
    let connector = connector(client().key_store(Arc::new(KeyCache::in_memory())));
    let acceptor = acceptor(server());
    Sim::new(&connector, &acceptor).run_until(|sim| sim.ends[CLIENT].connected);
    assert_eq!(
        connector.saved_parameters(&"localhost".try_into().unwrap()),
        None
    );
    for mode in [Mode::Kemtls, Mode::KemtlsPdk] {
        let sim = Sim::new(&connector, &acceptor).run();
        assert_eq!(sim.ends[CLIENT].status().summary().mode(), Some(mode));
    }
}

#[test]
fn either_side_updates_its_keys_under_each_suite() {
    for &suite in CipherSuite::ALL {
        let connector = connector(client().cipher_suites([suite]));
        let mut sim = Sim::new(&connector, &acceptor(server())).run();
        assert_eq!(
            sim.ends[SERVER].status().summary().cipher_suite(),
            Some(suite)
        );
        for end in [CLIENT, SERVER, SERVER, CLIENT] {
            sim.ends[end].connection().force_key_update();
            sim.ask_again();
            sim = sim.run();
            sim.round_trips();
        }
    }
}

#[test]
fn both_sides_log_the_same_secrets_once() {
    for (name, also) in [
        ("mutual", "CLIENT_AUTH_HANDSHAKE_TRAFFIC_SECRET"),
        ("early certificate", "CLIENT_EARLY_HANDSHAKE_TRAFFIC_SECRET"),
    ] {
        let (mut case, logs) = (Case::named(name), <[Arc<Secrets>; 2]>::default());
        case.client = case.client.key_log(logs[CLIENT].clone());
        case.server = case.server.key_log(logs[SERVER].clone());
        case.assert_worked(&case.sim().run());
        let [client, server] = logs.map(|log| log.0.lock().unwrap().clone());
        assert_eq!(client, server);
        for label in [
            also,
            "SERVER_HANDSHAKE_TRAFFIC_SECRET",
            "SERVER_TRAFFIC_SECRET_0",
            "EXPORTER_SECRET",
        ] {
            assert!(client.contains_key(label), "{label}");
        }
    }
}

#[test]
fn an_observer_sees_each_message_under_its_key_and_the_summary_adds_them_up() {
    use {KeyStage::*, MessageKind::*, Side::*};
    let case = Case::named("mutual");
    let (connector, acceptor) = case.ends();
    let logs = <[Arc<Mutex<Vec<_>>>; 2]>::default();
    let [first, second] = logs.clone().map(|log| {
        ConnectionOptions::new().observer(move |event: &Event<'_>| {
            if let Event::Message {
                sender,
                kind,
                key,
                len,
                ..
            } = *event
            {
                log.lock().unwrap().push((sender, kind, key, len));
            }
        })
    });
    let (client, server) = (connector.prepare(first), acceptor.prepare(second));
    let sim = Sim::between((client.0, Some(client.1)), (server.0, Some(server.1))).run();
    let [seen, seen_by_server] = logs.map(|log| log.lock().unwrap().clone());
    assert_eq!(seen, seen_by_server);
    let expected = [
        (Client, ClientHello, Plaintext),
        (Server, ServerHello, Plaintext),
        (Server, EncryptedExtensions, Handshake),
        (Server, CertificateRequest, Handshake),
        (Server, Certificate, Handshake),
        (Client, KemEncapsulation, Handshake),
        (Client, Certificate, AuthenticatedHandshake),
        (Server, KemEncapsulation, AuthenticatedHandshake),
        (Client, Finished, AuthenticatedHandshake),
        (Server, Finished, Application),
    ];
    assert_eq!(
        Vec::from_iter(seen.iter().map(|it| (it.0, it.1, it.2))),
        expected
    );
    for (side, end) in [(Client, CLIENT), (Server, SERVER)] {
        let framing = |key| if key == AuthenticatedHandshake { 22 } else { 0 };
        let own = seen.iter().filter(|it| it.0 == side);
        let total: usize = own.map(|it| it.3 + framing(it.2)).sum();
        assert_eq!(
            sim.ends[end].status().summary().handshake_bytes_sent(),
            total
        );
        assert_eq!(
            sim.ends[1 - end]
                .status()
                .summary()
                .handshake_bytes_received(),
            total
        );
    }
}

#[test]
fn a_protocol_must_be_agreed_on() {
    let none: [&str; 0] = [];
    let refused = kemtls_quic::Connector::new(client().alpn(none).build().unwrap());
    assert_eq!(refused.unwrap_err(), kemtls_quic::Error::NoAlpn);
    let refused = kemtls_quic::Acceptor::new(server().alpn(none).build().unwrap());
    assert_eq!(refused.unwrap_err(), kemtls_quic::Error::NoAlpn);

    let sim = Sim::new(&connector(client().alpn(["other"])), &acceptor(server())).run();
    let [client, server] = &sim.ends;
    assert_eq!(server.status().error(), Some(Incompatibility::Alpn.into()));
    let Some(lost @ ConnectionError::ConnectionClosed(_)) = client.lost.clone() else {
        panic!("{:?}", client.lost);
    };
    let alert = Error::AlertReceived(Alert::NO_APPLICATION_PROTOCOL);
    assert_eq!(kemtls_quic::Error::from(lost), alert.into());
}

/// quinn never wakes a task that asks for a stream before it has the peer's limits.
#[test]
fn whoever_may_write_can_open_a_stream() {
    for case in Case::all() {
        for end in [CLIENT, SERVER] {
            let mut sim = case.sim();
            sim.run_until(|sim| sim.ends[end].status().can_write());
            let stream = sim.ends[end].connection().streams().open(Dir::Bi);
            assert!(stream.is_some(), "{}", case.name);
        }
    }
}
