//! The libraries together, in memory.

mod acknowledgements;
mod authentication;
mod choosing;
mod code_points;
mod editing;
mod extensions;
mod key_cache;
mod limits;
mod matrix;
mod misbehaviour;
mod modes;
mod negotiation;
mod pdk;
mod records;
mod resumption;
mod sessions;
mod setbacks;
mod settings;
mod stock_rustls;
mod stored_formats;
mod streams;
mod syntax;
mod tickets;
mod traffic;
mod trust;
mod versions;
