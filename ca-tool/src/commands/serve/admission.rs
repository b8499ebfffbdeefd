//! How much clients may take, in sum and for each address. The manual has these figures too.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use kem_certs::Serial;
use lru::LruCache;
use tokio::task::JoinHandle;

use super::Service;
use crate::console::note;

/// For each of the handshake, a request's head and its body.
pub(super) const STEP_TIME: Duration = Duration::from_secs(10);
/// Leaves time for a stateful key to start a new tree.
pub(super) const CONNECTION_TIME: Duration = Duration::from_secs(120);
pub(super) const HANDSHAKE_MEMORY: usize = 16 << 20;
pub(super) const MAX_HEAD_LEN: usize = 16 << 10;
/// Holds the largest request from `request --prove`, in base64.
pub(super) const MAX_BODY_LEN: usize = 256 << 10;

/// A client that has been quiet may take this long's allowance at once.
const BURST: Duration = Duration::from_secs(10);
/// More than can use up their allowance at once under the default rates.
const ADDRESSES: NonZeroUsize = NonZeroUsize::new(16 << 10).unwrap();
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub(super) struct Limits {
    /// The most connections at once. One that has shown no token or certificate gives way to a new one
    #[arg(long, value_name = "N", default_value_t = 512, value_parser = count())]
    max_connections: u32,
    /// The same for one IPv4 address or IPv6 /64
    #[arg(long, value_name = "N", default_value_t = 64, value_parser = count())]
    max_connections_per_address: u32,
    /// The most connections and requests a second, together. Ten seconds' worth may come at once
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = count())]
    max_rate: u32,
    /// The same for one address
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = count())]
    max_rate_per_address: u32,
    /// The most renewals of one host in its certificate's lifetime. That many may come at once
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = count())]
    max_renewals: u32,
}

fn count() -> clap::builder::RangedI64ValueParser<u32> {
    clap::value_parser!(u32).range(1..=100_000)
}

/// For the sum and for each address, the time up to which its allowance is used.
pub(super) struct Rates {
    all: Instant,
    by_address: LruCache<IpAddr, Instant>,
    cost_in_sum: Duration,
    cost_for_address: Duration,
    warned_at: Option<Instant>,
}

impl Rates {
    pub(super) fn new(limits: &Limits) -> Self {
        Self {
            all: Instant::now(),
            by_address: LruCache::new(ADDRESSES),
            cost_in_sum: Duration::from_secs(1) / limits.max_rate,
            cost_for_address: Duration::from_secs(1) / limits.max_rate_per_address,
            warned_at: None,
        }
    }

    /// What is turned away is charged to nobody, so one address cannot use up the sum.
    fn charge(&mut self, address: IpAddr, now: Instant) -> Result<(), &'static str> {
        let own = self.by_address.get(&address).copied().unwrap_or(now);
        let own = own.max(now) + self.cost_for_address;
        let all = self.all.max(now) + self.cost_in_sum;
        if own > now + BURST {
            return Err("--max-rate-per-address");
        } else if all > now + BURST {
            return Err("--max-rate");
        }
        self.by_address.put(address, own);
        self.all = all;
        Ok(())
    }
}

/// For each line of renewals, the time since `start` up to which its allowance is used. Without
/// this, a host could take so many certificates that no CRL has room to revoke them.
pub(super) struct Renewals {
    start: Instant,
    by_line: LruCache<Serial, Duration>,
    most: u32,
}

impl Renewals {
    pub(super) fn new(limits: &Limits) -> Self {
        Self {
            start: Instant::now(),
            by_line: LruCache::new(ADDRESSES),
            most: limits.max_renewals,
        }
    }

    /// Counts a renewal.
    pub(super) fn admits(&mut self, line: Serial, lifetime: Duration) -> bool {
        let now = self.start.elapsed();
        let used = self.by_line.get_or_insert_mut(line, || now);
        let ahead = (used.saturating_sub(now)).saturating_add(lifetime / self.most);
        let fits = ahead <= lifetime;
        if fits {
            *used = now.saturating_add(ahead);
        }
        fits
    }
}

impl Service {
    /// Counts a connection or a request.
    pub(super) fn admits(&self, peer: SocketAddr) -> bool {
        let mut rates = self.rates.lock().unwrap_or_else(PoisonError::into_inner);
        let result = rates.charge(source(peer), Instant::now());
        drop(rates);
        result
            .map_err(|limit| self.warn_of(peer.ip(), limit))
            .is_ok()
    }

    fn warn_of(&self, address: IpAddr, limit: &str) {
        let mut rates = self.rates.lock().unwrap_or_else(PoisonError::into_inner);
        if (rates.warned_at).is_none_or(|time| time.elapsed() >= WARNING_INTERVAL) {
            rates.warned_at = Some(Instant::now());
            note!("warning: turned {address} away at the limit of {limit}");
        }
    }
}

/// The open connections, oldest first.
#[derive(Default)]
pub(super) struct Open(Vec<Entry>);

struct Entry {
    source: IpAddr,
    is_known: Arc<AtomicBool>,
    task: JoinHandle<()>,
}

impl Open {
    /// Whether a new connection may come in. If need be, a stranger is dropped for it.
    pub(super) fn make_room(&mut self, service: &Service, peer: SocketAddr) -> bool {
        self.0.retain(|entry| !entry.task.is_finished());
        let (limits, from) = (&service.limits, source(peer));
        let held = self.0.iter().filter(|entry| entry.source == from).count();
        if held >= limits.max_connections_per_address as usize {
            service.warn_of(peer.ip(), "--max-connections-per-address");
            return false;
        }
        if !service.admits(peer) {
            return false;
        }
        if self.0.len() < limits.max_connections as usize {
            return true;
        }
        let dropped = self.greediest_stranger().map(|index| self.0.remove(index));
        let loser = dropped.as_ref().map_or(from, |entry| entry.source);
        service.warn_of(loser, "--max-connections");
        dropped.map(|entry| entry.task.abort()).is_some()
    }

    pub(super) fn add(
        &mut self,
        peer: SocketAddr,
        is_known: Arc<AtomicBool>,
        task: JoinHandle<()>,
    ) {
        self.0.push(Entry {
            source: source(peer),
            is_known,
            task,
        });
    }

    /// Waits for the hosts among them, one of which may have spent its token already.
    pub(super) async fn drain(self) {
        for entry in self.0.into_iter().filter(|entry| !entry.is_stranger()) {
            let _ = entry.task.await;
        }
    }

    /// The oldest of the address that has the most.
    fn greediest_stranger(&self) -> Option<usize> {
        let strangers = || (self.0.iter().enumerate()).filter(|(_, entry)| entry.is_stranger());
        let mut held = HashMap::<_, usize>::new();
        for (_, entry) in strangers() {
            *held.entry(entry.source).or_default() += 1;
        }
        let found = strangers()
            .rev()
            .max_by_key(|(_, entry)| held.get(&entry.source).copied());
        found.map(|(index, _)| index)
    }
}

impl Entry {
    fn is_stranger(&self) -> bool {
        !self.is_known.load(Ordering::Relaxed)
    }
}

/// One machine can have a whole /64.
fn source(peer: SocketAddr) -> IpAddr {
    match peer.ip().to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() & (u128::MAX << 64)).into(),
        address => address,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_has_its_own_allowance_within_the_sum() {
        let mut rates = Rates::new(&Limits {
            max_connections: 1,
            max_connections_per_address: 1,
            max_rate: 5,
            max_rate_per_address: 2,
            max_renewals: 1,
        });
        let start = Instant::now();
        let mut taken = |peer: &str, seconds| {
            let (from, now) = (
                source(peer.parse().unwrap()),
                start + Duration::from_secs(seconds),
            );
            (0..100).filter(|_| rates.charge(from, now).is_ok()).count()
        };
        assert_eq!(taken("192.0.2.1:1", 0), 20);
        assert_eq!(taken("[::ffff:192.0.2.1]:2", 0), 0);
        assert_eq!(taken("[2001:db8::1]:1", 0), 20);
        assert_eq!(taken("[2001:db8::2]:1", 0), 0);
        assert_eq!(taken("[2001:db8:0:1::1]:1", 0), 10);
        assert_eq!(taken("192.0.2.1:1", 3), 6);
        assert_eq!(taken("192.0.2.1:1", 1000), 20);
    }
}
