//! From the first `ClientHello` to `ServerHello`, which all modes share.

use alloc::boxed::Box;
use alloc::vec::Vec;

use kem_certs::pki_types::ServerName;
use kem_suite::SharedSecret;

use super::offer::{Offer, Shortcut};
use super::trust::Trust;
use super::{Attempt, Handshake, full, pdk, signed};
use crate::channel::Channel;
use crate::msgs::{Aligned, HelloReply, HelloRetryRequest, Message, ServerHello};
use crate::schedule::Transcript;
use crate::state::{State, Transition, await_next};
use crate::{CipherSuite, ClientConfig, Error, MessageKind, Misuse, Operation, Violation};

type Started = (Box<dyn State>, Option<Box<Attempt>>);

pub(crate) fn start(
    config: &ClientConfig,
    server_name: ServerName<'static>,
    early_data: &[u8],
    channel: &mut Channel,
) -> Result<Started, Error> {
    if early_data.len() > channel.limits.early_data as usize {
        return Err(Misuse::EarlyDataTooLong.into());
    }
    channel.summary.server_name = Some(server_name.clone());
    let trust = Trust::new(config, server_name, channel)?;
    let offer = Offer::new(trust, !early_data.is_empty(), channel)?;
    let hello = offer.encode(None, None, channel)?;
    channel.send_encoded(&hello);
    channel.outgoing.owes_change_cipher_spec = true;
    channel.outgoing.is_first_hello = true;
    let first_suite = config.0.settings.cipher_suites[0];
    let transcript = Transcript::starting_with(first_suite.hash(), &hello);
    offer.send_early_records(early_data, &transcript, channel)?;
    let attempt = offer.attempt(channel);
    let state = AwaitServerHello {
        offer,
        transcript,
        round: Round::First { hello },
    };
    Ok((Box::new(state), attempt))
}

struct AwaitServerHello {
    offer: Offer,
    /// In the first round it uses the first suite's hash, which the server may not pick.
    transcript: Transcript,
    round: Round,
}

enum Round {
    First { hello: Vec<u8> },
    AfterRetry { suite: CipherSuite },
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

    fn handle(self: Box<Self>, message: Message<'_>, channel: &mut Channel) -> Transition {
        match HelloReply::parse(message.body())? {
            HelloReply::Hello(hello) => self.on_hello(&hello, message, channel),
            HelloReply::Retry(retry) => self.on_retry(&retry, message, channel),
        }
    }
}

impl AwaitServerHello {
    /// Checks what both replies hold, and moves the transcript to the chosen suite's hash.
    fn adopt_suite(
        &mut self,
        session_id: &[u8],
        code: u16,
        channel: &mut Channel,
    ) -> Result<CipherSuite, Error> {
        if session_id != self.offer.session_id {
            return Err(Violation::WrongSessionId.into());
        }
        let offered = &self.offer.trust.config.0.settings.cipher_suites;
        let suite = CipherSuite::from_code(code).filter(|suite| offered.contains(suite));
        let suite = suite.ok_or(Violation::UnofferedChoice)?;
        match &self.round {
            Round::First { hello } if suite.hash() != offered[0].hash() => {
                self.transcript = Transcript::starting_with(suite.hash(), hello);
            }
            Round::AfterRetry { suite: promised } if *promised != suite => {
                return Err(Violation::ChangedAfterRetry.into());
            }
            _ => {}
        }
        channel.summary.cipher_suite = Some(suite);
        Ok(suite)
    }

    /// RFC 9846 section 4.2.4.
    fn on_retry(
        mut self: Box<Self>,
        retry: &HelloRetryRequest<'_>,
        message: Message<'_>,
        channel: &mut Channel,
    ) -> Transition {
        if matches!(self.round, Round::AfterRetry { .. }) {
            return Err(Violation::SecondRetry.into());
        }
        message.aligned()?;
        // Our early records are lost, and what follows them is in the clear again.
        channel.outgoing.cipher = None;
        channel.summary.hello_retry = true;
        channel.summary.early_data.settle(false);
        let suite = self.adopt_suite(retry.session_id, retry.cipher_suite, channel)?;
        self.replace_key_share(retry, channel)?;
        let Self {
            mut offer,
            transcript,
            ..
        } = *self;
        match &mut offer.shortcut {
            Shortcut::StoredKey(stored) => {
                (stored.early_identity, stored.early_data_time) = (None, None);
            }
            Shortcut::Ticket(session) if session.suite.hash() != suite.hash() => {
                offer.shortcut = Shortcut::None;
            }
            _ => {}
        }
        let mut transcript = transcript.restart_for_retry();
        transcript.add(message.bytes);
        let hello = offer
            .encode(retry.cookie, Some(&transcript), channel)
            .map_err(|_| Violation::OversizedCookie)?;
        channel.outgoing.send_owed_change_cipher_spec();
        channel.send_encoded(&hello);
        transcript.add(&hello);
        await_next(Self {
            offer,
            transcript,
            round: Round::AfterRetry { suite },
        })
    }

    fn replace_key_share(
        &mut self,
        retry: &HelloRetryRequest<'_>,
        channel: &mut Channel,
    ) -> Result<(), Error> {
        let sent = self.offer.key_share.as_ref().map(|share| share.group());
        let Some(code) = retry.group else {
            return match retry.cookie.is_some() && sent.is_some() {
                true => Ok(()),
                false => Err(Violation::PointlessRetry.into()),
            };
        };
        let mut offered = self.offer.trust.config.0.settings.groups.iter().copied();
        let group = offered.find(|group| group.code() == code);
        let group = group.ok_or(Violation::UnofferedChoice)?;
        if sent == Some(group) {
            return Err(Violation::PointlessRetry.into());
        }
        let share = self.offer.trust.config.0.key_share(group, channel)?;
        self.offer.key_share = Some(share);
        Ok(())
    }

    fn on_hello(
        mut self: Box<Self>,
        hello: &ServerHello<'_>,
        message: Message<'_>,
        channel: &mut Channel,
    ) -> Transition {
        let aligned = message.aligned()?;
        let suite = self.adopt_suite(hello.session_id, hello.cipher_suite, channel)?;
        self.check_acknowledgements(hello, suite)?;
        let Self {
            offer,
            mut transcript,
            ..
        } = *self;
        let share = offer.key_share;
        let share = share.filter(|share| share.group().code() == hello.group);
        let share = share.ok_or(Violation::UnofferedChoice)?;
        channel.summary.group = Some(share.group());
        channel.summary.stored_key.settle(hello.stored_key);
        let ephemeral = channel
            .perform(Operation::KeyExchange, |_| share.finish(hello.key_share))
            .map_err(|error| Error::from_kem(error, Violation::BadKeyShare))?;
        let exchange = Exchange {
            suite,
            ephemeral,
            aligned,
        };
        let trust = offer.trust;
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
        let handshake = Handshake { trust, transcript };
        match offer.shortcut {
            Shortcut::StoredKey(stored) if hello.stored_key => {
                pdk::begin(handshake, exchange, stored, hello.early_auth, channel)
            }
            Shortcut::Ticket(session) if hello.selected_ticket.is_some() => {
                signed::resume(handshake, exchange, session, channel)
            }
            _ => full::begin(handshake, exchange, channel),
        }
    }

    fn check_acknowledgements(
        &self,
        hello: &ServerHello<'_>,
        suite: CipherSuite,
    ) -> Result<(), Violation> {
        let (stored, session) = self.offer.shortcut.parts();
        let early_auth = stored.is_some_and(|stored| stored.early_identity.is_some());
        let retried = matches!(self.round, Round::AfterRetry { .. });
        if (hello.stored_key && stored.is_none())
            || (hello.early_auth && !early_auth && !retried)
            || (hello.selected_ticket.is_some() && session.is_none())
        {
            return Err(Violation::UnsolicitedExtension);
        }
        let first_suite = suite == self.offer.trust.config.0.settings.cipher_suites[0];
        let ticket_fits =
            |index| index == 0 && session.is_some_and(|s| s.suite.hash() == suite.hash());
        match (!hello.early_auth || (early_auth && hello.stored_key && first_suite))
            && hello.selected_ticket.is_none_or(ticket_fits)
        {
            true => Ok(()),
            false => Err(Violation::ImpossibleAcknowledgement),
        }
    }
}
