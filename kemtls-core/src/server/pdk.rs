//! KEMTLS with a pre-distributed key.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::time::Duration;

use kem_suite::KeyAlgorithm;

use super::config::ServerSettings;
use super::hello::{Acknowledged, Reply, read_after_early_records};
use super::{AwaitLastFinished, Handshake, fresh_origin, negotiate};
use crate::channel::Channel;
use crate::identity::ClaimedIdentity;
use crate::msgs::{Aligned, ClientHello, EncryptedExtensions, EndOfEarlyData, Message};
use crate::platform::clock::{self, Time};
use crate::schedule::{EarlySecret, TrafficSecret, TranscriptHash};
use crate::state::{State, Transition, await_next};
use crate::{CipherSuite, Error, MessageKind, Mode, Side, Violation, auth};

/// A stored key that we hold and accept, and our decisions on what came with it.
pub(super) struct Accepted {
    server_algorithm: KeyAlgorithm,
    early: EarlySecret,
    early_auth: bool,
    /// Set if only the replay check stands between us and accepting 0-RTT data.
    early_data: Option<Stamp>,
    announced_early_data: bool,
    declined_early_auth: bool,
}

struct Stamp {
    ciphertext: Vec<u8>,
    sent_at: Time,
}

/// Decides on `early_auth`, then the stored key, then `early_data`.
pub(super) fn accept(
    config: &ServerSettings,
    hello: &ClientHello<'_>,
    suite: CipherSuite,
    channel: &mut Channel,
) -> Result<Option<Accepted>, Error> {
    let offer = &hello.extras;
    let Some(stored) = offer.stored_key else {
        return Ok(None);
    };
    let Some(key) = negotiate::stored_key(config, stored.fingerprint, channel) else {
        return Ok(None);
    };
    if let KeyAlgorithm::Kem(kem) = key.algorithm()
        && stored.ciphertext.len() != kem.ciphertext_len()
    {
        return Err(Violation::BadEncapsulation.into());
    }
    let first_suite = negotiate::is_first_suite(hello, suite);
    let early_auth = offer.early_auth && config.client_auth.is_some() && first_suite;
    if !early_auth && config.requires_client_certificate() {
        return Ok(None);
    }
    let early_data_possible = offer.early_data
        && config.replay_guard.is_some()
        && early_auth == offer.early_auth
        && first_suite
        && channel.summary.alpn.as_deref()
            == offer.alpn.as_ref().and_then(|list| list.iter().next());
    let millis = offer.early_data_time.filter(|_| early_data_possible);
    let sent_at = millis.and_then(|ms| clock::after_epoch(Duration::from_millis(ms)));
    let shared = auth::decapsulate(&key, stored.ciphertext, channel)?;
    Ok(Some(Accepted {
        server_algorithm: key.algorithm(),
        early: EarlySecret::new(suite, shared.as_bytes()),
        early_auth,
        early_data: sent_at.map(|sent_at| Stamp {
            ciphertext: stored.ciphertext.to_vec(),
            sent_at,
        }),
        announced_early_data: offer.early_data,
        declined_early_auth: offer.early_auth && !early_auth,
    }))
}

pub(super) fn begin(
    handshake: Handshake,
    reply: Reply,
    accepted: Accepted,
    aligned: Aligned,
    channel: &mut Channel,
) -> Transition {
    channel.summary.mode = Some(Mode::KemtlsPdk);
    channel.summary.server_algorithm = Some(accepted.server_algorithm);
    let pending = PendingReply {
        hello_hash: handshake.transcript.hash(),
        handshake,
        reply,
        accepted,
    };
    if !pending.accepted.early_auth {
        return pending.send(None, aligned, channel);
    }
    let early = &pending.accepted.early;
    channel.set_read_key(early.early_handshake_traffic(&pending.hello_hash), aligned)?;
    channel.opener.await_proof_of_key(None);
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

    fn handle(self: Box<Self>, message: Message<'_>, channel: &mut Channel) -> Transition {
        let aligned = message.aligned()?;
        let mut pending = self.0;
        let chain = auth::read_certificate(message, &mut pending.handshake.transcript, channel)?;
        if chain.is_empty() {
            return Err(Violation::EmptyEarlyCertificate.into());
        }
        let client = pending
            .handshake
            .config
            .0
            .check_client(&chain, true, channel)?;
        pending.send(client, aligned, channel)
    }
}

impl PendingReply {
    /// Sends the server's whole flight.
    fn send(
        self,
        client: Option<ClaimedIdentity>,
        aligned: Aligned,
        channel: &mut Channel,
    ) -> Transition {
        let (mut handshake, accepted) = (self.handshake, self.accepted);
        let guard = handshake.config.0.replay_guard.as_ref();
        let early_data = guard
            .zip(accepted.early_data)
            .is_some_and(|(guard, stamp)| {
                guard.admit(&stamp.ciphertext, stamp.sent_at, channel.now)
            });
        channel.summary.early_data.settle(early_data);
        let early_key = early_data.then(|| accepted.early.early_data_traffic(&self.hello_hash));
        let acknowledged = match client {
            Some(_) => Acknowledged::StoredKeyAndEarlyAuth,
            None => Acknowledged::StoredKey,
        };
        let early = Some(accepted.early);
        let (secret, client_key) = self
            .reply
            .send(early, acknowledged, &mut handshake, channel)?;
        let extensions = EncryptedExtensions {
            early_data,
            ..EncryptedExtensions::default()
        };
        handshake.send_extensions(extensions, channel);
        let shared = client.as_ref().map(|client| {
            auth::send_encapsulation(&client.key, &mut handshake.transcript, channel)
        });
        let main = secret.mix_client_kem(shared.transpose()?);
        let [client_finished, server_finished] =
            [Side::Client, Side::Server].map(|side| main.finished_key(side, channel.dialect));
        let last = AwaitLastFinished {
            secrets: handshake.finish_first(server_finished, main, channel)?,
            handshake,
            key: client_finished,
            origin: fresh_origin(accepted.server_algorithm, client, channel),
        };
        // If the client named a certificate, only the holder of its key can read what we write.
        channel.writable = true;
        if let Some(early_key) = early_key {
            channel.set_read_key(early_key, aligned)?;
            return await_next(AwaitEndOfEarlyData { last, client_key });
        }
        let declined_any = accepted.announced_early_data || accepted.declined_early_auth;
        read_after_early_records(client_key, declined_any, aligned, channel)?;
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

    fn handle(mut self: Box<Self>, message: Message<'_>, channel: &mut Channel) -> Transition {
        EndOfEarlyData::parse(message.body())?;
        self.last.handshake.transcript.add(message.bytes);
        channel.set_read_key(self.client_key, message.aligned()?)?;
        await_next(self.last)
    }
}
