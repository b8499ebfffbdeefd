//! Full KEMTLS, from the server's `Certificate` on.

use alloc::boxed::Box;

use kem_certs::PrivateKey;
use kem_suite::KeyAlgorithm;

use super::ticket::Origin;
use super::{Handshake, fresh_origin};
use crate::channel::Channel;
use crate::identity::OwnIdentity;
use crate::msgs::Message;
use crate::schedule::{AuthenticatedSecret, HandshakeSecret, MainSecret};
use crate::state::{State, Transition, await_next};
use crate::{MessageKind, Mode, Side, auth};

pub(super) fn begin(
    mut handshake: Handshake,
    secret: HandshakeSecret,
    own: &OwnIdentity,
    channel: &mut Channel,
) -> Transition {
    channel.summary.mode = Some(Mode::Kemtls);
    let asked = handshake.request_certificate(true, channel);
    auth::send_certificate(Some(own), &mut handshake.transcript, channel);
    await_next(AwaitEncapsulation {
        handshake,
        secret,
        key: own.key.clone(),
        asked,
    })
}

struct AwaitEncapsulation {
    handshake: Handshake,
    secret: HandshakeSecret,
    key: PrivateKey,
    asked: bool,
}

impl State for AwaitEncapsulation {
    fn expects(&self) -> &'static [MessageKind] {
        &[MessageKind::KemEncapsulation]
    }

    fn handle(self: Box<Self>, message: Message<'_>, channel: &mut Channel) -> Transition {
        let aligned = message.aligned()?;
        let mut handshake = self.handshake;
        let transcript = &mut handshake.transcript;
        let shared = auth::read_encapsulation(message, &self.key, transcript, channel)?;
        let secret = self.secret.mix_server_kem(shared);
        let traffic = secret.traffic(&transcript.hash());
        channel.set_write_key(traffic.server)?;
        channel.set_read_key(traffic.client, aligned)?;
        channel.opener.await_proof_of_key(None);
        let server_algorithm = self.key.algorithm();
        match self.asked {
            true => await_next(AwaitCertificate {
                handshake,
                secret,
                server_algorithm,
            }),
            false => await_next(AwaitFinished {
                handshake,
                main: secret.mix_client_kem(None),
                origin: fresh_origin(server_algorithm, None, channel),
            }),
        }
    }
}

struct AwaitCertificate {
    handshake: Handshake,
    secret: AuthenticatedSecret,
    server_algorithm: KeyAlgorithm,
}

impl State for AwaitCertificate {
    fn expects(&self) -> &'static [MessageKind] {
        &[MessageKind::Certificate]
    }

    fn handle(self: Box<Self>, message: Message<'_>, channel: &mut Channel) -> Transition {
        let mut handshake = self.handshake;
        let client = handshake.read_certificate(message, true, channel)?;
        let shared = client.as_ref().map(|client| {
            auth::send_encapsulation(&client.key, &mut handshake.transcript, channel)
        });
        await_next(AwaitFinished {
            main: self.secret.mix_client_kem(shared.transpose()?),
            handshake,
            origin: fresh_origin(self.server_algorithm, client, channel),
        })
    }
}

struct AwaitFinished {
    handshake: Handshake,
    main: MainSecret,
    /// Its client is no more than a claim until this `Finished` is verified.
    origin: Origin,
}

impl State for AwaitFinished {
    fn expects(&self) -> &'static [MessageKind] {
        &[MessageKind::Finished]
    }

    fn handle(self: Box<Self>, message: Message<'_>, channel: &mut Channel) -> Transition {
        let (mut handshake, main) = (self.handshake, self.main);
        let transcript = &mut handshake.transcript;
        let key = main.finished_key(Side::Client, channel.dialect);
        let (matched, aligned) = auth::read_finished(message, key, transcript)?;
        channel.set_read_key(main.traffic(Side::Client, &transcript.hash()), aligned)?;
        let key = main.finished_key(Side::Server, channel.dialect);
        auth::send_finished(key, transcript, channel);
        let hash = transcript.hash();
        channel.set_write_key(main.traffic(Side::Server, &hash))?;
        let exporter = main.exporter(&hash);
        handshake.confirm(matched, self.origin, (main, exporter), channel)
    }
}
