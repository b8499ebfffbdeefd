//! The time, which callers pass in as whole seconds.

use core::time::Duration;

pub(crate) use kem_certs::pki_types::UnixTime as Time;

pub(crate) const EPOCH: Time = Time::since_unix_epoch(Duration::ZERO);

pub(crate) fn since_epoch(time: Time) -> Duration {
    Duration::from_secs(time.as_secs())
}
