//! Three hosts in a ring of tunnels, under steady traffic, while everything beneath them changes.

use std::io;
use std::net::TcpListener;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Instant;

use kem_certs::pki_types::UnixTime;

use super::*;

/// Its client leads to the next host's server.
struct Host {
    name: &'static str,
    agent: Running,
    server: Running,
    client: Running,
    entrance: String,
}

struct Fleet {
    hosts: Vec<Host>,
    site: Site,
    crl_seconds: u64,
}

/// Makes one connection after another through each host.
struct Traffic {
    is_over: Arc<AtomicBool>,
    outcomes: Arc<Mutex<Vec<io::Result<()>>>>,
    thread: Option<JoinHandle<()>>,
}

/// Renewing early leaves a loaded machine most of a lifetime to spare.
#[test]
fn three_hosts_outlive_their_certificates_an_outage_and_their_root() {
    run("20s", 20, "--renew-after 3s --fetch-every 1s");
}

/// The outage lasts until each has tried to renew, and must fit into half of a CRL's lifetime.
#[test]
#[ignore = "takes three minutes"]
fn release_only_three_hosts_do_so_on_the_default_schedule() {
    run("30s", 60, "");
}

fn run(lifetime: &str, crl_seconds: u64, schedule: &str) {
    let mut fleet = Fleet::start(lifetime, crl_seconds, schedule);
    let first_expiry = fleet.site.leaf("c").not_after;
    let traffic = Traffic::start(&fleet.hosts);
    fleet.await_more("renewed:", 2);

    fleet.site.service = None;
    fleet.await_more("cannot renew", 1);
    fleet.serve("--dir ca");
    fleet.await_more("renewed:", 1);

    for line in [
        "init --dir new --alg ECDSA-P256",
        "cross-sign --dir ca --out cross.pem new/root.pem",
        "import --dir new cross.pem",
    ] {
        fleet.site.ok(&format!("ca-tool {line}"));
    }
    fleet.serve("--dir ca --beside new");
    fleet.await_roots(2);
    fleet.serve("--dir new --beside ca");
    let issuer = files::certificates(fleet.site.path("new/intermediate.pem")).unwrap();
    let issuer = CertificateInfo::of(&issuer[0]).unwrap().subject;
    fleet.await_files("leaves of the new CA", |site, host| {
        site.leaf(host).issuer == issuer
    });
    let [mut of_a, mut of_c] =
        [0, 2].map(|host| TcpStream::connect(&fleet.hosts[host].entrance).unwrap());
    ping(&mut of_a).and(ping(&mut of_c)).unwrap();
    fleet.serve("--dir new");
    fleet.await_roots(1);
    assert_eq!(fleet.site.read("a.roots"), fleet.site.read("new/root.pem"));
    until("the first certificates to expire", || {
        UnixTime::now() > first_expiry
    });
    fleet.await_more("renewed:", 1);

    let outcomes = traffic.end();
    let failures: Vec<_> = outcomes
        .iter()
        .filter_map(|outcome| outcome.as_ref().err())
        .collect();
    assert!(
        failures.is_empty() && outcomes.len() >= 9,
        "{failures:?} of {}",
        outcomes.len()
    );
    println!("{} connections, none failed", outcomes.len());

    // Its connection began with an earlier certificate, and another key.
    ping(&mut of_c).unwrap();
    fleet.site.ok("ca-tool revoke --dir new c.example");
    let revoked = Instant::now();
    until("the revoked host's connection to be cut", || {
        ping(&mut of_c).is_err()
    });
    assert!(revoked.elapsed().as_secs() < crl_seconds);
    fleet.hosts[2].agent.line_after("has been revoked");
    let fresh = |host: usize| ping(&mut TcpStream::connect(&fleet.hosts[host].entrance)?);
    assert!(fresh(2).is_err());
    ping(&mut of_a).and(fresh(0)).unwrap();
}

impl Fleet {
    fn start(lifetime: &str, crl_seconds: u64, schedule: &str) -> Self {
        let site = Site::after("ca-tool init --dir ca --alg Ed25519");
        let mut fleet = Self {
            hosts: Vec::new(),
            site,
            crl_seconds,
        };
        fleet.serve("--dir ca");
        let (site, echo) = (&fleet.site, echo_service());
        let files = |host: &str| {
            format!(
                "--cert {host}.pem --key {host}.key --crl {host}.crl --watch --listen 127.0.0.1:0"
            )
        };
        let mut started = Vec::new();
        for (host, keys) in [("a", "--new-key"), ("b", ""), ("c", "--new-key")] {
            site.enroll(host, &format!("--profile both --valid-for {lifetime}"));
            site.write(&format!("{host}.roots"), site.read("roots.pem"));
            let flags = format!("--crl-out {host}.crl --roots-out {host}.roots {keys} {schedule}");
            let agent = site.spawn(
                &site
                    .agent_line(host, &flags)
                    .replace("roots.pem", &format!("{host}.roots")),
            );
            until("the first CRL", || {
                site.path(format!("{host}.crl")).exists()
            });
            let server = format!(
                "kemtls tunnel server {} --client-ca {host}.roots --target {echo}",
                files(host)
            );
            started.push((host, agent, site.listen(&server)));
        }
        let targets = Vec::from_iter(started.iter().map(|(host, _, (_, address))| {
            format!("--target {address} --servername {host}.example")
        }));
        for (index, (name, agent, (server, _))) in started.into_iter().enumerate() {
            // One resumes, and the others show their certificates each time.
            let tickets = if name == "b" { "" } else { "--no-tickets" };
            let (files, target) = (files(name), &targets[(index + 1) % 3]);
            let (client, entrance) = site.listen(&format!(
                "kemtls tunnel client {files} --cacert {name}.roots {target} {tickets}"
            ));
            fleet.hosts.push(Host {
                name,
                agent,
                server,
                client,
                entrance,
            });
        }
        fleet
    }

    fn serve(&mut self, dirs: &str) {
        let seconds = self.crl_seconds;
        self.site.serve(&format!(
            "{dirs} --crl-valid-for {seconds}s --max-rate-per-address 100"
        ));
    }

    fn await_more(&self, words: &str, times: usize) {
        await_more(self.hosts.iter().map(|host| &host.agent), words, times);
    }

    fn await_roots(&self, count: usize) {
        self.await_files("the roots", |site, host| {
            files::certificates(site.path(format!("{host}.roots")))
                .unwrap()
                .len()
                == count
        });
    }

    /// Waits until this holds for every host's files, and until its tunnels have taken those up.
    fn await_files(&self, what: &str, hold: impl Fn(&Site, &str) -> bool) {
        until(what, || {
            self.hosts.iter().all(|host| hold(&self.site, host.name))
        });
        // The first reload may have read them before.
        await_more(
            self.hosts
                .iter()
                .flat_map(|host| [&host.server, &host.client]),
            "reloaded",
            2,
        );
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        for host in self.hosts.iter().filter(|_| thread::panicking()) {
            for process in [&host.agent, &host.server, &host.client] {
                let log = process.stderr();
                let is_news = |line: &&str| !line.contains("connected") && !line.contains("closed");
                println!(
                    "{}: {:#?}",
                    host.name,
                    Vec::from_iter(log.lines().filter(is_news))
                );
            }
        }
    }
}

fn await_more<'a>(processes: impl Iterator<Item = &'a Running>, words: &str, times: usize) {
    let count = |process: &Running| process.stderr().matches(words).count();
    for (process, before) in Vec::from_iter(processes.map(|process| (process, count(process)))) {
        until(words, || count(process) >= before + times);
    }
}

impl Traffic {
    fn start(hosts: &[Host]) -> Self {
        let entrances = Vec::from_iter(hosts.iter().map(|host| host.entrance.clone()));
        let (is_over, outcomes) = (
            Arc::<AtomicBool>::default(),
            Arc::<Mutex<Vec<_>>>::default(),
        );
        let (stop, record) = (is_over.clone(), outcomes.clone());
        let thread = thread::spawn(move || {
            for entrance in entrances
                .iter()
                .cycle()
                .take_while(|_| !stop.load(Ordering::Relaxed))
            {
                let outcome = TcpStream::connect(entrance).and_then(|mut socket| ping(&mut socket));
                record.lock().unwrap().push(outcome);
                thread::sleep(Duration::from_millis(50));
            }
        });
        Self {
            is_over,
            outcomes,
            thread: Some(thread),
        }
    }

    fn end(mut self) -> Vec<io::Result<()>> {
        self.is_over.store(true, Ordering::Relaxed);
        self.thread.take().unwrap().join().unwrap();
        std::mem::take(&mut self.outcomes.lock().unwrap())
    }
}

impl Drop for Traffic {
    fn drop(&mut self) {
        self.is_over.store(true, Ordering::Relaxed);
    }
}

fn ping(socket: &mut TcpStream) -> io::Result<()> {
    let mut echoed = [0; 4];
    socket.set_read_timeout(Some(PATIENCE))?;
    socket.write_all(b"ping")?;
    socket.read_exact(&mut echoed)?;
    assert_eq!(&echoed, b"ping");
    Ok(())
}

fn echo_service() -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            thread::spawn(move || io::copy(&mut &socket, &mut &socket));
        }
    });
    address
}
