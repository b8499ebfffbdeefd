//! The caller's generator.

use alloc::boxed::Box;

use kem_suite::{Entropy, Error, Group, KeyShare};

/// One connection's source of random bytes.
pub(crate) struct Source(pub(crate) Box<dyn Entropy + Send + Sync>);

impl Source {
    /// Nothing is drawn ahead.
    pub(crate) fn end_step(&mut self) {}

    pub(crate) fn key_share(&mut self, group: Group) -> Result<KeyShare, Error> {
        group.start_with(self)
    }
}

impl Entropy for Source {
    fn fill(&mut self, out: &mut [u8]) -> Result<(), Error> {
        self.0.fill(out)
    }
}
