//! `kemtls client`.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::pin::Pin;

use kemtls_core::OfferStatus;
use kemtls_tokio::Stream;
use kemtls_tunnel::shared::failure::Failure;
use kemtls_tunnel::shared::net::HostPort;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::Notify;

use crate::dial::{Call, DialFlags, Tcp};
use crate::input::{CHUNK_LEN, Input};
use crate::output::Output;
use crate::quic::{self, client::Quic};
use crate::session_file::SessionFile;

const MAX_EARLY_DATA: u64 = 16 << 10;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The server
    #[arg(value_name = "HOST:PORT")]
    target: HostPort,
    /// Send this file, of at most 16 KiB, ahead of standard input: as 0-RTT data if there is a
    /// stored key (or with --quic, a session), and again if the server declines it. The request must be safe to repeat.
    #[arg(long, value_name = "FILE")]
    early_data: Option<PathBuf>,
    /// Resume the session in this file if it can be, and save the next one there
    #[arg(long, value_name = "FILE")]
    session: Option<PathBuf>,
    /// Connect by QUIC, and use one stream; the default --alpn is kemtls-echo
    #[arg(long)]
    quic: bool,
    /// Remember the server's transport parameters in this file. QUIC needs them for 0-RTT data to
    /// a stored key.
    #[arg(long, value_name = "FILE", requires = "quic")]
    quic_parameters: Option<PathBuf>,
    #[command(flatten)]
    dial: DialFlags,
}

pub(crate) async fn run(mut args: Args) -> Result<(), Failure> {
    let early_data = args.early_data.as_deref().map(read_early_data);
    let early_data = early_data.transpose()?.unwrap_or_default();
    let session = args.session.as_deref().map(SessionFile::open);
    let session = session.transpose()?.flatten();
    let early_data = &early_data[..];
    if args.quic {
        quic::adapt(&mut args.dial.common)?;
        let parameters = args.quic_parameters.as_deref();
        if !early_data.is_empty() && parameters.is_none() && session.is_none() {
            tracing::warn!(
                "without --quic-parameters or --session, --early-data waits for the handshake"
            );
        }
        let quic = Quic {
            early_data,
            parameters,
        };
        let (attempt, call) = args.dial.start(&args.target, session, &quic).await?;
        return attempt.exchange(&call).await;
    }
    let tcp = Tcp { early_data };
    let (stream, call) = args.dial.start(&args.target, session, &tcp).await?;
    let exchange = Exchange {
        call,
        stream: RefCell::new(stream),
        server_closed: Notify::new(),
    };
    exchange.run(early_data).await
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
        let mut input = Input::new();
        loop {
            let data = input.read(self.closed_by_server()).await?;
            if data.is_empty() {
                let closed =
                    poll_fn(|cx| Pin::new(&mut *self.stream.borrow_mut()).poll_shutdown(cx)).await;
                // A server that has closed cleanly need not wait for our close_notify.
                let server_closed = self.stream.borrow().connection().peer_has_closed();
                return Ok(closed.or_else(|error| server_closed.then_some(()).ok_or(error)));
            }
            if let Err(error) = self.send(data).await {
                return Ok(Err(error));
            }
        }
    }

    async fn closed_by_server(&self) {
        if !self.stream.borrow().connection().peer_has_closed() {
            self.server_closed.notified().await;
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
        let outcome = self.stream.borrow().connection().into();
        self.call.handshake_ended(&outcome, result)?;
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
