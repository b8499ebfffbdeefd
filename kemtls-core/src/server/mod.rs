//! The server's handshake.
//!
//! `hello` reads `ClientHello` and picks the mode: `pdk`, then resumption (in `signed`), then a
//! full handshake by `kem` or `signed`.

mod config;
mod hello;
mod kem;
mod negotiate;
mod pdk;
mod signed;
mod ticket;
mod ticket_keys;

use alloc::boxed::Box;

pub use config::{PdkKeys, ReplayGuard, ServerConfig, ServerConfigBuilder};
pub(crate) use hello::start;
pub(crate) use ticket::AUTHENTICATION_LIFETIME_MILLIS;
pub use ticket_keys::TicketKeys;

use self::ticket::Origin;
use crate::channel::Channel;
use crate::identity::ClaimedIdentity;
use crate::msgs::{CertificateRequest, EncryptedExtensions, Message};
use crate::schedule::{
    ExporterSecret, FinishedKey, FinishedMatched, MainSecret, TrafficSecret, Transcript,
};
use crate::state::{Confirmed, Next, State, Transition};
use crate::{Error, MessageKind, Side, auth};
use kem_suite::KeyAlgorithm;

/// What every state after `ClientHello` holds.
struct Handshake {
    config: ServerConfig,
    transcript: Transcript,
    wants_tickets: bool,
}

impl Handshake {
    /// Adds the ALPN protocol to a mode's own extensions.
    fn send_extensions(&mut self, extensions: EncryptedExtensions<'_>, channel: &mut Channel) {
        let alpn = channel.summary.alpn.clone();
        let extensions = EncryptedExtensions {
            alpn: alpn.as_deref(),
            ..extensions
        };
        channel.send(&extensions, &mut self.transcript);
    }

    /// Asks for a certificate of our own kind, if we ask at all.
    fn request_certificate(&mut self, by_kem: bool, channel: &mut Channel) -> bool {
        let config = &self.config.0;
        let request = CertificateRequest {
            schemes: match by_kem {
                true => &config.kem_schemes,
                false => &config.signature_schemes,
            },
            certificate_schemes: &config.settings.certificate_schemes,
        };
        if config.client_auth.is_some() {
            channel.send(&request, &mut self.transcript);
        }
        config.client_auth.is_some()
    }

    fn read_certificate(
        &mut self,
        message: Message<'_>,
        by_kem: bool,
        channel: &mut Channel,
    ) -> Result<Option<ClaimedIdentity>, Error> {
        let chain = auth::read_certificate(message, &mut self.transcript, channel)?;
        self.config.0.check_client(&chain, by_kem, channel)
    }

    /// Sends our `Finished` in a mode where it comes before the client's.
    fn finish_first(
        &mut self,
        key: FinishedKey,
        main: MainSecret,
        channel: &mut Channel,
    ) -> Result<FinalSecrets, Error> {
        auth::send_finished(key, &mut self.transcript, channel);
        let hash = self.transcript.hash();
        channel.set_write_key(main.traffic(Side::Server, &hash))?;
        Ok(FinalSecrets {
            client_traffic: main.traffic(Side::Client, &hash),
            exporter: main.exporter(&hash),
            main,
        })
    }

    /// Ends the handshake. The transcript holds both `Finished` messages.
    fn confirm(
        self,
        evidence: FinishedMatched,
        origin: Origin,
        (main, exporter): (MainSecret, ExporterSecret),
        channel: &mut Channel,
    ) -> Transition {
        channel.summary.client_algorithm = origin.client.as_ref().map(|client| client.algorithm());
        let confirmed = Confirmed::new(evidence, origin.client.clone(), exporter, channel);
        if let Some(keys) = &self.config.0.ticket_keys
            && self.wants_tickets
            && !channel.closed
        {
            let secret = main.into_resumption(&self.transcript.hash());
            ticket::issue(keys, &origin, &secret, channel)?;
        }
        Ok(Next::Done(confirmed))
    }
}

/// What the server's `Finished` fixes, when that comes first.
struct FinalSecrets {
    main: MainSecret,
    client_traffic: TrafficSecret,
    exporter: ExporterSecret,
}

/// The origin of tickets from a handshake that itself authenticates the two sides.
fn fresh_origin(
    server_algorithm: KeyAlgorithm,
    client: Option<ClaimedIdentity>,
    channel: &Channel,
) -> Origin {
    Origin {
        server_algorithm,
        client: client.map(ClaimedIdentity::into_identity),
        authenticated_at_millis: channel.unix_millis(),
    }
}

/// The last state of every mode in which the client's `Finished` comes last.
struct AwaitLastFinished {
    handshake: Handshake,
    key: FinishedKey,
    secrets: FinalSecrets,
    /// Its client is no more than a claim until this `Finished` is verified.
    origin: Origin,
}

impl State for AwaitLastFinished {
    fn expects(&self) -> &'static [MessageKind] {
        &[MessageKind::Finished]
    }

    fn handle(self: Box<Self>, message: Message<'_>, channel: &mut Channel) -> Transition {
        let (mut handshake, secrets) = (self.handshake, self.secrets);
        let (matched, aligned) = auth::read_finished(message, self.key, &mut handshake.transcript)?;
        channel.set_read_key(secrets.client_traffic, aligned)?;
        handshake.confirm(
            matched,
            self.origin,
            (secrets.main, secrets.exporter),
            channel,
        )
    }
}
