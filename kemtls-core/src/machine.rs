//! Takes the peer's handshake bytes to the states, over any transport.

use alloc::boxed::Box;
use core::mem;

use kem_certs::pki_types::ServerName;

use crate::client::{self, Attempt};
use crate::context::{Context, Endpoint, MayWrite};
use crate::msgs::{KeyUpdate, NewSessionTicket};
use crate::reassembly::{Message, Partial};
use crate::state::{Confirmed, Next, State};
use crate::transport::Transport;
use crate::{ClientConfig, Error, Event, Fault, KeyStage, MessageKind, Side};
#[cfg(not(target_os = "none"))]
use crate::{ServerConfig, budget::Account, server};

pub(crate) struct Machine {
    pub(crate) endpoint: Endpoint,
    /// `None` once the handshake has ended, either way.
    state: Option<Box<dyn State>>,
    pub(crate) confirmed: Option<Confirmed>,
    partial: Partial,
    /// The length of the handshake's whole messages, which bounds what its state keeps of them.
    handled_len: usize,
    /// A server's, until the handshake has ended.
    #[cfg(not(target_os = "none"))]
    account: Option<Account>,
    /// A client's, until the handshake is confirmed.
    pub(crate) attempt: Option<Box<Attempt>>,
}

impl Machine {
    /// Hands the first flight to `transport`.
    pub(crate) fn client(
        config: &ClientConfig,
        server_name: ServerName<'static>,
        early_data: &[u8],
        mut endpoint: Endpoint,
        transport: &mut dyn Transport,
    ) -> Result<Self, Error> {
        let (state, attempt) = client::start(
            config,
            server_name,
            early_data,
            &mut Context::new(&mut endpoint, transport),
        )?;
        Ok(Self {
            attempt,
            ..Self::new(endpoint, state)
        })
    }

    #[cfg(not(target_os = "none"))]
    pub(crate) fn server(config: &ServerConfig, endpoint: Endpoint) -> Self {
        Self {
            account: Some(Account::new(config.0.budget.clone())),
            ..Self::new(endpoint, server::start(config))
        }
    }

    fn new(endpoint: Endpoint, state: Box<dyn State>) -> Self {
        Self {
            endpoint,
            state: Some(state),
            confirmed: None,
            partial: Partial::default(),
            handled_len: 0,
            #[cfg(not(target_os = "none"))]
            account: None,
            attempt: None,
        }
    }

    pub(crate) fn may_write(&self) -> bool {
        self.endpoint
            .may_write
            .is_some_and(|when| when == MayWrite::Now || self.confirmed.is_some())
    }

    pub(crate) fn is_inside_a_message(&self) -> bool {
        !self.partial.is_empty()
    }

    /// How much of `input` comes before the end of a message.
    #[cfg(not(target_os = "none"))]
    pub(crate) fn message_share_of(&self, input: &[u8]) -> usize {
        self.partial.share_of(input)
    }

    /// Takes handshake bytes that came under `key`, cut anywhere.
    pub(crate) fn receive(
        &mut self,
        fragment: &[u8],
        key: KeyStage,
        transport: &mut dyn Transport,
    ) -> Result<(), Error> {
        let mut messages = self.partial.join(fragment);
        while let Some(message) = messages.next(|code, len| self.admit(code, len))? {
            let sender = self.endpoint.side.peer();
            self.endpoint.report.message(sender, message.bytes, key);
            self.on_message(message, transport)?;
        }
        self.partial = messages.into_partial();
        Ok(())
    }

    fn admit(&self, code: u8, len: usize) -> Result<MessageKind, Error> {
        let Endpoint {
            side,
            dialect,
            limits,
            ..
        } = self.endpoint;
        let kind = MessageKind::from_code(code, dialect);
        let expected: &[MessageKind] = match (&self.state, side) {
            (Some(state), _) => state.expects(),
            (None, Side::Client) => &[MessageKind::NewSessionTicket, MessageKind::KeyUpdate],
            (None, Side::Server) => &[MessageKind::KeyUpdate],
        };
        if !expected.contains(&kind) {
            return Err(Error::UnexpectedMessage {
                expected,
                found: kind,
            });
        }
        let limit = match kind {
            MessageKind::Certificate => limits.certificate_message as usize,
            _ => limits.other_message as usize,
        };
        if len > limit {
            return Err(Error::MessageTooLong { kind, len, limit });
        }
        Ok(kind)
    }

    fn on_message(
        &mut self,
        message: Message<'_>,
        transport: &mut dyn Transport,
    ) -> Result<(), Error> {
        if message.kind == MessageKind::KeyUpdate {
            let update = KeyUpdate::parse(message.body())?;
            transport.follow_key_update(update.requested, message.aligned()?)?;
            let (sender, key) = (self.endpoint.side.peer(), KeyStage::Application);
            self.endpoint.report.event(Event::KeyChange { sender, key });
            return Ok(());
        }
        let Some(state) = self.state.take() else {
            let _ticket = NewSessionTicket::parse(message.body())?;
            #[cfg(not(target_os = "none"))]
            if transport.quic().is_some() {
                crate::quic::check_ticket(&_ticket)?;
            }
            #[cfg(not(target_os = "none"))]
            if let Some(receiver) = self.confirmed.as_mut().and_then(|c| c.tickets.as_mut()) {
                receiver.keep(&_ticket, &Context::new(&mut self.endpoint, transport));
            }
            return Ok(());
        };
        let next = state.handle(message, &mut Context::new(&mut self.endpoint, transport))?;
        match next {
            Next::Await(state) => {
                self.state = Some(state);
                self.handled_len += message.bytes.len();
            }
            Next::Done(confirmed) => {
                self.end_handshake();
                self.confirmed = Some(confirmed);
                if let Some(attempt) = self.attempt.take() {
                    attempt.confirmed();
                }
            }
        }
        Ok(())
    }

    fn end_handshake(&mut self) {
        (self.state, self.partial) = (None, Partial::default());
        #[cfg(not(target_os = "none"))]
        drop(self.account.take());
    }

    /// Leaves a large handshake with the budget while it waits. `also_held` counts towards it.
    #[cfg(not(target_os = "none"))]
    pub(crate) fn rest(&mut self, also_held: usize) {
        let Some(account) = &mut self.account else {
            return;
        };
        let len = self.handled_len + self.partial.memory() + also_held;
        let mut memory = Some((self.state.take(), mem::take(&mut self.partial)));
        account.deposit(&mut memory, len);
        (self.state, self.partial) = memory.unwrap_or_default();
    }

    /// Undoes [`rest`](Self::rest).
    #[cfg(not(target_os = "none"))]
    pub(crate) fn wake(&mut self) -> Result<(), Error> {
        let mut memory = None;
        if let Some(account) = &mut self.account {
            account.withdraw(&mut memory)?;
        }
        if let Some(memory) = memory {
            (self.state, self.partial) = memory;
        }
        Ok(())
    }

    /// Drops the secrets after a failure (RFC 9846 section 6.2). The peer's identity stays.
    pub(crate) fn abandon(&mut self, error: &Error) {
        self.end_handshake();
        if let Some(confirmed) = &mut self.confirmed {
            confirmed.forget_secrets();
        }
        // A failure of our own, such as an external key's, must not change how we next authenticate.
        if let Some(attempt) = self.attempt.take_if(|_| error.fault() == Fault::Local) {
            attempt.excused();
        }
        if let Some(attempt) = &mut self.attempt {
            attempt.failed(error);
        }
    }
}
