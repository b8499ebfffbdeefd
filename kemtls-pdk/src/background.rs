//! The thread that writes a cache's files.

use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{io, thread};

use crate::directory::Directory;
use crate::entry::Entry;

const QUEUE_LEN: usize = 1024;
const LONGEST_WAIT: Duration = Duration::from_secs(1);

/// Dropping this waits, for at most a second, until a cache's changes so far are in its files.
///
/// Keep it until the program ends. The cache goes on writing without it.
#[derive(Debug)]
#[must_use]
pub struct CacheWriter(Arc<Backlog>);

#[derive(Debug, Default)]
struct Backlog {
    len: Mutex<usize>,
    shrunk: Condvar,
}

#[derive(Debug)]
pub(crate) struct Queue {
    changes: SyncSender<Change>,
    backlog: Arc<Backlog>,
}

/// The arguments of [`Directory::write`].
type Change = (String, Option<Entry>, usize);

pub(crate) fn start(directory: Directory) -> io::Result<(Queue, CacheWriter)> {
    start_with(move |(name, entry, capacity)| directory.write(&name, entry.as_ref(), capacity))
}

fn start_with(write: impl Fn(Change) + Send + 'static) -> io::Result<(Queue, CacheWriter)> {
    let (changes, queued) = mpsc::sync_channel(QUEUE_LEN);
    let backlog = Arc::<Backlog>::default();
    let (writer, shared) = (CacheWriter(backlog.clone()), backlog.clone());
    thread::Builder::new()
        .name("key cache".into())
        .stack_size(1 << 20)
        .spawn(move || {
            for change in queued {
                write(change);
                *shared.len() -= 1;
                shared.shrunk.notify_all();
            }
        })?;
    Ok((Queue { changes, backlog }, writer))
}

impl Backlog {
    fn len(&self) -> MutexGuard<'_, usize> {
        self.len.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Queue {
    /// A change that finds the queue full is lost, which costs a later process one handshake.
    pub(crate) fn push(&self, name: &str, entry: Option<&Entry>, capacity: usize) {
        let change = (name.to_owned(), entry.cloned(), capacity);
        let mut len = self.backlog.len();
        if self.changes.try_send(change).is_ok() {
            *len += 1;
            return;
        }
        drop(len);
        tracing::warn!(
            "the key cache's disk does not keep up, so the change for {name} is not saved"
        );
    }
}

impl CacheWriter {
    pub(crate) fn idle() -> Self {
        Self(Arc::default())
    }
}

impl Drop for CacheWriter {
    fn drop(&mut self) {
        let backlog = &self.0;
        drop(
            backlog
                .shrunk
                .wait_timeout_while(backlog.len(), LONGEST_WAIT, |len| *len > 0),
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_disk_that_hangs_holds_up_neither_a_change_nor_the_end() {
        let (_never, hang) = mpsc::channel::<()>();
        let (queue, writer) = start_with(move |_| _ = hang.recv()).unwrap();
        for _ in 0..3 * QUEUE_LEN {
            queue.push("localhost", None, 1);
        }
        drop(writer);
        assert!((QUEUE_LEN..=QUEUE_LEN + 1).contains(&*queue.backlog.len()));
    }
}
