//! How many connections the limit on file descriptors allows.

use tracing::{info, warn};

use crate::shared::gate::Limits;

/// The most that a listener can be given.
pub const MOST_CONNECTIONS: u32 = 1 << 24;
const DEFAULT_CONNECTIONS: u32 = 10_000;
/// For the runtime, the listeners, a status page and the files of a reload.
const SPARE_DESCRIPTORS: u64 = 32;
/// Those who wait get the descriptors that are left, or else some of the spare ones.
const WAITING: std::ops::RangeInclusive<u64> = 2..=1024;

/// How many descriptors can be set aside for files: `wanted`, or an eighth of a low limit.
pub fn share_for_files(wanted: u64) -> u64 {
    wanted.min(raise_descriptor_limit(8 * wanted) / 8)
}

/// Raises the limit on descriptors, and keeps within it, so that a connection that we accept does
/// not then fail for want of one. Each connection takes `each`, `set_aside` are taken
/// already, and `extra` are welcome on top. If there are too few, all listeners lose in proportion.
pub fn fit(listeners: &[Option<u32>], each: u64, set_aside: u64, extra: u64) -> Vec<Limits> {
    let asked = |wanted: &Option<u32>| u64::from(wanted.unwrap_or(DEFAULT_CONNECTIONS));
    let (count, wanted) = (
        listeners.len() as u64,
        listeners.iter().map(asked).sum::<u64>(),
    );
    let spare = SPARE_DESCRIPTORS + set_aside;
    let needed = each * wanted + spare;
    let limit = raise_descriptor_limit(needed + extra + count * WAITING.end());
    let mut places = wanted;
    if limit < needed {
        places = (limit.saturating_sub(spare) / each).max(1);
        let text = format!("{limit} file descriptors allow {places} connections at once");
        match listeners.iter().any(Option::is_some) {
            true => warn!("{text}; raise the hard limit to {needed}"),
            false => info!("{text}"),
        }
    }
    let left = limit.saturating_sub(needed + extra);
    let share = |listener| {
        let places = u128::from(asked(listener)) * u128::from(places) / u128::from(wanted);
        let waiting = (left / count).clamp(*WAITING.start(), *WAITING.end());
        Limits::new(places.max(1) as usize, waiting as usize)
    };
    listeners.iter().map(share).collect()
}

/// For connections that share one socket.
pub fn without_descriptors(wanted: Option<u32>) -> Limits {
    let places = wanted.unwrap_or(DEFAULT_CONNECTIONS);
    Limits::new(places as usize, *WAITING.end() as usize)
}

/// Returns the limit that we end up with.
#[cfg(unix)]
fn raise_descriptor_limit(wanted: u64) -> u64 {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    if current.is_some_and(|current| current < wanted) {
        let current = Some(wanted.min(maximum.unwrap_or(u64::MAX)));
        let _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });
    }
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

#[cfg(not(unix))]
fn raise_descriptor_limit(wanted: u64) -> u64 {
    wanted
}
