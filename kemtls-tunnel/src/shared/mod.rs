//! What the tunnel shares with the other subcommands of `kemtls`. It is not part of the API.

pub mod capacity;
pub mod clock;
pub mod console;
pub mod eyeballs;
pub mod failure;
pub mod gate;
mod key_log;
pub mod leaf;
mod line_file;
pub mod listen;
pub mod net;
pub mod proxy;
pub mod reload;
pub mod report;
pub mod runtime;
pub mod settings;
#[cfg(unix)]
pub mod signals;
pub mod spool;
pub mod ticket_file;
mod trace;
