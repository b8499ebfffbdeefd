//! All that a handshake state can act on.

use alloc::boxed::Box;
use alloc::vec::Vec;

use kem_certs::pki_types::UnixTime;

use crate::config::Settings;
use crate::msgs::Outgoing;
use crate::platform::clock::{self, Time};
use crate::random::Randomness;
use crate::reassembly::Aligned;
use crate::report::Report;
use crate::schedule::{ApplicationSecret, ExporterSecret, TrafficSecret, Transcript};
use crate::summary::Fact;
use crate::transport::{FirstUnder, Intent, Transport};
use crate::{Dialect, Error, Event, Limits, Observer, Operation, Side};

/// What lasts of one end from one step to the next, beside its state and its transport.
pub(crate) struct Endpoint {
    pub(crate) side: Side,
    pub(crate) dialect: Dialect,
    pub(crate) limits: Limits,
    pub(crate) now: Time,
    pub(crate) randomness: Randomness,
    pub(crate) report: Report,
    /// It comes with the application key, and says nothing of who the peer is.
    pub(crate) may_write: Option<MayWrite>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum MayWrite {
    Now,
    OnceConfirmed,
}

impl Endpoint {
    pub(crate) fn new(
        side: Side,
        settings: &Settings,
        observer: Option<Box<dyn Observer>>,
        randomness: Randomness,
    ) -> Self {
        Self {
            side,
            dialect: settings.dialect,
            limits: settings.limits,
            now: clock::EPOCH,
            randomness,
            report: Report::new(settings, observer),
            may_write: None,
        }
    }
}

/// An endpoint and its transport, for the length of one step.
pub(crate) struct Context<'a> {
    endpoint: &'a mut Endpoint,
    transport: &'a mut dyn Transport,
}

impl<'a> Context<'a> {
    pub(crate) fn new(endpoint: &'a mut Endpoint, transport: &'a mut dyn Transport) -> Self {
        Self {
            endpoint,
            transport,
        }
    }
}

impl Drop for Context<'_> {
    fn drop(&mut self) {
        self.endpoint.randomness.end_step();
    }
}

/// Where the state stands.
impl Context<'_> {
    pub(crate) fn side(&self) -> Side {
        self.endpoint.side
    }

    pub(crate) fn dialect(&self) -> Dialect {
        self.endpoint.dialect
    }

    pub(crate) fn limits(&self) -> &Limits {
        &self.endpoint.limits
    }

    pub(crate) fn now(&self) -> Time {
        self.endpoint.now
    }

    pub(crate) fn unix_time(&self) -> UnixTime {
        UnixTime::since_unix_epoch(clock::since_epoch(self.now()))
    }

    pub(crate) fn unix_millis(&self) -> u64 {
        u64::try_from(clock::since_epoch(self.now()).as_millis()).unwrap_or(u64::MAX)
    }

    pub(crate) fn randomness(&mut self) -> &mut Randomness {
        &mut self.endpoint.randomness
    }

    pub(crate) fn has_records(&self) -> bool {
        cfg!(target_os = "none") || self.transport.has_records()
    }

    #[cfg(not(target_os = "none"))]
    pub(crate) fn quic(&self) -> Option<&crate::quic::Negotiation> {
        self.transport.quic()
    }

    #[cfg(not(target_os = "none"))]
    pub(crate) fn quic_mut(&mut self) -> Option<&mut crate::quic::Negotiation> {
        self.transport.quic_mut()
    }

    /// The `record_size_limit` that a client sends.
    pub(crate) fn record_size_limit(&self) -> Option<u16> {
        self.limits().record_size.filter(|_| self.has_records())
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.transport.is_closed()
    }
}

/// What it can have the transport do.
impl Context<'_> {
    /// Sends a message, and adds it to the transcript.
    pub(crate) fn send(&mut self, message: &impl Outgoing, transcript: &mut Transcript) {
        transcript.add(self.send_untracked(message));
    }

    /// Sends a message that is in no transcript, and returns its bytes.
    pub(crate) fn send_untracked(&mut self, message: &impl Outgoing) -> &[u8] {
        let dialect = self.dialect();
        self.append(|flight| message.write(dialect, flight))
    }

    pub(crate) fn send_encoded(&mut self, message: &[u8]) {
        self.append(|flight| flight.extend_from_slice(message));
    }

    /// Sends the only message under the current key.
    pub(crate) fn send_alone(&mut self, message: &[u8]) -> Result<(), Error> {
        let (side, stage) = (self.side(), self.transport.write_stage());
        self.endpoint.report.message(side, message, stage);
        self.transport.send_alone(message)
    }

    fn append(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> &[u8] {
        let (side, stage) = (self.side(), self.transport.write_stage());
        let flight = self.transport.flight();
        let start = flight.len();
        write(flight);
        self.endpoint.report.message(side, &flight[start..], stage);
        &flight[start..]
    }

    pub(crate) fn send_early_data(&mut self, data: &[u8]) -> Result<(), Error> {
        let (sender, len, key) = (self.side(), data.len(), self.transport.write_stage());
        self.endpoint.report.event(Event::Data { sender, len, key });
        self.transport.send_early_data(data)
    }

    pub(crate) fn write_with(&mut self, secret: TrafficSecret) -> Result<(), Error> {
        self.endpoint.report.new_key(self.side(), &secret);
        self.transport.install_write_secret(secret)
    }

    /// The only way to the application's write key, and to the permission to use it.
    pub(crate) fn write_data_with(
        &mut self,
        secret: ApplicationSecret,
        may_write: MayWrite,
    ) -> Result<(), Error> {
        self.endpoint.may_write = Some(may_write);
        self.write_with(secret.0)
    }

    pub(crate) fn read_with(
        &mut self,
        secret: TrafficSecret,
        first: FirstUnder,
        aligned: Aligned,
    ) -> Result<(), Error> {
        self.endpoint.report.new_key(self.side().peer(), &secret);
        self.transport.install_read_secret(secret, first, aligned)
    }

    pub(crate) fn read_data_with(
        &mut self,
        secret: ApplicationSecret,
        aligned: Aligned,
    ) -> Result<(), Error> {
        self.read_with(secret.0, FirstUnder::NextMessage, aligned)
    }

    pub(crate) fn foresee_reading_with(&mut self, secret: &ApplicationSecret) {
        self.transport.foresee_read_secret(&secret.0);
    }

    pub(crate) fn announce(&mut self, intent: Intent) -> Result<(), Error> {
        self.transport.announce(intent)
    }
}

/// What it can report. There is no way to read it back.
impl Context<'_> {
    pub(crate) fn report(&mut self, fact: Fact<'_>) {
        self.endpoint.report.summary.record(fact);
    }

    pub(crate) fn report_client_random(&mut self, random: &[u8; 32]) {
        self.endpoint.report.client_random = *random;
    }

    #[cfg(not(target_os = "none"))]
    pub(crate) fn report_peer_chain(&mut self, chain: &[kem_certs::pki_types::CertificateDer<'_>]) {
        if let Some(hook) = self.endpoint.report.on_peer_chain.take() {
            hook(chain);
        }
    }

    pub(crate) fn report_confirmed(&mut self, exporter: &ExporterSecret) {
        let report = &mut self.endpoint.report;
        report.log_secret("EXPORTER_SECRET", exporter.as_bytes());
        report.event(Event::Confirmed);
        #[cfg(not(target_os = "none"))]
        drop(report.on_peer_chain.take());
    }

    /// Runs a public-key operation between the two events that let an observer time it.
    pub(crate) fn perform<T>(
        &mut self,
        operation: Operation,
        run: impl FnOnce(&mut Randomness) -> T,
    ) -> T {
        self.endpoint
            .report
            .event(Event::OperationStarted(operation));
        let result = run(self.randomness());
        self.endpoint.report.event(Event::OperationEnded(operation));
        result
    }
}
