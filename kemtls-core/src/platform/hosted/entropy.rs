//! The operating system's generator, and the thread's pool of ephemeral keys.

use kem_suite::{Entropy, Error, Group, KeyShare, SystemEntropy};

/// One connection's source of random bytes.
#[derive(Default)]
pub(crate) struct Source;

impl Source {
    /// An ephemeral key, which may have been made ahead.
    pub(crate) fn key_share(&mut self, group: Group) -> Result<KeyShare, Error> {
        group.start()
    }
}

impl Entropy for Source {
    fn fill(&mut self, out: &mut [u8]) -> Result<(), Error> {
        SystemEntropy.fill(out)
    }
}
