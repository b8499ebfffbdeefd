//! Full KEMTLS, from the client's `KEMEncapsulation` on (authkem sections 3 and 3.1).

use alloc::boxed::Box;

use super::Handshake;
use super::full::{Answer, remember_server};
use crate::context::{Context, MayWrite};
use crate::identity::ClaimedIdentity;
use crate::reassembly::{Aligned, Message};
use crate::schedule::{
    ApplicationSecret, AuthenticatedSecret, HandshakeSecret, MainSecret, VerifyData,
};
use crate::state::{State, Transition, await_next};
use crate::transport::FirstUnder;
use crate::{MessageKind, Side, auth};

/// What is carried to the end of the handshake.
pub(super) struct Flight {
    pub(super) handshake: Handshake,
    pub(super) server: ClaimedIdentity,
    pub(super) answer: Answer,
    pub(super) may_write: MayWrite,
}

pub(super) fn begin(
    mut flight: Flight,
    secret: HandshakeSecret,
    aligned: Aligned,
    cx: &mut Context<'_>,
) -> Transition {
    let transcript = &mut flight.handshake.transcript;
    let secret = secret.mix_server_kem(auth::send_encapsulation(
        &flight.server.key,
        transcript,
        cx,
    )?);
    let traffic = secret.traffic(&transcript.hash());
    cx.write_with(traffic.client)?;
    cx.read_with(traffic.server, FirstUnder::ProofOfKeyOrAlert, aligned)?;
    flight.answer.send(&mut flight.handshake, cx);
    match flight.answer.identity() {
        Some(identity) => await_next(AwaitEncapsulation {
            flight,
            secret,
            identity,
        }),
        None => finish(flight, secret.mix_client_kem(None), cx),
    }
}

struct AwaitEncapsulation {
    flight: Flight,
    secret: AuthenticatedSecret,
    identity: usize,
}

impl State for AwaitEncapsulation {
    fn expects(&self) -> &'static [MessageKind] {
        &[MessageKind::KemEncapsulation]
    }

    fn handle(mut self: Box<Self>, message: Message<'_>, cx: &mut Context<'_>) -> Transition {
        let handshake = &mut self.flight.handshake;
        let key = handshake.identity(self.identity).key.clone();
        let shared = auth::read_encapsulation(message, &*key, &mut handshake.transcript, cx)?;
        finish(self.flight, self.secret.mix_client_kem(Some(shared)), cx)
    }
}

/// Sends our `Finished`. The server has proved nothing yet (authkem section 3.4), but all that it
/// has left to send follows from what we know.
fn finish(mut flight: Flight, main: MainSecret, cx: &mut Context<'_>) -> Transition {
    let transcript = &mut flight.handshake.transcript;
    auth::send_finished(
        main.finished_key(Side::Client, cx.dialect()),
        transcript,
        cx,
    );
    cx.write_data_with(
        main.traffic(Side::Client, &transcript.hash()),
        flight.may_write,
    )?;
    let expected = auth::expect_finished(main.finished_key(Side::Server, cx.dialect()), transcript);
    let server_traffic = main.traffic(Side::Server, &transcript.hash());
    cx.foresee_reading_with(&server_traffic);
    await_next(AwaitFinished {
        flight,
        main,
        expected,
        server_traffic,
    })
}

struct AwaitFinished {
    flight: Flight,
    main: MainSecret,
    expected: VerifyData,
    server_traffic: ApplicationSecret,
}

impl State for AwaitFinished {
    fn expects(&self) -> &'static [MessageKind] {
        &[MessageKind::Finished]
    }

    fn handle(self: Box<Self>, message: Message<'_>, cx: &mut Context<'_>) -> Transition {
        let matched = self.expected.check(message)?;
        cx.read_data_with(self.server_traffic, message.aligned()?)?;
        let Flight {
            mut handshake,
            server,
            answer,
            ..
        } = self.flight;
        let exporter = self.main.exporter(&handshake.transcript.hash());
        remember_server(&handshake, &server, answer, cx);
        let origin = handshake.origin(server.into_identity(), answer.identity(), cx);
        handshake.confirm(matched, origin, (self.main, exporter), cx)
    }
}
