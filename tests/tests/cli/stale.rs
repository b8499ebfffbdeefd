//! Stored keys, hints and sessions only ever save time: whatever is wrong with one, the connection
//! works.

use std::fs;
use std::time::SystemTime;

use kem_certs::{Document, DocumentKind, Purpose};
use kemtls_tests::pki::{DAY, Pki};
use kemtls_tests::process::Scratch;

use crate::{CLIENT, ROOTS, SERVER, echo, serve, signing_pki};

/// Requires a handshake of this mode, and one warning with each of `words`.
#[track_caller]
fn assert_warned(scratch: &Scratch, address: &str, flags: &str, mode: &str, words: &[&str]) {
    let (report, said) = echo(scratch, address, flags);
    let warnings = Vec::from_iter(said.lines().filter(|line| line.starts_with("warning: ")));
    assert_eq!(report["mode"], mode, "{said}");
    assert!(
        matches!(warnings[..], [line] if words.iter().all(|word| line.contains(word))),
        "{words:?}: {said}"
    );
}

#[test]
fn a_session_that_a_crash_damaged_is_replaced() {
    let scratch = Scratch::with_pki();
    let (_server, address) = serve(&scratch, SERVER);
    let flags = format!("{ROOTS} --session session");
    echo(&scratch, &address, &flags);
    let sound = fs::read(scratch.path("session")).unwrap();
    for (kept, zeros) in [
        (0, 1),
        (0, sound.len()),
        (1, 0),
        (13, 0),
        (6, 4090),
        (500, 0),
    ] {
        scratch.write("session", [&sound[..kept], &vec![0; zeros]].concat());
        assert_warned(
            &scratch,
            &address,
            &flags,
            "kemtls",
            &["session", "damaged"],
        );
        assert_eq!(echo(&scratch, &address, &flags).0["mode"], "resumed");
    }
}

#[test]
fn a_session_with_a_wrong_secret_is_dropped() {
    let scratch = Scratch::with_pki();
    let (_server, address) = serve(&scratch, SERVER);
    let flags = format!("{ROOTS} --session session");
    echo(&scratch, &address, &flags);
    let mut session = fs::read(scratch.path("session")).unwrap();
    *session.last_mut().unwrap() ^= 1;
    scratch.write("session", session);
    let line = format!("kemtls client {address} {flags}");
    assert_eq!(scratch.run(&line, "hello").succeeded(), "hello");
    assert_eq!(echo(&scratch, &address, &flags).0["mode"], "resumed");
}

#[test]
fn a_file_that_cannot_be_used_costs_a_warning_and_is_left_alone() {
    let scratch = Scratch::with_pki();
    let (_server, address) = serve(&scratch, SERVER);
    let cut = &scratch.read("server.pem")[..300];
    for (flag, contents, cause) in [
        ("--session", "notes", "not a saved"),
        ("--session", "KEMTLS-SESSION\x09", "newer"),
        ("--key-cache", "notes", "exists"),
        ("--server-key", "", "empty"),
        ("--server-key", cut, "END"),
        ("--auth any --cached-info", cut, "END"),
    ] {
        scratch.write("stored", contents);
        let flags = format!("{ROOTS} {flag} stored");
        assert_warned(&scratch, &address, &flags, "kemtls", &["stored", cause]);
        assert_eq!(scratch.read("stored"), contents);
    }
    let flags = format!("{ROOTS} --session ca");
    assert_warned(&scratch, &address, &flags, "kemtls", &["regular file"]);
    scratch
        .run(&format!("kemtls client {address} --pin stored"), "")
        .failed(1, &["stored"]);
}

#[test]
fn a_hint_that_is_not_valid_gets_a_warning_that_says_whether_it_is_used() {
    let scratch = Scratch::with_pki();
    scratch.ok("ca-tool init --dir other");
    scratch.ok("ca-tool issue --dir other --out stranger localhost");
    scratch.ok("ca-tool issue --dir ca --out misnamed db.example");
    scratch.ok("ca-tool crl --dir ca --out ca.crl");
    let yesterday = SystemTime::now() - DAY;
    let expired = Pki::default().leaf("ML-KEM-768", Purpose::Server, "localhost", yesterday);
    let expired = Document::new(DocumentKind::Certificate, &expired.chain()[0][..]);
    scratch.write("expired.pem", expired.to_pem());
    let others = "--pdk-key stranger.key --pdk-key misnamed.key";
    let (_server, address) = serve(&scratch, &format!("{SERVER} {others}"));
    for (hint, mode, words) in [
        ("stranger.pem", "kemtls-pdk", ["--cacert", "all the same"]),
        ("misnamed.pem", "kemtls-pdk", ["db.example", "all the same"]),
        (
            "stranger.pem --crl ca.crl",
            "kemtls",
            ["--cacert", "not used"],
        ),
        ("expired.pem", "kemtls", ["expired", "not used"]),
    ] {
        let flags = format!("{ROOTS} --server-key {hint}");
        assert_warned(&scratch, &address, &flags, mode, &words);
    }
    for hint in ["server.pem", "server.pub"] {
        let (_, said) = echo(&scratch, &address, &format!("{ROOTS} --server-key {hint}"));
        assert!(!said.contains("warning"), "{said}");
    }
}

#[test]
fn of_several_leaves_a_hint_takes_the_valid_one_and_a_pin_names_what_it_skips() {
    let scratch = Scratch::with_pki();
    scratch.ok("ca-tool init --dir other");
    scratch.ok("ca-tool issue --dir other --out longer --days 900 --pubkey server.pub localhost");
    scratch.ok("ca-tool crl --dir ca --out ca.crl");
    let (_server, address) = serve(&scratch, SERVER);
    scratch.write(
        "two.pem",
        scratch.read("server.pem") + &scratch.read("longer.pem"),
    );
    let flags = format!("{ROOTS} --crl ca.crl --server-key two.pem");
    let (report, said) = echo(&scratch, &address, &flags);
    assert_eq!(report["mode"], "kemtls-pdk", "{said}");

    scratch.write(
        "two.pem",
        scratch.read("server.pem") + &scratch.read("client.pem"),
    );
    assert_warned(
        &scratch,
        &address,
        "--pin two.pem",
        "kemtls-pdk",
        &["two.pem", "skipped"],
    );
}

#[test]
fn a_server_that_refuses_an_early_certificate_is_reached_without_it() {
    let scratch = Scratch::with_pki();
    let asking = format!("{SERVER} --client-ca ca/root.pem --client-optional");
    let (_before, address) = serve(&scratch, &asking);
    let cache = format!("{ROOTS} {CLIENT} --key-cache cache");
    echo(&scratch, &address, &cache);
    let (_after, address) = serve(&scratch, &format!("{asking} --auth-algs ML-KEM-1024"));
    for flags in [&cache, &format!("{ROOTS} {CLIENT} --server-key server.pem")] {
        for _ in 0..2 {
            echo(&scratch, &address, flags);
        }
    }
}

#[test]
#[ignore = "needs KEMTLS_OPENSSL"]
fn a_name_that_moves_to_a_server_without_pdk_is_still_reached() {
    let scratch = Scratch::with_pki();
    signing_pki(&scratch, "ECDSA-P256");
    let roots = scratch.read("ca/root.pem") + &scratch.read("ECDSA-P256/root.pem");
    scratch.write("roots.pem", roots);
    scratch.write("request", "abba\n");
    let asking = format!("{SERVER} --client-ca ca/root.pem --client-optional");
    let (_before, before) = serve(&scratch, &asking);
    // With the first it refuses during our handshake, after a retry; with the second, after it.
    for group in ["X25519", "X25519MLKEM768"] {
        let own = "-cert ECDSA-P256-server.pem -key ECDSA-P256-server.key";
        // It reverses each line.
        let server = scratch.spawn(&format!(
            "openssl s_server -accept 127.0.0.1:0 -rev -groups {group} {own}"
        ));
        let after = server
            .line_after("ACCEPT ")
            .replace("127.0.0.1", "localhost");
        let early_records = [
            (CLIENT, "olleh\n"),
            ("--early-data request", "abba\nolleh\n"),
        ];
        for (early, expected) in early_records {
            let trust = |stored| format!("--cacert roots.pem --auth any {stored}");
            echo(
                &scratch,
                &before,
                &format!("{} {CLIENT}", trust("--key-cache cache")),
            );
            for (stored, is_forgotten) in [
                ("--key-cache cache", true),
                ("--server-key server.pem", false),
            ] {
                let line = format!("kemtls client {after} {} {early}", trust(stored));
                assert_eq!(scratch.run(&line, "hello\n").succeeded(), expected);
                let again = scratch.run(&line, "hello\n");
                assert!(
                    !(is_forgotten && again.stderr.contains("warning")),
                    "{again:?}"
                );
                assert!(!again.stderr.contains("--dialect"), "{again:?}");
                assert_eq!(again.succeeded(), expected);
            }
        }
    }
}
