//! Every mode, with the order of its messages.

use std::sync::Arc;
use std::time::SystemTime;

use kem_suite::Group;
use kemtls_core::{
    Authentication, ClientConfigBuilder, KeyStage, Mode, ServerConfigBuilder, SessionCache, Side,
    Standing, TicketKeys,
};
use kemtls_pdk::ReplayCache;
use kemtls_tests::pair::{Pair, Start, connect};
use kemtls_tests::pki::{DAY, Pki, serving, stored};
use kemtls_tests::wiretap::Wiretap;

pub(crate) struct Scenario {
    pub(crate) name: &'static str,
    pub(crate) mode: Mode,
    pub(crate) client: ClientConfigBuilder,
    pub(crate) server: ServerConfigBuilder,
    pub(crate) early_data: &'static [u8],
    /// Flights are separated by `|`. A message's key follows it where that changes.
    pub(crate) flights: &'static str,
    /// The round trips before the client can write.
    pub(crate) round_trips: usize,
}

pub(crate) fn replay_cache() -> Arc<ReplayCache> {
    Arc::new(ReplayCache::new(SystemTime::now() - DAY))
}

pub(crate) fn scenarios() -> Vec<Scenario> {
    let pki = Pki::default();
    let (kem, signer) = (pki.server("ML-KEM-512"), pki.server("Ed25519"));
    let server = serving(&kem).credential(signer.clone());
    let strict = server.clone().require_client_certificate(pki.verifier());
    let optional = server.clone().request_client_certificate(pki.verifier());
    let client = pki.trusting().groups([Group::MLKEM512]);
    let mutual = client.clone().credential(pki.client("ML-KEM-512"));
    let signed = client.clone().authentication(Authentication::Signature);
    let hint = || stored(Standing::Hint, &kem);
    let scenario =
        |name, mode, client, server: &ServerConfigBuilder, round_trips, flights| Scenario {
            name,
            mode,
            client,
            server: server.clone(),
            early_data: b"",
            flights,
            round_trips,
        };
    vec![
        scenario(
            "full",
            Mode::Kemtls,
            client.clone(),
            &server,
            1,
            "CH | SH EE:hs Cert | Encaps:hs Fin:ahs | Fin:ahs",
        ),
        scenario(
            "full, retried",
            Mode::Kemtls,
            client.clone().small_first_hello(true),
            &server,
            2,
            "CH | SH | CH | SH EE:hs Cert | Encaps:hs Fin:ahs | Fin:ahs",
        ),
        scenario(
            "full, mutual",
            Mode::Kemtls,
            mutual.clone(),
            &strict,
            2,
            "CH | SH EE:hs Req Cert | Encaps:hs Cert:ahs | Encaps:ahs | Fin:ahs | Fin:ahs",
        ),
        scenario(
            "full, asked in vain",
            Mode::Kemtls,
            client.clone(),
            &optional,
            1,
            "CH | SH EE:hs Req Cert | Encaps:hs Cert:ahs Fin | Fin:ahs",
        ),
        scenario(
            "PDK",
            Mode::KemtlsPdk,
            client.clone().key_store(hint()),
            &server,
            1,
            "CH | SH EE:hs Fin | Fin:hs",
        ),
        scenario(
            "PDK, mutual",
            Mode::KemtlsPdk,
            mutual.clone().key_store(hint()),
            &strict,
            1,
            "CH Cert:ehs | SH EE:hs Encaps Fin | Fin:hs",
        ),
        Scenario {
            early_data: b"early",
            ..scenario(
                "PDK, mutual, 0-RTT",
                Mode::KemtlsPdk,
                mutual.key_store(hint()),
                &strict.clone().early_data(replay_cache()),
                1,
                "CH Cert:ehs | SH EE:hs Encaps Fin | EndOfEarly:e Fin:hs",
            )
        },
        scenario(
            "signed",
            Mode::Tls13,
            signed.clone(),
            &server,
            1,
            "CH | SH EE:hs Cert Verify Fin | Fin:hs",
        ),
        scenario(
            "signed, mutual",
            Mode::Tls13,
            signed.clone().credential(pki.client("Ed25519")),
            &strict,
            1,
            "CH | SH EE:hs Req Cert Verify Fin | Cert:hs Verify Fin",
        ),
        scenario(
            "cached",
            Mode::Tls13Cached,
            signed.cached_chain(signer.chain().to_vec()),
            &server,
            1,
            "CH | SH EE:hs Cert Verify Fin | Fin:hs",
        ),
        scenario(
            "resumed",
            Mode::Resumed,
            client,
            &server.tickets(TicketKeys::rotating()),
            1,
            "CH | SH EE:hs Fin | Fin:hs | Ticket:ap",
        ),
    ]
}

pub(crate) fn scenario(name: &str) -> Scenario {
    let found = scenarios().into_iter().find(|each| each.name == name);
    found.expect(name)
}

impl Scenario {
    /// The client, with a fresh session if the mode needs one.
    pub(crate) fn ready_client(&self) -> ClientConfigBuilder {
        if self.mode != Mode::Resumed {
            return self.client.clone();
        }
        let client = self
            .client
            .clone()
            .sessions(Arc::new(SessionCache::default()));
        connect(&client, &self.server);
        client
    }

    pub(crate) fn pair(&self) -> Pair {
        Start::early(self.early_data).pair(&self.ready_client(), &self.server)
    }

    pub(crate) fn wiretap(&self) -> Wiretap {
        Wiretap::new(
            Start::early(self.early_data),
            &self.ready_client(),
            &self.server,
        )
    }
}

#[test]
fn messages_come_in_the_order_and_under_the_keys_of_the_protocol() {
    for scenario in scenarios() {
        let (mut seen, mut last) = (Vec::new(), (Side::Client, KeyStage::Plaintext));
        let mut wiretap = scenario.wiretap();
        wiretap.settle(|sender, item| {
            if let Some(message_type) = item.message_type() {
                if sender != last.0 {
                    seen.push("|".to_owned());
                    last = (sender, KeyStage::Plaintext);
                }
                let key = match item.stage {
                    stage if stage == last.1 => "",
                    KeyStage::EarlyHandshake => ":ehs",
                    KeyStage::EarlyData => ":e",
                    KeyStage::Handshake => ":hs",
                    KeyStage::AuthenticatedHandshake => ":ahs",
                    _ => ":ap",
                };
                last.1 = item.stage;
                seen.push(format!("{}{key}", short_name(message_type)));
            }
            vec![item]
        });
        assert_eq!(seen.join(" "), scenario.flights, "{}", scenario.name);
        assert_eq!(wiretap.pair.server.summary().mode(), Some(scenario.mode));
    }
}

fn short_name(message_type: u8) -> &'static str {
    match message_type {
        1 => "CH",
        2 => "SH",
        4 => "Ticket",
        5 => "EndOfEarly",
        8 => "EE",
        11 => "Cert",
        13 => "Req",
        15 => "Verify",
        20 => "Fin",
        30 => "Encaps",
        _ => "?",
    }
}

#[test]
fn the_client_writes_after_the_promised_round_trips() {
    for scenario in scenarios() {
        let mut pair = scenario.pair();
        for trip in 0..scenario.round_trips {
            assert!(!pair.client.can_write(), "{}", scenario.name);
            pair.deliver(Side::Client);
            if trip == 0 {
                assert_eq!(pair.server.take_early_data(), scenario.early_data);
            }
            pair.deliver(Side::Server);
        }
        assert_eq!(pair.client.write(b"request"), Ok(7), "{}", scenario.name);
        pair.deliver(Side::Client);
        assert_eq!(pair.server.data(), b"request");
    }
}

#[test]
fn nothing_of_the_peer_is_known_before_its_finished() {
    for scenario in scenarios() {
        let mut wiretap = scenario.wiretap();
        let mut finished = [false; 2];
        while finished != [true; 2] {
            for sender in [Side::Client, Side::Server] {
                for item in wiretap.intercept(sender) {
                    wiretap.inject(sender, &item);
                    finished[sender as usize] |= item.message_type() == Some(20);
                    let (receiver, expected) =
                        (wiretap.pair.end(sender.peer()), finished[sender as usize]);
                    assert_eq!(
                        (receiver.error(), receiver.is_confirmed()),
                        (None, expected)
                    );
                    assert_eq!(
                        receiver.export(b"label", b"", &mut [0; 8]).is_ok(),
                        expected
                    );
                    assert!(expected || receiver.peer().is_none());
                    assert!(expected || receiver.summary().client_algorithm().is_none());
                }
            }
        }
    }
}

#[test]
fn both_sides_count_the_bytes_that_cross() {
    for scenario in scenarios()
        .iter()
        .filter(|each| each.early_data.is_empty() && each.mode != Mode::Resumed)
    {
        let (mut pair, mut crossed) = (scenario.pair(), [0; 2]);
        for sender in [Side::Client, Side::Server].repeat(4) {
            crossed[sender as usize] += pair.end(sender).output().len();
            pair.deliver(sender);
        }
        for side in [Side::Client, Side::Server] {
            let summary = pair.end(side).summary();
            assert_eq!(summary.handshake_bytes_sent(), crossed[side as usize]);
            assert_eq!(
                summary.handshake_bytes_received(),
                crossed[side.peer() as usize]
            );
        }
    }
}

/// There are enough connections here for the key pool to refill, which is the deepest call.
#[test]
fn every_mode_runs_on_a_stack_of_512_kib() {
    let scenarios = scenarios();
    let thread = std::thread::Builder::new()
        .stack_size(512 << 10)
        .spawn(move || {
            for scenario in scenarios {
                let mut pair = scenario.pair();
                pair.settle();
                pair.assert_works(scenario.mode);
            }
        });
    thread.unwrap().join().unwrap();
}

#[test]
fn a_clock_before_1970_or_far_ahead_gives_a_handshake_or_an_error_about_time() {
    let epoch = SystemTime::UNIX_EPOCH;
    for now in [epoch - 9999 * DAY, epoch + DAY * u32::MAX] {
        for scenario in scenarios() {
            let start = Start {
                now,
                ..Start::early(scenario.early_data)
            };
            let pair = start.run(&scenario.ready_client(), &scenario.server);
            let alert = pair.client.error().map(|error| error.alert());
            assert_eq!(
                alert,
                (!pair.client.is_confirmed())
                    .then_some(Some(kemtls_core::Alert::CERTIFICATE_EXPIRED)),
                "{pair:#?}"
            );
        }
    }
}
