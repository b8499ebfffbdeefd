//! The cache that learns servers' keys.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use kem_certs::pki_types::ServerName;
use kemtls_core::{KeyStore, KeyStoreError, StoredKey};

use crate::background::{self, CacheWriter, Queue};
use crate::canonical;
use crate::directory::Directory;
use crate::entry::Entry;

/// Learns a server's key from a confirmed full handshake, so that later ones are PDK handshakes.
///
/// An entry is bound to the server's name, and is used for at most 7 days after that full
/// handshake. The client uses it only while its chain is valid under the client's own roots, CRLs
/// and algorithms, so one cache can serve clients with different settings.
#[derive(Debug)]
#[must_use]
pub struct KeyCache {
    entries: Mutex<HashMap<String, Entry>>,
    files: Files,
    capacity: usize,
}

#[derive(Debug)]
enum Files {
    None,
    Here(Directory),
    InBackground(Queue),
}

impl KeyCache {
    /// A cache that lasts as long as this value.
    pub fn in_memory() -> Self {
        Self {
            entries: Mutex::default(),
            files: Files::None,
            capacity: 1024,
        }
    }

    /// A cache that also keeps one file for each server in `path`, which is created if need be.
    ///
    /// Processes can share the directory. A file that cannot be read or written costs a warning,
    /// through `tracing`, and a full handshake. The files are small, and are read and written on
    /// the thread that drives the connection: after a full handshake, and when a key is not
    /// in memory. An async program wants [`in_background`](Self::in_background).
    pub fn in_directory(path: impl Into<PathBuf>) -> io::Result<Self> {
        Ok(Self {
            files: Files::Here(Directory::create(path.into())?),
            ..Self::in_memory()
        })
    }

    /// How many servers it remembers. Past that, the oldest entry goes. The default is 1024.
    pub fn capacity(mut self, servers: usize) -> Self {
        self.capacity = servers;
        self
    }

    /// Keeps all work on files away from connections, so that a slow disk holds up none.
    ///
    /// The directory is read now and never again, so set the [`capacity`](Self::capacity) first.
    /// Changes are written by a thread that lasts as long as the cache.
    pub fn in_background(mut self) -> io::Result<(Self, CacheWriter)> {
        let Files::Here(directory) = &self.files else {
            return Ok((self, CacheWriter::idle()));
        };
        self.entries().extend(directory.load_all(self.capacity));
        let (queue, writer) = background::start(directory.clone())?;
        self.files = Files::InBackground(queue);
        Ok((self, writer))
    }

    /// Stores an entry, or with `None` removes it.
    fn write(&self, name: &str, entry: Option<&Entry>) {
        match &self.files {
            Files::None => {}
            Files::Here(directory) => directory.write(name, entry, self.capacity),
            Files::InBackground(queue) => queue.push(name, entry, self.capacity),
        }
    }

    fn entries(&self) -> MutexGuard<'_, HashMap<String, Entry>> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A cache holds no pins, so an entry that cannot be read is only a miss.
    pub(crate) fn lookup(
        &self,
        server_name: &ServerName<'_>,
        now: SystemTime,
    ) -> Option<StoredKey> {
        let name = canonical(server_name);
        if let Some(entry) = self
            .entries()
            .get(&name)
            .filter(|entry| entry.is_fresh(now))
        {
            return Some(entry.key.clone());
        }
        let Files::Here(directory) = &self.files else {
            return None;
        };
        let entry = directory.load(&name)?;
        entry.is_fresh(now).then(|| {
            self.remember(name, entry.clone());
            entry.key
        })
    }

    fn remember(&self, name: String, entry: Entry) {
        let mut entries = self.entries();
        entries.insert(name, entry);
        if entries.len() > self.capacity
            && let Some((oldest, _)) = entries.iter().min_by_key(|(_, entry)| entry.learned_at)
        {
            let oldest = oldest.clone();
            entries.remove(&oldest);
        }
    }
}

impl KeyStore for KeyCache {
    fn get(
        &self,
        server_name: &ServerName<'_>,
        now: SystemTime,
    ) -> Result<Option<StoredKey>, KeyStoreError> {
        Ok(self.lookup(server_name, now))
    }

    fn learn(&self, server_name: &ServerName<'_>, key: StoredKey, now: SystemTime) {
        let name = canonical(server_name);
        let Some(entry) = Entry::new(key, now) else {
            return;
        };
        self.write(&name, Some(&entry));
        self.remember(name, entry);
    }

    fn forget(&self, server_name: &ServerName<'_>) {
        let name = canonical(server_name);
        self.entries().remove(&name);
        self.write(&name, None);
    }
}
