//! What all handshake states have in common.

use alloc::boxed::Box;

#[cfg(not(target_os = "none"))]
use crate::client::TicketReceiver;
use crate::context::Context;
use crate::reassembly::Message;
use crate::schedule::{ExporterSecret, FinishedMatched};
use crate::{Error, MessageKind, PeerIdentity};

/// A handshake that waits for the peer's next message.
pub(crate) trait State: Send + Sync {
    /// Any other type of message is refused from its header, and never reaches `handle`.
    fn expects(&self) -> &'static [MessageKind];

    fn handle(self: Box<Self>, message: Message<'_>, cx: &mut Context<'_>) -> Transition;
}

pub(crate) type Transition = Result<Next, Error>;

pub(crate) enum Next {
    Await(Box<dyn State>),
    Done(Confirmed),
}

pub(crate) fn await_next(state: impl State + 'static) -> Transition {
    Ok(Next::Await(Box::new(state)))
}

/// All that exists only once the peer's `Finished` has been verified.
pub(crate) struct Confirmed {
    /// `None` for an anonymous client.
    pub(crate) peer: Option<PeerIdentity>,
    /// `None` after a failure.
    pub(crate) exporter: Option<ExporterSecret>,
    #[cfg(not(target_os = "none"))]
    pub(crate) tickets: Option<Box<TicketReceiver>>,
    _evidence: FinishedMatched,
}

impl Confirmed {
    pub(crate) fn new(
        evidence: FinishedMatched,
        peer: Option<PeerIdentity>,
        exporter: ExporterSecret,
        cx: &mut Context<'_>,
    ) -> Self {
        cx.report_confirmed(&exporter);
        Self {
            peer,
            exporter: Some(exporter),
            #[cfg(not(target_os = "none"))]
            tickets: None,
            _evidence: evidence,
        }
    }

    pub(crate) fn forget_secrets(&mut self) {
        self.exporter = None;
        #[cfg(not(target_os = "none"))]
        drop(self.tickets.take());
    }
}
