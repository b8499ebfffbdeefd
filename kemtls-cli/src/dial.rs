//! Connecting to a server, for `client` and `get`.

use std::io;

use kemtls_core::{ClientConfigBuilder, Connection, Side};
use kemtls_tokio::{Connector, Stream};
use tokio::net::TcpStream;

use crate::console;
use crate::failure::Failure;
use crate::net::HostPort;
use crate::report::{self, Reporter};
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
    /// Reads every file that the flags name.
    pub(crate) fn builder(&self) -> Result<ClientConfigBuilder, Failure> {
        let (builder, files) = self.client.load(&self.common)?;
        files.check(None).map(|()| builder)
    }

    /// Connects, and begins a handshake.
    pub(crate) async fn start<'a>(
        &self,
        server: &'a HostPort,
        builder: ClientConfigBuilder,
        early_data: &[u8],
    ) -> Result<(Stream<TcpStream>, Call<'a>), Failure> {
        let timeout = self.common.handshake_timeout;
        let connector = Connector::new(builder.build()?).timeout(timeout);
        let call = Call {
            server,
            reporter: Reporter::open(self.common.report.as_deref())?,
            quiet: self.quiet,
        };
        let started = server.connect(timeout).await.and_then(|socket| {
            let options = self.common.options("").early_data(early_data.to_vec());
            connector.start(self.client.server_name(server), socket, options)
        });
        match started {
            Ok(stream) => Ok((stream, call)),
            Err(error) => {
                call.reporter.record_unstarted(&error);
                Err(call.failure(&error))
            }
        }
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
