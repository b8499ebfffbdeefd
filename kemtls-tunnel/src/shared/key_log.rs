//! The key log file (RFC 9850).

use std::path::Path;
use std::sync::{Arc, Once};

use kemtls_core::KeyLog;
use zeroize::Zeroizing;

use crate::shared::console;
use crate::shared::failure::Failure;
use crate::shared::spool::{Kind, Spool};

struct KeyLogFile(Arc<Spool>);

/// `asked_by` is the flag or the variable, for the warning.
pub(crate) fn open(path: &Path, asked_by: &str) -> Result<Arc<dyn KeyLog>, Failure> {
    static WARNING: Once = Once::new();
    let spool = Spool::to_file(Kind::KeyLog, path)?;
    WARNING.call_once(|| {
        tracing::warn!(
            target: console::ALWAYS,
            "{asked_by} is set, so every traffic secret goes to {}; whoever reads that can decrypt \
             the connections",
            path.display()
        );
    });
    Ok(Arc::new(KeyLogFile(spool)))
}

impl KeyLog for KeyLogFile {
    fn log(&self, label: &str, client_random: &[u8; 32], secret: &[u8]) {
        let secret = Zeroizing::new(base16ct::lower::encode_string(secret));
        let parts = [label, " ", &hex::encode(client_random), " ", &secret, "\n"];
        self.0.push(parts.concat());
    }
}
