//! Connecting to a server, for `client` and `get`.

use std::io;
use std::sync::Arc;

use kemtls_core::{Alert, ClientConfig, Connection, Error, OfferStatus, Side};
use kemtls_pdk::KnownKeys;
use kemtls_tokio::{Connector, Stream};
use tokio::net::TcpStream;

use crate::console;
use crate::failure::{Failure, protocol_error};
use crate::net::HostPort;
use crate::report::{self, Reporter};
use crate::session_file::SessionFile;
use crate::settings::{ClientFlags, CommonFlags};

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
        let (mut builder, files) = self.client.load(&self.common)?;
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
        let mut stream = self.connect(&call, config, early_data).await?;
        let Err(error) = stream.writable().await else {
            return Ok((stream, call));
        };
        call.reporter.record(stream.connection(), Some(&error));
        let offered_key = stream.connection().summary().stored_key() != OfferStatus::NotOffered;
        let shortcut = match session.filter(|session| session.was_taken()) {
            _ if !may_come_from_a_shortcut(&error) => return Err(call.failure(&error)),
            Some(session) => {
                session.discard();
                "saved session"
            }
            None if offered_key && !self.client.is_pinned() => {
                builder = builder.key_store(Arc::new(KnownKeys::new()));
                "stored key"
            }
            None => return Err(call.failure(&error)),
        };
        tracing::warn!("{server}: {error}; trying again without the {shortcut}");
        let mut stream = self.connect(&call, builder.build()?, early_data).await?;
        if let Err(error) = stream.writable().await {
            call.reporter.record(stream.connection(), Some(&error));
            return Err(call.failure(&error));
        }
        Ok((stream, call))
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

/// Not so a server's silence, our own verdict on it, or its verdict on who we are.
fn may_come_from_a_shortcut(error: &io::Error) -> bool {
    match protocol_error(error) {
        Some(Error::AlertReceived(alert)) => !matches!(
            *alert,
            Alert::CERTIFICATE_REVOKED | Alert::CERTIFICATE_REQUIRED | Alert::ACCESS_DENIED
        ),
        Some(Error::Certificate(_) | Error::KeyNotAccepted(_) | Error::PinMismatch) => false,
        _ => error.kind() != io::ErrorKind::TimedOut,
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
