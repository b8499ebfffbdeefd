//! The key log file (RFC 9850).

use std::fs::{File, OpenOptions};
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use kemtls_core::KeyLog;
use zeroize::Zeroizing;

use crate::failure::Failure;

struct KeyLogFile {
    file: File,
    path: PathBuf,
}

pub(crate) fn open(path: PathBuf) -> Result<Arc<dyn KeyLog>, Failure> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let file = options.append(true).create(true).open(&path);
    let file = file.map_err(|error| Failure::of_file(&path, &error))?;
    Ok(Arc::new(KeyLogFile { file, path }))
}

impl KeyLog for KeyLogFile {
    fn log(&self, label: &str, client_random: &[u8; 32], secret: &[u8]) {
        let secret = Zeroizing::new(hex::encode(secret));
        let parts = [label, " ", &hex::encode(client_random), " ", &secret, "\n"];
        if let Err(error) = (&self.file).write_all(Zeroizing::new(parts.concat()).as_bytes()) {
            tracing::warn!("{}: {error}", self.path.display());
        }
    }
}
