//! The file server of `kemtls server --www`.

mod body;
mod reply;
mod site;

use std::convert::Infallible;
use std::error::Error as _;
use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper::{Method, Request, StatusCode};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncRead, AsyncWrite};

pub(crate) use self::body::allow_open_files;
use self::body::{Client, on_disk};
use self::reply::Reply;
use self::site::Found;
pub(crate) use self::site::Site;
use crate::idle;

pub(crate) const ALPN: [&str; 2] = ["h2", "http/1.1"];
const MAX_STREAMS: u32 = 32;
/// For HTTP/1.1. Over HTTP/2, hyper allows 16 KiB.
const MAX_REQUEST_HEAD_LEN: usize = 128 << 10;
/// HTTP/2's initial window. No request that we serve has a body.
const RECEIVE_WINDOW: u32 = 65_535;
/// How long an idle client gets to leave in good order.
const CLOSING_TIME: Duration = Duration::from_secs(1);

impl Site {
    /// An `idle_timeout` of zero is none.
    pub(crate) async fn serve(
        self: &Arc<Self>,
        io: impl AsyncRead + AsyncWrite + Unpin,
        is_http2: bool,
        idle_timeout: Duration,
    ) -> io::Result<()> {
        let (io, client) = (TokioIo::new(io), Arc::new(Client::new()));
        let service = service_fn(|request| {
            client.note_progress();
            let reply = self.clone().respond(request, client.clone());
            // Boxed, so that a stalled download does not keep the room for it.
            Box::pin(reply.map(Ok::<_, Infallible>))
        });
        if is_http2 {
            let connection = http2::Builder::new(TokioExecutor::new())
                .max_concurrent_streams(MAX_STREAMS)
                .initial_connection_window_size(RECEIVE_WINDOW)
                .serve_connection(io, service);
            let close = http2::Connection::graceful_shutdown;
            drive(connection, close, &client, idle_timeout).await
        } else {
            let connection = http1::Builder::new()
                .half_close(true)
                .max_buf_size(MAX_REQUEST_HEAD_LEN)
                // Otherwise hyper copies each chunk, which then seems to have been sent.
                .writev(true)
                .serve_connection(io, service);
            let close = http1::Connection::graceful_shutdown;
            drive(connection, close, &client, idle_timeout).await
        }
    }

    async fn respond(self: Arc<Self>, request: Request<Incoming>, client: Arc<Client>) -> Reply {
        let (request, _) = request.into_parts();
        if request.method != Method::GET && request.method != Method::HEAD {
            return reply::method_not_allowed();
        }
        let uri = request.uri.clone();
        let found = on_disk({
            let client = client.clone();
            move || self.find(uri.path(), &client)
        });
        let reply = match found.await {
            Ok(Found::File(source)) => reply::file(&request, *source, client),
            Ok(Found::Directory) => reply::redirect_to_directory(&request.uri),
            Ok(Found::Nothing) => reply::refusal(StatusCode::NOT_FOUND),
            Err(error) => {
                tracing::warn!("cannot open a file in --www: {error}");
                reply::refusal(StatusCode::INTERNAL_SERVER_ERROR)
            }
        };
        match request.method {
            Method::HEAD => reply.map(|_| body::empty()),
            _ => reply,
        }
    }
}

/// Runs a connection until it ends or is idle. Bytes on the wire are no measure of that, since
/// PINGs, or a request that never ends, would then keep it for ever.
async fn drive<C: Future<Output = hyper::Result<()>>>(
    connection: C,
    close: impl FnOnce(Pin<&mut C>),
    client: &Client,
    idle_timeout: Duration,
) -> io::Result<()> {
    let mut connection = pin!(connection);
    let error = tokio::select! {
        result = &mut connection => match result {
            Ok(()) => return Ok(()),
            Err(error) => error,
        },
        () = client.idle_for(idle_timeout), if !idle_timeout.is_zero() => {
            close(connection.as_mut());
            let _ = tokio::time::timeout(CLOSING_TIME, connection).await;
            return Err(idle::timed_out(idle_timeout));
        }
    };
    match error.source().and_then(|e| e.downcast_ref::<io::Error>()) {
        // HTTP frames its own messages, and browsers leave without close_notify.
        Some(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => Ok(()),
        _ => Err(io::Error::other(explain(&error))),
    }
}

/// hyper's own text leaves out the cause.
pub(crate) fn explain(error: &hyper::Error) -> String {
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    let text = causes.fold(error.to_string(), |text, cause| format!("{text}: {cause}"));
    text.replace(char::is_control, "\u{fffd}")
}
