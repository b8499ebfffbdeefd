//! What the tests share: a PKI in memory, two peers in memory, and the commands in a scratch folder.

#![forbid(unsafe_code)]

pub mod pair;
pub mod pki;
pub mod process;
pub mod wiretap;

/// Compiles the Rust examples of the manual.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/library.md")]
#[doc = include_str!("../../docs/quic.md")]
struct Manual;
