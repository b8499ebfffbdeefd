//! Who the client is: patterns for it, telling the service, and cutting it off later.

use std::io::{self, Read};
use std::net::TcpStream;
use std::thread;
use std::time::{Duration, SystemTime};

use kem_certs::{CertificateInfo, CrlParams, Purpose, Revocation, RevocationReason, files};
use kemtls_tests::pki::{DAY, Pki, unix};
use kemtls_tests::process::{Scratch, wait_for};

use crate::support::*;

#[test]
fn patterns_and_email_addresses_let_clients_in() {
    let scratch = Scratch::with_pki();
    let patterns = "--allow-dns-suffix prod.example --allow-uri-prefix spiffe://d/prod --allow-email ann@example.org";
    let flags = format!("{MUTUAL} {patterns} --allow-dns *.example.org");
    let server = End::server(&scratch, echo_server(), &flags);
    let warning = server
        .process
        .line_after("WARN *.example.org is matched exactly");
    assert!(warning.contains("--allow-dns-suffix") && warning.contains("--allow-uri-prefix"));
    for (names, is_allowed) in [
        ("web.prod.example", true),
        ("spiffe://d/prod/web", true),
        ("ann@example.org", true),
        (
            "preprod.example spiffe://d/production joann@example.org a.example.org",
            false,
        ),
    ] {
        issue_client(&scratch, "client", names);
        let got_in = is_served(&scratch, &server.address, &format!("{ROOTS} {CLIENT}"));
        assert_eq!(got_in, is_allowed, "{names}");
    }
}

/// The TLVs of a header for TCP over IPv4.
fn read_tlvs(mut socket: impl Read) -> Vec<(u8, Vec<u8>)> {
    let mut start = [0; 16];
    socket.read_exact(&mut start).unwrap();
    assert_eq!(start[..14], *b"\r\n\r\n\0\r\nQUIT\n\x21\x11");
    let mut body = vec![0; u16::from_be_bytes([start[14], start[15]]).into()];
    socket.read_exact(&mut body).unwrap();
    let (mut rest, mut tlvs) = (&body[12..], Vec::new());
    while let [kind, high, low, more @ ..] = rest {
        let value;
        (value, rest) = more.split_at(u16::from_be_bytes([*high, *low]).into());
        tlvs.push((*kind, value.to_vec()));
    }
    assert!(rest.is_empty());
    tlvs
}

#[test]
fn the_service_is_told_who_the_client_is_in_every_mode() {
    let (scratch, (target, address)) = (Scratch::with_pki(), listener());
    issue_client(&scratch, "client", "client.example spiffe://d/web");
    let shared = "--alpn h2 --ciphersuites TLS_AES_128_GCM_SHA256";
    let flags =
        format!("{MUTUAL} {shared} --client-optional --allow-anonymous --send-proxy-identity");
    let server = End::server(&scratch, address, &flags);
    let told = |client: &End| {
        let (mut application, service) = (client.connect(), accept(&target));
        let tlvs = read_tlvs(&service);
        // By the time of this answer, the ticket has come.
        io::Write::write_all(&mut &service, b"hi").unwrap();
        expect(&mut application, "hi");
        tlvs
    };
    let client = |flags: &str| {
        End::client(
            &scratch,
            &server.address,
            &format!("{shared} --servername localhost {flags}"),
        )
    };
    let ssl = |start: &[u8], common_name: &[u8]| {
        let version = b"\x21\x00\x07TLSv1.3";
        let value = [
            start,
            version,
            common_name,
            b"\x23\x00\x16TLS_AES_128_GCM_SHA256",
        ];
        vec![
            (0x01, b"h2".to_vec()),
            (0x02, b"localhost".to_vec()),
            (0x20, value.concat()),
        ]
    };
    assert_eq!(told(&client(ROOTS)), ssl(b"\x01\0\0\0\x01", b""));

    let leaf = CertificateInfo::of(&files::chain(scratch.path("client.pem")).unwrap()[0]).unwrap();
    let (resuming, pinned) = (
        client(&format!("{ROOTS} {CLIENT}")),
        client(&format!("--pin server.pub {CLIENT}")),
    );
    for (client, bits) in [(&resuming, 7), (&resuming, 5), (&pinned, 7)] {
        let mut expected = ssl(&[bits, 0, 0, 0, 0], b"\x22\x00\x0eclient.example");
        expected.extend([
            (0xe0, b"client.example".to_vec()),
            (0xe0, b"spiffe://d/web".to_vec()),
            (0xe1, leaf.serial.as_bytes().to_vec()),
            (0xe2, leaf.key_fingerprint.to_vec()),
        ]);
        assert_eq!(told(client), expected);
    }
}

#[test]
fn a_reload_cuts_the_revoked_and_the_no_longer_allowed_and_no_others() {
    let (scratch, echo) = (Scratch::with_pki(), echo_server());
    scratch.ok("ca-tool crl --dir ca --out ca.crl");
    let names = ["kept", "revoked", "unlisted"];
    names
        .iter()
        .for_each(|name| issue_client(&scratch, name, &format!("{name}.example")));
    let settings = |more| {
        format!(
            "{SERVER_TABLE}crl = 'ca.crl'\ntarget = '{echo}'\nallow-dns = ['kept.example', 'revoked.example'{more}]"
        )
    };
    let server = End::run(&scratch, &settings(", 'unlisted.example'"));
    let tables = names.map(|name| client_table(&server.address, "localhost", name));
    let clients = End::run(&scratch, &tables.concat());
    // For each, a full handshake and a resumed one.
    let [kept, revoked, unlisted] =
        [0, 1, 2].map(|index| [(); 2].map(|()| hold_open(&clients.listener(index))));
    assert_eq!(server.handshakes("resumed"), 3);

    scratch.ok("ca-tool revoke --dir ca revoked.pem");
    scratch.ok("ca-tool crl --dir ca --out ca.crl");
    write_settings(&scratch, &settings(", 'unlisted.example'"));
    assert!(server.reload());
    revoked.iter().for_each(assert_reset);
    unlisted
        .iter()
        .for_each(|mut socket| ping(&mut socket).unwrap());
    let line = server.process.line_after("cut after a reload");
    assert!(
        line.contains("was revoked") && line.contains("revoked.example"),
        "{line}"
    );

    write_settings(&scratch, &settings(""));
    assert!(server.reload());
    unlisted.iter().for_each(assert_reset);
    kept.iter()
        .for_each(|mut socket| ping(&mut socket).unwrap());
    assert_eq!(server.metric("failures_total", "withdrawn"), 4);
    clients.wait_for_metric("failures_total", "access_denied", 4);
}

#[test]
fn a_client_that_is_revoked_during_its_handshake_never_reaches_the_target() {
    let (scratch, (target, address)) = (Scratch::with_pki(), listener());
    scratch.ok("ca-tool crl --dir ca --out ca.crl");
    let patient = "--handshake-timeout 60";
    let server = End::server(
        &scratch,
        address,
        &format!("{MUTUAL} --crl ca.crl {patient}"),
    );
    let (middle, address) = listener();
    let client = End::client(&scratch, address, &format!("{ROOTS} {CLIENT} {patient}"));
    let (application, near, far) = (client.connect(), accept(&middle), server.connect());
    let copy = |from: &TcpStream, to: &TcpStream| {
        let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
        thread::spawn(move || io::copy(&mut from, &mut to));
    };
    copy(&near, &far);
    // The server has answered under the old CRL, and the client has yet to hear that.
    far.peek(&mut [0]).unwrap();
    scratch.ok("ca-tool revoke --dir ca client.pem");
    scratch.ok("ca-tool crl --dir ca --out ca.crl");
    assert!(server.reload());
    copy(&far, &near);
    assert_reset(&application);
    server.process.line_after("was revoked");
    assert_nobody_came(&target);
}

#[test]
fn an_expiry_cuts_nobody_but_hides_neither_a_revocation_nor_a_lost_root() {
    let (scratch, pki, former) = (Scratch::with_pki(), Pki::default(), Pki::named("Former"));
    let write_crl = |name, pki: &Pki, number, revoked: Option<Revocation>| {
        let now = SystemTime::now();
        let params = CrlParams::new(number, revoked).validity(unix(now), unix(now + DAY));
        scratch.write(name, pki.0.crl(&params).unwrap());
    };
    write_crl("a.crl", &pki, 1, None);
    write_crl("b.crl", &former, 1, None);
    scratch.write("a.pem", pki.0.certificate());
    scratch.write("b.pem", former.0.certificate());
    let echo = echo_server();
    let settings = |trust| {
        format!(
            "{}{trust}\ntarget = '{echo}'",
            SERVER_TABLE.split("client-ca").next().unwrap()
        )
    };
    let server = End::run(
        &scratch,
        &settings("client-ca = ['a.pem', 'b.pem']\ncrl = ['a.crl', 'b.crl']"),
    );

    // On a busy machine, a short life may be over before the handshake.
    let (_clients, [kept, revoked, orphaned], leaves, end) = (1..)
        .find_map(|seconds| {
            let end = SystemTime::now() + Duration::from_secs(1 << seconds);
            let leaves = [&pki, &pki, &former]
                .map(|pki| pki.leaf("ML-KEM-768", Purpose::Client, "c.example", end));
            let mut tables = String::new();
            for (index, leaf) in leaves.iter().enumerate() {
                scratch.write(&format!("{index}.pem"), &leaf.chain()[0]);
                scratch.write(&format!("{index}.key"), leaf.key().pkcs8());
                tables += &client_table(&server.address, "localhost", &index.to_string());
            }
            let clients = End::run(&scratch, &tables);
            let open = [0, 1, 2].map(|index| connect(&clients.listener(index)));
            let is_open = open.iter().all(|mut socket| ping(&mut socket).is_ok());
            assert!(is_open || SystemTime::now() + Duration::from_secs(1) > end);
            is_open.then_some((clients, open, leaves, end))
        })
        .unwrap();
    wait_for("the expiry", || {
        (unix(SystemTime::now()) > unix(end)).then_some(())
    });

    let serial = CertificateInfo::of(&leaves[1].chain()[0]).unwrap().serial;
    write_crl(
        "a.crl",
        &pki,
        2,
        Some(Revocation::new(
            serial,
            unix(end),
            RevocationReason::KeyCompromise,
        )),
    );
    write_settings(&scratch, &settings("client-ca = 'a.pem'\ncrl = 'a.crl'"));
    assert!(server.reload());
    assert_reset(&revoked);
    assert_reset(&orphaned);
    ping(&mut &kept).unwrap();
}

#[test]
fn either_end_cuts_a_connection_at_its_age_whether_busy_or_idle() {
    let scratch = Scratch::with_pki();
    let age = "--max-connection-age 700ms";
    for (at_server, at_client) in [(age, ""), ("", age)] {
        let server = End::server(&scratch, echo_server(), &format!("{ANONYMOUS} {at_server}"));
        let client = End::client(&scratch, &server.address, &format!("{ROOTS} {at_client}"));
        let (started, idle, mut busy) = (
            std::time::Instant::now(),
            client.connect(),
            client.connect(),
        );
        wait_for("the cut", || ping(&mut busy).err());
        assert!(started.elapsed() >= Duration::from_millis(700));
        assert_reset(&idle);
        let end = if at_server.is_empty() {
            &client
        } else {
            &server
        };
        end.wait_for_metric("failures_total", "max_age", 2);
    }
}

#[test]
fn one_certificate_for_both_purposes_serves_both_ends_and_reloads() {
    let scratch = Scratch::with_pki();
    let issue =
        || scratch.ok("ca-tool issue --dir ca --out server --force --profile both localhost");
    issue();
    let table = format!(
        "{SERVER_TABLE}target = '{}'\nallow-dns = 'localhost'\n",
        echo_server()
    );
    let host = End::run(&scratch, &table);
    write_settings(
        &scratch,
        &(table + &client_table(&host.address, "localhost", "server")),
    );
    scratch.ok("kemtls tunnel run --config tunnel.toml --check");
    assert!(host.reload());
    let mut open = hold_open(&host.listener(1));
    issue();
    assert!(host.reload());
    visit_at(&host.listener(1)).unwrap();
    ping(&mut open).unwrap();
    assert!(!host.process.stderr().contains("WARN"));
}
