//! The halves of a key, which `EVP_PKEY_dup` and KEM contexts share and never copy.
//!
//! Nothing here waits for another thread, since after `fork` that thread is gone.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use kem_suite::unstable::{self, PreparedShare};
use kem_suite::{Entropy, Group, KeyShare, Security, SharedSecret};
use once_cell::race::OnceBox;

use crate::algorithm::Algorithm;
use crate::error::Error;

pub(crate) struct PublicKey {
    share: Box<[u8]>,
    /// A handshake uses a key once, so only a second use pays for expanding it.
    used: AtomicBool,
    prepared: OnceBox<Option<PreparedShare>>,
}

impl PublicKey {
    pub(crate) fn of(private: &KeyShare) -> Self {
        Self::new(private.as_bytes())
    }

    pub(crate) fn checked(group: Group, share: &[u8]) -> Result<Self, Error> {
        unstable::check_share(group, share)?;
        Ok(Self::new(share))
    }

    fn new(share: &[u8]) -> Self {
        Self {
            share: share.into(),
            used: AtomicBool::new(false),
            prepared: OnceBox::new(),
        }
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.share
    }

    pub(crate) fn encapsulate(
        &self,
        algorithm: &Algorithm,
        entropy: &mut dyn Entropy,
    ) -> Result<(Vec<u8>, SharedSecret), Error> {
        let prepare = || Box::new(PreparedShare::new(algorithm.group, &self.share));
        if algorithm.is_mlkem
            && self.used.swap(true, Ordering::Relaxed)
            && let Some(prepared) = self.prepared.get_or_init(prepare)
        {
            return Ok(prepared.respond(entropy)?);
        }
        Ok(algorithm.group.respond(&self.share, entropy)?)
    }
}

pub(crate) enum PrivateKey {
    Reusable(KeyShare),
    SingleUse(Mutex<Option<Unused>>),
}

/// A forked child has a copy of its parent's key, and must not use that a second time.
pub(crate) struct Unused {
    key: KeyShare,
    /// Sees every `fork()`, even one whose child comes to have a recycled process ID.
    fork_handler: forkguard::Guard,
    /// Sees `_Fork()` and a raw `clone()`.
    process_id: forkguard::pid::Guard,
}

impl PrivateKey {
    pub(crate) fn new(key: KeyShare) -> Self {
        if key.group().security() == Security::IndCca {
            return Self::Reusable(key);
        }
        Self::SingleUse(Mutex::new(Some(Unused {
            key,
            fork_handler: forkguard::new(),
            process_id: Default::default(),
        })))
    }

    /// The only way to a key's secret bytes.
    pub(crate) fn reusable(&self) -> Option<&KeyShare> {
        match self {
            Self::Reusable(key) => Some(key),
            Self::SingleUse(_) => None,
        }
    }

    pub(crate) fn decapsulate(&self, group: Group, reply: &[u8]) -> Result<SharedSecret, Error> {
        let slot = match self {
            Self::Reusable(key) => return Ok(unstable::decapsulate(key, reply)?),
            Self::SingleUse(slot) => slot,
        };
        // Whoever holds the lock is taking the key.
        let unused = slot.try_lock().ok().and_then(|mut slot| slot.take());
        let mut unused = unused.ok_or(Error::SingleUse(group))?;
        if unused.fork_handler.detected_fork() || unused.process_id.detected_fork() {
            return Err(Error::SingleUse(group));
        }
        Ok(unused.key.finish(reply)?)
    }
}
