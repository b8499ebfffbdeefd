//! Taking turns with other processes. The system frees a lock when its process ends.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use kem_certs::atomic::DRAFT_PREFIX;

use crate::console::note;

/// A wait that is shorter than this is not worth a message.
const PATIENCE: Duration = Duration::from_millis(500);

/// Locks the file at `path`, which is made if need be. Says so if that takes a while.
pub(crate) fn lock(path: &Path) -> Result<File> {
    open_and_lock(path).with_context(|| format!("cannot lock {}", path.display()))
}

fn open_and_lock(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    // Whoever can open the file can hold the lock, and so stop the CA.
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o660);
    let file = options.create(true).append(true).open(path)?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => {}
        result => return Ok(result.map(|()| file)?),
    }
    let (locked, waiting) = mpsc::channel::<()>();
    let message = format!(
        "waiting for {}, which another process holds",
        path.display()
    );
    thread::Builder::new().stack_size(1 << 18).spawn(move || {
        if waiting.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
            note!("{message}");
        }
    })?;
    file.lock()?;
    drop(locked);
    Ok(file)
}

/// A lock on the files that differ from one only in their extension. It leaves nothing behind.
pub(crate) struct PrefixLock {
    path: PathBuf,
    _file: File,
}

impl PrefixLock {
    pub(crate) fn beside(file: &Path) -> Result<Self> {
        // Cut short, since the prefix may be nearly as long as a name can be.
        let stem = file.file_stem().unwrap_or_default().to_string_lossy();
        let path = file.with_file_name(format!("{DRAFT_PREFIX}{stem:.50}.lock"));
        loop {
            let file = lock(&path)?;
            // The last holder has removed the file that we waited for, and another may have its name.
            #[cfg(unix)]
            if std::os::unix::fs::MetadataExt::nlink(&file.metadata()?) == 0 {
                continue;
            }
            return Ok(Self { path, _file: file });
        }
    }
}

impl Drop for PrefixLock {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
