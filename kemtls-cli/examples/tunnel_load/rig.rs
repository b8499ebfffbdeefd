//! A scratch folder with certificates, an echo server, and the processes under test.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use kem_certs::pki_types::CertificateDer;
use kem_certs::{Authority, CaParams, Document, DocumentKind, LeafParams, PrivateKey, Purpose};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::{Result, traffic};

const SERVER: &str = "--cert server.pem --key server.key";
const CLIENT: &str = "--cert client.pem --key client.key";

pub(crate) struct Rig {
    folder: TempDir,
    ca: Authority,
    pub(crate) echo: SocketAddr,
}

/// A child that is killed on drop.
pub(crate) struct Process {
    child: Child,
    log: PathBuf,
}

pub(crate) struct Tunnel {
    pub(crate) process: Process,
    pub(crate) address: SocketAddr,
    status: SocketAddr,
}

pub(crate) struct Pair {
    pub(crate) server: Tunnel,
    pub(crate) client: Tunnel,
}

/// Waits up to 30 seconds for `poll` to give something.
pub(crate) async fn wait_for<T>(
    what: &str,
    mut poll: impl AsyncFnMut() -> Result<Option<T>>,
) -> Result<T> {
    for _ in 0..3000 {
        if let Some(found) = poll().await? {
            return Ok(found);
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    Err(format!("gave up waiting for {what}").into())
}

fn pem(certificate: &CertificateDer<'_>) -> String {
    Document::new(DocumentKind::Certificate, certificate.to_vec()).to_pem()
}

/// A root in PEM, and the intermediate under it, as `ca-tool init` makes them.
fn hierarchy(algorithm: &str) -> Result<(String, Authority)> {
    let params = |role| CaParams::new(format!("{algorithm} {role}"));
    let root = Authority::root(algorithm.parse()?, &params("root"))?;
    let ca = root.intermediate(algorithm.parse()?, &params("CA"))?;
    Ok((pem(root.certificate()), ca))
}

impl Rig {
    pub(crate) async fn new() -> Result<Self> {
        let (root, ca) = hierarchy("ML-DSA-65")?;
        let (ecdsa_root, ecdsa) = hierarchy("ECDSA-P256")?;
        let rig = Self {
            folder: tempfile::tempdir()?,
            ca,
            echo: traffic::start_echo_server()?,
        };
        rig.write("root.pem", &(root + &ecdsa_root))?;
        rig.write("ecdsa-root.pem", &ecdsa_root)?;
        rig.renew()?;
        rig.issue(&ecdsa, "ecdsa", "ECDSA-P256", Purpose::Server, "localhost")?;
        Ok(rig)
    }

    /// Gives both ends new keys and certificates.
    pub(crate) fn renew(&self) -> Result {
        self.issue(
            &self.ca,
            "server",
            "ML-KEM-768",
            Purpose::Server,
            "localhost",
        )?;
        self.issue(
            &self.ca,
            "client",
            "ML-KEM-768",
            Purpose::Client,
            "localhost",
        )
    }

    pub(crate) fn issue_server(&self, stem: &str, name: &str) -> Result {
        self.issue(&self.ca, stem, "ML-KEM-768", Purpose::Server, name)
    }

    fn issue(
        &self,
        ca: &Authority,
        stem: &str,
        algorithm: &str,
        purpose: Purpose,
        name: &str,
    ) -> Result {
        let key = PrivateKey::generate(algorithm.parse()?)?;
        let leaf = ca.issue(key.public_key(), &LeafParams::new(purpose, [name.parse()?]))?;
        self.write(
            &format!("{stem}.pem"),
            &(pem(&leaf) + &pem(ca.certificate())),
        )?;
        self.write(&format!("{stem}.key"), &key.to_pem())
    }

    pub(crate) fn write(&self, name: &str, text: &str) -> Result {
        Ok(fs::write(self.folder.path().join(name), text)?)
    }

    pub(crate) fn spawn(&self, program: &Path, arguments: &str) -> Result<Process> {
        let (file, log): (File, _) = tempfile::NamedTempFile::new_in(&self.folder)?.keep()?;
        let child = Command::new(program)
            .args(arguments.split_whitespace())
            .current_dir(&self.folder)
            .env_remove("SSLKEYLOGFILE")
            .stdin(Stdio::null())
            .stderr(file)
            .spawn()
            .map_err(|error| format!("{}: {error}", program.display()))?;
        Ok(Process { child, log })
    }

    /// Mutual PDK, in which the client follows the server's key across reloads.
    pub(crate) async fn mutual_pair(&self) -> Result<Pair> {
        let server = "--client-ca root.pem --allow-dns localhost --handshake-timeout 120";
        self.pair(server, &format!("{CLIENT} --server-key server.pem"))
            .await
    }

    pub(crate) async fn pair(&self, server: &str, client: &str) -> Result<Pair> {
        let server = format!("server --target {} {SERVER} {server}", self.echo);
        self.add_client(self.tunnel(&server).await?, client).await
    }

    pub(crate) async fn add_client(&self, server: Tunnel, client: &str) -> Result<Pair> {
        let target = format!("localhost:{}", server.address.port());
        let client = format!("client --target {target} --cacert root.pem {client}");
        let client = self.tunnel(&client).await?;
        Ok(Pair { server, client })
    }

    async fn tunnel(&self, arguments: &str) -> Result<Tunnel> {
        let arguments = format!("{arguments} --listen 0 --status 0 --log-level warn");
        self.start(&arguments).await
    }

    pub(crate) async fn start(&self, arguments: &str) -> Result<Tunnel> {
        let kemtls = std::env::current_exe()?.with_file_name("../kemtls");
        let process = self.spawn(&kemtls, &format!("tunnel {arguments}"))?;
        Ok(Tunnel {
            address: process.line_after("listening on ").await?.parse()?,
            status: process.line_after("status on ").await?.parse()?,
            process,
        })
    }
}

impl Process {
    pub(crate) fn log(&self) -> Result<String> {
        Ok(fs::read_to_string(&self.log)?)
    }

    async fn line_after(&self, marker: &str) -> Result<String> {
        let found = wait_for(marker, async || {
            let log = self.log()?;
            let line = log
                .split_once(marker)
                .and_then(|(_, rest)| rest.split_once('\n'));
            Ok(line.map(|(line, _)| line.to_owned()))
        });
        let found = found.await;
        found.map_err(|error| format!("{error}: {}", self.log().unwrap_or_default()).into())
    }

    /// A line of `/proc/PID/status`, such as `VmRSS`, in MiB.
    pub(crate) fn memory(&self, field: &str) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let line = status.lines().find(|line| line.starts_with(field));
        let kib = line.and_then(|line| line.split_whitespace().nth(1));
        Ok(kib.ok_or("the process has exited")?.parse::<f64>()? / 1024.0)
    }

    pub(crate) fn descriptors(&self) -> Result<usize> {
        Ok(fs::read_dir(format!("/proc/{}/fd", self.child.id()))?.count())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Tunnel {
    /// The sum of the series that begin with `kemtls_` and `prefix`.
    pub(crate) async fn metric(&self, prefix: &str) -> Result<usize> {
        let mut socket = TcpStream::connect(self.status).await?;
        socket.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").await?;
        let mut text = String::new();
        socket.read_to_string(&mut text).await?;
        let prefix = format!("kemtls_{prefix}");
        let series = text.lines().filter(|line| line.starts_with(&prefix));
        series
            .map(|line| {
                Ok(line
                    .rsplit(' ')
                    .next()
                    .unwrap_or_default()
                    .parse::<usize>()?)
            })
            .sum()
    }

    pub(crate) async fn wait_until_open(&self, connections: usize) -> Result {
        wait_for(&format!("{connections} open connections"), async || {
            Ok((self.metric("connections_open").await? == connections).then_some(()))
        })
        .await
    }

    pub(crate) async fn reload(&self) -> Result {
        let reloads = async || self.metric(r#"reloads_total{result="ok"}"#).await;
        let before = reloads().await?;
        kill_process(Pid::from_child(&self.process.child), Signal::HUP)?;
        wait_for("a reload", async || {
            Ok((reloads().await? > before).then_some(()))
        })
        .await
    }
}

impl Pair {
    pub(crate) fn ends(&self) -> [&Tunnel; 2] {
        [&self.server, &self.client]
    }

    /// Waits for every connection to end, and requires that none has failed.
    pub(crate) async fn settle(&self) -> Result {
        for end in self.ends() {
            end.wait_until_open(0).await?;
            if end.metric("failures_total").await? > 0 {
                return Err(format!("connections failed:\n{}", end.process.log()?).into());
            }
        }
        Ok(())
    }
}
