//! Tunnel ends, and the plaintext programs on either side of them.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use kemtls_tests::process::{Running, Scratch, program, wait_for};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};

pub(crate) const SERVER: &str = "--cert server.pem --key server.key";
pub(crate) const CLIENT: &str = "--cert client.pem --key client.key";
pub(crate) const ROOTS: &str = "--cacert ca/root.pem";
pub(crate) const MUTUAL: &str = "--cert server.pem --key server.key --client-ca ca/root.pem";
pub(crate) const ANONYMOUS: &str = "--cert server.pem --key server.key --allow-anonymous";
/// Only a hang takes this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

/// One end of a tunnel.
pub(crate) struct End {
    pub(crate) process: Running,
    pub(crate) address: String,
    pub(crate) status: String,
}

impl End {
    pub(crate) fn server(scratch: &Scratch, target: impl ToString, flags: &str) -> Self {
        Self::start(scratch, "server", &target.to_string(), flags)
    }

    pub(crate) fn client(scratch: &Scratch, target: impl ToString, flags: &str) -> Self {
        Self::start(scratch, "client", &target.to_string(), flags)
    }

    fn start(scratch: &Scratch, side: &str, target: &str, flags: &str) -> Self {
        let listen = if flags.contains("--listen") {
            ""
        } else {
            "--listen 0"
        };
        Self::of(scratch.spawn(&format!(
            "kemtls tunnel {side} --target {target} {listen} --status 0 {flags}"
        )))
    }

    /// `tunnel run`, with a status page and these settings in `tunnel.toml`.
    pub(crate) fn run(scratch: &Scratch, settings: &str) -> Self {
        write_settings(scratch, settings);
        Self::of(scratch.spawn("kemtls tunnel run --config tunnel.toml"))
    }

    /// The address of the listener that was announced in this place.
    pub(crate) fn listener(&self, index: usize) -> String {
        wait_for("a listener", || {
            let log = self.process.stderr();
            let lines = log.split_inclusive('\n');
            let mut addresses =
                lines.filter_map(|line| line.strip_prefix("listening on ")?.strip_suffix('\n'));
            addresses.nth(index).map(String::from)
        })
    }

    pub(crate) fn of(process: Running) -> Self {
        Self {
            address: process.line_after("listening on "),
            status: process.line_after("status on "),
            process,
        }
    }

    pub(crate) fn connect(&self) -> TcpStream {
        connect(&self.address)
    }

    pub(crate) fn pid(&self) -> Pid {
        pid(&self.process)
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    pub(crate) fn while_stopped(&self, action: impl FnOnce()) {
        self.signal(Signal::STOP);
        waitid(WaitId::Pid(self.pid()), WaitIdOptions::STOPPED).unwrap();
        action();
        self.signal(Signal::CONT);
    }

    /// The whole response of the status server.
    pub(crate) fn status(&self, path: &str) -> String {
        let mut socket = connect(&self.status);
        write!(socket, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
        io::read_to_string(socket).unwrap()
    }

    /// The sum of the series of `kemtls_NAME` that have `labels` in them.
    pub(crate) fn metric(&self, name: &str, labels: &str) -> u64 {
        let (text, name) = (self.status("/metrics"), format!("kemtls_{name}"));
        let series = text.lines().filter_map(|line| line.strip_prefix(&name));
        let series = series.filter(|rest| rest.starts_with([' ', '{']) && rest.contains(labels));
        series
            .map(|rest| rest.rsplit(' ').next().unwrap().parse::<u64>().unwrap())
            .sum()
    }

    pub(crate) fn wait_for_metric(&self, name: &str, labels: &str, value: u64) {
        wait_for(&format!("{name} {labels} to be {value}"), || {
            (self.metric(name, labels) == value).then_some(())
        });
    }

    pub(crate) fn handshakes(&self, mode: &str) -> u64 {
        self.metric("handshakes_total", &format!("mode=\"{mode}\""))
    }

    /// Sends SIGHUP, and tells whether the new set was taken.
    pub(crate) fn reload(&self) -> bool {
        let (all, good) = (
            self.metric("reloads_total", ""),
            self.metric("reloads_total", "ok"),
        );
        self.signal(Signal::HUP);
        self.wait_for_metric("reloads_total", "", all + 1);
        self.metric("reloads_total", "ok") > good
    }
}

pub(crate) fn write_settings(scratch: &Scratch, settings: &str) {
    scratch.write("tunnel.toml", format!("status = 0\n{settings}"));
}

/// The start of a `[[server]]` that requires a certificate.
pub(crate) const SERVER_TABLE: &str = "[[server]]\nlisten = 0\ncert = ['server.pem']\nkey = ['server.key']\nclient-ca = ['ca/root.pem']\n";

/// A `[[client]]` that shows the certificate `who`, and asks for `name`.
pub(crate) fn client_table(target: &str, name: &str, who: &str) -> String {
    format!(
        "[[client]]\nlisten = 0\ntarget = ['{target}']\nservername = '{name}'\ncacert = ['ca/root.pem']\n\
         cert = ['{who}.pem']\nkey = ['{who}.key']\n"
    )
}

pub(crate) fn route_table(name: &str, target: impl ToString, more: &str) -> String {
    let target = target.to_string();
    format!("[[server.route]]\nname = '{name}'\ntarget = ['{target}']\n{more}\n")
}

/// Issues `stem.pem` and `stem.key` for a client.
pub(crate) fn issue_client(scratch: &Scratch, stem: &str, names: &str) {
    scratch.ok(&format!(
        "ca-tool issue --dir ca --out {stem} --force --profile client {names}"
    ));
}

/// Makes `server.pem` one for every name below `svc.example`.
pub(crate) fn pki_for_routes() -> Scratch {
    let scratch = Scratch::with_pki();
    scratch.ok("ca-tool issue --dir ca --out server --force localhost *.svc.example");
    scratch
}

/// Short connections to an echo server, one after another on each of three threads.
pub(crate) struct Load {
    visits: Arc<AtomicUsize>,
    is_over: Arc<AtomicBool>,
    threads: Vec<JoinHandle<()>>,
}

impl Load {
    pub(crate) fn on(address: &str) -> Self {
        let (visits, is_over) = (Arc::<AtomicUsize>::default(), Arc::<AtomicBool>::default());
        let visitor = |_| {
            let (address, visits, is_over) = (address.to_owned(), visits.clone(), is_over.clone());
            thread::spawn(move || {
                while !is_over.load(Ordering::SeqCst) {
                    visit_at(&address).unwrap();
                    visits.fetch_add(1, Ordering::SeqCst);
                    // The load is to be steady, and not to take the machine.
                    thread::sleep(Duration::from_millis(20));
                }
            })
        };
        let threads = (0..3).map(visitor).collect();
        let load = Self {
            visits,
            is_over,
            threads,
        };
        load.go_on();
        load
    }

    /// Waits for some more connections, and requires that none has failed.
    #[track_caller]
    pub(crate) fn go_on(&self) {
        let goal = self.visits.load(Ordering::SeqCst) + 9;
        let has_failed = || self.threads.iter().any(JoinHandle::is_finished);
        wait_for("more connections", || {
            (has_failed() || self.visits.load(Ordering::SeqCst) >= goal).then_some(())
        });
        assert!(!has_failed(), "a connection failed");
    }

    pub(crate) fn finish(mut self) {
        self.go_on();
        self.is_over.store(true, Ordering::SeqCst);
        self.threads
            .drain(..)
            .for_each(|thread| thread.join().unwrap());
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.is_over.store(true, Ordering::SeqCst);
    }
}

pub(crate) fn pid(process: &Running) -> Pid {
    Pid::from_raw(process.id() as i32).unwrap()
}

/// A command line that may have only this many files open.
pub(crate) fn with_descriptors(scratch: &Scratch, limit: u32, line: &str) -> Command {
    let (name, arguments) = line.split_once(' ').unwrap();
    let mut command = scratch.command("sh -c");
    command.arg(format!("ulimit -n {limit}; exec \"$0\" {arguments}"));
    command.arg(program(name));
    command
}

/// The start of a command line for each of our servers. Both echo.
pub(crate) fn both_servers() -> [String; 2] {
    let tunnel = format!("tunnel server --target {} --allow-anonymous", echo_server());
    ["server", &tunnel].map(|command| format!("kemtls {command} --listen 0"))
}

/// Whether `kemtls client` gets its echo.
pub(crate) fn is_served(scratch: &Scratch, address: &str, flags: &str) -> bool {
    let line = format!("kemtls client {address} --handshake-timeout 60 {flags}");
    scratch.run(&line, "ping").stdout == "ping"
}

/// Speaks another protocol, and waits for the server to hang up.
pub(crate) fn be_refused(address: &str) {
    let mut socket = connect(address);
    socket.write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();
    io::copy(&mut socket, &mut io::sink()).unwrap();
}

/// A pair whose plaintext service is played by the test.
pub(crate) struct Pair {
    pub(crate) server: End,
    pub(crate) client: End,
    pub(crate) target: TcpListener,
    _scratch: Scratch,
}

impl Pair {
    pub(crate) fn start(server_flags: &str, client_flags: &str) -> Self {
        let (scratch, (target, address)) = (Scratch::with_pki(), listener());
        let server = End::server(&scratch, address, &format!("{ANONYMOUS} {server_flags}"));
        let client = End::client(
            &scratch,
            &server.address,
            &format!("{ROOTS} {client_flags}"),
        );
        Self {
            server,
            client,
            target,
            _scratch: scratch,
        }
    }

    /// The application's socket and the service's.
    pub(crate) fn link(&self) -> (TcpStream, TcpStream) {
        (self.client.connect(), accept(&self.target))
    }
}

/// A listener that never blocks, so that a test can see that nobody came.
pub(crate) fn listener() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

pub(crate) fn accept(listener: &TcpListener) -> TcpStream {
    patient(wait_for("a connection", || listener.accept().ok()).0)
}

#[track_caller]
pub(crate) fn assert_nobody_came(listener: &TcpListener) {
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

pub(crate) fn connect(address: &str) -> TcpStream {
    patient(TcpStream::connect(address).unwrap())
}

/// Connects from the loopback address 127.0.0.`host`.
pub(crate) fn connect_from(host: u8, address: &str) -> TcpStream {
    use rustix::net::{AddressFamily, SocketFlags, SocketType, bind, connect, socket_with};
    let flags = SocketFlags::CLOEXEC;
    let socket = socket_with(AddressFamily::INET, SocketType::STREAM, flags, None).unwrap();
    bind(&socket, &SocketAddr::from(([127, 0, 0, host], 0))).unwrap();
    match connect(&socket, &address.parse::<SocketAddr>().unwrap()) {
        // A refusal can be quicker than `connect` returning.
        Ok(()) | Err(rustix::io::Errno::CONNRESET) => {}
        Err(error) => panic!("{error}"),
    }
    patient(socket.into())
}

fn patient(socket: TcpStream) -> TcpStream {
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket.set_write_timeout(Some(PATIENCE)).unwrap();
    socket.set_nodelay(true).unwrap();
    socket
}

/// It lasts as long as the test binary.
pub(crate) fn echo_server() -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            thread::spawn(move || io::copy(&mut &socket, &mut &socket));
        }
    });
    address
}

/// A service that says its word to each client. It lasts as long as the test binary.
pub(crate) fn greeter(word: &'static str) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for mut socket in listener.incoming().flatten() {
            let _ = socket.write_all(word.as_bytes());
        }
    });
    address
}

/// An address that refuses connections for as long as the socket lives.
pub(crate) fn closed_port() -> (tokio::net::TcpSocket, SocketAddr) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap();
    (socket, address)
}

/// A connection to an echo server that has been seen to work.
pub(crate) fn hold_open(address: &str) -> TcpStream {
    let mut socket = connect(address);
    ping(&mut socket).unwrap();
    socket
}

pub(crate) fn ping(socket: &mut (impl Read + Write)) -> io::Result<()> {
    let mut echo = [0; 4];
    socket.write_all(b"ping")?;
    socket.read_exact(&mut echo)?;
    assert_eq!(&echo, b"ping");
    Ok(())
}

/// A whole connection to an echo server, with a clean end.
pub(crate) fn visit(end: &End) -> io::Result<()> {
    visit_at(&end.address)
}

pub(crate) fn visit_at(address: &str) -> io::Result<()> {
    // A refusal can be quicker than `connect` returning.
    let mut socket = patient(TcpStream::connect(address)?);
    ping(&mut socket)?;
    socket.shutdown(Shutdown::Write)?;
    assert_eq!(socket.read(&mut [0])?, 0);
    Ok(())
}

/// Sends data, and requires a reset in answer.
#[track_caller]
pub(crate) fn assert_turned_away(end: &End) {
    assert_eq!(visit(end).unwrap_err().kind(), ErrorKind::ConnectionReset);
}

#[track_caller]
pub(crate) fn expect(mut socket: impl Read, expected: &str) {
    let mut data = vec![0; expected.len()];
    socket.read_exact(&mut data).unwrap();
    assert_eq!(String::from_utf8_lossy(&data), expected);
}

#[track_caller]
pub(crate) fn assert_reset(mut socket: &TcpStream) {
    assert_eq!(
        socket.read(&mut [0]).unwrap_err().kind(),
        ErrorKind::ConnectionReset
    );
}

pub(crate) fn reset(socket: TcpStream) {
    rustix::net::sockopt::set_socket_linger(&socket, Some(Duration::ZERO)).unwrap();
}

pub(crate) fn pattern(len: usize) -> Vec<u8> {
    let words = (0u32..).flat_map(|at| at.wrapping_mul(0x9e37_79b9).to_le_bytes());
    words.take(len).collect()
}
