//! `kemtls server --quic` and `kemtls client --quic`.

use std::net::UdpSocket;

use kemtls_tests::process::{Running, Scratch, wait_for};

use crate::{CLIENT, ROOTS, SERVER};

/// No test here waits for a timeout by chance.
const QUIC: &str = "--quic --handshake-timeout 80";

fn serve(scratch: &Scratch, flags: &str) -> (Running, String) {
    crate::serve(scratch, &format!("{QUIC} {flags}"))
}

#[track_caller]
fn echo(scratch: &Scratch, address: &str, flags: &str) -> (serde_json::Value, String) {
    crate::echo(scratch, address, &format!("{QUIC} {flags}"))
}

/// A client that has had one echo, and stays.
fn linger(scratch: &Scratch, address: &str) -> Running {
    let mut client = scratch.spawn(&format!("kemtls client {address} {QUIC} {ROOTS}"));
    client.send("first line\n");
    client.line_after("first ");
    client
}

#[test]
fn every_mode_echoes_and_both_reports_name_the_transport() {
    let scratch = Scratch::with_pki();
    scratch.ok("ca-tool issue --dir ca --out signer --alg ML-DSA-65 localhost");
    let flags = "--cert signer.pem --key signer.key --client-ca ca/root.pem --client-optional";
    let (server, address) = serve(&scratch, &format!("{SERVER} {flags} --naccept 12"));
    for (index, (flags, mode)) in [
        ("", "kemtls"),
        (CLIENT, "kemtls"),
        (
            "--small-hello --ciphersuites TLS_CHACHA20_POLY1305_SHA256",
            "kemtls",
        ),
        ("--pin server.pub", "kemtls-pdk"),
        (&format!("--pin server.pub {CLIENT}"), "kemtls-pdk"),
        ("--server-key server.pem", "kemtls-pdk"),
        ("--key-cache keys", "kemtls"),
        ("--key-cache keys", "kemtls-pdk"),
        ("--session session", "kemtls"),
        ("--session session", "resumed"),
        ("--auth signature", "tls13"),
        ("--auth signature --cached-info signer.pem", "tls13-cached"),
    ]
    .into_iter()
    .enumerate()
    {
        let (ours, said) = echo(&scratch, &address, &format!("{ROOTS} {flags}"));
        assert!(!said.contains("warning"), "{said}");
        for report in [ours, scratch.report("server.json", index)] {
            assert_eq!(
                [&report["transport"], &report["mode"], &report["alpn"]],
                ["quic", mode, "kemtls-echo"],
                "{flags}"
            );
            assert_eq!(report["client_authenticated"], flags.contains(CLIENT));
            assert_eq!(report["hello_retry"], flags.contains("--small-hello"));
            assert!(report["error"].is_null(), "{report}");
        }
    }
    let finished = server.finish();
    assert_eq!(finished.stderr.lines().count(), 1 + 12, "{finished:#?}");
    finished.succeeded();

    let (_server, address) = crate::serve(&scratch, SERVER);
    assert_eq!(crate::echo(&scratch, &address, ROOTS).0["transport"], "tcp");
}

#[test]
fn more_than_every_window_holds_comes_back_whole() {
    let scratch = Scratch::with_pki();
    let (_server, address) = serve(&scratch, SERVER);
    let input = String::from_iter((0..800_000).map(|number| format!("{number}\n")));
    let line = format!("kemtls client {address} {QUIC} {ROOTS}");
    assert!(scratch.run(&line, &input).succeeded() == input);
    assert_eq!(scratch.ok(&line), "");
}

#[test]
fn early_data_is_echoed_exactly_once_whatever_becomes_of_it() {
    let scratch = Scratch::with_pki();
    scratch.write("request", "early ");
    let (_willing, willing) = serve(&scratch, &format!("{SERVER} --early-data"));
    let (_unwilling, unwilling) = serve(&scratch, SERVER);
    let run = |address: &str, flags: &str| {
        scratch.write("client.json", "");
        let flags = format!("{QUIC} {flags} --early-data request --report client.json");
        let finished = scratch.run(&format!("kemtls client {address} {flags}"), "late");
        let said = finished.stderr.clone();
        assert_eq!(finished.succeeded(), "early late");
        (scratch.report("client.json", 0)["early_data"] == true, said)
    };
    let (accepted, said) = run(&willing, "--pin server.pub");
    assert!(
        !accepted && said.contains("without --quic-parameters"),
        "{said}"
    );

    let pinned = "--pin server.pub --quic-parameters parameters";
    assert!(!run(&willing, pinned).0);
    for flags in [pinned, &format!("{ROOTS} --session session")] {
        // A server takes none in its first second.
        wait_for("0-RTT", || run(&willing, flags).0.then_some(()));
    }
    let (accepted, said) = run(&unwilling, pinned);
    assert!(!accepted && said.contains("0-RTT declined"), "{said}");

    let key = scratch.read("client.key");
    let (_, said) = run(&willing, "--pin server.pub --quic-parameters client.key");
    assert!(said.contains("client.key: it holds no QUIC"), "{said}");
    assert!(!said.contains("remove"), "{said}");
    assert_eq!(scratch.read("client.key"), key);

    let flags = format!("{ROOTS} --quic-parameters both --save-chain both");
    run(&willing, &flags);
    assert_eq!(scratch.read("both"), scratch.read("server.pem"));
}

#[test]
fn a_server_that_refuses_the_input_fails_the_client_with_its_reason_as_text() {
    use kemtls_quic::quinn::Endpoint;
    let scratch = Scratch::with_pki();
    let credential =
        kem_certs::files::credential(scratch.path("server.pem"), scratch.path("server.key"));
    let config = kemtls_core::ServerConfig::builder().credential(credential.unwrap());
    let acceptor = kemtls_quic::Acceptor::new(config.alpn(["kemtls-echo"]).build().unwrap());
    let (acceptor, runtime) = (acceptor.unwrap(), tokio::runtime::Runtime::new().unwrap());
    let _inside = runtime.enter();
    let endpoint = Endpoint::server(acceptor.server_config(), ([127, 0, 0, 1], 0).into()).unwrap();
    let port = endpoint.local_addr().unwrap().port();
    let call = || {
        let mut client = scratch.spawn(&format!("kemtls client localhost:{port} {QUIC} {ROOTS}"));
        client.send("request\n");
        let accept = async { acceptor.accept(endpoint.accept().await.unwrap()).await };
        let connection = runtime.block_on(accept).unwrap();
        let streams = runtime.block_on(connection.accept_bi()).unwrap();
        (client, connection, streams)
    };

    let (client, _connection, (mut send, mut receive)) = call();
    receive.stop(7u8.into()).unwrap();
    runtime.block_on(send.write_all(b"no more\n")).unwrap();
    send.finish().unwrap();
    client.line_after("no ");
    let finished = client.finish();
    assert!(
        finished.code == Some(1) && finished.stderr.contains("stopped by peer: error 7"),
        "{finished:#?}"
    );

    let (client, connection, (mut send, _receive)) = call();
    runtime.block_on(send.write_all(b"half way\n")).unwrap();
    client.line_after("half ");
    connection.close(0u8.into(), b"\x1b[2J\nbye");
    let finished = client.finish();
    assert!(
        finished.code == Some(1) && finished.stderr.contains(r"\u{1b}[2J\nbye"),
        "{finished:#?}"
    );
}

#[test]
fn refusals_read_as_on_tcp() {
    let scratch = Scratch::with_pki();
    scratch.ok("ca-tool init --dir other --alg Ed25519");
    scratch.ok("ca-tool issue --dir other --out stranger --profile client stranger.example");
    let flags = format!("{SERVER} --client-ca ca/root.pem");
    let (server, address) = serve(&scratch, &flags);
    for (index, (flags, words, alert)) in [
        (
            "--cacert other/root.pem --save-chain seen.pem",
            "--cacert",
            "unknown_ca",
        ),
        (
            &format!("{ROOTS} --servername wrong.example"),
            "--servername",
            "bad_certificate",
        ),
        ("--pin client.pub", "not the pinned one", "bad_certificate"),
        (ROOTS, "give --cert and --key", "certificate_required"),
        (
            &format!("{ROOTS} --cert stranger.pem --key stranger.key"),
            "unknown_ca",
            "unknown_ca",
        ),
        (
            &format!("{ROOTS} --alpn h3"),
            "enabled and offered",
            "no_application_protocol",
        ),
    ]
    .into_iter()
    .enumerate()
    {
        let line = format!("kemtls client {address} {QUIC} {flags} --report client.json");
        scratch.run(&line, "secret").failed(1, &[&address, words]);
        for file in ["client.json", "server.json"] {
            let report = scratch.report(file, index);
            assert_eq!(report["alert"], alert, "{file}, {flags}");
            assert_eq!(report["peer_names"], serde_json::json!([]));
        }
    }
    assert_eq!(scratch.read("seen.pem"), scratch.read("server.pem"));
    server.line_after("it presented serial");
}

#[test]
fn a_signed_server_that_refuses_the_client_after_its_own_finished_is_heard() {
    let scratch = Scratch::with_pki();
    scratch.ok("ca-tool issue --dir ca --out signer --alg ML-DSA-65 localhost");
    let flags = "--cert signer.pem --key signer.key --client-ca ca/root.pem";
    let (_server, address) = serve(&scratch, flags);
    let line = format!("kemtls client {address} {QUIC} {ROOTS} --auth any");
    scratch
        .run(&line, "hello")
        .failed(1, &["certificate_required", "give --cert"]);
}

#[test]
fn a_stored_key_that_the_server_fails_on_costs_one_more_attempt() {
    let scratch = Scratch::with_pki();
    scratch.ok("ca-tool issue --dir ca --out new localhost");
    let flags = format!("{ROOTS} {CLIENT} --key-cache keys");
    let (_before, address) = serve(&scratch, &format!("{SERVER} --client-ca ca/root.pem"));
    echo(&scratch, &address, &flags);
    let (_after, address) = serve(
        &scratch,
        "--cert new.pem --key new.key --client-ca ca/root.pem",
    );
    for mode in ["kemtls", "kemtls-pdk"] {
        assert_eq!(echo(&scratch, &address, &flags).0["mode"], mode);
    }
    let picky = "--cert new.pem --key new.key --client-ca ca/root.pem --client-optional --auth-algs ML-KEM-1024";
    let (_picky, address) = serve(&scratch, picky);
    let (_, said) = echo(&scratch, &address, &flags);
    assert!(
        said.contains("trying again without the stored key"),
        "{said}"
    );
}

#[test]
fn the_trace_and_the_key_log_are_written() {
    let scratch = Scratch::with_pki();
    let (server, address) = serve(
        &scratch,
        &format!("{SERVER} --trace --keylogfile server.log --naccept 1"),
    );
    let (_, said) = echo(
        &scratch,
        &address,
        &format!("{ROOTS} --trace --keylogfile client.log"),
    );
    for trace in [said, server.finish().stderr] {
        assert!(
            trace.contains("client -> server KEMEncapsulation"),
            "{trace}"
        );
    }
    let [ours, theirs] = ["client.log", "server.log"].map(|name| {
        std::collections::BTreeSet::from_iter(scratch.read(name).lines().map(String::from))
    });
    assert!(
        ours == theirs
            && ours
                .iter()
                .any(|line| line.starts_with("SERVER_TRAFFIC_SECRET_0 "))
    );
}

#[test]
fn flags_that_cannot_work_are_refused_by_name() {
    let scratch = Scratch::with_pki();
    let (server, client) = (
        format!("server {SERVER}"),
        format!("client localhost:1 {ROOTS}"),
    );
    for (command, flags, name) in [
        (&server, "--quic --www .", "--www"),
        (&server, "--quic --accept-proxy 127.0.0.1", "--accept-proxy"),
        (
            &server,
            "--quic --keylog-format wireshark",
            "--keylog-format",
        ),
        (
            &client,
            "--quic --keylog-format wireshark",
            "--keylog-format",
        ),
        (&client, "--quic-parameters file", "--quic-parameters"),
    ] {
        scratch
            .run(&format!("kemtls {command} {flags}"), "")
            .failed(2, &[name, "--quic"]);
    }
}

/// A port that is ours, and that the kernel refuses everyone else's datagrams on.
fn closed_port(address: &str) -> Option<UdpSocket> {
    let socket = UdpSocket::bind(address).ok()?;
    socket.connect(socket.local_addr().unwrap()).unwrap();
    Some(socket)
}

#[test]
fn a_closed_port_fails_at_once_and_a_silent_one_in_time_and_neither_costs_the_learned_key() {
    let scratch = Scratch::with_pki();
    let (_server, address) = serve(&scratch, &format!("{SERVER} --client-ca ca/root.pem"));
    let flags = format!("{ROOTS} {CLIENT} --key-cache keys --servername localhost");
    echo(&scratch, &address, &flags);
    for (socket, limit, words) in [
        (
            closed_port("127.0.0.1:0"),
            1000,
            "no QUIC server has that UDP port",
        ),
        (
            UdpSocket::bind("127.0.0.1:0").ok(),
            1,
            "that UDP gets through",
        ),
    ] {
        let dead = socket.as_ref().unwrap().local_addr().unwrap();
        scratch.write("dead.json", "");
        let line = format!(
            "kemtls client {dead} --quic {flags} --handshake-timeout {limit} --report dead.json"
        );
        scratch
            .run(&line, "")
            .failed(1, &[&dead.to_string(), words]);
        let report = scratch.report("dead.json", 0);
        assert!(report["transport"] == "quic" && report["error"].is_string());
    }
    assert_eq!(echo(&scratch, &address, &flags).0["mode"], "kemtls-pdk");

    let taken = address.replace("localhost", "127.0.0.1");
    let line = format!("kemtls server --quic {SERVER} --listen {taken}");
    scratch
        .run(&line, "")
        .failed(1, &["cannot listen on", "stop what listens"]);
}

#[test]
#[ignore = "needs IPv6 on the loopback interface"]
fn a_dead_first_address_holds_up_nothing_and_spends_no_session() {
    let scratch = Scratch::with_pki();
    let silent: fn(&str) -> _ = |address| UdpSocket::bind(address).ok();
    for block in [silent, closed_port] {
        // Another test may have the IPv4 port of the same number.
        let (_server, hole) = std::iter::repeat_with(|| {
            let (server, address) =
                scratch.listen(&format!("kemtls server --listen [::1]:0 {QUIC} {SERVER}"));
            Some((server, block(&address.replace("[::1]", "127.0.0.1"))?))
        })
        .take(20)
        .find_map(|pair| pair)
        .unwrap();
        let address = format!("localhost:{}", hole.local_addr().unwrap().port());
        for mode in ["kemtls", "resumed"] {
            let (report, _) = echo(&scratch, &address, &format!("{ROOTS} --session session"));
            assert_eq!(report["mode"], mode);
        }
    }
    let (_server, address) = scratch.listen(&format!(
        "kemtls server --listen localhost:0 {QUIC} {SERVER}"
    ));
    for address in [address.replace("127.0.0.1", "[::1]"), address] {
        echo(
            &scratch,
            &address,
            &format!("{ROOTS} --servername localhost"),
        );
    }
}

#[test]
fn the_limits_on_connections_hold() {
    let scratch = Scratch::with_pki();
    let (server, address) = serve(
        &scratch,
        &format!("{SERVER} --max-connections-per-address 1"),
    );
    let _first = linger(&scratch, &address);
    let second = format!("kemtls client {address} {QUIC} {ROOTS}");
    scratch.run(&second, "").failed(1, &["refused"]);
    server.line_after("--max-connections-per-address");

    let (server, address) = serve(&scratch, &format!("{SERVER} --max-connections 1"));
    let first = linger(&scratch, &address);
    let mut second = scratch.spawn(&format!("kemtls client {address} {QUIC} {ROOTS}"));
    second.send("waited");
    server.line_after("is at its limit of 1 ");
    assert_eq!(second.stdout(), "");
    first.finish().succeeded();
    assert_eq!(second.finish().succeeded(), "waited");

    let (server, address) = serve(&scratch, &format!("{SERVER} --idle-timeout 1"));
    let quiet = scratch.spawn(&format!("kemtls client {address} {QUIC} {ROOTS}"));
    for process in [&server, &quiet] {
        process.line_after("--idle-timeout");
    }
    quiet.finish().failed(1, &[]);
}

/// Carries one client's datagrams to `server` and back. `passes` is told whether one is the server's.
fn relay(server: &str, mut passes: impl FnMut(bool, &[u8]) -> bool + Send + 'static) -> String {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let entrance = format!("localhost:{}", socket.local_addr().unwrap().port());
    let server = server.replace("localhost", "127.0.0.1").parse().unwrap();
    std::thread::spawn(move || {
        let (mut buffer, mut client) = ([0; 2000], None);
        while let Ok((len, from)) = socket.recv_from(&mut buffer) {
            let to = match from == server {
                true => client,
                false => Some(server).filter(|_| *client.get_or_insert(from) == from),
            };
            let to = to.filter(|_| passes(from == server, &buffer[..len]));
            let _ = to.map(|to| socket.send_to(&buffer[..len], to));
        }
    });
    entrance
}

#[test]
fn a_lost_datagram_is_sent_again_though_input_fills_the_window() {
    let scratch = Scratch::with_pki();
    let (_server, address) = serve(&scratch, SERVER);
    let input = "x".repeat(40_000);
    for lost in 1..=8 {
        let mut sent = 0;
        let address = relay(&address, move |is_back, _| {
            sent += usize::from(!is_back);
            is_back || sent != lost
        });
        let line = format!("kemtls client {address} {QUIC} {ROOTS}");
        assert!(scratch.run(&line, &input).succeeded() == input);
    }
}

#[test]
fn handshakes_that_never_end_keep_nobody_out() {
    let is_retry: fn(&[u8]) -> bool =
        |datagram| datagram[0] & 0xb0 == 0xb0 && datagram[1..5] != [0; 4];
    let scratch = Scratch::with_pki();
    let stall = |address: String| scratch.spawn(&format!("kemtls client {address} {QUIC} {ROOTS}"));

    // Those whose address may be forged get only half of the places, so nobody is dropped.
    let (server, address) = serve(&scratch, &format!("{SERVER} --max-connections 2 --trace"));
    let _deaf = [(); 3].map(|()| stall(relay(&address, |is_back, _| !is_back)));
    server.line_after("Certificate");
    echo(&scratch, &address, ROOTS);
    assert_eq!(scratch.report("server.json", 0)["mode"], "kemtls");
    assert_eq!(server.stderr().matches("ClientHello").count(), 2);

    // One that has proved its address is dropped to make room.
    let (server, address) = serve(&scratch, &format!("{SERVER} --max-connections 1 --trace"));
    let _stalled = stall(relay(&address, move |is_back, datagram| {
        !is_back || is_retry(datagram)
    }));
    server.line_after("Certificate");
    echo(&scratch, &address, ROOTS);
    server.line_after("dropped to make room");
}

#[cfg(unix)]
#[test]
fn signals_reload_the_server_and_tell_the_peer() {
    use rustix::process::{Pid, Signal, kill_process};
    let signal = |process: &Running, signal| {
        kill_process(Pid::from_raw(process.id() as i32).unwrap(), signal).unwrap();
    };
    let scratch = Scratch::with_pki();
    let (server, address) = serve(&scratch, SERVER);
    let mut staying = linger(&scratch, &address);
    scratch.ok("ca-tool issue --dir ca --out server --force localhost");
    signal(&server, Signal::HUP);
    server.line_after("reloaded");
    echo(&scratch, &address, "--pin server.pub");
    staying.send("second line\n");
    staying.line_after("second ");

    let interrupted = linger(&scratch, &address);
    signal(&interrupted, Signal::INT);
    server.line_after("interrupted");
    signal(&server, Signal::TERM);
    staying.line_after("the server was stopped");
    assert_eq!(
        (server.finish().code, staying.finish().code),
        (None, Some(1))
    );
}
