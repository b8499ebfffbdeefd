//! The memory that all of a server's unfinished handshakes may hold together.

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::any::Any;
use core::fmt;

use crate::Error;
use crate::platform::sync::Lock;

/// What a handshake may hold on its own. A usual one never needs more, and so takes no lock.
const ALLOWANCE: usize = 16 << 10;

/// A bound on the memory that clients can tie up before they are authenticated. Clones share it.
///
/// A handshake may hold 16 KiB of what its client sent. The rest comes from this budget. When that
/// is used up, the handshake that has drawn on it for longest loses its memory at once, and fails
/// with [`Error::Overloaded`] if its client goes on. So clients that stall shut out nobody.
#[derive(Clone)]
pub struct HandshakeBudget(Arc<Lock<Ledger>>);

#[derive(Default)]
struct Ledger {
    capacity: usize,
    in_use: usize,
    dropped: u64,
    next_place: u64,
    /// The cost and the memory of each handshake, oldest first.
    deposits: BTreeMap<u64, (usize, Box<dyn Any + Send>)>,
}

impl HandshakeBudget {
    /// A budget of this many bytes.
    pub fn new(bytes: usize) -> Self {
        Self(Arc::new(Lock::new(Ledger {
            capacity: bytes,
            ..Ledger::default()
        })))
    }

    /// How many of its bytes are taken.
    pub fn in_use(&self) -> usize {
        self.0.lock().in_use
    }

    /// How many handshakes it has ended so far.
    pub fn dropped(&self) -> u64 {
        self.0.lock().dropped
    }
}

impl Default for HandshakeBudget {
    /// 64 MiB.
    fn default() -> Self {
        Self::new(64 << 20)
    }
}

impl fmt::Debug for HandshakeBudget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HandshakeBudget").finish_non_exhaustive()
    }
}

impl Ledger {
    fn remove(&mut self, place: u64) -> Option<Box<dyn Any + Send>> {
        let (cost, memory) = self.deposits.remove(&place)?;
        self.in_use -= cost;
        Some(memory)
    }
}

/// One handshake's dealings with the budget, which keeps its memory while it waits for its client.
pub(crate) struct Account {
    budget: HandshakeBudget,
    /// It keeps its first place in the line, or dripping bytes would make it young again.
    place: Option<u64>,
    has_deposit: bool,
}

impl Account {
    pub(crate) fn new(budget: HandshakeBudget) -> Self {
        Self {
            budget,
            place: None,
            has_deposit: false,
        }
    }

    /// Takes `memory` away if its `len` bytes are more than the allowance.
    pub(crate) fn deposit<T: Any + Send>(&mut self, memory: &mut Option<T>, len: usize) {
        let Some(memory) = memory.take_if(|_| len > ALLOWANCE) else {
            return;
        };
        let (cost, mut ledger) = (len - ALLOWANCE, self.budget.0.lock());
        let place = *self.place.get_or_insert(ledger.next_place);
        ledger.next_place += 1;
        self.has_deposit = true;
        if cost > ledger.capacity {
            ledger.dropped += 1;
            return;
        }
        ledger.in_use += cost;
        ledger.deposits.insert(place, (cost, Box::new(memory)));
        let mut lost = Vec::new();
        while ledger.in_use > ledger.capacity
            && let Some((&oldest, _)) = ledger.deposits.first_key_value()
        {
            lost.push(ledger.remove(oldest));
            ledger.dropped += 1;
        }
        // Freeing a handshake can run the application's code, which must not find the lock taken.
        drop(ledger);
    }

    /// Puts back what [`deposit`](Self::deposit) took.
    pub(crate) fn withdraw<T: Any>(&mut self, memory: &mut Option<T>) -> Result<(), Error> {
        if self.has_deposit {
            let deposit = self.take().and_then(|any| any.downcast().ok());
            *memory = Some(*deposit.ok_or(Error::Overloaded)?);
        }
        Ok(())
    }

    fn take(&mut self) -> Option<Box<dyn Any + Send>> {
        let place = self.place.filter(|_| self.has_deposit)?;
        self.has_deposit = false;
        self.budget.0.lock().remove(place)
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        self.take();
    }
}
