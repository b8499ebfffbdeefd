//! RFC 9846's handshakes: the signed one from the server's `Certificate` on, and resumption.

use alloc::boxed::Box;

use kem_suite::KeyAlgorithm;

use super::hello::{Acknowledged, Reply};
use super::ticket::{Origin, Redeemed};
use super::{AwaitLastFinished, FinalSecrets, Handshake, fresh_origin};
use crate::context::{Context, MayWrite};
use crate::identity::{ClaimedIdentity, Identity, Method, Omitted};
use crate::msgs::{CachedCertificate, EncryptedExtensions};
use crate::reassembly::{Aligned, Message};
use crate::schedule::{FinishedKey, HandshakeSecret, TrafficSecrets};
use crate::state::{State, Transition, await_next};
use crate::summary::Fact;
use crate::transport::FirstUnder;
use crate::{Error, MessageKind, Mode, auth};

/// RFC 9846 section 4.5.3.
pub(super) struct FinishedKeys {
    client: FinishedKey,
    server: FinishedKey,
}

impl FinishedKeys {
    pub(super) fn of(traffic: &TrafficSecrets) -> Self {
        Self {
            client: traffic.client.finished_key(),
            server: traffic.server.finished_key(),
        }
    }
}

pub(super) fn begin(
    mut handshake: Handshake,
    secrets: (HandshakeSecret, FinishedKeys),
    (own, omitted, scheme): (&Identity, Omitted, u16),
    cached: bool,
    cx: &mut Context<'_>,
) -> Transition {
    let server_algorithm = own.key.algorithm();
    let asked = handshake.request_certificate(Method::Signature, cx);
    let transcript = &mut handshake.transcript;
    if cached {
        cx.report(Fact::Mode(Mode::Tls13Cached, server_algorithm));
        cx.send(&CachedCertificate(&own.certificate.hash), transcript);
    } else {
        cx.report(Fact::Mode(Mode::Tls13, server_algorithm));
        auth::send_certificate(own, omitted, transcript, cx);
    }
    auth::send_signature(&*own.key, scheme, transcript, cx)?;
    if !asked {
        let flight = ClientFlight::after_finished(handshake, secrets, MayWrite::Now, cx)?;
        return flight.await_finished(fresh_origin(server_algorithm, None, cx));
    }
    // What we wrote now could be read by a client that never shows its certificate.
    let flight = ClientFlight::after_finished(handshake, secrets, MayWrite::OnceConfirmed, cx)?;
    await_next(AwaitCertificate {
        flight,
        server_algorithm,
    })
}

pub(super) fn resume(
    mut handshake: Handshake,
    reply: Reply,
    ticket: Redeemed,
    aligned: Aligned,
    cx: &mut Context<'_>,
) -> Transition {
    cx.report(Fact::Mode(Mode::Resumed, ticket.origin.server_algorithm));
    if ticket.early_data {
        let key = ticket
            .early
            .early_data_traffic(&handshake.transcript.hash());
        cx.read_with(key, FirstUnder::NextMessage, aligned)?;
    }
    let (acknowledged, first) = (Acknowledged::Ticket(ticket.index), reply.after_declining);
    let (secret, traffic) = reply.send(Some(ticket.early), acknowledged, &mut handshake, cx)?;
    let secrets = (secret, FinishedKeys::of(&traffic));
    cx.write_with(traffic.server)?;
    cx.read_with(traffic.client, first, aligned)?;
    let extensions = EncryptedExtensions {
        early_data: ticket.early_data,
        ..EncryptedExtensions::default()
    };
    handshake.send_extensions(extensions, cx);
    ClientFlight::after_finished(handshake, secrets, MayWrite::Now, cx)?
        .await_finished(ticket.origin)
}

/// What is carried through the client's flight.
struct ClientFlight {
    handshake: Handshake,
    key: FinishedKey,
    secrets: FinalSecrets,
}

impl ClientFlight {
    fn after_finished(
        mut handshake: Handshake,
        (secret, keys): (HandshakeSecret, FinishedKeys),
        may_write: MayWrite,
        cx: &mut Context<'_>,
    ) -> Result<Self, Error> {
        let secrets =
            handshake.finish_first(keys.server, secret.mix_client_kem(None), may_write, cx)?;
        Ok(Self {
            handshake,
            key: keys.client,
            secrets,
        })
    }

    fn await_finished(self, origin: Origin) -> Transition {
        await_next(AwaitLastFinished {
            handshake: self.handshake,
            key: self.key,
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

    fn handle(self: Box<Self>, message: Message<'_>, cx: &mut Context<'_>) -> Transition {
        let (mut flight, server_algorithm) = (self.flight, self.server_algorithm);
        match flight
            .handshake
            .read_certificate(message, Method::Signature, cx)?
        {
            Some(client) => await_next(AwaitCertificateVerify {
                flight,
                server_algorithm,
                client,
            }),
            None => flight.await_finished(fresh_origin(server_algorithm, None, cx)),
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

    fn handle(mut self: Box<Self>, message: Message<'_>, cx: &mut Context<'_>) -> Transition {
        let transcript = &mut self.flight.handshake.transcript;
        auth::read_signature(message, &self.client.key, transcript, cx)?;
        let origin = fresh_origin(self.server_algorithm, Some(self.client), cx);
        self.flight.await_finished(origin)
    }
}
