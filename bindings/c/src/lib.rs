//! The C library. `make header` turns the comments here into `include/kemtls.h`.
//!
//! The caller's side of each contract is stated once, at the top of that header. Handles arrive as
//! `Option`s of references, so only strings, buffers and descriptors need `unsafe`.
//!
//! Programs are linked against this for ever: add functions and numbers, and change none.

#![allow(unsafe_code, clippy::missing_safety_doc)]

mod arguments;

// In the header's order.
pub mod status;

pub mod warnings;

pub mod settings;

pub mod config;

pub mod connection;

pub mod facts;

#[cfg(unix)]
pub mod fd;

use std::ffi::c_char;

/// The library's version, such as "0.1.0". The string is static.
#[unsafe(no_mangle)]
pub extern "C" fn kemtls_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
