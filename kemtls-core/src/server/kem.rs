//! Full KEMTLS, from the server's `Certificate` on (authkem sections 3 and 3.1).

use alloc::boxed::Box;
use alloc::sync::Arc;

use kem_suite::KeyAlgorithm;

use super::ticket::Origin;
use super::{Handshake, fresh_origin};
use crate::context::{Context, MayWrite};
use crate::identity::{Identity, Method, Omitted};
use crate::reassembly::Message;
use crate::schedule::{AuthenticatedSecret, HandshakeSecret, MainSecret};
use crate::seams::OwnKey;
use crate::state::{State, Transition, await_next};
use crate::summary::Fact;
use crate::transport::FirstUnder;
use crate::{MessageKind, Mode, Side, auth};

pub(super) fn begin(
    mut handshake: Handshake,
    secret: HandshakeSecret,
    (own, omitted): (&Identity, Omitted),
    cx: &mut Context<'_>,
) -> Transition {
    cx.report(Fact::Mode(Mode::Kemtls, own.key.algorithm()));
    let asked = handshake.request_certificate(Method::Kem, cx);
    auth::send_certificate(own, omitted, &mut handshake.transcript, cx);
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
    key: Arc<dyn OwnKey>,
    asked: bool,
}

impl State for AwaitEncapsulation {
    fn expects(&self) -> &'static [MessageKind] {
        &[MessageKind::KemEncapsulation]
    }

    fn handle(self: Box<Self>, message: Message<'_>, cx: &mut Context<'_>) -> Transition {
        let aligned = message.aligned()?;
        let mut handshake = self.handshake;
        let transcript = &mut handshake.transcript;
        let shared = auth::read_encapsulation(message, &*self.key, transcript, cx)?;
        let secret = self.secret.mix_server_kem(shared);
        let traffic = secret.traffic(&transcript.hash());
        cx.write_with(traffic.server)?;
        cx.read_with(traffic.client, FirstUnder::ProofOfKey, aligned)?;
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
                origin: fresh_origin(server_algorithm, None, cx),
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

    fn handle(self: Box<Self>, message: Message<'_>, cx: &mut Context<'_>) -> Transition {
        let mut handshake = self.handshake;
        let client = handshake.read_certificate(message, Method::Kem, cx)?;
        let shared = client
            .as_ref()
            .map(|client| auth::send_encapsulation(&client.key, &mut handshake.transcript, cx));
        await_next(AwaitFinished {
            main: self.secret.mix_client_kem(shared.transpose()?),
            handshake,
            origin: fresh_origin(self.server_algorithm, client, cx),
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

    fn handle(self: Box<Self>, message: Message<'_>, cx: &mut Context<'_>) -> Transition {
        let (mut handshake, main) = (self.handshake, self.main);
        let transcript = &mut handshake.transcript;
        let key = main.finished_key(Side::Client, cx.dialect());
        let (matched, aligned) = auth::read_finished(message, key, transcript)?;
        cx.read_data_with(main.traffic(Side::Client, &transcript.hash()), aligned)?;
        let key = main.finished_key(Side::Server, cx.dialect());
        auth::send_finished(key, transcript, cx);
        let hash = transcript.hash();
        cx.write_data_with(main.traffic(Side::Server, &hash), MayWrite::Now)?;
        let exporter = main.exporter(&hash);
        handshake.confirm(matched, self.origin, (main, exporter), cx)
    }
}
