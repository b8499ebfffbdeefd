//! Stateful hash-based signatures for CAs: XMSS and XMSS^MT (RFC 8391).
//!
//! Each signature uses up an index, and **an index that signs twice gives the key away**. So a
//! [`SigningKey`](crate::SigningKey) of these algorithms can be read and written, but neither
//! generated nor used. Only a [`StatefulKey`] signs, after its [`Store`] has taken the next index.

mod chains;
mod hash;
mod key;
mod params;
mod rows;
mod signer;
#[cfg(test)]
mod tests;
mod tree;

use std::num::NonZero;
use std::{io, thread};

pub use self::key::StatefulKey;
pub(crate) use self::rows::Xmss;
use crate::{SignatureAlgorithm, VerifyingKey};

/// Where one [`StatefulKey`] keeps its index, and the trees that make signing quick.
///
/// The key's safety rests on the implementation. There must be one index for a key, which nothing
/// else reads or writes while this value lives: hold a lock that other processes respect.
pub trait Store: Send + 'static {
    /// The first unused index, as it was last saved.
    ///
    /// Fail if there is none, if it is another key's, or if anything shows that it is out of date,
    /// as after restoring a backup. Never start again from 0.
    fn load_index(&mut self, key: &VerifyingKey) -> io::Result<u64>;

    /// Replaces the index, and returns only once it would survive a power cut.
    fn save_index(&mut self, key: &VerifyingKey, next: u64) -> io::Result<()>;

    /// What [`save_trees`](Self::save_trees) was last given. If that is missing, old or damaged,
    /// the key computes it again.
    fn load_trees(&mut self) -> Option<Vec<u8>>;

    /// Keeps up to 32 KiB, which are not secret.
    fn save_trees(&mut self, trees: &[u8]) -> io::Result<()>;

    /// How many threads may compute trees. The default is one for each core.
    fn threads(&self) -> NonZero<usize> {
        thread::available_parallelism().unwrap_or(NonZero::<usize>::MIN)
    }

    /// Is told many times a second how many leaves of the trees are computed. An error stops that work.
    fn progress(&mut self, done: usize, total: usize) -> io::Result<()> {
        let _ = (done, total);
        Ok(())
    }
}

impl SignatureAlgorithm {
    /// Whether each signature uses up part of the key. See [`xmss`](crate::xmss).
    pub fn is_stateful(self) -> bool {
        Xmss::of(self).is_some()
    }
}

/// The index that a signature under a stateful `key` claims. The signature is not verified.
#[doc(hidden)]
pub fn signature_index(key: &VerifyingKey, signature: &[u8]) -> Option<u64> {
    let (params, _) = Xmss::of(key.algorithm())?.split(key.as_bytes())?;
    params.index(signature)
}
