//! The platform where there is no operating system: plain Rust, and what the caller gives.

pub(crate) mod clock;
pub(crate) mod crypto;
pub(crate) mod entropy;
pub(crate) mod sync;
