//! `kemtls client --quic`: standard input and output on one stream.

use std::future::pending;
use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use kemtls_core::{ClientConfig, OfferStatus};
use kemtls_quic::quinn::{Connection, Endpoint, SendStream, VarInt, WriteError};
use kemtls_quic::{Connector, Handshake, Reply};
use kemtls_tunnel::shared::eyeballs;
use kemtls_tunnel::shared::failure::Failure;
use kemtls_tunnel::shared::net::connect_timed_out;
use kemtls_tunnel::shared::report::Transport;
use tokio::sync::SetOnce;
use tokio::time::{sleep, timeout};

use super::parameters_file::ParametersFile;
use super::{DONE, GIVEN_UP, explain, explain_stream, probe};
use crate::dial::{Call, Carrier};
use crate::input::{CHUNK_LEN, Input};
use crate::outcome::Outcome;
use crate::output::Output;

/// How long the first address has to itself. A server that answers by then is never probed.
const HEAD_START: Duration = Duration::from_millis(150);
/// What may arrive of a server's flight while its start is lost.
const CRYPTO_BUFFER: usize = 256 << 10;

pub(crate) struct Quic<'a> {
    pub(crate) early_data: &'a [u8],
    pub(crate) parameters: Option<&'a Path>,
}

/// A handshake with one address.
pub(crate) struct Attempt {
    endpoint: Endpoint,
    connector: Connector,
    parameters: Option<Arc<ParametersFile>>,
    handshake: Handshake,
    /// Once we may write, and the early data is on its way.
    open: Option<(Connection, SendStream, Reply)>,
}

impl Carrier for Quic<'_> {
    const TRANSPORT: Transport = Transport::Quic;
    type Attempt = Attempt;

    /// Begins with the first address at once, and moves to another if only that answers.
    async fn dial(
        &self,
        call: &Call<'_>,
        config: ClientConfig,
    ) -> io::Result<(Attempt, io::Result<()>)> {
        let limit = call.common.handshake_timeout;
        let addresses = timeout(limit, call.server.resolve()).await;
        let addresses = reachable(addresses.map_err(connect_timed_out)??).await?;
        let mut transport = super::transport();
        transport
            .max_concurrent_bidi_streams(0u8.into())
            .crypto_buffer_size(CRYPTO_BUFFER);
        let transport = Arc::new(transport);
        let connector = (Connector::new(config)?.timeout(limit))
            .early_data(!self.early_data.is_empty())
            .configure(move |config| {
                config.transport_config(transport.clone());
            });
        let restore = |path| ParametersFile::restore(path, &connector, &call.name).map(Arc::new);
        let parameters = self.parameters.and_then(restore);
        let start = |address| -> io::Result<Attempt> {
            let endpoint = Endpoint::client(probe::any_address_for(address))?;
            let handshake = connector.start(&endpoint, address, call.name.clone(), call.options());
            Ok(Attempt {
                handshake: handshake.map_err(explain)?,
                endpoint,
                connector: connector.clone(),
                parameters: parameters.clone(),
                open: None,
            })
        };

        let (first, mut attempt) = (addresses[0], start(addresses[0])?);
        let handshake = attempt.handshake.clone();
        let detour = async move {
            sleep(HEAD_START).await;
            if has_heard(&handshake) {
                return pending().await;
            }
            match eyeballs::race(addresses, probe::answer_from).await {
                Ok(found) if found == first => pending().await,
                _ if has_heard(&handshake) => pending().await,
                found => found,
            }
        };
        let result = tokio::select! {
            biased;
            result = attempt.begin(self.early_data) => result,
            found = detour => {
                attempt.handshake.abort();
                call.offer_session_again();
                attempt = start(found?)?;
                attempt.begin(self.early_data).await
            }
        };
        if result.is_err() {
            attempt.close(GIVEN_UP).await;
        }
        match result {
            Err(error)
                if error.kind() == io::ErrorKind::TimedOut && !has_heard(&attempt.handshake) =>
            {
                let text = "connecting timed out; check that the server has --quic, and that UDP gets through";
                Err(io::Error::new(error.kind(), text))
            }
            result => Ok((attempt, result)),
        }
    }

    fn outcome(attempt: &Attempt) -> Outcome {
        attempt.handshake.status().into()
    }
}

fn has_heard(handshake: &Handshake) -> bool {
    handshake.status().summary().handshake_bytes_received() > 0
}

/// Those that this machine has a route to. There is at least one.
async fn reachable(addresses: Vec<SocketAddr>) -> io::Result<Vec<SocketAddr>> {
    let (mut kept, mut first_error) = (Vec::new(), None);
    for address in addresses {
        match probe::socket_to(address).await {
            Ok(_) => kept.push(address),
            Err(error) => first_error = first_error.or(Some(error)),
        }
    }
    match kept.is_empty() {
        true => Err(first_error.unwrap_or(io::ErrorKind::AddrNotAvailable.into())),
        false => Ok(kept),
    }
}

impl Attempt {
    /// Runs the handshake until we may write, and has `early_data` reach the server once.
    async fn begin(&mut self, early_data: &[u8]) -> io::Result<()> {
        let handshake = &self.handshake;
        let (mut send, mut reply) = handshake.open_early().await.map_err(explain)?;
        let mut written = send.write_all(early_data).await;
        let connection = handshake.unconfirmed().await.map_err(explain)?;
        if handshake.status().summary().early_data() == OfferStatus::Declined {
            (send, reply) = handshake.open_bi().await.map_err(explain)?;
            written = send.write_all(early_data).await;
        }
        written.map_err(|error| explain_stream(&connection, error))?;
        self.open = Some((connection, send, reply));
        Ok(())
    }

    async fn close(&self, code: VarInt) {
        super::close(std::slice::from_ref(&self.endpoint), code, "").await;
    }

    /// Carries standard input and output, until both have ended.
    pub(crate) async fn exchange(mut self, call: &Call<'_>) -> Result<(), Failure> {
        let Some((connection, send, reply)) = self.open.take() else {
            return Err(Failure::about(call.server, "the handshake has failed"));
        };
        #[cfg(unix)]
        {
            let endpoints = [self.endpoint.clone()];
            let farewell = async move { super::close(&endpoints, GIVEN_UP, "interrupted").await };
            kemtls_tunnel::shared::signals::before_dying(farewell)?;
        }
        let server_closed = SetOnce::new();
        let upload = upload(&connection, send, &server_closed);
        let download = async {
            self.download(call, &connection, reply).await?;
            server_closed.set(()).map_err(Failure::new)
        };
        // If the connection fails, the reading side is the one that learns why.
        let result = tokio::try_join!(upload, download);
        let result = result.and_then(|(sent, ())| sent.map_err(|error| call.failure(&error)));
        self.close(if result.is_ok() { DONE } else { GIVEN_UP })
            .await;
        result
    }

    async fn download(
        &self,
        call: &Call<'_>,
        connection: &Connection,
        reply: Reply,
    ) -> Result<(), Failure> {
        let confirmed = reply.confirmed().await.map_err(explain);
        let mut stream = call.handshake_ended(&self.handshake.status().into(), confirmed)?;
        if let Some(file) = &self.parameters {
            file.save(&self.connector, &call.name);
        }
        let (mut output, mut chunk) = (Output::new(), vec![0; CHUNK_LEN]);
        loop {
            let len = stream.read(&mut chunk).await;
            match len.map_err(|error| call.failure(&explain_stream(connection, error)))? {
                Some(len) => output.write(&chunk[..len]).await?,
                None => return Ok(()),
            }
        }
    }
}

/// The inner result is the connection's.
async fn upload(
    connection: &Connection,
    mut stream: SendStream,
    server_closed: &SetOnce<()>,
) -> Result<io::Result<()>, Failure> {
    let mut input = Input::new();
    while let data @ [_, ..] = input.read(server_closed.wait()).await? {
        if let Err(error) = stream.write_all(data).await {
            return Ok(Err(explain_stream(connection, error)));
        }
    }
    // It fails only on a stream that has ended already.
    let _ = stream.finish();
    // Closing the connection would discard what the server has not acknowledged.
    Ok(match stream.stopped().await {
        Err(error) if !super::was_closed_cleanly(connection) => {
            Err(explain_stream(connection, error))
        }
        Ok(Some(code)) if code != DONE => Err(WriteError::Stopped(code).into()),
        _ => Ok(()),
    })
}
