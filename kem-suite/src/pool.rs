//! Ephemeral keys that were made in batches and wait for their connection.
//!
//! Each thread has its own pool, so no lock is shared. Groups that have a KEM in common, such as
//! MLKEM768 and X25519MLKEM768, draw on the same stock.

use std::cell::RefCell;

use crate::group::Part;
use crate::kems::EphemeralKey;
use crate::{Error, Group, KeyShare, SystemEntropy};

thread_local! {
    static POOL: RefCell<Pool> = RefCell::new(Pool::new());
}

impl Group {
    /// Makes the client's share from system entropy, through this thread's key pool.
    ///
    /// The pool never makes more keys at once than the thread has already used, so a single
    /// connection pays for no batch. Each key is handed out once, and a forked child discards the
    /// keys that it inherited.
    pub fn start(self) -> Result<KeyShare, Error> {
        self.share_from(take(self.0.main)?, &mut SystemEntropy)
    }
}

/// A key that nobody else gets.
fn take(part: &'static Part) -> Result<Box<dyn EphemeralKey>, Error> {
    if part.kem.batch_size() > 1 {
        // The pool is gone while its thread exits, and busy if a registered KEM calls back.
        let pooled = POOL.try_with(|pool| Some(pool.try_borrow_mut().ok()?.take(part)));
        if let Ok(Some(key)) = pooled {
            return key;
        }
    }
    part.kem.generate(&mut SystemEntropy)
}

struct Pool {
    /// Sees every `fork()`, even one whose child comes to have a recycled process ID.
    fork_handler: forkguard::Guard,
    /// Sees `_Fork()` and a raw `clone()`, which run no fork handlers.
    process_id: forkguard::pid::Guard,
    stocks: Vec<Stock>,
}

impl Pool {
    fn new() -> Self {
        Self {
            fork_handler: forkguard::new(),
            process_id: Default::default(),
            stocks: Vec::new(),
        }
    }

    fn take(&mut self, part: &'static Part) -> Result<Box<dyn EphemeralKey>, Error> {
        if self.fork_handler.detected_fork() | self.process_id.detected_fork() {
            self.stocks.clear();
        }
        let known = self
            .stocks
            .iter()
            .position(|stock| stock.part.name == part.name);
        let index = known.unwrap_or_else(|| {
            self.stocks.push(Stock {
                part,
                served: 0,
                keys: Vec::new(),
            });
            self.stocks.len() - 1
        });
        self.stocks[index].take()
    }
}

struct Stock {
    part: &'static Part,
    served: usize,
    keys: Vec<Box<dyn EphemeralKey>>,
}

impl Stock {
    /// A batch is never larger than the number of keys served so far. So a thread makes fewer than
    /// twice the keys that it uses, and one connection pays for no batch even if it is retried.
    fn take(&mut self) -> Result<Box<dyn EphemeralKey>, Error> {
        let kem = self.part.kem;
        let count = self.served.min(kem.batch_size());
        self.served = self.served.saturating_add(1);
        if self.keys.is_empty() && count > 1 {
            self.keys = kem.generate_batch(count, &mut SystemEntropy)?;
        }
        match self.keys.pop() {
            Some(key) => Ok(key),
            None => kem.generate(&mut SystemEntropy),
        }
    }
}
