//! Sends one line to `kemtls server`, and prints the echo.
//!
//! ```sh
//! cargo run -p kemtls-blocking --example blocking_client -- localhost 4433 ca/root.pem
//! ```

use std::io::{self, Write};
use std::net::TcpStream;
use std::time::Duration;

use kem_certs::{Verifier, files};
use kemtls_core::ClientConfig;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [host, port, roots] = &args[..] else {
        return Err("usage: blocking_client HOST PORT ROOTS".into());
    };
    let servers = Verifier::builder().roots(files::certificates(roots)?);
    let config = ClientConfig::builder().verifier(servers.build()?).build()?;

    let socket = TcpStream::connect((host.as_str(), port.parse()?))?;
    let (name, timeout) = (host.clone().try_into()?, Duration::from_secs(10));
    let mut stream = kemtls_blocking::connect(&config, name, socket, timeout)?;
    stream.write_all(b"hello\n")?;
    stream.close()?;
    io::copy(&mut stream, &mut io::stdout())?;
    Ok(())
}
