//! A busy machine can only make a link slower, so these tests hold times against lower bounds.

use serde_json::Value;

use crate::{assert_fails, bench, json_rows, number, rows_of, run, run_with, succeeded};

const SMALL: &str = "--group MLKEM512 --ca ECDSA-P256";

/// The request, authentication and the response take at least these round trips, TCP's included.
fn assert_round_trips(row: &Value, trips: [f64; 3]) {
    assert_eq!(row["failures"], 0);
    for (figure, trips) in ["request", "authenticated", "response"]
        .into_iter()
        .zip(trips)
    {
        let median = number(&row[format!("{figure}_ms_p50")]);
        assert!(median >= trips * number(&row["rtt_ms"]), "{figure}: {row}");
        assert!(number(&row[format!("{figure}_ms_p95")]) >= median);
    }
}

fn each_mode_takes_its_round_trips(link: &str) {
    let flags = format!("--link {link} --rtt 40 --samples 3 {SMALL} --mutual");
    let rows = rows_of(&format!("network --mode kemtls,kemtls-pdk {flags}"));
    assert!(
        rows.iter()
            .all(|row| row["link"] == link && row["samples"] == 3)
    );
    assert_round_trips(&rows[0], [3.0, 4.0, 4.0]);
    assert_round_trips(&rows[1], [2.0, 2.0, 3.0]);
}

/// The round trip is so long that no delay of a busy machine adds up to another.
fn each_variation_takes_its_round_trips(link: &str) {
    let file = br#"
        defaults = { group = "MLKEM512", ca = "ECDSA-P256", rtt = 1000 }
        scenario = [
            { label = "0-RTT", early-data = true },
            { label = "retry", retry = true },
            { label = "stale", stale-key = true },
            { label = "signed greeting", group = "X25519", leaf = "ECDSA-P256", server-first = true },
            { label = "KEM greeting", server-first = true },
            { label = "mutual 0-RTT", early-data = true, mutual = true },
        ]"#;
    let line = format!("network --json --link {link} --samples 1 --scenarios s.toml");
    let rows = json_rows(&succeeded(run_with(&[("s.toml", file)], &line)));
    let half_trips = |row: &Value| {
        let figures = ["request", "response", "server_done"];
        figures.map(|name| (number(&row[format!("{name}_ms_p50")]) / 500.0) as u32)
    };
    assert_eq!(
        Vec::from_iter(rows.iter().map(half_trips)),
        [
            [2, 4, 5],
            [6, 8, 7],
            [6, 8, 5],
            [4, 4, 5],
            [4, 6, 5],
            [2, 4, 5]
        ]
    );
    let later = number(&rows[1]["response_ms_difference"]);
    assert_eq!(
        ((later / 1000.0).round(), &rows[1]["baseline"]),
        (2.0, &"0-RTT".into())
    );
}

fn bytes_take_their_time(link: &str) {
    let bytes = number(&rows_of(&format!("sizes {SMALL}"))[0]["wire_bytes"]);
    let flags = format!("--link {link} --rtt 0 --bandwidth 0.2 --samples 1 {SMALL}");
    let rows = rows_of(&format!("network {flags}"));
    assert!(number(&rows[0]["response_ms_p50"]) >= bytes * 8.0 / 200.0);

    // A megabyte down at 20 Mbit/s, after the client's 2,000 bytes up at 0.1.
    let flags = "--rtt 0 --bandwidth 20 --uplink 0.1 --response-bytes 1000000 --samples 1";
    let row = &rows_of(&format!("network --link {link} {flags} {SMALL}"))[0];
    assert!(number(&row["server_done_ms_p50"]) >= 160.0, "{row}");
    assert!(number(&row["response_ms_p50"]) >= 560.0, "{row}");
}

fn failures_are_counted_and_not_timed(link: &str) {
    for fault in ["untrusted-chain", "stale-key"] {
        let flags = format!("--link {link} --rtt 1 --samples 2 {SMALL} --inject {fault}");
        let output = run(&format!("network --json --mode kemtls-pdk {flags}"));
        assert_fails(&output, 1, "2 handshakes failed");
        let row = &json_rows(&output)[0];
        assert_eq!((&row["failures"], &row["samples"]), (&2.into(), &0.into()));
        assert!(row["response_ms_p50"].is_null());
    }
}

#[test]
fn the_stream_link_delays_paces_and_counts_failures() {
    each_mode_takes_its_round_trips("stream");
    each_variation_takes_its_round_trips("stream");
    bytes_take_their_time("stream");
    failures_are_counted_and_not_timed("stream");
}

#[test]
fn a_stall_without_loss_is_censored_and_fails_the_command() {
    let flags = "--link stream --rtt 200 --samples 2 --timeout 500ms";
    let output = run(&format!("network --json {flags} {SMALL}"));
    assert_fails(&output, 1, "2 of 2 connections timed out");
    let row = &json_rows(&output)[0];
    assert_eq!((&row["samples"], &row["failures"]), (&2.into(), &0.into()));
    assert_eq!(row["response_ms_p50_bound"], "at-least");
    assert!((499.0..=500.0).contains(&number(&row["response_ms_p50"])));
}

#[test]
#[ignore = "takes minutes"]
fn release_only_a_slow_link_gets_the_time_that_it_needs() {
    let row = &rows_of("network --ca SLH-DSA-SHA2-128f --rtt 600 --bandwidth 0.01 --samples 1")[0];
    assert!(number(&row["response_ms_p50"]) > 30_000.0 && row["timeouts"] == 0);
}

#[test]
fn the_stream_link_refuses_what_it_cannot_do() {
    for flag in ["--loss 0,1", "--initial-window 4", "--congestion reno"] {
        let output = run(&format!("network --link stream {flag}"));
        assert_fails(&output, 2, "needs the packet link");
    }
}

#[test]
fn figures_out_of_range_are_wrong_usage() {
    for flag in [
        "--rtt=-1",
        "--rtt nan",
        "--bandwidth 0",
        "--loss 100",
        "--samples 0",
    ] {
        assert_fails(&run(&format!("network {flag}")), 2, "invalid value");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn an_interrupted_run_prints_the_rows_that_it_finished() {
    use std::io::{BufRead, BufReader};
    use std::process::Stdio;

    // One connection at a time: the first shape is done at half way, and the second takes a minute.
    let line =
        format!("network --json --link stream --rtt 0,5000 --samples 4 --parallel 1 {SMALL}");
    let mut command = bench(&Vec::from_iter(line.split(' ')));
    let mut child = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut progress = BufReader::new(child.stderr.take().unwrap()).lines();
    assert!(progress.any(|line| line.unwrap() == "connections: 4/8"));
    let id = nix::unistd::Pid::from_raw(child.id() as i32);
    nix::sys::signal::kill(id, nix::sys::signal::SIGINT).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    let rows = json_rows(&output);
    assert_eq!((rows.len(), number(&rows[0]["rtt_ms"])), (1, 0.0));
    assert!(progress.any(|line| line.unwrap().contains("interrupted")));
}

mod packet {
    use super::*;

    #[test]
    #[ignore = "needs network namespaces, /dev/net/tun and iproute2"]
    fn delays_paces_and_counts_failures() {
        each_mode_takes_its_round_trips("packet");
        each_variation_takes_its_round_trips("packet");
        bytes_take_their_time("packet");
        failures_are_counted_and_not_timed("packet");
    }

    #[test]
    #[ignore = "needs network namespaces, /dev/net/tun and iproute2"]
    fn loses_the_share_of_packets_that_was_asked() {
        let rows = rows_of("network --calibrate --link packet --rtt 20 --bandwidth 5 --loss 0,20");
        assert_eq!(rows[0]["measured_loss_percent"], 0.0);
        assert!((19.0..21.0).contains(&number(&rows[1]["measured_loss_percent"])));
        assert!(number(&rows[0]["measured_rtt_ms"]) >= 20.0);
    }

    /// The client's packets in a capture, and the server's, as the lengths of their TCP payloads.
    fn payloads(capture: &[u8]) -> Vec<(bool, usize)> {
        let mut rest = &capture[24..];
        let mut packets = Vec::new();
        while let Some((header, after)) = rest.split_first_chunk::<16>() {
            let len = u32::from_le_bytes(header[8..12].try_into().unwrap()) as usize;
            let (packet, after) = after.split_at(len);
            let is_from_client = packet[12..16] == [198, 18, 0, 1];
            packets.push((is_from_client, len - 20 - usize::from(packet[32] >> 4) * 4));
            rest = after;
        }
        packets
    }

    #[test]
    #[ignore = "needs network namespaces, /dev/net/tun and iproute2"]
    fn a_flight_beyond_the_initial_window_waits_a_round_trip_in_every_connection() {
        let directory = tempfile::tempdir().unwrap();
        let capture = directory.path().join("client.pcap");
        let line = "network --json --mode tls13 --rtt 150 --samples 2 --parallel 1 --capture";
        let output = bench(&Vec::from_iter(line.split(' ')))
            .arg(&capture)
            .output();
        // Its server's flight has 11 segments.
        assert_round_trips(&json_rows(&output.unwrap())[0], [3.0, 3.0, 4.0]);
        let packets = payloads(&std::fs::read(&capture).unwrap());
        let longest = packets.iter().map(|(_, len)| *len).max();
        assert_eq!(longest, Some(1448));
        let from_server = packets
            .iter()
            .filter(|(from_client, len)| !from_client && *len > 0);
        assert!(from_server.count() >= 2 * 12);

        let beside = |extension| std::fs::read_to_string(capture.with_added_extension(extension));
        assert_eq!(
            beside("keys")
                .unwrap()
                .matches("SERVER_TRAFFIC_SECRET_0 ")
                .count(),
            2
        );
        let index = beside("csv").unwrap();
        let named = |line: &&str| line.contains("198.18.0.1:") && line.contains("tls13");
        assert_eq!(index.lines().filter(named).count(), 2);
    }

    #[test]
    #[ignore = "needs network namespaces, /dev/net/tun and iproute2"]
    fn each_row_of_a_run_has_its_own_window_and_mtu() {
        let flags = "--rtt 600 --samples 1 --mtu 1500,9000 --initial-window 1,20";
        let rows = rows_of(&format!("network --mode tls13 {flags}"));
        let trips = rows
            .iter()
            .map(|row| (number(&row["request_ms_p50"]) / 600.0) as u32);
        // From a window of 1, 11 small segments go as 1, 2, 4 and the rest, and 2 large ones singly.
        assert_eq!(Vec::from_iter(trips), [5, 2, 3, 2]);
        // 180 kB, far more than a receiver takes at first unless it is told to.
        let flags = "--ca Rainbow --depth 3 --rtt 600 --samples 1 --initial-window 200";
        let row = &rows_of(&format!("network {flags}"))[0];
        assert_eq!((number(&row["request_ms_p50"]) / 600.0) as u32, 2);
    }

    #[test]
    #[ignore = "needs network namespaces, /dev/net/tun and iproute2"]
    fn connections_that_stall_under_loss_stay_in_the_quantiles() {
        let flags = "--rtt 1 --loss 30 --samples 30 --timeout 900ms";
        let row = &rows_of(&format!("network {flags} {SMALL}"))[0];
        // A lost SYN is sent again only after a second.
        assert!(
            number(&row["timeouts"]) >= 5.0 && row["samples"] == 30,
            "{row}"
        );
        assert_eq!(row["response_ms_p95_bound"], "at-least");
        assert!(number(&row["response_ms_p95"]) >= 899.0 && row["response_ms_p95_high"].is_null());
    }

    #[test]
    #[ignore = "needs network namespaces, /dev/net/tun and iproute2"]
    fn an_unknown_congestion_control_is_an_error() {
        assert_fails(&run("network --congestion nonesuch"), 1, "nonesuch");
    }
}
