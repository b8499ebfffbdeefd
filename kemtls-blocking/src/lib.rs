//! KEMTLS and TLS 1.3 as a blocking `Read + Write` stream, with no async runtime.
//!
//! [`connect`] and [`accept`] run a handshake over TCP within a deadline. [`Stream::new`] takes any
//! other transport. The protocol is a draft, and this code is unaudited.
//!
//! ```
//! use std::io::{Read, Write};
//! use std::net::{TcpListener, TcpStream};
//! use std::time::Duration;
//!
//! use kem_certs::{Authority, CaParams, Credential, LeafParams, PrivateKey, Purpose, Verifier};
//! use kemtls_core::{ClientConfig, ServerConfig};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let ca = Authority::root("ML-DSA-65".parse()?, &CaParams::new("Example CA"))?;
//! # let key = PrivateKey::generate("ML-KEM-768".parse()?)?;
//! # let names = ["localhost".parse()?];
//! # let leaf = ca.issue(key.public_key(), &LeafParams::new(Purpose::Server, names))?;
//! # let roots = Verifier::builder().roots([ca.certificate().clone()]).build()?;
//! # let credential = Credential::new(vec![leaf], key)?;
//! const TIMEOUT: Duration = Duration::from_secs(10);
//! let listener = TcpListener::bind("127.0.0.1:0")?;
//! let socket = TcpStream::connect(listener.local_addr()?)?;
//!
//! let config = ServerConfig::builder().credential(credential).build()?;
//! let server = std::thread::spawn(move || {
//!     let mut stream = kemtls_blocking::accept(&config, listener.accept()?.0, TIMEOUT)?;
//!     stream.write_all(b"hello")?;
//!     stream.close()
//! });
//!
//! let config = ClientConfig::builder().verifier(roots).build()?;
//! let mut stream = kemtls_blocking::connect(&config, "localhost".try_into()?, socket, TIMEOUT)?;
//! let mut greeting = String::new();
//! stream.read_to_string(&mut greeting)?;
//! assert_eq!(greeting, "hello");
//! # Ok(server.join().unwrap()?)
//! # }
//! ```

#![forbid(unsafe_code)]

mod stream;
mod tcp;

pub use kemtls_core;
pub use stream::Stream;
pub use tcp::{accept, connect};
