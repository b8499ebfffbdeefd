//! QUIC in `sizes`, on both links, and in the report.

use serde_json::Value;

use crate::{assert_fails, json_rows, number, rows_of, run, run_in, run_with, succeeded};

const SMALL: &str = "--group MLKEM512 --ca ECDSA-P256";

/// These run on a simulated clock, so the machine's speed plays no part.
#[test]
fn the_amplification_limit_costs_a_signature_a_round_trip_and_sometimes_kemtls_too() {
    for (flags, expected) in [
        ("--mode kemtls --omit-intermediate", (false, 2.0)),
        ("--mode kemtls-pdk", (false, 2.0)),
        ("--mode tls13 --omit-intermediate", (true, 3.0)),
        ("--mode kemtls-pdk --early-data", (false, 1.0)),
        ("--mode resumed", (false, 2.0)),
        // Where KEMTLS does not win.
        ("--mode kemtls", (true, 3.0)),
        ("--mode tls13", (true, 3.0)),
        ("--mode tls13-cached", (false, 2.0)),
        (
            "--mode tls13 --leaf ECDSA-P256 --omit-intermediate",
            (false, 2.0),
        ),
        ("--mode kemtls --omit-intermediate --mutual", (false, 3.0)),
        ("--mode kemtls --omit-intermediate --retry", (false, 3.0)),
    ] {
        let row = &rows_of(&format!("sizes {flags}"))[0];
        let is_over = row["exceeds_amplification_limit"] == true;
        let trips = number(&row["quic_round_trips_to_response"]);
        assert_eq!((is_over, trips), expected, "{flags}");
        // Packets cost a little more than records, and the client's datagrams are padded.
        let packed = number(&row["quic_server_flight_bytes"]);
        let flight = number(&row["flights"][1]["bytes"]);
        let datagrams = (number(&row["flights"][0]["bytes"]) / 1200.0).ceil();
        if !flags.contains("retry") {
            assert!((flight..flight * 1.1 + 400.0).contains(&packed), "{row}");
            assert_eq!(
                number(&row["amplification_limit"]),
                3.0 * 1200.0 * datagrams
            );
        }
    }
}

/// An MTU probe then fills the window, and cannot be acknowledged before the client's `Finished`.
#[test]
fn a_small_window_with_a_large_mtu_does_not_stall() {
    for flags in ["--mode kemtls", "--mode tls13 --mutual"] {
        let row = &rows_of(&format!("sizes {flags} --initial-window 2 --mtu 9000"))[0];
        assert!(row["quic_round_trips_to_response"].is_number(), "{row}");
    }
}

#[test]
fn sizes_shows_the_limit_unless_the_mtu_is_too_small_for_quic() {
    let table = |flags| String::from_utf8(succeeded(run(&format!("sizes {SMALL}{flags}"))).stdout);
    assert!(table("").unwrap().contains("| QUIC limit | over limit |"));
    assert!(!table(" --mtu 1227").unwrap().contains("QUIC"));
}

#[test]
fn what_quic_cannot_do_is_refused() {
    let line = "network --link stream --transport";
    assert_fails(
        &run(&format!("{line} tcp,quic --mtu 1227")),
        2,
        "--mtu of 1228",
    );
    assert_fails(&run(&format!("{line} udp")), 2, "tcp and quic");
}

/// The round trip is so long that no delay of a busy machine adds up to half of another.
fn each_variation_takes_its_round_trips(link: &str) {
    let file = br#"
        defaults = { transport = "quic", omit-intermediate = true, rtt = 1000 }
        scenario = [
            { label = "signed", mode = "tls13" },
            { label = "KEMTLS" },
            { label = "PDK", mode = "kemtls-pdk" },
            { label = "0-RTT", early-data = true },
            { label = "mutual", mutual = true },
            { label = "stale", stale-key = true },
            { label = "resumed", mode = "resumed" },
            { label = "PDK greeting", key-cache = true, server-first = true },
            { label = "KEM greeting", server-first = true },
            { label = "on TCP", transport = "tcp" },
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
            [4, 6, 5],
            [2, 4, 3],
            [2, 4, 3],
            [0, 2, 3],
            [4, 6, 5],
            [4, 6, 3],
            [2, 4, 3],
            [2, 2, 3],
            [2, 4, 3],
            [4, 6, 5]
        ]
    );
    let later = number(&rows[1]["response_ms_difference"]);
    assert_eq!(
        ((later / 1000.0).round(), &rows[1]["baseline"]),
        (-1.0, &"signed".into())
    );
    assert_eq!(
        [&rows[0]["transport"], &rows[9]["transport"]],
        ["quic", "tcp"]
    );
}

fn rates_hold_and_failures_and_stalls_are_counted(link: &str) {
    let line = format!("network --transport quic --link {link} {SMALL}");
    let flags = "--rtt 0 --bandwidth 20 --uplink 0.1 --response-bytes 1000000 --samples 1";
    let row = &rows_of(&format!("{line} {flags}"))[0];
    assert!(number(&row["server_done_ms_p50"]) >= 160.0, "{row}");
    assert!(number(&row["response_ms_p50"]) >= 560.0, "{row}");

    for fault in ["untrusted-chain", "stale-key"] {
        let flags = format!("--json --rtt 1 --samples 2 --mode kemtls-pdk --inject {fault}");
        let output = run(&format!("{line} {flags}"));
        assert_fails(&output, 1, "2 handshakes failed");
        assert!(json_rows(&output)[0]["response_ms_p50"].is_null());
    }
    let output = run(&format!(
        "{line} --json --rtt 400 --samples 2 --timeout 500ms"
    ));
    assert_fails(&output, 1, "2 of 2 connections timed out");
    assert_eq!(json_rows(&output)[0]["response_ms_p50_bound"], "at-least");
}

#[test]
fn the_stream_link_carries_quic() {
    each_variation_takes_its_round_trips("stream");
    rates_hold_and_failures_and_stalls_are_counted("stream");
}

#[test]
fn the_report_draws_both_transports() {
    let directory = tempfile::tempdir().unwrap();
    let flags = "--only network --link stream --rtt 2 --samples 1 --transport tcp,quic";
    succeeded(run_in(
        directory.path(),
        &format!("report --out . {flags} {SMALL}"),
    ));
    let read = |name| std::fs::read_to_string(directory.path().join(name)).unwrap();
    let chart = read("transports.svg");
    assert!(
        chart.contains(">TCP, ") && chart.contains(">QUIC: 2 ms"),
        "{chart}"
    );
    assert!(read("report.html").contains(&chart));
    assert!(read("network-samples.csv").contains(",quic,"));
}

#[test]
#[ignore = "needs network namespaces, /dev/net/tun and iproute2"]
fn the_packet_link_carries_quic_with_every_setting() {
    each_variation_takes_its_round_trips("packet");
    rates_hold_and_failures_and_stalls_are_counted("packet");

    let line = "network --transport quic --omit-intermediate";
    let flags = "--rtt 600 --samples 1 --congestion reno --mtu 1228,1500 --initial-window 2,10";
    let rows = rows_of(&format!("{line} {flags}"));
    let trips = rows
        .iter()
        .map(|row| number(&row["response_ms_p50"]) / 600.0);
    assert_eq!(
        Vec::from_iter(trips.map(|trips| trips < 3.0)),
        [false, true, false, true]
    );
    assert_fails(&run(&format!("{line} --congestion vegas")), 1, "vegas");

    // Each connection ends as asked, though some lose their Finished and get data before it.
    let flags = "--rtt 5 --loss 10 --burst 1.5 --samples 20 --mode kemtls,kemtls-pdk --mutual";
    for row in rows_of(&format!("{line} {flags}")) {
        assert!(row["failures"] == 0 && row["samples"] == 20, "{row}");
        // Whatever is lost of a first flight is sent again after a second.
        assert!(number(&row["response_ms_p95"]) > 50.0, "{row}");
    }
}

#[test]
#[ignore = "needs network namespaces, /dev/net/tun, iproute2 and tshark"]
fn tshark_reads_a_capture_with_its_key_log() {
    let directory = tempfile::tempdir().unwrap();
    let line = "network --transport quic --rtt 20 --samples 1 --mtu 4000 --capture c.pcap";
    succeeded(run_in(directory.path(), line));
    let mut tshark = std::process::Command::new("tshark");
    let flags = "-r c.pcap -o tls.keylog_file:c.pcap.keys -T fields -e ip.len -e quic.stream_data";
    let output = tshark.args(flags.split(' ')).current_dir(directory.path());
    let printed = String::from_utf8(succeeded(output.output().unwrap()).stdout).unwrap();
    for text in ["GET / HTTP/1.1", "hello"] {
        assert!(printed.contains(&hex::encode(text)), "{printed}");
    }
    let lengths = printed.lines().map(|line| line.split('\t').next().unwrap());
    let longest = lengths.map(|len| len.parse::<u16>().unwrap()).max();
    assert!((1501..=4000).contains(&longest.unwrap()), "{printed}");
}
