//! `kemtls tunnel client`.

use std::io;
use std::sync::Arc;

use kem_certs::pki_types::ServerName;
use kemtls_core::{SessionCache, Side};
use kemtls_tokio::{Connector, Stream};

use super::TunnelFlags;
use super::link::Link;
use super::metrics::Stage;
use super::service::End;
use super::socket::{Address, Socket};
use crate::shared::failure::Failure;
use crate::shared::gate::Limits;
use crate::shared::reload::Loaded;
use crate::shared::settings::{ClientFlags, Connections};

#[derive(clap::Args)]
#[command(next_display_order = 1)]
pub struct Client {
    /// Use no tickets, so that every handshake authenticates anew
    #[arg(long)]
    no_tickets: bool,
    #[command(flatten)]
    client: ClientFlags,
}

pub(super) struct Settings {
    connector: Connector,
    server_name: ServerName<'static>,
}

impl End for Client {
    const SIDE: Side = Side::Client;
    type Settings = Settings;

    fn check_usage(&self, flags: &TunnelFlags) -> Result<(), Failure> {
        self.server_name(&flags.target)?;
        flags.check_plaintext("--listen", &flags.listen)
    }

    /// A slow handshake is no fault of the application's, so none is evicted.
    fn limits(&self, limits: Limits) -> Limits {
        Limits {
            waiting: 0,
            ..limits
        }
    }

    fn load(&self, flags: &TunnelFlags, _: Option<&Settings>) -> Result<Loaded<Settings>, Failure> {
        let (mut builder, files) = self.client.load(&flags.common, Connections::Many)?;
        // A pin goes before any ticket for good, so asking for tickets would be waste.
        // The cache starts empty, as a ticket would go on presenting the replaced certificate.
        if !self.no_tickets && !self.client.is_pinned() {
            builder = builder.sessions(Arc::new(SessionCache::default()));
        }
        let settings = Settings {
            connector: Connector::new(builder.build()?).timeout(flags.common.handshake_timeout),
            server_name: self.server_name(&flags.target)?,
        };
        Ok(Loaded { settings, files })
    }

    async fn open(
        &self,
        settings: &Settings,
        plain: Socket,
        link: &mut Link<'_>,
    ) -> Result<(Stream<Socket>, Socket), (Stage, io::Error)> {
        let started = link.connect().await.and_then(|socket| {
            let name = settings.server_name.clone();
            let started = settings.connector.start(name, socket, link.options());
            started.map_err(|error| (Stage::Handshake, error))
        });
        let mut stream = started.inspect_err(|(_, error)| link.reporter.record_unstarted(error))?;
        link.handshake(&mut stream, |_| true).await?;
        Ok((stream, plain))
    }
}

impl Client {
    fn server_name(&self, target: &Address) -> Result<ServerName<'static>, Failure> {
        match target {
            Address::Tcp(target) => Ok(self.client.server_name(target)),
            Address::Unix(_) => self.client.servername.clone().ok_or_else(|| {
                Failure::usage("a Unix socket has no name to verify; add --servername")
            }),
        }
    }
}
