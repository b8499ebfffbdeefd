//! Names with several addresses, and addresses with a zone.

#![cfg(target_os = "linux")]

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::time::Duration;

use kemtls_tests::process::Scratch;

use crate::{ROOTS, SERVER, echo};

#[test]
#[ignore = "needs IPv6 on the loopback interface"]
fn an_address_that_drops_packets_does_not_hold_up_the_next() {
    let scratch = Scratch::with_pki();
    // Another test may have the IPv4 port of the same number.
    let (_server, hole) = std::iter::repeat_with(|| {
        let (server, address) = scratch.listen(&format!("kemtls server --listen [::1]:0 {SERVER}"));
        let port = address.parse::<SocketAddr>().unwrap().port();
        Some((server, TcpListener::bind(("127.0.0.1", port)).ok()?))
    })
    .take(20)
    .find_map(|pair| pair)
    .unwrap();
    // A listener whose queue is full drops every SYN.
    rustix::net::listen(&hole, 0).unwrap();
    let address = hole.local_addr().unwrap();
    let join = || TcpStream::connect_timeout(&address, Duration::from_millis(200)).ok();
    let _queue = Vec::from_iter(std::iter::from_fn(join).take(10));

    // Waiting for the first address would outlast the test's patience.
    let flags = format!("{ROOTS} --handshake-timeout 1000");
    echo(&scratch, &format!("localhost:{}", address.port()), &flags);
}

#[test]
#[ignore = "needs root, for a network namespace, and ip"]
fn a_link_local_address_is_reached_through_its_zone() {
    let scratch = Scratch::with_pki();
    scratch.ok("ca-tool issue --dir ca --out local fe80::1");
    scratch.write("index.html", "hello");
    let mut namespace = scratch.command("unshare --net sh -ec");
    let set_up = "ip link set lo up; ip address add fe80::1/64 dev lo nodad; exec \"$@\"";
    let kemtls = kemtls_tests::process::program("kemtls");
    namespace.args([set_up, "sh"]).arg(&kemtls);
    namespace.args(
        "server --listen [fe80::1%lo]:443 --www . --cert local.pem --key local.key".split(' '),
    );
    let server = kemtls_tests::process::Running::spawn(namespace);
    let printed = server.line_after("listening on ");

    let run = |line: &str| {
        let inside = format!(
            "nsenter --net --target {} {}",
            server.id(),
            kemtls.display()
        );
        scratch.run(
            &format!("{inside} {line} {ROOTS}"),
            "GET / HTTP/1.0\r\n\r\n",
        )
    };
    for line in [
        "client [fe80::1%lo]:443",
        &format!("client {printed}"),
        "get [fe80::1%lo]",
        "get https://[fe80::1%25lo]:443/",
    ] {
        assert!(run(line).succeeded().ends_with("hello"), "{line}");
    }
    run("client [fe80::1%absent]:443").failed(1, &["[fe80::1%absent]:443", "interface"]);
    run("client 127.0.0.1%lo:443").failed(2, &["IPv6"]);
}
