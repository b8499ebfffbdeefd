//! `ca-tool serve` and its hosts. Linux has a whole network on loopback.

#![cfg(target_os = "linux")]

mod agent;
mod durability;
mod enrolment;
mod limits;
mod outside;
mod rotation;

use std::io::{Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::ops::Deref;
use std::sync::atomic::{AtomicU8, Ordering};
use std::time::Duration;

use kem_certs::{CertificateInfo, Verifier, files};
use kemtls_core::{Authentication, ClientConfig};
use kemtls_tests::process::{Finished, Running, Scratch, wait_for};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

const ENROLL: &str = "/.well-known/est/simpleenroll";
const REENROLL: &str = "/.well-known/est/simplereenroll";
const PATIENCE: Duration = Duration::from_secs(60);

/// A folder with a CA in `ca/` and its root in `roots.pem`, and that CA's service.
struct Site {
    /// Goes first, so that it writes nothing while the folder is removed.
    service: Option<Running>,
    scratch: Scratch,
    address: SocketAddr,
}

/// What a client shows, by the name of its files.
#[derive(Clone, Copy)]
enum As<'a> {
    Stranger,
    Token(&'a str),
    Holder(&'a str),
}

#[derive(Debug)]
struct Answer {
    status: u16,
    body: String,
}

impl Site {
    fn serving(flags: &str) -> Self {
        let mut site = Self::after("ca-tool init --dir ca --alg Ed25519");
        site.serve(&format!("--dir ca {flags}"));
        site
    }

    /// With the CA that `command` makes, and no service yet.
    fn after(command: &str) -> Self {
        // An address of its own, so that nobody takes its port while it is down.
        static SITES: AtomicU8 = AtomicU8::new(1);
        let host = Ipv4Addr::new(127, 18, 0, SITES.fetch_add(1, Ordering::Relaxed));
        let scratch = Scratch::empty();
        std::os::unix::fs::symlink(
            concat!(env!("CARGO_MANIFEST_DIR"), "/../ca-tool/tests/fixtures"),
            scratch.path("fixtures"),
        )
        .unwrap();
        scratch.ok(command);
        scratch.write("roots.pem", scratch.read("ca/root.pem"));
        Self {
            service: None,
            scratch,
            address: (host, 0).into(),
        }
    }

    /// Kills the service, and starts one on the same port.
    fn serve(&mut self, flags: &str) {
        self.service = None;
        let (address, name) = (self.address, self.address.ip());
        let (service, address) =
            self.listen(&format!("ca-tool serve --listen {address} {flags} {name}"));
        (self.service, self.address) = (Some(service), address.parse().unwrap());
    }

    fn service(&self) -> &Running {
        self.service.as_ref().unwrap()
    }

    /// Writes `HOST.token`. `flags` include the names.
    fn token(&self, host: &str, flags: &str) {
        self.write(
            &format!("{host}.token"),
            self.ok(&format!("ca-tool token --dir ca {flags}")),
        );
    }

    fn enroll_line(&self, token: &str, out: &str) -> String {
        let url = format!("https://{}", self.address);
        format!("ca-tool enroll {url} --cacert roots.pem --token-file {token}.token --out {out}")
    }

    /// Enrols `HOST.example` with a token of these flags.
    fn enroll(&self, host: &str, flags: &str) {
        self.token(host, &format!("{flags} {host}.example"));
        self.ok(&self.enroll_line(host, host));
    }

    fn agent_line(&self, host: &str, flags: &str) -> String {
        format!(
            "ca-tool agent https://{} --cacert roots.pem --out {host} {flags}",
            self.address
        )
    }

    fn renew(&self, host: &str, flags: &str) -> Finished {
        self.run(
            &self.agent_line(host, &format!("--once --force {flags}")),
            "",
        )
    }

    fn leaf(&self, host: &str) -> CertificateInfo {
        let [chain, key] = ["pem", "key"].map(|kind| self.path(format!("{host}.{kind}")));
        CertificateInfo::of(&files::credential(chain, key).unwrap().chain()[0]).unwrap()
    }

    /// What `list` shows of the certificates whose first name is `name`.
    fn records(&self, name: &str) -> Vec<Value> {
        let mut rows: Vec<Value> =
            serde_json::from_str(&self.ok("ca-tool list --dir ca --json")).unwrap();
        rows.retain(|row| row["names"][0] == name);
        rows
    }

    fn record(&self, host: &str) -> Value {
        let leaf = self.leaf(host);
        let mut rows = self.records(&leaf.names[0].to_string()).into_iter();
        rows.find(|row| row["serial"] == leaf.serial.to_string())
            .unwrap()
    }

    fn connect(
        &self,
        socket: TcpStream,
        who: As<'_>,
    ) -> std::io::Result<kemtls_blocking::Stream<TcpStream>> {
        let roots = Verifier::builder().roots(files::certificates(self.path("roots.pem")).unwrap());
        let mut config = ClientConfig::builder().verifier(roots.build().unwrap());
        if let As::Holder(host) = who {
            let [chain, key] = ["pem", "key"].map(|kind| self.path(format!("{host}.{kind}")));
            let credential = files::credential(chain, key).unwrap();
            if credential.key().as_kem().is_none() {
                config = config.authentication(Authentication::Signature);
            }
            config = config.credential(credential);
        }
        socket.set_read_timeout(Some(PATIENCE))?;
        kemtls_blocking::connect(
            &config.build().unwrap(),
            self.address.ip().into(),
            socket,
            PATIENCE,
        )
    }

    /// The head of a request, up to its last line.
    fn head(&self, who: As<'_>, method_and_path: &str) -> String {
        let token = match who {
            As::Token(host) => format!(
                "Authorization: Bearer {}\r\n",
                self.read(&format!("{host}.token")).trim()
            ),
            _ => String::new(),
        };
        format!(
            "{method_and_path} HTTP/1.1\r\nHost: ca\r\nConnection: close\r\n\
             Accept: application/pem-certificate-chain\r\n{token}"
        )
    }

    fn post_text(&self, who: As<'_>, path: &str, body: &str) -> String {
        let head = self.head(who, &format!("POST {path}"));
        format!("{head}Content-Length: {}\r\n\r\n{body}", body.len())
    }

    fn send(&self, who: As<'_>, request: &str) -> Answer {
        let socket = TcpStream::connect(self.address).unwrap();
        exchange(self.connect(socket, who).unwrap(), request)
    }

    fn get(&self, who: As<'_>, path: &str) -> Answer {
        self.send(who, &(self.head(who, &format!("GET {path}")) + "\r\n"))
    }

    /// Posts these files, one after the other.
    fn post(&self, who: As<'_>, path: &str, files: &[&str]) -> Answer {
        let body: String = files.iter().map(|file| self.read(file)).collect();
        self.send(who, &self.post_text(who, path, &body))
    }
}

impl Deref for Site {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.scratch
    }
}

impl Answer {
    #[track_caller]
    fn ok(self) -> String {
        assert_eq!(self.status, 200, "{self:?}");
        self.body
    }

    #[track_caller]
    fn refused(self, status: u16, words: &str) {
        assert!(
            self.status == status && self.body.contains(words),
            "{status} {words}: {self:?}"
        );
    }
}

fn exchange(mut stream: impl Read + Write, request: &str) -> Answer {
    stream
        .write_all(request.as_bytes())
        .and_then(|()| stream.flush())
        .unwrap();
    let mut text = String::new();
    let ended = stream.read_to_string(&mut text);
    let (head, body) = text
        .split_once("\r\n\r\n")
        .unwrap_or_else(|| panic!("{ended:?}: {text}"));
    Answer {
        status: head[9..12].parse().unwrap(),
        body: body.to_owned(),
    }
}

fn signal(process: &Running, signal: Signal) {
    kill_process(
        Pid::from_raw(process.id().try_into().unwrap()).unwrap(),
        signal,
    )
    .unwrap();
}

fn until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || {
        std::thread::sleep(Duration::from_millis(20));
        condition().then_some(())
    });
}
