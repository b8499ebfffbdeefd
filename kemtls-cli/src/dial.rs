//! Connecting to a server, for `client` and `get`.

use std::io;
use std::sync::Arc;

use kemtls_core::{ClientConfig, Connection, Mode, OfferStatus, Side, Summary};
use kemtls_pdk::KnownKeys;
use kemtls_tokio::{Connector, Stream};
use kemtls_tunnel::shared::console;
use kemtls_tunnel::shared::failure::Failure;
use kemtls_tunnel::shared::net::HostPort;
use kemtls_tunnel::shared::report::{self, Reporter};
use kemtls_tunnel::shared::settings::{ClientFlags, CommonFlags, Connections};
use tokio::net::TcpStream;

use crate::session_file::SessionFile;

#[derive(clap::Args)]
pub(crate) struct DialFlags {
    /// Print only data, warnings and errors
    #[arg(long, short)]
    pub(crate) quiet: bool,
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
        let (mut builder, files) = self.client.load(&self.common, Connections::One)?;
        files.check(None)?;
        let session = session.map(Arc::new);
        if let Some(session) = &session {
            builder = builder.sessions(session.clone());
        }
        let config = builder.clone().build()?;
        let call = Call {
            server,
            reporter: Reporter::open(self.common.report.as_deref())?,
            quiet: self.quiet,
        };
        let mut stream = self.connect(&call, config.clone(), early_data).await?;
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
                if !self.client.is_pinned() && self.will_choke_the_server(connection.summary()) =>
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
            stream = self.connect(&call, config, early_data).await?;
            result = stream.writable().await;
        }
        if result.is_err() {
            call.handshake_ended(stream.connection(), result)?;
        }
        Ok((stream, call))
    }

    /// A server of plain TLS meets our early records only after it has sent its `Finished`, so its
    /// alert would come when our input is already spent.
    fn will_choke_the_server(&self, summary: &Summary) -> bool {
        let has_early_data = summary.early_data() != OfferStatus::NotOffered;
        summary.stored_key() == OfferStatus::Declined
            && matches!(summary.mode(), Some(Mode::Tls13 | Mode::Tls13Cached))
            && (has_early_data || self.client.has_certificate())
    }

    async fn connect(
        &self,
        call: &Call<'_>,
        config: ClientConfig,
        early_data: &[u8],
    ) -> Result<Stream<TcpStream>, Failure> {
        let timeout = self.common.handshake_timeout;
        let connector = Connector::new(config).timeout(timeout);
        let started = call.server.connect(timeout).await.and_then(|socket| {
            let options = self.common.options("").early_data(early_data.to_vec());
            connector.start(self.client.server_name(call.server), socket, options)
        });
        started.map_err(|error| {
            call.reporter.record_unstarted(&error);
            call.failure(&error)
        })
    }
}

/// Tells the user, and `--report`, how a connection goes.
pub(crate) struct Call<'a> {
    server: &'a HostPort,
    reporter: Reporter,
    quiet: bool,
}

impl Call<'_> {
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
        Failure::of_connection(self.server, Side::Client, error)
    }
}
