//! The tunnel, the file server and `kemtls get`, as processes on loopback.

#![cfg(target_os = "linux")]

mod access;
mod addresses;
mod crowds;
mod environment;
mod files;
mod fleet;
mod limits;
mod logs;
mod modes;
mod outside;
mod relay;
mod reload;
mod signals;
mod support;
mod www;
mod www_http2;
