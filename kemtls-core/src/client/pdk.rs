//! KEMTLS with a pre-distributed key that the server has accepted.

use alloc::boxed::Box;

use super::hello::Exchange;
use super::offer::StoredKeyOffer;
use super::{Handshake, MayAcknowledge};
use crate::channel::Channel;
use crate::msgs::{EndOfEarlyData, Message};
use crate::schedule::{EarlySecret, HandshakeSecret, MainSecret, TrafficSecret};
use crate::state::{State, Transition, await_next};
use crate::{MessageKind, Mode, PeerIdentity, Side, Standing, auth};

pub(super) fn begin(
    handshake: Handshake,
    exchange: Exchange,
    stored: StoredKeyOffer,
    early_auth_accepted: bool,
    channel: &mut Channel,
) -> Transition {
    channel.summary.mode = Some(Mode::KemtlsPdk);
    channel.summary.server_algorithm = Some(stored.server.algorithm());
    let secret = EarlySecret::new(exchange.suite, stored.shared.as_bytes())
        .mix_ephemeral(exchange.ephemeral.as_bytes());
    let traffic = secret.traffic(&handshake.transcript.hash());
    channel.set_read_key(traffic.server, exchange.aligned)?;
    channel.opener.await_proof_of_key(None);
    let first_suite = exchange.suite == handshake.trust.config.0.settings.cipher_suites[0];
    let certificate_declined = stored.early_identity.is_some() && !early_auth_accepted;
    let early_data_possible =
        stored.early_data_time.is_some() && !certificate_declined && first_suite;
    let key_after_early_data = match early_data_possible {
        true => Some(traffic.client),
        false => channel.set_write_key(traffic.client).map(|()| None)?,
    };
    let flight = Flight {
        handshake,
        server: stored.server,
        identity: stored.early_identity.filter(|_| early_auth_accepted),
        key_after_early_data,
        certificate_unwanted: certificate_declined && first_suite,
    };
    await_next(AwaitExtensions { flight, secret })
}

/// What is carried through the server's flight.
struct Flight {
    handshake: Handshake,
    server: PeerIdentity,
    /// The credential in the early `Certificate`, if the server took it.
    identity: Option<usize>,
    /// `c hs traffic`, while 0-RTT data is or may be accepted.
    key_after_early_data: Option<TrafficSecret>,
    /// Whether the server could have read our early `Certificate`, and did not want to.
    certificate_unwanted: bool,
}

struct AwaitExtensions {
    flight: Flight,
    secret: HandshakeSecret,
}

impl State for AwaitExtensions {
    fn expects(&self) -> &'static [MessageKind] {
        &[MessageKind::EncryptedExtensions]
    }

    fn handle(self: Box<Self>, message: Message<'_>, channel: &mut Channel) -> Transition {
        let Self { mut flight, secret } = *self;
        let possible = MayAcknowledge {
            early_data: flight.key_after_early_data.is_some(),
            ..MayAcknowledge::default()
        };
        let reply = flight
            .handshake
            .read_extensions(message, possible, channel)?;
        if let Some(key) = flight.key_after_early_data.take_if(|_| !reply.early_data) {
            channel.set_write_key(key)?;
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

    fn handle(mut self: Box<Self>, message: Message<'_>, channel: &mut Channel) -> Transition {
        let handshake = &mut self.flight.handshake;
        let key = handshake.identity(self.identity).key.clone();
        let shared = auth::read_encapsulation(message, &key, &mut handshake.transcript, channel)?;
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

    fn handle(self: Box<Self>, message: Message<'_>, channel: &mut Channel) -> Transition {
        let Self { flight, main } = *self;
        let mut handshake = flight.handshake;
        let transcript = &mut handshake.transcript;
        let key = main.finished_key(Side::Server, channel.dialect);
        let (matched, aligned) = auth::read_finished(message, key, transcript)?;
        let hash = transcript.hash();
        channel.set_read_key(main.traffic(Side::Server, &hash), aligned)?;
        if let Some(key) = flight.key_after_early_data {
            channel.send(&EndOfEarlyData, transcript);
            channel.set_write_key(key)?;
        }
        let key = main.finished_key(Side::Client, channel.dialect);
        auth::send_finished(key, transcript, channel);
        channel.set_write_key(main.traffic(Side::Client, &hash))?;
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
        let origin = handshake.origin(flight.server, flight.identity, channel);
        handshake.confirm(matched, origin, (main, exporter), channel)
    }
}
