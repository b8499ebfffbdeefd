//! SIGHUP and SIGTERM.

use std::fs;
use std::io::{self, Write};
use std::net::TcpStream;
use std::time::SystemTime;

use kem_certs::Purpose;
use kemtls_tests::pki::{DAY, Pki};
use kemtls_tests::process::{Scratch, wait_for};
use rustix::process::Signal;

use crate::support::*;

const RENEW: &str = "ca-tool issue --dir ca --out server --force localhost 127.0.0.1";

#[test]
fn a_reload_takes_the_new_key_and_keeps_connections_and_tickets() {
    let scratch = Scratch::with_pki();
    let server = End::server(&scratch, echo_server(), ANONYMOUS);
    let pinned = End::client(&scratch, &server.address, "--pin server.pub");
    let hinted = End::client(
        &scratch,
        &server.address,
        &format!("{ROOTS} --server-key server.pub"),
    );
    let resuming = End::client(&scratch, &server.address, ROOTS);
    let mut open = pinned.connect();
    ping(&mut open).unwrap();
    visit(&resuming).unwrap();

    scratch.ok(RENEW);
    assert!(server.reload());
    assert_turned_away(&pinned);
    visit(&hinted).unwrap();
    visit(&hinted).unwrap();
    assert_eq!(
        ["kemtls", "resumed"].map(|mode| hinted.handshakes(mode)),
        [1, 1]
    );
    hinted.process.line_after("has moved on");
    assert_eq!(hinted.process.stderr().matches("has moved on").count(), 1);
    visit(&resuming).unwrap();
    assert_eq!(resuming.handshakes("resumed"), 1);

    assert!(pinned.reload());
    visit(&pinned).unwrap();
    ping(&mut open).unwrap();
}

#[test]
fn a_replaced_key_serves_pdk_for_its_grace() {
    let scratch = Scratch::with_pki();
    for keys in [SERVER, "--pdk-key server.key"] {
        let start = |grace| {
            let flags = format!("{keys} --allow-anonymous --old-key-grace {grace}");
            let server = End::server(&scratch, echo_server(), &flags);
            (
                End::client(&scratch, &server.address, "--pin server.pub"),
                server,
            )
        };
        let (long, short) = (start("3600"), start("0.5"));
        // A second reload neither ends the grace nor starts it again.
        for _ in 0..2 {
            scratch.ok(RENEW);
            assert!(long.1.reload() && short.1.reload());
        }
        wait_for("the grace to end", || visit(&short.0).err());
        visit(&long.0).unwrap();
        assert_eq!(long.0.handshakes("kemtls-pdk"), 1);
    }
}

#[test]
fn a_bad_set_leaves_all_of_the_old_one_in_force() {
    let scratch = Scratch::with_pki();
    scratch.ok("ca-tool crl --dir ca --out ca.crl");
    let server = End::server(&scratch, echo_server(), &format!("{MUTUAL} --crl ca.crl"));
    let client = End::client(
        &scratch,
        &server.address,
        &format!("--pin server.pub {CLIENT}"),
    );
    let refused = |words| {
        assert!(!server.reload());
        server.process.line_after(words);
        visit(&client).unwrap();
    };
    let old_key = scratch.read("server.key");

    scratch.ok(RENEW);
    scratch.write("ca.crl", "half a file");
    refused("the old set stays in force error=ca.crl");
    scratch.ok("ca-tool crl --dir ca --out new.crl");
    fs::rename(scratch.path("new.crl"), scratch.path("ca.crl")).unwrap();
    scratch.write("server.key", old_key);
    refused("server.key");
    let expired = Pki::default().leaf(
        "ML-KEM-768",
        Purpose::Server,
        "localhost",
        SystemTime::now() - DAY,
    );
    scratch.write("server.pem", &expired.chain()[0]);
    scratch.write("server.key", expired.key().pkcs8());
    refused("error=server.pem: ");
}

#[test]
fn a_reload_takes_new_crls_and_roots() {
    let scratch = Scratch::with_pki();
    scratch.ok("ca-tool crl --dir ca --out ca.crl");
    scratch.write("clients.pem", scratch.read("ca/root.pem"));
    let flags = format!("{SERVER} --client-ca clients.pem --crl ca.crl");
    let server = End::server(&scratch, echo_server(), &flags);
    assert!(server.metric("crl_expiry_timestamp_seconds", "ca.crl") > 0);
    let client = End::client(&scratch, &server.address, &format!("{ROOTS} {CLIENT}"));
    visit(&client).unwrap();

    scratch.ok("ca-tool revoke --dir ca client.pem");
    scratch.ok("ca-tool crl --dir ca --out ca.crl");
    assert!(server.reload());
    assert_turned_away(&client);
    server.wait_for_metric("failures_total", "certificate_revoked", 1);

    scratch.ok("ca-tool init --dir other");
    scratch.ok("ca-tool issue --dir other --out client --force --profile client client.example");
    scratch.ok("ca-tool crl --dir other --out ca.crl --force");
    scratch.write("clients.pem", scratch.read("other/root.pem"));
    assert!(server.reload() && client.reload());
    visit(&client).unwrap();
}

#[test]
fn sigterm_lets_open_connections_finish() {
    let pair = Pair::start("--drain-timeout 3600", "");
    let (application, mut service) = pair.link();
    pair.server.signal(Signal::TERM);
    pair.server.process.line_after("draining");
    assert!(pair.server.status("/healthz").starts_with("HTTP/1.0 503"));
    TcpStream::connect(&pair.server.address).unwrap_err();
    service.write_all(b"the rest").unwrap();
    drop(service);
    assert_eq!(io::read_to_string(application).unwrap(), "the rest");
    pair.server.process.finish().succeeded();
}

#[test]
fn the_drain_timeout_or_a_second_signal_cuts_what_is_left() {
    for (flags, signals) in [("--drain-timeout 0.2", 1), ("--drain-timeout 3600", 2)] {
        let pair = Pair::start(flags, "");
        let (mut application, service) = pair.link();
        application.write_all(b"half").unwrap();
        expect(&service, "half");
        for _ in 0..signals {
            pair.server.signal(Signal::TERM);
            pair.server.process.line_after("draining");
        }
        assert_reset(&application);
        assert_reset(&service);
        pair.server.process.line_after("cutting");
        pair.server.process.finish().succeeded();
    }
}
