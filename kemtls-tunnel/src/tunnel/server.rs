//! `kemtls tunnel server`.

use std::io;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use kem_certs::Name;
use kemtls_core::{PeerIdentity, Side};
use kemtls_tokio::{Acceptor, Stream};
use tokio::io::AsyncWriteExt;

use super::TunnelFlags;
use super::link::{Link, has_left};
use super::metrics::Stage;
use super::service::End;
use super::socket::{Address, Peer, Socket};
use crate::shared::failure::Failure;
use crate::shared::gate::Limits;
use crate::shared::proxy::{self, ProxyFlags};
use crate::shared::reload::Loaded;
use crate::shared::settings::{ServerFlags, ServerKeys, parse_seconds};

#[derive(clap::Args)]
#[command(next_display_order = 1)]
pub struct Server {
    /// Let in clients that have no certificate
    #[arg(long)]
    allow_anonymous: bool,
    /// Let in only clients whose certificate has exactly this DNS name, or another allowed name;
    /// repeatable
    #[arg(long, value_name = "NAME", value_parser = |name: &str| format!("dns:{name}").parse::<Name>())]
    allow_dns: Vec<Name>,
    /// The same for a URI, such as a SPIFFE ID; repeatable
    #[arg(long, value_name = "URI", value_parser = |name: &str| format!("uri:{name}").parse::<Name>())]
    allow_uri: Vec<Name>,
    /// How long a KEM key that a reload replaced goes on serving PDK
    #[arg(long, value_name = "SECONDS", default_value = "0", value_parser = parse_seconds)]
    old_key_grace: Duration,
    /// Tell the target each client's address, in a PROXY protocol v2 header
    #[arg(long)]
    send_proxy: bool,
    #[command(flatten)]
    proxy: ProxyFlags,
    #[command(flatten)]
    server: ServerFlags,
}

pub(super) struct Settings {
    acceptor: Acceptor,
    keys: ServerKeys,
}

impl End for Server {
    const SIDE: Side = Side::Server;
    type Settings = Settings;

    fn check_usage(&self, flags: &TunnelFlags) -> Result<(), Failure> {
        let required = self.server.requires_client_certificate();
        let problem = if !required && self.allowed().next().is_some() {
            "--allow-dns and --allow-uri need a required client certificate: give --client-ca, \
             without --client-optional"
        } else if !required && !self.allow_anonymous {
            "anyone could reach the target; give --client-ca without --client-optional, or add \
             --allow-anonymous"
        } else if required && self.allow_anonymous {
            "--client-ca turns anonymous clients away; drop --allow-anonymous, or add \
             --client-optional"
        } else if self.proxy.is_on() && matches!(flags.listen, Address::Unix(_)) {
            "--accept-proxy lists IP addresses, so it needs a TCP address for --listen"
        } else {
            return flags.check_plaintext("--target", &flags.target);
        };
        Err(Failure::usage(problem))
    }

    fn limits(&self, limits: Limits) -> Limits {
        Limits {
            places_per_source: self.server.places_per_address(),
            ..limits
        }
    }

    fn load(
        &self,
        flags: &TunnelFlags,
        previous: Option<&Settings>,
    ) -> Result<Loaded<Settings>, Failure> {
        let previous = previous.map(|settings| (&settings.keys, self.old_key_grace));
        let (builder, keys, files) = self.server.load(&flags.common, previous)?;
        let acceptor = Acceptor::new(builder.build()?);
        let settings = Settings { acceptor, keys };
        Ok(Loaded { settings, files })
    }

    async fn open(
        &self,
        settings: &Settings,
        mut socket: Socket,
        link: &mut Link<'_>,
    ) -> Result<(Stream<Socket>, Socket), (Stage, io::Error)> {
        let (started, timeout) = (Instant::now(), link.flags.common.handshake_timeout);
        let destination = self.read_proxy_header(&mut socket, link).await?;
        link.claim_place()?;
        let acceptor = settings.acceptor.clone();
        let acceptor = acceptor.timeout(timeout.saturating_sub(started.elapsed()));
        let mut stream = acceptor.start(socket, link.options());
        link.handshake(&mut stream, |client| self.admits(client))
            .await?;

        let mut target = link.connect().await?;
        if self.send_proxy {
            let destination = destination.or_else(|| stream.get_ref().local_address());
            let header = proxy::header(link.peer.0.zip(destination));
            let header = header.map_err(|error| link.cannot_reach(&error))?;
            // If the target has gone, the relay passes on what it said first, and then how it went.
            let _ = target.write_all(&header).await;
        }
        Ok((stream, target))
    }
}

impl Server {
    fn allowed(&self) -> impl Iterator<Item = &Name> {
        self.allow_dns.iter().chain(&self.allow_uri)
    }

    fn admits(&self, client: Option<&PeerIdentity>) -> bool {
        if self.allowed().next().is_none() {
            return true;
        }
        let names = client.map(PeerIdentity::names).unwrap_or_default();
        self.allowed().any(|allowed| names.contains(allowed))
    }

    /// Makes the header's source the link's peer, and returns its destination.
    async fn read_proxy_header(
        &self,
        socket: &mut Socket,
        link: &mut Link<'_>,
    ) -> Result<Option<SocketAddr>, (Stage, io::Error)> {
        let Peer(Some(sender)) = link.peer else {
            return Ok(None);
        };
        let timeout = link.flags.common.handshake_timeout;
        let header = self.proxy.read(socket, sender, timeout);
        match link.pass.unless_evicted(header).await {
            Ok(None) => Ok(None),
            Ok(Some((source, destination))) => {
                link.peer = Peer(Some(source));
                Ok(Some(destination))
            }
            Err(error) => {
                link.reporter.record_unstarted(&error);
                let stage = if has_left(&error) && socket.bytes_read() == 0 {
                    Stage::Probe
                } else {
                    Stage::Proxy
                };
                Err((stage, error))
            }
        }
    }
}
