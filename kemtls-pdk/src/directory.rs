//! The cache's files. Each is replaced by a rename, so processes share them without a lock.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use kem_certs::atomic::{Access, DRAFT_PREFIX, Draft};

use crate::entry::Entry;
use crate::sha256;

const ENTRY_SUFFIX: &str = ".kemtls-key";
/// After this long, an unfinished file is one that a killed process left.
const ABANDONED_AFTER: Duration = Duration::from_secs(60 * 60);
const MAX_FILE_LEN: u64 = 1 << 20;

#[derive(Clone, Debug)]
pub(crate) struct Directory(PathBuf);

impl Directory {
    pub(crate) fn create(path: PathBuf) -> io::Result<Self> {
        let mut builder = fs::DirBuilder::new();
        // The entries are public keys, but they show whom the user talks to.
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(&path)?;
        Ok(Self(path))
    }

    /// A hash, since not every name makes a file name.
    fn path_of(&self, name: &str) -> PathBuf {
        let stem = hex::encode(&sha256(name.as_bytes())[..16]);
        self.0.join(stem + ENTRY_SUFFIX)
    }

    pub(crate) fn load(&self, name: &str) -> Option<Entry> {
        Some(self.load_file(&self.path_of(name))?.1)
    }

    /// The newest `capacity` entries, with their names.
    pub(crate) fn load_all(&self, capacity: usize) -> Vec<(String, Entry)> {
        let paths = self.list().unwrap_or_else(|error| {
            tracing::warn!("{:?}: cannot read the key cache: {error}", self.0);
            Vec::new()
        });
        let entries = paths.iter().filter_map(|path| self.load_file(path));
        entries.take(capacity).collect()
    }

    fn load_file(&self, path: &Path) -> Option<(String, Entry)> {
        let cause = match read_regular_file(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return None,
            Err(error) => {
                tracing::warn!("{path:?}: cannot read the cached key: {error}");
                return None;
            }
            Ok(bytes) => match Entry::from_text(&bytes) {
                Ok((name, entry)) if self.path_of(&name) == path => return Some((name, entry)),
                Ok(_) => "it is for another server",
                Err(cause) => cause,
            },
        };
        tracing::warn!("{path:?}: dropping the cached key: {cause}");
        remove(path);
        None
    }

    /// Stores an entry, or with `None` removes it.
    pub(crate) fn write(&self, name: &str, entry: Option<&Entry>, capacity: usize) {
        let path = self.path_of(name);
        let Some(entry) = entry else {
            return remove(&path);
        };
        let draft = Draft::new(&path, entry.to_text(name).as_bytes(), Access::OwnerOnly);
        let written = draft.and_then(Draft::replace);
        if let Err(error) = written.and_then(|()| self.trim(&path, capacity)) {
            tracing::warn!("{path:?}: cannot cache the key for {name}: {error}");
        }
    }

    /// Removes the oldest entries past `capacity`.
    fn trim(&self, newest: &Path, capacity: usize) -> io::Result<()> {
        let mut paths = self.list()?;
        paths.sort_by_key(|path| path != newest);
        paths.iter().skip(capacity).for_each(|path| remove(path));
        Ok(())
    }

    /// The entries, newest first. It clears away abandoned files, and touches none that is not ours.
    fn list(&self) -> io::Result<Vec<PathBuf>> {
        let mut entries = Vec::new();
        for file in fs::read_dir(&self.0)?.flatten() {
            let Ok(modified) = file.metadata().and_then(|metadata| metadata.modified()) else {
                continue;
            };
            let (file_name, path) = (file.file_name(), file.path());
            let file_name = file_name.to_string_lossy();
            if file_name.ends_with(ENTRY_SUFFIX) {
                entries.push((modified, path));
            } else if file_name.starts_with(DRAFT_PREFIX)
                && modified.elapsed().is_ok_and(|age| age > ABANDONED_AFTER)
            {
                remove(&path);
            }
        }
        entries.sort_unstable();
        Ok(entries.into_iter().rev().map(|(_, path)| path).collect())
    }
}

fn remove(path: &Path) {
    // Another process may have been quicker.
    if let Err(error) = fs::remove_file(path)
        && error.kind() != io::ErrorKind::NotFound
    {
        tracing::warn!("{path:?}: cannot remove it from the key cache: {error}");
    }
}

fn read_regular_file(path: &Path) -> io::Result<Vec<u8>> {
    // Opening a pipe would wait for a writer.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::new();
    File::open(path)?
        .take(MAX_FILE_LEN)
        .read_to_end(&mut bytes)?;
    Ok(bytes)
}
