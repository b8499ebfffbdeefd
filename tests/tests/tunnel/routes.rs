//! Routes by server name, and failing over between targets.

use std::fs;
use std::net::TcpStream;

use kemtls_tests::process::{Finished, Scratch};

use crate::support::*;

fn ask(scratch: &Scratch, server: &End, name: &str, flags: &str) -> Finished {
    let address = &server.address;
    scratch.run(
        &format!("kemtls client {address} --servername {name} {flags}"),
        "",
    )
}

#[test]
fn the_name_picks_the_route_and_each_has_its_own_list() {
    let scratch = pki_for_routes();
    issue_client(&scratch, "other", "other.example");
    let settings = [
        format!("{SERVER_TABLE}client-optional = true\nallow-dns = ['other.example']\n"),
        route_table(
            "db.svc.example",
            greeter("db"),
            "allow-dns = ['client.example']",
        ),
        route_table("*.svc.example", greeter("any"), ""),
        route_table(
            "open.svc.example",
            greeter("open"),
            "allow-anonymous = true",
        ),
        route_table("shut.svc.example", greeter("shut"), "allow-dns = []"),
    ];
    let server = End::run(&scratch, &settings.concat());
    let other = "--cert other.pem --key other.key";
    for (name, who, expected) in [
        ("DB.svc.example", CLIENT, "db"),
        ("db.svc.example", other, ""),
        ("db.svc.example", "", ""),
        ("web.svc.example", other, "any"),
        ("web.svc.example", CLIENT, ""),
        ("open.svc.example", "", "open"),
        ("shut.svc.example", other, ""),
        ("localhost", other, ""),
    ] {
        let answer = ask(&scratch, &server, name, &format!("{ROOTS} {who}"));
        match expected {
            "" => answer.failed(1, &["access_denied"]),
            _ => assert_eq!(answer.succeeded(), expected),
        }
    }
    server.process.line_after("no route is for the name");
    assert_eq!(
        server.metric("route_connections_total", r#""db.svc.example""#),
        1
    );

    let rest = format!("[[server.route]]\ntarget = '{}'\n", greeter("rest"));
    write_settings(&scratch, &(settings.concat() + &rest));
    assert!(server.reload());
    let answer = ask(&scratch, &server, "localhost", &format!("{ROOTS} {other}"));
    assert_eq!(answer.succeeded(), "rest");
}

#[test]
fn a_ticket_or_a_stored_key_from_one_route_opens_no_other() {
    let (scratch, (guarded, address)) = (pki_for_routes(), listener());
    scratch.ok("ca-tool issue --dir ca --out own c.example");
    let settings = [
        SERVER_TABLE.replace(
            ".pem']\nkey = ['server.key",
            ".pem', 'own.pem']\nkey = ['server.key', 'own.key",
        ),
        "report = 'report'\n".into(),
        route_table(
            "a.svc.example",
            greeter("a"),
            "allow-dns = ['client.example']",
        ),
        route_table("b.svc.example", address, "allow-dns = ['other.example']"),
        route_table("c.example", address, "allow-dns = ['client.example']"),
    ];
    let server = End::run(&scratch, &settings.concat());
    let resuming = format!("{ROOTS} {CLIENT} --session session");
    for _ in 0..2 {
        assert_eq!(
            ask(&scratch, &server, "a.svc.example", &resuming).succeeded(),
            "a"
        );
    }
    assert_eq!(scratch.report("report", 1)["mode"], "resumed");
    // Our client offers a session only under the name in its file.
    let mut session = fs::read(scratch.path("session")).unwrap();
    let name = session.windows(13).position(|it| it == b"a.svc.example");
    session[name.unwrap()] = b'b';
    scratch.write("session", session);
    ask(&scratch, &server, "b.svc.example", &resuming).failed(1, &["access_denied"]);
    assert_eq!(scratch.report("report", 2)["mode"], "kemtls");

    let pinned = format!("--pin server.pub {CLIENT}");
    assert_eq!(
        ask(&scratch, &server, "a.svc.example", &pinned).succeeded(),
        "a"
    );
    ask(&scratch, &server, "b.svc.example", &pinned).failed(1, &["access_denied"]);
    ask(&scratch, &server, "c.example", &pinned).failed(1, &["not the pinned one"]);
    assert_nobody_came(&guarded);
}

#[test]
fn a_server_tries_its_targets_in_order_and_spares_others_the_wait_for_a_silent_one() {
    let (scratch, (closed, refusing), (stuck, silent)) =
        (Scratch::with_pki(), closed_port(), listener());
    // With its queue full, a listener ignores further connections.
    rustix::net::listen(&stuck, 0).unwrap();
    let _queued = TcpStream::connect(silent).unwrap();
    let flags = format!(
        "--target {silent} --target {} --connect-timeout 0.5",
        echo_server()
    );
    let server = End::server(&scratch, refusing, &format!("{ANONYMOUS} {flags}"));
    let client = End::client(&scratch, &server.address, ROOTS);
    for failovers in [2, 3] {
        visit(&client).unwrap();
        assert_eq!(server.metric("failovers_total", ""), failovers);
    }
    assert_eq!(server.metric("failures_total", ""), 0);

    rustix::net::listen(&closed, 1).unwrap();
    let _application = client.connect();
    let recovered = std::os::fd::AsFd::as_fd(&closed).try_clone_to_owned();
    accept(&recovered.unwrap().into());
}

#[test]
fn a_client_goes_past_a_server_that_is_down_or_not_to_be_trusted() {
    let (scratch, (_closed, down), (unused, address)) =
        (Scratch::with_pki(), closed_port(), listener());
    scratch.ok("ca-tool issue --dir ca --out wrong wrong.example");
    let wrong = End::server(
        &scratch,
        address,
        "--cert wrong.pem --key wrong.key --allow-anonymous",
    );
    let good = End::server(&scratch, echo_server(), ANONYMOUS);
    let flags = format!("{ROOTS} --target {}", wrong.address);
    let client = End::client(
        &scratch,
        down,
        &format!("{flags} --target {}", good.address),
    );
    visit(&client).unwrap();
    assert_eq!(client.metric("failovers_total", ""), 2);
    assert_nobody_came(&unused);

    let hopeless = End::client(&scratch, down, &flags);
    assert_turned_away(&hopeless);
    hopeless.wait_for_metric("failures_total", "", 1);
    let line = hopeless.process.line_after("connection failed");
    assert!(
        line.contains(&format!("target_address={}", wrong.address)),
        "{line}"
    );
}

#[test]
fn a_route_that_takes_over_a_name_keeps_nobody_at_a_target_that_is_not_its_own() {
    let (scratch, [private, public]) = (pki_for_routes(), [(); 2].map(|()| echo_server()));
    let settings = |routes: &[(&str, _)]| {
        let table =
            |(name, target): &(_, _)| route_table(&format!("{name}.svc.example"), target, "");
        format!(
            "{SERVER_TABLE}target = '{public}'\n{}",
            String::from_iter(routes.iter().map(table))
        )
    };
    let server = End::run(&scratch, &settings(&[("db", private), ("merged", public)]));
    let table = |name| client_table(&server.address, &format!("{name}.svc.example"), "client");
    let client = End::run(&scratch, &["db", "merged", "split"].map(table).concat());
    let [db, merged, split] = [0, 1, 2].map(|index| hold_open(&client.listener(index)));

    write_settings(&scratch, &settings(&[("split", echo_server())]));
    assert!(server.reload());
    assert_reset(&db);
    server
        .process
        .line_after("the route that let this client in is gone");
    ping(&mut &merged).unwrap();
    ping(&mut &split).unwrap();
}
