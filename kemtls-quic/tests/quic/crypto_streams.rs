//! The CRYPTO streams without QUIC around them, and what they share with TCP.

use std::sync::Arc;
use std::time::SystemTime;

use kemtls_core::quic::{EarlyData, Handshake};
use kemtls_core::{
    ClientConfig, Connection, ConnectionOptions, Error, HandshakeBudget, Limits, MessageKind, Mode,
    OfferStatus, ServerConfig, SessionCache, Violation,
};

use crate::cases::*;

/// One limit, `initial_max_data`.
const PARAMETERS: &[u8] = &[4, 1, 63];

pub(crate) fn start(
    client: &ClientConfig,
    server: &ServerConfig,
    now: SystemTime,
) -> [Handshake; 2] {
    let (name, options) = ("localhost".try_into().unwrap(), ConnectionOptions::new);
    let client = Handshake::client(
        client,
        name,
        options(),
        PARAMETERS.into(),
        EarlyData::On(None),
        now,
    );
    [
        client.unwrap(),
        Handshake::server(server, options(), PARAMETERS.into()),
    ]
}

/// What there is to send, space by space.
fn flights(end: &mut Handshake) -> Vec<Vec<u8>> {
    let mut flights = vec![Vec::new()];
    while end.write(flights.last_mut().unwrap()).is_some() {
        flights.push(Vec::new());
    }
    flights
}

/// Delivers everything, in packets of `piece_len` bytes.
pub(crate) fn settle(
    ends: &mut [Handshake; 2],
    piece_len: usize,
    now: SystemTime,
) -> (Mode, OfferStatus) {
    let mut waiting = flights(&mut ends[0]);
    for receiver in [1, 0].repeat(4) {
        let pieces = Vec::from_iter(waiting.drain(..));
        for piece in pieces.iter().flat_map(|flight| flight.chunks(piece_len)) {
            ends[receiver].receive(piece, now).unwrap();
            waiting.extend(flights(&mut ends[receiver]));
        }
    }
    assert!(ends.iter().all(Handshake::is_confirmed));
    let summary = ends[1].summary();
    (summary.mode().unwrap(), summary.early_data())
}

fn tcp_client(config: &ClientConfig) -> Connection {
    let name = "localhost".try_into().unwrap();
    Connection::client(config, name, ConnectionOptions::new(), SystemTime::now()).unwrap()
}

pub(crate) fn over_tcp(client: &ClientConfig, server: &ServerConfig) -> (Mode, OfferStatus) {
    let mut ends = [
        tcp_client(client),
        Connection::server(server, ConnectionOptions::new()),
    ];
    for sender in [0, 1].repeat(3) {
        let flight = ends[sender].output().to_vec();
        ends[sender].consume_output(flight.len());
        ends[1 - sender]
            .receive(&flight, SystemTime::now())
            .unwrap();
    }
    let summary = ends[1].summary();
    (summary.mode().unwrap(), summary.early_data())
}

/// A server that has read the hello of a client with an early certificate, and the rest of that flight.
fn after_the_hello(server: &ServerConfig) -> (Handshake, Vec<u8>) {
    let (client, now) = (Case::named("early certificate").client, SystemTime::now());
    let [mut client, mut server] = start(&client.build().unwrap(), server, now);
    let mut hello = flights(&mut client).remove(0);
    let rest = hello.split_off(4 + usize::from(u16::from_be_bytes([hello[2], hello[3]])));
    server.receive(&hello, now).unwrap();
    (server, rest)
}

#[test]
fn they_can_be_cut_anywhere() {
    for case in Case::all() {
        let (client, server) = (case.client.build().unwrap(), case.server.build().unwrap());
        let now = SystemTime::now();
        let modes =
            [usize::MAX, 1, 7].map(|len| settle(&mut start(&client, &server, now), len, now).0);
        assert_eq!(modes[1..], [case.mode; 2], "{}", case.name);
    }
}

#[test]
fn a_server_answers_only_after_the_early_records_that_it_declines() {
    let (mut server, rest) = after_the_hello(&server().build().unwrap());
    let (last, most) = rest.split_last().unwrap();
    server.receive(most, SystemTime::now()).unwrap();
    assert_eq!(flights(&mut server), [Vec::<u8>::new()]);
    server.receive(&[*last], SystemTime::now()).unwrap();
    assert_eq!(flights(&mut server).len(), 3);
}

#[test]
fn the_early_records_must_have_their_length() {
    let config = mutual_server().build().unwrap();
    let outcome = |length: fn(u32) -> u32, extra: &[u8]| {
        let (mut server, rest) = after_the_hello(&config);
        let bytes = [
            &length(rest.len() as u32 - 4).to_be_bytes(),
            &rest[4..],
            extra,
        ]
        .concat();
        server.receive(&bytes, SystemTime::now())
    };
    assert_eq!(outcome(|len| len, &[]), Ok(()));
    assert_eq!(outcome(|len| len, &[20]), Err(Violation::WrongSpace.into()));
    assert_eq!(
        outcome(|len| len + 1, &[]),
        Err(Violation::DataAfterLastMessage.into())
    );
    assert_eq!(
        outcome(|len| len - 1, &[]),
        Err(Error::Malformed(MessageKind::Certificate))
    );
    assert_eq!(
        outcome(|_| 0, &[]),
        Err(Violation::EmptyEarlyCertificate.into())
    );
}

#[test]
fn a_length_past_its_limit_is_refused_as_soon_as_it_is_read() {
    let now = SystemTime::now();
    for config in [server(), mutual_server()] {
        let refused = after_the_hello(&config.build().unwrap())
            .0
            .receive(&[0, 5, 0, 0], now);
        assert!(matches!(refused, Err(Error::MessageTooLong { limit, .. }) if limit == 288 << 10));
    }
    let mut mutual = after_the_hello(&mutual_server().build().unwrap()).0;
    let refused = mutual.receive(&[0, 1, 0, 0, 23, 3, 3, 0x41, 1], now);
    assert_eq!(refused, Err(Violation::RecordTooLong.into()));

    let config = mutual_server().limits(Limits::default().certificate_message(1000));
    let (mut small, rest) = after_the_hello(&config.build().unwrap());
    assert!(matches!(
        small.receive(&rest, now),
        Err(Error::MessageTooLong { limit: 1000, .. })
    ));

    let ends = start(&client().build().unwrap(), &server().build().unwrap(), now);
    for (mut end, code) in ends.into_iter().zip([2, 1]) {
        let refused = end.receive(&[code, 1, 0, 1], now);
        assert!(matches!(refused, Err(Error::MessageTooLong { limit, .. }) if limit == 64 << 10));
    }
}

#[test]
fn stalled_handshakes_share_the_budget() {
    let (budget, now) = (HandshakeBudget::new(100 << 10), SystemTime::now());
    let (client, server) = (
        client().build().unwrap(),
        server().handshake_budget(budget.clone()),
    );
    let server = server.build().unwrap();
    let mut stalled = Vec::from_iter((0..10).map(|_| {
        let [_, mut server] = start(&client, &server, now);
        server.receive(&[1, 0, 0xff, 0xff], now).unwrap();
        server.receive(&vec![0; 60_000], now).unwrap();
        assert!((1..=100 << 10).contains(&budget.in_use()));
        server
    }));
    assert_eq!(stalled[0].receive(&[0], now), Err(Error::Overloaded));
    assert_eq!(stalled[9].receive(&[0], now), Ok(()));
    stalled.iter_mut().for_each(Handshake::end);
    assert_eq!(budget.in_use(), 0);
}

#[test]
fn a_hello_does_not_cross_between_tcp_and_quic() {
    let (client, server) = (client().build().unwrap(), server().build().unwrap());
    let now = SystemTime::now();
    let [mut quic_client, mut quic_server] = start(&client, &server, now);
    let refused = quic_server.receive(&tcp_client(&client).output()[5..], now);
    assert_eq!(refused, Err(Violation::MissingExtension.into()));

    let mut hello = flights(&mut quic_client).remove(0);
    let record = [&[22, 3, 1], &(hello.len() as u16).to_be_bytes()[..], &hello].concat();
    let refused = Connection::server(&server, ConnectionOptions::new()).receive(&record, now);
    assert_eq!(refused, Err(Violation::UnsolicitedExtension.into()));

    hello.splice(38..39, [1, 0xaa]);
    let len = hello.len() as u16 - 4;
    hello[2..4].copy_from_slice(&len.to_be_bytes());
    let refused = start(&client, &server, now)[1].receive(&hello, now);
    assert_eq!(refused, Err(Violation::ForbiddenInQuic.into()));
}

#[test]
fn a_ticket_resumes_on_the_other_transport_but_without_0_rtt() {
    let client = client().sessions(Arc::new(SessionCache::default()));
    let (client, server) = (client.build().unwrap(), server().build().unwrap());
    let over_quic = || {
        let now = SystemTime::now();
        settle(&mut start(&client, &server, now), usize::MAX, now)
    };
    assert_eq!(over_tcp(&client, &server).0, Mode::Kemtls);
    assert_eq!(over_quic(), (Mode::Resumed, OfferStatus::NotOffered));
    assert_eq!(over_quic(), (Mode::Resumed, OfferStatus::Accepted));
    assert_eq!(
        over_tcp(&client, &server),
        (Mode::Resumed, OfferStatus::NotOffered)
    );
    assert_eq!(over_quic(), (Mode::Resumed, OfferStatus::NotOffered));
}
