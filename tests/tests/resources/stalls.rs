//! Many strangers who stop in the middle of a handshake.

use std::time::SystemTime;

use kemtls_core::{
    Connection, ConnectionOptions, Error, HandshakeBudget, Mode, ServerConfigBuilder, Side,
    Standing,
};
use kemtls_tests::pair::{Pair, Start, connect};
use kemtls_tests::pki::{Pki, serving, stored};
use kemtls_tests::wiretap::{Item, Wiretap};

use crate::flood::{FULL, KIB};

const BUDGET: usize = 1024 * KIB;
const STRANGERS: usize = 40;

/// A first flight whose early `Certificate` has a valid leaf, and 240 KiB of junk after it.
fn long_flight(pki: &Pki, own: &kem_certs::Credential, server: &ServerConfigBuilder) -> Vec<u8> {
    let client = pki.trusting().key_store(stored(Standing::Pin, own));
    let client = client.credential(pki.client("ML-KEM-512"));
    let mut wiretap = Wiretap::new(Start::default(), &client, server);
    let mut items = wiretap.intercept(Side::Client);
    let certificate = items.pop().unwrap();
    let junk = [&[0, 0xF0, 0][..], &[0; 60 * KIB], &[0, 0]].concat();
    let list = [&certificate.bytes[8..], &junk.repeat(4)].concat();
    let body = [&(list.len() as u32).to_be_bytes()[..], &list].concat();
    items.push(Item::message(certificate.stage, 11, &body));
    let pieces = items.iter().flat_map(|item| {
        let pieces = item.bytes.chunks(FULL);
        pieces.map(|piece| Item::record(item.stage, item.content_type, piece))
    });
    pieces
        .flat_map(|piece| wiretap.seal(Side::Client, &piece, 0).unwrap())
        .collect()
}

fn feed(connection: &mut Connection, bytes: &[u8]) -> Result<(), Error> {
    let mut reads = bytes.chunks(64 * KIB);
    reads.try_for_each(|read| connection.receive(read, SystemTime::now()))?;
    connection.consume_output(usize::MAX);
    Ok(())
}

#[test]
fn strangers_who_stall_share_one_budget_and_shut_out_nobody() {
    let (pki, budget) = (Pki::default(), HandshakeBudget::new(BUDGET));
    let own = pki.server("ML-KEM-512");
    let server = serving(&own).require_client_certificate(pki.verifier());
    let server = server.handshake_budget(budget.clone());
    let (flight, config) = (
        long_flight(&pki, &own, &server),
        server.clone().build().unwrap(),
    );
    let start = || Connection::server(&config, ConnectionOptions::new());
    let client = pki.trusting().credential(pki.client("ML-KEM-512"));

    // Some stop before the end of the message, and some after it, with their chain accepted.
    for missing in [100, 0] {
        let (sent, rest) = flight.split_at(flight.len() - missing);
        let mut strangers: Vec<_> = (0..STRANGERS).map(|_| start()).collect();
        let mut early = Start::default().pair(&client, &server);
        early.deliver(Side::Client);
        let heap = allocation_counter::measure(|| {
            for stranger in &mut strangers {
                feed(stranger, sent).unwrap();
            }
        });
        let held = heap.bytes_current as usize;
        assert!(held <= BUDGET + STRANGERS * 20 * KIB, "{held} bytes held");
        assert!((BUDGET / 2..=BUDGET).contains(&budget.in_use()));

        let assert_served = |mut pair: Pair| {
            pair.settle();
            pair.assert_works(Mode::Kemtls);
        };
        assert_served(early);
        assert_served(connect(&client, &server));
        let mut long = start();
        feed(&mut long, &flight).unwrap();
        assert!(long.can_write());

        let mut go_on = |index: usize| strangers[index].receive(rest, SystemTime::now());
        assert_eq!(go_on(0), Err(Error::Overloaded));
        assert_eq!(go_on(STRANGERS - 1), Ok(()));
    }
    assert_eq!(budget.in_use(), 0);
    assert!(budget.dropped() > STRANGERS as u64);
}

#[test]
fn dripping_bytes_does_not_make_a_handshake_young_again() {
    let pki = Pki::default();
    let own = pki.server("ML-KEM-512");
    let server = serving(&own).require_client_certificate(pki.verifier());
    let flight = long_flight(&pki, &own, &server);
    let config = server.handshake_budget(HandshakeBudget::new(600 * KIB));
    let config = config.build().unwrap();
    let [mut old, mut middle, mut new] =
        [(); 3].map(|()| Connection::server(&config, ConnectionOptions::new()));
    let (most, rest) = flight.split_at(flight.len() - 100);
    feed(&mut old, most).unwrap();
    feed(&mut middle, most).unwrap();
    feed(&mut old, &rest[..1]).unwrap();
    feed(&mut new, most).unwrap();
    assert_eq!(feed(&mut old, &rest[1..]), Err(Error::Overloaded));
    assert_eq!(feed(&mut middle, rest), Ok(()));
}
