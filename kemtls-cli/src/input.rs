//! Standard input, for as long as a server may want it.

use std::io::{self, IsTerminal};
use std::time::Duration;

use kemtls_tunnel::shared::failure::Failure;
use tokio::io::AsyncReadExt;

pub(crate) const CHUNK_LEN: usize = 64 << 10;
/// How long input may pause, once the server has closed its side, before we close ours.
const PATIENCE: Duration = Duration::from_secs(2);

pub(crate) struct Input {
    stdin: tokio::io::Stdin,
    chunk: Vec<u8>,
}

impl Input {
    pub(crate) fn new() -> Self {
        Self {
            stdin: tokio::io::stdin(),
            chunk: vec![0; CHUNK_LEN],
        }
    }

    /// The next bytes to send, and none at the end.
    pub(crate) async fn read(&mut self, server_closed: impl Future) -> Result<&[u8], Failure> {
        let give_up = async {
            server_closed.await;
            if !io::stdin().is_terminal() {
                tokio::time::sleep(PATIENCE).await;
                tracing::warn!("the server has closed, so any further input is not sent");
            }
        };
        let len = tokio::select! {
            biased;
            len = self.stdin.read(&mut self.chunk) => len.map_err(|error| Failure::about("standard input", error))?,
            () = give_up => 0,
        };
        Ok(&self.chunk[..len])
    }
}
