//! What the targets in the repository's `fuzz` folder need from inside this crate. It is compiled
//! only under `--cfg fuzzing`, is no part of the API, and switches off no check.

#![allow(missing_docs)]

mod messages;
mod records;
mod tap;

use std::cell::RefCell;

pub use messages::check_message;
pub use records::{Reading, TrafficKey};
pub use tap::{Item, Tap, read_key};

use crate::TicketKeys;
use crate::random::Randomness;

type Rewrite = Box<dyn FnMut(&[u8]) -> Vec<u8>>;

thread_local! {
    static REWRITE: RefCell<Option<Rewrite>> = const { RefCell::new(None) };
}

/// While `run` lasts, transcripts take `rewrite`'s version of each message. So a peer that is
/// driven inside it can send other messages than its own, and still make a `Finished` that fits.
pub fn with_rewritten_transcript<T>(rewrite: Rewrite, run: impl FnOnce() -> T) -> T {
    REWRITE.set(Some(rewrite));
    let result = run();
    REWRITE.set(None);
    result
}

pub(crate) fn rewritten(message: &[u8]) -> Option<Vec<u8>> {
    REWRITE.with_borrow_mut(|rewrite| Some(rewrite.as_mut()?(message)))
}

pub fn seal_ticket(keys: &TicketKeys, contents: &[u8]) -> Vec<u8> {
    keys.seal(contents, 0, &mut Randomness::default()).unwrap()
}

pub fn open_ticket(keys: &TicketKeys, ticket: &[u8]) -> Option<Vec<u8>> {
    keys.open(ticket).map(|contents| contents.to_vec())
}
