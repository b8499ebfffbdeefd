//! What systemd is told of the service's state.

use std::env;
use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use sd_notify::NotifyState;

use crate::shared::console;
use crate::shared::failure::Failure;
use crate::shared::leaf::shorten;
use crate::shared::spool::{Kind, Spool};

/// systemd drops a message of more than 4 KiB.
const MAX_STATUS_LEN: usize = 1024;

/// Does nothing unless systemd has asked.
pub(super) struct Manager {
    spool: Option<Arc<Spool>>,
    is_stopping: AtomicBool,
}

impl Manager {
    pub(super) fn new() -> Result<Self, Failure> {
        let socket = env::var_os("NOTIFY_SOCKET").filter(|path| !path.is_empty());
        let send = |text: &str| sd_notify::notify(&[NotifyState::Custom(text)]);
        let spool = socket.map(|path| Spool::start(Kind::Notification, Path::new(&path), send));
        Ok(Self {
            spool: spool.transpose().map_err(Failure::of_thread)?,
            is_stopping: AtomicBool::new(false),
        })
    }

    pub(super) fn ready(&self, status: impl Display) {
        let status = shorten(&console::printable(&status.to_string()), MAX_STATUS_LEN);
        self.tell([NotifyState::Ready, NotifyState::Status(&status)]);
    }

    pub(super) fn reloading(&self) {
        let now = NotifyState::monotonic_usec_now();
        self.tell([NotifyState::Reloading].into_iter().chain(now));
    }

    /// Nothing is told after this.
    pub(super) fn stopping(&self) {
        self.tell([NotifyState::Stopping, NotifyState::Status("draining")]);
        self.is_stopping.store(true, Ordering::Relaxed);
    }

    fn tell<'a>(&self, states: impl IntoIterator<Item = NotifyState<'a>>) {
        if let Some(spool) = &self.spool
            && !self.is_stopping.load(Ordering::Relaxed)
        {
            let lines = Vec::from_iter(states.into_iter().map(|state| state.to_string()));
            spool.push(lines.join("\n"));
        }
    }
}
