//! A full handshake, up to the server's `Certificate`.

use alloc::boxed::Box;
use alloc::vec::Vec;

use kem_certs::Purpose;

use super::hello::Exchange;
use super::{Handshake, MayAcknowledge, kem, signed};
use crate::channel::Channel;
use crate::identity::{ClaimedIdentity, choose, is_kem};
use crate::msgs::{CachedCertificate, CertificateRequest, Message};
use crate::schedule::HandshakeSecret;
use crate::state::{State, Transition, await_next};
use crate::{Error, MessageKind, Mode, Standing, StoredKey, Violation, auth};

pub(super) fn begin(handshake: Handshake, exchange: Exchange, channel: &mut Channel) -> Transition {
    channel.summary.early_data.settle(false);
    let secret = HandshakeSecret::from_ephemeral(exchange.suite, exchange.ephemeral.as_bytes());
    let traffic = secret.traffic(&handshake.transcript.hash());
    channel.set_read_key(traffic.server, exchange.aligned)?;
    channel.set_write_key(traffic.client)?;
    await_next(AwaitExtensions { handshake, secret })
}

struct AwaitExtensions {
    handshake: Handshake,
    secret: HandshakeSecret,
}

impl State for AwaitExtensions {
    fn expects(&self) -> &'static [MessageKind] {
        &[MessageKind::EncryptedExtensions]
    }

    fn handle(mut self: Box<Self>, message: Message<'_>, channel: &mut Channel) -> Transition {
        let possible = MayAcknowledge {
            cached_certificate: true,
            ..MayAcknowledge::default()
        };
        let reply = self.handshake.read_extensions(message, possible, channel)?;
        await_next(AwaitCertificate {
            handshake: self.handshake,
            secret: self.secret,
            cached: reply.cached_certificate,
            request: None,
        })
    }
}

struct AwaitCertificate {
    handshake: Handshake,
    secret: HandshakeSecret,
    /// Whether the server will send a hash in place of its chain.
    cached: bool,
    /// The body of `CertificateRequest`, which is answered once the kind of handshake is known.
    request: Option<Vec<u8>>,
}

/// The client's answer to the server's `CertificateRequest`.
#[derive(Clone, Copy)]
pub(super) enum Answer {
    NotAsked,
    NoCertificate,
    Certificate { identity: usize, scheme: u16 },
}

impl State for AwaitCertificate {
    fn expects(&self) -> &'static [MessageKind] {
        match self.request {
            None => &[MessageKind::CertificateRequest, MessageKind::Certificate],
            Some(_) => &[MessageKind::Certificate],
        }
    }

    fn handle(mut self: Box<Self>, message: Message<'_>, channel: &mut Channel) -> Transition {
        if message.kind == MessageKind::CertificateRequest {
            CertificateRequest::parse(message.body())?;
            self.request = Some(message.body().to_vec());
            self.handshake.transcript.add(message.bytes);
            return await_next(*self);
        }
        let server = self.read_certificate(message, channel)?;
        let by_kem = is_kem(server.key.algorithm());
        channel.summary.server_algorithm = Some(server.key.algorithm());
        channel.summary.mode = Some(match (by_kem, self.cached) {
            (true, _) => Mode::Kemtls,
            (false, false) => Mode::Tls13,
            (false, true) => Mode::Tls13Cached,
        });
        let answer = self.answer(by_kem, channel)?;
        let (handshake, secret) = (self.handshake, self.secret);
        match by_kem {
            true => kem::begin(
                handshake,
                secret,
                server,
                answer,
                message.aligned()?,
                channel,
            ),
            false => signed::begin(handshake, secret, server, answer),
        }
    }
}

impl AwaitCertificate {
    fn read_certificate(
        &mut self,
        message: Message<'_>,
        channel: &mut Channel,
    ) -> Result<ClaimedIdentity, Error> {
        let Handshake { trust, transcript } = &mut self.handshake;
        let Some(cached) = trust.config.0.cached_chain.as_ref().filter(|_| self.cached) else {
            let chain = auth::read_certificate(message, transcript, channel)?;
            return trust.check_chain(&chain, channel);
        };
        if CachedCertificate::parse(message.body())?.0 != cached.hash {
            return Err(Violation::WrongCachedHash.into());
        }
        transcript.add(message.bytes);
        trust.check_chain(&cached.chain, channel)
    }

    /// Both sides authenticate the same way, whatever else the request lists.
    fn answer(&self, by_kem: bool, channel: &Channel) -> Result<Answer, Error> {
        let Some(request) = &self.request else {
            return Ok(Answer::NotAsked);
        };
        let identities = self
            .handshake
            .trust
            .config
            .0
            .settings
            .identities
            .iter()
            .enumerate();
        let of_this_kind = identities.filter(|(_, own)| is_kem(own.key.algorithm()) == by_kem);
        let wishes = CertificateRequest::parse(request)?;
        Ok(
            match choose(of_this_kind, &wishes, Purpose::Client, channel.unix_time()) {
                Some((identity, scheme)) => Answer::Certificate { identity, scheme },
                None => Answer::NoCertificate,
            },
        )
    }
}

impl Answer {
    /// The index of the credential that we show.
    pub(super) fn identity(self) -> Option<usize> {
        match self {
            Self::NotAsked | Self::NoCertificate => None,
            Self::Certificate { identity, .. } => Some(identity),
        }
    }

    /// Sends our `Certificate` if one is due.
    pub(super) fn send(self, handshake: &mut Handshake, channel: &mut Channel) {
        if !matches!(self, Self::NotAsked) {
            let identities = &handshake.trust.config.0.settings.identities;
            let own = self.identity().map(|index| &identities[index]);
            auth::send_certificate(own, &mut handshake.transcript, channel);
        }
    }
}

/// Tells the key store what a full handshake showed, once the server's `Finished` is verified.
///
/// A PDK handshake can send only one credential, chosen blind. If this server asked and would not take
/// that one, its key would only get us turned away.
pub(super) fn update_key_store(
    handshake: &Handshake,
    server: &ClaimedIdentity,
    answer: Answer,
    channel: &Channel,
) {
    let trust = &handshake.trust;
    let Some(store) = &trust.config.0.key_store else {
        return;
    };
    if let Some(stored) = &trust.stored_key
        && stored.public_key().spki() != server.key.spki()
    {
        store.forget(&trust.server_name);
    }
    let early_identity = trust.config.0.early_identity(channel);
    let asked = !matches!(answer, Answer::NotAsked);
    let pdk_would_work = !asked || answer.identity() == early_identity;
    if is_kem(server.key.algorithm()) && trust.config.0.verifier.is_some() && pdk_would_work {
        let key = StoredKey::new(Standing::Learned, server.key.clone(), server.chain.clone());
        store.learn(
            &trust.server_name,
            key.with_early_certificate(asked),
            channel.now,
        );
    }
}
