//! The operating system's generator, and the thread's pool of ephemeral keys.

use kem_suite::{Entropy, Error, Group, KeyShare, SystemEntropy};

use crate::schedule::wipe;

/// Enough for a server's first flight: two key exchanges and its random.
const BATCH_LEN: usize = 96;

/// One connection's source of random bytes. The draws of one step share a system call.
pub(crate) struct Source {
    batch: [u8; BATCH_LEN],
    /// How many bytes at the start of the batch are unused. The others are wiped.
    left: usize,
}

impl Default for Source {
    fn default() -> Self {
        Self {
            batch: [0; BATCH_LEN],
            left: 0,
        }
    }
}

impl Source {
    /// Nothing is kept while the connection waits, when its process may be forked or cloned.
    pub(crate) fn end_step(&mut self) {
        wipe(&mut self.batch[..self.left]);
        self.left = 0;
    }

    /// An ephemeral key, which may have been made ahead.
    pub(crate) fn key_share(&mut self, group: Group) -> Result<KeyShare, Error> {
        group.start()
    }
}

impl Entropy for Source {
    fn fill(&mut self, out: &mut [u8]) -> Result<(), Error> {
        if out.len() >= BATCH_LEN {
            return SystemEntropy.fill(out);
        }
        if out.len() > self.left {
            SystemEntropy.fill(&mut self.batch)?;
            self.left = BATCH_LEN;
        }
        self.left -= out.len();
        let drawn = &mut self.batch[self.left..][..out.len()];
        out.copy_from_slice(drawn);
        wipe(drawn);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn no_bytes_are_handed_out_twice_or_kept_past_a_step() {
        let (mut source, mut seen) = (Source::default(), HashSet::new());
        for words in (1..=8).cycle().take(100) {
            let mut drawn = vec![[0; 16]; words];
            source.fill(drawn.as_flattened_mut()).unwrap();
            assert!(drawn.into_iter().all(|word| seen.insert(word)));
        }
        source.fill(&mut [0]).unwrap();
        source.end_step();
        assert_eq!((source.batch, source.left), ([0; BATCH_LEN], 0));
    }
}
