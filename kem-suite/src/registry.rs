//! The rows that this process has: the table's, then those that it has registered.

use std::sync::{Mutex, OnceLock, PoisonError};

use crate::{AuthKem, Error, Group, SignatureAlgorithm, table};

pub(crate) fn groups() -> impl Iterator<Item = Group> {
    table::GROUPS.iter().copied().chain(GROUPS.iter())
}

pub(crate) fn auth_kems() -> impl Iterator<Item = AuthKem> {
    table::AUTH_KEMS.iter().copied().chain(AUTH_KEMS.iter())
}

pub(crate) fn signatures() -> impl Iterator<Item = SignatureAlgorithm> {
    table::SIGNATURES.iter().copied().chain(SIGNATURES.iter())
}

pub(crate) static GROUPS: Registry<Group> = Registry::new();
pub(crate) static AUTH_KEMS: Registry<AuthKem> = Registry::new();
pub(crate) static SIGNATURES: Registry<SignatureAlgorithm> = Registry::new();

/// A list that only grows. Every hello reads it, so reading takes no lock.
pub(crate) struct Registry<T> {
    /// One for each code point of the larger range.
    slots: [OnceLock<T>; 48],
    writer: Mutex<()>,
}

impl<T: Copy> Registry<T> {
    const fn new() -> Self {
        Self {
            slots: [const { OnceLock::new() }; _],
            writer: Mutex::new(()),
        }
    }

    fn iter(&self) -> impl Iterator<Item = T> {
        self.slots.iter().map_while(|slot| slot.get().copied())
    }

    /// Runs `make` while no other writer does, so that what it finds free stays free.
    pub(crate) fn add(&self, make: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        let _writer = self.writer.lock().unwrap_or_else(PoisonError::into_inner);
        let row = make()?;
        match self.slots.iter().find(|slot| slot.get().is_none()) {
            Some(slot) => Ok(*slot.get_or_init(|| row)),
            None => Err(Error::Registration("the table is full".to_owned())),
        }
    }
}
