//! `kemtls server`.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use kemtls_core::{ServerConfig, Side};
use kemtls_pdk::ReplayCache;
use kemtls_tokio::{Acceptor, Stream};
use kemtls_tunnel::shared::failure::Failure;
use kemtls_tunnel::shared::gate::{Gate, Pass};
use kemtls_tunnel::shared::leaf::{self, Leaf, Witness};
use kemtls_tunnel::shared::listen::Listener;
use kemtls_tunnel::shared::net::HostPort;
use kemtls_tunnel::shared::proxy::Proxies;
use kemtls_tunnel::shared::reload::Reloadable;
use kemtls_tunnel::shared::report::{self, Reporter, Transport};
use kemtls_tunnel::shared::settings::{
    CommonSettings, FileSet, ServerKeys, ServerSettings, parse_seconds,
};
use kemtls_tunnel::shared::{capacity, console};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::flags::{CommonFlags, ProxyFlags, ServerFlags};
use crate::idle::IdleLimit;
use crate::outcome::Outcome;
use crate::quic;
use crate::www::{self, Site};

/// The most files that `--www` keeps open.
const OPEN_FILES: u64 = 256;
const HTTP_IDLE_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where to listen; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:4433", value_parser = HostPort::parse_or_local_port)]
    listen: HostPort,
    /// Serve the files in this directory over HTTP/2 and HTTP/1.1, instead of echoing
    #[arg(long, value_name = "DIR")]
    www: Option<PathBuf>,
    /// Listen for QUIC on UDP, and echo each stream; the default --alpn is kemtls-echo
    #[arg(long, conflicts_with_all = ["www", "accept_proxy"])]
    quic: bool,
    /// Exit once this many connections have been served
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    naccept: Option<u64>,
    /// Leave further connections waiting while this many are open [default: 10000, or as many as
    /// the limit on file descriptors allows]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(capacity::MOST_CONNECTIONS)))]
    max_connections: Option<u32>,
    /// Drop a client that moves no data for this long; 0 never does [default: 60 with --www, else 0]
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    idle_timeout: Option<Duration>,
    /// Accept 0-RTT data, from one second after the start
    #[arg(long)]
    early_data: bool,
    #[command(flatten)]
    proxy: ProxyFlags,
    #[command(flatten)]
    server: ServerFlags,
    #[command(flatten)]
    common: CommonFlags,
}

pub(crate) struct Server {
    args: Arc<Args>,
    pub(crate) common: CommonSettings,
    proxies: Proxies,
    settings: Arc<Reloadable<Settings>>,
    pub(crate) reporter: Reporter,
}

/// What a reload replaces.
struct Settings {
    config: ServerConfig,
    keys: ServerKeys,
    files: FileSet,
    site: Option<Arc<Site>>,
}

pub(crate) async fn run(mut args: Args) -> Result<(), Failure> {
    if args.www.is_some() {
        args.common.default_alpn(www::ALPN);
        args.idle_timeout.get_or_insert(HTTP_IDLE_TIMEOUT);
    }
    let transport = match args.quic {
        true => quic::adapt(&mut args.common).map(|()| Transport::Quic)?,
        false => Transport::Tcp,
    };
    let args = Arc::new(args);
    let common = CommonSettings::from(args.common.clone());
    let server = Arc::new(Server {
        settings: keep_loaded(args.clone()).await?,
        reporter: Reporter::open(common.report.as_deref(), transport)?,
        proxies: args.proxy.clone().into(),
        common,
        args: args.clone(),
    });
    let places_per_source = ServerSettings::from(args.server.clone()).places_per_address();
    let connections = args.naccept.unwrap_or(u64::MAX);
    if args.quic {
        let mut limits = capacity::without_descriptors(args.max_connections);
        limits.places_per_source = places_per_source;
        return quic::server::run(server, &args.listen, limits, connections).await;
    }
    let open_files = match args.www {
        Some(_) => capacity::share_for_files(OPEN_FILES),
        None => 0,
    };
    www::allow_open_files(open_files as usize);
    let mut limits = capacity::fit(&[args.max_connections], 1, open_files, 0)[0];
    limits.places_per_source = places_per_source;
    let listener = Listener::bind(&args.listen, false).await?;
    console::say(format_args!("listening on {}", listener.address));
    let mut gate = Gate::new(listener.address, limits);
    let accept = || async {
        let (socket, peer) = listener.accept().await;
        ((socket, peer), Some(peer))
    };
    for _ in 0..connections {
        let ((socket, mut peer), _, mut pass) = gate.admit(accept).await;
        let server = server.clone();
        tokio::spawn(async move {
            let mut clue = None;
            if let Err(error) = server.serve(socket, &mut peer, &mut pass, &mut clue).await {
                let failure = Failure::of_connection(peer, Side::Server, &error);
                console::say(failure.with(clue.as_deref()));
            }
        });
    }
    let emptied = gate.emptied();
    drop((gate, listener));
    emptied.await;
    Ok(())
}

/// Reads the files, and again at each SIGHUP.
async fn keep_loaded(args: Arc<Args>) -> Result<Arc<Reloadable<Settings>>, Failure> {
    #[cfg(unix)]
    let hangup = {
        if !args.quic {
            kemtls_tunnel::shared::signals::flush_on_terminate()?;
        }
        kemtls_tunnel::shared::signals::watch(tokio::signal::unix::SignalKind::hangup())?
    };
    // One for all reloads, or each would let a first flight in again.
    let replays = (args.early_data).then(|| Arc::new(ReplayCache::new(SystemTime::now())));
    let settings = Reloadable::load(move |previous| args.load(previous, replays.clone())).await?;
    #[cfg(unix)]
    tokio::spawn(settings.clone().reload_on(hangup, |progress| {
        if let kemtls_tunnel::shared::reload::Progress::Taken(_) = progress {
            console::say("reloaded");
        }
    }));
    Ok(settings)
}

impl Args {
    fn load(
        &self,
        previous: Option<&Settings>,
        replays: Option<Arc<ReplayCache>>,
    ) -> Result<Settings, Failure> {
        let common = CommonSettings::from(self.common.clone());
        let server = ServerSettings::from(self.server.clone());
        let old_keys = previous.map(|settings| (&settings.keys, Duration::ZERO));
        let (mut builder, keys, files) = server.load(&common, old_keys)?;
        if let Some(replays) = replays {
            builder = builder.early_data(replays);
        }
        let secrets = server.secret_files(&common);
        let site = self.www.as_ref().map(|root| Site::open(root, secrets));
        let settings = Settings {
            config: builder.build()?,
            site: site.transpose()?.map(Arc::new),
            keys,
            files,
        };
        settings.files.check(previous.map(|old| &old.files))?;
        Ok(settings)
    }
}

impl Server {
    /// From the files that are in force.
    pub(crate) fn config(&self) -> ServerConfig {
        self.settings.get().config.clone()
    }

    /// Zero is none.
    pub(crate) fn idle_timeout(&self) -> Duration {
        self.args.idle_timeout.unwrap_or_default()
    }

    /// Tells the user, and `--report`. `clue` gets what else is known of a failure.
    pub(crate) fn handshake_ended<T>(
        &self,
        peer: SocketAddr,
        outcome: &Outcome,
        result: io::Result<T>,
        witness: &Witness,
        clue: &mut Option<String>,
    ) -> io::Result<T> {
        outcome.record(&self.reporter, result.as_ref().err());
        let value = result.inspect_err(|_| {
            let presented = witness.leaf().map(|leaf| format!("it presented {leaf}"));
            *clue = outcome.summary.mismatch().map(String::from).or(presented);
        })?;
        let client = outcome.peer.as_ref().and_then(|client| {
            let kind = if leaf::is_post_quantum(client) {
                ""
            } else {
                "not "
            };
            Some(format!(
                "; {}, in a chain that is {kind}post-quantum",
                Leaf::of(client.chain())?
            ))
        });
        let (modes, client) = (
            report::describe(&outcome.summary),
            client.unwrap_or_default(),
        );
        console::say(format_args!("{peer}: {modes}{client}"));
        Ok(value)
    }

    /// A PROXY header changes `peer`. `clue` gets what else is known of a failed handshake.
    async fn serve(
        &self,
        mut socket: TcpStream,
        peer: &mut SocketAddr,
        pass: &mut Pass,
        clue: &mut Option<String>,
    ) -> io::Result<()> {
        let (common, witness) = (&self.common, Witness::default());
        let header = self
            .proxies
            .read(&mut socket, *peer, common.handshake_timeout);
        let claimed = pass.unless_evicted(header).await.and_then(|ends| {
            *peer = ends.map_or(*peer, |(source, _)| source);
            pass.claim_for(Some(*peer))
        });
        claimed.inspect_err(|error| self.reporter.record_unstarted(error))?;

        let options = witness.watch(common.options(format_args!("{peer}: ")));
        let socket = IdleLimit::new(socket, self.idle_timeout());
        let mut stream = Acceptor::new(self.config())
            .timeout(common.handshake_timeout)
            .start(socket, options);
        // The stream's own deadline does not cover a client that never reads its echo.
        let limit = common.handshake_timeout.saturating_mul(2);
        let handshake = pass.unless_evicted(self.confirm(&mut stream));
        let handshake = tokio::time::timeout(limit, handshake).await;
        let handshake = handshake.map_err(io::Error::from).flatten();
        let outcome = stream.connection().into();
        let early_request = self.handshake_ended(*peer, &outcome, handshake, &witness, clue)?;
        pass.trust();
        let Some(site) = self.settings.get().site.clone() else {
            return echo(&mut stream).await;
        };
        let is_http2 = stream.connection().summary().alpn() == Some(b"h2");
        let (reader, writer) = tokio::io::split(stream);
        let reader = early_request.as_slice().chain(reader);
        let io = tokio::io::join(reader, writer);
        site.serve(io, is_http2, self.idle_timeout()).await
    }

    /// Echoes 0-RTT data at once. As a file server it returns it instead, so that a request is
    /// answered only after the client's `Finished`, which a replay cannot give.
    async fn confirm(&self, stream: &mut Stream<IdleLimit<TcpStream>>) -> io::Result<Vec<u8>> {
        let mut request = Vec::new();
        while let Some(data) = stream.read_early_data().await? {
            match self.args.www {
                Some(_) => request.extend(data),
                None => stream.write_all(&data).await?,
            }
        }
        stream.confirmed().await.map(|()| request)
    }
}

pub(crate) async fn echo(
    stream: &mut Stream<impl AsyncRead + AsyncWrite + Unpin>,
) -> io::Result<()> {
    loop {
        let data = stream.fill_buf().await?.to_vec();
        if data.is_empty() {
            return stream.shutdown().await;
        }
        stream.consume(data.len());
        stream.write_all(&data).await?;
    }
}
