//! The time, which callers pass in. Nothing here reads a clock.

use core::time::Duration;

pub(crate) use std::time::SystemTime as Time;

pub(crate) const EPOCH: Time = Time::UNIX_EPOCH;

/// A time before 1970 counts as its start, at which no certificate is valid.
pub(crate) fn since_epoch(time: Time) -> Duration {
    time.duration_since(EPOCH).unwrap_or_default()
}

pub(crate) fn after_epoch(elapsed: Duration) -> Option<Time> {
    EPOCH.checked_add(elapsed)
}
