//! What both ends do: accept, reload and drain.

use std::io;
use std::sync::Arc;

use kemtls_core::Side;
use kemtls_tokio::Stream;
use tokio::signal::unix::SignalKind;
use tracing::{debug, info, warn};

use super::TunnelFlags;
use super::link::Link;
use super::metrics::{Metrics, Stage};
use super::relay::{Relay, Timeouts};
use super::socket::{Listener, Peer, Socket};
use super::status::{self, Status};
use crate::shared::failure::Failure;
use crate::shared::gate::{Gate, Limits, Pass};
use crate::shared::reload::{Loaded, Reloadable};
use crate::shared::report::Reporter;
use crate::shared::{capacity, console, signals};

/// One end of a tunnel.
pub(super) trait End: Sized + Send + Sync + 'static {
    const SIDE: Side;
    /// What is made from the files, and replaced as a whole.
    type Settings: Send + Sync + 'static;

    fn check_usage(&self, flags: &TunnelFlags) -> Result<(), Failure>;

    /// Adapts the limits to who can reach this end.
    fn limits(&self, limits: Limits) -> Limits;

    fn load(
        &self,
        flags: &TunnelFlags,
        previous: Option<&Self::Settings>,
    ) -> Result<Loaded<Self::Settings>, Failure>;

    /// Returns the confirmed stream and the plaintext socket, of which `accepted` is one.
    fn open(
        &self,
        settings: &Self::Settings,
        accepted: Socket,
        link: &mut Link<'_>,
    ) -> impl Future<Output = Result<(Stream<Socket>, Socket), (Stage, io::Error)>> + Send;
}

struct Service<E: End> {
    end: Arc<E>,
    flags: Arc<TunnelFlags>,
    settings: Arc<Reloadable<E::Settings>>,
    metrics: Arc<Metrics>,
    reporter: Reporter,
}

pub(super) async fn run<E: End>(end: E, flags: TunnelFlags) -> Result<(), Failure> {
    let hangup = signals::watch(SignalKind::hangup())?;
    let mut terminate = signals::watch(SignalKind::terminate())?;
    let mut interrupt = signals::watch(SignalKind::interrupt())?;
    let mut stop = async || {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };

    let (end, flags) = (Arc::new(end), Arc::new(flags));
    let load = {
        let (end, flags) = (end.clone(), flags.clone());
        Reloadable::load(move |previous| end.load(&flags, previous))
    };
    let settings = tokio::select! {
        settings = load => settings?,
        () = stop() => return Ok(()),
    };
    let limits = capacity::fit(flags.max_connections, 2, 0, status::MOST_DESCRIPTORS);
    let limits = end.limits(limits);
    let metrics = Arc::new(Metrics::new(limits.places));
    let service = Arc::new(Service {
        reporter: Reporter::open(flags.common.report.as_deref())?,
        settings: settings.clone(),
        metrics: metrics.clone(),
        flags: flags.clone(),
        end,
    });
    let (listener, address) = flags.listen.bind(flags.socket_mode).await?;
    if let Some(address) = &flags.status {
        let settings = settings.clone();
        let status = Status {
            metrics: metrics.clone(),
            files: Box::new(move || settings.get().files.state()),
        };
        status.start(address, limits.places).await?;
    }
    console::say(format_args!("listening on {address}"));

    let reloading = service.clone();
    tokio::spawn(settings.reload_on(hangup, move |is_taken| reloading.record_reload(is_taken)));
    let gate = Gate::new(address, limits);
    let emptied = gate.emptied();
    // As a task, it hands each connection to its own thread without waking another.
    let accepting = tokio::spawn(service.accept_from(listener, gate));
    stop().await;

    metrics.draining.set(1);
    accepting.abort();
    let _ = accepting.await;
    info!(open = metrics.open.get(), "draining");
    tokio::select! {
        () = emptied => return Ok(()),
        () = tokio::time::sleep(flags.drain_timeout) => {}
        () = stop() => {}
    }
    warn!(
        open = metrics.open.get(),
        "cutting the connections that are still open"
    );
    Ok(())
}

impl<E: End> Service<E> {
    fn record_reload(&self, is_taken: bool) {
        if is_taken {
            info!("reloaded");
        }
        self.metrics.record_reload(is_taken);
    }

    async fn accept_from(self: Arc<Self>, listener: Listener, mut gate: Gate<Socket>) {
        loop {
            let (socket, peer, mut pass) = gate.admit(|| listener.accept()).await;
            self.metrics.accepted.inc();
            self.metrics.open.inc();
            let service = self.clone();
            tokio::spawn(async move {
                service.serve(socket, Peer(peer), &mut pass).await;
                service.metrics.open.dec();
            });
        }
    }

    async fn serve(&self, accepted: Socket, peer: Peer, pass: &mut Pass) {
        let mut link = Link {
            peer,
            pass,
            flags: &self.flags,
            side: E::SIDE,
            metrics: &self.metrics,
            reporter: &self.reporter,
        };
        let loaded = self.settings.get();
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
