//! `serve`: the CA as a network service.
//!
//! `listener` and `admission` take connections, and `routes` speaks HTTP. Whatever signs is done in
//! the `office`, one job at a time and under the directory's lock: `desk` decides on hosts' requests,
//! and `upkeep` renews the CRLs and our own certificates.

mod admission;
mod desk;
mod listener;
mod office;
mod routes;
mod upkeep;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kem_certs::Name;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::spawn_blocking;

use self::admission::{Limits, Rates, Renewals};
use self::office::{Ca, Office, Terms};
use self::upkeep::Published;
use super::crl::RootCrlDays;
use super::{CaKeys, Dir};
use crate::console::note;
use crate::passphrase::Passphrases;
use crate::runtime::{self, Stop};
use crate::terms::Lifetime;

/// How often the directory and the clock are looked at.
const TICK: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub(crate) struct Serve {
    #[command(flatten)]
    dir: Dir,
    /// An IP address and port, or a port on 127.0.0.1. Port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8443", value_parser = address)]
    listen: SocketAddr,
    /// How long each CRL is valid. A new one is signed after a quarter of that, and after each revocation
    #[arg(long, value_name = "T", default_value = "24h")]
    crl_valid_for: Lifetime,
    /// How long the service's own certificates are valid. It renews them itself
    #[arg(long, value_name = "T", default_value = "30d")]
    valid_for: Lifetime,
    /// For a change of root: another CA, whose certificates and CRLs are served too, and whose hosts may renew
    #[arg(long, value_name = "DIR")]
    beside: Option<PathBuf>,
    /// The passphrase of the keys in --beside [default: --passphrase-file]
    #[arg(long, value_name = "FILE", requires = "beside")]
    beside_passphrase_file: Option<PathBuf>,
    #[command(flatten)]
    limits: Limits,
    #[command(flatten)]
    root_crl: RootCrlDays,
    #[command(flatten)]
    keys: CaKeys,
    /// The DNS names and IP addresses under which hosts reach the service
    #[arg(value_name = "NAME", required = true)]
    names: Vec<Name>,
}

/// What all connections share.
struct Service {
    /// The one that issues is the first.
    dirs: Vec<PathBuf>,
    office: Arc<tokio::sync::Mutex<Office>>,
    published: watch::Receiver<Arc<Published>>,
    rates: Mutex<Rates>,
    limits: Limits,
}

impl Serve {
    pub(crate) fn run(self) -> Result<()> {
        runtime::block_on(async {
            let mut stop = Stop::new()?;
            let listener = (TcpListener::bind(self.listen).await)
                .with_context(|| format!("cannot listen on {}", self.listen))?;
            let service = tokio::select! {
                service = spawn_blocking(move || self.start()) => Arc::new(service??),
                () = stop.wait() => return Ok(()),
            };
            note!("listening on {}", listener.local_addr()?);
            crate::log::detach()?;
            let upkeep = service.clone();
            tokio::spawn(async move {
                loop {
                    tokio::time::sleep(TICK).await;
                    upkeep.refresh().await;
                }
            });
            listener::run(listener, service, stop).await;
            Ok(())
        })
    }

    fn start(mut self) -> Result<Service> {
        // Read before it is copied, since it may be a pipe.
        self.keys.passphrases.given()?;
        let beside_keys = CaKeys {
            passphrases: match &self.beside_passphrase_file {
                Some(file) => Passphrases::from_path(file),
                None => self.keys.passphrases.clone(),
            },
            ..CaKeys::default()
        };
        let mut cas = vec![Ca::new(self.dir.dir, self.keys)?];
        if let Some(dir) = self.beside {
            let beside = Ca::new(dir, beside_keys)?;
            ensure!(
                beside.root()? != cas[0].root()?,
                "--beside has the same root as --dir; give another CA's directory"
            );
            cas.push(beside);
        }
        let dirs = cas.iter().map(|ca| ca.dir.clone()).collect();
        let terms = Terms {
            names: self.names,
            own_lifetime: self.valid_for,
            crl_lifetime: self.crl_valid_for,
            root_crl: self.root_crl,
        };
        let (office, published) = Office::open(cas, terms, Renewals::new(&self.limits))?;
        Ok(Service {
            dirs,
            office: Arc::new(office.into()),
            published,
            rates: Mutex::new(Rates::new(&self.limits)),
            limits: self.limits,
        })
    }
}

impl Service {
    fn published(&self) -> Arc<Published> {
        self.published.borrow().clone()
    }

    /// Waits its turn. Once `work` has started, it goes on to its end even if the caller leaves.
    async fn in_office<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Office) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let mut office = self.office.clone().lock_owned().await;
        spawn_blocking(move || work(&mut office)).await?
    }

    async fn refresh(&self) {
        if let Err(error) = self.in_office(Office::refresh).await {
            note!("error: {error:#}");
        }
    }
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let on_loopback = |port: u16| SocketAddr::from((Ipv4Addr::LOCALHOST, port));
    (text.parse().or_else(|_| text.parse().map(on_loopback)))
        .map_err(|_| "use an IP address and a port, such as 0.0.0.0:8443 or [::]:8443")
}
