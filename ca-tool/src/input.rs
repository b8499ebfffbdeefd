//! Naming the file that an error is about.

use std::path::Path;

use anyhow::{Context, Result};
use kem_certs::files;

pub(crate) trait InFile<T> {
    fn in_file(self, path: &Path) -> Result<T>;
}

impl<T, E: Into<anyhow::Error>> InFile<T> for Result<T, E> {
    fn in_file(self, path: &Path) -> Result<T> {
        self.map_err(Into::into)
            .with_context(|| path.display().to_string())
    }
}

/// As `files::read`, for formats of this program's own.
pub(crate) fn read<T>(path: &Path, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
    files::read(path, |file| Ok(parse(file)))?.in_file(path)
}
