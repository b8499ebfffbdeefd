//! Strangers who take every place, or all the memory that they can.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::SystemTime;

use kem_certs::files;
use kemtls_core::{ClientConfig, Side, Standing};
use kemtls_tests::pair::Start;
use kemtls_tests::pki::{serving, stored};
use kemtls_tests::process::{Running, Scratch, wait_for};
use kemtls_tests::wiretap::{HANDSHAKE, Item, Wiretap};
use rustix::process::{Resource, Rlimit, getrlimit, prlimit, setrlimit};

use crate::support::*;

/// So that no place comes free by itself.
const NO_DEADLINE: &str = "--handshake-timeout 3600";

#[test]
fn one_address_that_takes_every_place_is_named_and_shuts_nobody_out() {
    let scratch = Scratch::with_pki();
    for server in both_servers() {
        let line = format!("{server} {SERVER} --max-connections 8 {NO_DEADLINE}");
        let (server, address) = scratch.listen(&line);
        let client = End::client(&scratch, &address, ROOTS);
        let mut established = client.connect();
        ping(&mut established).unwrap();
        let _crowd: Vec<_> = (0..100).map(|_| connect_from(2, &address)).collect();
        server.line_after("at its limit of 8 connections; 127.0.0.2 holds 7");
        assert!(is_served(&scratch, &address, ROOTS));
        server.line_after("dropped to make room");
        ping(&mut established).unwrap();
    }
}

#[test]
fn an_address_can_be_given_a_limit_of_its_own() {
    let scratch = Scratch::with_pki();
    for server in both_servers() {
        let line = format!("{server} {SERVER} --max-connections-per-address 2 {NO_DEADLINE}");
        let (server, address) = scratch.listen(&line);
        let crowd: Vec<_> = (0..5).map(|_| connect_from(2, &address)).collect();
        let is_open = |mut socket: &TcpStream| {
            socket.set_nonblocking(true).unwrap();
            (socket.read(&mut [0]))
                .is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock)
        };
        wait_for("three to be turned away", || {
            (crowd.iter().filter(|socket| is_open(socket)).count() == 2).then_some(())
        });
        server.line_after("has 2 connections already");
        assert!(is_served(&scratch, &address, ROOTS));
    }
}

#[test]
fn a_server_keeps_within_its_descriptors_so_that_strangers_can_be_dropped() {
    let scratch = Scratch::with_pki();
    let line = format!("kemtls server --listen 0 {SERVER} {NO_DEADLINE}");
    let server = Running::spawn(with_descriptors(&scratch, 48, &line));
    let address = server.line_after("listening on ");
    let _crowd: Vec<_> = (0..100).map(|_| connect_from(2, &address)).collect();
    assert!(is_served(&scratch, &address, ROOTS));
}

#[test]
fn idle_clients_do_not_starve_the_status_server() {
    let scratch = Scratch::with_pki();
    let flags = format!("{ANONYMOUS} --max-connections 8");
    let server = End::server(&scratch, echo_server(), &flags);
    // Waiting for each to time out would outlast our patience.
    let _idle: Vec<_> = (0..300).map(|_| connect(&server.status)).collect();
    assert!(server.status("/healthz").starts_with("HTTP/1.0 200"));
}

/// A first flight with a stored key, up to the last byte of the longest `Certificate`.
fn flight_that_stalls_in_a_certificate(scratch: &Scratch) -> Vec<u8> {
    let read = |name| {
        let [chain, key] = ["pem", "key"].map(|ending| scratch.path(format!("{name}.{ending}")));
        files::credential(chain, key).unwrap()
    };
    let (server, client) = (read("server"), read("client"));
    let client = ClientConfig::builder()
        .key_store(stored(Standing::Pin, &server))
        .credential(client);
    let mut wiretap = Wiretap::new(Start::at(SystemTime::now()), &client, &serving(&server));
    let mut flight = Vec::new();
    for item in wiretap.intercept(Side::Client) {
        let items = match item.message_type() {
            Some(11) => {
                let mut bytes = Item::message(item.stage, 11, &vec![0; 256 << 10]).bytes;
                bytes.pop();
                let record = |piece| Item::record(item.stage, HANDSHAKE, piece);
                bytes.chunks(1 << 14).map(record).collect()
            }
            _ => vec![item],
        };
        for item in items {
            flight.extend(wiretap.seal(Side::Client, &item, 0).unwrap());
        }
    }
    assert!(flight.len() > 256 << 10);
    flight
}

#[test]
#[ignore = "needs a hard limit of 20,000 file descriptors"]
fn ten_thousand_stalled_handshakes_fit_512_mib_while_a_client_is_served() {
    const MEMORY: u64 = 512 << 20;
    let limit = getrlimit(Resource::Nofile);
    let current = limit.maximum.or(Some(20_000));
    setrlimit(Resource::Nofile, Rlimit { current, ..limit }).unwrap();
    let scratch = Scratch::with_pki();
    let flight = flight_that_stalls_in_a_certificate(&scratch);
    let [plain, tunnel] = both_servers();
    for (server, sent) in [
        (&tunnel, &flight[..1000]),
        (&tunnel, &flight),
        (&plain, &flight),
    ] {
        let line = format!("{server} {MUTUAL} --client-optional {NO_DEADLINE}");
        let (server, address) = scratch.listen(&line);
        let (current, maximum) = (Some(MEMORY), Some(MEMORY));
        prlimit(
            Some(pid(&server)),
            Resource::Data,
            Rlimit { current, maximum },
        )
        .unwrap();
        let crowd: Vec<_> = (0..10_000)
            .map(|index| {
                // Otherwise some would lose their memory, and be cut, before they have stalled.
                if index % 50 == 0 {
                    be_refused(&address);
                }
                let mut socket = connect_from(2, &address);
                let _ = socket.write_all(sent);
                socket
            })
            .collect();
        assert!(is_served(&scratch, &address, &format!("{ROOTS} {CLIENT}")));

        let process = format!("/proc/{}", server.id());
        let held = fs::read_dir(format!("{process}/fd")).unwrap().count();
        let status = fs::read_to_string(format!("{process}/status")).unwrap();
        let peak = status
            .split_once("VmHWM:")
            .unwrap()
            .1
            .split_whitespace()
            .next();
        let peak = peak.unwrap().parse::<u64>().unwrap() << 10;
        println!("{line}: {held} descriptors, at most {} MiB", peak >> 20);
        assert!(held > 9000 && peak < MEMORY);
        crowd.into_iter().for_each(reset);
    }
}
