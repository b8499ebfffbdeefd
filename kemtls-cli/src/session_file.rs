//! The file of `--session`, which holds the newest session.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use kem_certs::pki_types::ServerName;
use kemtls_core::{Session, SessionError, SessionStore};
use zeroize::Zeroizing;

use crate::failure::Failure;

/// Far more than a ticket and the longest chain.
const MAX_FILE_LEN: u64 = 1 << 20;

pub(crate) struct SessionFile {
    path: PathBuf,
    loaded: Mutex<Option<Session>>,
}

impl SessionFile {
    /// Refuses a file that holds something else, as saving a session would destroy that.
    pub(crate) fn open(path: &Path) -> Result<Self, Failure> {
        let bytes = read(path).map_err(|error| Failure::of_file(path, &error))?;
        let loaded = match Session::from_bytes(&bytes) {
            Ok(session) => Some(session),
            Err(_) if bytes.is_empty() => None,
            Err(error @ SessionError::Damaged) => {
                tracing::warn!("{}: {error}; doing a full handshake", path.display());
                None
            }
            Err(error) => {
                let cause = format_args!("{error}; give --session another file");
                return Err(Failure::about(path.display(), cause));
            }
        };
        Ok(Self {
            path: fs::canonicalize(path).unwrap_or_else(|_| path.to_owned()),
            loaded: Mutex::new(loaded),
        })
    }

    /// The new file is readable by its owner alone.
    fn replace(&self, session: &Session) -> io::Result<()> {
        let directory = Path::new(".").join(self.path.parent().unwrap_or(Path::new("")));
        // tempfile's own error would name the temporary file.
        directory.metadata()?;
        let mut file = tempfile::NamedTempFile::new_in(directory)?;
        file.write_all(session.to_bytes().as_ref())?;
        file.persist(&self.path)?;
        Ok(())
    }
}

fn read(path: &Path) -> io::Result<Zeroizing<Vec<u8>>> {
    let metadata = match fs::metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Zeroizing::default()),
        result => result?,
    };
    if !metadata.is_file() {
        return Err(io::Error::other("--session needs a regular file"));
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
        if let Err(error) = self.replace(&session) {
            tracing::warn!("{}: cannot save the session: {error}", self.path.display());
        }
    }

    fn take(&self, server_name: &ServerName<'_>) -> Option<Session> {
        let mut loaded = self.loaded.lock().ok()?;
        loaded.take_if(|session| session.server_name() == server_name)
    }
}
