//! Lines on their way to the log, a report, a key log or systemd.
//!
//! Each destination has a thread, so whoever has a line never waits for a disk or a reader. What
//! does not fit the queue, or cannot be written, is dropped and counted. `tracing-appender` would
//! leave secrets unwiped and failed writes uncounted, and can block on standard output at the exit.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tracing::warn;
use zeroize::Zeroizing;

use crate::shared::failure::Failure;
use crate::shared::line_file::LineFile;
use crate::shared::runtime;

/// Room for a line from each of 10,000 connections that end at once.
const MAX_QUEUED_BYTES: usize = 4 << 20;

/// How long a destination may hold up the exit of a server.
pub const SERVER_PATIENCE: Duration = Duration::from_millis(400);

static SPOOLS: Mutex<Vec<Arc<Spool>>> = Mutex::new(Vec::new());

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Log,
    Report,
    KeyLog,
    #[cfg(unix)]
    Notification,
}

pub(crate) struct Spool {
    kind: Kind,
    path: PathBuf,
    queue: Mutex<Queue>,
    filled: Condvar,
    emptied: Condvar,
}

#[derive(Default)]
struct Queue {
    lines: VecDeque<Zeroizing<String>>,
    /// With the line that is being written.
    bytes: usize,
    dropped: u64,
    /// Since the writer last caught up.
    dropped_lately: u64,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Spool {
    pub(crate) fn to_standard_error() -> io::Result<Arc<Self>> {
        let mut is_mid_line = false;
        Self::start(Kind::Log, Path::new("standard error"), move |line| {
            write_line(io::stderr(), line, &mut is_mid_line)
        })
    }

    /// Appends to a file. A reload gets the spool that is there already.
    pub(crate) fn to_file(kind: Kind, path: &Path) -> Result<Arc<Self>, Failure> {
        let is_it = |spool: &&Arc<Self>| spool.kind == kind && spool.path == path;
        if let Some(spool) = lock(&SPOOLS).iter().find(is_it) {
            return Ok(spool.clone());
        }
        let mode = if kind == Kind::KeyLog { 0o600 } else { 0o666 };
        let spool = LineFile::open(path, mode)
            .and_then(|mut file| Self::start(kind, path, move |line| file.append(line)))
            .map_err(|error| Failure::of_file(path, &error))?;
        // This opens a pipe, whose reader may wait for that before it causes any line.
        spool.push(String::new());
        Ok(spool)
    }

    pub(crate) fn start(
        kind: Kind,
        path: &Path,
        mut write: impl FnMut(&str) -> io::Result<()> + Send + 'static,
    ) -> io::Result<Arc<Self>> {
        let spool = Arc::new(Self {
            kind,
            path: path.to_owned(),
            queue: Mutex::default(),
            filled: Condvar::new(),
            emptied: Condvar::new(),
        });
        let writer = spool.clone();
        runtime::spawn_thread(move || {
            loop {
                writer.write_next(&mut write);
            }
        })?;
        lock(&SPOOLS).push(spool.clone());
        Ok(spool)
    }

    /// `line` includes its newline.
    pub(crate) fn push(&self, line: String) {
        let (line, mut queue) = (Zeroizing::new(line), lock(&self.queue));
        if queue.bytes + line.len() > MAX_QUEUED_BYTES {
            return self.drop_line(queue, "it does not keep up");
        }
        queue.bytes += line.len();
        queue.lines.push_back(line);
        drop(queue);
        self.filled.notify_one();
    }

    fn write_next(&self, write: impl FnOnce(&str) -> io::Result<()>) {
        let queue = (self.filled).wait_while(lock(&self.queue), |queue| queue.lines.is_empty());
        let line = queue.ok().and_then(|mut queue| queue.lines.pop_front());
        let line = line.unwrap_or_default();
        let written = write(&line);
        let mut queue = lock(&self.queue);
        match written {
            Err(error) => self.drop_line(queue, error),
            Ok(()) if queue.dropped_lately > 0 && queue.lines.is_empty() => {
                let lines = std::mem::take(&mut queue.dropped_lately);
                drop(queue);
                warn!("{}: {lines} lines were dropped", self.path.display());
            }
            Ok(()) => drop(queue),
        }
        // Only now, so that the exit also waits for those warnings.
        let mut queue = lock(&self.queue);
        queue.bytes -= line.len();
        if queue.bytes == 0 {
            self.emptied.notify_all();
        }
    }

    fn drop_line(&self, mut queue: MutexGuard<'_, Queue>, cause: impl std::fmt::Display) {
        queue.dropped += 1;
        queue.dropped_lately += 1;
        let is_news = queue.dropped_lately == 1 && self.kind != Kind::Log;
        drop(queue);
        if is_news {
            warn!("{}: {cause}; dropping lines", self.path.display());
        }
    }
}

/// Writes a line at once, so that it does not mix with those of other processes. If a write was cut
/// short, as on a full disk, the next line does not join what it left.
pub(crate) fn write_line(mut to: impl Write, line: &str, is_mid_line: &mut bool) -> io::Result<()> {
    if *is_mid_line {
        to.write_all(b"\n")?;
        *is_mid_line = false;
    }
    let mut rest = line.as_bytes();
    while !rest.is_empty() {
        match to.write(rest) {
            Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
            Ok(len) => rest = &rest[len..],
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Err(error) => return Err(error),
        }
        *is_mid_line = !rest.is_empty();
    }
    Ok(())
}

#[cfg(unix)]
pub(crate) fn dropped_lines(kind: Kind) -> u64 {
    let spools = lock(&SPOOLS);
    let of_kind = spools.iter().filter(|spool| spool.kind == kind);
    of_kind.map(|spool| lock(&spool.queue).dropped).sum()
}

/// Gives each destination this long to take what is queued.
pub fn flush(patience: Duration) {
    let mut spools = lock(&SPOOLS).clone();
    // The others' troubles go to the log.
    spools.sort_by_key(|spool| spool.kind == Kind::Log);
    for spool in spools {
        let is_busy = |queue: &mut Queue| queue.bytes > 0;
        let waited = (spool.emptied).wait_timeout_while(lock(&spool.queue), patience, is_busy);
        if waited.is_ok_and(|(_, waited)| waited.timed_out()) {
            warn!("{}: the last lines were not taken", spool.path.display());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::sync_channel;

    use super::*;

    #[test]
    fn what_a_stalled_reader_leaves_no_room_for_is_dropped_and_counted() {
        let (sender, reader) = sync_channel(0);
        let write = move |line: &str| sender.send(line.to_owned()).map_err(io::Error::other);
        let spool = Spool::start(Kind::Report, Path::new("stalled"), write).unwrap();
        let line = |first: char| format!("{first}{}\n", " ".repeat(MAX_QUEUED_BYTES / 3));
        "abcde".chars().for_each(|first| spool.push(line(first)));
        assert_eq!(lock(&spool.queue).dropped, 3);
        spool.push("short\n".into());
        let read: Vec<_> = reader.iter().take(3).collect();
        assert!(read == [line('a'), line('b'), "short\n".into()]);
    }
}
