//! RFC 9846's handshakes: the signed one from `CertificateVerify` on, and resumption.

use alloc::boxed::Box;

use super::full::{Answer, update_key_store};
use super::hello::Exchange;
use super::session::Origin;
use super::{Handshake, MayAcknowledge, Session};
use crate::channel::Channel;
use crate::identity::ClaimedIdentity;
use crate::msgs::Message;
use crate::schedule::{EarlySecret, HandshakeSecret};
use crate::state::{State, Transition, await_next};
use crate::{MessageKind, Mode, Side, auth};

pub(super) fn begin(
    handshake: Handshake,
    secret: HandshakeSecret,
    server: ClaimedIdentity,
    answer: Answer,
) -> Transition {
    await_next(AwaitCertificateVerify {
        handshake,
        secret,
        server,
        answer,
    })
}

struct AwaitCertificateVerify {
    handshake: Handshake,
    secret: HandshakeSecret,
    server: ClaimedIdentity,
    answer: Answer,
}

impl State for AwaitCertificateVerify {
    fn expects(&self) -> &'static [MessageKind] {
        &[MessageKind::CertificateVerify]
    }

    fn handle(mut self: Box<Self>, message: Message<'_>, channel: &mut Channel) -> Transition {
        let transcript = &mut self.handshake.transcript;
        auth::read_signature(message, &self.server.key, transcript, channel)?;
        await_next(AwaitFinished {
            handshake: self.handshake,
            secret: self.secret,
            basis: Basis::Signature(self.server, self.answer),
        })
    }
}

pub(super) fn resume(
    handshake: Handshake,
    exchange: Exchange,
    session: Session,
    channel: &mut Channel,
) -> Transition {
    channel.summary.mode = Some(Mode::Resumed);
    channel.summary.server_algorithm = Some(session.origin.server.algorithm());
    let secret = EarlySecret::new(exchange.suite, session.psk.as_bytes())
        .mix_ephemeral(exchange.ephemeral.as_bytes());
    let traffic = secret.traffic(&handshake.transcript.hash());
    channel.set_read_key(traffic.server, exchange.aligned)?;
    channel.set_write_key(traffic.client)?;
    await_next(AwaitResumedExtensions {
        handshake,
        secret,
        origin: session.origin,
    })
}

struct AwaitResumedExtensions {
    handshake: Handshake,
    secret: HandshakeSecret,
    origin: Origin,
}

impl State for AwaitResumedExtensions {
    fn expects(&self) -> &'static [MessageKind] {
        &[MessageKind::EncryptedExtensions]
    }

    fn handle(mut self: Box<Self>, message: Message<'_>, channel: &mut Channel) -> Transition {
        self.handshake
            .read_extensions(message, MayAcknowledge::default(), channel)?;
        await_next(AwaitFinished {
            handshake: self.handshake,
            secret: self.secret,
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
    secret: HandshakeSecret,
    basis: Basis,
}

impl State for AwaitFinished {
    fn expects(&self) -> &'static [MessageKind] {
        &[MessageKind::Finished]
    }

    fn handle(self: Box<Self>, message: Message<'_>, channel: &mut Channel) -> Transition {
        let mut handshake = self.handshake;
        let key = channel.finished_key_of(Side::Server)?;
        let (matched, aligned) = auth::read_finished(message, key, &mut handshake.transcript)?;
        let main = self.secret.mix_client_kem(None);
        let hash = handshake.transcript.hash();
        channel.set_read_key(main.traffic(Side::Server, &hash), aligned)?;
        let origin = match self.basis {
            Basis::Ticket(origin) => origin,
            Basis::Signature(server, answer) => {
                answer.send(&mut handshake, channel);
                if let Answer::Certificate { identity, scheme } = answer {
                    let key = handshake.identity(identity).key.clone();
                    auth::send_signature(&key, scheme, &mut handshake.transcript, channel)?;
                }
                update_key_store(&handshake, &server, answer, channel);
                handshake.origin(server.into_identity(), answer.identity(), channel)
            }
        };
        let key = channel.finished_key_of(Side::Client)?;
        auth::send_finished(key, &mut handshake.transcript, channel);
        channel.set_write_key(main.traffic(Side::Client, &hash))?;
        let exporter = main.exporter(&hash);
        handshake.confirm(matched, origin, (main, exporter), channel)
    }
}
