//! What a peer can make a connection spend: memory, and work.
//!
//! It is a binary of its own because it replaces the allocator.

mod flood;
mod memory;
mod stalls;
mod work;
