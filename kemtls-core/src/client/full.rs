//! A full handshake, up to the server's `Certificate`.

use alloc::boxed::Box;
use alloc::vec::Vec;

use super::hello::Exchange;
use super::{Handshake, MayAcknowledge, kem};
use crate::context::{Context, MayWrite};
use crate::identity::{ClaimedIdentity, Method, Omitted, choose, is_kem};
use crate::msgs::{CachedCertificate, Certificate, CertificateRequest};
use crate::reassembly::Message;
use crate::schedule::{HandshakeSecret, TrafficSecrets};
use crate::state::{State, Transition, await_next};
use crate::summary::Fact;
use crate::transport::FirstUnder;
use crate::{Error, MessageKind, Mode, Side, Standing, StoredKey, Violation, auth};

/// The way into a full handshake, so that a device links one only if it names a verifier.
#[derive(Clone, Copy)]
pub(super) struct Entry(
    pub(super) fn(Handshake, Exchange, MayWrite, &mut Context<'_>) -> Transition,
);

impl Entry {
    pub(super) const LINKED: Self = Self(begin);
}

impl Default for Entry {
    fn default() -> Self {
        if cfg!(target_os = "none") {
            Self(|_, _, _, _| Err(Error::PinDeclined))
        } else {
            Self::LINKED
        }
    }
}

fn begin(
    mut handshake: Handshake,
    exchange: Exchange,
    may_write: MayWrite,
    cx: &mut Context<'_>,
) -> Transition {
    cx.report(Fact::EarlyData { accepted: false });
    let secret = HandshakeSecret::from_ephemeral(exchange.suite, exchange.ephemeral.as_bytes());
    let traffic = secret.traffic(&handshake.transcript.hash());
    cx.read_with(
        traffic.server.clone(),
        FirstUnder::NextMessage,
        exchange.aligned,
    )?;
    cx.write_with(traffic.client.clone())?;
    await_next(AwaitExtensions {
        handshake,
        secret,
        traffic,
        may_write,
    })
}

struct AwaitExtensions {
    handshake: Handshake,
    secret: HandshakeSecret,
    /// For the Finished keys, if the server turns out to sign.
    traffic: TrafficSecrets,
    /// For after our `Finished`, if it turns out to have a KEM key.
    may_write: MayWrite,
}

impl State for AwaitExtensions {
    fn expects(&self) -> &'static [MessageKind] {
        &[MessageKind::EncryptedExtensions]
    }

    fn handle(mut self: Box<Self>, message: Message<'_>, cx: &mut Context<'_>) -> Transition {
        let possible = MayAcknowledge {
            cached_certificate: true,
            ..MayAcknowledge::default()
        };
        let reply = self.handshake.read_extensions(message, possible, cx)?;
        await_next(AwaitCertificate {
            handshake: self.handshake,
            secret: self.secret,
            traffic: self.traffic,
            may_write: self.may_write,
            cached: reply.cached_certificate,
            request: None,
        })
    }
}

struct AwaitCertificate {
    handshake: Handshake,
    secret: HandshakeSecret,
    traffic: TrafficSecrets,
    may_write: MayWrite,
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
    Certificate {
        identity: usize,
        scheme: u16,
        omitted: Omitted,
    },
}

impl State for AwaitCertificate {
    fn expects(&self) -> &'static [MessageKind] {
        match self.request {
            None => &[MessageKind::CertificateRequest, MessageKind::Certificate],
            Some(_) => &[MessageKind::Certificate],
        }
    }

    fn handle(mut self: Box<Self>, message: Message<'_>, cx: &mut Context<'_>) -> Transition {
        if message.kind == MessageKind::CertificateRequest {
            CertificateRequest::parse(message.body())?;
            self.request = Some(message.body().to_vec());
            self.handshake.transcript.add(message.bytes);
            return await_next(*self);
        }
        let server = self.read_certificate(message, cx)?;
        let (algorithm, method) = (server.key.algorithm(), Method::of(server.key.algorithm()));
        let mode = match method {
            Method::Kem => Mode::Kemtls,
            Method::Signature if self.cached => Mode::Tls13Cached,
            Method::Signature => Mode::Tls13,
        };
        cx.report(Fact::Mode(mode, algorithm));
        let answer = self.answer(method, cx)?;
        let (handshake, secret) = (self.handshake, self.secret);
        match method {
            Method::Kem => {
                let flight = kem::Flight {
                    handshake,
                    server,
                    answer,
                    may_write: self.may_write,
                };
                kem::begin(flight, secret, message.aligned()?, cx)
            }
            #[cfg(not(target_os = "none"))]
            Method::Signature => {
                super::signed::begin(handshake, (secret, self.traffic), server, answer)
            }
            #[cfg(target_os = "none")]
            Method::Signature => Err(Error::KeyNotAccepted(algorithm)),
        }
    }
}

impl AwaitCertificate {
    fn read_certificate(
        &mut self,
        message: Message<'_>,
        cx: &mut Context<'_>,
    ) -> Result<ClaimedIdentity, Error> {
        let Handshake {
            trust, transcript, ..
        } = &mut self.handshake;
        let Some(cached) = trust.config.0.cached_chain.as_ref().filter(|_| self.cached) else {
            let chain = auth::read_certificate(message, transcript, cx)?;
            #[cfg(not(target_os = "none"))]
            let chain = trust.held.complete(chain);
            return trust.check_chain(&chain, cx);
        };
        if CachedCertificate::parse(message.body())?.0 != cached.hash {
            return Err(Violation::WrongCachedHash.into());
        }
        transcript.add(message.bytes);
        trust.check_chain(&cached.chain, cx)
    }

    /// Both sides authenticate the same way, whatever else the request lists.
    fn answer(&self, method: Method, cx: &Context<'_>) -> Result<Answer, Error> {
        let Some(request) = &self.request else {
            return Ok(Answer::NotAsked);
        };
        let identities = &self.handshake.trust.config.0.settings.identities;
        let of_this_kind = (identities.iter().enumerate())
            .filter(|(_, own)| Method::of(own.key.algorithm()) == method);
        let wishes = CertificateRequest::parse(request)?;
        let chosen = choose(of_this_kind, &wishes, Side::Client, cx.unix_time());
        Ok(chosen.map_or(Answer::NoCertificate, |(identity, scheme)| {
            Answer::Certificate {
                identity,
                scheme,
                omitted: identities[identity].known_to(&wishes),
            }
        }))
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
    pub(super) fn send(self, handshake: &mut Handshake, cx: &mut Context<'_>) {
        let transcript = &mut handshake.transcript;
        match self {
            Self::NotAsked => {}
            Self::NoCertificate => cx.send(&Certificate(&[]), transcript),
            Self::Certificate {
                identity, omitted, ..
            } => {
                let own = &handshake.trust.config.0.settings.identities[identity];
                auth::send_certificate(own, omitted, transcript, cx);
            }
        }
    }
}

/// Remembers the intermediates and the key that a full handshake showed, once the server's `Finished` is verified.
///
/// A PDK handshake can send only one credential, chosen blind. If this server asked and would not take
/// that one, its key would only get us turned away.
pub(super) fn remember_server(
    handshake: &Handshake,
    server: &ClaimedIdentity,
    answer: Answer,
    cx: &Context<'_>,
) {
    let trust = &handshake.trust;
    #[cfg(not(target_os = "none"))]
    if let Some(verifier) = &trust.config.0.verifier {
        let intermediates = &trust.config.0.settings.intermediates;
        intermediates.learn(Some(&trust.server_name), &server.chain, &**verifier);
    }
    let Some(store) = &trust.config.0.key_store else {
        return;
    };
    if let Some(stored) = &trust.stored_key
        && *stored.public_key() != server.key
    {
        store.forget(&trust.server_name);
    }
    let early_identity = trust.config.0.early_identity(cx);
    let asked = !matches!(answer, Answer::NotAsked);
    let pdk_would_work = !asked || answer.identity() == early_identity;
    if is_kem(server.key.algorithm()) && trust.config.0.verifier.is_some() && pdk_would_work {
        let key = StoredKey::new(Standing::Learned, server.key.clone(), server.chain.clone());
        store.learn(
            &trust.server_name,
            key.with_early_certificate(asked),
            cx.now(),
        );
    }
}
