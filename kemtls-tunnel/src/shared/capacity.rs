//! How many connections the limit on file descriptors allows.

use tracing::{info, warn};

use crate::shared::gate::Limits;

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
/// already, and `extra` are welcome on top.
pub fn fit(wanted: Option<u32>, each: u64, set_aside: u64, extra: u64) -> Limits {
    let spare = SPARE_DESCRIPTORS + set_aside;
    let mut places = u64::from(wanted.unwrap_or(DEFAULT_CONNECTIONS));
    let needed = each * places + spare;
    let limit = raise_descriptor_limit(needed + extra + WAITING.end());
    if limit < needed {
        places = (limit.saturating_sub(spare) / each).max(1);
        let text = format!("{limit} file descriptors allow {places} connections at once");
        match wanted {
            Some(_) => warn!("{text}; raise the hard limit to {needed}"),
            None => info!("{text}"),
        }
    }
    let left = limit.saturating_sub(needed + extra);
    let waiting = left.clamp(*WAITING.start(), *WAITING.end());
    Limits::new(places as usize, waiting as usize)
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
