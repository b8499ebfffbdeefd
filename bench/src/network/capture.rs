//! The files that go with a capture: its key log, and which connection is which.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use kemtls_core::KeyLog;

use super::{Row, samples_csv};
use crate::output;

/// The keys are those of throw-away connections, so they are not wiped.
#[derive(Default)]
pub(super) struct Keys(Mutex<String>);

impl KeyLog for Keys {
    fn log(&self, label: &str, client_random: &[u8; 32], secret: &[u8]) {
        let (random, secret) = (hex::encode(client_random), hex::encode(secret));
        let mut text = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        *text += &format!("{label} {random} {secret}\n");
    }
}

impl Keys {
    /// Writes `capture` with `.keys` and with `.csv` added to its name.
    pub(super) fn save_beside(&self, capture: &Path, rows: &[Row]) -> Result<()> {
        let beside = |extension| PathBuf::from(capture).with_added_extension(extension);
        let text = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        output::save(&beside("keys"), &text)?;
        output::save(&beside("csv"), &samples_csv(rows)?)
    }
}
