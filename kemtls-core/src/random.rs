//! Where a connection's random bytes come from.

use kem_suite::{Entropy, Group, KeyShare};

use crate::platform::entropy::Source;

/// Only this crate's tests can replace the platform's source.
pub(crate) enum Randomness {
    System(Source),
    #[cfg(test)]
    Scripted(alloc::collections::VecDeque<u8>),
}

#[cfg(not(target_os = "none"))]
impl Default for Randomness {
    fn default() -> Self {
        Self::System(Source::default())
    }
}

impl Randomness {
    pub(crate) fn array<const N: usize>(&mut self) -> Result<[u8; N], kem_suite::Error> {
        let mut bytes = [0; N];
        self.fill(&mut bytes)?;
        Ok(bytes)
    }

    pub(crate) fn end_step(&mut self) {
        match self {
            Self::System(source) => source.end_step(),
            #[cfg(test)]
            Self::Scripted(_) => {}
        }
    }

    pub(crate) fn key_share(&mut self, group: Group) -> Result<KeyShare, kem_suite::Error> {
        match self {
            Self::System(source) => source.key_share(group),
            #[cfg(test)]
            Self::Scripted(_) => group.start_with(self),
        }
    }
}

impl Entropy for Randomness {
    fn fill(&mut self, out: &mut [u8]) -> Result<(), kem_suite::Error> {
        match self {
            Self::System(source) => source.fill(out),
            #[cfg(test)]
            Self::Scripted(script) => {
                out.fill_with(|| script.pop_front().expect("the script is long enough"));
                Ok(())
            }
        }
    }
}
