//! Connections that fail, and wrong usage.

use std::io::Write;
use std::net::TcpListener;
use std::time::SystemTime;

use kem_certs::{Document, DocumentKind, Purpose};
use kemtls_tests::pki::{DAY, Pki};
use kemtls_tests::process::Scratch;

use crate::{ROOTS, SERVER, echo, serve};

#[test]
fn a_refused_server_delivers_nothing_and_the_cause_is_named() {
    let scratch = Scratch::with_pki();
    scratch.ok("ca-tool init --dir other");
    let (pki, pem) = (Pki::default(), |der: &[u8]| {
        Document::new(DocumentKind::Certificate, der).to_pem()
    });
    let expired = pki.leaf(
        "ML-KEM-768",
        Purpose::Server,
        "localhost",
        SystemTime::now() - DAY,
    );
    scratch.write(
        "expired.pem",
        pem(&expired.chain()[0]) + &expired.key().to_pem(),
    );
    scratch.write("old-root.pem", pem(pki.0.certificate()));
    let cases = [
        (SERVER, "--cacert other/root.pem", "unknown_ca", "--cacert"),
        (
            SERVER,
            "--cacert ca/root.pem --servername wrong.example",
            "bad_certificate",
            "wrong.example",
        ),
        (
            "--cert expired.pem",
            "--cacert old-root.pem",
            "certificate_expired",
            "expired",
        ),
        (
            "--cert client.pem --key client.key",
            "--cacert ca/root.pem --servername client.example",
            "unsupported_certificate",
            "server",
        ),
        (
            SERVER,
            "--cacert ca/root.pem --auth signature",
            "handshake_failure",
            "--auth any",
        ),
        (
            &format!("{SERVER} --client-ca ca/root.pem"),
            ROOTS,
            "certificate_required",
            "--cert and --key",
        ),
    ];
    for (index, (server, client, alert, cause)) in cases.into_iter().enumerate() {
        let (_server, address) = serve(&scratch, server);
        scratch
            .run(
                &format!("kemtls client {address} {client} --report client.json"),
                "hello",
            )
            .failed(1, &[&address, cause]);
        for report in ["client.json", "server.json"].map(|name| scratch.report(name, index)) {
            assert!(
                report["alert"] == alert && report["error"].is_string(),
                "{report}"
            );
            assert!(
                report["peer_names"] == serde_json::json!([])
                    && report["client_authenticated"] == false
            );
        }
    }
}

#[test]
fn a_server_does_not_start_with_the_key_of_another_certificate() {
    let scratch = Scratch::with_pki();
    for (files, words) in [
        (
            "--cert server.pem --key client.key",
            &["server.pem", "client.key"][..],
        ),
        (
            "--cert server.key --key server.pem",
            &["server.pem", "server.key", "swap"],
        ),
        ("--cert missing.pem --key server.key", &["missing.pem"]),
        ("--cert server.pem", &["server.pem", "--key"]),
        ("--pdk-key server.pub", &["server.pub"]),
    ] {
        scratch
            .run(&format!("kemtls server --listen 127.0.0.1:0 {files}"), "")
            .failed(1, words);
    }
}

#[test]
fn an_error_of_the_system_comes_with_what_to_do() {
    let scratch = Scratch::with_pki();
    let (_server, taken) = serve(&scratch, SERVER);
    // Bound but not listening, so that it refuses, and nothing else can take its port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let closed = socket.local_addr().unwrap().to_string();
    for (line, words) in [
        (
            format!("client {closed} {ROOTS}"),
            [&*closed, "server is running"],
        ),
        (
            format!("server --listen {taken} {SERVER}"),
            [&taken, "another address"],
        ),
        (
            format!("client {taken} --cacert absent"),
            ["absent", "check the path"],
        ),
        (
            format!("client {taken} {ROOTS} --report no/report"),
            ["no/report", "check the path"],
        ),
    ] {
        scratch.run(&format!("kemtls {line}"), "").failed(1, &words);
    }
}

#[test]
fn a_signing_key_as_a_hint_gets_a_warning() {
    let scratch = Scratch::with_pki();
    let (_server, address) = serve(&scratch, SERVER);
    scratch.ok("ca-tool keygen --out signer --alg Ed25519");
    let (report, said) = echo(
        &scratch,
        &address,
        &format!("{ROOTS} --server-key signer.pub"),
    );
    assert_eq!(report["mode"], "kemtls");
    assert!(said.contains("signer.pub: PDK needs a KEM key"), "{said}");
}

#[test]
fn wrong_usage_exits_with_2() {
    let scratch = Scratch::with_pki();
    for (line, word) in [
        ("client localhost:1", "--cacert"),
        ("client localhost --cacert ca/root.pem", "HOST:PORT"),
        (
            "client https://localhost:1 --pin server.pub",
            "write it as HOST:PORT",
        ),
        ("client localhost:1 --pin server.pub --crl x", "--crl"),
        ("client localhost:1 --server-key server.pub", "--cacert"),
        (
            "client localhost:1 --cacert ca/root.pem --groups kyber",
            "X25519MLKEM768",
        ),
        (
            "client localhost:1 --cacert ca/root.pem --ciphersuites rc4",
            "TLS_AES_128_GCM_SHA256",
        ),
        (
            "client localhost:1 --cacert ca/root.pem --auth-algs Ed25519",
            "--auth",
        ),
        (
            "client localhost:1 --cacert ca/root.pem --cached-info server.pem",
            "--auth",
        ),
        (
            "client localhost:1 --pin server.pub --handshake-timeout 0",
            "more than 0",
        ),
        ("server", "--cert"),
        (
            "server --cert server.pem --cert client.pem --key server.key",
            "one --key for each",
        ),
        (
            "server --cert server.pem --key server.key --client-optional",
            "--client-ca",
        ),
        (
            "server --cert server.pem --key server.key --crl x",
            "--client-ca",
        ),
    ] {
        scratch
            .run(&format!("kemtls {line}"), "")
            .failed(2, &[word]);
    }
}

#[test]
fn every_subcommand_has_an_example() {
    let scratch = Scratch::empty();
    for subcommand in [
        "demo",
        "algorithms",
        "server",
        "client",
        "completions",
        "man",
    ] {
        assert!(
            scratch
                .ok(&format!("kemtls {subcommand} --help"))
                .contains("Example")
        );
    }
    assert!(
        scratch
            .ok("kemtls completions bash")
            .contains("--key-cache")
    );
}

#[test]
fn a_back_end_can_be_forced_but_not_invented() {
    let scratch = Scratch::empty();
    let run = |backend| {
        scratch
            .command("kemtls algorithms")
            .env("MLKEM_BACKEND", backend)
            .output()
            .unwrap()
    };
    assert!(run("portable").stdout.ends_with(b"back end: portable\n"));
    assert_eq!(run("quantum").status.code(), Some(1));
}

#[test]
fn a_peer_that_is_no_tls_server_is_named_as_such() {
    let scratch = Scratch::with_pki();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let client = format!(
        "kemtls client {} {ROOTS} --handshake-timeout 2",
        listener.local_addr().unwrap()
    );
    for (reply, cause) in [
        ("HTTP/1.1 400 Bad Request\r\n\r\n", "plain HTTP"),
        ("", "timed out"),
    ] {
        let running = scratch.spawn(&client);
        let mut socket = listener.accept().unwrap().0;
        socket.write_all(reply.as_bytes()).unwrap();
        running.finish().failed(1, &[cause]);
    }
}

#[test]
fn a_cut_connection_is_a_failure_even_after_a_reply() {
    let scratch = Scratch::with_pki();
    let (server, address) = serve(&scratch, SERVER);
    echo(&scratch, &address, ROOTS);
    let mut client = scratch.spawn(&format!("kemtls client {address} {ROOTS}"));
    client.send("first\n");
    client.line_after("first");
    drop(server);
    client.line_after("without close_notify");
    assert_eq!(client.finish().code, Some(1));
}
