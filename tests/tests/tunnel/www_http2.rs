//! `kemtls server --www` and HTTP/2 clients that stall, written frame by frame.

use std::fs;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::thread;
use std::time::Duration;

use kemtls_core::{ClientConfig, Standing};
use kemtls_pdk::{KnownKeys, read_key};
use kemtls_tests::process::{Running, Scratch, wait_for};
use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit, setrlimit};

use crate::support::*;
use crate::www::site;

const DATA: u8 = 0;
const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
const SETTINGS: u8 = 4;
const PING: u8 = 6;
const WINDOW_UPDATE: u8 = 8;
const END_STREAM: u8 = 1;
const END_HEADERS: u8 = 4;
const WIDE: u32 = 1 << 30;
const MIB: u64 = 1 << 20;

struct Peer(kemtls_blocking::Stream<TcpStream>);

/// The 32 streams that a client may have open.
fn streams() -> impl Iterator<Item = u32> {
    (1..64).step_by(2)
}

impl Peer {
    /// The server may send `window` bytes on each stream.
    fn connect(scratch: &Scratch, address: &str, window: u32) -> Self {
        let pin = read_key(Standing::Pin, scratch.path("server.pub")).unwrap();
        let keys = std::sync::Arc::new(KnownKeys::new().for_every_name(pin));
        let config = ClientConfig::builder().key_store(keys).alpn(["h2"]);
        let (config, name) = (config.build().unwrap(), "localhost".try_into().unwrap());
        let stream = kemtls_blocking::connect(&config, name, connect(address), PATIENCE);
        let mut peer = Self(stream.unwrap());
        peer.0
            .write_all(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
            .unwrap();
        let initial_window = [&[0, 4][..], &window.to_be_bytes()].concat();
        peer.send(SETTINGS, 0, 0, &initial_window).unwrap();
        peer.widen(0);
        peer
    }

    fn send(&mut self, kind: u8, flags: u8, stream: u32, payload: &[u8]) -> io::Result<()> {
        let len = (payload.len() as u32).to_be_bytes();
        let frame = [&len[1..], &[kind, flags], &stream.to_be_bytes(), payload];
        self.0.write_all(&frame.concat())?;
        self.0.flush()
    }

    fn widen(&mut self, stream: u32) {
        self.send(WINDOW_UPDATE, 0, stream, &WIDE.to_be_bytes())
            .unwrap();
    }

    fn request(&mut self, stream: u32, method: &str, path: &str) {
        // The names are :method, :path, :scheme and :authority in RFC 7541's static table.
        let fields = [(2, method), (4, path), (6, "https"), (1, "localhost")];
        let block =
            fields.map(|(name, value)| [&[name, value.len() as u8], value.as_bytes()].concat());
        self.send(HEADERS, END_STREAM | END_HEADERS, stream, &block.concat())
            .unwrap();
    }

    /// The next frame's kind, flags, stream and payload.
    fn receive(&mut self) -> io::Result<(u8, u8, u32, Vec<u8>)> {
        let mut head = [0; 9];
        self.0.read_exact(&mut head)?;
        let [high, middle, low, kind, flags, stream @ ..] = head;
        let mut payload = vec![0; u32::from_be_bytes([0, high, middle, low]) as usize];
        self.0.read_exact(&mut payload)?;
        Ok((kind, flags, u32::from_be_bytes(stream), payload))
    }

    fn wait_for(&mut self, kind: u8) -> io::Result<()> {
        while self.receive()?.0 != kind {}
        Ok(())
    }

    /// What is left of a response, or `None` if the server gives it up.
    fn body(&mut self, stream: u32) -> Option<Vec<u8>> {
        let mut body = Vec::new();
        loop {
            let (kind, flags, of, payload) = self.receive().unwrap();
            match kind {
                _ if of != stream => continue,
                RST_STREAM => return None,
                DATA => body.extend(payload),
                _ => {}
            }
            if flags & END_STREAM != 0 {
                return Some(body);
            }
        }
    }
}

/// The number after `label` in one of the kernel's files on a process.
fn figure(server: &Running, file: &str, label: &str) -> u64 {
    let text = fs::read_to_string(format!("/proc/{}/{file}", server.id())).unwrap();
    let mut words = text.split_once(label).unwrap().1.split_whitespace();
    words.next().unwrap().parse().unwrap()
}

/// The bytes that the kernel holds for the clients of a listener.
fn unsent(address: &str) -> u64 {
    let port: u16 = address.rsplit(':').next().unwrap().parse().unwrap();
    let table = fs::read_to_string("/proc/net/tcp").unwrap();
    let rows = table
        .lines()
        .map(|row| Vec::from_iter(row.split_whitespace()));
    rows.filter(|row| row[1].ends_with(&format!(":{port:04X}")))
        .map(|row| u64::from_str_radix(&row[4][..8], 16).unwrap())
        .sum()
}

/// Each client asks for a large file on every stream. Half of them leave it in the socket, and the
/// others give it no window. Returns the most that the server and its sockets then took, in bytes.
fn cost_of_stalled_clients(count: usize) -> u64 {
    let (scratch, server, address) = site("--idle-timeout 0");
    let large = fs::File::create(scratch.path("www/large")).unwrap();
    large.set_len(64 * MIB).unwrap();
    let cap = |resource, limit| {
        let (pid, limit) = (Pid::from_raw(server.id() as i32), Some(limit));
        prlimit(
            pid,
            resource,
            Rlimit {
                current: limit,
                maximum: limit,
            },
        )
        .unwrap();
    };
    // The stacks of the threads that it has count towards this cap, though they are mostly unused.
    cap(
        Resource::Data,
        (figure(&server, "status", "VmData:") << 10) + 512 * MIB,
    );
    cap(Resource::Nofile, count as u64 + 320);

    let stall = |window| {
        let mut peer = Peer::connect(&scratch, &address, window);
        streams().for_each(|stream| peer.request(stream, "GET", "/large"));
        peer.wait_for(HEADERS).unwrap();
        peer
    };
    let peers = Vec::from_iter([WIDE, 0].into_iter().cycle().take(count).map(stall));
    let mut read = 0;
    wait_for("the server to stop reading the file", || {
        thread::sleep(Duration::from_millis(200));
        let before = std::mem::replace(&mut read, figure(&server, "io", "rchar:"));
        (before == read).then_some(())
    });

    let threads = figure(&server, "status", "Threads:");
    let page = "0123456789".repeat(100_000);
    scratch.write("www/page", &page);
    assert!(scratch.ok(&format!("kemtls get {address}/page {ROOTS}")) == page);
    let cost = (figure(&server, "status", "VmHWM:") << 10) + unsent(&address);
    // None of them was turned away to make room.
    for mut peer in peers.into_iter().skip(1).step_by(2) {
        peer.widen(63);
        peer.wait_for(DATA).unwrap();
    }
    println!(
        "{count} stalled clients: {} MiB, {threads} threads",
        cost / MIB
    );
    cost
}

#[test]
fn stalled_clients_hold_little_memory_and_few_descriptors() {
    assert!(cost_of_stalled_clients(40) < 64 * MIB);
}

#[test]
#[ignore = "needs 2,000 descriptors"]
fn a_thousand_stalled_clients_fit_in_512_mib_while_another_is_served() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(
        Resource::Nofile,
        Rlimit {
            current: maximum,
            maximum,
        },
    )
    .unwrap();
    assert!(cost_of_stalled_clients(1000) < 512 * MIB);
}

#[test]
fn paused_streams_do_not_hold_up_another_and_none_is_spliced() {
    let (scratch, _server, address) = site("");
    let old = pattern(200_000);
    scratch.write("www/f", &old);
    let mut peer = Peer::connect(&scratch, &address, 0);
    for stream in streams() {
        peer.request(stream, "GET", "/f");
        peer.wait_for(HEADERS).unwrap();
    }
    peer.widen(63);
    assert!(peer.body(63).unwrap() == old);

    scratch.write("www/next", [0; 200_000]);
    fs::rename(scratch.path("www/next"), scratch.path("www/f")).unwrap();
    // The first streams keep their file open, and the others find that it has gone.
    peer.widen(1);
    assert!(peer.body(1).unwrap() == old);
    peer.widen(61);
    assert!(peer.body(61).is_none());
}

#[test]
fn pings_do_not_keep_a_connection() {
    let (scratch, server, address) = site("--idle-timeout 3");
    for has_a_stalled_stream in [false, true] {
        let mut peer = Peer::connect(&scratch, &address, 0);
        if has_a_stalled_stream {
            peer.request(1, "GET", "/");
        }
        wait_for("the server to leave", || {
            let sent = peer.send(PING, 0, 0, &[0; 8]);
            sent.and_then(|()| peer.wait_for(PING)).err()
        });
    }
    server.line_after("--idle-timeout");
}

#[test]
fn a_slow_download_outlasts_the_idle_timeout() {
    let (scratch, _server, address) = site("--idle-timeout 3");
    let mut peer = Peer::connect(&scratch, &address, 0);
    peer.request(1, "GET", "/");
    for _ in "<p>home</p>".bytes() {
        thread::sleep(Duration::from_millis(450));
        peer.send(WINDOW_UPDATE, 0, 1, &1u32.to_be_bytes()).unwrap();
        peer.wait_for(DATA).unwrap();
    }
}

#[test]
fn no_answer_to_head_has_a_body() {
    let (scratch, _server, address) = site("");
    let mut peer = Peer::connect(&scratch, &address, WIDE);
    for (stream, path) in streams().zip(["/", "/docs", "/missing"]) {
        peer.request(stream, "HEAD", path);
        assert_eq!(peer.body(stream).unwrap(), b"", "{path}");
    }
}

#[test]
fn open_files_leave_every_connection_its_descriptor() {
    let scratch = Scratch::with_pki();
    fs::create_dir(scratch.path("www")).unwrap();
    scratch.write("www/f", pattern(200_000));
    scratch.write("www/index.html", "home");
    let line = format!("kemtls server --listen 0 --www www --idle-timeout 0 {SERVER}");
    let server = Running::spawn(with_descriptors(&scratch, 64, &line));
    let address = server.line_after("listening on ");
    let stall = |_| {
        let mut peer = Peer::connect(&scratch, &address, 0);
        for stream in streams().take(4) {
            peer.request(stream, "GET", "/f");
            peer.wait_for(HEADERS).unwrap();
        }
        peer
    };
    let _peers = Vec::from_iter((0..20).map(stall));
    assert_eq!(scratch.ok(&format!("kemtls get {address} {ROOTS}")), "home");
}
