//! A file that lines are appended to, and that may be moved away or removed meanwhile.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use crate::shared::spool::write_line;

pub(crate) struct LineFile {
    path: PathBuf,
    mode: u32,
    /// Opening a pipe waits for a reader, so that is left to the first `append`.
    open: Option<Open>,
}

struct Open {
    file: File,
    identity: Identity,
    is_mid_line: bool,
}

type Identity = Option<(u64, u64)>;

impl LineFile {
    /// `mode` gives the permissions of a new file.
    pub(crate) fn open(path: &Path, mode: u32) -> io::Result<Self> {
        let is_pipe = fs::metadata(path).is_ok_and(|file| is_pipe(&file));
        Ok(Self {
            open: (!is_pipe).then(|| Open::new(path, mode)).transpose()?,
            path: path.to_owned(),
            mode,
        })
    }

    pub(crate) fn append(&mut self, line: &str) -> io::Result<()> {
        let named = fs::metadata(&self.path).map(|file| identity(&file));
        let open = match self.open.take() {
            Some(open) if named.is_ok_and(|named| named == open.identity) => open,
            // If no new file can be made, the one that was moved is better than none.
            old => Open::new(&self.path, self.mode).or_else(|error| old.ok_or(error))?,
        };
        let open = self.open.insert(open);
        // It may have been emptied to make room.
        open.is_mid_line = open.is_mid_line && ends_mid_line(&self.path).unwrap_or(true);
        write_line(&open.file, line, &mut open.is_mid_line)
    }
}

impl Open {
    fn new(path: &Path, #[cfg_attr(not(unix), allow(unused))] mode: u32) -> io::Result<Self> {
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, mode);
        let file = options.append(true).create(true).open(path)?;
        Ok(Self {
            identity: identity(&file.metadata()?),
            // An earlier run may have met a full disk.
            is_mid_line: ends_mid_line(path).unwrap_or(false),
            file,
        })
    }
}

/// `None` if that cannot be seen.
fn ends_mid_line(path: &Path) -> Option<bool> {
    if fs::metadata(path).ok().filter(Metadata::is_file)?.len() == 0 {
        return Some(false);
    }
    let (mut file, mut last) = (File::open(path).ok()?, [0]);
    file.seek(SeekFrom::End(-1)).ok()?;
    file.read_exact(&mut last).ok()?;
    Some(last != *b"\n")
}

#[cfg(unix)]
fn identity(file: &Metadata) -> Identity {
    use std::os::unix::fs::MetadataExt;
    Some((file.dev(), file.ino()))
}

#[cfg(unix)]
fn is_pipe(file: &Metadata) -> bool {
    std::os::unix::fs::FileTypeExt::is_fifo(&file.file_type())
}

#[cfg(not(unix))]
fn identity(_: &Metadata) -> Identity {
    None
}

#[cfg(not(unix))]
fn is_pipe(_: &Metadata) -> bool {
    false
}
