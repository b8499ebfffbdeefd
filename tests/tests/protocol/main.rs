//! The libraries together, in memory.

mod authentication;
mod code_points;
mod extensions;
mod key_cache;
mod limits;
mod matrix;
mod misbehaviour;
mod modes;
mod negotiation;
mod pdk;
mod resumption;
mod stock_rustls;
mod stored_formats;
mod streams;
mod traffic;
