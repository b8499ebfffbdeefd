//! All that the crate takes from the system that it runs on. The rest needs only `core` and `alloc`.
//!
//! | Module | Gives |
//! |---|---|
//! | `clock` | the type in which callers tell the time |
//! | `crypto` | SHA-2 and the AEADs |
//! | `entropy` | random bytes, and ephemeral keys |
//! | `sync` | a lock |

#[cfg(not(target_os = "none"))]
mod hosted;

#[cfg(not(target_os = "none"))]
pub(crate) use hosted::{clock, crypto, entropy, sync};
