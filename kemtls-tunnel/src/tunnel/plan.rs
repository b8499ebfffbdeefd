//! Settings with their files read and their sockets bound. Whatever can fail happens here, so a
//! reload takes effect as a whole or not at all.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use kemtls_core::Side;
use tracing::warn;

use super::client::Client;
use super::inherited::Inherited;
use super::server::Server;
use super::settings::{self, Origin, Process, Settings};
use super::socket::{Address, Listener};
use super::status;
use crate::shared::capacity;
use crate::shared::failure::Failure;
use crate::shared::gate::Limits;
use crate::shared::report::{Reporter, Transport};
use crate::shared::settings::FileSet;

const DRAIN_TIMEOUT: Duration = Duration::from_secs(30);
/// systemd starts our successor only once we have ended. Newcomers wait in its queue meanwhile, and
/// give up after their handshake timeout.
const INHERITED_DRAIN_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Plan {
    pub(super) process: Process,
    pub(super) drain_timeout: Duration,
    /// In the order of the settings.
    pub(super) ends: Vec<(Key, Arc<End>)>,
    /// Each end's share of the descriptors.
    pub(super) limits: Vec<Limits>,
    pub(super) status: Option<Key>,
    bindings: HashMap<Key, Binding>,
    /// The sockets that the plan before did not have, until the service takes them.
    fresh: Mutex<HashMap<Key, Fresh>>,
}

/// What makes a listener the same one across reloads.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Key {
    /// The status page has none.
    side: Option<Side>,
    address: String,
    /// Several may ask for port 0.
    nth: usize,
}

/// One listener, with its files read.
pub(super) struct End {
    pub(super) settings: settings::Listener,
    pub(super) files: FileSet,
    pub(super) reporter: Reporter,
    pub(super) role: Role,
}

pub(super) enum Role {
    Server(Server),
    Client(Client),
}

#[derive(Clone)]
struct Binding {
    /// With its real port.
    address: Address,
    /// The indices of the sockets that systemd passed for it.
    inherited: Vec<usize>,
    reuse_port: bool,
    socket_mode: u32,
}

pub(super) struct Fresh {
    pub(super) listener: Listener,
    pub(super) address: Address,
    /// Whether another process may be there to take its connections.
    pub(super) is_shared: bool,
    /// Whether it has a queue of its own all the same, which closing would lose.
    pub(super) hands_over: bool,
}

/// A socket that a plan needs.
struct Need<'a> {
    key: &'a Key,
    origin: Origin,
    /// As the settings ask for it.
    binding: Binding,
}

impl End {
    /// `previous` is the same listener in the plan in force.
    pub(super) fn load(
        settings: settings::Listener,
        previous: Option<&Self>,
    ) -> Result<Self, Failure> {
        let common = &settings.common;
        let (role, files) = match &settings.role {
            settings::Role::Server(end) => {
                let previous = previous.and_then(|previous| previous.role.as_server());
                let (server, files) = Server::load(end, common, previous)?;
                (Role::Server(server), files)
            }
            settings::Role::Client(end) => {
                let (client, files) = Client::load(end, common)?;
                (Role::Client(client), files)
            }
        };
        Ok(Self {
            reporter: Reporter::open(common.report.as_deref(), Transport::Tcp)?,
            settings,
            files,
            role,
        })
    }

    pub(super) fn side(&self) -> Side {
        side_of(&self.settings)
    }

    /// Adapts the limits to who can reach this end.
    pub(super) fn limits(&self, mut limits: Limits) -> Limits {
        match &self.settings.role {
            settings::Role::Server(end) => {
                limits.places_per_source = end.server.places_per_address()
            }
            // A slow handshake is no fault of the application's, so none is evicted.
            settings::Role::Client(_) => limits.waiting = 0,
        }
        limits
    }
}

impl Role {
    pub(super) fn as_server(&self) -> Option<&Server> {
        match self {
            Self::Server(server) => Some(server),
            Self::Client(_) => None,
        }
    }
}

fn side_of(listener: &settings::Listener) -> Side {
    match listener.role {
        settings::Role::Server(_) => Side::Server,
        settings::Role::Client(_) => Side::Client,
    }
}

impl Plan {
    /// It blocks, and binds no socket.
    pub(super) fn load(settings: Settings, previous: Option<&Self>) -> Result<Self, Failure> {
        let Settings { process, listeners } = settings;
        let mut ends: Vec<(Key, Arc<End>)> = Vec::new();
        for listener in listeners {
            let (side, address) = (Some(side_of(&listener)), listener.listen.to_string());
            let twins = (ends.iter()).filter(|(key, _)| key.side == side && key.address == address);
            let key = Key {
                nth: twins.count(),
                side,
                address,
            };
            let origin = listener.origin.clone();
            let end = Self::load_end(&key, listener, previous);
            ends.push((key, Arc::new(end.map_err(|failure| origin.blame(failure))?)));
        }
        let caps = |ends: &[(Key, Arc<End>)]| {
            Vec::from_iter(
                ends.iter()
                    .map(|(_, end)| end.settings.sockets.max_connections),
            )
        };
        let limits = match previous.filter(|previous| caps(&previous.ends) == caps(&ends)) {
            Some(previous) => previous.limits.clone(),
            None => {
                let further_sockets = 2 * ends.len().saturating_sub(1) as u64;
                capacity::fit(&caps(&ends), 2, further_sockets, status::MOST_DESCRIPTORS)
            }
        };
        Ok(Self {
            status: process.status.as_ref().map(|address| Key {
                side: None,
                address: address.to_string(),
                nth: 0,
            }),
            drain_timeout: process.drain_timeout.unwrap_or(DRAIN_TIMEOUT),
            process,
            ends,
            limits,
            bindings: HashMap::new(),
            fresh: Mutex::default(),
        })
    }

    fn load_end(
        key: &Key,
        listener: settings::Listener,
        previous: Option<&Self>,
    ) -> Result<End, Failure> {
        let Some(previous) = previous else {
            let end = End::load(listener, None)?;
            return end.files.check(None).map(|()| end);
        };
        let same = previous.end(key);
        let end = End::load(listener, same)?;
        // A CRL must not go back by way of a new address either.
        let crls = &end.settings.common.crl;
        let mut others = previous.ends.iter().map(|(_, old)| &**old);
        let sibling = others.find(|old| {
            old.side() == end.side() && !crls.is_empty() && old.settings.common.crl == *crls
        });
        match same.or(sibling) {
            Some(old) => end.files.check(Some(&old.files))?,
            None => end.files.check_strictly()?,
        }
        Ok(end)
    }

    pub(super) fn end(&self, key: &Key) -> Option<&End> {
        let found = self.ends.iter().find(|(own, _)| own == key);
        found.map(|(_, end)| &**end)
    }

    pub(super) fn take_fresh(&self) -> HashMap<Key, Fresh> {
        std::mem::take(&mut self.fresh.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Keeps the sockets of `previous` that are still wanted, and finds or binds the rest.
    pub(super) async fn bind(
        mut self,
        previous: Option<&Self>,
        inherited: &Inherited,
    ) -> Result<Self, Failure> {
        let (mut bindings, mut fresh) = (HashMap::new(), HashMap::new());
        let (mut needs, mut kept) = (self.needs(), Vec::new());
        needs.retain(|need| {
            let old = previous.and_then(|previous| previous.bindings.get(need.key));
            kept.extend(old.map(|old| (need.key.clone(), old.clone(), need.binding.clone())));
            old.is_none()
        });
        let mut free = Vec::from_iter(0..inherited.len());
        free.retain(|index| !kept.iter().any(|(_, old, _)| old.inherited.contains(index)));
        for Need { binding, .. } in &mut needs {
            binding.inherited = inherited.take_matching(&binding.address, &mut free).await;
        }
        if previous.is_none() {
            self.share_out(&mut needs, free, inherited);
        }
        // A Unix socket that is taken over cannot be given back if a later bind fails.
        needs.sort_by_key(|need| matches!(need.binding.address, Address::Unix(_)));
        for Need {
            key,
            origin,
            mut binding,
        } in needs
        {
            let socket = binding
                .open(inherited)
                .await
                .map_err(|failure| origin.blame(failure))?;
            bindings.insert(key.clone(), binding);
            fresh.insert(key.clone(), socket);
        }
        let inherited_keys = kept.iter().map(|(key, old, _)| (key, old)).chain(&bindings);
        let inherited_keys = inherited_keys.filter(|(_, binding)| !binding.inherited.is_empty());
        for (key, binding) in inherited_keys {
            self.drain_timeout = (self.process.drain_timeout).unwrap_or(INHERITED_DRAIN_TIMEOUT);
            if let Some(end) = self.end(key).filter(|end| end.side() == Side::Client) {
                let checked = inherited
                    .addresses(&binding.inherited)
                    .try_for_each(|address| {
                        end.settings.check_plaintext("systemd's socket", address)
                    });
                checked.map_err(|problem| end.settings.origin.blame(Failure::new(problem)))?;
            }
        }
        // Last, as it cannot be undone.
        for (key, mut binding, wanted) in kept {
            binding.update(&wanted);
            bindings.insert(key, binding);
        }
        (self.bindings, self.fresh) = (bindings, Mutex::new(fresh));
        Ok(self)
    }

    fn needs(&self) -> Vec<Need<'_>> {
        let binding = |address, reuse_port, socket_mode| Binding {
            address,
            inherited: Vec::new(),
            reuse_port,
            socket_mode,
        };
        let listeners = self.ends.iter().map(|(key, end)| {
            let settings::Listener {
                origin,
                listen,
                sockets,
                ..
            } = &end.settings;
            Need {
                key,
                origin: origin.clone(),
                binding: binding(listen.clone(), sockets.reuse_port, sockets.socket_mode),
            }
        });
        let status = self
            .status
            .iter()
            .zip(&self.process.status)
            .map(|(key, address)| Need {
                key,
                origin: Origin::default(),
                binding: binding(Address::Tcp(address.clone()), self.process.reuse_port, 0),
            });
        listeners.chain(status).collect()
    }

    /// The sockets that no address names go to a lone listener, or else to those that ask for port 0.
    fn share_out(&self, needs: &mut [Need<'_>], mut free: Vec<usize>, inherited: &Inherited) {
        for Need { key, binding, .. } in needs {
            let takes_any = self.ends.len() == 1 || binding.address.picks_its_port();
            if key.side.is_some() && takes_any && binding.inherited.is_empty() && !free.is_empty() {
                binding.inherited.push(free.remove(0));
            }
        }
        for address in inherited.addresses(&free) {
            warn!(
                "systemd passed a socket on {address}, which no listener has; nobody answers there"
            );
        }
    }
}

impl Binding {
    async fn open(&mut self, inherited: &Inherited) -> Result<Fresh, Failure> {
        let is_inherited = !self.inherited.is_empty();
        let (listener, address) = match is_inherited {
            true => inherited.listener(&self.inherited)?,
            false => self.address.bind(self.socket_mode, self.reuse_port).await?,
        };
        self.address = address.clone();
        Ok(Fresh {
            listener,
            address,
            is_shared: is_inherited || self.reuse_port,
            hands_over: !is_inherited && self.reuse_port,
        })
    }

    fn update(&mut self, wanted: &Self) {
        if !self.inherited.is_empty() {
            return;
        }
        if wanted.reuse_port != self.reuse_port {
            warn!(
                "{}: a change of reuse-port takes effect at the next start",
                self.address
            );
        }
        if wanted.socket_mode != self.socket_mode {
            match self.address.set_mode(wanted.socket_mode) {
                Ok(()) => self.socket_mode = wanted.socket_mode,
                Err(error) => warn!("{}: cannot change its permissions: {error}", self.address),
            }
        }
    }
}
