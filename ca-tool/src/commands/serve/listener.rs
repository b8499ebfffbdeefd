//! Connections, from the socket up to HTTP.

use std::convert::Infallible;
use std::io::ErrorKind;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use kemtls_tokio::Acceptor;
use tokio::io::{self, AsyncReadExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};

use super::Service;
use super::admission::{CONNECTION_TIME, MAX_BODY_LEN, MAX_HEAD_LEN, Open, STEP_TIME};
use super::routes::{self, Peer};
use crate::console::note;
use crate::runtime::Stop;

const DRAIN_TIME: Duration = Duration::from_secs(5);
const LINGER_TIME: Duration = Duration::from_secs(1);
const ACCEPT_PAUSE: Duration = Duration::from_millis(250);

pub(super) async fn run(listener: TcpListener, service: Arc<Service>, mut stop: Stop) {
    let mut open = Open::default();
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            () = stop.wait() => break,
        };
        match accepted {
            Ok((socket, address)) => {
                if open.make_room(&service, address) {
                    let is_known = Arc::new(AtomicBool::new(false));
                    let served = serve(service.clone(), socket, address, is_known.clone());
                    let task = tokio::spawn(async {
                        let _ = timeout(CONNECTION_TIME, served).await;
                    });
                    open.add(address, is_known, task);
                }
                // A dropped connection frees its descriptor only once its task has run.
                tokio::task::yield_now().await;
            }
            Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
            Err(error) => {
                note!("error: cannot accept a connection: {error}");
                sleep(ACCEPT_PAUSE).await;
            }
        }
    }
    drop(listener);
    let _ = timeout(DRAIN_TIME, open.drain()).await;
}

async fn serve(
    service: Arc<Service>,
    socket: TcpStream,
    address: SocketAddr,
    is_known: Arc<AtomicBool>,
) {
    let _ = socket.set_nodelay(true);
    let acceptor = Acceptor::new(service.published().tls.clone()).timeout(STEP_TIME);
    let mut stream = match acceptor.accept(socket).await {
        Ok(stream) => stream,
        // Any other kind is a probe, or a client that has left.
        Err(error) if error.kind() == ErrorKind::InvalidData => {
            return note!("refused {address}: {error}");
        }
        Err(_) => return,
    };
    let client = stream.connection().peer();
    let peer = Arc::new(Peer {
        address,
        leaf: client.and_then(|client| client.chain().first().cloned()),
        is_known,
    });
    let answer = service_fn(move |request| {
        let (service, peer) = (service.clone(), peer.clone());
        async move { Ok::<_, Infallible>(routes::answer(&service, &peer, request).await) }
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(STEP_TIME)
        .max_buf_size(MAX_HEAD_LEN)
        .serve_connection(TokioIo::new(&mut stream), answer);
    let _ = connection.await;
    // Closing with some of a refused request unread would reset the connection, and lose the answer.
    let mut rest = stream.get_mut().take(4 * MAX_BODY_LEN as u64);
    let _ = timeout(LINGER_TIME, io::copy(&mut rest, &mut io::sink())).await;
}
