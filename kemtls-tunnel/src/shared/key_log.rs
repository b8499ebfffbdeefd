//! The key log file (RFC 9850).

use std::path::Path;
use std::sync::{Arc, Once};

use kemtls_core::KeyLog;
use zeroize::Zeroizing;

use crate::shared::console;
use crate::shared::failure::Failure;
use crate::shared::settings::KeyLogFormat;
use crate::shared::spool::{Kind, Spool};

struct KeyLogFile {
    spool: Arc<Spool>,
    format: KeyLogFormat,
}

/// `asked_by` is the flag or the variable, for the warning.
pub(crate) fn open(
    path: &Path,
    asked_by: &str,
    format: KeyLogFormat,
) -> Result<Arc<dyn KeyLog>, Failure> {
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
    Ok(Arc::new(KeyLogFile { spool, format }))
}

impl KeyLog for KeyLogFile {
    fn log(&self, label: &str, client_random: &[u8; 32], secret: &[u8]) {
        // Wireshark knows one handshake key for each side, and takes the last in the file. It moves
        // on to the application's key only if it can read the Finished, which is under these.
        let label = match (self.format, label) {
            (KeyLogFormat::Wireshark, "CLIENT_AUTH_HANDSHAKE_TRAFFIC_SECRET") => {
                "CLIENT_HANDSHAKE_TRAFFIC_SECRET"
            }
            (KeyLogFormat::Wireshark, "SERVER_AUTH_HANDSHAKE_TRAFFIC_SECRET") => {
                "SERVER_HANDSHAKE_TRAFFIC_SECRET"
            }
            _ => label,
        };
        let secret = Zeroizing::new(base16ct::lower::encode_string(secret));
        let parts = [label, " ", &hex::encode(client_random), " ", &secret, "\n"];
        self.spool.push(parts.concat());
    }
}
