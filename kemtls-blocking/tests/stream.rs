//! Both ends of the blocking stream, on two threads over loopback.

use std::io::{self, BufRead, ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread::{sleep, spawn};
use std::time::{Duration, SystemTime};

use kem_certs::{Authority, CaParams, Credential, LeafParams, PrivateKey, Purpose, Verifier};
use kemtls_blocking::{Stream, accept, connect};
use kemtls_core::{Alert, ClientConfig, Connection, ConnectionOptions, Error, ServerConfig};

const TIMEOUT: Duration = Duration::from_secs(30);

fn kem_key() -> PrivateKey {
    PrivateKey::generate("ML-KEM-768".parse().unwrap()).unwrap()
}

fn configs() -> (ClientConfig, ServerConfig) {
    let ca = Authority::root("ML-DSA-44".parse().unwrap(), &CaParams::new("Test CA")).unwrap();
    let issue = |purpose, name: &str| {
        let (key, params) = (kem_key(), LeafParams::new(purpose, [name.parse().unwrap()]));
        Credential::new(vec![ca.issue(key.public_key(), &params).unwrap()], key).unwrap()
    };
    let roots = Verifier::builder().roots([ca.certificate().clone()]);
    let roots = roots.build().unwrap();
    let client = ClientConfig::builder()
        .verifier(roots.clone())
        .credential(issue(Purpose::Client, "web.example"));
    let server = ServerConfig::builder()
        .credential(issue(Purpose::Server, "localhost"))
        .require_client_certificate(roots);
    (client.build().unwrap(), server.build().unwrap())
}

fn sockets() -> (TcpStream, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    client.set_read_timeout(Some(TIMEOUT)).unwrap();
    (client, listener.accept().unwrap().0)
}

fn streams() -> (Stream<TcpStream>, Stream<TcpStream>) {
    let ((client, server), (near, far)) = (configs(), sockets());
    let server = spawn(move || accept(&server, far, TIMEOUT).unwrap());
    let client = connect(&client, "localhost".try_into().unwrap(), near, TIMEOUT);
    (client.unwrap(), server.join().unwrap())
}

fn start<IO>(config: &ClientConfig, options: ConnectionOptions, io: IO) -> Stream<IO> {
    let name = "localhost".try_into().unwrap();
    Stream::new(
        Connection::client(config, name, options, SystemTime::now()).unwrap(),
        io,
    )
}

fn alert_of(error: &io::Error) -> Option<Alert> {
    error.get_ref()?.downcast_ref::<Error>()?.alert()
}

fn echo_at_the_end(stream: &mut Stream<TcpStream>) {
    let mut data = Vec::new();
    stream.read_to_end(&mut data).unwrap();
    stream.write_all(&data).unwrap();
    stream.close().unwrap();
}

#[test]
fn a_reply_follows_a_half_close() {
    let (mut client, mut server) = streams();
    let names = server.connection().peer().unwrap().names();
    assert_eq!(names, ["web.example".parse().unwrap()]);
    assert!(client.get_ref().nodelay().unwrap());
    assert_eq!(client.get_ref().read_timeout().unwrap(), Some(TIMEOUT));
    assert_eq!(server.get_ref().read_timeout().unwrap(), None);

    let server = spawn(move || echo_at_the_end(&mut server));
    let data: Vec<u8> = (0..500_000u32).flat_map(u32::to_le_bytes).collect();
    client.update_keys().unwrap();
    client.write_all(&data).unwrap();
    client.close().unwrap();
    assert_eq!(
        client.write(b"late").unwrap_err().kind(),
        ErrorKind::BrokenPipe
    );
    let mut reply = Vec::new();
    client.read_to_end(&mut reply).unwrap();
    assert!(reply == data);
    server.join().unwrap();
}

#[test]
fn a_read_that_timed_out_can_be_repeated() {
    let (mut client, mut server) = streams();
    let mut line = String::new();
    client
        .get_ref()
        .set_read_timeout(Some(Duration::from_millis(10)))
        .unwrap();
    let kind = client.read_line(&mut line).unwrap_err().kind();
    assert!(matches!(kind, ErrorKind::WouldBlock | ErrorKind::TimedOut));
    client.get_ref().set_read_timeout(Some(TIMEOUT)).unwrap();
    server.write_all(b"late\n").unwrap();
    client.read_line(&mut line).unwrap();
    assert_eq!(line, "late\n");
}

#[test]
fn a_refused_peer_gets_the_alert() {
    let ((client, server), (near, far)) = (configs(), sockets());
    let server = spawn(move || accept(&server, far, TIMEOUT).unwrap_err());
    let error = connect(&client, "db.example".try_into().unwrap(), near, TIMEOUT).unwrap_err();
    assert_eq!(alert_of(&error), Some(Alert::BAD_CERTIFICATE));
    assert_eq!(
        alert_of(&server.join().unwrap()),
        Some(Alert::BAD_CERTIFICATE)
    );
}

#[test]
fn neither_silence_nor_a_drip_outlasts_the_deadline() {
    let (client, server) = configs();
    let hello = start(&client, ConnectionOptions::new(), ())
        .connection()
        .output()
        .to_vec();
    for bytes in [Vec::new(), hello] {
        let (mut near, far) = sockets();
        let server = server.clone();
        let server = spawn(move || accept(&server, far, Duration::from_millis(200)).unwrap_err());
        let mut dripped = 0;
        while dripped < bytes.len() && near.write_all(&bytes[dripped..][..1]).is_ok() {
            dripped += 1;
            sleep(Duration::from_millis(20));
        }
        assert!(dripped <= bytes.len() / 2);
        assert_eq!(server.join().unwrap().kind(), ErrorKind::TimedOut);
    }
}

/// Moves three bytes a call, sends only when flushed, and is interrupted at every other call.
struct Awkward {
    socket: TcpStream,
    unflushed: Vec<u8>,
    interrupt: bool,
}

impl Awkward {
    fn turn(&mut self, len: usize) -> io::Result<usize> {
        self.interrupt ^= true;
        match self.interrupt {
            true => Err(ErrorKind::Interrupted.into()),
            false => Ok(len.min(3)),
        }
    }
}

impl Read for Awkward {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.turn(buffer.len())?;
        self.socket.read(&mut buffer[..len])
    }
}

impl Write for Awkward {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        let len = self.turn(data.len())?;
        self.unflushed.write(&data[..len])
    }

    fn flush(&mut self) -> io::Result<()> {
        self.socket.write_all(&std::mem::take(&mut self.unflushed))
    }
}

#[test]
fn a_request_needs_no_flush_on_an_awkward_transport() {
    let ((client, server), (socket, far)) = (configs(), sockets());
    let server = spawn(move || {
        let mut stream = accept(&server, far, TIMEOUT).unwrap();
        let mut line = String::new();
        stream.read_line(&mut line).unwrap();
        stream.write_all(line.as_bytes()).unwrap();
    });
    let transport = Awkward {
        socket,
        unflushed: Vec::new(),
        interrupt: false,
    };
    let mut client = start(&client, ConnectionOptions::new(), transport);
    client.write_all(b"ping\n").unwrap();
    assert!(client.connection().peer().is_none());
    let mut line = String::new();
    client.read_line(&mut line).unwrap();
    assert_eq!(line, "ping\n");
    server.join().unwrap();
}
