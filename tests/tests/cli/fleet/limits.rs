//! What a client can take.

use rustix::net::{AddressFamily, SocketType};

use super::*;

impl Site {
    /// A connection from 127.19.0.`host`.
    fn socket_from(&self, host: u8) -> TcpStream {
        let socket = rustix::net::socket_with(
            AddressFamily::INET,
            SocketType::STREAM,
            rustix::net::SocketFlags::CLOEXEC,
            None,
        )
        .unwrap();
        rustix::net::bind(&socket, &SocketAddr::from(([127, 19, 0, host], 0))).unwrap();
        rustix::net::connect(&socket, &self.address).unwrap();
        socket.into()
    }

    fn crl_request(&self) -> String {
        self.head(As::Stranger, "GET /crl") + "\r\n"
    }
}

#[test]
fn a_request_is_bounded_and_a_stranger_s_body_is_never_awaited() {
    let site = Site::serving("");
    site.token("db", "db.example");
    let (host, post) = (As::Token("db"), format!("POST {ENROLL}"));
    let announce = |who, len| {
        site.send(
            who,
            &format!("{}Content-Length: {len}\r\n\r\n", site.head(who, &post)),
        )
    };
    announce(As::Stranger, 100).refused(401, "needs a token");
    announce(host, 262_145).refused(413, "262144 bytes");
    let chunks = format!("10000\r\n{}\r\n", "A".repeat(1 << 16)).repeat(5);
    let chunked = format!(
        "{}Transfer-Encoding: chunked\r\n\r\n{chunks}",
        site.head(host, &post)
    );
    site.send(host, &chunked).refused(413, "262144 bytes");
    site.send(host, &site.post_text(host, ENROLL, &"A".repeat(1 << 18)))
        .refused(400, "");
    let long = format!(
        "{}X: {}\r\n\r\n",
        site.head(host, "GET /crl"),
        "x".repeat(40 << 10)
    );
    site.send(host, &long).refused(431, "");
    site.get(host, ENROLL).refused(405, "use POST");
    site.get(host, "/.well-known/est/csrattrs").refused(204, "");

    // The largest honest request fits.
    site.ok("ca-tool request --prove --alg ML-KEM-1024 --out db db.example");
    site.post(host, ENROLL, &["db.req"]).ok();
}

#[test]
fn strangers_give_way_and_no_address_shuts_another_out() {
    let site = Site::serving("--max-connections 4 --max-connections-per-address 3");
    site.token("db", "db.example");
    site.ok("ca-tool request --alg Ed25519 --out db db.example");
    // The oldest connection of the address with the most, but a host's.
    let mut host = site.connect(site.socket_from(1), As::Stranger).unwrap();
    let names = site
        .head(As::Token("db"), "GET /names")
        .replace("Connection: close\r\n", "")
        + "\r\n";
    host.write_all(names.as_bytes())
        .and_then(|()| host.flush())
        .unwrap();
    let mut answer = Vec::new();
    while !answer.ends_with(b"dns:db.example\n") {
        let mut byte = [0];
        host.read_exact(&mut byte).unwrap();
        answer.extend(byte);
    }
    let stranger = |from| site.connect(site.socket_from(from), As::Stranger);
    let [lone, mut oldest, younger] = [2, 1, 1].map(|from| stranger(from).unwrap());
    assert!(stranger(1).is_err());
    assert_eq!(
        site.service()
            .line_after("turned 127.19.0.1 away at the limit of"),
        "--max-connections-per-address"
    );

    let newcomer = stranger(3).unwrap();
    assert!(oldest.read_exact(&mut [0]).is_err());
    for stream in [newcomer, lone, younger] {
        exchange(stream, &site.crl_request()).ok();
    }
    exchange(
        host,
        &site.post_text(As::Token("db"), ENROLL, &site.read("db.req")),
    )
    .ok();
}

#[test]
fn an_address_that_asks_too_often_is_told_to_wait_and_others_are_served() {
    let site = Site::serving("--max-rate-per-address 1");
    let request = site.crl_request().replace("Connection: close\r\n", "");
    let mut stream = site.connect(site.socket_from(1), As::Stranger).unwrap();
    let requests = request
        .replace("/crl", "/.well-known/est/csrattrs")
        .repeat(100);
    stream
        .write_all(requests.as_bytes())
        .and_then(|()| stream.flush())
        .unwrap();
    let mut answers = String::new();
    let _ = stream.read_to_string(&mut answers);
    assert!(
        (9..100).contains(&answers.matches("HTTP/1.1 204").count()),
        "{answers}"
    );
    assert!(
        answers.contains("HTTP/1.1 429") && answers.contains("retry-after: 1"),
        "{answers}"
    );
    exchange(
        site.connect(site.socket_from(2), As::Stranger).unwrap(),
        &site.crl_request(),
    )
    .ok();
}

#[test]
fn a_host_that_renews_without_end_is_stopped_whatever_its_key_and_others_are_served() {
    let site = Site::serving("--max-renewals 2");
    site.enroll("db", "");
    for _ in 0..2 {
        site.renew("db", "--new-key").succeeded();
    }
    site.renew("db", "").failed(1, &["--max-renewals", "429"]);
    assert_eq!(site.records("db.example").len(), 3);
    site.enroll("web", "");
    site.renew("web", "").succeeded();
}

#[test]
fn a_log_that_nobody_reads_holds_up_no_host_and_no_exit() {
    let mut site = Site::serving("--max-rate-per-address 100000 --max-rate 100000");
    let stalled = site.service().stall_stderr();
    // Each is refused with a line, and together they fill the pipe.
    let requests = "GET /names HTTP/1.1\r\nHost: ca\r\n\r\n".repeat(100) + &site.crl_request();
    for _ in 0..12 {
        site.send(As::Stranger, &requests).refused(401, "X509 CRL");
    }
    site.enroll("db", "");
    for harmless in [Signal::HUP, Signal::USR1] {
        signal(site.service(), harmless);
    }
    site.get(As::Stranger, "/crl").ok();
    signal(site.service(), Signal::TERM);
    let state = format!("/proc/{}/stat", site.service().id());
    until("the exit", || site.read(&state).contains(") Z "));
    drop(stalled);
    site.service.take().unwrap().finish().succeeded();
}

#[test]
#[ignore = "waits for the time limits"]
fn release_only_a_client_that_stalls_at_any_step_is_dropped() {
    let site = Site::serving("");
    site.token("db", "db.example");
    let stalled = |sent: &str| {
        let mut stream = site.connect(site.socket_from(1), As::Stranger).unwrap();
        stream
            .write_all(sent.as_bytes())
            .and_then(|()| stream.flush())
            .unwrap();
        stream
    };
    let (post, silent) = (
        site.post_text(As::Token("db"), ENROLL, "abc"),
        site.socket_from(1),
    );
    silent.set_read_timeout(Some(PATIENCE)).unwrap();
    let idle = site.crl_request().replace("Connection: close\r\n", "");
    let (in_body, started) = (stalled(&post[..post.len() - 1]), std::time::Instant::now());
    let others: [Box<dyn Read>; 4] = [
        Box::new(silent),
        Box::new(stalled("")),
        Box::new(stalled(&post[..20])),
        Box::new(stalled(&idle)),
    ];
    exchange(in_body, "").refused(408, "too slowly");
    for mut stream in others {
        let _ = stream.read_to_end(&mut Vec::new());
    }
    assert!(started.elapsed() < PATIENCE);
}
