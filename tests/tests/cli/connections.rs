//! Connections that succeed.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::Stdio;
use std::thread;
use std::time::{Duration, Instant};

use kemtls_tests::process::{Scratch, wait_for};
use serde_json::{Value, json};

use crate::{CLIENT, ROOTS, SERVER, echo, serve};

#[test]
fn both_sides_report_the_handshake() {
    let scratch = Scratch::with_pki();
    let (server, address) = serve(
        &scratch,
        &format!("{SERVER} --client-ca ca/root.pem --naccept 1 --alpn h2,imap"),
    );
    let (report, said) = echo(&scratch, &address, &format!("{ROOTS} {CLIENT} --alpn imap"));
    let served = server.finish();
    assert_eq!(served.code, Some(0));
    for text in [said, served.stderr] {
        assert!(
            text.contains("group X25519MLKEM768") && text.contains("server by KEM (ML-KEM-768)"),
            "{text}"
        );
    }
    let theirs = scratch.report("server.json", 0);
    for (report, other, names) in [
        (&report, &theirs, json!(["localhost", "127.0.0.1"])),
        (&theirs, &report, json!(["client.example"])),
    ] {
        let expected = json!({
            "transport": "tcp",
            "mode": "kemtls", "client_authenticated": true, "group": "X25519MLKEM768",
            "cipher_suite": "TLS_AES_128_GCM_SHA256", "server_auth": "ML-KEM-768", "client_auth": "ML-KEM-768",
            "early_data": false, "hello_retry": false, "backend": kem_suite::mlkem_backend().unwrap(),
            "peer_names": names, "alpn": "imap", "error": null, "alert": null,
            "handshake_bytes_sent": other["handshake_bytes_received"],
            "handshake_bytes_received": other["handshake_bytes_sent"],
        });
        assert_eq!(*report, expected);
    }
}

#[test]
fn every_listed_algorithm_gets_a_certificate_and_completes_a_handshake() {
    certify_and_connect(|name| !(name.starts_with("SLH-DSA") && name.ends_with('s')));
}

#[test]
#[ignore = "SLH-DSA's small sets are slow to sign with"]
fn release_only_the_slow_signers_complete_a_handshake_too() {
    certify_and_connect(|_| true);
}

fn certify_and_connect(is_wanted: fn(&str) -> bool) {
    let scratch = Scratch::with_pki();
    let rows: Vec<Value> = serde_json::from_str(&scratch.ok("kemtls algorithms --json")).unwrap();
    let names = |kind: &'static str| {
        let usable = rows.iter().filter(move |row| {
            row["kind"] == kind && row["note"] != "CAs only" && row["note"] != "pinned only"
        });
        usable
            .map(|row| row["name"].as_str().unwrap())
            .filter(|name| is_wanted(name))
            .collect::<Vec<_>>()
    };
    let (leaves, groups) = (
        [names("auth-kem"), names("signature")].concat(),
        names("group"),
    );
    let mut flags = format!("--groups {}", groups.join(":"));
    for leaf in &leaves {
        scratch.ok(&format!(
            "ca-tool issue --dir ca --out {leaf} --alg {leaf} {}.example",
            leaf.to_lowercase()
        ));
        flags += &format!(" --cert {leaf}.pem --key {leaf}.key");
    }
    let (_server, address) = serve(&scratch, &flags);
    let choices = groups
        .iter()
        .cycle()
        .zip(leaves.iter().cycle())
        .zip(names("cipher-suite").into_iter().cycle());
    for ((group, leaf), suite) in choices.take(groups.len().max(leaves.len())) {
        let sloppy = leaf.to_lowercase().replace('-', "");
        let flags = format!(
            "{ROOTS} --auth any --servername {leaf}.example --auth-algs {sloppy} --groups {group} --ciphersuites {suite}"
        );
        let (report, _) = echo(&scratch, &address, &flags);
        assert_eq!(
            [
                &report["group"],
                &report["server_auth"],
                &report["cipher_suite"]
            ],
            [group, leaf, &suite]
        );
    }
}

#[test]
fn the_trace_and_the_key_log_follow_the_handshake() {
    let scratch = Scratch::with_pki();
    let dialect = "--dialect rustls-authkem";
    let (_server, address) = serve(
        &scratch,
        &format!("{SERVER} {dialect} --keylogfile server.keys"),
    );
    let (_, said) = echo(
        &scratch,
        &address,
        &format!("{ROOTS} {dialect} --trace --keylogfile client.keys"),
    );
    let line = said
        .lines()
        .find(|line| line.contains("KEMEncapsulation"))
        .unwrap();
    let words: Vec<_> = line.split_whitespace().collect();
    assert_eq!(
        words.join(" "),
        "client -> server KEMEncapsulation 1095 bytes c hs traffic ciphertext 1088"
    );
    // A server's key log goes through a queue.
    wait_for("the last secret", || {
        (scratch.read("server.keys").matches('\n').count() >= 7).then_some(())
    });
    let [ours, theirs] = ["client.keys", "server.keys"].map(|name| {
        let mut lines: Vec<_> = scratch.read(name).lines().map(str::to_owned).collect();
        lines.sort();
        lines
    });
    assert_eq!((ours.len(), &ours), (7, &theirs));
    assert!(ours[0].starts_with("CLIENT_AUTH_HANDSHAKE_TRAFFIC_SECRET "));
    assert!(
        ours.iter()
            .all(|line| !said.contains(line.rsplit(' ').next().unwrap()))
    );
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        assert_eq!(
            scratch.path("client.keys").metadata().unwrap().mode() & 0o777,
            0o600
        );
    }
}

#[test]
fn the_demo_needs_no_files() {
    let output = Scratch::empty().ok("kemtls demo");
    let row = |label| {
        let line = output
            .lines()
            .find_map(|line| line.strip_prefix(label))
            .unwrap();
        line.split_whitespace()
            .map(|cell| cell.parse().unwrap())
            .collect::<Vec<u32>>()
    };
    assert!(row("Handshake bytes in all").is_sorted_by(|more, fewer| more > fewer));
    assert_eq!(row("Round trips until the request"), [1, 1, 1]);
    assert!(
        output.contains("KEMEncapsulation, 1095 bytes")
            && output.contains(kem_suite::mlkem_backend().unwrap())
    );
}

#[test]
fn files_work_as_people_save_them() {
    let scratch = Scratch::with_pki();
    let messy = |name: &str| {
        format!(
            "\u{feff}Saved on Tuesday\r\n{}",
            scratch.read(name).trim_end().replace('\n', "\r\n")
        )
    };
    scratch.write(
        "bundle",
        [
            messy("ca/root.pem"),
            scratch.read("server.key"),
            scratch.read("server.pem"),
        ]
        .join("\n"),
    );
    scratch.write("roots", messy("ca/root.pem"));
    scratch.write("pin", messy("server.pub"));
    let (_server, address) = serve(&scratch, "--cert bundle");
    for (flags, mode) in [
        ("--cacert roots", "kemtls"),
        ("--pin pin", "kemtls-pdk"),
        ("--pin bundle", "kemtls-pdk"),
    ] {
        assert_eq!(echo(&scratch, &address, flags).0["mode"], mode);
    }
}

/// Copies both ways until both ends have closed, and returns how long that took.
fn relay_once(listener: &TcpListener, target: &str) -> Duration {
    let (near, started) = (listener.accept().unwrap().0, Instant::now());
    let far = TcpStream::connect(target).unwrap();
    thread::scope(|scope| {
        for (mut from, mut to) in [(&near, &far), (&far, &near)] {
            to.set_nodelay(true).unwrap();
            scope.spawn(move || {
                io::copy(&mut from, &mut to).and_then(|_| to.shutdown(Shutdown::Write))
            });
        }
    });
    started.elapsed()
}

/// Nagle's algorithm would stall every attempt, so one attempt without a stall is enough.
#[test]
fn no_mode_waits_for_a_delayed_acknowledgement() {
    let scratch = Scratch::empty();
    crate::signing_pki(&scratch, "Ed25519");
    for profile in ["server", "client"] {
        scratch.ok(&format!(
            "ca-tool issue --dir Ed25519 --out {profile} --profile {profile} localhost"
        ));
    }
    let signing = "--cert Ed25519-server.pem --key Ed25519-server.key";
    let (_server, target) = serve(
        &scratch,
        &format!("{SERVER} {signing} --client-ca Ed25519/root.pem --client-optional"),
    );
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!(
        "{} --servername localhost --cacert Ed25519/root.pem",
        listener.local_addr().unwrap()
    );
    for flags in [
        "",
        CLIENT,
        "--pin server.pub",
        &format!("--pin server.pub {CLIENT}"),
        "--auth signature",
        "--session session",
    ] {
        let mut attempts = (0..200).map(|_| {
            thread::scope(|scope| {
                let relay = scope.spawn(|| relay_once(&listener, &target));
                echo(&scratch, &address, flags);
                relay.join().unwrap()
            })
        });
        assert!(
            attempts
                .nth(1)
                .into_iter()
                .chain(attempts)
                .any(|took| took < Duration::from_millis(40)),
            "{flags}"
        );
    }
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "moves 1 GiB"]
fn a_gibibyte_is_echoed_intact_in_under_32_mib() {
    const BLOCK: usize = 1 << 20;
    let block = |index: usize| {
        [&index.to_be_bytes()[..], b"a pattern of 29 bytes"]
            .concat()
            .repeat(BLOCK / 29 + 1)[..BLOCK]
            .to_vec()
    };
    let scratch = Scratch::with_pki();
    let (server, address) = serve(&scratch, SERVER);
    let mut command = scratch.command(&format!("kemtls client {address} {ROOTS} --quiet"));
    let mut client = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let (mut input, mut output) = (client.stdin.take().unwrap(), client.stdout.take().unwrap());
    thread::scope(|scope| {
        scope.spawn(|| (0..1024).for_each(|index| input.write_all(&block(index)).unwrap()));
        let (mut received, mut intact) = (vec![0; BLOCK], true);
        for index in 0..1024 {
            output.read_exact(&mut received).unwrap();
            intact &= received == block(index);
        }
        assert!(intact);
    });
    let peaks = [client.id(), server.id()].map(|id| {
        let status = std::fs::read_to_string(format!("/proc/{id}/status")).unwrap();
        let peak = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:"))
            .unwrap();
        peak.trim_end_matches("kB").trim().parse::<usize>().unwrap()
    });
    drop(input);
    assert!(client.wait().unwrap().success() && output.read(&mut [0]).unwrap() == 0);
    println!("peak resident KiB of the client and the server: {peaks:?}");
    assert!(peaks.iter().all(|&kib| kib < 32 << 10));
}

#[test]
fn the_authors_dialect_implies_x25519_unless_flags_say_otherwise() {
    let scratch = Scratch::with_pki();
    scratch.ok("ca-tool issue --dir ca --out curve --alg X25519 localhost");
    let (server, client) = (
        "--cert curve.pem --key curve.key --dialect rustls-authkem",
        format!("{ROOTS} --dialect rustls-authkem"),
    );
    let (_theirs, address) = serve(&scratch, &format!("{server} --groups X25519"));
    let (report, _) = echo(&scratch, &address, &client);
    assert!(
        report["group"] == "X25519"
            && report["server_auth"] == "X25519"
            && report["hello_retry"] == false,
        "{report}"
    );
    for flag in ["--groups X25519MLKEM768", "--auth-algs ML-KEM-768"] {
        scratch
            .run(&format!("kemtls client {address} {client} {flag}"), "")
            .failed(1, &["handshake_failure"]);
    }
}

#[test]
fn leaves_of_an_xmss_ca_authenticate_both_sides() {
    let scratch = Scratch::empty();
    let fixture = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../ca-tool/tests/fixtures/v1-xmss"
    );
    let mut copy = scratch.command("cp -R");
    assert!(copy.args([fixture, "ca"]).status().unwrap().success());
    scratch.ok("ca-tool issue --dir ca --out server localhost");
    scratch.ok("ca-tool request --prove --out client client.example");
    scratch.ok("ca-tool issue --dir ca --out client --profile client --request client.req");
    scratch.ok("ca-tool crl --dir ca --out ca.crl");
    let (server, address) = serve(
        &scratch,
        &format!("{SERVER} --client-ca ca/root.pem --naccept 1"),
    );
    let (report, _) = echo(
        &scratch,
        &address,
        &format!("{ROOTS} {CLIENT} --crl ca.crl"),
    );
    assert_eq!(server.finish().code, Some(0));
    assert_eq!(
        (&report["mode"], &report["client_authenticated"]),
        (&json!("kemtls"), &json!(true))
    );
}
