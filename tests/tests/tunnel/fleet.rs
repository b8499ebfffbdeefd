//! Several servers: shared ticket keys, and the PROXY protocol.

use std::fs::{self, Permissions};
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Ipv6Addr, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use kem_certs::{Verifier, files};
use kemtls_blocking::Stream;
use kemtls_core::ClientConfig;
use kemtls_tests::process::Scratch;

use crate::support::*;

const SIGNATURE: &[u8] = b"\r\n\r\n\0\r\nQUIT\n";
/// Version 2 PROXY, TCP over IPv4, 12 bytes: from 127.0.0.9:4097 to 127.0.0.8:443.
const TCP4: &[u8] = b"\x21\x11\x00\x0c\x7f\x00\x00\x09\x7f\x00\x00\x08\x10\x01\x01\xbb";
const LOCAL: &[u8] = b"\x20\x00\x00\x00";

fn mode_of_next_handshake(scratch: &Scratch, address: &str) -> String {
    let _ = fs::remove_file(scratch.path("report"));
    scratch.ok(&format!(
        "kemtls client {address} {ROOTS} --session session --report report"
    ));
    scratch.report("report", 0)["mode"]
        .as_str()
        .unwrap()
        .to_owned()
}

#[test]
fn servers_one_rotation_apart_honour_each_others_tickets() {
    let scratch = Scratch::with_pki();
    scratch.ok("kemtls ticket-keys create tickets");
    let flags = "--ticket-keys tickets";
    let tunnel = End::server(&scratch, echo_server(), &format!("{ANONYMOUS} {flags}"));
    let (_plain, plain) = scratch.listen(&format!("kemtls server --listen 0 {SERVER} {flags}"));
    let mode = |address| mode_of_next_handshake(&scratch, address);
    assert_eq!([mode(&plain), mode(&tunnel.address)], ["kemtls", "resumed"]);

    scratch.ok("kemtls ticket-keys rotate tickets");
    assert!(tunnel.reload());
    assert_eq!(
        [mode(&tunnel.address), mode(&plain), mode(&tunnel.address)],
        ["resumed"; 3]
    );

    scratch.ok("kemtls ticket-keys create tickets --force");
    assert!(tunnel.reload());
    assert_eq!(mode(&tunnel.address), "kemtls");
}

#[test]
fn the_ticket_key_file_is_private_and_never_lost() {
    let scratch = Scratch::with_pki();
    let mode = || {
        fs::metadata(scratch.path("tickets"))
            .unwrap()
            .permissions()
            .mode()
            & 0o777
    };
    scratch
        .run("kemtls ticket-keys rotate tickets", "")
        .failed(1, &["tickets"]);
    scratch.ok("kemtls ticket-keys create tickets");
    assert_eq!(mode(), 0o600);
    let before = scratch.read("tickets");
    scratch
        .run("kemtls ticket-keys create tickets", "")
        .failed(1, &["rotate", "--force"]);
    assert_eq!(scratch.read("tickets"), before);

    fs::set_permissions(scratch.path("tickets"), Permissions::from_mode(0o640)).unwrap();
    std::os::unix::fs::symlink("tickets", scratch.path("link")).unwrap();
    scratch.ok("kemtls ticket-keys rotate link");
    assert!(scratch.read("tickets").contains("previous"));
    assert_eq!(mode(), 0o640);

    let key = scratch.read("server.key");
    for line in [
        "kemtls ticket-keys rotate server.key".to_owned(),
        format!("kemtls server --listen 0 {SERVER} --ticket-keys server.key"),
    ] {
        scratch
            .run(&line, "")
            .failed(1, &["server.key", "no ticket key file"]);
    }
    scratch
        .run("kemtls ticket-keys create server.key --force", "")
        .failed(1, &["remove it"]);
    assert_eq!(scratch.read("server.key"), key);
}

/// Sends `header` a byte at a time, and then runs a handshake.
fn connect_after(
    scratch: &Scratch,
    address: &str,
    header: &[&[u8]],
) -> io::Result<Stream<TcpStream>> {
    let roots =
        Verifier::builder().roots(files::certificates(scratch.path("ca/root.pem")).unwrap());
    let config = ClientConfig::builder().verifier(roots.build().unwrap());
    let mut socket = connect(address);
    for byte in header.concat() {
        socket.write_all(&[byte])?;
        std::thread::sleep(Duration::from_millis(1));
    }
    kemtls_blocking::connect(
        &config.build().unwrap(),
        "localhost".try_into().unwrap(),
        socket,
        PATIENCE,
    )
}

#[test]
fn a_listed_balancer_names_the_client_to_the_log_and_the_target() {
    let (scratch, (target, address)) = (Scratch::with_pki(), listener());
    let flags = format!("{ANONYMOUS} --accept-proxy 127.0.0.0/30 --send-proxy");
    let server = End::server(&scratch, address, &flags);
    let mut stream = connect_after(&scratch, &server.address, &[SIGNATURE, TCP4]).unwrap();
    stream.write_all(b"data").unwrap();
    let (mut service, mut header) = (accept(&target), [0; 28]);
    service.read_exact(&mut header).unwrap();
    assert_eq!(header[..], [SIGNATURE, TCP4].concat());
    expect(service, "data");
    server.process.line_after("peer=127.0.0.9:4097");

    let one = Ipv6Addr::LOCALHOST.octets();
    let tcp6_with_padding: [&[u8]; 5] = [
        SIGNATURE,
        b"\x21\x21\x00\x28",
        &one,
        &one,
        b"\x10\x02\x01\xbb\x04\x00\x01\x00",
    ];
    connect_after(&scratch, &server.address, &tcp6_with_padding).unwrap();
    server.process.line_after("peer=[::1]:4098");
    let own = connect_after(&scratch, &server.address, &[SIGNATURE, LOCAL]).unwrap();
    server
        .process
        .line_after(&format!("peer={}", own.get_ref().local_addr().unwrap()));

    let line = format!("kemtls server --listen 0 {SERVER} --accept-proxy 127.0.0.1");
    let (plain, address) = scratch.listen(&line);
    ping(&mut connect_after(&scratch, &address, &[SIGNATURE, TCP4]).unwrap()).unwrap();
    plain.line_after("127.0.0.9:4097: kemtls");
}

#[test]
fn a_header_from_anyone_else_is_refused() {
    let scratch = Scratch::with_pki();
    for flags in ["", "--accept-proxy 127.0.0.2"] {
        let server = End::server(&scratch, echo_server(), &format!("{ANONYMOUS} {flags}"));
        connect_after(&scratch, &server.address, &[SIGNATURE, TCP4]).unwrap_err();
        ping(&mut connect_after(&scratch, &server.address, &[]).unwrap()).unwrap();
        assert!(!server.process.stderr().contains("127.0.0.9"));
    }
}

#[test]
fn a_missing_or_bad_header_from_a_balancer_is_refused() {
    let (scratch, (target, address)) = (Scratch::with_pki(), listener());
    let flags = format!("{ANONYMOUS} --accept-proxy 127.0.0.1 --handshake-timeout 2");
    let server = End::server(&scratch, address, &flags);
    let silent = server.connect();
    let cases: [(&[&[u8]], &str); 5] = [
        (&[], "send-proxy-v2"),
        (&[b"PROXY UNKNOWN\r\n"], "send-proxy-v2"),
        (&[SIGNATURE, b"\x21\x11\xff\xff"], "the limit is"),
        (&[SIGNATURE, b"\x21\x11\x00\x02.."], "malformed"),
        (&[SIGNATURE, b"\x31\x00\x00\x00"], "malformed"),
    ];
    for (header, words) in cases {
        connect_after(&scratch, &server.address, header).unwrap_err();
        server.process.line_after(words);
    }
    assert_reset(&silent);
    server.wait_for_metric("failures_total", r#"stage="proxy""#, 6);
    assert_nobody_came(&target);
}

#[test]
fn only_a_client_that_says_nothing_is_a_probe() {
    let scratch = Scratch::with_pki();
    let flags = format!("{ANONYMOUS} --accept-proxy 127.0.0.1");
    let server = End::server(&scratch, echo_server(), &flags);
    let half_a_hello = b"\x16\x03\x01\x06\x00\x01\x00\x05\xfc";
    let words: [&[&[u8]]; 4] = [
        &[],
        &[SIGNATURE, LOCAL],
        &[SIGNATURE],
        &[SIGNATURE, TCP4, half_a_hello],
    ];
    for said in words {
        server.connect().write_all(&said.concat()).unwrap();
    }
    server.wait_for_metric("connections_total", "", 4);
    server.wait_for_metric("connections_open", "", 0);
    assert_eq!(server.metric("probes_total", ""), 2);
    for stage in ["proxy", "handshake"] {
        assert_eq!(server.metric("failures_total", stage), 1);
    }
}

#[test]
fn a_local_header_is_taken_whatever_else_it_says() {
    let scratch = Scratch::with_pki();
    let flags = format!("{ANONYMOUS} --accept-proxy ::ffff:127.0.0.0/126");
    let server = End::server(&scratch, echo_server(), &flags);
    let locals: [&[u8]; 3] = [
        b"\x20\xff\x00\x00",
        b"\x20\x11\x00\x00",
        b"\x20\x21\x00\x02..",
    ];
    for local in locals {
        ping(&mut connect_after(&scratch, &server.address, &[SIGNATURE, local]).unwrap()).unwrap();
    }
}

#[test]
fn an_ipv4_client_stays_ipv4() {
    let (scratch, (target, address)) = (Scratch::with_pki(), listener());
    let flags = format!("{ANONYMOUS} --send-proxy --listen [::ffff:127.0.0.1]:0");
    let passed_on = |flags: &str, header: &[&[u8]], len| {
        let server = End::server(&scratch, address, flags);
        let _stream = connect_after(&scratch, &server.address, header).unwrap();
        let mut header = vec![0; SIGNATURE.len() + len];
        accept(&target).read_exact(&mut header).unwrap();
        header.split_off(SIGNATURE.len())
    };
    let own = passed_on(&flags, &[], 12);
    assert_eq!(own, [0x21, 0x11, 0, 12, 127, 0, 0, 1, 127, 0, 0, 1]);

    let flags = format!("{flags} --accept-proxy 127.0.0.1");
    let mapped = |host| Ipv4Addr::new(127, 0, 0, host).to_ipv6_mapped().octets();
    let tcp6 = |to: [u8; 16]| [b"\x21\x21\x00\x24", &mapped(9)[..], &to, &TCP4[12..]].concat();
    assert_eq!(passed_on(&flags, &[SIGNATURE, &tcp6(mapped(8))], 16), TCP4);
    let mixed = tcp6(Ipv6Addr::LOCALHOST.octets());
    assert_eq!(passed_on(&flags, &[SIGNATURE, &mixed], 40), mixed);
}
