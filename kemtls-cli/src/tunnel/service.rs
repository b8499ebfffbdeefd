//! What both ends do: accept, reload and drain.

use std::io;
use std::sync::{Arc, PoisonError, RwLock};

use kem_certs::pki_types::UnixTime;
use kemtls_core::Side;
use kemtls_tokio::Stream;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::Semaphore;
use tracing::{debug, error, info, warn};

use super::link::Link;
use super::metrics::{Metrics, Stage};
use super::relay::{Relay, Timeouts};
use super::socket::{Listener, Peer, Socket};
use super::{TunnelFlags, status};
use crate::console;
use crate::failure::Failure;
use crate::report::Reporter;
use crate::settings::Expiry;

const DEFAULT_MAX_CONNECTIONS: u32 = 10_000;
/// For the runtime, the listeners, the status page and the files of a reload.
const SPARE_DESCRIPTORS: u64 = 16 + status::MAX_CONNECTIONS as u64;

/// One end of a tunnel.
pub(super) trait End: Sized + Send + Sync + 'static {
    const SIDE: Side;
    /// What is made from the files, and replaced as a whole.
    type Settings: Send + Sync;

    fn check_usage(&self, flags: &TunnelFlags) -> Result<(), Failure>;

    fn load(
        &self,
        flags: &TunnelFlags,
        previous: Option<&Self::Settings>,
    ) -> Result<Loaded<Self>, Failure>;

    /// Returns the confirmed stream and the plaintext socket, of which `accepted` is one.
    fn open(
        &self,
        settings: &Self::Settings,
        accepted: Socket,
        link: &mut Link<'_>,
    ) -> impl Future<Output = Result<(Stream<Socket>, Socket), (Stage, io::Error)>> + Send;
}

pub(super) struct Loaded<E: End> {
    pub(super) settings: E::Settings,
    pub(super) expiries: Vec<Expiry>,
}

struct Service<E: End> {
    end: E,
    flags: TunnelFlags,
    loaded: RwLock<Arc<Loaded<E>>>,
    metrics: Arc<Metrics>,
    reporter: Reporter,
}

pub(super) async fn run<E: End>(end: E, flags: TunnelFlags) -> Result<(), Failure> {
    let watch = |kind| signal(kind).map_err(|error| Failure::about("cannot catch signals", error));
    let hangup = watch(SignalKind::hangup())?;
    let mut terminate = watch(SignalKind::terminate())?;
    let mut interrupt = watch(SignalKind::interrupt())?;
    let mut stop = async || {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };

    let loaded = end.load(&flags, None)?;
    let capacity = connection_capacity(flags.max_connections);
    let metrics = Arc::new(Metrics::new(capacity));
    metrics.set_expiries(&loaded.expiries);
    let service = Arc::new(Service {
        reporter: Reporter::open(flags.common.report.as_deref())?,
        loaded: RwLock::new(Arc::new(loaded)),
        metrics: metrics.clone(),
        end,
        flags,
    });
    let flags = &service.flags;
    let (listener, address) = flags.listen.bind(flags.socket_mode).await?;
    if let Some(address) = &flags.status {
        status::start(address, metrics.clone()).await?;
    }
    console::say(format_args!("listening on {address}"));

    let slots = Arc::new(Semaphore::new(capacity as usize));
    tokio::spawn(service.clone().reload_on(hangup));
    // As a task, it hands each connection to its own thread without waking another.
    let accepting = tokio::spawn(service.clone().accept_from(listener, slots.clone()));
    stop().await;

    metrics.draining.set(1);
    accepting.abort();
    let _ = accepting.await;
    info!(open = metrics.open.get(), "draining");
    tokio::select! {
        _ = slots.acquire_many(capacity) => return Ok(()),
        () = tokio::time::sleep(flags.drain_timeout) => {}
        () = stop() => {}
    }
    warn!(
        open = metrics.open.get(),
        "cutting the connections that are still open"
    );
    Ok(())
}

/// Raises the limit on descriptors, and keeps within it, so that a connection that we accept does
/// not then fail for want of a second one.
fn connection_capacity(wanted: Option<u32>) -> u32 {
    let capacity = wanted.unwrap_or(DEFAULT_MAX_CONNECTIONS);
    let needed = 2 * u64::from(capacity) + SPARE_DESCRIPTORS;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    if current.is_some_and(|current| current < needed) {
        let current = Some(needed.min(maximum.unwrap_or(u64::MAX)));
        // What counts is the limit that we end up with.
        let _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });
    }
    match getrlimit(Resource::Nofile).current {
        Some(limit) if limit < needed => {
            let fitting = (limit.saturating_sub(SPARE_DESCRIPTORS) / 2).max(1) as u32;
            let text = format!("{limit} file descriptors allow {fitting} connections at once");
            match wanted {
                Some(_) => warn!("{text}; raise the hard limit to {needed}"),
                None => info!("{text}"),
            }
            fitting
        }
        _ => capacity,
    }
}

impl<E: End> Service<E> {
    fn loaded(&self) -> Arc<Loaded<E>> {
        let loaded = self.loaded.read();
        loaded.unwrap_or_else(PoisonError::into_inner).clone()
    }

    async fn reload_on(self: Arc<Self>, mut hangup: Signal) {
        while hangup.recv().await.is_some() {
            let service = self.clone();
            let result = tokio::task::spawn_blocking(move || service.reload()).await;
            let result = result.map_err(Failure::new).flatten();
            self.metrics.record_reload(result.is_ok());
            match result {
                Ok(()) => info!("reloaded"),
                Err(error) => error!(%error, "reload failed; the old set stays in force"),
            }
        }
    }

    fn reload(&self) -> Result<(), Failure> {
        let old = self.loaded();
        let new = self.end.load(&self.flags, Some(&old.settings))?;
        // One that was in force already must not hold up a new CRL, say.
        let now = UnixTime::now();
        let newly_expired = |expiry: &&Expiry| expiry.at < now && !old.expiries.contains(expiry);
        if let Some(expiry) = new.expiries.iter().find(newly_expired) {
            return Err(Failure::new(expiry));
        }
        self.metrics.set_expiries(&new.expiries);
        *self.loaded.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(new);
        Ok(())
    }

    async fn accept_from(self: Arc<Self>, listener: Listener, slots: Arc<Semaphore>) {
        while let Ok(slot) = slots.clone().acquire_owned().await {
            let (socket, peer) = listener.accept().await;
            self.metrics.accepted.inc();
            self.metrics.open.inc();
            let service = self.clone();
            tokio::spawn(async move {
                service.serve(socket, peer).await;
                service.metrics.open.dec();
                drop(slot);
            });
        }
    }

    async fn serve(&self, accepted: Socket, peer: Peer) {
        let mut link = Link {
            peer,
            flags: &self.flags,
            side: E::SIDE,
            metrics: &self.metrics,
            reporter: &self.reporter,
        };
        let loaded = self.loaded();
        // Boxed, so that an open connection does not keep the handshake's memory.
        let mut opened = Box::pin(self.end.open(&loaded.settings, accepted, &mut link)).await;
        drop(loaded);
        let (protected, plain) = match &mut opened {
            Ok(sides) => sides,
            Err((stage, error)) => return link.record_failure(*stage, error),
        };
        protected.get_ref().keep_alive();
        plain.keep_alive();
        let timeouts = Timeouts {
            idle: self.flags.idle_timeout,
            close: self.flags.close_timeout,
        };
        let relay = Relay::new(protected, plain, timeouts, &self.metrics);
        match relay.run().await {
            Ok(()) => debug!(peer = %link.peer, "closed"),
            Err(error) => link.record_failure(Stage::Relay, &error),
        }
    }
}
