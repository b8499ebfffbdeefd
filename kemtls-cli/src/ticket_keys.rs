//! `kemtls ticket-keys`.

use std::path::PathBuf;

use kemtls_tunnel::shared::failure::Failure;
use kemtls_tunnel::shared::ticket_file::{self, Change};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Write a file of new keys, which only its owner can read
    #[command(after_help = "Example:\n  kemtls ticket-keys create tickets.key")]
    Create {
        /// The file
        file: PathBuf,
        /// Replace the keys in an existing file, which voids every ticket
        #[arg(long)]
        force: bool,
    },
    /// Start sealing with the next key, add a new one, and drop those whose tickets have expired
    #[command(after_help = "Example:\n  kemtls ticket-keys rotate tickets.key")]
    Rotate {
        /// The file
        file: PathBuf,
    },
}

pub(crate) fn run(command: Command) -> Result<(), Failure> {
    match command {
        Command::Create { file, force } => ticket_file::write(&file, Change::Create { force }),
        Command::Rotate { file } => ticket_file::write(&file, Change::Rotate),
    }
}
