//! `kemtls demo`: three real connections over loopback TCP, with a CA made in memory.

mod ladder;

use std::io;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use kem_certs::{Authority, CaParams, Credential, LeafParams, Name, PrivateKey, Purpose, Verifier};
use kem_suite::{AuthKem, KeyAlgorithm, SignatureAlgorithm};
use kemtls_core::{
    Authentication, ClientConfig, ConnectionOptions, Event, ServerConfig, Standing, StoredKey,
    Summary,
};
use kemtls_pdk::KnownKeys;
use kemtls_tokio::{Acceptor, Connector};
use kemtls_tunnel::shared::failure::Failure;
use kemtls_tunnel::shared::{console, net, report};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use self::ladder::Rung;
use crate::server;

const NAME: &str = "localhost";
const REQUEST: &[u8] = b"hello";
const SIGNATURE: SignatureAlgorithm = SignatureAlgorithm::ML_DSA_65;

/// A title, and the settings behind it.
type Client = (&'static str, ClientConfig);

struct Run {
    title: &'static str,
    description: String,
    summary: Summary,
    rungs: Vec<Rung>,
    elapsed: Duration,
}

pub(crate) async fn run() -> Result<(), Failure> {
    let (acceptor, clients) = set_up()?;
    let on_loopback = |error| Failure::about("the connection over loopback failed", error);
    let listener = TcpListener::bind("127.0.0.1:0")
        .await
        .map_err(on_loopback)?;
    let mut runs = Vec::new();
    for (title, config) in clients {
        let connector = Connector::new(config);
        let once = || async {
            let (run, ()) = tokio::try_join!(
                request(title, &connector, &listener),
                serve(&acceptor, &listener)
            )?;
            Ok(run)
        };
        // The first run pays for cold caches and for seeding the random generators.
        once().await.map_err(on_loopback)?;
        runs.push(once().await.map_err(on_loopback)?);
    }
    let mut text = format!(
        "One server with an ML-KEM-768 and an {SIGNATURE} certificate, both from an {SIGNATURE} CA.\n\
         ML-KEM back end: {}\n\n",
        kem_suite::mlkem_backend()?
    );
    for run in &runs {
        text += &format!(
            "{}\n{}\n\n{}\n",
            run.title,
            run.description,
            ladder::draw(&run.rungs)
        );
    }
    console::print(&(text + &comparison(&runs)))
}

fn set_up() -> Result<(Acceptor, [Client; 3]), Failure> {
    let ca = Authority::root(SIGNATURE, &CaParams::new("Demo CA"))?;
    let issue = |algorithm| {
        let key = PrivateKey::generate(algorithm)?;
        let params = LeafParams::new(Purpose::Server, [Name::Dns(NAME.into())]);
        Credential::new(vec![ca.issue(key.public_key(), &params)?], key)
    };
    let kem = issue(KeyAlgorithm::Kem(AuthKem::ML_KEM_768))?;
    let pin = StoredKey::from_key(Standing::Pin, kem.key().public_key().clone());
    let server = ServerConfig::builder()
        .credential(kem)
        .credential(issue(KeyAlgorithm::Signature(SIGNATURE))?);
    let roots = Verifier::builder()
        .roots([ca.certificate().clone()])
        .build()?;
    let trusting = ClientConfig::builder().verifier(roots);
    let signed = trusting.clone().authentication(Authentication::Signature);
    let pinning = ClientConfig::builder().key_store(Arc::new(KnownKeys::new().for_every_name(pin)));
    let clients = [
        ("Signed TLS 1.3", signed.build()?),
        ("KEMTLS", trusting.build()?),
        ("KEMTLS-PDK", pinning.build()?),
    ];
    Ok((Acceptor::new(server.build()?), clients))
}

async fn serve(acceptor: &Acceptor, listener: &TcpListener) -> io::Result<()> {
    let (socket, _) = net::accept(listener).await;
    server::echo(&mut acceptor.accept(socket).await?).await
}

async fn request(
    title: &'static str,
    connector: &Connector,
    listener: &TcpListener,
) -> io::Result<Run> {
    let (sender, rungs) = mpsc::channel();
    let options = ConnectionOptions::new().observer(move |event: &Event<'_>| {
        let _ = Rung::of(event).map(|rung| sender.send(rung));
    });
    let started = Instant::now();
    let socket = TcpStream::connect(listener.local_addr()?).await?;
    socket.set_nodelay(true)?;
    let name = NAME.try_into().map_err(io::Error::other)?;
    let mut stream = connector.start(name, socket, options)?;
    stream.write_all(REQUEST).await?;
    let mut reply = [0; REQUEST.len()];
    stream.read_exact(&mut reply).await?;
    let elapsed = started.elapsed();
    stream.shutdown().await?;
    if reply != REQUEST || stream.read(&mut reply).await? != 0 {
        return Err(io::Error::other("the echo differs from the request"));
    }
    Ok(Run {
        title,
        description: report::describe(stream.connection().summary()),
        summary: stream.connection().summary().clone(),
        rungs: rungs.try_iter().collect(),
        elapsed,
    })
}

fn comparison(runs: &[Run]) -> String {
    let row = |label: &str, cell: &dyn Fn(&Run) -> String| {
        let cells: String = runs
            .iter()
            .map(|run| format!("{:>16}", cell(run)))
            .collect();
        format!("{label:<31}{cells}\n")
    };
    let sent = |run: &Run| run.summary.handshake_bytes_sent();
    let received = |run: &Run| run.summary.handshake_bytes_received();
    [
        row("", &|run| run.title.into()),
        row("Handshake bytes from client", &|run| sent(run).to_string()),
        row("Handshake bytes from server", &|run| {
            received(run).to_string()
        }),
        row("Handshake bytes in all", &|run| {
            (sent(run) + received(run)).to_string()
        }),
        row("Round trips until the request", &|run| {
            ladder::round_trips(&run.rungs).to_string()
        }),
        row("Time to the reply (one run)", &|run| {
            format!("{:.2} ms", run.elapsed.as_secs_f64() * 1e3)
        }),
    ]
    .concat()
}
