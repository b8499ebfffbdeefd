//! Connecting to a server, for `client` and `get`.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use kem_certs::atomic::{Access, Draft};
use kem_certs::pki_types::ServerName;
use kem_certs::{Document, DocumentKind};
use kemtls_core::{ClientConfig, Connection, Mode, OfferStatus, Side, Summary};
use kemtls_pdk::KnownKeys;
use kemtls_tokio::{Connector, Stream};
use kemtls_tunnel::shared::console;
use kemtls_tunnel::shared::failure::{Failure, offer_behind};
use kemtls_tunnel::shared::net::HostPort;
use kemtls_tunnel::shared::report::{self, Reporter};
use kemtls_tunnel::shared::settings::{ClientSettings, CommonSettings, Connections};
use tokio::net::TcpStream;

use crate::flags::{ClientFlags, CommonFlags};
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

impl DialFlags {
    /// Connects, and runs a handshake until we may write.
    ///
    /// A stored key or session only saves time. If the server may have failed because of one, it
    /// is tried once more without.
    pub(crate) async fn start<'a>(
        &self,
        server: &'a HostPort,
        session: Option<SessionFile>,
        early_data: &[u8],
    ) -> Result<(Stream<TcpStream>, Call<'a>), Failure> {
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
            reporter: Reporter::open(common.report.as_deref())?,
            common,
            presented: Arc::default(),
            quiet: self.quiet,
        };
        let mut stream = call.connect(config.clone(), early_data).await?;
        let mut result = stream.writable().await;
        let connection = stream.connection();
        let retry = match &result {
            Err(error) if connection.is_worth_retrying() => {
                if let Some(session) = session {
                    session.discard_if_offered();
                }
                Some((error.to_string(), config))
            }
            Ok(())
                if client.pin.is_none() && will_choke_the_server(&client, connection.summary()) =>
            {
                let config = builder.key_store(Arc::new(KnownKeys::new())).build()?;
                Some(("the server signs, so it may know no PDK".into(), config))
            }
            _ => None,
        };
        if let Some((cause, config)) = retry {
            call.reporter.record(connection, result.as_ref().err());
            tracing::warn!("{server}: {cause}; trying again without the stored key or session");
            // Only then does the configuration know that the attempt is over.
            drop(stream);
            stream = call.connect(config, early_data).await?;
            result = stream.writable().await;
        }
        let saved = (self.save_chain.as_deref()).map_or(Ok(()), |path| call.save_chain(path));
        if result.is_err() {
            saved.unwrap_or_else(|failure| tracing::warn!("{failure}"));
            call.handshake_ended(stream.connection(), result)?;
        } else {
            saved?;
        }
        Ok((stream, call))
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
    server: &'a HostPort,
    name: ServerName<'static>,
    common: CommonSettings,
    config: ClientConfig,
    /// The server's chain, as it came.
    presented: Arc<OnceLock<Vec<Document>>>,
    reporter: Reporter,
    quiet: bool,
}

impl Call<'_> {
    async fn connect(
        &self,
        config: ClientConfig,
        early_data: &[u8],
    ) -> Result<Stream<TcpStream>, Failure> {
        let (timeout, presented) = (self.common.handshake_timeout, self.presented.clone());
        let connector = Connector::new(config).timeout(timeout);
        let started = self.server.connect(timeout).await.and_then(|socket| {
            let options = self.common.options("").early_data(early_data.to_vec());
            let options = options.on_peer_chain(move |chain| {
                let chain = chain
                    .iter()
                    .map(|der| Document::new(DocumentKind::Certificate, &der[..]));
                drop(presented.set(chain.collect()));
            });
            connector.start(self.name.clone(), socket, options)
        });
        started.map_err(|error| {
            self.reporter.record_unstarted(&error);
            self.failure(&error)
        })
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

    pub(crate) fn handshake_ended(
        &self,
        connection: &Connection,
        result: io::Result<()>,
    ) -> Result<(), Failure> {
        self.reporter.record(connection, result.as_ref().err());
        result.map_err(|error| self.failure(&error))?;
        if !self.quiet {
            let description = report::describe(connection);
            console::say(format_args!("{}: {description}", self.server));
        }
        Ok(())
    }

    pub(crate) fn failure(&self, error: &io::Error) -> Failure {
        let failure = Failure::of_connection(self.server, Side::Client, error);
        failure.with(offer_behind(error, &self.config).as_deref())
    }
}
