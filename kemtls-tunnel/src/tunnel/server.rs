//! The end that takes protected connections, and routes them to services.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use kem_certs::pki_types::ServerName;
use kemtls_core::{Connection, PeerIdentity};
use kemtls_tokio::{Acceptor, Stream};
use tokio::io::AsyncWriteExt;
use tracing::warn;

use super::link::{Link, has_left};
use super::metrics::Stage;
use super::opening::{Failed, Opening};
use super::socket::{Peer, Socket};
use super::targets::{Target, Targets};
use super::{identity, settings};
use crate::shared::failure::Failure;
use crate::shared::leaf::Witness;
use crate::shared::proxy::{self, Proxies};
use crate::shared::settings::{CommonSettings, FileSet, ServerKeys};

/// What stands for the name of the route that has none. No DNS name is empty.
const THE_REST: &str = "";

pub(super) struct Server {
    acceptor: Acceptor,
    keys: ServerKeys,
    proxies: Proxies,
    routes: HashMap<String, Route>,
}

struct Route {
    settings: Arc<settings::Route>,
    targets: Targets,
}

impl Server {
    pub(super) fn load(
        end: &settings::Server,
        common: &CommonSettings,
        previous: Option<&Self>,
    ) -> Result<(Self, FileSet), Failure> {
        let previous = previous.map(|previous| (&previous.keys, end.old_key_grace));
        let (builder, keys, files) = end.server.load(common, previous)?;
        let mut routes = HashMap::new();
        for settings in end.routes.iter().cloned().map(Arc::new) {
            let name = settings.name.clone().unwrap_or(THE_REST.into());
            if ServerName::try_from(&*name).is_ok_and(|name| !files.serves(&name)) {
                warn!("no certificate of ours is for the route {name}");
            }
            let targets = Targets::new(&settings.target);
            routes.insert(name, Route { settings, targets });
        }
        let server = Self {
            acceptor: Acceptor::new(builder.build()?),
            proxies: end.accept_proxy.clone(),
            keys,
            routes,
        };
        Ok((server, files))
    }

    pub(super) async fn open<'a>(
        &'a self,
        mut socket: Socket,
        opening: &mut Opening<'a>,
    ) -> Result<(Stream<Socket>, Socket), Failed> {
        let (started, timeout) = (
            Instant::now(),
            opening.end.settings.common.handshake_timeout,
        );
        let destination = self.read_proxy_header(&mut socket, opening).await?;
        opening.claim_place()?;
        let (acceptor, witness) = (self.acceptor.clone(), Witness::default());
        let acceptor = acceptor.timeout(timeout.saturating_sub(started.elapsed()));
        let mut stream = acceptor.start(socket, opening.options(&witness));
        let admit = |connection: &Connection, link: &Link| {
            let route = self.admit(connection)?;
            // The target must not even hear of a client that a reload has turned away meanwhile.
            if let Some(end) = link.newer_end()
                && let Some(server) = end.role.as_server()
            {
                server.still_admits(connection, &route.settings, &end.files)?;
            }
            Ok(route)
        };
        let route = opening.handshake(&mut stream, witness, admit).await?;
        opening.link.route = Some(route.settings.clone());
        let name = route.settings.name.as_deref().unwrap_or(THE_REST);
        opening.link.metrics.record_route(name);

        let mut header = Vec::new();
        if route.settings.send_proxy || route.settings.send_proxy_identity {
            let destination = destination.or_else(|| stream.get_ref().local_address());
            let tlvs = match route.settings.send_proxy_identity {
                true => identity::tlvs(stream.connection()),
                false => Vec::new(),
            };
            let made = proxy::header(opening.link.peer.0.zip(destination), &tlvs);
            header = made.map_err(|error| (Stage::Connect, error))?;
        }
        let mut target = route.connect(opening).await?;
        // If the target has gone, the relay passes on what it said first, and then how it went.
        let _ = target.write_all(&header).await;
        Ok((stream, target))
    }

    /// For a client that the route `first` of earlier settings let in.
    pub(super) fn still_admits(
        &self,
        connection: &Connection,
        first: &settings::Route,
        files: &FileSet,
    ) -> Result<(), String> {
        let route = self.admit(connection)?;
        // The name may have fallen to a laxer route, which has no say over the old one's targets.
        if route.settings.name != first.name && !route.has_targets_of(first) {
            let same = self.routes.get(first.name.as_deref().unwrap_or(THE_REST));
            let same = same.ok_or("the route that let this client in is gone")?;
            same.admit(connection)?;
        }
        (connection.peer()).map_or(Ok(()), |client| files.still_trusts(client.chain()))
    }

    /// Every connection is judged by the name that it asks for and the client that it has proved,
    /// whatever ticket or stored key it came with.
    fn admit(&self, connection: &Connection) -> Result<&Route, &'static str> {
        let route = self.route(connection.summary().server_name());
        let route = route.ok_or("no route is for the name that this client asks for")?;
        route.admit(connection).map(|()| route)
    }

    /// The exact name goes first, and then a wildcard for its first label.
    fn route(&self, name: Option<&ServerName<'_>>) -> Option<&Route> {
        let named = name.and_then(|name| {
            let name = name.to_str();
            let name = name.trim_end_matches('.');
            let wildcard = || self.routes.get(&format!("*.{}", name.split_once('.')?.1));
            self.routes.get(name).or_else(wildcard)
        });
        named.or_else(|| self.routes.get(THE_REST))
    }

    /// Makes the header's source the link's peer, and returns its destination.
    async fn read_proxy_header(
        &self,
        socket: &mut Socket,
        opening: &mut Opening<'_>,
    ) -> Result<Option<SocketAddr>, Failed> {
        let Peer(Some(sender)) = opening.link.peer else {
            return Ok(None);
        };
        let timeout = opening.end.settings.common.handshake_timeout;
        let header = self.proxies.read(socket, sender, timeout);
        match opening.link.pass.unless_evicted(header).await {
            Ok(None) => Ok(None),
            Ok(Some((source, destination))) => {
                opening.link.peer = Peer(Some(source));
                Ok(Some(destination))
            }
            Err(error) => {
                opening.end.reporter.record_unstarted(&error);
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

impl Route {
    fn admit(&self, connection: &Connection) -> Result<(), &'static str> {
        let client = connection.peer();
        if client.is_none() && !self.settings.allow_anonymous {
            return Err("this client has no certificate, and its route requires one");
        }
        let Some(rules) = &self.settings.allow else {
            return Ok(());
        };
        let names = client.map(PeerIdentity::names).unwrap_or_default();
        match (rules.iter()).any(|rule| names.iter().any(|name| rule.matches(name))) {
            true => Ok(()),
            false => Err("no --allow-dns or --allow-uri names this client, nor does another rule"),
        }
    }

    fn has_targets_of(&self, other: &settings::Route) -> bool {
        let own = Vec::from_iter(self.settings.target.iter().map(ToString::to_string));
        (other.target.iter()).all(|target| own.contains(&target.to_string()))
    }

    async fn connect<'a>(&'a self, opening: &mut Opening<'a>) -> Result<Socket, Failed> {
        let (first, last) = self.targets.in_order();
        for target in first {
            match try_target(target, opening).await {
                Ok(socket) => return Ok(socket),
                Err(failed) => opening.record_failover(&failed),
            }
        }
        try_target(last, opening).await
    }
}

async fn try_target<'a>(target: &'a Target, opening: &mut Opening<'a>) -> Result<Socket, Failed> {
    let result = opening.connect(&target.address).await;
    target.note(result.as_ref().err().map(|(_, error)| error));
    result
}
