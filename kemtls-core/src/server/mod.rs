//! The server's handshake.
//!
//! `hello` reads `ClientHello` and picks the mode: `pdk`, then resumption (in `signed`), then a
//! full handshake by `kem` or `signed`.

mod config;
mod hello;
mod kem;
mod mismatch;
mod negotiate;
mod pdk;
mod shared_chains;
mod signed;
mod ticket;
mod ticket_chains;
mod ticket_keys;

use alloc::boxed::Box;

use kem_certs::pki_types::ServerName;
use kem_suite::KeyAlgorithm;

pub use config::{PdkKeys, ReplayGuard, ServerConfig, ServerConfigBuilder};
pub(crate) use hello::start;
pub(crate) use ticket::AUTHENTICATION_LIFETIME_MILLIS;
pub use ticket_keys::TicketKeys;

use self::ticket::Origin;
use crate::context::{Context, MayWrite};
use crate::identity::{ClaimedIdentity, Method};
use crate::intermediates::Held;
use crate::msgs::{CertificateRequest, EncryptedExtensions};
use crate::reassembly::Message;
use crate::schedule::{
    ApplicationSecret, ExporterSecret, FinishedKey, FinishedMatched, MainSecret, Transcript,
};
use crate::state::{Confirmed, Next, State, Transition};
use crate::summary::Fact;
use crate::{Error, MessageKind, Side, auth};

/// What every state after `ClientHello` holds.
struct Handshake {
    config: ServerConfig,
    transcript: Transcript,
    server_name: Option<ServerName<'static>>,
    alpn: Option<Box<[u8]>>,
    /// Ours, if the client has sent its own.
    record_size_limit: Option<u16>,
    wants_tickets: bool,
    /// The intermediates that complete a client's chain.
    held: Held,
}

impl Handshake {
    /// Adds the extensions that all modes have to a mode's own.
    fn send_extensions(&mut self, extensions: EncryptedExtensions<'_>, cx: &mut Context<'_>) {
        let quic_parameters = cx.quic().map(|quic| quic.own_parameters.clone());
        let extensions = EncryptedExtensions {
            quic_parameters: quic_parameters.as_deref(),
            alpn: self.alpn.as_deref(),
            record_size_limit: self.record_size_limit,
            ..extensions
        };
        cx.send(&extensions, &mut self.transcript);
    }

    /// Asks for a certificate of our own kind, if we ask at all.
    fn request_certificate(&mut self, method: Method, cx: &mut Context<'_>) -> bool {
        let config = &self.config.0;
        let request = CertificateRequest {
            schemes: match method {
                Method::Kem => &config.kem_schemes,
                Method::Signature => &config.signature_schemes,
            },
            certificate_schemes: &config.settings.certificate_schemes,
            known_intermediates: &self.held.hashes(),
        };
        if config.client_auth.is_some() {
            cx.send(&request, &mut self.transcript);
        }
        config.client_auth.is_some()
    }

    fn read_certificate(
        &mut self,
        message: Message<'_>,
        method: Method,
        cx: &mut Context<'_>,
    ) -> Result<Option<ClaimedIdentity>, Error> {
        let chain = auth::read_certificate(message, &mut self.transcript, cx)?;
        self.config
            .0
            .check_client(&self.held.complete(chain), method, cx)
    }

    /// Sends our `Finished` in a mode where it comes before the client's.
    fn finish_first(
        &mut self,
        key: FinishedKey,
        main: MainSecret,
        may_write: MayWrite,
        cx: &mut Context<'_>,
    ) -> Result<FinalSecrets, Error> {
        auth::send_finished(key, &mut self.transcript, cx);
        let hash = self.transcript.hash();
        cx.write_data_with(main.traffic(Side::Server, &hash), may_write)?;
        let client_traffic = main.traffic(Side::Client, &hash);
        cx.foresee_reading_with(&client_traffic);
        Ok(FinalSecrets {
            client_traffic,
            exporter: main.exporter(&hash),
            main,
        })
    }

    /// Ends the handshake. The transcript holds both `Finished` messages.
    fn confirm(
        mut self,
        evidence: FinishedMatched,
        origin: Origin,
        (main, exporter): (MainSecret, ExporterSecret),
        cx: &mut Context<'_>,
    ) -> Transition {
        cx.report(Fact::ClientAlgorithm(
            origin.client.as_ref().map(|client| client.algorithm()),
        ));
        if let Some(client) = &origin.client {
            self.config
                .0
                .learn_intermediates(self.server_name.as_ref(), client.chain());
        }
        let chains = &self.config.0.client_chains;
        let client = origin.client.as_ref().map(|client| chains.share(client));
        let confirmed = Confirmed::new(evidence, client, exporter, cx);
        if let Some(keys) = &self.config.0.ticket_keys
            && self.wants_tickets
            && !cx.is_closed()
        {
            let secret = main.into_resumption(&self.transcript.hash());
            ticket::issue(keys, &self, &origin, &secret, cx)?;
        }
        Ok(Next::Done(confirmed))
    }
}

/// What the server's `Finished` fixes, when that comes first.
struct FinalSecrets {
    main: MainSecret,
    client_traffic: ApplicationSecret,
    exporter: ExporterSecret,
}

/// The origin of tickets from a handshake that itself authenticates the two sides.
fn fresh_origin(
    server_algorithm: KeyAlgorithm,
    client: Option<ClaimedIdentity>,
    cx: &Context<'_>,
) -> Origin {
    Origin {
        server_algorithm,
        client: client.map(ClaimedIdentity::into_identity),
        authenticated_at_millis: cx.unix_millis(),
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

    fn handle(self: Box<Self>, message: Message<'_>, cx: &mut Context<'_>) -> Transition {
        let (mut handshake, secrets) = (self.handshake, self.secrets);
        let (matched, aligned) = auth::read_finished(message, self.key, &mut handshake.transcript)?;
        cx.read_data_with(secrets.client_traffic, aligned)?;
        handshake.confirm(matched, self.origin, (secrets.main, secrets.exporter), cx)
    }
}
