//! RFC 9846's handshakes: the signed one from `CertificateVerify` on, and resumption.

use alloc::boxed::Box;

use super::full::{Answer, remember_server};
use super::hello::Exchange;
use super::{Handshake, MayAcknowledge, Origin, Session};
use crate::context::{Context, MayWrite};
use crate::identity::ClaimedIdentity;
use crate::reassembly::Message;
use crate::schedule::{EarlySecret, HandshakeSecret, TrafficSecrets};
use crate::state::{State, Transition, await_next};
use crate::summary::Fact;
use crate::transport::FirstUnder;
use crate::{MessageKind, Mode, Side, auth};

/// The Finished keys come from the traffic secrets.
type Secrets = (HandshakeSecret, TrafficSecrets);

pub(super) fn begin(
    handshake: Handshake,
    secrets: Secrets,
    server: ClaimedIdentity,
    answer: Answer,
) -> Transition {
    await_next(AwaitCertificateVerify {
        handshake,
        secrets,
        server,
        answer,
    })
}

struct AwaitCertificateVerify {
    handshake: Handshake,
    secrets: Secrets,
    server: ClaimedIdentity,
    answer: Answer,
}

impl State for AwaitCertificateVerify {
    fn expects(&self) -> &'static [MessageKind] {
        &[MessageKind::CertificateVerify]
    }

    fn handle(mut self: Box<Self>, message: Message<'_>, cx: &mut Context<'_>) -> Transition {
        let transcript = &mut self.handshake.transcript;
        auth::read_signature(message, &self.server.key, transcript, cx)?;
        await_next(AwaitFinished {
            handshake: self.handshake,
            secrets: self.secrets,
            basis: Basis::Signature(self.server, self.answer),
        })
    }
}

pub(super) fn resume(
    mut handshake: Handshake,
    exchange: Exchange,
    session: Session,
    cx: &mut Context<'_>,
) -> Transition {
    cx.report(Fact::Mode(Mode::Resumed, session.origin.server.algorithm()));
    let secret = EarlySecret::new(exchange.suite, session.psk.as_bytes())
        .mix_ephemeral(exchange.ephemeral.as_bytes());
    let traffic = secret.traffic(&handshake.transcript.hash());
    cx.read_with(
        traffic.server.clone(),
        FirstUnder::NextMessage,
        exchange.aligned,
    )?;
    cx.write_with(traffic.client.clone())?;
    let secrets = (secret, traffic);
    await_next(AwaitResumedExtensions {
        handshake,
        secrets,
        possible: MayAcknowledge {
            early_data: session.early_data.is_some() && exchange.suite == session.suite,
            ..MayAcknowledge::default()
        },
        origin: session.origin,
    })
}

struct AwaitResumedExtensions {
    handshake: Handshake,
    secrets: Secrets,
    possible: MayAcknowledge,
    origin: Origin,
}

impl State for AwaitResumedExtensions {
    fn expects(&self) -> &'static [MessageKind] {
        &[MessageKind::EncryptedExtensions]
    }

    fn handle(mut self: Box<Self>, message: Message<'_>, cx: &mut Context<'_>) -> Transition {
        self.handshake.read_extensions(message, self.possible, cx)?;
        await_next(AwaitFinished {
            handshake: self.handshake,
            secrets: self.secrets,
            basis: Basis::Ticket(self.origin),
        })
    }
}

/// What ties the server to its identity.
enum Basis {
    Signature(ClaimedIdentity, Answer),
    Ticket(Origin),
}

struct AwaitFinished {
    handshake: Handshake,
    secrets: Secrets,
    basis: Basis,
}

impl State for AwaitFinished {
    fn expects(&self) -> &'static [MessageKind] {
        &[MessageKind::Finished]
    }

    fn handle(self: Box<Self>, message: Message<'_>, cx: &mut Context<'_>) -> Transition {
        let (mut handshake, (secret, traffic)) = (self.handshake, self.secrets);
        let key = traffic.server.finished_key();
        let (matched, aligned) = auth::read_finished(message, key, &mut handshake.transcript)?;
        let main = secret.mix_client_kem(None);
        let hash = handshake.transcript.hash();
        cx.read_data_with(main.traffic(Side::Server, &hash), aligned)?;
        let origin = match self.basis {
            Basis::Ticket(origin) => origin,
            Basis::Signature(server, answer) => {
                answer.send(&mut handshake, cx);
                if let Answer::Certificate {
                    identity, scheme, ..
                } = answer
                {
                    let key = handshake.identity(identity).key.clone();
                    auth::send_signature(&*key, scheme, &mut handshake.transcript, cx)?;
                }
                remember_server(&handshake, &server, answer, cx);
                handshake.origin(server.into_identity(), answer.identity(), cx)
            }
        };
        let key = traffic.client.finished_key();
        auth::send_finished(key, &mut handshake.transcript, cx);
        cx.write_data_with(main.traffic(Side::Client, &hash), MayWrite::Now)?;
        let exporter = main.exporter(&hash);
        handshake.confirm(matched, origin, (main, exporter), cx)
    }
}
