//! What a listening address takes.

use std::net::TcpListener;

use kemtls_tests::process::Scratch;

use crate::support::*;

#[test]
#[ignore = "needs IPv6 on the loopback interface"]
fn localhost_is_both_loopback_addresses() {
    let scratch = Scratch::with_pki();
    for server in both_servers() {
        let line = format!("{server} {SERVER}").replace("--listen 0", "--listen localhost:0");
        let (_server, address) = scratch.listen(&line);
        for address in [address.replace("127.0.0.1", "[::1]"), address] {
            assert!(
                is_served(&scratch, &address, "--pin server.pub"),
                "{address}"
            );
        }
    }
}

#[test]
#[ignore = "needs IPv6 on the loopback interface"]
fn localhost_makes_do_with_ipv4_if_another_program_has_the_port_on_ipv6() {
    let scratch = Scratch::with_pki();
    // Bound but not listening, so that the server can have the port and no other test can.
    let (other, reserved) = loop {
        let other = TcpListener::bind("[::1]:0").unwrap();
        let reserved = tokio::net::TcpSocket::new_v4().unwrap();
        reserved.set_reuseaddr(true).unwrap();
        let address = ([127, 0, 0, 1], other.local_addr().unwrap().port());
        if reserved.bind(address.into()).is_ok() {
            break (other, reserved);
        }
    };
    let port = reserved.local_addr().unwrap().port();
    let (server, address) =
        scratch.listen(&format!("kemtls server --listen localhost:{port} {SERVER}"));
    server.line_after(&format!(
        "another program has {}",
        other.local_addr().unwrap()
    ));
    assert!(is_served(&scratch, &address, ROOTS));
}

#[test]
fn a_tunnel_into_itself_is_wrong_usage_however_it_is_spelt() {
    let (scratch, (_taken, address)) = (Scratch::empty(), listener());
    let port = address.port();
    for (listen, target) in [
        ("localhost", "[::1]"),
        ("LOCALHOST", "127.0.0.1"),
        ("0.0.0.0", "localhost"),
        ("127.0.0.1", "[::ffff:127.0.0.1]"),
    ] {
        let ends = format!("--listen {listen}:{port} --target {target}:{port}");
        let line = format!("kemtls tunnel server {ends} {ANONYMOUS}");
        scratch.run(&line, "").failed(2, &["own address"]);
    }
}
