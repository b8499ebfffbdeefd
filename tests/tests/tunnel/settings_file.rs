//! `tunnel run`: checking its file, reloading it, and watching it.

use std::fs;
use std::net::TcpStream;
use std::os::unix::fs::symlink;
use std::time::SystemTime;

use kem_certs::Purpose;
use kemtls_tests::pki::{DAY, Pki};
use kemtls_tests::process::{Scratch, wait_for};

use crate::support::*;

#[test]
fn check_reads_everything_but_neither_listens_nor_makes_a_file() {
    let (scratch, (_taken, address)) = (Scratch::with_pki(), listener());
    let server = SERVER_TABLE.replace("listen = 0", &format!("listen = '{address}'"));
    let client = client_table(&echo_server().to_string(), "localhost", "client");
    let sound =
        format!("{server}target = 'unix:service'\nreport = 'made'\n{client}key-cache = 'made'\n");
    let check = |settings: &str| {
        write_settings(&scratch, settings);
        // Paths are relative to the file, and not to where we run.
        let mut command = scratch.command("kemtls tunnel run --config ../tunnel.toml --check");
        command.current_dir(scratch.path("ca"));
        kemtls_tests::process::Running::spawn(command).finish()
    };
    assert_eq!(check(&sound).succeeded(), "../tunnel.toml: OK\n");
    assert!(!scratch.path("made").exists());
    (scratch.run("kemtls tunnel run --config tunnel.toml", ""))
        .failed(1, &["line 2: cannot listen on"]);

    let expired = Pki::default().leaf(
        "ML-KEM-768",
        Purpose::Server,
        "localhost",
        SystemTime::now() - DAY,
    );
    scratch.write("old.pem", &expired.chain()[0]);
    scratch.write("old.key", expired.key().pkcs8());
    for (from, to, words) in [
        (
            "target = 'unix",
            "taget = 'unix",
            ["line 7: ", "unknown key `taget`"],
        ),
        ("client.key", "server.key", ["line 9: ", "server.key"]),
        ("'server.", "'old.", ["line 2: ", "expired"]),
        (
            "cacert = ['ca/root.pem']",
            "",
            ["line 9: ", "--cacert or --pin"],
        ),
        (
            "client-ca = ['ca/root.pem']",
            "",
            ["line 2: ", "anyone could reach"],
        ),
    ] {
        check(&sound.replace(from, to)).failed(1, &words);
    }
    (scratch.run("kemtls tunnel run --config none --check", "")).failed(1, &["none: "]);
}

#[test]
fn check_finds_the_ways_round_an_allow_list() {
    let scratch = pki_for_routes();
    let check = |settings: &str| {
        write_settings(&scratch, settings);
        scratch.run("kemtls tunnel run --config tunnel.toml --check", "")
    };
    let server = format!("{SERVER_TABLE}target = 'unix:db'\n");
    let route = "[[server.route]]\nname = 'db.svc.example'\nallow-dns = 'client.example'\n";
    let warning = check(&format!("{server}{route}")).stderr;
    assert!(warning.contains("line 8: a client gets round"), "{warning}");
    assert!(
        !check(&format!("{server}allow-dns = []\n{route}"))
            .stderr
            .contains("gets round")
    );

    let on = |address| server.replace("listen = 0", &format!("listen = '{address}'"));
    for twin in ["4433", "[::1]:4433"] {
        check(&(on("localhost:4433") + &on(twin))).failed(1, &["line 8: there are two listeners"]);
    }
}

#[test]
fn the_example_in_the_manual_and_the_shipped_one_are_sound() {
    let scratch = Scratch::with_pki();
    scratch.ok("ca-tool crl --dir ca --out ca.crl");
    scratch.write("root.pem", scratch.read("ca/root.pem"));
    let page = include_str!("../../../docs/deployment.md");
    let example = page
        .split("```toml\n")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    for settings in [example, include_str!("../../../packaging/tunnel.toml")] {
        scratch.write("tunnel.toml", settings.replace("0.0.0.0", "127.0.0.1"));
        scratch.ok("kemtls tunnel run --config tunnel.toml --check");
    }
}

#[test]
fn under_load_a_reload_changes_all_of_it_and_drops_only_what_it_must() {
    let (scratch, echo, (_taken, taken)) = (pki_for_routes(), echo_server(), listener());
    let routes = |names: &[&str], target| -> String {
        names
            .iter()
            .map(|name| route_table(&format!("{name}.svc.example"), target, ""))
            .collect()
    };
    let server = End::run(
        &scratch,
        &format!("{SERVER_TABLE}{}", routes(&["stays", "goes"], echo)),
    );
    let clients = |names: &[&str]| -> String {
        let table = |name| client_table(&server.address, &format!("{name}.svc.example"), "client");
        names.iter().map(table).collect()
    };
    let client = End::run(&scratch, &clients(&["stays", "goes"]));
    let (mut staying, going) = (hold_open(&client.address), hold_open(&client.listener(1)));
    let load = Load::on(&client.address);

    // One listener that cannot be had fails all of it.
    let moved = format!("{SERVER_TABLE}{}", routes(&["stays", "new"], echo_server()));
    let clash = SERVER_TABLE.replace(
        "listen = 0",
        &format!("listen = '{taken}'\ntarget = '{echo}'"),
    );
    for bad in [format!("{moved}{clash}"), format!("{moved}name = 1")] {
        write_settings(&scratch, &bad);
        assert!(!server.reload());
        load.go_on();
        ping(&mut &going).unwrap();
    }
    write_settings(
        &scratch,
        &format!("log-format = 'json'\nmax-connections = 77\n{moved}"),
    );
    assert!(server.reload());
    assert_reset(&going);
    server.process.line_after(r#""message":"reloaded""#);
    assert_eq!(server.metric("connections_limit", ""), 77);
    load.go_on();

    write_settings(&scratch, &clients(&["stays", "new", "new"]));
    assert!(client.reload());
    let (added, mut lingering) = (client.listener(2), hold_open(&client.listener(1)));
    visit_at(&added).unwrap();
    write_settings(
        &scratch,
        &format!("drain-timeout = 3600\n{}", clients(&["stays"])),
    );
    assert!(client.reload());
    client
        .process
        .line_after("takes no more connections open=1");
    ping(&mut lingering).unwrap();
    load.finish();
    ping(&mut staying).unwrap();
    assert_eq!(server.metric("failures_total", ""), 1);
}

#[test]
fn a_removed_listener_closes_and_its_connections_end_with_the_drain_timeout() {
    let scratch = Scratch::with_pki();
    let server = End::server(&scratch, echo_server(), ANONYMOUS);
    let table = client_table(&server.address, "localhost", "client");
    let second = table.replace("listen = 0", "listen = '127.0.0.71:0'");
    let client = End::run(&scratch, &format!("{table}{second}"));
    let (mut staying, going) = (hold_open(&client.address), hold_open(&client.listener(1)));
    write_settings(&scratch, &format!("drain-timeout = 0.2\n{table}"));
    assert!(client.reload());
    assert_reset(&going);
    TcpStream::connect(client.listener(1)).unwrap_err();
    ping(&mut staying).unwrap();
}

#[test]
fn watch_follows_a_swapped_link_and_a_file_that_comes_late() {
    let scratch = Scratch::with_pki();
    // As in a Kubernetes volume, each name is a link through `..data`, and only that is replaced.
    let publish = |version: &str, key: &str| {
        fs::create_dir(scratch.path(version)).unwrap();
        scratch.ok(&format!(
            "ca-tool issue --dir ca --out {version}/tls localhost"
        ));
        let keys = format!("cert = 'tls.pem'\nkey = '{key}'\nallow-anonymous = true");
        let settings = format!(
            "status = 0\n[[server]]\nlisten = 0\n{keys}\ntarget = '{}'",
            echo_server()
        );
        scratch.write(&format!("{version}/tunnel.toml"), settings);
        symlink(version, scratch.path("..new")).unwrap();
        fs::rename(scratch.path("..new"), scratch.path("..data")).unwrap();
    };
    publish("v1", "tls.key");
    for name in ["tls.pem", "tls.key", "tunnel.toml"] {
        symlink(format!("..data/{name}"), scratch.path(name)).unwrap();
    }
    let server = End::of(scratch.spawn("kemtls tunnel run --config tunnel.toml --watch"));
    let serves = |version| {
        is_served(
            &scratch,
            &server.address,
            &format!("--pin {version}/tls.pub"),
        )
    };
    publish("v2", "tls.key");
    server.wait_for_metric("reloads_total", "ok", 1);
    assert!(serves("v2") && !serves("v1"));

    publish("v3", "late.key");
    server.process.line_after("the old set stays in force");
    assert!(serves("v2"));
    fs::rename(scratch.path("v3/tls.key"), scratch.path("late.key")).unwrap();
    server.wait_for_metric("reloads_total", "ok", 2);
    assert!(serves("v3"));
}

#[test]
fn watch_takes_a_replaced_crl_with_flags_too() {
    let scratch = Scratch::with_pki();
    scratch.ok("ca-tool crl --dir ca --out ca.crl");
    let server = End::server(
        &scratch,
        echo_server(),
        &format!("{MUTUAL} --crl ca.crl --watch"),
    );
    let client = End::client(
        &scratch,
        &server.address,
        &format!("{ROOTS} {CLIENT} --watch"),
    );
    let open = hold_open(&client.address);
    scratch.ok("ca-tool revoke --dir ca client.pem");
    scratch.ok("ca-tool crl --dir ca --out ca.crl");
    assert_reset(&open);
    assert_eq!(client.metric("reloads_total", ""), 0);
    issue_client(&scratch, "client", "client.example");
    wait_for("the new certificate", || {
        (client.metric("reloads_total", "ok") > 0).then_some(())
    });
    visit(&client).unwrap();
}
