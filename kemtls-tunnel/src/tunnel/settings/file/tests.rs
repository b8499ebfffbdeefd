use super::*;
use crate::tunnel::settings::LogFormat;

const FIXTURE: &str = include_str!("../../../../tests/fixtures/tunnel-v1.toml");

fn checked(text: impl AsRef<[u8]>) -> Result<Settings> {
    let settings = parse(Path::new("etc/t.toml"), text.as_ref())?;
    settings.check().map(|()| settings)
}

#[test]
fn version_1_is_read() {
    let Settings { process, listeners } = checked(FIXTURE).unwrap();
    assert_eq!(process.status.unwrap().port, 9433);
    assert!(process.watch && process.log_format == LogFormat::Json);
    assert_eq!(process.drain_timeout, Some(Duration::from_secs(5)));
    let [first, second] = &listeners[..] else {
        panic!("{listeners:?}")
    };
    let (Role::Client(client), Role::Server(server)) = (&first.role, &second.role) else {
        panic!("{listeners:?}")
    };
    assert_eq!(first.listen.to_string(), "127.0.0.1:6379");
    assert_eq!(first.common.groups.as_ref().unwrap().0.len(), 2);
    assert_eq!(client.target[1].to_string(), "b.example.org:4433");
    let seconds = [
        first.sockets.idle_timeout,
        second.sockets.idle_timeout,
        second.sockets.max_connection_age,
    ];
    assert_eq!(
        seconds.map(|time| time.as_secs_f64()),
        [0.5, 3600.0, 28800.0]
    );
    assert_eq!(server.server.cert, [Path::new("etc/server.pem")]);
    assert_eq!(server.server.key, [Path::new("/keys/server.key")]);

    let routes = server.routes.iter().map(|route| {
        let admits = |name: &str| {
            (route.allow.as_deref().unwrap().iter())
                .any(|rule| rule.matches(&name.parse().unwrap()))
        };
        let admitted = ["web.example.org", "ann@example.org", "a.prod.example.org"].map(admits);
        (
            route.name.as_deref(),
            route.target[0].to_string(),
            admitted,
            route.send_proxy_identity,
        )
    });
    let expected = [
        (
            Some("db.example.org"),
            "127.0.0.1:5432".to_owned(),
            [true, true, false],
            true,
        ),
        (
            Some("*.closed.example.org"),
            "127.0.0.1:8081".to_owned(),
            [false; 3],
            false,
        ),
        (
            None,
            "unix:etc/web.sock".to_owned(),
            [false, false, true],
            false,
        ),
    ];
    assert_eq!(routes.collect::<Vec<_>>(), expected);
}

#[test]
fn a_byte_order_mark_crlf_and_a_missing_version_change_nothing() {
    let read = |text: &str| format!("{:?}", checked(text).unwrap());
    let edited = format!("\u{feff}{FIXTURE}").replace('\n', "\r\n");
    assert_eq!(read(&edited), read(FIXTURE));
    assert_eq!(read(&FIXTURE.replace("version = 1", "")), read(FIXTURE));
}

#[test]
fn a_fault_gives_its_line_and_cause() {
    for (from, to, line, cause) in [
        ("version = 1", "version = 2\nnew = 1", 1, "only version 1"),
        (
            "watch = true",
            "watch = \"yes\"",
            4,
            "watch: give true or false",
        ),
        (
            "watch = true",
            "cert = \"a\"",
            4,
            "unknown key `cert` at the top",
        ),
        ("watch = true", "status = 1", 4, "duplicate key"),
        ("\"json\"", "\"xml\"", 3, "give one of text, json"),
        ("= 6379", "= [6379]", 9, "not this array"),
        ("= 6379", "= \"0.0.0.0:1\"", 8, "plaintext on the network"),
        ("= 6379", "= 9433", 8, "two listeners on 127.0.0.1:9433"),
        ("\"MLKEM1024\"", "\n\"MLKEM9\"", 14, "MLKEM9"),
        ("idle-timeout = 0.5", "idle-timeout = -1", 14, "seconds"),
        (
            "idle-timeout = 0.5",
            "connect-timeout = 0",
            14,
            "cannot be turned off",
        ),
        ("idle-timeout = 0.5", "max-connections = 0", 14, "from 1 to"),
        ("[[server]]", "[server]", 16, "begin each with [[server]]"),
        ("\"server.pem\"", "\"server.pem", 18, "string"),
        ("\"8h\"", "8", 22, "with a unit"),
        ("client-ca = [\"root.pem\"]", "", 25, "required client"),
        ("DB.example.org", "10.0.0.1", 26, "only for DNS names"),
        (
            "allow-email",
            "allow_email",
            29,
            "unknown key `allow_email` in [[server.route]]",
        ),
        ("*.closed.", "db.", 32, "two routes for db.example.org"),
        ("target = 8081", "", 32, "no target"),
        ("name = \"*.closed.example.org\"", "", 37, "only one route"),
    ] {
        let text = FIXTURE.replacen(from, to, 1);
        for text in [format!("\u{feff}{text}").replace('\n', "\r\n"), text] {
            let error = checked(text).unwrap_err().to_string();
            let is_placed = error.starts_with(&format!("etc/t.toml: line {line}: "));
            assert!(is_placed && error.contains(cause), "{to}: {error}");
        }
    }
    let deep = format!("a = {}", "[".repeat(100_000));
    for (text, cause) in [
        (&b"\n\xff\xfe"[..], "line 2: this is not UTF-8"),
        (b"", "no [[server]]"),
        (deep.as_bytes(), "line 1"),
    ] {
        let error = checked(text).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
