//! A hint, a learned key or a session only ever saves time.
//!
//! A server may choke on one, most often on the early records that follow it. No error tells that
//! from other failures, so after any handshake that one may have spoiled, the next goes without.

use alloc::boxed::Box;
use alloc::vec::Vec;

use kem_certs::pki_types::ServerName;

use crate::platform::sync::Lock;
use crate::{ClientConfig, Error, Fault, Standing};

/// How long a server gets no shortcut once that has failed twice running.
const PAUSE_MILLIS: u64 = 60 * 60 * 1000;
const MOST_SERVERS: usize = 256;

/// The servers with which the last shortcut failed, oldest first.
#[derive(Default)]
pub(super) struct Setbacks(Lock<Vec<Setback>>);

struct Setback {
    server_name: ServerName<'static>,
    at_millis: u64,
    pause: Pause,
}

#[derive(Clone, Copy, PartialEq)]
enum Pause {
    UntilConfirmed,
    ForAnHour,
    Over,
}

impl Setbacks {
    /// Whether a handshake with this server should go without a shortcut.
    pub(super) fn pauses(&self, server_name: &ServerName<'_>, now_millis: u64) -> bool {
        let is_pause = |setback: &Setback| {
            setback.server_name == *server_name
                && match setback.pause {
                    Pause::UntilConfirmed => true,
                    Pause::ForAnHour => setback.at_millis.abs_diff(now_millis) < PAUSE_MILLIS,
                    Pause::Over => false,
                }
        };
        self.0.with(|list| list.iter().any(is_pause))
    }

    fn record(&self, attempt: &Attempt, confirmed: bool) {
        self.0
            .with(|list| Self::record_in(list, attempt, confirmed));
    }

    fn record_in(list: &mut Vec<Setback>, attempt: &Attempt, confirmed: bool) {
        let is_known = |setback: &Setback| setback.server_name == attempt.server_name;
        let known = list.iter().position(is_known).map(|at| list.remove(at));
        let (at_millis, pause) = match (attempt.tried, confirmed, known) {
            (Tried::Shortcut { .. }, true, _) | (Tried::Without, _, None) => return,
            (Tried::Shortcut { .. }, false, None) => (attempt.at_millis, Pause::UntilConfirmed),
            (Tried::Shortcut { .. }, false, Some(earlier)) => match earlier.pause {
                // Handshakes that were under way together count as one.
                Pause::UntilConfirmed => (attempt.at_millis, Pause::UntilConfirmed),
                _ => (attempt.at_millis, Pause::ForAnHour),
            },
            (Tried::Without, true, Some(earlier)) if earlier.pause == Pause::ForAnHour => {
                (earlier.at_millis, Pause::ForAnHour)
            }
            // A server that fails without the key as well may be one that has no certificate.
            (Tried::Without, _, Some(earlier)) => (earlier.at_millis, Pause::Over),
        };
        if list.len() == MOST_SERVERS {
            list.remove(0);
        }
        list.push(Setback {
            server_name: attempt.server_name.clone(),
            at_millis,
            pause,
        });
    }
}

#[derive(Clone, Copy)]
pub(super) enum Tried {
    Shortcut {
        /// `None` for a session.
        key: Option<Standing>,
        early_records: bool,
    },
    /// A full handshake, because of an earlier setback.
    Without,
}

/// A handshake whose outcome bears on the next. Dropping it, as after a timeout, is a failure.
pub(crate) struct Attempt {
    config: ClientConfig,
    server_name: ServerName<'static>,
    at_millis: u64,
    tried: Tried,
    /// Whether a failure now could come from what was tried.
    is_suspect: bool,
    is_recorded: bool,
}

impl Attempt {
    pub(super) fn new(
        config: &ClientConfig,
        server_name: &ServerName<'static>,
        at_millis: u64,
        tried: Tried,
    ) -> Box<Self> {
        Box::new(Self {
            config: config.clone(),
            server_name: server_name.clone(),
            at_millis,
            tried,
            is_suspect: false,
            is_recorded: false,
        })
    }

    /// A server that is merely down costs no key: only early records could make a sound one hang up.
    pub(crate) fn hello_was_sent(&mut self) {
        self.is_suspect |= !matches!(
            self.tried,
            Tried::Shortcut {
                early_records: false,
                ..
            }
        );
    }

    pub(crate) fn is_worth_retrying(&self) -> bool {
        self.is_suspect && matches!(self.tried, Tried::Shortcut { .. })
    }

    pub(crate) fn confirmed(mut self) {
        self.is_recorded = true;
        self.config.0.setbacks.record(&self, true);
    }

    /// Ends it without a setback.
    pub(crate) fn excused(mut self) {
        self.is_recorded = true;
    }

    pub(crate) fn failed(&mut self, error: &Error) {
        self.is_suspect |= error.fault() == Fault::Peer && *error != Error::ClosedDuringHandshake;
        self.record_failure();
    }

    fn record_failure(&mut self) {
        if self.is_recorded || !self.is_suspect {
            return;
        }
        self.is_recorded = true;
        self.config.0.setbacks.record(self, false);
        if let Tried::Shortcut {
            key: Some(Standing::Learned),
            ..
        } = self.tried
            && let Some(store) = &self.config.0.key_store
        {
            store.forget(&self.server_name);
        }
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        self.record_failure();
    }
}
