//! Asks for a reload when a file changes.
//!
//! It looks at where each path leads, again and again. Events from the kernel are about a file or a
//! directory, so they miss a link that is swapped further up, as Kubernetes does, and network mounts.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};
use std::{fs, thread};

use super::plan::Plan;
use crate::shared::failure::Failure;
use crate::shared::reload::Reloadable;
use crate::shared::runtime;

const INTERVAL: Duration = Duration::from_millis(250);
/// Files that belong together change one by one, so we wait for calm, but for no more looks than this.
const MOST_RESTLESS_LOOKS: u32 = 8;
/// A reload can fail for a cause that passes, such as a certificate that is not valid yet.
const RETRY_AFTER: Duration = Duration::from_secs(30);

/// The device, inode, length and time of the last change. Only a regular file has one.
type Stamp = Option<(u64, u64, u64, i64, i64)>;
type Stamps = HashMap<PathBuf, Stamp>;

pub(super) struct Watch {
    settings_file: Option<PathBuf>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    is_on: bool,
    /// From just before the files were last read, whether or not that reload failed.
    read: Stamps,
    failed_at: Option<Instant>,
}

fn stamp(path: &Path) -> Stamp {
    let file = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
    Some((
        file.dev(),
        file.ino(),
        file.len(),
        file.ctime(),
        file.ctime_nsec(),
    ))
}

fn restamp(mut stamps: Stamps) -> Stamps {
    stamps.iter_mut().for_each(|(path, old)| *old = stamp(path));
    stamps
}

impl Watch {
    pub(super) fn new(settings_file: Option<PathBuf>) -> Self {
        let read = settings_file
            .iter()
            .map(|path| (path.clone(), None))
            .collect();
        Self {
            settings_file,
            state: Mutex::new(State {
                read,
                ..State::default()
            }),
        }
    }

    /// Never held while a file is looked at, since that can block.
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn turn(&self, is_on: bool) {
        self.state().is_on = is_on;
    }

    pub(super) fn begin_reading(&self) {
        let known = self.state().read.clone();
        let now = restamp(known);
        self.state().read = now;
    }

    /// Goes on to the files that the settings name now, before they are read.
    pub(super) fn follow(&self, files: Vec<PathBuf>) {
        let known = self.state().read.clone();
        let files = files.into_iter().chain(self.settings_file.clone());
        let stamps = files.map(|path| {
            let stamp = known.get(&path).copied().unwrap_or_else(|| stamp(&path));
            (path, stamp)
        });
        let stamps = stamps.collect();
        self.state().read = stamps;
    }

    pub(super) fn note_outcome(&self, is_taken: bool) {
        self.state().failed_at = (!is_taken).then(Instant::now);
    }

    pub(super) fn start(self: &Arc<Self>, plans: &Arc<Reloadable<Plan>>) -> Result<(), Failure> {
        // Only a file can turn it on later.
        if self.settings_file.is_none() && !plans.get().process.watch {
            return Ok(());
        }
        let (watch, plans) = (self.clone(), Arc::downgrade(plans));
        runtime::spawn_thread(move || watch.keep_looking(&plans)).map_err(Failure::of_thread)
    }

    fn keep_looking(&self, plans: &Weak<Reloadable<Plan>>) {
        let (mut seen, mut restless_looks) = (Stamps::new(), 0);
        while plans.strong_count() > 0 {
            thread::sleep(INTERVAL);
            let state = self.state();
            if !state.is_on {
                continue;
            }
            let is_retry = state
                .failed_at
                .is_some_and(|at| at.elapsed() >= RETRY_AFTER);
            let read = state.read.clone();
            drop(state);
            let now = restamp(read.clone());
            if now != read && now != seen && restless_looks < MOST_RESTLESS_LOOKS {
                (seen, restless_looks) = (now, restless_looks + 1);
                continue;
            }
            restless_looks = 0;
            if let Some(plans) = plans.upgrade().filter(|_| now != read || is_retry) {
                let mut state = self.state();
                (state.read, state.failed_at) = (now, None);
                plans.ask();
            }
        }
    }
}
