//! The time of day, which may be before 1970 on a machine that has lost it.

use std::time::{Duration, SystemTime};

use kem_certs::pki_types::UnixTime;

use crate::shared::failure::Failure;

/// Unlike `UnixTime::now`, this never panics.
pub fn now() -> UnixTime {
    UnixTime::since_unix_epoch(since_1970().unwrap_or_default())
}

pub fn check() -> Result<(), Failure> {
    let wrong = || Failure::new("this machine's clock is before 1970; set the date");
    since_1970().map(drop).ok_or_else(wrong)
}

fn since_1970() -> Option<Duration> {
    SystemTime::UNIX_EPOCH.elapsed().ok()
}
