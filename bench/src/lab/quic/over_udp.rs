//! A handshake, a request and its response, with each end in a thread of its own.

use std::io::{self, ErrorKind};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use kemtls_core::Side;

use super::conversation::Conversation;
use super::end::End;
use super::{QuicStack, Settings};
use crate::lab::models::pace::{self, Pace};
use crate::lab::over_tcp::{self, Exchange, Milestones};
use crate::lab::sweep::MAX_MTU;

/// How often an end looks whether the other has ended. No time that is measured depends on it.
const GLANCE: Duration = Duration::from_millis(50);
/// So many datagrams are taken in before any is answered, as quinn's runtime does.
const BATCH: usize = 32;

/// Where one end's datagrams enter and leave a link.
pub(crate) trait Port: Send {
    fn send(&mut self, datagram: &[u8]) -> io::Result<()>;
    /// The length of the next datagram, unless none has come by `until`.
    fn receive(&mut self, buffer: &mut [u8], until: Instant) -> io::Result<Option<usize>>;
}

/// One connection.
pub(crate) struct Call<'a> {
    pub(crate) stack: &'a dyn QuicStack,
    pub(crate) settings: &'a Settings,
    pub(crate) exchange: Exchange,
}

/// How far one end got.
#[derive(Default)]
pub(crate) struct Progress {
    pub(crate) first_datagram: Option<Instant>,
    pub(crate) reached: Milestones,
}

/// An end that has done its part stays, since it may have to send something again.
#[derive(Default)]
struct Shared {
    /// By `Side as usize`.
    is_done: [AtomicBool; 2],
    first_failure: OnceLock<anyhow::Error>,
}

impl Call<'_> {
    /// The ports and the results are the client's and the server's. `on_response` is called as
    /// soon as the client is done.
    pub(crate) fn run(
        &self,
        [client, server]: [Box<dyn Port>; 2],
        on_response: impl FnMut(),
    ) -> ([Progress; 2], Result<()>) {
        let shared = Shared::default();
        let mut progress = <[Progress; 2]>::default();
        let [of_client, of_server] = &mut progress;
        std::thread::scope(|scope| {
            let serve = || self.take_part(Side::Server, server, &shared, of_server, || {});
            match std::thread::Builder::new().spawn_scoped(scope, serve) {
                Ok(_) => self.take_part(Side::Client, client, &shared, of_client, on_response),
                Err(error) => drop(shared.first_failure.set(error.into())),
            }
        });
        let failure = shared.first_failure.into_inner();
        (progress, failure.map_or(Ok(()), Err))
    }

    fn take_part(
        &self,
        side: Side,
        mut port: Box<dyn Port>,
        shared: &Shared,
        progress: &mut Progress,
        mut on_done: impl FnMut(),
    ) {
        pace::set(Pace::Sleep);
        let mut conversation = Conversation::new(self.exchange);
        let mut drive = || -> Result<()> {
            let mut end = End::new(self.stack, side, self.settings, Instant::now())?;
            let (mut buffer, is_done) = ([0; MAX_MTU as usize], &shared.is_done[side as usize]);
            loop {
                let is_now_done = conversation.advance(&mut end, Instant::now())?;
                let mut sent = Ok(());
                end.transmit(Instant::now(), |bytes| {
                    sent = std::mem::replace(&mut sent, Ok(())).and(port.send(bytes));
                })?;
                sent?;
                if is_now_done && !is_done.load(Ordering::Relaxed) {
                    on_done();
                    end.check_outcome()?;
                    is_done.store(true, Ordering::Relaxed);
                }
                let are_done = shared.is_done.iter().all(|it| it.load(Ordering::Relaxed));
                if are_done || shared.first_failure.get().is_some() {
                    return Ok(());
                }
                let now = Instant::now();
                if self
                    .exchange
                    .deadline
                    .is_some_and(|deadline| now >= deadline)
                {
                    return Err(io::Error::from(ErrorKind::TimedOut).into());
                }
                let timers = end.next_timer().into_iter().chain(self.exchange.deadline);
                let mut until = timers.fold(now + GLANCE, Instant::min);
                for _ in 0..BATCH {
                    let Some(len) = port.receive(&mut buffer, until)? else {
                        break;
                    };
                    until = Instant::now();
                    progress.first_datagram.get_or_insert(until);
                    end.receive(&buffer[..len], until)?;
                }
            }
        };
        if let Err(error) = drive() {
            let _ = shared.first_failure.set(error);
        }
        progress.reached = conversation.reached;
        let confirmed = &mut progress.reached.confirmed;
        *confirmed = confirmed.map(|noticed| over_tcp::finished_at().unwrap_or(noticed));
    }
}
