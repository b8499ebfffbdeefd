//! From `ClientHello` to `ServerHello`, which all modes share.

use alloc::boxed::Box;
use alloc::vec::Vec;

use kem_certs::pki_types::ServerName;
use kem_suite::{Group, SharedSecret};

use super::negotiate::Terms;
use super::{Handshake, kem, mismatch, negotiate, pdk, signed, ticket};
use crate::context::Context;
use crate::identity::{Identity, Method};
use crate::msgs::{ClientHello, EncryptedExtensions, HelloRetryRequest, ServerHello};
use crate::reassembly::{Aligned, Message};
use crate::schedule::{EarlySecret, HandshakeSecret, TrafficSecrets, Transcript};
use crate::state::{State, Transition, await_next};
use crate::summary::Fact;
use crate::transport::{FirstUnder, Intent};
use crate::{CipherSuite, Error, MessageKind, Operation, ServerConfig, Violation};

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

    fn handle(self: Box<Self>, message: Message<'_>, cx: &mut Context<'_>) -> Transition {
        let hello = ClientHello::parse(message.body())?;
        let aligned = message.aligned()?;
        cx.report_client_random(hello.random);
        negotiate::transport(&hello, cx)?;
        cx.announce(Intent::HelloReceived {
            has_session_id: !hello.session_id.is_empty(),
        })?;
        cx.report(Fact::Offered {
            stored_key: hello.extras.stored_key.is_some(),
            early_data: hello.extras.early_data,
        });
        let server_name = negotiate::server_name(&hello)?;
        cx.report(Fact::ServerName(server_name.as_ref()));
        let config = &self.config.0;
        let suite = negotiate::cipher_suite(config, &hello)
            .inspect_err(|error| mismatch::report(error, config, &hello, [], cx))?;
        cx.report(Fact::CipherSuite(suite));
        let group = negotiate::group(config, &hello)
            .inspect_err(|error| mismatch::report(error, config, &hello, [], cx))?;
        cx.report(Fact::Group(group));
        let round = Round {
            config: self.config,
            transcript: Transcript::new(suite.hash()),
            server_name,
            suite,
            group,
        };
        match hello.share_for(group) {
            Some(share) => round.answer(&hello, share, message.bytes, aligned, cx),
            None => round.ask_for_share(&hello, message.bytes, cx),
        }
    }
}

/// The choices that a `HelloRetryRequest` fixes.
struct Round {
    config: ServerConfig,
    /// Everything before the `ClientHello` that is answered.
    transcript: Transcript,
    server_name: Option<ServerName<'static>>,
    suite: CipherSuite,
    group: Group,
}

impl Round {
    fn ask_for_share(
        mut self,
        hello: &ClientHello<'_>,
        hello_bytes: &[u8],
        cx: &mut Context<'_>,
    ) -> Transition {
        self.transcript.add(hello_bytes);
        self.transcript = self.transcript.restart_for_retry();
        let retry = HelloRetryRequest {
            session_id: hello.session_id,
            cipher_suite: self.suite.code(),
            group: Some(self.group.code()),
            cookie: None,
        };
        cx.send(&retry, &mut self.transcript);
        cx.announce(Intent::RetrySent {
            declined_early_records: hello.extras.announces_early_records(),
        })?;
        cx.report(Fact::Retry);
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
        cx: &mut Context<'_>,
    ) -> Transition {
        let (config, mut transcript) = (&self.config.0, self.transcript);
        let server_name = self.server_name.as_ref();
        let alpn = negotiate::alpn(config, hello, cx)
            .inspect_err(|error| mismatch::report(error, config, hello, [], cx))?;
        let terms = Terms {
            config,
            hello,
            suite: self.suite,
            server_name,
            alpn,
            identities: &negotiate::identities(config, hello, server_name, alpn)?,
        };
        cx.report(Fact::Alpn(terms.alpn));
        let held = config.held_intermediates(server_name);
        let ticket = match hello.extras.binders_len {
            0 => {
                transcript.add(hello_bytes);
                None
            }
            binders_len => {
                let (covered, binders) = hello_bytes.split_at(hello_bytes.len() - binders_len);
                transcript.add_part(covered);
                let ticket = ticket::redeem(&terms, &held, &transcript.hash(), cx)?;
                transcript.add_part(binders);
                ticket
            }
        };
        let handshake = Handshake {
            config: self.config.clone(),
            transcript,
            server_name: self.server_name.clone(),
            alpn: terms.alpn.map(Box::from),
            record_size_limit: negotiate::record_size_limit(hello, cx)?,
            wants_tickets: hello.extras.wants_tickets(),
            held,
        };
        let reply = |cx: &mut Context<'_>| Reply::new(self.suite, self.group, hello, share, cx);
        let stored_key = pdk::accept(&terms, cx)?;
        cx.report(Fact::StoredKey {
            accepted: stored_key.is_some(),
        });
        if let Some(accepted) = stored_key {
            return pdk::begin(handshake, reply(cx)?, accepted, aligned, cx);
        }
        cx.report(Fact::EarlyData {
            accepted: ticket.as_ref().is_some_and(|ticket| ticket.early_data),
        });
        if let Some(ticket) = ticket {
            return signed::resume(handshake, reply(cx)?, ticket, aligned, cx);
        }
        let credential = terms.credential(cx).inspect_err(|error| {
            let credentials = terms.credentials().map(|(_, own)| own);
            mismatch::report(error, config, hello, credentials, cx);
        })?;
        begin_full(handshake, reply(cx)?, credential, &terms, aligned, cx)
    }
}

fn begin_full(
    mut handshake: Handshake,
    reply: Reply,
    (own, scheme): (&Identity, u16),
    terms: &Terms<'_, '_>,
    aligned: Aligned,
    cx: &mut Context<'_>,
) -> Transition {
    let (method, first) = (Method::of(own.key.algorithm()), reply.after_declining);
    let (secret, traffic) = reply.send(None, Acknowledged::Nothing, &mut handshake, cx)?;
    let signing = (method == Method::Signature).then(|| signed::FinishedKeys::of(&traffic));
    cx.write_with(traffic.server)?;
    cx.read_with(traffic.client, first, aligned)?;
    let mut offered_hashes = terms.hello.extras.cached_certificates();
    let cached = signing.is_some() && offered_hashes.any(|hash| hash == own.certificate.hash);
    let had_choice = terms.identities.len() > 1 || terms.config.chooser.is_some();
    let extensions = EncryptedExtensions {
        // RFC 6066 asks for the acknowledgement when the name guided the choice of certificate.
        server_name: had_choice && terms.server_name.is_some(),
        cached_certificate: cached,
        ..EncryptedExtensions::default()
    };
    handshake.send_extensions(extensions, cx);
    let omitted = own.known_to(&terms.hello.extras.wishes);
    match signing {
        None => kem::begin(handshake, secret, (own, omitted), cx),
        Some(keys) => signed::begin(
            handshake,
            (secret, keys),
            (own, omitted, scheme),
            cached,
            cx,
        ),
    }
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
    fn handle(self: Box<Self>, message: Message<'_>, cx: &mut Context<'_>) -> Transition {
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
        negotiate::transport(&hello, cx)?;
        round.answer(&hello, share, message.bytes, aligned, cx)
    }
}

/// A `ServerHello` that is ready but for its acknowledgements.
pub(super) struct Reply {
    /// What comes first under `c hs traffic` if we take none of the early records.
    pub(super) after_declining: FirstUnder,
    suite: CipherSuite,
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
        cx: &mut Context<'_>,
    ) -> Result<Self, Error> {
        let (key_share, ephemeral) = cx
            .perform(Operation::KeyExchange, |random| {
                group.respond(share, random)
            })
            .map_err(|error| Error::from_kem(error, Violation::BadKeyShare))?;
        Ok(Self {
            after_declining: if hello.extras.announces_early_records() {
                FirstUnder::DeclinedEarlyRecords
            } else {
                FirstUnder::NextMessage
            },
            suite,
            group,
            session_id: hello.session_id.to_vec(),
            key_share,
            ephemeral,
        })
    }

    /// Sends it. Returns `HS`, and the traffic secrets for the caller to install.
    pub(super) fn send(
        self,
        early: Option<EarlySecret>,
        acknowledged: Acknowledged,
        handshake: &mut Handshake,
        cx: &mut Context<'_>,
    ) -> Result<(HandshakeSecret, TrafficSecrets), Error> {
        let early_auth = acknowledged == Acknowledged::StoredKeyAndEarlyAuth;
        let hello = ServerHello {
            random: &cx.randomness().array()?,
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
        cx.send(&hello, &mut handshake.transcript);
        let secret = match early {
            Some(early) => early.mix_ephemeral(self.ephemeral.as_bytes()),
            None => HandshakeSecret::from_ephemeral(self.suite, self.ephemeral.as_bytes()),
        };
        let traffic = secret.traffic(&handshake.transcript.hash());
        Ok((secret, traffic))
    }
}
