//! How data, closes and cuts cross a pair.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use kemtls_tests::process::wait_for;
use rustix::process::Signal;

use crate::support::*;

#[test]
fn the_service_can_speak_first_and_either_side_can_half_close() {
    let pair = Pair::start("", "");
    for service_first in [true, false] {
        let (application, service) = pair.link();
        let (mut first, mut second) = match service_first {
            true => (service, application),
            false => (application, service),
        };
        first.write_all(b"first").unwrap();
        first.shutdown(Shutdown::Write).unwrap();
        assert_eq!(io::read_to_string(&second).unwrap(), "first");
        second.write_all(b"second").unwrap();
        drop(second);
        assert_eq!(io::read_to_string(&first).unwrap(), "second");
    }
    for end in [&pair.server, &pair.client] {
        end.wait_for_metric("connections_open", "", 0);
        assert_eq!(end.metric("failures_total", ""), 0);
    }
}

#[test]
fn both_directions_carry_bulk_at_once() {
    let (pair, data) = (Pair::start("", ""), pattern(8 << 20));
    let (application, service) = pair.link();
    thread::scope(|scope| {
        for mut socket in [&application, &service] {
            let data = &data;
            scope.spawn(move || {
                socket.write_all(data).unwrap();
                socket.shutdown(Shutdown::Write).unwrap();
            });
            scope.spawn(move || {
                let mut received = Vec::new();
                socket.read_to_end(&mut received).unwrap();
                assert!(received == *data);
            });
        }
    });
}

/// Writes until the path is full, and returns how much it took.
fn fill(mut socket: &TcpStream, chunk: &[u8]) -> usize {
    // Far more than the kernel's buffers on three hops.
    const LIMIT: usize = 256 << 20;
    socket
        .set_write_timeout(Some(Duration::from_secs(2)))
        .unwrap();
    let mut sent = 0;
    while sent < LIMIT {
        match socket.write(&chunk[sent % chunk.len()..]) {
            Ok(len) => sent += len,
            Err(error) if error.kind() == ErrorKind::WouldBlock => return sent,
            Err(error) => panic!("{error}"),
        }
    }
    panic!("the tunnel buffers without limit");
}

#[test]
fn a_reader_that_pauses_holds_back_the_writer_and_loses_nothing() {
    // The pause is longer than the close timeout, but the writer is not the silent one.
    let pair = Pair::start("--close-timeout 1.5", "--close-timeout 1.5");
    let chunk = pattern(100_003);
    let (mut application, service) = pair.link();
    application.shutdown(Shutdown::Write).unwrap();
    let sent = fill(&service, &chunk);
    drop(service);
    let mut received = Vec::new();
    application.read_to_end(&mut received).unwrap();
    assert_eq!(received.len(), sent);
    assert!(
        received
            .chunks(chunk.len())
            .all(|piece| chunk.starts_with(piece))
    );
}

#[test]
fn after_a_half_close_a_long_reply_arrives_and_a_silent_peer_is_dropped() {
    let pair = Pair::start("--close-timeout 2", "--close-timeout 2");
    let (silent_application, _silent_service) = pair.link();
    let (application, mut service) = pair.link();
    silent_application.shutdown(Shutdown::Write).unwrap();
    application.shutdown(Shutdown::Write).unwrap();
    for _ in 0..50 {
        service.write_all(b".").unwrap();
        sleep(Duration::from_millis(100));
    }
    drop(service);
    assert_eq!(io::read_to_string(application).unwrap(), ".".repeat(50));
    assert_reset(&silent_application);
}

#[test]
fn a_reader_that_is_slow_behind_the_kernels_buffers_is_not_silent() {
    let pair = Pair::start("--close-timeout 2", "--close-timeout 2 --idle-timeout 2");
    let data = pattern(3 << 20);
    let (mut application, mut service) = pair.link();
    thread::scope(|scope| {
        scope.spawn(|| {
            let started = Instant::now();
            // 32 KiB in 50 ms. A delay is made up for, so a busy machine does not slow it.
            for (index, expected) in data.chunks(32 << 10).enumerate() {
                sleep((Duration::from_millis(50) * index as u32).saturating_sub(started.elapsed()));
                let mut piece = vec![0; expected.len()];
                service.read_exact(&mut piece).unwrap();
                assert!(piece == expected);
            }
            service.write_all(b"stored").unwrap();
        });
        application.write_all(&data).unwrap();
        application.shutdown(Shutdown::Write).unwrap();
        expect(&application, "stored");
    });
}

#[test]
fn a_cut_behind_data_that_nobody_reads_frees_both_ends() {
    let pair = Pair::start("--close-timeout 0.2", "--close-timeout 0.2");
    let (upload, download) = (pair.link(), pair.link());
    let chunk = pattern(65_536);
    thread::scope(|scope| {
        scope.spawn(|| fill(&upload.0, &chunk));
        fill(&download.1, &chunk);
    });
    let ends = [&pair.server, &pair.client];
    assert_eq!(ends.map(|end| end.metric("connections_open", "")), [2, 2]);
    reset(upload.0);
    reset(download.1);
    for end in ends {
        end.wait_for_metric("connections_open", "", 0);
        assert_eq!(end.metric("failures_total", r#"cause="cut""#), 2);
    }
}

#[test]
fn an_idle_connection_is_cut_and_a_busy_one_is_not() {
    let pair = Pair::start("--idle-timeout 2", "--idle-timeout 0");
    let (idle_application, idle_service) = pair.link();
    let (mut application, service) = pair.link();
    for _ in 0..40 {
        application.write_all(b".").unwrap();
        expect(&service, ".");
        sleep(Duration::from_millis(100));
    }
    assert_reset(&idle_application);
    assert_reset(&idle_service);
    pair.server.process.line_after("--idle-timeout");
}

#[test]
fn a_cut_arrives_as_a_reset_after_the_data_before_it() {
    let pair = Pair::start("", "");
    for service_cuts in [true, false] {
        let (application, service) = pair.link();
        let (mut cutter, other) = match service_cuts {
            true => (service, application),
            false => (application, service),
        };
        cutter.write_all(b"half").unwrap();
        reset(cutter);
        expect(&other, "half");
        assert_reset(&other);
    }
}

#[test]
fn a_target_that_resets_before_the_tunnel_sees_it_connect_is_still_heard() {
    for flags in ["", "--send-proxy"] {
        let pair = Pair::start(&format!("--connect-timeout 60 {flags}"), "");
        let address = pair.target.local_addr().unwrap();
        // With its queue full, a listener ignores a connection until the kernel tries again.
        rustix::net::listen(&pair.target, 0).unwrap();
        let _queued = TcpStream::connect(address).unwrap();
        let application = pair.client.connect();
        let syn_sent = format!(":{:04X} 02 ", address.port());
        wait_for("the tunnel to begin connecting", || {
            let sockets = std::fs::read_to_string("/proc/net/tcp").unwrap();
            sockets.contains(&syn_sent).then_some(())
        });
        pair.server.while_stopped(|| {
            drop(accept(&pair.target));
            let mut service = accept(&pair.target);
            service.write_all(b"too busy").unwrap();
            reset(service);
        });
        expect(&application, "too busy");
        assert_reset(&application);
    }
}

#[test]
fn a_cut_that_a_write_finds_is_no_clean_end_either() {
    let pair = Pair::start("", "");
    let (mut application, mut service) = pair.link();
    fill(&application, &pattern(65_536));
    service.write_all(b"too large").unwrap();
    reset(service);
    expect(&mut application, "too large");
    assert_reset(&application);
}

#[test]
fn a_killed_end_resets_both_sides() {
    for kill_server in [true, false] {
        let pair = Pair::start("", "");
        let (mut application, service) = pair.link();
        application.write_all(b"half").unwrap();
        expect(&service, "half");
        if kill_server {
            &pair.server
        } else {
            &pair.client
        }
        .signal(Signal::KILL);
        assert_reset(&application);
        assert_reset(&service);
    }
}
