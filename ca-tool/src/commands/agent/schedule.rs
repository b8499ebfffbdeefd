//! When the agent does what. Chance spreads out the hosts that were enrolled, or failed, together.

use std::time::{Duration, Instant, SystemTime};

use kem_certs::CertificateInfo;
use kem_certs::pki_types::UnixTime;
use kem_suite::{Entropy, SystemEntropy};

use crate::console::note;
use crate::terms::{CLOCK_SKEW, Lifetime, time_at};

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

/// A certificate's place in time.
pub(super) struct Life {
    pub(super) due: UnixTime,
    length: Duration,
}

impl Life {
    pub(super) fn of(leaf: &CertificateInfo, renew_after: Option<Lifetime>) -> Self {
        let (start, end) = (leaf.not_before.as_secs(), leaf.not_after.as_secs());
        // The CA dates a certificate back, for clocks that are behind.
        let issued = (start + CLOCK_SKEW).min(end);
        let length = Duration::from_secs(end - issued);
        let wait = renew_after.map_or(Duration::MAX, Lifetime::duration);
        let wait = wait.min(length * 2 / 3);
        // The serial number is random, and gives each run from a timer the same answer.
        let chance = leaf.serial.as_bytes().last().copied().unwrap_or(0);
        let wait = wait - wait * u32::from(chance) / 2550;
        Self {
            due: time_at(issued + wait.as_secs().max(1)),
            length,
        }
    }

    /// How long to leave it alone, up to `most`. If it is due as soon as it is new, as under a clock
    /// that is ahead, there is a pause all the same.
    pub(super) fn rest(&self, most: Duration) -> Duration {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let left = Duration::from_secs(self.due.as_secs()).checked_sub(now);
        left.map_or(self.longest_pause(), |left| left.min(most))
    }

    /// Leaves room for ten attempts in the last third.
    pub(super) fn longest_pause(&self) -> Duration {
        (self.length / 30).clamp(FIRST_PAUSE, LONGEST_PAUSE)
    }
}

/// Something that is done again and again.
pub(super) struct Job {
    at: Instant,
    next_pause: Duration,
}

impl Job {
    /// One that is due.
    pub(super) fn new() -> Self {
        Self {
            at: Instant::now(),
            next_pause: FIRST_PAUSE,
        }
    }

    pub(super) fn at(&self) -> Instant {
        self.at
    }

    pub(super) fn is_due(&self) -> bool {
        self.at <= Instant::now()
    }

    pub(super) fn rest(&mut self, time: Duration) {
        *self = Self::new();
        self.at += time;
    }

    pub(super) fn rest_about(&mut self, time: Duration) {
        self.rest(time - up_to(time / 4));
    }

    pub(super) fn back_off(&mut self, error: &anyhow::Error, most: Duration) {
        let pause = self.longer_pause(most);
        self.at = Instant::now() + pause;
        note!(
            "error: {error:#}; trying again in {:.1} s",
            pause.as_secs_f64()
        );
    }

    /// About twice the last, up to `most`.
    fn longer_pause(&mut self, most: Duration) -> Duration {
        let pause = self.next_pause.min(most.clamp(FIRST_PAUSE, LONGEST_PAUSE));
        self.next_pause = pause * 2;
        pause - up_to(pause / 2)
    }
}

fn up_to(most: Duration) -> Duration {
    let mut chance = [0; 2];
    // Without chance it is only more regular.
    let _ = SystemEntropy.fill(&mut chance);
    most * u32::from(u16::from_be_bytes(chance)) / u32::from(u16::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_their_limit_and_start_over_after_a_success() {
        let mut job = Job::new();
        for _ in 0..2 {
            for most in [500, 1000, 2000, 3000, 3000].map(Duration::from_millis) {
                let pause = job.longer_pause(Duration::from_secs(3));
                assert!((most / 2..=most).contains(&pause), "{pause:?}");
            }
            job.rest(Duration::ZERO);
            assert!(job.is_due());
        }
    }
}
