//! A server's data on standard output.

use std::io::{self, IsTerminal};

use kemtls_tunnel::shared::failure::Failure;
use tokio::io::AsyncWriteExt;

/// A pipe or file gets every byte. A terminal gets text only, so that a server cannot send it commands.
pub(crate) struct Output {
    stdout: tokio::io::Stdout,
    /// For a terminal: the start of a character whose end has not come yet.
    unfinished: Option<Vec<u8>>,
}

impl Output {
    pub(crate) fn new() -> Self {
        Self {
            stdout: tokio::io::stdout(),
            unfinished: io::stdout().is_terminal().then(Vec::new),
        }
    }

    pub(crate) async fn write(&mut self, data: &[u8]) -> Result<(), Failure> {
        let text = self.unfinished.as_mut().map(|rest| printable(rest, data));
        let data = text.as_ref().map_or(data, String::as_bytes);
        let written = async {
            self.stdout.write_all(data).await?;
            self.stdout.flush().await
        };
        written
            .await
            .map_err(|error| Failure::about("standard output", error))
    }
}

fn printable(unfinished: &mut Vec<u8>, data: &[u8]) -> String {
    let mut bytes = std::mem::take(unfinished);
    bytes.extend_from_slice(data);
    let tail = bytes
        .utf8_chunks()
        .last()
        .map(|chunk| chunk.invalid().len());
    *unfinished = bytes.split_off(bytes.len() - tail.unwrap_or(0));
    let is_command = |c: char| c.is_control() && !matches!(c, '\n' | '\t');
    let text = String::from_utf8_lossy(&bytes).replace('\r', "");
    text.replace(is_command, "\u{fffd}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_terminal_gets_whole_characters_and_no_commands() {
        let mut unfinished = Vec::new();
        let bytes = "é\x1b[2J\u{9b}\r\n\t✓".bytes();
        let text: String = bytes
            .map(|byte| printable(&mut unfinished, &[byte]))
            .collect();
        assert_eq!(text, "é\u{fffd}[2J\u{fffd}\n\t✓");
    }
}
