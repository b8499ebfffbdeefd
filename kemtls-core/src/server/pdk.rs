//! KEMTLS with a pre-distributed key (authkem-psk section 3).

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::time::Duration;

use kem_suite::KeyAlgorithm;

use super::hello::{Acknowledged, Reply};
use super::negotiate::Terms;
use super::{AwaitLastFinished, Handshake, fresh_origin, negotiate};
use crate::context::{Context, MayWrite};
use crate::identity::{ClaimedIdentity, Method};
use crate::msgs::{EncryptedExtensions, EndOfEarlyData};
use crate::platform::clock::{self, Time};
use crate::reassembly::{Aligned, Message};
use crate::schedule::{EarlySecret, TrafficSecret, TranscriptHash};
use crate::state::{State, Transition, await_next};
use crate::summary::Fact;
use crate::transport::FirstUnder;
use crate::{Error, MessageKind, Mode, Side, Violation, auth};

/// A stored key that we hold and accept, and our decisions on what came with it.
pub(super) struct Accepted {
    server_algorithm: KeyAlgorithm,
    early: EarlySecret,
    certificate: Early<()>,
    /// Wanted if only the replay check stands between us and accepting it.
    data: Early<Stamp>,
}

/// Something that may follow the hello in early records.
enum Early<T> {
    NotOffered,
    Declined,
    Wanted(T),
}

impl<T> Early<T> {
    fn new(offered: bool, wanted: Option<T>) -> Self {
        match wanted {
            _ if !offered => Self::NotOffered,
            Some(wanted) => Self::Wanted(wanted),
            None => Self::Declined,
        }
    }
}

struct Stamp {
    ciphertext: Vec<u8>,
    sent_at: Time,
}

/// Decides on `early_auth`, then the stored key, then `early_data` (authkem-psk section 4.2).
pub(super) fn accept(
    terms: &Terms<'_, '_>,
    cx: &mut Context<'_>,
) -> Result<Option<Accepted>, Error> {
    let (config, offer) = (terms.config, &terms.hello.extras);
    let Some(stored) = offer.stored_key else {
        return Ok(None);
    };
    let Some(key) = terms.stored_key(stored.fingerprint, cx) else {
        return Ok(None);
    };
    if let KeyAlgorithm::Kem(kem) = key.algorithm()
        && stored.ciphertext.len() != kem.ciphertext_len()
    {
        return Err(Violation::BadEncapsulation.into());
    }
    let first_suite = negotiate::is_first_suite(terms.hello, terms.suite);
    let wants_certificate = config.client_auth.is_some() && first_suite;
    let certificate = Early::new(offer.early_auth, wants_certificate.then_some(()));
    if config.requires_client_certificate() && !matches!(certificate, Early::Wanted(())) {
        return Ok(None);
    }
    let wants_data = config.replay_guard.is_some()
        && !matches!(certificate, Early::Declined)
        && first_suite
        && terms.alpn == offer.alpn.as_ref().and_then(|list| list.iter().next())
        && cx
            .quic()
            .is_none_or(|quic| quic.still_has_limits(offer.early_data_limits));
    let stamp = offer
        .early_data_time
        .filter(|_| wants_data)
        .and_then(|millis| {
            Some(Stamp {
                sent_at: clock::after_epoch(Duration::from_millis(millis))?,
                ciphertext: stored.ciphertext.to_vec(),
            })
        });
    let shared = auth::decapsulate(&*key, stored.ciphertext, cx)?;
    Ok(Some(Accepted {
        server_algorithm: key.algorithm(),
        early: EarlySecret::new(terms.suite, shared.as_bytes()),
        certificate,
        data: Early::new(offer.early_data, stamp),
    }))
}

pub(super) fn begin(
    mut handshake: Handshake,
    reply: Reply,
    accepted: Accepted,
    aligned: Aligned,
    cx: &mut Context<'_>,
) -> Transition {
    cx.report(Fact::Mode(Mode::KemtlsPdk, accepted.server_algorithm));
    let pending = PendingReply {
        hello_hash: handshake.transcript.hash(),
        handshake,
        reply,
        accepted,
    };
    let Early::Wanted(()) = pending.accepted.certificate else {
        return pending.send(None, aligned, cx);
    };
    let secret = pending
        .accepted
        .early
        .early_handshake_traffic(&pending.hello_hash);
    cx.read_with(secret, FirstUnder::ProofOfKey, aligned)?;
    await_next(AwaitEarlyCertificate(pending))
}

struct PendingReply {
    handshake: Handshake,
    hello_hash: TranscriptHash,
    reply: Reply,
    accepted: Accepted,
}

struct AwaitEarlyCertificate(PendingReply);

impl State for AwaitEarlyCertificate {
    fn expects(&self) -> &'static [MessageKind] {
        &[MessageKind::Certificate]
    }

    fn handle(self: Box<Self>, message: Message<'_>, cx: &mut Context<'_>) -> Transition {
        let aligned = message.aligned()?;
        let mut pending = self.0;
        let chain = auth::read_certificate(message, &mut pending.handshake.transcript, cx)?;
        if chain.is_empty() {
            return Err(Violation::EmptyEarlyCertificate.into());
        }
        let Handshake { config, held, .. } = &pending.handshake;
        let client = config
            .0
            .check_client(&held.complete(chain), Method::Kem, cx)?;
        pending.send(client, aligned, cx)
    }
}

impl PendingReply {
    /// Sends the server's whole flight.
    fn send(
        self,
        client: Option<ClaimedIdentity>,
        aligned: Aligned,
        cx: &mut Context<'_>,
    ) -> Transition {
        let (mut handshake, accepted) = (self.handshake, self.accepted);
        let guard = handshake.config.0.replay_guard.as_ref();
        let early_data = match (&accepted.data, guard) {
            (Early::Wanted(stamp), Some(guard)) => {
                guard.admit(&stamp.ciphertext, stamp.sent_at, cx.now())
            }
            _ => false,
        };
        cx.report(Fact::EarlyData {
            accepted: early_data,
        });
        let early_key = early_data.then(|| accepted.early.early_data_traffic(&self.hello_hash));
        let acknowledged = match client {
            Some(_) => Acknowledged::StoredKeyAndEarlyAuth,
            None => Acknowledged::StoredKey,
        };
        let early = Some(accepted.early);
        let (secret, traffic) = self.reply.send(early, acknowledged, &mut handshake, cx)?;
        cx.write_with(traffic.server)?;
        let extensions = EncryptedExtensions {
            early_data,
            ..EncryptedExtensions::default()
        };
        handshake.send_extensions(extensions, cx);
        let shared = client
            .as_ref()
            .map(|client| auth::send_encapsulation(&client.key, &mut handshake.transcript, cx));
        let main = secret.mix_client_kem(shared.transpose()?);
        let [client_finished, server_finished] =
            [Side::Client, Side::Server].map(|side| main.finished_key(side, cx.dialect()));
        let last = AwaitLastFinished {
            // If the client named a certificate, only the holder of its key can read what we write.
            secrets: handshake.finish_first(server_finished, main, MayWrite::Now, cx)?,
            handshake,
            key: client_finished,
            origin: fresh_origin(accepted.server_algorithm, client, cx),
        };
        let first = match (early_key, accepted.certificate, accepted.data) {
            (Some(early_key), ..) if cx.has_records() => {
                cx.read_with(early_key, FirstUnder::NextMessage, aligned)?;
                return await_next(AwaitEndOfEarlyData {
                    last,
                    client_key: traffic.client,
                });
            }
            // Without records, 0-RTT data travels beside the handshake and has no end.
            (Some(early_key), ..) => {
                cx.read_with(early_key, FirstUnder::NextMessage, aligned)?;
                FirstUnder::NextMessage
            }
            (None, Early::NotOffered | Early::Wanted(()), Early::NotOffered) => {
                FirstUnder::NextMessage
            }
            (None, ..) => FirstUnder::DeclinedEarlyRecords,
        };
        cx.read_with(traffic.client, first, aligned)?;
        await_next(last)
    }
}

struct AwaitEndOfEarlyData {
    last: AwaitLastFinished,
    client_key: TrafficSecret,
}

impl State for AwaitEndOfEarlyData {
    fn expects(&self) -> &'static [MessageKind] {
        &[MessageKind::EndOfEarlyData]
    }

    fn handle(mut self: Box<Self>, message: Message<'_>, cx: &mut Context<'_>) -> Transition {
        EndOfEarlyData::parse(message.body())?;
        self.last.handshake.transcript.add(message.bytes);
        cx.read_with(self.client_key, FirstUnder::NextMessage, message.aligned()?)?;
        await_next(self.last)
    }
}
