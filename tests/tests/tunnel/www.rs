//! `kemtls server --www` and `kemtls get`.

use std::fs;
use std::io::{self, Read, Write};
use std::os::unix::fs::symlink;
use std::os::unix::net::UnixListener;
use std::time::{Duration, SystemTime};

use kemtls_tests::process::{Running, Scratch, wait_for};

use crate::support::*;

pub(crate) fn site(flags: &str) -> (Scratch, Running, String) {
    let scratch = Scratch::with_pki();
    fs::create_dir_all(scratch.path("www/docs")).unwrap();
    scratch.write("www/index.html", "<p>home</p>");
    scratch.write("www/docs/index.html", "docs");
    let (server, address) = scratch.listen(&format!(
        "kemtls server --listen 0 --www www {SERVER} {flags}"
    ));
    (scratch, server, address)
}

/// The whole response to a request that is sent as it is written.
fn raw(scratch: &Scratch, address: &str, request_line: &str, headers: &str) -> String {
    let request = format!("{request_line} HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n");
    scratch
        .run(&format!("kemtls client {address} {ROOTS}"), &request)
        .succeeded()
}

#[track_caller]
fn header<'a>(response: &'a str, name: &str) -> &'a str {
    let found = response.split_once(&format!("\r\n{name}: "));
    found.expect(response).1.lines().next().unwrap()
}

fn set_date(scratch: &Scratch, name: &str, date: SystemTime) {
    let file = fs::File::open(scratch.path(name)).unwrap();
    file.set_modified(date).unwrap();
}

#[test]
fn get_fetches_files_over_both_versions() {
    let (scratch, server, address) = site("");
    let large: String = (0..400_000).map(|n| format!("{n}\n")).collect();
    scratch.write("www/large é.txt", &large);
    scratch.write("www/empty", "");
    for (flags, version) in [("", "HTTP/2.0 200"), ("--alpn http/1.1", "HTTP/1.1 200")] {
        let get = |path| {
            scratch.run(
                &format!("kemtls get https://{address}{path} {ROOTS} {flags}"),
                "",
            )
        };
        let home = get("");
        let said = |words| home.stderr.contains(words);
        assert!(
            said(version) && said("group X25519MLKEM768") && said("server by KEM"),
            "{home:?}"
        );
        assert_eq!(home.succeeded(), "<p>home</p>");
        assert!(get("/large%20é.txt?v=1").succeeded() == large);
        assert_eq!(get("/empty").succeeded(), "");
        assert_eq!(get("/docs/").succeeded(), "docs");
        get("/docs").failed(1, &["301", "./docs/"]);
        get("/missing").failed(1, &["/missing", "404"]);
        let part = format!("kemtls get {address} {ROOTS} {flags} -H Range:bytes=3-6");
        assert_eq!(scratch.ok(&part), "home");
    }
    assert!(!server.stderr().contains("error"), "{}", server.stderr());
    scratch
        .run(&format!("kemtls get http://{address} {ROOTS}"), "")
        .failed(2, &["https://"]);
    let misnamed = format!("kemtls get {address} {ROOTS} --servername db.example");
    scratch.run(&misnamed, "").failed(1, &["db.example"]);
}

#[test]
fn responses_have_their_headers() {
    let (scratch, _server, address) = site("");
    let head = raw(&scratch, &address, "HEAD /", "");
    assert!(head.contains("content-type: text/html") && head.contains("content-length: 11"));
    assert!(head.ends_with("\r\n\r\n"), "{head}");
    let modified = header(&head, "last-modified");
    let again = raw(
        &scratch,
        &address,
        "GET /",
        &format!("If-Modified-Since: {modified}\r\n"),
    );
    assert!(again.starts_with("HTTP/1.1 304"), "{again}");
    assert!(raw(&scratch, &address, "DELETE /", "").starts_with("HTTP/1.1 405"));
    assert!(raw(&scratch, &address, "GET //docs?a", "").contains("location: ./docs/?a\r\n"));
}

#[test]
fn ranges_and_conditions_follow_rfc_9110() {
    let (scratch, _server, address) = site("");
    scratch.write("www/f", "0123456789");
    scratch.write("www/empty", "");
    let date = SystemTime::UNIX_EPOCH + Duration::from_millis(86_400_500);
    set_date(&scratch, "www/f", date);
    let head = raw(&scratch, &address, "HEAD /f", "Range: bytes=0-1\r\n");
    assert_eq!(header(&head, "content-length"), "10");
    let whole = "0123456789";
    for (headers, status, range, body) in [
        ("Range: bytes=2-3", 206, "2-3", "23"),
        ("Range: bytes=8-", 206, "8-9", "89"),
        ("Range: bytes=8-99", 206, "8-9", "89"),
        ("Range: bytes=8-18446744073709551615", 206, "8-9", "89"),
        ("Range: bytes=-1", 206, "9-9", "9"),
        ("Range: bytes=-99", 206, "0-9", whole),
        ("Range: bytes=10-", 416, "*", ""),
        ("Range: bytes=-0", 416, "*", ""),
        ("Range: lines=1-2", 200, "", whole),
        ("Range: bytes=3-2", 200, "", whole),
        ("Range: bytes=0-0,9-9", 200, "", whole),
        ("Range: bytes=9-|If-Range: TAG", 206, "9-9", "9"),
        ("Range: bytes=9-|If-Range: SAME", 206, "9-9", "9"),
        ("Range: bytes=9-|If-Range: W/TAG", 200, "", whole),
        ("Range: bytes=9-|If-Range: EARLIER", 200, "", whole),
        ("Range: bytes=9-|If-Range: LATER", 200, "", whole),
        ("Range: bytes=9-|If-Range: soon", 200, "", whole),
        ("If-None-Match: \"other\", W/TAG", 304, "", ""),
        ("If-Modified-Since: SAME", 304, "", ""),
        ("If-Modified-Since: EARLIER", 200, "", whole),
        ("If-Modified-Since: soon", 200, "", whole),
        (
            "If-None-Match: \"other\"|If-Modified-Since: SAME",
            200,
            "",
            whole,
        ),
        ("If-Match: \"other\"", 412, "", ""),
        ("If-Unmodified-Since: EARLIER", 412, "", ""),
        ("If-Unmodified-Since: SAME", 200, "", whole),
        ("If-Match: TAG|If-Unmodified-Since: EARLIER", 200, "", whole),
    ] {
        let sent = format!("{headers}|")
            .replace('|', "\r\n")
            .replace("EARLIER", "Thu, 01 Jan 1970 23:59:59 GMT")
            .replace("SAME", "Fri, 02 Jan 1970 00:00:00 GMT")
            .replace("LATER", "Fri, 02 Jan 1970 00:00:01 GMT")
            .replace("TAG", header(&head, "etag"));
        let response = raw(&scratch, &address, "GET /f", &sent);
        assert!(
            response.starts_with(&format!("HTTP/1.1 {status}"))
                && response.ends_with(&format!("\r\n\r\n{body}"))
                && response.contains("content-range") != range.is_empty(),
            "{headers}: {response}"
        );
        if !range.is_empty() {
            let expected = format!("bytes {range}/10");
            assert_eq!(header(&response, "content-range"), expected);
        }
    }
    let empty = raw(&scratch, &address, "GET /empty", "Range: bytes=-5\r\n");
    assert!(empty.starts_with("HTTP/1.1 200"), "{empty}");
}

#[test]
fn a_resumed_download_never_splices_two_files() {
    let (scratch, _server, address) = site("");
    // Reproducible builds give every version of a file the same date.
    let publish = |text| {
        scratch.write("www/next", text);
        set_date(&scratch, "www/next", SystemTime::UNIX_EPOCH);
        fs::rename(scratch.path("www/next"), scratch.path("www/f")).unwrap();
    };
    publish("old old");
    let first = raw(&scratch, &address, "GET /f", "Range: bytes=0-2\r\n");
    publish("new new");
    let resume = format!(
        "Range: bytes=3-\r\nIf-Range: {}\r\n",
        header(&first, "etag")
    );
    let rest = raw(&scratch, &address, "GET /f", &resume);
    assert!(
        rest.starts_with("HTTP/1.1 200") && rest.ends_with("new new"),
        "{rest}"
    );
}

#[test]
fn a_file_of_any_date_is_served() {
    let (scratch, _server, address) = site("");
    let years = |count: u64| Duration::from_secs(count * 365 * 86_400);
    for date in [
        SystemTime::UNIX_EPOCH - years(1),
        SystemTime::UNIX_EPOCH + years(9000),
    ] {
        set_date(&scratch, "www/index.html", date);
        let since = "If-Modified-Since: Fri, 02 Jan 1970 00:00:00 GMT\r\n";
        let response = raw(&scratch, &address, "GET /", since);
        assert!(
            response.ends_with("<p>home</p>") && !response.contains("last-modified"),
            "{response}"
        );
    }
}

#[test]
fn a_link_does_not_reveal_a_hidden_file_or_a_key() {
    let (scratch, _server, address) = site("");
    fs::create_dir_all(scratch.path("www/.git")).unwrap();
    fs::create_dir_all(scratch.path("www/page")).unwrap();
    scratch.write("www/.env", "secret");
    scratch.write("www/.git/config", "secret");
    for (to, link) in [
        (".env", "www/env"),
        (".git", "www/git"),
        ("../.env", "www/page/index.html"),
    ] {
        symlink(to, scratch.path(link)).unwrap();
    }
    // The key in use, and the one that has taken its name since.
    fs::hard_link(scratch.path("server.key"), scratch.path("www/old")).unwrap();
    fs::rename(scratch.path("client.key"), scratch.path("server.key")).unwrap();
    fs::hard_link(scratch.path("server.key"), scratch.path("www/new")).unwrap();
    for path in ["/env", "/git", "/git/config", "/page/", "/old", "/new"] {
        let response = raw(&scratch, &address, &format!("GET {path}"), "");
        assert!(response.starts_with("HTTP/1.1 404"), "{path}: {response}");
    }
}

#[test]
fn a_release_that_is_published_by_a_link_is_served() {
    let scratch = Scratch::with_pki();
    // Each is laid out as Kubernetes lays out a volume.
    for release in ["one", "two"] {
        fs::create_dir_all(scratch.path(format!("{release}/..2026_01"))).unwrap();
        scratch.write(&format!("{release}/..2026_01/index.html"), release);
        for (to, link) in [("..2026_01", "..data"), ("..data/index.html", "index.html")] {
            symlink(to, scratch.path(release).join(link)).unwrap();
        }
    }
    symlink("one", scratch.path("current")).unwrap();
    let (_server, address) =
        scratch.listen(&format!("kemtls server --listen 0 --www current {SERVER}"));
    let get = |path| scratch.run(&format!("kemtls get {address}{path} {ROOTS}"), "");
    assert_eq!(get("/").succeeded(), "one");
    get("/..data/index.html").failed(1, &["404"]);
    symlink("two", scratch.path("next")).unwrap();
    fs::rename(scratch.path("next"), scratch.path("current")).unwrap();
    assert_eq!(get("/").succeeded(), "two");
}

#[test]
fn a_request_that_would_hold_much_memory_is_refused() {
    let (scratch, _server, address) = site("");
    let redirected = format!("GET /docs?{}", "a".repeat(5000));
    assert!(raw(&scratch, &address, &redirected, "").starts_with("HTTP/1.1 414"));
    // The server may leave while the rest is on its way.
    let endless = format!("GET / HTTP/1.1\r\nCookie: {}\r\n\r\n", "a".repeat(300_000));
    let client = scratch.run(&format!("kemtls client {address} {ROOTS}"), &endless);
    assert!(!client.stdout.contains("200 OK"), "{client:?}");
}

#[test]
fn get_takes_any_url_and_refuses_too_many_headers() {
    let (scratch, _server, address) = site("");
    scratch.write("www/<a>`\"b\"", "odd");
    for (path, body) in [
        ("/?u=https://x", "<p>home</p>"),
        ("/./docs/./ -H Name:é", "docs"),
        ("/<a>`\"b\"?\"<>", "odd"),
    ] {
        assert_eq!(
            scratch.ok(&format!("kemtls get {address}{path} {ROOTS}")),
            body
        );
    }
    let headers: String = (0..25_000).map(|n| format!(" -Hh{n}:1")).collect();
    scratch
        .run(&format!("kemtls get {address} {ROOTS}{headers}"), "")
        .failed(2, &["--header"]);
}

#[test]
fn nothing_outside_the_directory_is_served() {
    let (scratch, _server, address) = site("");
    fs::create_dir_all(scratch.path("www/trap")).unwrap();
    fs::create_dir_all(scratch.path("www2")).unwrap();
    for name in ["secret", "www2/secret", "www/.env"] {
        scratch.write(name, "secret");
    }
    for (to, link) in [
        ("../secret", "www/out"),
        ("..", "www/up"),
        ("../www2", "www/sibling"),
        ("../../secret", "www/trap/index.html"),
        ("loop", "www/loop"),
        ("docs", "www/inside"),
    ] {
        symlink(to, scratch.path(link)).unwrap();
    }
    let _socket = UnixListener::bind(scratch.path("www/socket")).unwrap();
    let absolute = format!("/{}", scratch.path("secret").display());
    for path in [
        "/../secret",
        "/%2e%2e/secret",
        "/docs/..%2f..%2fsecret",
        "/..%5csecret",
        &absolute,
        "/out",
        "/up/secret",
        "/up",
        "/sibling/secret",
        "/trap/",
        "/loop",
        "/.env",
        "/index.html%00",
        "/%ff",
        "/socket",
    ] {
        let response = raw(&scratch, &address, &format!("GET {path}"), "");
        assert!(response.starts_with("HTTP/1.1 404"), "{path}: {response}");
    }
    assert!(raw(&scratch, &address, "GET /inside/", "").ends_with("docs"));
}

#[test]
fn the_servers_own_keys_are_not_served() {
    let scratch = Scratch::with_pki();
    let line = format!("kemtls server --listen 0 {SERVER} --keylogfile keys.log --www");
    let (_server, address) = scratch.listen(&format!("{line} ."));
    let get = |path| scratch.run(&format!("kemtls get {address}/{path} {ROOTS}"), "");
    assert_eq!(get("server.pem").succeeded(), scratch.read("server.pem"));
    get("server.key").failed(1, &["404"]);
    get("keys.log").failed(1, &["404"]);
    scratch
        .run(&format!("{line} server.pem"), "")
        .failed(1, &["server.pem", "Not a directory"]);
}

#[test]
fn a_request_in_early_data_is_answered() {
    let (scratch, _server, address) = site("--early-data");
    scratch.write("request", "GET / HTTP/1.0\r\n\r\n");
    let line = format!("kemtls client {address} --pin server.pub --early-data request");
    wait_for("the server to take 0-RTT data", || {
        let client = scratch.run(&line, "");
        let accepted = client.stderr.contains("0-RTT accepted");
        assert!(client.succeeded().ends_with("<p>home</p>"));
        accepted.then_some(())
    });
}

#[test]
fn an_idle_client_is_dropped() {
    let (scratch, server, address) = site("--idle-timeout 3");
    for (alpn, words) in [
        ("h2", "without close_notify"),
        ("http/1.1", "the server has closed"),
    ] {
        let client = scratch.spawn(&format!("kemtls client {address} {ROOTS} --alpn {alpn}"));
        client.line_after(words);
    }
    server.line_after("--idle-timeout");
}

#[test]
fn get_fails_on_a_short_or_stalled_response() {
    let (scratch, (target, address)) = (Scratch::with_pki(), listener());
    let server = End::server(&scratch, address, ANONYMOUS);
    for (response, ending, words) in [
        (
            "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf",
            "close",
            "body",
        ),
        ("HTTP/1.1 200 OK\r\n\r\nhalf", "reset", "reset"),
        ("HTTP/1.1 200 OK\r\n\r\nhalf", "stall", "--idle-timeout"),
    ] {
        let get = scratch.spawn(&format!(
            "kemtls get {}/a?b {ROOTS} --idle-timeout 3",
            server.address
        ));
        let (mut socket, mut request) = (accept(&target), Vec::new());
        while !request.ends_with(b"\r\n\r\n") {
            assert_eq!(io::copy(&mut (&socket).take(1), &mut request).unwrap(), 1);
        }
        let request = String::from_utf8(request).unwrap();
        assert!(request.starts_with("GET /a?b HTTP/1.1\r\n") && request.contains(&server.address));
        socket.write_all(response.as_bytes()).unwrap();
        match ending {
            "close" => drop(socket),
            "reset" => reset(socket),
            _ => {}
        }
        let ended = get.finish();
        assert!(
            ended.code == Some(1) && ended.stderr.contains(words),
            "{ended:?}"
        );
    }
}

#[test]
fn get_sends_a_host_header_as_the_authority_of_http_2() {
    let (scratch, (target, address)) = (Scratch::with_pki(), listener());
    let server = End::server(&scratch, address, &format!("{ANONYMOUS} --alpn h2"));
    let line = format!("kemtls get {} {ROOTS} -H Host:a", server.address);
    let _get = scratch.spawn(&line);
    let mut socket = accept(&target);
    expect(&socket, "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n");
    let (mut head, mut payload) = ([0; 9], Vec::new());
    while head[3] != 1 {
        socket.read_exact(&mut head).unwrap();
        payload.resize(head[2].into(), 0);
        socket.read_exact(&mut payload).unwrap();
    }
    // RFC 7541: GET, https, and then :authority with a value of one byte.
    assert!(
        matches!(payload[..], [0x82, 0x87, 0x41, 0x01 | 0x81, ..]),
        "{payload:x?}"
    );
}
