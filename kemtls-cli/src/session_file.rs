//! The file of `--session`, which holds the newest session.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use kem_certs::atomic::{self, Access, Draft};
use kem_certs::pki_types::ServerName;
use kemtls_core::{Session, SessionError, SessionStore};
use kemtls_tunnel::shared::failure::Failure;
use zeroize::Zeroizing;

/// Far more than a ticket and the longest chain.
const MAX_FILE_LEN: u64 = 1 << 20;

pub(crate) struct SessionFile {
    path: PathBuf,
    loaded: Option<Session>,
    was_taken: AtomicBool,
}

impl SessionFile {
    /// A session only saves time, so a file that cannot be used costs a warning. One that holds
    /// something else is left alone, and the result is then `None`.
    pub(crate) fn open(path: &Path) -> Result<Option<Self>, Failure> {
        let leave_alone = |cause: &dyn Display| {
            let advice = "no session is used or saved; remove it, or give --session another file";
            tracing::warn!("{}: {cause}, so {advice}", path.display());
            Ok(None)
        };
        let bytes = match read_stored(path) {
            Ok(bytes) => bytes,
            Err(error) => return leave_alone(&error),
        };
        let loaded = match Session::from_bytes(&bytes) {
            Ok(session) => Some(session),
            Err(_) if bytes.is_empty() => None,
            Err(error) if error == SessionError::Damaged || is_half_written(&bytes) => {
                let damaged = SessionError::Damaged;
                tracing::warn!("{}: {damaged}; doing a full handshake", path.display());
                None
            }
            // It was meant for --cert or --key, and going on would be going on without it.
            Err(error) if bytes.starts_with(b"-----BEGIN ") => {
                let cause = format_args!("{error}; give --session another file");
                return Err(Failure::about(path.display(), cause));
            }
            Err(error) => return leave_alone(&error),
        };
        Ok(Some(Self {
            path: atomic::resolve(path),
            loaded,
            was_taken: AtomicBool::new(false),
        }))
    }

    /// For when the address that it was offered to was dead.
    pub(crate) fn put_back(&self) {
        self.was_taken.store(false, Ordering::Relaxed);
    }

    /// Keeps a later run from failing with the same session.
    pub(crate) fn discard_if_offered(&self) {
        if self.was_taken.load(Ordering::Relaxed) {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// What a crash leaves of the start of a session: some of its first bytes, and then only zeros.
fn is_half_written(bytes: &[u8]) -> bool {
    let written = bytes
        .iter()
        .rposition(|&byte| byte != 0)
        .map_or(0, |at| at + 1);
    // A file that was not read to its end may hold anything further on.
    (bytes.len() as u64) < MAX_FILE_LEN && b"KEMTLS-SESSION".starts_with(&bytes[..written])
}

/// A file that is not there is empty.
pub(crate) fn read_stored(path: &Path) -> io::Result<Zeroizing<Vec<u8>>> {
    let metadata = match fs::metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Zeroizing::default()),
        result => result?,
    };
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut bytes = Zeroizing::new(Vec::with_capacity(
        metadata.len().min(MAX_FILE_LEN) as usize + 1,
    ));
    File::open(path)?
        .take(MAX_FILE_LEN)
        .read_to_end(&mut bytes)?;
    Ok(bytes)
}

impl SessionStore for SessionFile {
    fn put(&self, session: Session) {
        let draft = Draft::new(&self.path, session.to_bytes().as_ref(), Access::OwnerOnly);
        if let Err(error) = draft.and_then(Draft::replace) {
            tracing::warn!("{}: cannot save the session: {error}", self.path.display());
        }
    }

    fn take(&self, server_name: &ServerName<'_>) -> Option<Session> {
        let session = self.loaded.as_ref()?;
        let is_there =
            session.server_name() == server_name && !self.was_taken.swap(true, Ordering::Relaxed);
        is_there.then(|| session.clone())
    }
}
