//! From the first `ClientHello` to `ServerHello`, which all modes share.

use alloc::boxed::Box;
use alloc::vec;
use alloc::vec::Vec;

use kem_certs::pki_types::ServerName;
use kem_suite::SharedSecret;

use super::offer::{Offer, Shortcut};
use super::trust::Trust;
use super::{Attempt, Handshake, pdk};
use crate::context::Context;
use crate::msgs::{HelloReply, HelloRetryRequest, ServerHello};
use crate::reassembly::{Aligned, Message};
use crate::schedule::Transcript;
use crate::state::{State, Transition, await_next};
use crate::summary::Fact;
use crate::transport::Intent;
use crate::{CipherSuite, ClientConfig, Error, MessageKind, Misuse, Operation, Violation};

type Started = (Box<dyn State>, Option<Box<Attempt>>);

pub(crate) fn start(
    config: &ClientConfig,
    server_name: ServerName<'static>,
    early_data: &[u8],
    cx: &mut Context<'_>,
) -> Result<Started, Error> {
    if early_data.len() > cx.limits().early_data as usize {
        return Err(Misuse::EarlyDataTooLong.into());
    }
    cx.report(Fact::ServerName(Some(&server_name)));
    let trust = Trust::new(config, server_name, cx)?;
    let has_early_data = !early_data.is_empty();
    #[cfg(not(target_os = "none"))]
    let has_early_data = has_early_data || cx.quic().is_some_and(|quic| quic.remembered.is_some());
    let offer = Offer::new(trust, has_early_data, cx)?;
    let session_suite = offer.shortcut.session_suite();
    let likely_suite = session_suite.unwrap_or(config.0.settings.cipher_suites[0]);
    let mut transcript = Transcript::new(likely_suite.hash());
    let hello = offer.encode(None, &mut transcript, cx)?;
    if let Some(limit) = cx.record_size_limit() {
        cx.announce(Intent::OwnRecordLimit(limit))?;
    }
    cx.announce(Intent::FirstHelloFollows)?;
    cx.send_alone(&hello)?;
    let has_other_hash = |suite: &CipherSuite| suite.hash() != likely_suite.hash();
    let hello = Some(hello).filter(|_| config.0.settings.cipher_suites.iter().any(has_other_hash));
    offer.send_early_records(early_data, &mut transcript, cx)?;
    let attempt = offer.attempt(cx);
    let state = AwaitServerHello {
        offer,
        transcript,
        round: Round::First { hello },
    };
    Ok((Box::new(state), attempt))
}

struct AwaitServerHello {
    offer: Offer,
    /// In the first round it uses the hash of the session or the first suite, which
    /// the server may not pick.
    transcript: Transcript,
    round: Round,
}

enum Round {
    /// With the hello, if the server can pick a suite for which it must be hashed again.
    First {
        hello: Option<Vec<u8>>,
    },
    AfterRetry {
        suite: CipherSuite,
    },
}

/// What `ServerHello` has settled, for the mode that follows.
pub(super) struct Exchange {
    pub(super) suite: CipherSuite,
    pub(super) ephemeral: SharedSecret,
    pub(super) aligned: Aligned,
}

impl State for AwaitServerHello {
    fn expects(&self) -> &'static [MessageKind] {
        &[MessageKind::ServerHello]
    }

    fn handle(self: Box<Self>, message: Message<'_>, cx: &mut Context<'_>) -> Transition {
        match HelloReply::parse(message.body())? {
            HelloReply::Hello(hello) => self.on_hello(&hello, message, cx),
            HelloReply::Retry(retry) => self.on_retry(&retry, message, cx),
        }
    }
}

impl AwaitServerHello {
    /// Checks what both replies hold, and moves the transcript to the chosen suite's hash.
    fn adopt_suite(
        &mut self,
        session_id: &[u8],
        code: u16,
        cx: &mut Context<'_>,
    ) -> Result<CipherSuite, Error> {
        if session_id != self.offer.session_id {
            return Err(Violation::WrongSessionId.into());
        }
        let offered = &self.offer.trust.config.0.settings.cipher_suites;
        let suite = CipherSuite::from_code(code).filter(|suite| offered.contains(suite));
        let suite = suite.ok_or(Violation::UnofferedChoice)?;
        match &self.round {
            Round::First { hello: Some(hello) } if suite.hash() != self.transcript.function() => {
                self.transcript = Transcript::starting_with(suite.hash(), hello);
            }
            Round::AfterRetry { suite: promised } if *promised != suite => {
                return Err(Violation::ChangedAfterRetry.into());
            }
            _ => {}
        }
        cx.report(Fact::CipherSuite(suite));
        Ok(suite)
    }

    /// RFC 9846 section 4.2.4.
    fn on_retry(
        mut self: Box<Self>,
        retry: &HelloRetryRequest<'_>,
        message: Message<'_>,
        cx: &mut Context<'_>,
    ) -> Transition {
        if matches!(self.round, Round::AfterRetry { .. }) {
            return Err(Violation::SecondRetry.into());
        }
        message.aligned()?;
        cx.announce(Intent::RetryReceived)?;
        cx.report(Fact::Retry);
        let suite = self.adopt_suite(retry.session_id, retry.cipher_suite, cx)?;
        self.replace_key_share(retry, cx)?;
        let Self {
            mut offer,
            transcript,
            ..
        } = *self;
        match &mut offer.shortcut {
            Shortcut::StoredKey(stored) => {
                (stored.early_identity, stored.early_data_time) = (None, None);
            }
            #[cfg(not(target_os = "none"))]
            Shortcut::Ticket(session) if session.suite.hash() != suite.hash() => {
                offer.shortcut = Shortcut::None;
            }
            #[cfg(not(target_os = "none"))]
            Shortcut::Ticket(session) => session.early_data = None,
            Shortcut::None => {}
        }
        let mut transcript = transcript.restart_for_retry();
        transcript.add(message.bytes);
        let hello = offer
            .encode(retry.cookie, &mut transcript, cx)
            .map_err(|_| Violation::OversizedCookie)?;
        cx.announce(Intent::SecondHelloFollows)?;
        cx.send_alone(&hello)?;
        await_next(Self {
            offer,
            transcript,
            round: Round::AfterRetry { suite },
        })
    }

    fn replace_key_share(
        &mut self,
        retry: &HelloRetryRequest<'_>,
        cx: &mut Context<'_>,
    ) -> Result<(), Error> {
        let sent = &self.offer.key_shares;
        let Some(code) = retry.group else {
            return match retry.cookie.is_some() && !sent.is_empty() {
                true => Ok(()),
                false => Err(Violation::PointlessRetry.into()),
            };
        };
        let mut offered = self.offer.trust.config.0.settings.groups.iter().copied();
        let group = offered.find(|group| group.code() == code);
        let group = group.ok_or(Violation::UnofferedChoice)?;
        if sent.iter().any(|share| share.group() == group) {
            return Err(Violation::PointlessRetry.into());
        }
        let share = self.offer.trust.config.0.key_share(group, cx)?;
        self.offer.key_shares = vec![share];
        Ok(())
    }

    fn on_hello(
        mut self: Box<Self>,
        hello: &ServerHello<'_>,
        message: Message<'_>,
        cx: &mut Context<'_>,
    ) -> Transition {
        let aligned = message.aligned()?;
        let suite = self.adopt_suite(hello.session_id, hello.cipher_suite, cx)?;
        self.check_acknowledgements(hello, suite)?;
        let Self {
            offer,
            mut transcript,
            ..
        } = *self;
        let may_write = offer.may_write_in_full_handshake();
        let mut shares = offer.key_shares.into_iter();
        let share = shares.find(|share| share.group().code() == hello.group);
        let share = share.ok_or(Violation::UnofferedChoice)?;
        cx.report(Fact::Group(share.group()));
        cx.report(Fact::StoredKey {
            accepted: hello.stored_key,
        });
        let ephemeral = cx
            .perform(Operation::KeyExchange, |_| share.finish(hello.key_share))
            .map_err(|error| Error::from_kem(error, Violation::BadKeyShare))?;
        let exchange = Exchange {
            suite,
            ephemeral,
            aligned,
        };
        let trust = offer.trust;
        // authkem-psk section 3.1: an early `Certificate` that was declined is in no transcript.
        if let Shortcut::StoredKey(stored) = &offer.shortcut
            && let Some(index) = stored.early_identity.filter(|_| hello.early_auth)
        {
            transcript.add(
                &trust.config.0.settings.identities[index]
                    .certificate
                    .message,
            );
        }
        transcript.add(message.bytes);
        let handshake = Handshake {
            trust,
            transcript,
            sent_early_data: offer.sent_early_data,
        };
        match offer.shortcut {
            Shortcut::StoredKey(stored) if hello.stored_key => {
                pdk::begin(handshake, exchange, stored, hello.early_auth, cx)
            }
            #[cfg(not(target_os = "none"))]
            Shortcut::Ticket(session) if hello.selected_ticket.is_some() => {
                super::signed::resume(handshake, exchange, session, cx)
            }
            _ => (handshake.trust.config.0.full.0)(handshake, exchange, may_write, cx),
        }
    }

    fn check_acknowledgements(
        &self,
        hello: &ServerHello<'_>,
        suite: CipherSuite,
    ) -> Result<(), Violation> {
        let shortcut = &self.offer.shortcut;
        let (stored, session_suite) = (shortcut.stored_key(), shortcut.session_suite());
        let early_auth = stored.is_some_and(|stored| stored.early_identity.is_some());
        let retried = matches!(self.round, Round::AfterRetry { .. });
        if (hello.stored_key && stored.is_none())
            || (hello.early_auth && !early_auth && !retried)
            || (hello.selected_ticket.is_some() && session_suite.is_none())
        {
            return Err(Violation::UnsolicitedExtension);
        }
        let first_suite = suite == self.offer.trust.config.0.settings.cipher_suites[0];
        let ticket_fits =
            |index| index == 0 && session_suite.map(CipherSuite::hash) == Some(suite.hash());
        match (!hello.early_auth || (early_auth && hello.stored_key && first_suite))
            && hello.selected_ticket.is_none_or(ticket_fits)
        {
            true => Ok(()),
            false => Err(Violation::ImpossibleAcknowledgement),
        }
    }
}
