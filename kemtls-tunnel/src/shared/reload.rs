//! Settings that are made from files, and that a reload replaces as a whole.
//!
//! Reading a file can block for good, as on a dead mount. So each attempt has a thread of its own,
//! and neither a signal nor a later reload waits for it.

#![cfg_attr(not(unix), allow(dead_code))]

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::sync::{Semaphore, oneshot};
use tokio::time::timeout;

use crate::shared::failure::Failure;
use crate::shared::runtime;
use crate::shared::settings::FileSet;

/// Signals that come within this time of a reload's start wait for its end, and count as one.
const HEAD_START: Duration = Duration::from_secs(1);
const TIME_LIMIT: Duration = Duration::from_secs(60);
const MAX_THREADS: usize = 16;

pub struct Loaded<T> {
    pub settings: T,
    pub files: FileSet,
}

/// Reads the files. On a reload it is given the settings in force.
type Load<T> = dyn Fn(Option<&T>) -> Result<Loaded<T>, Failure> + Send + Sync;

pub struct Reloadable<T> {
    reader: Reader<T>,
    /// With the number of the reload that read it.
    in_force: Mutex<(Arc<Loaded<T>>, u64)>,
}

struct Reader<T> {
    load: Arc<Load<T>>,
    threads: Arc<Semaphore>,
}

impl<T: Send + Sync + 'static> Reloadable<T> {
    pub async fn load(
        load: impl Fn(Option<&T>) -> Result<Loaded<T>, Failure> + Send + Sync + 'static,
    ) -> Result<Arc<Self>, Failure> {
        let reader = Reader {
            load: Arc::new(load),
            threads: Arc::new(Semaphore::new(MAX_THREADS)),
        };
        let in_force = Mutex::new((Arc::new(reader.read(None).await?), 0));
        Ok(Arc::new(Self { reader, in_force }))
    }

    pub fn get(&self) -> Arc<Loaded<T>> {
        let in_force = self.in_force.lock();
        in_force.unwrap_or_else(PoisonError::into_inner).0.clone()
    }

    /// Reloads at each signal, logs a failure, and tells `ended` whether the new set was taken.
    #[cfg(unix)]
    pub async fn reload_on(
        self: Arc<Self>,
        mut signal: tokio::signal::unix::Signal,
        ended: impl Fn(bool) + Clone + Send + 'static,
    ) {
        let mut number = 0;
        while signal.recv().await.is_some() {
            number += 1;
            let (this, ended) = (self.clone(), ended.clone());
            let reload = tokio::spawn(async move {
                let result = timeout(TIME_LIMIT, this.reload(number)).await;
                let too_slow = |_| Failure::new(format!("the files took over {TIME_LIMIT:?}"));
                let result = result.map_err(too_slow).flatten();
                if let Err(error) = &result {
                    tracing::error!(%error, "reload failed; the old set stays in force");
                }
                ended(result.is_ok());
            });
            if timeout(HEAD_START, reload).await.is_err() {
                tracing::warn!("a reload is still reading its files");
            }
        }
    }

    async fn reload(&self, number: u64) -> Result<(), Failure> {
        loop {
            let old = self.get();
            let new = self.reader.read(Some(old.clone())).await?;
            let mut in_force = self.in_force.lock().unwrap_or_else(PoisonError::into_inner);
            if in_force.1 > number {
                return Err(Failure::new("a later reload has overtaken it"));
            }
            // Otherwise an earlier one has ended meanwhile, and this set must follow from that.
            if Arc::ptr_eq(&in_force.0, &old) {
                *in_force = (Arc::new(new), number);
                return Ok(());
            }
        }
    }
}

impl<T: Send + Sync + 'static> Reader<T> {
    async fn read(&self, old: Option<Arc<Loaded<T>>>) -> Result<Loaded<T>, Failure> {
        let thread = self.threads.clone().try_acquire_owned().map_err(|_| {
            Failure::new(format_args!(
                "{MAX_THREADS} earlier reloads are stuck on a file"
            ))
        })?;
        let (load, (sender, receiver)) = (self.load.clone(), oneshot::channel());
        let spawned = runtime::spawn_thread(move || {
            let _thread = thread;
            let old = old.as_deref();
            let _ = sender.send(load(old.map(|old| &old.settings)).and_then(|new| {
                new.files.check(old.map(|old| &old.files))?;
                Ok(new)
            }));
        });
        spawned.map_err(|error| Failure::about("cannot start a thread", error))?;
        receiver.await.map_err(Failure::new)?
    }
}
