//! Deadlines, the cap on connections, and running out of descriptors.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use kemtls_tests::process::{Running, Scratch};
use rustix::process::{Resource, Rlimit, getrlimit, prlimit};

use crate::support::*;

#[test]
fn a_silent_client_is_dropped_while_others_connect() {
    let scratch = Scratch::with_pki();
    let server = End::server(
        &scratch,
        echo_server(),
        &format!("{ANONYMOUS} --handshake-timeout 3"),
    );
    let client = End::client(&scratch, &server.address, ROOTS);
    let silent: Vec<_> = (0..100).map(|_| server.connect()).collect();
    visit(&client).unwrap();
    silent.iter().for_each(assert_reset);
    server.wait_for_metric(
        "failures_total",
        r#"stage="handshake",cause="timeout""#,
        100,
    );
}

#[test]
fn a_target_that_is_down_or_stuck_resets_the_application() {
    let pair = Pair::start("--connect-timeout 0.3", "");
    let address = pair.target.local_addr().unwrap();
    // With its queue full, a listener ignores further connections.
    rustix::net::listen(&pair.target, 0).unwrap();
    let _queued = TcpStream::connect(address).unwrap();
    assert_turned_away(&pair.client);
    pair.server
        .wait_for_metric("failures_total", r#"stage="connect",cause="timeout""#, 1);

    // Bound but not listening, so that no other test takes the port.
    let scratch = Scratch::with_pki();
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = closed.local_addr().unwrap();
    let client = End::client(&scratch, address, ROOTS);
    assert_turned_away(&client);
    client.wait_for_metric("failures_total", r#"stage="connect",cause="refused""#, 1);
    client
        .process
        .line_after(&format!("{address}: Connection refused"));
}

#[test]
fn past_the_cap_a_connection_waits_its_turn() {
    let scratch = Scratch::with_pki();
    let server = End::server(&scratch, echo_server(), ANONYMOUS);
    let client = End::client(
        &scratch,
        &server.address,
        &format!("{ROOTS} --max-connections 2"),
    );
    let mut open = vec![client.connect(), client.connect()];
    open.iter_mut().for_each(|socket| ping(socket).unwrap());
    let mut third = client.connect();
    third.write_all(b"third").unwrap();
    third
        .set_read_timeout(Some(Duration::from_millis(500)))
        .unwrap();
    assert_eq!(
        third.read(&mut [0]).unwrap_err().kind(),
        ErrorKind::WouldBlock
    );
    assert_eq!(client.metric("connections_total", ""), 2);
    open.pop();
    third.set_read_timeout(Some(PATIENCE)).unwrap();
    expect(&third, "third");
}

#[test]
fn a_low_limit_on_descriptors_lowers_the_cap() {
    let scratch = Scratch::with_pki();
    let server = End::server(&scratch, echo_server(), ANONYMOUS);
    let flags = format!("--listen 0 --status 0 --target {} {ROOTS}", server.address);
    let command = with_descriptors(&scratch, 48, &format!("kemtls tunnel client {flags}"));
    let client = End::of(Running::spawn(command));
    assert_eq!(client.metric("connections_limit", ""), 8);
    let crowd: Vec<_> = (0..60).map(|_| client.connect()).collect();
    client.wait_for_metric("connections_open", "", 8);
    assert!(client.reload());
    crowd
        .into_iter()
        .for_each(|mut socket| ping(&mut socket).unwrap());
    assert_eq!(client.metric("failures_total", ""), 0);
}

#[test]
fn running_out_of_descriptors_is_survived() {
    let scratch = Scratch::with_pki();
    let server = End::server(&scratch, echo_server(), ANONYMOUS);
    let client = End::client(&scratch, &server.address, ROOTS);
    let mut established = client.connect();
    ping(&mut established).unwrap();
    let limit = Rlimit {
        current: Some(32),
        ..getrlimit(Resource::Nofile)
    };
    prlimit(Some(server.pid()), Resource::Nofile, limit).unwrap();

    let crowd: Vec<_> = (0..60).map(|_| server.connect()).collect();
    server.process.line_after("cannot accept a connection");
    ping(&mut established).unwrap();
    drop(crowd);
    server.wait_for_metric("probes_total", "", 60);
    visit(&client).unwrap();
}
