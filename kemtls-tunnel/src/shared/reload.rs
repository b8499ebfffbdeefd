//! Settings that are made from files, and that a reload replaces as a whole.
//!
//! Reading a file can block for good, as on a dead mount. So each attempt has a thread of its own,
//! and neither a signal nor a later reload waits for it.

#![cfg_attr(not(unix), allow(dead_code))]

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::sync::{Notify, Semaphore, oneshot};
use tokio::time::timeout;

use crate::shared::failure::Failure;
use crate::shared::runtime;

/// Signals that come within this time of a reload's start wait for its end, and count as one.
const HEAD_START: Duration = Duration::from_secs(1);
const TIME_LIMIT: Duration = Duration::from_secs(60);
const MAX_THREADS: usize = 16;

/// Reads and checks the files. On a reload it is given the settings in force.
type Load<T> = dyn Fn(Option<&T>) -> Result<T, Failure> + Send + Sync;

pub enum Progress<'a, T> {
    Begun,
    /// Told in order, and while nobody can [get](Reloadable::get) any settings.
    Taken(&'a T),
    Failed(&'a Failure),
}

pub struct Reloadable<T> {
    reader: Reader<T>,
    /// With the number of the reload that read it.
    in_force: Mutex<(Arc<T>, u64)>,
    asked: Notify,
}

struct Reader<T> {
    load: Arc<Load<T>>,
    threads: Arc<Semaphore>,
}

impl<T: Send + Sync + 'static> Reloadable<T> {
    pub async fn load(
        load: impl Fn(Option<&T>) -> Result<T, Failure> + Send + Sync + 'static,
    ) -> Result<Arc<Self>, Failure> {
        let reader = Reader {
            load: Arc::new(load),
            threads: Arc::new(Semaphore::new(MAX_THREADS)),
        };
        let in_force = Mutex::new((Arc::new(reader.read(None).await?), 0));
        Ok(Arc::new(Self {
            reader,
            in_force,
            asked: Notify::new(),
        }))
    }

    pub fn get(&self) -> Arc<T> {
        let in_force = self.in_force.lock();
        in_force.unwrap_or_else(PoisonError::into_inner).0.clone()
    }

    /// Does what a signal does.
    pub(crate) fn ask(&self) {
        self.asked.notify_one();
    }

    /// Reloads at each signal, and logs a failure.
    #[cfg(unix)]
    pub async fn reload_on(
        self: Arc<Self>,
        mut signal: tokio::signal::unix::Signal,
        tell: impl Fn(Progress<'_, T>) + Send + Sync + 'static,
    ) {
        let tell = Arc::new(tell);
        for number in 1..=u64::MAX {
            tokio::select! {
                Some(()) = signal.recv() => {}
                () = self.asked.notified() => {}
            }
            tell(Progress::Begun);
            let (this, tell) = (self.clone(), tell.clone());
            let reload = tokio::spawn(async move {
                let result = timeout(TIME_LIMIT, this.reload(number, &*tell)).await;
                let too_slow = |_| Failure::new(format!("the files took over {TIME_LIMIT:?}"));
                if let Err(error) = result.map_err(too_slow).flatten() {
                    tracing::error!(%error, "reload failed; the old set stays in force");
                    tell(Progress::Failed(&error));
                }
            });
            if timeout(HEAD_START, reload).await.is_err() {
                tracing::warn!("a reload is still reading its files");
            }
        }
    }

    async fn reload(&self, number: u64, tell: &impl Fn(Progress<'_, T>)) -> Result<(), Failure> {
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
                tell(Progress::Taken(&in_force.0));
                return Ok(());
            }
        }
    }
}

impl<T: Send + Sync + 'static> Reader<T> {
    async fn read(&self, old: Option<Arc<T>>) -> Result<T, Failure> {
        let thread = self.threads.clone().try_acquire_owned().map_err(|_| {
            Failure::new(format_args!(
                "{MAX_THREADS} earlier reloads are stuck on a file"
            ))
        })?;
        let (load, (sender, receiver)) = (self.load.clone(), oneshot::channel());
        let spawned = runtime::spawn_thread(move || {
            let _thread = thread;
            let _ = sender.send(load(old.as_deref()));
        });
        spawned.map_err(Failure::of_thread)?;
        receiver.await.map_err(Failure::new)?
    }
}
