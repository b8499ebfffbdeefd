//! Each kind of handshake and of socket, and what the metrics and the log say of it.

use std::fs;
use std::io::{self, Write};
use std::net::Shutdown;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};

use kemtls_tests::process::Scratch;
use rustix::process::Signal;
use serde_json::Value;

use crate::support::*;

#[test]
fn every_mode_carries_data_and_is_named() {
    let scratch = Scratch::with_pki();
    scratch.ok("ca-tool issue --dir ca --out signer --alg ML-DSA-44 127.0.0.1");
    let flags =
        format!("{MUTUAL} --cert signer.pem --key signer.key --client-optional --allow-anonymous");
    let server = End::server(&scratch, echo_server(), &flags);
    for (flags, modes, by, client_by) in [
        (
            format!("{ROOTS} --no-tickets"),
            ["kemtls", "kemtls"],
            "kem",
            "none",
        ),
        (
            format!("{ROOTS} {CLIENT}"),
            ["kemtls", "resumed"],
            "kem",
            "kem",
        ),
        (
            format!("--pin server.pub {CLIENT}"),
            ["kemtls-pdk"; 2],
            "kem",
            "kem",
        ),
        (
            format!("{ROOTS} --key-cache cache"),
            ["kemtls", "kemtls-pdk"],
            "kem",
            "none",
        ),
        (
            format!("{ROOTS} --auth signature"),
            ["tls13", "resumed"],
            "signature",
            "none",
        ),
        (
            format!("{ROOTS} --auth signature --cached-info signer.pem --no-tickets"),
            ["tls13-cached"; 2],
            "signature",
            "none",
        ),
    ] {
        let client = End::client(&scratch, &server.address, &flags);
        for mode in modes {
            let labels = format!(
                r#"{{mode="{mode}",group="X25519MLKEM768",authentication="{by}",client_authentication="{client_by}"}}"#
            );
            let counts = || [&server, &client].map(|end| end.metric("handshakes_total", &labels));
            let before = counts();
            visit(&client).unwrap();
            assert_eq!(counts(), before.map(|count| count + 1), "{flags}: {mode}");
            let text = format!(r#"mode="{mode}" group="X25519MLKEM768" authentication="{by}""#);
            client.process.line_after(&text);
        }
    }
    server.wait_for_metric("connections_open", "", 0);
    for (name, value) in [
        ("connections_total", 12),
        ("handshake_duration_seconds_count", 12),
        ("sent_bytes_total", 48),
        ("received_bytes_total", 48),
        ("failures_total", 0),
    ] {
        assert_eq!(server.metric(name, ""), value, "{name}");
    }
}

#[test]
fn the_json_log_and_the_report_describe_a_connection() {
    let scratch = Scratch::with_pki();
    let flags = format!("{MUTUAL} --log-format json --report report --groups MLKEM1024");
    let server = End::server(&scratch, echo_server(), &flags);
    let flags = format!("{ROOTS} {CLIENT} --groups MLKEM1024");
    visit(&End::client(&scratch, &server.address, &flags)).unwrap();
    assert_eq!(scratch.report("report", 0)["group"], "MLKEM1024");

    server.signal(Signal::TERM);
    let log = server.process.finish().stderr;
    let is_banner =
        |line: &&str| line.starts_with("status on ") || line.starts_with("listening on ");
    let events = log.lines().filter(|line| !is_banner(line));
    let events: Vec<Value> = events
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let event = events
        .iter()
        .find(|event| event["message"] == "connected")
        .unwrap();
    for (field, value) in [
        ("mode", "kemtls"),
        ("group", "MLKEM1024"),
        ("authentication", "kem"),
        ("client_auth", "ML-KEM-768"),
        ("peer_names", "client.example"),
    ] {
        assert_eq!(event[field], value);
    }
}

#[test]
fn the_status_server_has_health_and_expiry() {
    let scratch = Scratch::with_pki();
    fs::copy(scratch.path("server.pem"), scratch.path(r#"a"b\c.pem"#)).unwrap();
    let flags = r#"--cert a"b\c.pem --key server.key --allow-anonymous"#;
    let server = End::server(&scratch, echo_server(), flags);
    assert!(
        server
            .process
            .line_after("status on ")
            .starts_with("127.0.0.1:")
    );
    assert!(server.status("/healthz").starts_with("HTTP/1.0 200"));
    assert!(server.status("/other").starts_with("HTTP/1.0 404"));
    let credential =
        kem_certs::files::credential(scratch.path("server.pem"), scratch.path("server.key"));
    assert_eq!(
        server.metric(
            "certificate_expiry_timestamp_seconds",
            r#"{file="a\"b\\c.pem"}"#
        ),
        credential.unwrap().not_after().as_secs()
    );
    drop(server.connect());
    server.wait_for_metric("probes_total", "", 1);
    assert_eq!(server.metric("failures_total", ""), 0);
}

#[test]
fn every_hop_can_be_a_unix_socket() {
    let scratch = Scratch::with_pki();
    let service = UnixListener::bind(scratch.path("service")).unwrap();
    // As a killed process leaves it.
    drop(UnixListener::bind(scratch.path("middle")).unwrap());
    let flags = format!("{ANONYMOUS} --listen unix:middle --socket-mode 660");
    let _server = End::server(&scratch, "unix:service", &flags);
    let flags = format!("{ROOTS} --listen unix:front --servername localhost");
    let client = End::client(&scratch, "unix:middle", &flags);
    let mode = |name| {
        fs::metadata(scratch.path(name))
            .unwrap()
            .permissions()
            .mode()
            & 0o777
    };
    assert_eq!((mode("front"), mode("middle")), (0o600, 0o660));

    let mut application = UnixStream::connect(scratch.path("front")).unwrap();
    application.write_all(b"question").unwrap();
    application.shutdown(Shutdown::Write).unwrap();
    let (mut socket, _) = service.accept().unwrap();
    assert_eq!(io::read_to_string(&socket).unwrap(), "question");
    socket.write_all(b"answer").unwrap();
    drop(socket);
    assert_eq!(io::read_to_string(application).unwrap(), "answer");

    for (path, cause) in [("service", "in use"), ("server.key", "no socket")] {
        let line =
            format!("kemtls tunnel server --target unix:middle {ANONYMOUS} --listen unix:{path}");
        scratch.run(&line, "").failed(1, &[path, cause]);
        assert!(scratch.path(path).exists());
    }
    client.signal(Signal::TERM);
    client.process.finish().succeeded();
    assert!(!scratch.path("front").exists());
}

#[test]
fn no_connection_of_a_tunnel_reads_the_key_cache() {
    let scratch = Scratch::with_pki();
    let server = End::server(&scratch, echo_server(), ANONYMOUS);
    let flags = format!("{ROOTS} --key-cache cache");
    let (early, address) = (
        End::client(&scratch, &server.address, &flags),
        &server.address,
    );
    assert!(is_served(&scratch, address, &flags));
    let late = End::client(&scratch, address, &flags);
    for (client, mode) in [(late, "kemtls-pdk"), (early, "kemtls")] {
        visit(&client).unwrap();
        assert_eq!(client.handshakes(mode), 1);
    }
}
