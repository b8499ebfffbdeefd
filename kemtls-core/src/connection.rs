//! One connection, as its user sees it.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::fmt;

use kem_certs::pki_types::ServerName;

use crate::context::Endpoint;
use crate::machine::Machine;
use crate::platform::clock::Time;
use crate::random::Randomness;
use crate::record::{Incoming, Records};
use crate::summary::Fact;
use crate::transport::Transport;
use crate::{
    Alert, ClientConfig, Error, KeyStage, Misuse, Observer, PeerIdentity, Side, Summary, client,
};

/// [`Connection::write`] takes no more data while this much waits to be sent.
const OUTPUT_LIMIT: usize = 64 << 10;

/// What belongs to one connection rather than to its configuration.
#[derive(Default)]
#[must_use]
pub struct ConnectionOptions {
    pub(crate) observer: Option<Box<dyn Observer>>,
    pub(crate) early_data: Vec<u8>,
    #[cfg(not(target_os = "none"))]
    pub(crate) on_peer_chain: Option<crate::report::ChainHook>,
}

impl ConnectionOptions {
    /// No observer and no 0-RTT data.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reports the connection's events to `observer`.
    pub fn observer(mut self, observer: impl Observer + 'static) -> Self {
        self.observer = Some(Box::new(observer));
        self
    }

    /// Shows `hook` the peer's chain as it was sent, before it is judged, so that a refused one can
    /// be logged. Anyone may have written it. A handshake without such a chain never calls `hook`.
    #[cfg(not(target_os = "none"))]
    pub fn on_peer_chain(
        mut self,
        hook: impl FnOnce(&[kem_certs::pki_types::CertificateDer<'_>]) + Send + Sync + 'static,
    ) -> Self {
        self.on_peer_chain = Some(Box::new(hook));
        self
    }

    /// Has a client send `data` in its first flight, if it has a stored key for the server.
    ///
    /// 0-RTT data has no forward secrecy and can be replayed, so it must be safe to repeat.
    /// [`Summary::early_data`] tells whether it was accepted. Servers ignore this option.
    pub fn early_data(mut self, data: impl Into<Vec<u8>>) -> Self {
        self.early_data = data.into();
        self
    }
}

impl fmt::Debug for ConnectionOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ConnectionOptions").finish_non_exhaustive()
    }
}

/// One end of a KEMTLS or TLS 1.3 connection. It does no I/O.
///
/// | | From the peer | To the peer |
/// |---|---|---|
/// | TLS records | [`receive`](Self::receive) | [`output`](Self::output) |
/// | application data | [`read`](Self::read) | [`write`](Self::write) |
///
/// After any call there may be output to send. That includes a call that failed: the output then
/// ends with the alert that tells the peer why.
pub struct Connection {
    pub(crate) machine: Machine,
    pub(crate) records: Records,
    incoming: Incoming,
    error: Option<Error>,
}

impl Connection {
    /// Starts a client. Its first flight is in [`output`](Self::output).
    #[cfg(not(target_os = "none"))]
    pub fn client(
        config: &ClientConfig,
        server_name: ServerName<'static>,
        options: ConnectionOptions,
        now: Time,
    ) -> Result<Self, Error> {
        Self::client_drawing(Randomness::default(), config, server_name, options, now)
    }

    /// Starts a client that draws its secrets from `entropy`, which must be a cryptographic
    /// generator. Its first flight is in [`output`](Self::output).
    ///
    /// Only certificates and 0-RTT data need the time. With a pin alone, any will do.
    #[cfg(target_os = "none")]
    pub fn client_with_entropy(
        config: &ClientConfig,
        server_name: ServerName<'static>,
        options: ConnectionOptions,
        entropy: impl kem_suite::Entropy + Send + Sync + 'static,
        now: Time,
    ) -> Result<Self, Error> {
        let source = crate::platform::entropy::Source(Box::new(entropy));
        Self::client_drawing(
            Randomness::System(source),
            config,
            server_name,
            options,
            now,
        )
    }

    pub(crate) fn client_drawing(
        randomness: Randomness,
        config: &ClientConfig,
        server_name: ServerName<'static>,
        options: ConnectionOptions,
        now: Time,
    ) -> Result<Self, Error> {
        let settings = &config.0.settings;
        let mut endpoint = Endpoint::new(Side::Client, settings, options.observer, randomness);
        endpoint.now = now;
        #[cfg(not(target_os = "none"))]
        {
            endpoint.report.on_peer_chain = options.on_peer_chain;
        }
        let mut records = Records::new(&settings.limits);
        let machine = Machine::client(
            config,
            server_name,
            &options.early_data,
            endpoint,
            &mut records,
        )?;
        let mut connection = Self::new(machine, records);
        connection.run(|_| Ok(()))?;
        Ok(connection)
    }

    /// Starts a server, which waits for a `ClientHello`.
    #[cfg(not(target_os = "none"))]
    pub fn server(config: &crate::ServerConfig, options: ConnectionOptions) -> Self {
        let (settings, randomness) = (&config.0.settings, Randomness::default());
        let mut endpoint = Endpoint::new(Side::Server, settings, options.observer, randomness);
        endpoint.report.on_peer_chain = options.on_peer_chain;
        Self::new(
            Machine::server(config, endpoint),
            Records::new(&settings.limits),
        )
    }

    fn new(machine: Machine, records: Records) -> Self {
        Self {
            machine,
            records,
            incoming: Incoming::default(),
            error: None,
        }
    }

    /// Takes bytes from the peer, cut anywhere. `now` is for certificates, tickets and 0-RTT.
    ///
    /// The application data in them is held until it is [read](Self::read), so a caller bounds
    /// memory by reading before it receives more. Bytes after `close_notify` are ignored.
    pub fn receive(&mut self, mut bytes: &[u8], now: Time) -> Result<(), Error> {
        self.machine.endpoint.now = now;
        self.run(|connection| {
            let Self {
                machine,
                records,
                incoming,
                ..
            } = connection;
            #[cfg(not(target_os = "none"))]
            machine.wake()?;
            while !records.peer_closed
                && let Some(record) =
                    incoming.next_record(&mut bytes, records.longest(&machine.endpoint.limits))?
            {
                let data_len = records.receive(record, machine)?;
                incoming.keep(data_len);
            }
            incoming.release_if_empty();
            #[cfg(not(target_os = "none"))]
            if machine.confirmed.is_none() {
                machine.rest(incoming.shrink());
            }
            Ok(())
        })
    }

    /// Reports that the peer's stream has ended. That is an error unless `close_notify` came first.
    pub fn receive_end(&mut self) -> Result<(), Error> {
        self.run(|connection| match connection {
            _ if connection.records.peer_closed => Ok(()),
            _ if connection.is_confirmed() => Err(Error::Truncated),
            _ => Err(Error::ClosedDuringHandshake),
        })
    }

    /// The bytes that wait to be sent to the peer. A whole flight is here at once.
    pub fn output(&self) -> &[u8] {
        self.records.outgoing.pending()
    }

    /// Drops the first `len` bytes of [`output`](Self::output), once they are sent.
    pub fn consume_output(&mut self, len: usize) {
        self.records.outgoing.consume(len);
        if let Some(attempt) = self.machine.attempt.as_mut().filter(|_| len > 0) {
            attempt.hello_was_sent();
        }
    }

    /// Application data from the peer that has not been read. There is none before the connection
    /// [is confirmed](Self::is_confirmed). What came before a failure stays readable.
    pub fn data(&self) -> &[u8] {
        self.incoming.unread()
    }

    /// Drops the first `len` bytes of [`data`](Self::data).
    pub fn consume_data(&mut self, len: usize) {
        self.incoming.consume(len);
    }

    /// Moves the start of [`data`](Self::data) into `buffer`, and returns its length.
    pub fn read(&mut self, buffer: &mut [u8]) -> usize {
        let len = buffer.len().min(self.data().len());
        buffer[..len].copy_from_slice(&self.data()[..len]);
        self.consume_data(len);
        len
    }

    /// Encrypts the start of `data` into the output, and returns its length.
    ///
    /// That is 0 while about 64 KiB of output wait to be sent. It is an error unless the connection
    /// [can write](Self::can_write).
    pub fn write(&mut self, data: &[u8]) -> Result<usize, Error> {
        self.check_writable()?;
        let room = OUTPUT_LIMIT.saturating_sub(self.output().len());
        let len = data.len().min(room);
        if len > 0 {
            self.run(|this| {
                this.records
                    .send_data(&data[..len], &mut this.machine.endpoint)
            })?;
        }
        Ok(len)
    }

    /// Takes the 0-RTT data that a server has accepted so far.
    ///
    /// Its sender is unknown, whatever certificate came with it, and it may be a replay. It never
    /// appears in [`data`](Self::data).
    pub fn take_early_data(&mut self) -> Vec<u8> {
        core::mem::take(&mut self.records.early_data)
    }

    /// Whether accepted 0-RTT data waits to be [taken](Self::take_early_data).
    pub fn has_early_data(&self) -> bool {
        !self.records.early_data.is_empty()
    }

    /// Whether a server has accepted 0-RTT data, and has not seen its end.
    pub fn expects_early_data(&self) -> bool {
        let cipher = self.records.opener.cipher();
        cipher.is_some_and(|cipher| cipher.stage() == KeyStage::EarlyData)
    }

    /// Sends `close_notify`. The peer may go on sending.
    ///
    /// Before the connection [can write](Self::can_write), this gives up the handshake.
    pub fn close(&mut self) {
        let closed = self.run(|this| {
            this.records
                .close_with(Alert::CLOSE_NOTIFY, &mut this.machine.endpoint)?;
            if !this.machine.may_write() {
                return Err(Misuse::Closed.into());
            }
            Ok(())
        });
        // A failure stays in `self.error`.
        drop(closed);
    }

    /// Ends the connection with the alert `access_denied`, for a peer that is not allowed in.
    pub fn deny(&mut self) {
        drop(self.run(|_| Err(Error::AccessDenied)));
    }

    /// Moves to a new key for sending, and asks the peer to do the same, unless it has yet to
    /// answer the last such request.
    ///
    /// Keys are also updated without this call, before the AEAD's limit is reached.
    pub fn update_keys(&mut self) -> Result<(), Error> {
        self.check_writable()?;
        self.run(|this| {
            this.records
                .update_write_key(true, &mut this.machine.endpoint)
        })
    }

    /// Whether [`write`](Self::write) takes data.
    ///
    /// This can be true before the connection [is confirmed](Self::is_confirmed). A KEMTLS client
    /// then knows that only the holder of the server's key can read what it writes, but not that
    /// the holder is there. So one whose stored key was declined waits until it is confirmed.
    /// A server knows nothing of an anonymous client at any time.
    pub fn can_write(&self) -> bool {
        self.check_writable().is_ok()
    }

    /// Whether the peer's `Finished` has been verified.
    pub fn is_confirmed(&self) -> bool {
        self.machine.confirmed.is_some()
    }

    /// Whether the peer has sent `close_notify`.
    pub fn peer_has_closed(&self) -> bool {
        self.records.peer_closed
    }

    /// Who the peer is. It is `None` until the connection is confirmed, and for anonymous clients.
    pub fn peer(&self) -> Option<&PeerIdentity> {
        self.machine.confirmed.as_ref()?.peer.as_ref()
    }

    /// Fills `out` with keying material that only the two ends share (RFC 9846 section 7.5).
    pub fn export(&self, label: &[u8], context: &[u8], out: &mut [u8]) -> Result<(), Error> {
        let confirmed = self.machine.confirmed.as_ref();
        match confirmed.and_then(|confirmed| confirmed.exporter.as_ref()) {
            Some(exporter) => exporter.export(label, context, out),
            None => Err(self.error.clone().unwrap_or(Misuse::NotConfirmed.into())),
        }
    }

    /// What the handshake has settled so far.
    pub fn summary(&self) -> &Summary {
        &self.machine.endpoint.report.summary
    }

    /// Which end this is.
    pub fn side(&self) -> Side {
        self.machine.endpoint.side
    }

    /// Why the connection has failed, if it has.
    pub fn error(&self) -> Option<&Error> {
        self.error.as_ref()
    }

    /// For a client whose handshake has failed or timed out: whether the cause may be the hint,
    /// learned key or session that it offered.
    ///
    /// Once this connection has failed or is dropped, the next one to that server under the same
    /// [`ClientConfig`] goes without them, and a learned key is forgotten. A pin is never left out.
    pub fn is_worth_retrying(&self) -> bool {
        let attempt = self.machine.attempt.as_deref();
        attempt.is_some_and(client::Attempt::is_worth_retrying)
    }

    fn check_writable(&self) -> Result<(), Error> {
        match &self.error {
            Some(error) => Err(error.clone()),
            None if self.records.is_closed() => Err(Misuse::Closed.into()),
            None if !self.machine.may_write() => Err(Misuse::NotWritable.into()),
            None => Ok(()),
        }
    }

    /// Runs a step and seals what it sent. A failure sends its alert, and is final.
    fn run(&mut self, step: impl FnOnce(&mut Self) -> Result<(), Error>) -> Result<(), Error> {
        if let Some(error) = &self.error {
            return Err(error.clone());
        }
        let result = step(self).and_then(|()| self.records.outgoing.seal_flight());
        if let Err(error) = &result {
            if let Some(alert) = error.alert_to_send() {
                // The first failure is the one to report.
                drop(self.records.close_with(alert, &mut self.machine.endpoint));
            }
            self.machine.abandon(error);
            self.records.abandon();
            self.incoming.keep(0);
            self.incoming.shrink();
            self.error = Some(error.clone());
        }
        let sent = Fact::BytesSent(self.records.outgoing.handshake_bytes);
        self.machine.endpoint.report.summary.record(sent);
        result
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection")
            .field("side", &self.side())
            .field("summary", self.summary())
            .field("confirmed", &self.is_confirmed())
            .field("error", &self.error)
            .finish_non_exhaustive()
    }
}
