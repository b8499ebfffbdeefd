//! `kemtls client`.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::time::Duration;

use kemtls_core::OfferStatus;
use kemtls_tokio::Stream;
use kemtls_tunnel::shared::failure::Failure;
use kemtls_tunnel::shared::net::HostPort;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::Notify;

use crate::dial::{Call, DialFlags};
use crate::output::Output;
use crate::session_file::SessionFile;

const MAX_EARLY_DATA: u64 = 16 << 10;
const CHUNK_LEN: usize = 64 << 10;
/// How long input may pause, once the server has closed its side, before we close ours.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The server
    #[arg(value_name = "HOST:PORT")]
    target: HostPort,
    /// Send this file, of at most 16 KiB, ahead of standard input: as 0-RTT data if there is a
    /// stored key, and again if the server declines it. The request must be safe to repeat.
    #[arg(long, value_name = "FILE")]
    early_data: Option<PathBuf>,
    /// Resume the session in this file if it can be, and save the next one there
    #[arg(long, value_name = "FILE")]
    session: Option<PathBuf>,
    #[command(flatten)]
    dial: DialFlags,
}

pub(crate) async fn run(args: Args) -> Result<(), Failure> {
    let early_data = args.early_data.as_deref().map(read_early_data);
    let early_data = early_data.transpose()?.unwrap_or_default();
    let session = args.session.as_deref().map(SessionFile::open);
    let session = session.transpose()?.flatten();
    let (stream, call) = args.dial.start(&args.target, session, &early_data).await?;
    let exchange = Exchange {
        call,
        stream: RefCell::new(stream),
        server_closed: Notify::new(),
    };
    exchange.run(&early_data).await
}

fn read_early_data(path: &Path) -> Result<Vec<u8>, Failure> {
    let mut data = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_EARLY_DATA + 1).read_to_end(&mut data))
        .map_err(|error| Failure::of_file(path, &error))?;
    match data.len() as u64 <= MAX_EARLY_DATA {
        true => Ok(data),
        false => Err(Failure::about(
            path.display(),
            "0-RTT data is limited to 16 KiB; send the rest on standard input",
        )),
    }
}

/// The two directions of one connection, which run in one task and borrow the stream in turn.
struct Exchange<'a> {
    call: Call<'a>,
    stream: RefCell<Stream<TcpStream>>,
    server_closed: Notify,
}

impl Exchange<'_> {
    async fn run(&self, early_data: &[u8]) -> Result<(), Failure> {
        // If the connection fails, the reading side is the one that learns why.
        let (sent, ()) = tokio::try_join!(self.upload(early_data), self.download())?;
        sent.map_err(|error| self.call.failure(&error))
    }

    /// The inner result is the connection's.
    async fn upload(&self, early_data: &[u8]) -> Result<io::Result<()>, Failure> {
        if let Err(error) = self.send_unless_accepted(early_data).await {
            return Ok(Err(error));
        }
        let (mut stdin, mut chunk) = (tokio::io::stdin(), vec![0; CHUNK_LEN]);
        loop {
            let len = tokio::select! {
                biased;
                len = stdin.read(&mut chunk) => len.map_err(|error| Failure::about("standard input", error))?,
                () = self.give_up_on_input() => 0,
            };
            if len == 0 {
                let closed =
                    poll_fn(|cx| Pin::new(&mut *self.stream.borrow_mut()).poll_shutdown(cx)).await;
                // A server that has closed cleanly need not wait for our close_notify.
                let server_closed = self.stream.borrow().connection().peer_has_closed();
                return Ok(closed.or_else(|error| server_closed.then_some(()).ok_or(error)));
            }
            if let Err(error) = self.send(&chunk[..len]).await {
                return Ok(Err(error));
            }
        }
    }

    async fn give_up_on_input(&self) {
        if !self.stream.borrow().connection().peer_has_closed() {
            self.server_closed.notified().await;
        }
        if !io::stdin().is_terminal() {
            tokio::time::sleep(PATIENCE).await;
            tracing::warn!("the server has closed, so any further input is not sent");
        }
    }

    async fn send_unless_accepted(&self, early_data: &[u8]) -> io::Result<()> {
        // An empty write waits until we may write, by when the server has answered.
        poll_fn(|cx| Pin::new(&mut *self.stream.borrow_mut()).poll_write(cx, &[])).await?;
        let status = self.stream.borrow().connection().summary().early_data();
        match status {
            OfferStatus::Accepted => Ok(()),
            _ => self.send(early_data).await,
        }
    }

    async fn send(&self, mut data: &[u8]) -> io::Result<()> {
        while !data.is_empty() {
            let len = poll_fn(|cx| Pin::new(&mut *self.stream.borrow_mut()).poll_write(cx, data));
            data = &data[len.await?..];
        }
        poll_fn(|cx| Pin::new(&mut *self.stream.borrow_mut()).poll_flush(cx)).await
    }

    async fn download(&self) -> Result<(), Failure> {
        let result = poll_fn(|cx| self.stream.borrow_mut().poll_confirmed(cx)).await;
        self.call
            .handshake_ended(self.stream.borrow().connection(), result)?;
        let (mut output, mut chunk) = (Output::new(), vec![0; CHUNK_LEN]);
        loop {
            let mut buffer = ReadBuf::new(&mut chunk);
            poll_fn(|cx| Pin::new(&mut *self.stream.borrow_mut()).poll_read(cx, &mut buffer))
                .await
                .map_err(|error| self.call.failure(&error))?;
            if buffer.filled().is_empty() {
                self.server_closed.notify_one();
                return Ok(());
            }
            output.write(buffer.filled()).await?;
        }
    }
}
