//! Which file a URL names, and whether it may be served.

use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use kemtls_tunnel::shared::failure::Failure;
use percent_encoding::percent_decode_str;

use super::body::{Client, Source};

pub(crate) struct Site {
    root: PathBuf,
    secrets: Vec<PathBuf>,
}

pub(super) enum Found {
    File(Box<Source>),
    /// A directory, named without the slash that relative links need.
    Directory,
    Nothing,
}

impl Site {
    /// The files in `secrets` are never served, under any name.
    pub(crate) fn open(root: &Path, secrets: Vec<PathBuf>) -> Result<Self, Failure> {
        fs::read_dir(root).map_err(|error| Failure::of_file(root, &error))?;
        let root = root.to_owned();
        let site = Self { root, secrets };
        let (current, mut known) = (Vec::from_iter(site.current_secrets()), loaded_secrets());
        known.retain(|secret| !current.contains(secret));
        known.extend(current);
        Ok(site)
    }

    /// An error is the server's fault, such as a lack of descriptors.
    pub(super) fn find(&self, url_path: &str, client: &Client) -> io::Result<Found> {
        let Some(mut path) = self.resolve(url_path) else {
            return Ok(Found::Nothing);
        };
        if path.is_dir() {
            if !url_path.ends_with('/') {
                return Ok(Found::Directory);
            }
            let index = self.resolve(&format!("{url_path}index.html"));
            path = index.unwrap_or(path);
        }
        // Opening a pipe would wait for a writer.
        if !path.is_file() {
            return Ok(Found::Nothing);
        }
        use io::ErrorKind::{NotFound, PermissionDenied};
        match Source::open(path, client) {
            Ok(source) if self.is_secret(&source) => Ok(Found::Nothing),
            Err(error) if matches!(error.kind(), NotFound | PermissionDenied) => Ok(Found::Nothing),
            opened => opened.map(|source| Found::File(Box::new(source))),
        }
    }

    /// Follows symbolic links, if they end at a public name inside the root.
    fn resolve(&self, url_path: &str) -> Option<PathBuf> {
        let decoded = percent_decode_str(url_path).decode_utf8().ok()?;
        let relative = Path::new(decoded.strip_prefix('/')?.trim_start_matches('/'));
        let is_plain = |part| match part {
            Component::Normal(name) => !is_hidden(name),
            _ => part == Component::CurDir,
        };
        // The root may be a link, which a deployment moves to each new release.
        let root = fs::canonicalize(&self.root).ok()?;
        let asked = relative
            .components()
            .all(is_plain)
            .then(|| root.join(relative))?;
        let path = fs::canonicalize(asked).ok()?;
        // Kubernetes keeps a volume's files in a folder whose name begins with two dots.
        let is_public =
            |name: &OsStr| !is_hidden(name) || name.as_encoded_bytes().starts_with(b"..");
        let may_be_served = path.strip_prefix(&root).ok()?.iter().all(is_public);
        may_be_served.then_some(path)
    }

    fn is_secret(&self, source: &Source) -> bool {
        let file = FileId::of(&source.path, &source.metadata);
        self.current_secrets().any(|secret| secret == file) || loaded_secrets().contains(&file)
    }

    fn current_secrets(&self) -> impl Iterator<Item = FileId> {
        let identify = |path: &PathBuf| Some(FileId::of(path, &fs::metadata(path).ok()?));
        self.secrets.iter().filter_map(identify)
    }
}

/// Such as `.git` and `.env`.
fn is_hidden(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".") && name != ".well-known"
}

/// Every secret file that this process has loaded. A key may be in use after its file is replaced.
fn loaded_secrets() -> MutexGuard<'static, Vec<FileId>> {
    static LOADED: Mutex<Vec<FileId>> = Mutex::new(Vec::new());
    LOADED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The same for every link to one file.
#[derive(PartialEq)]
struct FileId {
    #[cfg(unix)]
    place: (u64, u64),
    #[cfg(not(unix))]
    place: Option<PathBuf>,
    /// A new file often gets the inode of one that was deleted.
    created: Option<SystemTime>,
}

impl FileId {
    fn of(_path: &Path, metadata: &Metadata) -> Self {
        #[cfg(unix)]
        use std::os::unix::fs::MetadataExt;
        Self {
            #[cfg(unix)]
            place: (metadata.dev(), metadata.ino()),
            #[cfg(not(unix))]
            place: fs::canonicalize(_path).ok(),
            created: metadata.created().ok(),
        }
    }
}
