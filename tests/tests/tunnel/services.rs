//! PostgreSQL, Redis and HTTP by name, through one process at each end.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;

use kemtls_tests::process::{Running, Scratch, wait_for};
use rustix::process::{Signal, getuid, kill_process};

use crate::outside::CURL;
use crate::support::*;

const NOBODY: u32 = 65534;

/// Debian's HAProxy 2.6 parses every TLV, but hands only the server name to a configuration. So a
/// first stage reads the client's name in Lua, and lets only that client on to the second.
const HAPROXY: &str = r#"
global
    maxconn 50
    lua-load client-name.lua
defaults
    timeout connect 1m
    timeout client 1m
    timeout server 1m
listen by-client
    mode tcp
    bind unix@web.sock
    tcp-request inspect-delay 1m
    tcp-request content set-var(sess.client) lua.client_name if { req.len gt 16 }
    tcp-request content reject if { req.len gt 16 } !{ var(sess.client) -m str client.example }
    tcp-request content accept if { req.len gt 16 }
    log stdout format raw local0
    log-format "served client=%[var(sess.client)]"
    server web unix@page.sock
frontend web
    mode http
    bind unix@page.sock accept-proxy
    http-request return status 200 content-type text/plain lf-string "%[fc_pp_authority] for %[src]"
"#;

/// It stops without leaving a child or shared memory behind.
struct Postgres(Option<Running>);

impl Postgres {
    fn start(folder: &Scratch) -> Self {
        let versions = fs::read_dir("/usr/lib/postgresql").unwrap();
        let programs = versions
            .map(|version| version.unwrap().path().join("bin"))
            .max()
            .unwrap();
        fs::set_permissions(folder.path(""), Permissions::from_mode(0o777)).unwrap();
        let spawn = |line: &str| {
            let mut command = folder.command(&format!("{}/{line}", programs.display()));
            // It refuses to run as root.
            if getuid().is_root() {
                command.uid(NOBODY).gid(NOBODY);
            }
            Running::spawn(command)
        };
        spawn("initdb -D data -U tester --auth trust --no-sync --no-locale")
            .finish()
            .succeeded();
        let sockets = folder.path("").display().to_string();
        let server = Self(Some(spawn(&format!(
            "postgres -D data -F -p 5432 -k {sockets} -c listen_addresses="
        ))));
        server
            .0
            .as_ref()
            .unwrap()
            .line_after("ready to accept connections");
        server
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        let server = self.0.take().unwrap();
        let _ = kill_process(pid(&server), Signal::INT);
        server.finish();
    }
}

#[test]
#[ignore = "needs PostgreSQL, Redis, curl and HAProxy"]
fn one_process_serves_psql_redis_and_curl_by_name_and_haproxy_reads_the_client() {
    let (scratch, database) = (pki_for_routes(), Scratch::empty());
    issue_client(&scratch, "other", "other.example");
    let _postgres = Postgres::start(&database);
    scratch.write("redis.conf", "port 0\nunixsocket redis.sock\nsave \"\"\n");
    let _redis = scratch.spawn("redis-server redis.conf");
    scratch.write("haproxy.cfg", HAPROXY);
    scratch.write(
        "client-name.lua",
        include_str!("../../../packaging/client-name.lua"),
    );
    let haproxy = scratch.spawn("haproxy -db -f haproxy.cfg");
    for socket in ["redis.sock", "page.sock"] {
        wait_for(socket, || UnixStream::connect(scratch.path(socket)).ok());
    }

    let postgres = format!("unix:{}", database.path(".s.PGSQL.5432").display());
    let routes = [
        route_table("db.svc.example", postgres, "allow-dns = ['client.example']"),
        route_table(
            "cache.svc.example",
            "unix:redis.sock",
            "allow-dns = ['client.example']",
        ),
        route_table(
            "web.svc.example",
            "unix:web.sock",
            "send-proxy-identity = true",
        ),
    ];
    let server = End::run(&scratch, &format!("{SERVER_TABLE}{}", routes.concat()));
    let tables = [
        ("db", "client"),
        ("cache", "client"),
        ("web", "client"),
        ("web", "other"),
    ]
    .map(|(name, who)| client_table(&server.address, &format!("{name}.svc.example"), who));
    let clients = End::run(&scratch, &tables.concat());
    let [db, cache, web, web_as_other] = [0, 1, 2, 3].map(|index| clients.listener(index));

    let psql = format!("psql -X -A -t postgresql://tester@{db}/postgres");
    assert_eq!(scratch.run(&psql, "select 6 * 7;").succeeded(), "42\n");
    assert_eq!(
        scratch.ok(&format!("redis-cli -u redis://{cache} incrby n 42")),
        "42\n"
    );
    assert_eq!(
        scratch.ok(&format!("{CURL} http://{web}/")),
        "web.svc.example for 127.0.0.1"
    );
    haproxy.line_after("served client=client.example");
    assert_ne!(
        scratch
            .run(&format!("{CURL} http://{web_as_other}/"), "")
            .code,
        Some(0)
    );
    haproxy.line_after("served client=other.example");
    assert_eq!(server.metric("route_connections_total", ""), 4);
}
