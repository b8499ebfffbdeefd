//! RFC 9846's handshakes: the signed one from the server's `Certificate` on, and resumption.

use alloc::boxed::Box;

use kem_suite::KeyAlgorithm;

use super::hello::{Acknowledged, Reply, read_after_early_records};
use super::ticket::{Origin, Redeemed};
use super::{AwaitLastFinished, FinalSecrets, Handshake, fresh_origin};
use crate::channel::Channel;
use crate::identity::{ClaimedIdentity, OwnIdentity};
use crate::msgs::{Aligned, CachedCertificate, EncryptedExtensions, Message};
use crate::schedule::HandshakeSecret;
use crate::state::{State, Transition, await_next};
use crate::{Error, MessageKind, Mode, OfferStatus, Side, auth};

pub(super) fn begin(
    mut handshake: Handshake,
    secret: HandshakeSecret,
    (own, scheme): (&OwnIdentity, u16),
    cached: bool,
    channel: &mut Channel,
) -> Transition {
    let asked = handshake.request_certificate(false, channel);
    let transcript = &mut handshake.transcript;
    if cached {
        channel.summary.mode = Some(Mode::Tls13Cached);
        channel.send(&CachedCertificate(&own.certificate.hash), transcript);
    } else {
        channel.summary.mode = Some(Mode::Tls13);
        auth::send_certificate(Some(own), transcript, channel);
    }
    auth::send_signature(&own.key, scheme, transcript, channel)?;
    let flight = ClientFlight::after_finished(handshake, secret, channel)?;
    let server_algorithm = own.key.algorithm();
    // What we write now could be read by a client that never shows its certificate.
    channel.writable = !asked;
    match asked {
        true => await_next(AwaitCertificate {
            flight,
            server_algorithm,
        }),
        false => flight.await_finished(fresh_origin(server_algorithm, None, channel), channel),
    }
}

pub(super) fn resume(
    mut handshake: Handshake,
    reply: Reply,
    ticket: Redeemed,
    aligned: Aligned,
    channel: &mut Channel,
) -> Transition {
    channel.summary.mode = Some(Mode::Resumed);
    channel.summary.server_algorithm = Some(ticket.origin.server_algorithm);
    let acknowledged = Acknowledged::Ticket(ticket.index);
    let (secret, client_key) =
        reply.send(Some(ticket.early), acknowledged, &mut handshake, channel)?;
    let declined_early_data = channel.summary.early_data != OfferStatus::NotOffered;
    let follows_hello = declined_early_data && !channel.summary.hello_retry;
    read_after_early_records(client_key, follows_hello, aligned, channel)?;
    handshake.send_extensions(EncryptedExtensions::default(), channel);
    let flight = ClientFlight::after_finished(handshake, secret, channel)?;
    channel.writable = true;
    flight.await_finished(ticket.origin, channel)
}

/// What is carried through the client's flight.
struct ClientFlight {
    handshake: Handshake,
    secrets: FinalSecrets,
}

impl ClientFlight {
    fn after_finished(
        mut handshake: Handshake,
        secret: HandshakeSecret,
        channel: &mut Channel,
    ) -> Result<Self, Error> {
        let key = channel.finished_key_of(Side::Server)?;
        let secrets = handshake.finish_first(key, secret.mix_client_kem(None), channel)?;
        Ok(Self { handshake, secrets })
    }

    fn await_finished(self, origin: Origin, channel: &Channel) -> Transition {
        await_next(AwaitLastFinished {
            handshake: self.handshake,
            key: channel.finished_key_of(Side::Client)?,
            secrets: self.secrets,
            origin,
        })
    }
}

struct AwaitCertificate {
    flight: ClientFlight,
    server_algorithm: KeyAlgorithm,
}

impl State for AwaitCertificate {
    fn expects(&self) -> &'static [MessageKind] {
        &[MessageKind::Certificate]
    }

    fn handle(self: Box<Self>, message: Message<'_>, channel: &mut Channel) -> Transition {
        let (mut flight, server_algorithm) = (self.flight, self.server_algorithm);
        match flight.handshake.read_certificate(message, false, channel)? {
            Some(client) => await_next(AwaitCertificateVerify {
                flight,
                server_algorithm,
                client,
            }),
            None => flight.await_finished(fresh_origin(server_algorithm, None, channel), channel),
        }
    }
}

struct AwaitCertificateVerify {
    flight: ClientFlight,
    server_algorithm: KeyAlgorithm,
    client: ClaimedIdentity,
}

impl State for AwaitCertificateVerify {
    fn expects(&self) -> &'static [MessageKind] {
        &[MessageKind::CertificateVerify]
    }

    fn handle(mut self: Box<Self>, message: Message<'_>, channel: &mut Channel) -> Transition {
        let transcript = &mut self.flight.handshake.transcript;
        auth::read_signature(message, &self.client.key, transcript, channel)?;
        let origin = fresh_origin(self.server_algorithm, Some(self.client), channel);
        self.flight.await_finished(origin, channel)
    }
}
