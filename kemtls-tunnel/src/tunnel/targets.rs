//! The places that a connection may go to, in the order in which to try them.

use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::socket::Address;

/// A target that refuses costs nothing to try. One that is silent would hold up every connection.
const REST: Duration = Duration::from_secs(10);

/// At least one.
pub(super) struct Targets(Vec<Target>);

pub(super) struct Target {
    pub(super) address: Address,
    /// After a timeout, it comes last until then.
    rests_until: Mutex<Option<Instant>>,
}

impl Targets {
    pub(super) fn new(addresses: &[Address]) -> Self {
        let target = |address: &Address| Target {
            address: address.clone(),
            rests_until: Mutex::default(),
        };
        Self(addresses.iter().map(target).collect())
    }

    /// Those to try first, and the last resort.
    pub(super) fn in_order(&self) -> (Vec<&Target>, &Target) {
        if let [only] = &self.0[..] {
            return (Vec::new(), only);
        }
        let mut order = Vec::from_iter(&self.0);
        order.sort_by_cached_key(|target| target.is_resting());
        let last = order.pop().expect("the settings were checked");
        (order, last)
    }
}

impl Target {
    pub(super) fn note(&self, failure: Option<&io::Error>) {
        let was_silent = failure.is_some_and(|error| error.kind() == io::ErrorKind::TimedOut);
        *self.rests_until() = was_silent.then(|| Instant::now() + REST);
    }

    /// When its rest is over, one connection tries it, and it rests on for the others.
    fn is_resting(&self) -> bool {
        let mut rests_until = self.rests_until();
        let Some(until) = &mut *rests_until else {
            return false;
        };
        let now = Instant::now();
        let is_resting = now < *until;
        if !is_resting {
            *until = now + REST;
        }
        is_resting
    }

    fn rests_until(&self) -> MutexGuard<'_, Option<Instant>> {
        (self.rests_until.lock()).unwrap_or_else(PoisonError::into_inner)
    }
}
