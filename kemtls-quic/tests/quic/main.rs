//! Most of these run `quinn-proto` in memory, on a simulated clock and a link of 100 ms.

mod cases;
mod crypto_streams;
mod early_data;
mod formats;
mod misbehaviour;
mod modes;
mod sim;
mod sockets;
mod stock_rustls;
mod tamper;
