//! The index of a stateful key that is never written out, and so ends with this process.

use std::num::NonZero;
use std::{io, thread};

use kem_suite::VerifyingKey;
use kem_suite::xmss::Store;

/// A store in memory. `F` is told how many leaves are done, and of how many.
pub(crate) struct Throwaway<F> {
    pub(crate) threads: NonZero<usize>,
    progress: F,
    index: u64,
    trees: Option<Vec<u8>>,
}

impl<F: FnMut(usize, usize) -> io::Result<()>> Throwaway<F> {
    pub(crate) fn new(progress: F) -> Self {
        Self {
            threads: thread::available_parallelism().unwrap_or(NonZero::<usize>::MIN),
            progress,
            index: 0,
            trees: None,
        }
    }
}

impl<F: FnMut(usize, usize) -> io::Result<()> + Send + 'static> Store for Throwaway<F> {
    fn load_index(&mut self, _: &VerifyingKey) -> io::Result<u64> {
        Ok(self.index)
    }

    fn save_index(&mut self, _: &VerifyingKey, next: u64) -> io::Result<()> {
        self.index = next;
        Ok(())
    }

    fn load_trees(&mut self) -> Option<Vec<u8>> {
        self.trees.clone()
    }

    fn save_trees(&mut self, trees: &[u8]) -> io::Result<()> {
        self.trees = Some(trees.to_vec());
        Ok(())
    }

    fn threads(&self) -> NonZero<usize> {
        self.threads
    }

    fn progress(&mut self, done: usize, total: usize) -> io::Result<()> {
        (self.progress)(done, total)
    }
}
