//! Writing a file so that a reader, a crash or a full disk finds it either old or new.
//!
//! This is shared by the project's own crates, and is not part of the API.

use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// How the name of a draft starts. One is left behind only by a process that was killed.
pub const DRAFT_PREFIX: &str = ".kemtls-draft-";

/// Who may read a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Mode 0644 if it is new. Links to it are followed, and it keeps its mode and owner.
    Public,
    /// The same with mode 0600.
    Secret,
    /// Mode 0600, whatever had the name before.
    OwnerOnly,
}

/// A file that is written out in full, but does not have its name yet. Dropping it removes it.
#[derive(Debug)]
pub struct Draft {
    file: NamedTempFile,
    target: PathBuf,
}

impl Draft {
    /// Writes `contents` beside `path`, and syncs them.
    pub fn new(path: &Path, contents: &[u8], access: Access) -> io::Result<Self> {
        let (target, replaced) = match access {
            Access::OwnerOnly => (path.to_owned(), None),
            _ => (resolve(path), fs::metadata(path).ok()),
        };
        if replaced.as_ref().is_some_and(|old| !old.is_file()) {
            return Err(io::Error::other("it is not a regular file"));
        }
        let directory = parent(&target);
        // Checked first because tempfile's error would name the temporary file.
        if !directory.is_dir() {
            let shown = directory.display();
            let cause = format!("there is no directory {shown}; make it first");
            return Err(io::Error::new(io::ErrorKind::NotFound, cause));
        }
        let file = NamedTempFile::with_prefix_in(DRAFT_PREFIX, directory)?;
        set_access(file.as_file(), access, replaced)?;
        file.as_file().write_all(contents)?;
        file.as_file().sync_all()?;
        Ok(Self { file, target })
    }

    /// Gives it its name, in place of any file that has it.
    pub fn replace(self) -> io::Result<()> {
        self.file.persist(&self.target)?;
        sync_parent(&self.target)
    }

    /// Gives it its name, or fails with `AlreadyExists`.
    pub fn create(self) -> io::Result<()> {
        self.file.persist_noclobber(&self.target)?;
        sync_parent(&self.target)
    }
}

/// Follows symbolic links, so that replacing a file leaves the links to it in place.
pub fn resolve(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

/// The directory of `path`, which is `.` for a bare name.
pub fn parent(path: &Path) -> &Path {
    path.parent()
        .filter(|parent| *parent != "")
        .unwrap_or(Path::new("."))
}

/// Makes a file's new name, or its removal, survive a power cut.
pub fn sync_parent(path: &Path) -> io::Result<()> {
    if cfg!(unix) {
        File::open(parent(path))?.sync_all()
    } else {
        Ok(())
    }
}

#[cfg(unix)]
fn set_access(file: &File, access: Access, replaced: Option<Metadata>) -> io::Result<()> {
    use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};

    let new_mode = match access {
        Access::Public => 0o644,
        Access::Secret | Access::OwnerOnly => 0o600,
    };
    let mode = replaced.map_or(new_mode, |old| {
        let kept_group = fchown(file, Some(old.uid()), Some(old.gid()))
            .or_else(|_| fchown(file, None, Some(old.gid())));
        match kept_group {
            Ok(()) => old.mode() & 0o777,
            // Rights that were meant for one group must not pass to another.
            Err(_) => old.mode() & (0o707 | new_mode),
        }
    });
    file.set_permissions(fs::Permissions::from_mode(mode))
}

#[cfg(not(unix))]
fn set_access(_: &File, _: Access, _: Option<Metadata>) -> io::Result<()> {
    Ok(())
}
