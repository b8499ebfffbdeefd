//! Reads the files that users give: algorithms, scenarios and earlier results.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, anyhow, ensure};
use serde::de::DeserializeOwned;

pub(crate) struct Input {
    pub(crate) path: PathBuf,
    pub(crate) text: String,
}

impl Input {
    /// Takes UTF-8, and UTF-16 that begins with a byte order mark.
    pub(crate) fn read(path: &Path, most_mib: u64) -> Result<Self> {
        let (mut bytes, most) = (Vec::new(), most_mib << 20);
        let read = File::open(path).and_then(|file| file.take(most + 1).read_to_end(&mut bytes));
        let len = read.with_context(|| format!("cannot read {path:?}"))?;
        ensure!(len as u64 <= most, "{path:?} has over {most_mib} MiB");
        let (text, _, is_damaged) = encoding_rs::UTF_8.decode(&bytes);
        let input = Self {
            path: path.to_owned(),
            text: text.into_owned(),
        };
        match input.text.find(char::REPLACEMENT_CHARACTER) {
            Some(at) if is_damaged => Err(input.fault(at, "this is not UTF-8; save it as that")),
            _ => Ok(input),
        }
    }

    pub(crate) fn toml<T: DeserializeOwned>(&self) -> Result<T> {
        toml::from_str(&self.text).map_err(|error| {
            let at = error.span().map_or(0, |span| span.start);
            self.fault(at, error.message())
        })
    }

    /// An error that names the line of this offset.
    pub(crate) fn fault(&self, offset: usize, cause: impl Display) -> Error {
        let before = self.text.bytes().take(offset);
        let line = 1 + before.filter(|&byte| byte == b'\n').count();
        anyhow!("{:?}, line {line}: {cause:#}", self.path)
    }
}
