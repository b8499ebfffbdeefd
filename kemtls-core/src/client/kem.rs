//! Full KEMTLS, from the client's `KEMEncapsulation` on.

use alloc::boxed::Box;

use super::Handshake;
use super::full::{Answer, update_key_store};
use crate::channel::Channel;
use crate::identity::ClaimedIdentity;
use crate::msgs::{Aligned, Message};
use crate::schedule::{AuthenticatedSecret, HandshakeSecret, MainSecret};
use crate::state::{State, Transition, await_next};
use crate::{MessageKind, OfferStatus, Side, auth};

pub(super) fn begin(
    mut handshake: Handshake,
    secret: HandshakeSecret,
    server: ClaimedIdentity,
    answer: Answer,
    aligned: Aligned,
    channel: &mut Channel,
) -> Transition {
    let shared = auth::send_encapsulation(&server.key, &mut handshake.transcript, channel)?;
    let secret = secret.mix_server_kem(shared);
    let traffic = secret.traffic(&handshake.transcript.hash());
    channel.set_write_key(traffic.client)?;
    let earlier_cipher = channel.set_read_key(traffic.server, aligned)?;
    channel.opener.await_proof_of_key(earlier_cipher);
    answer.send(&mut handshake, channel);
    match answer.identity() {
        Some(identity) => await_next(AwaitEncapsulation {
            handshake,
            secret,
            server,
            answer,
            identity,
        }),
        None => finish(
            handshake,
            secret.mix_client_kem(None),
            server,
            answer,
            channel,
        ),
    }
}

struct AwaitEncapsulation {
    handshake: Handshake,
    secret: AuthenticatedSecret,
    server: ClaimedIdentity,
    answer: Answer,
    identity: usize,
}

impl State for AwaitEncapsulation {
    fn expects(&self) -> &'static [MessageKind] {
        &[MessageKind::KemEncapsulation]
    }

    fn handle(mut self: Box<Self>, message: Message<'_>, channel: &mut Channel) -> Transition {
        let key = self.handshake.identity(self.identity).key.clone();
        let transcript = &mut self.handshake.transcript;
        let shared = auth::read_encapsulation(message, &key, transcript, channel)?;
        let main = self.secret.mix_client_kem(Some(shared));
        finish(self.handshake, main, self.server, self.answer, channel)
    }
}

/// Sends our `Finished`. From here on we may write, though the server has proved nothing yet.
fn finish(
    mut handshake: Handshake,
    main: MainSecret,
    server: ClaimedIdentity,
    answer: Answer,
    channel: &mut Channel,
) -> Transition {
    let key = main.finished_key(Side::Client, channel.dialect);
    auth::send_finished(key, &mut handshake.transcript, channel);
    channel.set_write_key(main.traffic(Side::Client, &handshake.transcript.hash()))?;
    // Anyone on the path can decline a stored key. A client that counts on PDK's forward secrecy
    // must not be talked out of it, so it then waits for the server's Finished.
    let passed_over = handshake.trust.is_paused && handshake.trust.stored_key.is_some();
    channel.writable = channel.summary.stored_key == OfferStatus::NotOffered && !passed_over;
    await_next(AwaitFinished {
        handshake,
        main,
        server,
        answer,
    })
}

struct AwaitFinished {
    handshake: Handshake,
    main: MainSecret,
    server: ClaimedIdentity,
    answer: Answer,
}

impl State for AwaitFinished {
    fn expects(&self) -> &'static [MessageKind] {
        &[MessageKind::Finished]
    }

    fn handle(self: Box<Self>, message: Message<'_>, channel: &mut Channel) -> Transition {
        let Self {
            mut handshake,
            main,
            server,
            answer,
        } = *self;
        let key = main.finished_key(Side::Server, channel.dialect);
        let (matched, aligned) = auth::read_finished(message, key, &mut handshake.transcript)?;
        let hash = handshake.transcript.hash();
        channel.set_read_key(main.traffic(Side::Server, &hash), aligned)?;
        let exporter = main.exporter(&hash);
        update_key_store(&handshake, &server, answer, channel);
        let origin = handshake.origin(server.into_identity(), answer.identity(), channel);
        handshake.confirm(matched, origin, (main, exporter), channel)
    }
}
