//! The crate through its public interface.

mod auth;
mod composite;
mod groups;
mod pool;
#[cfg(feature = "rustls-0_23")]
mod provider;
mod register;
mod signatures;
mod support;
mod table;
mod vectors;
