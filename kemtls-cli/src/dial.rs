//! Connecting to a server, for `client` and `get`.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use kem_certs::atomic::{Access, Draft};
use kem_certs::pki_types::ServerName;
use kem_certs::{Document, DocumentKind};
use kemtls_core::{ClientConfig, ConnectionOptions, Mode, OfferStatus, Side, Summary};
use kemtls_pdk::KnownKeys;
use kemtls_tokio::{Connector, Stream};
use kemtls_tunnel::shared::console;
use kemtls_tunnel::shared::failure::{Failure, offer_behind};
use kemtls_tunnel::shared::net::HostPort;
use kemtls_tunnel::shared::report::{self, Reporter, Transport};
use kemtls_tunnel::shared::settings::{ClientSettings, CommonSettings, Connections};
use tokio::net::TcpStream;

use crate::flags::{ClientFlags, CommonFlags};
use crate::outcome::Outcome;
use crate::session_file::SessionFile;

#[derive(clap::Args)]
pub(crate) struct DialFlags {
    /// Print only data, warnings and errors
    #[arg(long, short)]
    pub(crate) quiet: bool,
    /// Write the chain that the server presents to this file, as PEM, even if it is refused
    #[arg(long, value_name = "FILE")]
    save_chain: Option<PathBuf>,
    #[command(flatten)]
    client: ClientFlags,
    #[command(flatten)]
    pub(crate) common: CommonFlags,
}

/// A transport to dial over.
pub(crate) trait Carrier {
    const TRANSPORT: Transport;
    type Attempt;

    /// Connects, and runs a handshake until we may write. The inner result is the handshake's.
    async fn dial(
        &self,
        call: &Call<'_>,
        config: ClientConfig,
    ) -> io::Result<(Self::Attempt, io::Result<()>)>;

    fn outcome(attempt: &Self::Attempt) -> Outcome;
}

pub(crate) struct Tcp<'a> {
    pub(crate) early_data: &'a [u8],
}

impl Carrier for Tcp<'_> {
    const TRANSPORT: Transport = Transport::Tcp;
    type Attempt = Stream<TcpStream>;

    async fn dial(
        &self,
        call: &Call<'_>,
        config: ClientConfig,
    ) -> io::Result<(Self::Attempt, io::Result<()>)> {
        let timeout = call.common.handshake_timeout;
        let socket = call.server.connect(timeout).await?;
        let options = call.options().early_data(self.early_data.to_vec());
        let connector = Connector::new(config).timeout(timeout);
        let mut stream = connector.start(call.name.clone(), socket, options)?;
        let result = stream.writable().await;
        Ok((stream, result))
    }

    fn outcome(stream: &Self::Attempt) -> Outcome {
        stream.connection().into()
    }
}

impl DialFlags {
    /// Connects, and runs a handshake until we may write.
    ///
    /// A stored key or session only saves time. If the server may have failed because of one, it
    /// is tried once more without.
    pub(crate) async fn start<'a, C: Carrier>(
        &self,
        server: &'a HostPort,
        session: Option<SessionFile>,
        carrier: &C,
    ) -> Result<(C::Attempt, Call<'a>), Failure> {
        let client = ClientSettings::from(self.client.clone());
        let common = CommonSettings::from(self.common.clone());
        let (mut builder, files) = client.load(&common, Connections::One)?;
        files.check(None)?;
        let session = session.map(Arc::new);
        if let Some(session) = &session {
            builder = builder.sessions(session.clone());
        }
        let config = builder.clone().build()?;
        let call = Call {
            server,
            name: client.server_name(server),
            config: config.clone(),
            reporter: Reporter::open(common.report.as_deref(), C::TRANSPORT)?,
            common,
            session,
            presented: Arc::default(),
            quiet: self.quiet,
        };
        let (mut attempt, mut result) = call.dial(carrier, config.clone()).await?;
        let outcome = C::outcome(&attempt);
        let retry = match &result {
            Err(error) if outcome.is_worth_retrying => {
                if let Some(session) = &call.session {
                    session.discard_if_offered();
                }
                Some((error.to_string(), config))
            }
            Ok(()) if client.pin.is_none() && will_choke_the_server(&client, &outcome.summary) => {
                let config = builder.key_store(Arc::new(KnownKeys::new())).build()?;
                Some(("the server signs, so it may know no PDK".into(), config))
            }
            _ => None,
        };
        if let Some((cause, config)) = retry {
            outcome.record(&call.reporter, result.as_ref().err());
            tracing::warn!("{server}: {cause}; trying again without the stored key or session");
            // Only then does the configuration know that the attempt is over.
            drop(attempt);
            (attempt, result) = call.dial(carrier, config).await?;
        }
        let saved = (self.save_chain.as_deref()).map_or(Ok(()), |path| call.save_chain(path));
        if result.is_err() {
            saved.unwrap_or_else(|failure| tracing::warn!("{failure}"));
            call.handshake_ended(&C::outcome(&attempt), result)?;
        } else {
            saved?;
        }
        Ok((attempt, call))
    }
}

/// A server of plain TLS meets our early records only after it has sent its `Finished`, so its
/// alert would come when our input is already spent.
fn will_choke_the_server(client: &ClientSettings, summary: &Summary) -> bool {
    let has_early_data = summary.early_data() != OfferStatus::NotOffered;
    summary.stored_key() == OfferStatus::Declined
        && matches!(summary.mode(), Some(Mode::Tls13 | Mode::Tls13Cached))
        && (has_early_data || !client.cert.is_empty())
}

/// Tells the user, and `--report`, how a connection goes.
pub(crate) struct Call<'a> {
    pub(crate) server: &'a HostPort,
    pub(crate) name: ServerName<'static>,
    pub(crate) common: CommonSettings,
    session: Option<Arc<SessionFile>>,
    config: ClientConfig,
    /// The server's chain, as it came.
    presented: Arc<OnceLock<Vec<Document>>>,
    reporter: Reporter,
    quiet: bool,
}

impl Call<'_> {
    async fn dial<C: Carrier>(
        &self,
        carrier: &C,
        config: ClientConfig,
    ) -> Result<(C::Attempt, io::Result<()>), Failure> {
        carrier.dial(self, config).await.map_err(|error| {
            self.reporter.record_unstarted(&error);
            self.failure(&error)
        })
    }

    pub(crate) fn options(&self) -> ConnectionOptions {
        let presented = self.presented.clone();
        self.common.options("").on_peer_chain(move |chain| {
            let chain = chain
                .iter()
                .map(|der| Document::new(DocumentKind::Certificate, &der[..]));
            drop(presented.set(chain.collect()));
        })
    }

    pub(crate) fn offer_session_again(&self) {
        if let Some(session) = &self.session {
            session.put_back();
        }
    }

    fn save_chain(&self, path: &Path) -> Result<(), Failure> {
        let Some(chain) = self.presented.get().filter(|chain| !chain.is_empty()) else {
            tracing::warn!(
                "{} is not written, as no chain came; none does with a stored key, a session or \
                 --cached-info, or if the handshake fails before it",
                path.display()
            );
            return Ok(());
        };
        let text: String = chain.iter().map(Document::to_pem).collect();
        let written = Draft::new(path, text.as_bytes(), Access::Public).and_then(Draft::replace);
        written.map_err(|error| Failure::of_file(path, &error))
    }

    pub(crate) fn handshake_ended<T>(
        &self,
        outcome: &Outcome,
        result: io::Result<T>,
    ) -> Result<T, Failure> {
        outcome.record(&self.reporter, result.as_ref().err());
        let value = result.map_err(|error| self.failure(&error))?;
        if !self.quiet {
            let description = report::describe(&outcome.summary);
            console::say(format_args!("{}: {description}", self.server));
        }
        Ok(value)
    }

    pub(crate) fn failure(&self, error: &io::Error) -> Failure {
        let failure = Failure::of_connection(self.server, Side::Client, error);
        failure.with(offer_behind(error, &self.config).as_deref())
    }
}
