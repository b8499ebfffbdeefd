//! Our pair with KEMTLS, beside itself with ECDSA and beside a stunnel pair. All run full handshakes in
//! which the server sends a leaf and an intermediate, use AES-128-GCM and `TCP_NODELAY`, and log
//! only warnings.

use std::net::{SocketAddr, TcpListener};
use std::time::{Duration, Instant};

use crate::rig::{Process, Rig, wait_for};
use crate::traffic::{CLIENTS, bulk, repeat, visit};
use crate::{Result, median, require};

const ROUND: Duration = Duration::from_millis(1500);
const BULK_LEN: usize = 256 << 20;
const SUITE: &str = "TLS_AES_128_GCM_SHA256";

struct Stunnel {
    address: SocketAddr,
    client: Process,
    _server: Process,
}

pub(crate) async fn compare(rig: &Rig, rounds: u8) -> Result {
    check_stunnel_settings(rig).await?;
    let theirs = Stunnel::start(rig, "warning").await?;
    let shared = format!("--no-tickets --ciphersuites {SUITE}");
    let server = format!("--allow-anonymous --cert ecdsa.pem --key ecdsa.key {shared}");
    let by_kem = rig.pair(&server, &shared).await?;
    let signed = rig
        .pair(&server, &format!("--auth signature {shared}"))
        .await?;
    let addresses = [by_kem.client.address, signed.client.address, theirs.address];

    let mut results = addresses.map(|_| (Vec::new(), Vec::new()));
    for _ in 0..rounds {
        for (address, (rates, speeds)) in addresses.into_iter().zip(&mut results) {
            let started = Instant::now();
            let visits = repeat(
                move |_| started.elapsed() < ROUND,
                move |n| visit(address, n),
            );
            rates.push(visits.await?.len() as f64 / started.elapsed().as_secs_f64());
            let started = Instant::now();
            bulk(address, BULK_LEN).await?;
            speeds.push((BULK_LEN >> 20) as f64 / started.elapsed().as_secs_f64());
        }
    }
    for (pair, mode) in [(by_kem, "kemtls"), (signed, "tls13")] {
        pair.settle().await?;
        let in_mode = format!(r#"handshakes_total{{mode="{mode}","#);
        require(
            pair.server.metric(&in_mode).await? == pair.server.metric("connections_total").await?,
            &format!("every handshake is in the mode {mode}"),
        )?;
    }

    let medians = results.map(|(rates, speeds)| (median(rates), median(speeds)));
    println!(
        "medians of {rounds} rounds; {CLIENTS} clients; ML-KEM back end {}",
        kem_suite::mlkem_backend()?
    );
    println!("                 connections/s  KEMTLS's ratio  MiB/s each way  KEMTLS's ratio");
    let names = ["ours, KEMTLS", "ours, ECDSA", "stunnel, ECDSA"];
    for (name, (rate, speed)) in names.into_iter().zip(medians) {
        let ratios = (medians[0].0 / rate, medians[0].1 / speed);
        println!(
            "{name:<15}  {rate:>13.0}  {:>14.2}  {speed:>14.0}  {:>14.2}",
            ratios.0, ratios.1
        );
    }
    Ok(())
}

/// Reads from a talkative pair's log that the settings do what they are meant to.
async fn check_stunnel_settings(rig: &Rig) -> Result {
    let pair = Stunnel::start(rig, "info").await?;
    for number in 0..3 {
        visit(pair.address, number).await?;
    }
    let log = pair.client.log()?;
    for sign in [
        "new session negotiated",
        "Certificate accepted at depth=0",
        SUITE,
    ] {
        require(
            log.matches(sign).count() >= 3,
            &format!("stunnel logs {sign:?}:\n{log}"),
        )?;
    }
    require(
        !log.contains("session reused"),
        "stunnel resumes no session",
    )
}

impl Stunnel {
    async fn start(rig: &Rig, log_level: &str) -> Result<Self> {
        let free = [
            TcpListener::bind("127.0.0.1:0")?,
            TcpListener::bind("127.0.0.1:0")?,
        ];
        let (outer, inner) = (free[0].local_addr()?, free[1].local_addr()?);
        drop(free);
        let start = |name: &str, accept, connect, rest: &str| {
            let config = format!(
                "foreground = yes\nsyslog = no\ndebug = {log_level}\n[load]\n\
                 accept = {accept}\nconnect = {connect}\n\
                 sslVersionMin = TLSv1.3\nciphersuites = {SUITE}\n\
                 sessionResume = no\noptions = NO_TICKET\n\
                 socket = l:TCP_NODELAY=1\nsocket = r:TCP_NODELAY=1\n{rest}\n"
            );
            rig.write(name, &config)?;
            rig.spawn("stunnel".as_ref(), name)
        };
        let server = start(
            "server.conf",
            inner,
            rig.echo,
            "cert = ecdsa.pem\nkey = ecdsa.key",
        )?;
        let verify =
            "client = yes\nCAfile = ecdsa-root.pem\nverifyChain = yes\ncheckHost = localhost";
        let client = start("client.conf", outer, inner, verify)?;
        wait_for("stunnel", async || Ok(visit(outer, 0).await.ok())).await?;
        Ok(Self {
            address: outer,
            client,
            _server: server,
        })
    }
}
