//! What a certificate is for, and for how long.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use kem_certs::Purpose;
use kem_certs::pki_types::UnixTime;
use serde::{Deserialize, Serialize};

/// How many seconds a peer's clock may be behind ours.
pub(crate) const CLOCK_SKEW: u64 = 5 * 60;
pub(crate) const MAX_DAYS: u32 = 36525;
const DAY: u64 = 24 * 60 * 60;

/// The sides of a connection that a leaf may take.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Profile {
    Server,
    Client,
    Both,
}

impl Profile {
    const ALL: [Self; 3] = [Self::Server, Self::Client, Self::Both];

    pub(crate) fn of(purposes: &[Purpose]) -> Option<Self> {
        (Self::ALL.into_iter()).find(|profile| profile.purposes() == purposes)
    }

    /// There is at least one.
    pub(crate) fn purposes(self) -> &'static [Purpose] {
        match self {
            Self::Server => &[Purpose::Server],
            Self::Client => &[Purpose::Client],
            Self::Both => &[Purpose::Server, Purpose::Client],
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Server => "server",
            Self::Client => "client",
            Self::Both => "both",
        }
    }
}

impl FromStr for Profile {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_named = |profile: &Self| profile.name().eq_ignore_ascii_case(text);
        (Self::ALL.into_iter().find(is_named)).ok_or("use server or client, or both")
    }
}

/// As a word in a sentence.
impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Both => "server and client",
            _ => self.name(),
        })
    }
}

/// A number of seconds.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Lifetime(u64);

impl Lifetime {
    pub(crate) fn days(days: u32) -> Self {
        Self(u64::from(days) * DAY)
    }

    pub(crate) fn duration(self) -> Duration {
        Duration::from_secs(self.0)
    }

    /// Rounded up.
    pub(crate) fn in_days(self) -> u32 {
        self.0.div_ceil(DAY).try_into().unwrap_or(MAX_DAYS)
    }

    pub(crate) fn is_whole_days(self) -> bool {
        self.0.is_multiple_of(DAY)
    }

    pub(crate) fn after(self, start: UnixTime) -> UnixTime {
        time_at(start.as_secs().saturating_add(self.0))
    }

    /// The period of something that is signed at the time `now`.
    pub(crate) fn period(self, now: UnixTime) -> (UnixTime, UnixTime) {
        let start = now.as_secs().saturating_sub(CLOCK_SKEW);
        (time_at(start), self.after(now))
    }
}

impl FromStr for Lifetime {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let time = humantime::parse_duration(text)
            .map_err(|_| "use a number with a unit, such as 90s, 8h or 30d")?;
        let fits = (1..=Self::days(MAX_DAYS).0).contains(&time.as_secs());
        (fits && time.subsec_nanos() == 0)
            .then_some(Self(time.as_secs()))
            .ok_or("use whole seconds, from one second to a century")
    }
}

impl fmt::Display for Lifetime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.is_whole_days() {
            true => write!(f, "{} days", self.in_days()),
            false => humantime::format_duration(self.duration()).fmt(f),
        }
    }
}

pub(crate) fn time_at(seconds: u64) -> UnixTime {
    UnixTime::since_unix_epoch(Duration::from_secs(seconds))
}
