//! The tunnel, the file server and `kemtls get`, as processes on loopback.

#![cfg(target_os = "linux")]

mod access;
mod addresses;
mod crowds;
mod debugging;
mod environment;
mod files;
mod fleet;
mod identity;
mod limits;
mod logs;
mod modes;
mod outside;
mod relay;
mod reload;
mod restarts;
mod routes;
mod services;
mod settings_file;
mod signals;
mod support;
mod www;
mod www_http2;
