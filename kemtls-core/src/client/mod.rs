//! The client's handshake.
//!
//! `hello` sends the first flight and reads `ServerHello`. That decides between `pdk`, resumption
//! (in `signed`) and `full`, where the key in the server's leaf decides between `kem` and `signed`.

mod config;
mod full;
mod hello;
mod kem;
mod offer;
mod pdk;
#[cfg(not(target_os = "none"))]
mod session;
mod setbacks;
#[cfg(not(target_os = "none"))]
mod signed;
mod stored_key;
mod trust;

use alloc::boxed::Box;
use alloc::vec::Vec;

use kem_certs::pki_types::ServerName;

pub use config::{Authentication, ClientConfig, ClientConfigBuilder};
pub(crate) use hello::start;
#[cfg(not(target_os = "none"))]
pub(crate) use session::TicketReceiver;
#[cfg(not(target_os = "none"))]
pub use session::{Session, SessionCache, SessionError, SessionStore};
pub(crate) use setbacks::Attempt;
pub use stored_key::{KeyStore, KeyStoreError, Standing, StoredKey};

use self::trust::Trust;
use crate::context::Context;
use crate::identity::Identity;
use crate::msgs::EncryptedExtensions;
use crate::reassembly::Message;
use crate::schedule::{ExporterSecret, FinishedMatched, MainSecret, Transcript};
use crate::state::{Confirmed, Next, Transition};
use crate::summary::Fact;
use crate::transport::Intent;
use crate::{Error, PeerIdentity, Violation};

/// What every state after `ServerHello` holds.
struct Handshake {
    trust: Trust,
    transcript: Transcript,
    sent_early_data: bool,
}

/// The handshake with certificates from which a session descends.
#[derive(Clone)]
struct Origin {
    server_name: ServerName<'static>,
    server: PeerIdentity,
    client_fingerprint: Option<[u8; 32]>,
    /// A client that has gained a credential since must not go on as anonymous.
    had_credentials: bool,
    authenticated_at_millis: u64,
}

/// The acknowledgements in `EncryptedExtensions` that a mode can take.
#[derive(Clone, Copy, Default)]
struct MayAcknowledge {
    early_data: bool,
    cached_certificate: bool,
}

impl Handshake {
    fn identity(&self, index: usize) -> &Identity {
        &self.trust.config.0.settings.identities[index]
    }

    fn read_extensions<'a>(
        &mut self,
        message: Message<'a>,
        possible: MayAcknowledge,
        cx: &mut Context<'_>,
    ) -> Result<EncryptedExtensions<'a>, Error> {
        let reply = EncryptedExtensions::parse(message.body())?;
        let config = &self.trust.config.0;
        let our_alpn = &config.settings.alpn;
        let sent_name = matches!(self.trust.server_name, ServerName::DnsName(_));
        if (reply.server_name && !sent_name)
            || (reply.alpn.is_some() && our_alpn.is_empty())
            || (reply.record_size_limit.is_some() && cx.record_size_limit().is_none())
            || (reply.early_data && !self.sent_early_data)
            || (reply.cached_certificate && config.cached_chain.is_none())
        {
            return Err(Violation::UnsolicitedExtension.into());
        }
        if let Some(protocol) = reply.alpn
            && !our_alpn.iter().any(|ours| ours == protocol)
        {
            return Err(Violation::UnofferedChoice.into());
        }
        let first_protocol = reply.alpn == our_alpn.first().map(Vec::as_slice);
        if (reply.early_data && !(possible.early_data && first_protocol))
            || (reply.cached_certificate && !possible.cached_certificate)
        {
            return Err(Violation::ImpossibleAcknowledgement.into());
        }
        #[cfg(not(target_os = "none"))]
        match cx.quic_mut() {
            Some(quic) => quic.on_extensions(&reply)?,
            None if reply.quic_parameters.is_some() => Err(Violation::UnsolicitedExtension)?,
            None => {}
        }
        if let Some(limit) = reply.record_size_limit {
            cx.announce(Intent::PeerRecordLimit(limit))?;
        }
        cx.report(Fact::Alpn(reply.alpn));
        cx.report(Fact::EarlyData {
            accepted: reply.early_data,
        });
        self.transcript.add(message.bytes);
        Ok(reply)
    }

    /// The origin of sessions from a handshake that itself authenticated the server.
    fn origin(&self, server: PeerIdentity, own: Option<usize>, cx: &Context<'_>) -> Origin {
        Origin {
            server_name: self.trust.server_name.clone(),
            server,
            client_fingerprint: own.map(|index| self.identity(index).fingerprint),
            had_credentials: !self.trust.config.0.settings.identities.is_empty(),
            authenticated_at_millis: cx.unix_millis(),
        }
    }

    /// Ends the handshake. The transcript holds both `Finished` messages.
    #[cfg_attr(target_os = "none", expect(unused_mut, unused_variables))]
    fn confirm(
        mut self,
        evidence: FinishedMatched,
        origin: Origin,
        (main, exporter): (MainSecret, ExporterSecret),
        cx: &mut Context<'_>,
    ) -> Transition {
        let config = &self.trust.config.0;
        let mut identities = config.settings.identities.iter();
        let own = identities.find(|own| Some(own.fingerprint) == origin.client_fingerprint);
        cx.report(Fact::ClientAlgorithm(own.map(|own| own.key.algorithm())));
        let server = Some(origin.server.clone());
        let mut confirmed = Confirmed::new(evidence, server, exporter, cx);
        #[cfg(not(target_os = "none"))]
        if let Some(store) = config.sessions.clone() {
            let secret = main.into_resumption(&self.transcript.hash());
            confirmed.tickets = Some(Box::new(TicketReceiver::new(store, origin, secret)));
        }
        Ok(Next::Done(confirmed))
    }
}
