//! `kemtls-bench sizes`: the bytes that cross in real handshakes.

use std::sync::mpsc;

use anyhow::{Context, Result};
use kemtls_core::{Event, FieldKind, Side};
use serde::Serialize;

use crate::lab::endpoint::Endpoint;
use crate::lab::flags::ScenarioArgs;
use crate::lab::in_memory::{Meter, Wires};
use crate::lab::ours::Ours;
use crate::lab::pki::Pki;
use crate::lab::scenario::Scenario;
use crate::lab::{catalog, count_cell, published};
use crate::output::{self, Align};

/// The payload of a 1,500-byte packet with IPv4, TCP and its timestamp option.
pub(crate) const SEGMENT: usize = 1448;
/// In segments (RFC 6928).
pub(crate) const INITIAL_WINDOW: u16 = 10;

/// Count the bytes of real handshakes
///
/// Each row is one handshake with a freshly issued chain. "auth" is the handshake signatures or
/// the ciphertexts to long-term keys, "PK sum" all keys, ciphertexts and signatures, and "wire" the
/// whole TCP payload. Round trips are those before the client can send its request, without TCP's.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  \
    kemtls-bench sizes --mode tls13,kemtls --group MLKEM512 --leaf ML-DSA-44,ML-KEM-512 --ca ML-DSA-44")]
pub(crate) struct Args {
    /// TCP's initial window, in segments
    #[arg(long, value_name = "N", default_value_t = INITIAL_WINDOW)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=1000))]
    initial_window: u16,
    /// Print JSON, not a table
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    scenario: ScenarioArgs,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let chosen = args.scenario.chosen();
    let is_standard = chosen.is_none();
    let rows = rows(&chosen.unwrap_or_else(catalog::sizes), args.initial_window)?;
    output::print(&rows, args.json)?;
    match &rows[..] {
        _ if args.json => Ok(()),
        _ if is_standard => output::print_next(&published::NOT_RUN),
        [only] => output::print_next(&only.objects),
        _ => Ok(()),
    }
}

pub(crate) fn rows(scenarios: &[Scenario], initial_window: u16) -> Result<Vec<Row>> {
    let mut pki = Pki::default();
    let measure = |scenario| {
        let stack = Ours::new(scenario, &mut pki)?;
        let row = Row::measure(scenario, &stack, initial_window);
        row.with_context(|| format!("the handshake of {scenario} failed"))
    };
    scenarios.iter().map(measure).collect()
}

#[derive(Clone, Serialize)]
pub(crate) struct Row {
    #[serde(flatten)]
    pub(crate) scenario: Scenario,
    pub(crate) public_key_bytes: usize,
    pub(crate) published_public_key_bytes: Option<usize>,
    pub(crate) wire_bytes: usize,
    published_wire_bytes: Option<usize>,
    client_bytes: usize,
    server_bytes: usize,
    segments: usize,
    exceeds_initial_window: bool,
    /// Until the client can send its request.
    round_trips: usize,
    /// Until the client has verified the server's `Finished`.
    round_trips_to_authentication: usize,
    /// Until the client can have data from a server that speaks first.
    round_trips_to_greeting: usize,
    pub(crate) objects: Vec<Object>,
    flights: Vec<Flight>,
}

/// One key, ciphertext or signature.
#[derive(Clone, Serialize)]
pub(crate) struct Object {
    sender: &'static str,
    name: &'static str,
    #[serde(skip)]
    kind: FieldKind,
    bytes: usize,
}

#[derive(Clone, Serialize)]
struct Flight {
    sender: &'static str,
    bytes: usize,
    segments: usize,
}

impl Row {
    fn measure(scenario: &Scenario, stack: &Ours, initial_window: u16) -> Result<Self> {
        let (collector, objects) = mpsc::channel();
        let stack = stack.watched(move |side, event| {
            // The client sees the messages of both directions.
            if side == Side::Client {
                let _ = collector.send(Object::all_in(event));
            }
        });
        let mut log = FlightLog::default();
        Wires::new().handshake(&stack, &mut log)?;
        let objects: Vec<Object> = objects.try_iter().flatten().collect();
        let sent_by = |side| -> usize {
            let flights = log.flights.iter();
            let own = flights.filter(|flight| flight.sender == name(side));
            own.map(|flight| flight.bytes).sum()
        };
        let segments = log.flights.iter().map(|flight| flight.segments);
        let reached = |trips: Option<usize>| trips.context("an end never became ready");
        Ok(Self {
            scenario: *scenario,
            public_key_bytes: objects.iter().map(|object| object.bytes).sum(),
            published_public_key_bytes: published::public_key_bytes(scenario),
            wire_bytes: sent_by(Side::Client) + sent_by(Side::Server),
            published_wire_bytes: published::wire_bytes(scenario),
            client_bytes: sent_by(Side::Client),
            server_bytes: sent_by(Side::Server),
            segments: segments.clone().sum(),
            exceeds_initial_window: segments.max() > Some(initial_window.into()),
            round_trips: reached(log.request)?,
            round_trips_to_authentication: reached(log.authentication)?,
            round_trips_to_greeting: reached(log.greeting)?,
            objects,
            flights: log.flights,
        })
    }

    /// The bytes in all objects of these kinds.
    pub(crate) fn bytes_of(&self, kinds: &[FieldKind]) -> usize {
        let matching = self.objects.iter().filter(|o| kinds.contains(&o.kind));
        matching.map(|object| object.bytes).sum()
    }
}

fn name(side: Side) -> &'static str {
    match side {
        Side::Client => "client",
        Side::Server => "server",
    }
}

impl Object {
    fn all_in(event: &Event<'_>) -> Vec<Self> {
        let Event::Message { sender, fields, .. } = *event else {
            return Vec::new();
        };
        let objects = fields.iter().enumerate().map(|(index, field)| Self {
            sender: name(sender),
            name: match (field.kind, index < 2) {
                (FieldKind::EphemeralKey, _) => "ephemeral key",
                (FieldKind::EphemeralCiphertext, _) => "ephemeral ciphertext",
                (FieldKind::AuthenticationCiphertext, _) => "authentication ciphertext",
                (FieldKind::HandshakeSignature, _) => "handshake signature",
                (FieldKind::CertificateKey, true) => "leaf key",
                (FieldKind::CertificateSignature, true) => "signature on the leaf",
                (FieldKind::CertificateKey, false) => "intermediate key",
                (FieldKind::CertificateSignature, false) => "signature on the intermediate",
                _ => "other",
            },
            kind: field.kind,
            bytes: field.len,
        });
        objects.collect()
    }
}

/// The flights, and the round trips after which each thing first became possible.
#[derive(Default)]
struct FlightLog {
    flights: Vec<Flight>,
    request: Option<usize>,
    authentication: Option<usize>,
    greeting: Option<usize>,
}

impl Meter for FlightLog {
    fn step<T>(&mut self, _: Side, work: impl FnOnce() -> T) -> T {
        work()
    }

    fn after_flight(&mut self, side: Side, end: &dyn Endpoint, sent: usize) {
        // What the server can do now, the client sees when this round trip ends.
        let trips = self.flights.len().div_ceil(2);
        let note =
            |first: &mut Option<usize>, is_so: bool| *first = first.or(is_so.then_some(trips));
        match side {
            Side::Client => {
                note(&mut self.request, end.can_write());
                note(&mut self.authentication, end.is_confirmed());
            }
            Side::Server => note(&mut self.greeting, end.can_write()),
        }
        if sent > 0 {
            self.flights.push(Flight {
                sender: name(side),
                bytes: sent,
                segments: sent.div_ceil(SEGMENT),
            });
        }
    }
}

pub(crate) const AUTHENTICATION: &[FieldKind] = &[
    FieldKind::HandshakeSignature,
    FieldKind::AuthenticationCiphertext,
];

impl output::Row for Row {
    const COLUMNS: &'static [(&'static str, Align)] = &[
        ("mode", Align::Left),
        ("group", Align::Left),
        ("leaf", Align::Left),
        ("chain", Align::Left),
        ("eph. key", Align::Right),
        ("eph. ct", Align::Right),
        ("auth", Align::Right),
        ("cert keys", Align::Right),
        ("cert sigs", Align::Right),
        ("PK sum", Align::Right),
        ("published", Align::Right),
        ("client", Align::Right),
        ("server", Align::Right),
        ("wire", Align::Right),
        ("published", Align::Right),
        ("segments", Align::Right),
        ("over window", Align::Left),
        ("round trips", Align::Right),
    ];

    fn cells(&self) -> Vec<String> {
        let numbers = [
            Some(self.bytes_of(&[FieldKind::EphemeralKey])),
            Some(self.bytes_of(&[FieldKind::EphemeralCiphertext])),
            Some(self.bytes_of(AUTHENTICATION)),
            Some(self.bytes_of(&[FieldKind::CertificateKey])),
            Some(self.bytes_of(&[FieldKind::CertificateSignature])),
            Some(self.public_key_bytes),
            self.published_public_key_bytes,
            Some(self.client_bytes),
            Some(self.server_bytes),
            Some(self.wire_bytes),
            self.published_wire_bytes,
            Some(self.segments),
        ];
        let over = if self.exceeds_initial_window {
            "yes"
        } else {
            "no"
        };
        let mut cells = self.scenario.cells();
        cells.extend(numbers.map(count_cell));
        cells.extend([over.to_owned(), self.round_trips.to_string()]);
        cells
    }
}

impl output::Row for Object {
    const COLUMNS: &'static [(&'static str, Align)] = &[
        ("sender", Align::Left),
        ("object", Align::Left),
        ("bytes", Align::Right),
    ];

    fn cells(&self) -> Vec<String> {
        vec![self.sender.into(), self.name.into(), self.bytes.to_string()]
    }
}

#[cfg(test)]
mod tests {
    use std::net::{Shutdown, TcpListener, TcpStream};

    use super::*;
    use crate::lab::catalog::{HYBRID, LEVEL_1};
    use crate::lab::endpoint::{REQUEST, RESPONSE};
    use crate::lab::over_tcp;
    use crate::lab::scenario::Mode;

    fn connected() -> (TcpStream, TcpStream) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let near = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        (near, listener.accept().unwrap().0)
    }

    /// The bytes that a relay copies from the client and from the server.
    fn relayed(stack: &Ours) -> [usize; 2] {
        let ((client, entrance), (exit, server)) = (connected(), connected());
        let copy = |mut from: &TcpStream, mut to: &TcpStream| {
            let count = std::io::copy(&mut from, &mut to).unwrap();
            to.shutdown(Shutdown::Write).unwrap();
            count as usize
        };
        std::thread::scope(|scope| {
            scope.spawn(move || over_tcp::request(stack, &client).map(drop).unwrap());
            scope.spawn(move || over_tcp::respond(stack, &server).unwrap());
            let out = scope.spawn(|| copy(&entrance, &exit));
            let back = copy(&exit, &entrance);
            [out.join().unwrap(), back]
        })
    }

    #[test]
    fn wire_bytes_are_what_a_plain_relay_counts() {
        // A record's header, content type and tag.
        const OVERHEAD: usize = 5 + 1 + 16;
        let mut pki = Pki::default();
        for &mode in <Mode as clap::ValueEnum>::value_variants() {
            for scenario in [LEVEL_1.long(mode), HYBRID.short(mode).mutual()] {
                let stack = Ours::new(&scenario, &mut pki).unwrap();
                let row = Row::measure(&scenario, &stack, INITIAL_WINDOW).unwrap();
                let [out, back] = relayed(&stack);
                let (out, back) = (
                    out - REQUEST.len() - OVERHEAD,
                    back - RESPONSE.len() - OVERHEAD,
                );
                assert_eq!(
                    (row.client_bytes, row.server_bytes),
                    (out, back),
                    "{scenario}"
                );
                assert_eq!(row.wire_bytes, out + back);
            }
        }
    }
}
