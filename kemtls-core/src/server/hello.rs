//! From `ClientHello` to `ServerHello`, which all modes share.

use alloc::boxed::Box;
use alloc::vec::Vec;

use kem_suite::{Group, SharedSecret};

use super::{Handshake, kem, negotiate, pdk, signed, ticket};
use crate::channel::Channel;
use crate::identity::{OwnIdentity, is_kem};
use crate::msgs::{
    Aligned, ClientHello, EncryptedExtensions, HelloRetryRequest, Message, ServerHello,
};
use crate::schedule::{EarlySecret, HandshakeSecret, TrafficSecret, Transcript};
use crate::state::{State, Transition, await_next};
use crate::{CipherSuite, Error, MessageKind, OfferStatus, Operation, ServerConfig, Violation};

pub(crate) fn start(config: &ServerConfig) -> Box<dyn State> {
    Box::new(AwaitClientHello {
        config: config.clone(),
    })
}

struct AwaitClientHello {
    config: ServerConfig,
}

impl State for AwaitClientHello {
    fn expects(&self) -> &'static [MessageKind] {
        &[MessageKind::ClientHello]
    }

    fn handle(self: Box<Self>, message: Message<'_>, channel: &mut Channel) -> Transition {
        let hello = ClientHello::parse(message.body())?;
        let aligned = message.aligned()?;
        channel.client_random = *hello.random;
        channel.outgoing.owes_change_cipher_spec = !hello.session_id.is_empty();
        let summary = &mut channel.summary;
        summary.stored_key = OfferStatus::pending_if(hello.extras.stored_key.is_some());
        summary.early_data = OfferStatus::pending_if(hello.extras.early_data);
        summary.server_name = negotiate::server_name(&hello)?;
        let suite = negotiate::cipher_suite(&self.config.0, &hello)?;
        summary.cipher_suite = Some(suite);
        let group = negotiate::group(&self.config.0, &hello)?;
        summary.group = Some(group);
        let round = Round {
            config: self.config,
            transcript: Transcript::new(suite.hash()),
            suite,
            group,
        };
        match hello.share_for(group) {
            Some(share) => round.answer(&hello, share, message.bytes, aligned, channel),
            None => round.ask_for_share(&hello, message.bytes, channel),
        }
    }
}

/// The choices that a `HelloRetryRequest` fixes.
struct Round {
    config: ServerConfig,
    /// Everything before the `ClientHello` that is answered.
    transcript: Transcript,
    suite: CipherSuite,
    group: Group,
}

impl Round {
    fn ask_for_share(
        mut self,
        hello: &ClientHello<'_>,
        hello_bytes: &[u8],
        channel: &mut Channel,
    ) -> Transition {
        self.transcript.add(hello_bytes);
        self.transcript = self.transcript.restart_for_retry();
        let retry = HelloRetryRequest {
            session_id: hello.session_id,
            cipher_suite: self.suite.code(),
            group: Some(self.group.code()),
            cookie: None,
        };
        channel.send(&retry, &mut self.transcript);
        channel.outgoing.seal_flight()?;
        channel.outgoing.send_owed_change_cipher_spec();
        channel.summary.hello_retry = true;
        channel.summary.early_data.settle(false);
        if hello.extras.announces_early_records() {
            let limit = channel.limits.skipped_records();
            channel.opener.skip_early_records(limit);
        }
        await_next(AwaitSecondHello {
            round: self,
            unchanging: unchanging_parts(hello),
        })
    }

    /// Picks the mode.
    fn answer(
        self,
        hello: &ClientHello<'_>,
        share: &[u8],
        hello_bytes: &[u8],
        aligned: Aligned,
        channel: &mut Channel,
    ) -> Transition {
        let (config, mut transcript) = (&self.config.0, self.transcript);
        channel.summary.alpn = negotiate::alpn(config, hello)?;
        let ticket = ticket::redeem(config, hello, hello_bytes, &transcript, self.suite, channel)?;
        transcript.add(hello_bytes);
        let handshake = Handshake {
            config: self.config.clone(),
            transcript,
            wants_tickets: hello.extras.wants_tickets(),
        };
        let reply =
            |channel: &mut Channel| Reply::new(self.suite, self.group, hello, share, channel);
        let stored_key = pdk::accept(config, hello, self.suite, channel)?;
        channel.summary.stored_key.settle(stored_key.is_some());
        if let Some(accepted) = stored_key {
            return pdk::begin(handshake, reply(channel)?, accepted, aligned, channel);
        }
        channel.summary.early_data.settle(false);
        if let Some(ticket) = ticket {
            return signed::resume(handshake, reply(channel)?, ticket, aligned, channel);
        }
        let (own, scheme) = negotiate::credential(config, hello, channel)?;
        let reply = reply(channel)?;
        begin_full(handshake, reply, (own, scheme), hello, aligned, channel)
    }
}

fn begin_full(
    mut handshake: Handshake,
    reply: Reply,
    (own, scheme): (OwnIdentity, u16),
    hello: &ClientHello<'_>,
    aligned: Aligned,
    channel: &mut Channel,
) -> Transition {
    channel.summary.server_algorithm = Some(own.key.algorithm());
    let by_kem = is_kem(own.key.algorithm());
    let (secret, client_key) = reply.send(None, Acknowledged::Nothing, &mut handshake, channel)?;
    read_after_early_records(
        client_key,
        hello.extras.announces_early_records(),
        aligned,
        channel,
    )?;
    let mut offered_hashes = hello.extras.cached_certificates();
    let cached = !by_kem && offered_hashes.any(|hash| hash == own.certificate.hash);
    // RFC 6066 asks for the acknowledgement when the name guided the choice of certificate.
    let had_choice = handshake.config.0.settings.identities.len() > 1;
    let extensions = EncryptedExtensions {
        server_name: had_choice && channel.summary.server_name.is_some(),
        cached_certificate: cached,
        ..EncryptedExtensions::default()
    };
    handshake.send_extensions(extensions, channel);
    match by_kem {
        true => kem::begin(handshake, secret, &own, channel),
        false => signed::begin(handshake, secret, (&own, scheme), cached, channel),
    }
}

/// Moves to `c hs traffic`, past any early records that we declined.
pub(super) fn read_after_early_records(
    client_key: TrafficSecret,
    declined_any: bool,
    aligned: Aligned,
    channel: &mut Channel,
) -> Result<(), Error> {
    channel.set_read_key(client_key, aligned)?;
    if declined_any {
        let limit = channel.limits.skipped_records();
        channel.opener.skip_early_records(limit);
    }
    Ok(())
}

struct AwaitSecondHello {
    round: Round,
    unchanging: [Vec<u8>; 5],
}

/// The parts of a hello that we rely on across a retry. Both hellos are in the transcript.
fn unchanging_parts(hello: &ClientHello<'_>) -> [Vec<u8>; 5] {
    let stored = hello.extras.stored_key;
    [
        Some(&hello.random[..]),
        Some(hello.session_id),
        hello.extras.server_name,
        stored.map(|stored| stored.fingerprint),
        stored.map(|stored| stored.ciphertext),
    ]
    .map(|part| part.unwrap_or_default().to_vec())
}

impl State for AwaitSecondHello {
    fn expects(&self) -> &'static [MessageKind] {
        &[MessageKind::ClientHello]
    }

    /// RFC 9846 section 4.2.2.
    fn handle(self: Box<Self>, message: Message<'_>, channel: &mut Channel) -> Transition {
        let hello = ClientHello::parse(message.body())?;
        let aligned = message.aligned()?;
        let round = self.round;
        let follows = unchanging_parts(&hello) == self.unchanging
            && hello.cipher_suites.contains(round.suite.code())
            && hello.groups.contains(round.group.code())
            && hello.key_shares.len() == 1
            && !hello.extras.announces_early_records()
            && hello.extras.early_data_time.is_none();
        let share = hello.share_for(round.group).filter(|_| follows);
        let share = share.ok_or(Violation::ChangedAfterRetry)?;
        round.answer(&hello, share, message.bytes, aligned, channel)
    }
}

/// A `ServerHello` that is ready but for its acknowledgements.
pub(super) struct Reply {
    pub(super) suite: CipherSuite,
    group: Group,
    session_id: Vec<u8>,
    key_share: Vec<u8>,
    ephemeral: SharedSecret,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Acknowledged {
    Nothing,
    StoredKey,
    StoredKeyAndEarlyAuth,
    Ticket(u16),
}

impl Reply {
    fn new(
        suite: CipherSuite,
        group: Group,
        hello: &ClientHello<'_>,
        share: &[u8],
        channel: &mut Channel,
    ) -> Result<Self, Error> {
        let (key_share, ephemeral) = channel
            .perform(Operation::KeyExchange, |random| {
                group.respond(share, random)
            })
            .map_err(|error| Error::from_kem(error, Violation::BadKeyShare))?;
        Ok(Self {
            suite,
            group,
            session_id: hello.session_id.to_vec(),
            key_share,
            ephemeral,
        })
    }

    /// Sends it and moves to `s hs traffic`. Returns `HS` and `c hs traffic`.
    pub(super) fn send(
        self,
        early: Option<EarlySecret>,
        acknowledged: Acknowledged,
        handshake: &mut Handshake,
        channel: &mut Channel,
    ) -> Result<(HandshakeSecret, TrafficSecret), Error> {
        let early_auth = acknowledged == Acknowledged::StoredKeyAndEarlyAuth;
        let hello = ServerHello {
            random: &channel.randomness.array()?,
            session_id: &self.session_id,
            cipher_suite: self.suite.code(),
            group: self.group.code(),
            key_share: &self.key_share,
            stored_key: early_auth || acknowledged == Acknowledged::StoredKey,
            early_auth,
            selected_ticket: match acknowledged {
                Acknowledged::Ticket(index) => Some(index),
                _ => None,
            },
        };
        channel.send(&hello, &mut handshake.transcript);
        let secret = match early {
            Some(early) => early.mix_ephemeral(self.ephemeral.as_bytes()),
            None => HandshakeSecret::from_ephemeral(self.suite, self.ephemeral.as_bytes()),
        };
        let traffic = secret.traffic(&handshake.transcript.hash());
        channel.set_write_key(traffic.server)?;
        Ok((secret, traffic.client))
    }
}
