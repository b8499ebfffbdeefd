//! KEMTLS with a pre-distributed key that the server has accepted (authkem-psk section 3).

use alloc::boxed::Box;

use super::hello::Exchange;
use super::offer::StoredKeyOffer;
use super::{Handshake, MayAcknowledge};
use crate::context::{Context, MayWrite};
use crate::msgs::EndOfEarlyData;
use crate::reassembly::Message;
use crate::schedule::{EarlySecret, HandshakeSecret, MainSecret, TrafficSecret};
use crate::state::{State, Transition, await_next};
use crate::summary::Fact;
use crate::transport::FirstUnder;
use crate::{MessageKind, Mode, PeerIdentity, Side, Standing, auth};

pub(super) fn begin(
    mut handshake: Handshake,
    exchange: Exchange,
    stored: StoredKeyOffer,
    early_auth_accepted: bool,
    cx: &mut Context<'_>,
) -> Transition {
    cx.report(Fact::Mode(Mode::KemtlsPdk, stored.server.algorithm()));
    let secret = EarlySecret::new(exchange.suite, stored.shared.as_bytes())
        .mix_ephemeral(exchange.ephemeral.as_bytes());
    let traffic = secret.traffic(&handshake.transcript.hash());
    cx.read_with(traffic.server, FirstUnder::ProofOfKey, exchange.aligned)?;
    let first_suite = exchange.suite == handshake.trust.config.0.settings.cipher_suites[0];
    let certificate_declined = stored.early_identity.is_some() && !early_auth_accepted;
    let early_data_possible =
        stored.early_data_time.is_some() && !certificate_declined && first_suite;
    let key_after_early_data = match early_data_possible && cx.has_records() {
        true => Some(traffic.client),
        false => cx.write_with(traffic.client).map(|()| None)?,
    };
    let flight = Flight {
        handshake,
        server: stored.server,
        identity: stored.early_identity.filter(|_| early_auth_accepted),
        key_after_early_data,
        certificate_unwanted: certificate_declined && first_suite,
    };
    await_next(AwaitExtensions {
        flight,
        secret,
        early_data_possible,
    })
}

/// What is carried through the server's flight.
struct Flight {
    handshake: Handshake,
    server: PeerIdentity,
    /// The credential in the early `Certificate`, if the server took it.
    identity: Option<usize>,
    /// `c hs traffic`, while 0-RTT records are or may be accepted.
    key_after_early_data: Option<TrafficSecret>,
    /// Whether the server could have read our early `Certificate`, and did not want to.
    certificate_unwanted: bool,
}

struct AwaitExtensions {
    flight: Flight,
    secret: HandshakeSecret,
    early_data_possible: bool,
}

impl State for AwaitExtensions {
    fn expects(&self) -> &'static [MessageKind] {
        &[MessageKind::EncryptedExtensions]
    }

    fn handle(self: Box<Self>, message: Message<'_>, cx: &mut Context<'_>) -> Transition {
        let Self {
            mut flight,
            secret,
            early_data_possible,
        } = *self;
        let possible = MayAcknowledge {
            early_data: early_data_possible,
            ..MayAcknowledge::default()
        };
        let reply = flight.handshake.read_extensions(message, possible, cx)?;
        if let Some(key) = flight.key_after_early_data.take_if(|_| !reply.early_data) {
            cx.write_with(key)?;
        }
        match flight.identity {
            Some(identity) => await_next(AwaitEncapsulation {
                flight,
                secret,
                identity,
            }),
            None => await_next(AwaitFinished {
                flight,
                main: secret.mix_client_kem(None),
            }),
        }
    }
}

struct AwaitEncapsulation {
    flight: Flight,
    secret: HandshakeSecret,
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
        await_next(AwaitFinished {
            flight: self.flight,
            main: self.secret.mix_client_kem(Some(shared)),
        })
    }
}

struct AwaitFinished {
    flight: Flight,
    main: MainSecret,
}

impl State for AwaitFinished {
    fn expects(&self) -> &'static [MessageKind] {
        &[MessageKind::Finished]
    }

    fn handle(self: Box<Self>, message: Message<'_>, cx: &mut Context<'_>) -> Transition {
        let Self { flight, main } = *self;
        let mut handshake = flight.handshake;
        let transcript = &mut handshake.transcript;
        let key = main.finished_key(Side::Server, cx.dialect());
        let (matched, aligned) = auth::read_finished(message, key, transcript)?;
        let hash = transcript.hash();
        cx.read_data_with(main.traffic(Side::Server, &hash), aligned)?;
        if let Some(key) = flight.key_after_early_data {
            cx.send(&EndOfEarlyData, transcript);
            cx.write_with(key)?;
        }
        let key = main.finished_key(Side::Client, cx.dialect());
        auth::send_finished(key, transcript, cx);
        cx.write_data_with(main.traffic(Side::Client, &hash), MayWrite::Now)?;
        let exporter = main.exporter(&hash);
        let trust = &handshake.trust;
        if let Some((store, key)) = trust
            .config
            .0
            .key_store
            .as_ref()
            .zip(trust.stored_key.as_ref())
            && key.standing() == Standing::Learned
            && flight.certificate_unwanted
        {
            // The next full handshake learns that the server has stopped asking.
            store.forget(&trust.server_name);
        }
        let origin = handshake.origin(flight.server, flight.identity, cx);
        handshake.confirm(matched, origin, (main, exporter), cx)
    }
}
