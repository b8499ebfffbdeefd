//! What there is to go on when a connection fails.

use std::fmt::Write as _;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Mutex;
use std::thread;

use kem_certs::{CertificateInfo, files};
use kemtls_tests::process::{Scratch, wait_for};
use serde_json::Value;

use crate::support::*;

/// The event in this place among those whose message starts so.
fn event(end: &End, message: &str, index: usize) -> Value {
    wait_for(message, || {
        let log = end.process.stderr();
        let events = log
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let mut events =
            events.filter(|event| event["message"].as_str().unwrap().starts_with(message));
        events.nth(index)
    })
}

#[test]
fn the_chain_is_saved_whether_it_is_accepted_or_refused() {
    let scratch = Scratch::with_pki();
    scratch.ok("ca-tool init --dir other");
    let server = End::server(&scratch, echo_server(), ANONYMOUS);
    let run = |flags: &str| scratch.run(&format!("kemtls client {} {flags}", server.address), "");
    let chain = |name| files::certificates(scratch.path(name)).unwrap();
    run(&format!("{ROOTS} --save-chain good.pem")).succeeded();
    run("--cacert other/root.pem --save-chain refused.pem").failed(1, &["not valid"]);
    assert!(
        chain("good.pem") == chain("server.pem") && chain("refused.pem") == chain("server.pem")
    );
    run(&format!(
        "{ROOTS} --intermediates server.pem --save-chain short.pem"
    ))
    .succeeded();
    assert!(chain("short.pem") == chain("server.pem")[..1]);

    assert!(
        run("--pin server.pub --save-chain none.pem")
            .stderr
            .contains("no chain came")
    );
    assert!(!scratch.path("none.pem").exists());
    run(&format!("{ROOTS} --save-chain no/where")).failed(1, &["no/where"]);
    run("--cacert other/root.pem --save-chain no/where").failed(1, &["no/where", "not valid"]);
}

#[test]
fn a_failed_negotiation_says_what_was_offered_and_what_is_enabled() {
    let scratch = Scratch::with_pki();
    let enabled = "--groups X25519MLKEM768 --ciphersuites TLS_AES_128_GCM_SHA256 --alpn h2";
    let servers =
        both_servers().map(|server| scratch.listen(&format!("{server} {SERVER} {enabled}")));
    for (flag, offered, enabled) in [
        ("--groups", "MLKEM1024, X25519", "X25519MLKEM768"),
        (
            "--ciphersuites",
            "TLS_AES_256_GCM_SHA384",
            "TLS_AES_128_GCM_SHA256",
        ),
        ("--alpn", "smtp", "h2"),
        ("--auth-algs", "ML-KEM-1024", "ML-KEM-768"),
    ] {
        for (server, address) in &servers {
            let line = format!(
                "kemtls client {address} {ROOTS} {flag} {}",
                offered.replace(' ', "")
            );
            scratch
                .run(&line, "")
                .failed(1, &["enabled and offered: ", offered]);
            server.line_after(&format!("offered: {offered}; enabled: {enabled}"));
        }
    }
    let client = End::client(
        &scratch,
        &servers[0].1,
        &format!("{ROOTS} --groups MLKEM1024"),
    );
    assert_turned_away(&client);
    client
        .process
        .line_after("offered: groups MLKEM1024; cipher suites ");

    let protocols = Vec::from_iter((0..200).map(|at| format!("{at:x<200}"))).join(",");
    scratch.run(
        &format!("kemtls client {} {ROOTS} --alpn {protocols}", servers[1].1),
        "",
    );
    let line = servers[1].0.line_after("offered: 0xxx");
    assert!(
        line.contains(", ...; enabled: h2") && line.len() < 1200,
        "{line}"
    );
}

#[test]
fn the_log_names_the_leaf_on_success_and_failure_and_sums_up_at_the_close() {
    let scratch = Scratch::with_pki();
    for (ca, algorithm) in [("classical", "Ed25519"), ("unknown", "ML-DSA-44")] {
        scratch.ok(&format!("ca-tool init --dir {ca} --alg {algorithm}"));
        scratch.ok(&format!(
            "ca-tool issue --dir {ca} --out {ca} --profile client client.example"
        ));
    }
    issue_client(&scratch, "unlisted", "other.example");
    let flags = "--client-ca classical/root.pem --allow-dns client.example --log-format json";
    let server = End::server(&scratch, greeter("hello"), &format!("{MUTUAL} {flags}"));
    let pin = "--pin server.pub";
    for (who, trust, message, index, field, value) in [
        ("client", ROOTS, "connected", 0, "post_quantum_chain", true),
        (
            "classical",
            pin,
            "connected",
            1,
            "post_quantum_chain",
            false,
        ),
        (
            "unknown",
            ROOTS,
            "connection failed",
            0,
            "peer_verified",
            false,
        ),
        (
            "unknown",
            pin,
            "connection failed",
            1,
            "peer_verified",
            false,
        ),
        (
            "unlisted",
            ROOTS,
            "connection failed",
            2,
            "peer_verified",
            true,
        ),
    ] {
        let flags = format!("{trust} --servername localhost --cert {who}.pem --key {who}.key");
        scratch.run(&format!("kemtls client {} {flags}", server.address), "");
        let chain = files::chain(scratch.path(format!("{who}.pem"))).unwrap();
        let (leaf, event) = (
            CertificateInfo::of(&chain[0]).unwrap(),
            event(&server, message, index),
        );
        assert_eq!(event["peer_serial"], leaf.serial.to_string(), "{event}");
        assert_eq!(event["peer_issuer"], leaf.issuer);
        assert_eq!(event["peer_names"], leaf.names[0].to_string());
        assert_eq!(event["server_name"], "localhost");
        assert_eq!(event[field], value, "{event}");
    }
    let closed = event(&server, "closed", 0);
    assert_eq!([&closed["sent_bytes"], &closed["received_bytes"]], [5, 0]);
    assert!(closed["duration_seconds"].is_number());
}

/// Carries one connection, and writes down its bytes as `text2pcap -D` reads them.
fn record(client: &TcpStream, server: &TcpStream) -> String {
    let dump = Mutex::new(String::new());
    let carry = |direction: char, mut from: &TcpStream, mut to: &TcpStream| {
        let mut segment = [0; 1400];
        while let Ok(len @ 1..) = from.read(&mut segment) {
            let mut dump = dump.lock().unwrap();
            write!(dump, "{direction} 000000").unwrap();
            segment[..len]
                .iter()
                .for_each(|byte| write!(dump, " {byte:02x}").unwrap());
            dump.push('\n');
            to.write_all(&segment[..len]).unwrap();
        }
        let _ = to.shutdown(Shutdown::Write);
    };
    thread::scope(|scope| {
        scope.spawn(|| carry('I', client, server));
        carry('O', server, client);
    });
    dump.into_inner().unwrap()
}

#[test]
#[ignore = "needs tshark"]
fn stock_tshark_decrypts_a_full_kemtls_connection() {
    let (scratch, (tap, address)) = (Scratch::with_pki(), listener());
    let server = End::server(
        &scratch,
        echo_server(),
        &format!("{MUTUAL} --keylogfile standard"),
    );
    let flags = "--keylogfile wireshark --keylog-format wireshark";
    let mut client = scratch.spawn(&format!("kemtls client {address} {ROOTS} {CLIENT} {flags}"));
    client.send("the secret word");
    let dump = thread::scope(|scope| {
        let dump = scope.spawn(|| record(&accept(&tap), &server.connect()));
        assert_eq!(client.finish().succeeded(), "the secret word");
        dump.join().unwrap()
    });
    assert_eq!(server.handshakes("kemtls"), 1);
    wait_for("the last secret", || {
        scratch.read("standard").contains("EXPORTER").then_some(())
    });
    scratch.write("dump", dump);
    scratch.ok("text2pcap -q -D -T 50000,4433 -4 127.0.0.2,127.0.0.1 dump capture");
    for (keys, times) in [("wireshark", 2), ("standard", 0)] {
        let options = format!("-n -r capture -d tcp.port==4433,tls -o tls.keylog_file:{keys}");
        let shown = scratch.ok(&format!("tshark {options} -q -z follow,tls,ascii,0"));
        assert_eq!(shown.matches("the secret word").count(), times, "{shown}");
    }
}
