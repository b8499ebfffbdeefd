#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

#[doc(hidden)]
pub mod shared;
#[cfg(unix)]
#[doc(hidden)]
pub mod tunnel;
