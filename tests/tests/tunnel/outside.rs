//! Unmodified programs: curl, Redis, Chromium and HAProxy.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::{fs, thread};

use base64ct::{Base64, Encoding};
use kemtls_tests::process::{Running, Scratch, wait_for};
use rustix::process::Signal;

use crate::support::*;

pub(crate) const CURL: &str = "curl -q --silent --show-error --fail --noproxy * --max-time 60";

fn mutual_pdk_pair(scratch: &Scratch, target: impl ToString) -> (End, End) {
    let server = End::server(
        scratch,
        target,
        &format!("{MUTUAL} --allow-dns client.example"),
    );
    let client = End::client(
        scratch,
        &server.address,
        &format!("--pin server.pub {CLIENT}"),
    );
    (server, client)
}

fn assert_all_were_mutual_pdk(server: &End) {
    let labels = r#"mode="kemtls-pdk",group="X25519MLKEM768",authentication="kem",client_authentication="kem""#;
    assert_eq!(
        server.metric("handshakes_total", labels),
        server.metric("connections_total", "")
    );
}

#[test]
#[ignore = "needs curl"]
fn curl_fetches_through_a_pair() {
    let (scratch, (target, address)) = (Scratch::with_pki(), listener());
    let (server, client) = mutual_pdk_pair(&scratch, address);
    let curl = scratch.spawn(&format!(
        "{CURL} --output page http://{}/page",
        client.address
    ));
    let mut socket = accept(&target);
    let lines = BufReader::new(&socket).lines().map(Result::unwrap);
    let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    assert_eq!(request[0], "GET /page HTTP/1.1");
    // With no length, only the clean close tells curl that it has the whole page.
    let page = pattern(3 << 20);
    socket
        .write_all(&[b"HTTP/1.0 200 OK\r\n\r\n", &page[..]].concat())
        .unwrap();
    drop(socket);
    curl.finish().succeeded();
    assert!(fs::read(scratch.path("page")).unwrap() == page);
    assert_all_were_mutual_pdk(&server);
}

#[test]
#[ignore = "needs redis-server and redis-cli"]
fn redis_talks_through_a_pair() {
    let scratch = Scratch::with_pki();
    scratch.write("redis.conf", "port 0\nunixsocket redis.sock\nsave \"\"\n");
    let _redis = scratch.spawn("redis-server redis.conf");
    wait_for("Redis", || {
        UnixStream::connect(scratch.path("redis.sock")).ok()
    });
    let (server, client) = mutual_pdk_pair(&scratch, "unix:redis.sock");
    let cli = format!("redis-cli -u redis://{}", client.address);
    let value = "0123456789".repeat(50_000);
    assert_eq!(
        scratch
            .run(&format!("{cli} -x set key"), &value)
            .succeeded(),
        "OK\n"
    );
    assert!(scratch.ok(&format!("{cli} get key")).trim_end() == value);

    let subscriber = scratch.spawn(&format!("{cli} subscribe news"));
    subscriber.line_after("news");
    assert_eq!(scratch.ok(&format!("{cli} publish news unasked")), "1\n");
    subscriber.line_after("unasked");
    assert_all_were_mutual_pdk(&server);
}

/// One port with a KEM certificate and an ECDSA one, on which `kemtls get` has used KEMTLS.
fn site_for_everyone() -> (Scratch, Running, String) {
    let scratch = Scratch::with_pki();
    scratch.ok("ca-tool init --dir web --alg ECDSA-P256 --no-intermediate");
    scratch.ok("ca-tool issue --dir web --out ecdsa --alg ECDSA-P256 127.0.0.1");
    fs::create_dir(scratch.path("www")).unwrap();
    scratch.write(
        "www/index.html",
        "<p id=p></p><script src=page.js></script>",
    );
    scratch.write(
        "www/page.js",
        "p.textContent = 'over ' + performance.getEntries()[0].nextHopProtocol",
    );
    let flags = "--www www --cert ecdsa.pem --key ecdsa.key --report report";
    let (server, address) = scratch.listen(&format!("kemtls server --listen 0 {SERVER} {flags}"));
    assert!(
        scratch
            .ok(&format!("kemtls get {address} {ROOTS}"))
            .contains("page.js")
    );
    assert_eq!(scratch.report("report", 0)["mode"], "kemtls");
    (scratch, server, format!("https://{address}/"))
}

#[test]
#[ignore = "needs curl"]
fn curl_loads_a_page_from_the_kemtls_port() {
    let (scratch, _server, url) = site_for_everyone();
    for version in ["2", "1.1"] {
        let flags = format!("--cacert web/root.pem --http{version} --write-out %{{http_version}}");
        let page = scratch.ok(&format!("{CURL} {flags} {url}"));
        assert_eq!(page, scratch.read("www/index.html") + version);
    }
    assert_eq!(scratch.report("report", 1)["mode"], "tls13");
}

#[test]
#[ignore = "needs Chromium"]
fn chromium_loads_a_page_from_the_kemtls_port() {
    let (scratch, _server, url) = site_for_everyone();
    let key = kem_certs::files::public_key(scratch.path("ecdsa.pem")).unwrap();
    let mut command = scratch.command(&format!(
        "chromium --headless --disable-gpu --disable-quic --no-first-run --no-proxy-server \
         --disable-background-networking --disable-component-update --disable-sync \
         --user-data-dir=profile --ignore-certificate-errors-spki-list={} --dump-dom {url}",
        Base64::encode_string(&key.fingerprint())
    ));
    command.arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
    if rustix::process::geteuid().is_root() {
        command.arg("--no-sandbox");
    }
    let page = Running::spawn(command).finish().succeeded();
    assert!(page.contains("over h2"), "{page}");
    let report = scratch.report("report", 1);
    assert_eq!(
        [&report["mode"], &report["group"]],
        ["tls13", "X25519MLKEM768"]
    );
}

#[test]
#[ignore = "needs HAProxy"]
fn three_servers_behind_haproxy_share_tickets_and_outlive_one() {
    let (scratch, echo) = (Scratch::with_pki(), echo_server());
    scratch.ok("kemtls ticket-keys create tickets");
    let flags = format!("{MUTUAL} --ticket-keys tickets --accept-proxy 127.0.0.1");
    let servers = [(); 3].map(|()| End::server(&scratch, echo, &flags));
    let mut config = String::from(
        "global\n maxconn 200\n\
         defaults\n mode tcp\n timeout connect 5s\n timeout client 1m\n timeout server 1m\n\
         \x20retries 3\n option redispatch 1\n\
         listen kemtls\n bind unix@balancer\n balance roundrobin\n option httpchk GET /healthz\n",
    );
    for (number, server) in servers.iter().enumerate() {
        let status = server.process.line_after("status on 127.0.0.1:");
        config += &format!(
            " server s{number} {} send-proxy-v2 check port {status}\n",
            server.address
        );
    }
    scratch.write("haproxy.cfg", config);
    let _haproxy = scratch.spawn("haproxy -db -f haproxy.cfg");
    wait_for("HAProxy", || {
        scratch.path("balancer").exists().then_some(())
    });
    let client = |flags: &str| {
        let flags = format!("{ROOTS} {CLIENT} --servername localhost {flags}");
        End::client(&scratch, "unix:balancer", &flags)
    };
    let (resuming, learning) = (client(""), client("--key-cache cache"));
    for (client, mode) in [(&resuming, "resumed"), (&learning, "kemtls-pdk")] {
        (0..7).for_each(|_| visit(client).unwrap());
        assert_eq!(
            (client.handshakes("kemtls"), client.handshakes(mode)),
            (1, 6)
        );
        assert_eq!(
            servers.each_ref().map(|server| server.handshakes(mode)),
            [2; 3]
        );
    }

    // Only a connection that began before the server was gone may fail.
    let (visits, is_dead) = (AtomicUsize::new(0), AtomicBool::new(false));
    let [victim, survivors @ ..] = servers;
    thread::scope(|scope| {
        for client in [&resuming, &learning, &resuming, &learning] {
            scope.spawn(|| {
                let mut afterwards = 0;
                while afterwards < 25 && visits.fetch_add(1, Ordering::SeqCst) < 100_000 {
                    let began_afterwards = is_dead.load(Ordering::SeqCst);
                    let result = visit(client);
                    assert!(result.is_ok() || !began_afterwards, "{result:?}");
                    afterwards += usize::from(began_afterwards);
                }
                assert_eq!(afterwards, 25);
            });
        }
        wait_for("load", || {
            (visits.load(Ordering::SeqCst) > 40).then_some(())
        });
        victim.signal(Signal::KILL);
        victim.process.finish();
        is_dead.store(true, Ordering::SeqCst);
    });
    for server in survivors {
        assert!(server.handshakes("resumed") > 2 && server.handshakes("kemtls-pdk") > 2);
    }
}
