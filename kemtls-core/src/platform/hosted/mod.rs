//! The platform where there is an operating system: `std`, and aws-lc.

pub(crate) mod clock;
#[cfg(not(kemtls_bare_metal))]
pub(crate) mod crypto;
pub(crate) mod entropy;
mod io;
pub(crate) mod sync;
