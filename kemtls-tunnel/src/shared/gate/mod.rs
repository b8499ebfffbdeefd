//! Shares a listener's places among its clients.
//!
//! A connection is a stranger until it has finished its handshake. While all places are taken and
//! strangers hold some, a few more connections are accepted, only to see where they come from. A
//! place that comes free goes to the source with the fewest strangers, and room is made by dropping
//! the oldest stranger of the source with the most. So one source can use every place, as a proxy
//! must, but cannot keep others out.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{fmt, io};

use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};
use tracing::warn;

const WARNING_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub struct Limits {
    pub places: usize,
    /// Accepted connections without a place. With none, no stranger is ever dropped.
    pub waiting: usize,
    pub places_per_source: Option<usize>,
    /// How long a stranger is safe from a source that has fewer.
    pub safe_from_others: Duration,
    /// How long it is safe from the rest, its own source among them.
    pub safe_from_all: Duration,
}

impl Limits {
    /// For handshakes, which over a slow link take a second or two.
    pub fn new(places: usize, waiting: usize) -> Self {
        Self {
            places,
            waiting,
            places_per_source: None,
            safe_from_others: Duration::from_millis(500),
            safe_from_all: Duration::from_secs(3),
        }
    }
}

/// An IPv4 address or an IPv6 /64, since one host may have all of that. A Unix socket has neither.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Source(Option<IpAddr>);

/// Why a connection was dropped, inside its `io::Error`.
#[derive(Debug)]
pub(crate) enum Crowded {
    Evicted,
    SourceIsFull(usize),
}

pub struct Gate<C> {
    name: String,
    shared: Arc<Shared>,
    waiting: VecDeque<(C, Option<SocketAddr>)>,
    evicted_at: Option<Instant>,
    warned_at: Option<Instant>,
}

/// A connection's place, which it holds until this is dropped.
pub struct Pass {
    shared: Arc<Shared>,
    id: u64,
    source: Source,
    /// Only a stranger has one.
    eviction: Option<Arc<Notify>>,
}

struct Shared {
    limits: Mutex<Limits>,
    table: Mutex<Table>,
    changed: Notify,
}

#[derive(Default)]
struct Table {
    open: usize,
    sources: HashMap<Source, Holding>,
    last_id: u64,
    /// The stranger that has been told to go.
    leaving: Option<u64>,
}

#[derive(Default)]
struct Holding {
    open: usize,
    /// Oldest first.
    strangers: BTreeMap<u64, Stranger>,
}

struct Stranger {
    since: Instant,
    eviction: Arc<Notify>,
}

impl<C> Gate<C> {
    /// `name` is for the log.
    pub fn new(name: impl fmt::Display, limits: Limits) -> Self {
        Self {
            name: name.to_string(),
            shared: Arc::new(Shared {
                limits: Mutex::new(limits),
                table: Mutex::default(),
                changed: Notify::new(),
            }),
            waiting: VecDeque::new(),
            evicted_at: None,
            warned_at: None,
        }
    }

    /// The next connection that gets a place. `accept` must be cancel safe.
    pub async fn admit<F: Future<Output = (C, Option<SocketAddr>)>>(
        &mut self,
        accept: impl Fn() -> F,
    ) -> (C, Option<SocketAddr>, Pass) {
        let shared = self.shared.clone();
        loop {
            if shared.table().open < shared.limits().places {
                let (connection, peer) = match self.take_most_deserving() {
                    Some(waiting) => waiting,
                    None => accept().await,
                };
                return (connection, peer, Pass::new(shared, peer.into()));
            }
            self.warn_of_being_full();
            self.shed();
            let next_eviction = self.make_room();
            tokio::select! {
                biased;
                () = shared.changed.notified() => {}
                Some(()) = async { sleep_until(next_eviction?).await; Some(()) } => {}
                accepted = accept(), if self.may_look_ahead() => self.waiting.push_back(accepted),
            }
        }
    }

    /// Changes the limits while the gate is in use. A lower one takes no place away.
    #[cfg(unix)]
    pub(crate) fn adjuster(&self) -> impl Fn(Limits) + use<C> {
        let shared = self.shared.clone();
        move |limits| {
            *shared.limits.lock().unwrap_or_else(PoisonError::into_inner) = limits;
            shared.changed.notify_one();
        }
    }

    /// Ends once no place is taken. Await it after the last [`Self::admit`].
    pub fn emptied(&self) -> impl Future<Output = ()> + use<C> {
        let shared = self.shared.clone();
        async move {
            while shared.table().open > 0 {
                shared.changed.notified().await;
            }
        }
    }

    fn take_most_deserving(&mut self) -> Option<(C, Option<SocketAddr>)> {
        let (index, _) = self.most_deserving(&self.shared.table())?;
        self.waiting.remove(index)
    }

    /// The first of those whose source has the fewest strangers, and that number.
    fn most_deserving(&self, table: &Table) -> Option<(usize, usize)> {
        let strangers = self.waiting.iter().map(|(_, peer)| table.strangers(*peer));
        strangers.enumerate().min_by_key(|&(_, count)| count)
    }

    /// Tells one stranger to go, or says when that can be done.
    fn make_room(&mut self) -> Option<Instant> {
        let (limits, mut table) = (self.shared.limits(), self.shared.table());
        if table.leaving.is_some() || table.open < limits.places {
            return None;
        }
        let (_, fewest) = self.most_deserving(&table)?;
        let oldest_of_each = table.sources.values().filter_map(|holding| {
            let (&id, stranger) = holding.strangers.first_key_value()?;
            Some((holding.strangers.len(), id, stranger))
        });
        let (most, id, stranger) = oldest_of_each.max_by_key(|&(len, id, _)| (len, Reverse(id)))?;
        let safe_for = match fewest + 1 < most {
            true => limits.safe_from_others,
            false => limits.safe_from_all,
        };
        if stranger.since.elapsed() < safe_for {
            return Some(stranger.since + safe_for);
        }
        stranger.eviction.notify_one();
        table.leaving = Some(id);
        self.evicted_at = Some(Instant::now());
        None
    }

    /// Beyond those who wait here, the kernel's queue holds an honest burst. But once strangers
    /// have had to be dropped, that queue may be full of their like, and we must get through it.
    fn may_look_ahead(&self) -> bool {
        let (limits, table) = (self.shared.limits(), self.shared.table());
        let is_recent = |at: Instant| at.elapsed() < 2 * limits.safe_from_all;
        (self.waiting.len() < limits.waiting || self.evicted_at.is_some_and(is_recent))
            && table.sources.values().any(|of| !of.strangers.is_empty())
    }

    /// If too many wait, drops the oldest of the source with the most, strangers included.
    fn shed(&mut self) {
        if self.waiting.len() <= self.shared.limits().waiting {
            return;
        }
        let (table, mut counts) = (self.shared.table(), HashMap::<Source, usize>::new());
        for &(_, peer) in &self.waiting {
            *counts.entry(peer.into()).or_insert(table.strangers(peer)) += 1;
        }
        let counts = self.waiting.iter().map(|&(_, peer)| counts[&peer.into()]);
        let greediest = counts.enumerate().min_by_key(|&(_, count)| Reverse(count));
        drop(greediest.and_then(|(index, _)| self.waiting.remove(index)));
    }

    fn warn_of_being_full(&mut self) {
        if (self.warned_at).is_some_and(|at| at.elapsed() < WARNING_INTERVAL) {
            return;
        }
        self.warned_at = Some(Instant::now());
        let table = self.shared.table();
        let holdings = table.sources.iter().map(|(&source, of)| (source, of.open));
        if let Some((source, most)) = holdings.max_by_key(|&(_, open)| open) {
            let (name, places) = (&self.name, self.shared.limits().places);
            warn!("{name} is at its limit of {places} connections; {source} holds {most}");
        }
    }
}

impl Pass {
    fn new(shared: Arc<Shared>, source: Source) -> Self {
        let eviction = Arc::new(Notify::new());
        let stranger = Stranger {
            since: Instant::now(),
            eviction: eviction.clone(),
        };
        let mut table = shared.table();
        table.last_id += 1;
        let id = table.last_id;
        table.add(source, id, Some(stranger));
        drop(table);
        Self {
            shared,
            id,
            source,
            eviction: Some(eviction),
        }
    }

    /// Counts the connection as `peer`'s, which a PROXY header may have named, if `peer` may have
    /// another.
    pub fn claim_for(&mut self, peer: Option<SocketAddr>) -> io::Result<()> {
        let mut table = self.shared.table();
        let stranger = table.remove(self.source, self.id);
        let held = table.sources.get(&peer.into()).map_or(0, |of| of.open);
        let limit = self.shared.limits().places_per_source;
        let exceeded = limit.filter(|&limit| peer.is_some() && held >= limit);
        // One that is refused must not count against the next.
        self.source = peer.filter(|_| exceeded.is_none()).into();
        table.add(self.source, self.id, stranger);
        self.shared.changed.notify_one();
        exceeded.map_or(Ok(()), |limit| {
            Err(io::Error::other(Crowded::SourceIsFull(limit)))
        })
    }

    /// Runs a step of a stranger's, unless its place is taken away first. Every wait of a stranger
    /// should be such a step.
    pub async fn unless_evicted<T>(
        &self,
        step: impl Future<Output = io::Result<T>>,
    ) -> io::Result<T> {
        let Some(eviction) = &self.eviction else {
            return step.await;
        };
        tokio::select! {
            biased;
            result = step => result,
            () = eviction.notified() => Err(io::Error::other(Crowded::Evicted)),
        }
    }

    /// The connection is no stranger any more, and keeps its place.
    pub fn trust(&mut self) {
        self.eviction = None;
        let mut table = self.shared.table();
        if let Some(holding) = table.sources.get_mut(&self.source) {
            holding.strangers.remove(&self.id);
        }
        table.leaving.take_if(|id| *id == self.id);
        self.shared.changed.notify_one();
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        let mut table = self.shared.table();
        table.remove(self.source, self.id);
        table.leaving.take_if(|id| *id == self.id);
        self.shared.changed.notify_one();
    }
}

impl Shared {
    fn limits(&self) -> Limits {
        *self.limits.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn table(&self) -> MutexGuard<'_, Table> {
        self.table.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Table {
    fn add(&mut self, source: Source, id: u64, stranger: Option<Stranger>) {
        let holding = self.sources.entry(source).or_default();
        holding.strangers.extend(stranger.map(|it| (id, it)));
        holding.open += 1;
        self.open += 1;
    }

    fn remove(&mut self, source: Source, id: u64) -> Option<Stranger> {
        let holding = self.sources.get_mut(&source)?;
        let stranger = holding.strangers.remove(&id);
        holding.open -= 1;
        self.open -= 1;
        if holding.open == 0 {
            self.sources.remove(&source);
        }
        stranger
    }

    fn strangers(&self, peer: Option<SocketAddr>) -> usize {
        let holding = self.sources.get(&peer.into());
        holding.map_or(0, |holding| holding.strangers.len())
    }
}

impl From<Option<SocketAddr>> for Source {
    fn from(peer: Option<SocketAddr>) -> Self {
        Self(peer.map(|peer| match peer.ip().to_canonical() {
            IpAddr::V6(host) if !host.is_loopback() => {
                Ipv6Addr::from_bits(host.to_bits() >> 64 << 64).into()
            }
            host => host,
        }))
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(IpAddr::V6(network)) if !network.is_loopback() => write!(f, "{network}/64"),
            Some(host) => host.fmt(f),
            None => f.write_str("unix"),
        }
    }
}

impl fmt::Display for Crowded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Evicted => f.write_str("its handshake was dropped to make room for another"),
            Self::SourceIsFull(limit) => write!(
                f,
                "its address has {limit} connections already (--max-connections-per-address)"
            ),
        }
    }
}

impl std::error::Error for Crowded {}

#[cfg(test)]
mod tests;
