//! What the two clients share. All that is particular to the board is in [`board`].

#![no_std]

extern crate alloc;

pub mod board;

use alloc::string::{String, ToString};
use alloc::vec;
use core::fmt::Display;
use core::panic::PanicInfo;

use kem_certs::pki_types::ServerName;
use kem_certs::{Credential, PrivateKey};
use kem_suite::{AuthKem, Group, SignatureAlgorithm};
use kemtls_core::{ClientConfig, ClientConfigBuilder, Connection, ConnectionOptions, Goal, Limits};
use semihosting::{eprintln, println, process};

use crate::board::{Link, Slot};

pub type Result<T> = core::result::Result<T, Failure>;

/// An error's text. A `Box<dyn Error>` would also link every error's `Debug`.
pub struct Failure(String);

impl<E: Display> From<E> for Failure {
    fn from(error: E) -> Self {
        Self(error.to_string())
    }
}

#[panic_handler]
fn panic(info: &PanicInfo) -> ! {
    if cfg!(feature = "panic-messages") {
        eprintln!("{info}");
    }
    eprintln!("error: the firmware panicked");
    process::exit(101)
}

/// The algorithms, and room for a leaf of that size with its names.
#[cfg(not(feature = "level3"))]
pub mod level {
    use super::*;

    pub const GROUP: Group = Group::MLKEM512;
    pub const KEM: AuthKem = AuthKem::ML_KEM_512;
    pub const SIGNATURE: SignatureAlgorithm = SignatureAlgorithm::ML_DSA_44;
    pub const CHAIN_BYTES: u32 = 4 << 10;
}

/// The algorithms, and room for a leaf and an intermediate of that size.
#[cfg(feature = "level3")]
pub mod level {
    use super::*;

    pub const GROUP: Group = Group::X25519MLKEM768;
    pub const KEM: AuthKem = AuthKem::ML_KEM_768;
    pub const SIGNATURE: SignatureAlgorithm = SignatureAlgorithm::ML_DSA_65;
    pub const CHAIN_BYTES: u32 = 11 << 10;
}

const SERVER_NAME: &str = "localhost";
const GREETING: &[u8] = b"hello from a Cortex-M4\n";

/// Adds a pin or a root to the settings.
pub type Trust = fn(ClientConfigBuilder) -> Result<ClientConfigBuilder>;

/// Echoes a greeting, and ends the emulator with the outcome.
pub fn run(trust: Trust) -> ! {
    let mut link = board::start();
    let echoed = configure(trust).and_then(|config| echo(&config, &mut link));
    if let Err(Failure(error)) = &echoed {
        eprintln!("error: {error}");
    }
    let (heap, stack) = (board::peak_heap(), board::peak_stack());
    println!(r#"{{"heap_bytes": {heap}, "stack_bytes": {stack}}}"#);
    process::exit(echoed.is_err().into())
}

// Inlined, the locals of this and the next function would stay on the stack throughout the handshake.
#[inline(never)]
fn configure(trust: Trust) -> Result<ClientConfig> {
    let mut builder = trust(ClientConfig::builder())?;
    if let Some((leaf, key)) = Slot::Certificate.read().zip(Slot::Key.read()) {
        builder = builder.credential(Credential::new(vec![leaf.into()], PrivateKey::parse(key)?)?);
    }
    // These bound the heap: anything longer is refused from its header.
    let limits = Limits::default()
        .record_size(512)
        .certificate_message(level::CHAIN_BYTES)
        .other_message(1280);
    // This bounds the stack: webpki takes 1.5 KiB for each intermediate, before it checks a signature.
    let limits = limits.chain_length(2);
    Ok(builder.limits(limits).build()?)
}

#[inline(never)]
fn connect(config: &ClientConfig) -> Result<Connection> {
    let name = ServerName::DnsName(SERVER_NAME.try_into()?);
    let (options, now) = (ConnectionOptions::new(), board::now());
    Ok(Connection::client_with_entropy(
        config,
        name,
        options,
        board::Generator,
        now,
    )?)
}

fn echo(config: &ClientConfig, link: &mut Link) -> Result<()> {
    let mut connection = connect(config)?;
    wait_for(Goal::Writable, &mut connection, link)?;
    connection.write(GREETING)?;

    let mut due = GREETING;
    while !due.is_empty() {
        wait_for(Goal::Data, &mut connection, link)?;
        let data = connection.data();
        due = (due.strip_prefix(data).filter(|_| !data.is_empty()))
            .ok_or("the server did not echo the greeting")?;
        connection.consume_data(data.len());
    }
    connection.close();
    send(&mut connection, link);

    let summary = connection.summary();
    if let Some((mode, group)) = summary.mode().zip(summary.group()) {
        let (confirmed, mutual) = (
            connection.is_confirmed(),
            summary.client_algorithm().is_some(),
        );
        println!(
            r#"{{"mode": "{mode}", "group": "{group}", "confirmed": {confirmed}, "mutual": {mutual}}}"#
        );
    }
    Ok(())
}

/// The whole of the I/O: send what waits, and receive until the goal is reached.
fn wait_for(goal: Goal, connection: &mut Connection, link: &mut Link) -> Result<()> {
    let mut buffer = [0; 64];
    loop {
        // After a failure, this sends the alert.
        send(connection, link);
        if connection.has_reached(goal)? {
            return Ok(());
        }
        let bytes = link.read(&mut buffer).ok_or("the server is silent")?;
        // A failure stays in the connection, and `has_reached` reports it.
        drop(connection.receive(bytes, board::now()));
    }
}

fn send(connection: &mut Connection, link: &mut Link) {
    link.write(connection.output());
    connection.consume_output(usize::MAX);
}
