//! `kemtls-bench sizes`: the bytes that cross in real handshakes.

use std::sync::mpsc;

use anyhow::{Context, Result};
use kemtls_core::{Event, FieldKind, Side};
use serde::{Deserialize, Serialize};

use crate::lab::endpoint::Endpoint;
use crate::lab::in_memory::{Meter, Wires};
use crate::lab::name::Name;
use crate::lab::ours::{Ours, OursInQuic};
use crate::lab::pki::Pki;
use crate::lab::plan::{Plan, PlanArgs};
use crate::lab::quic::in_memory::{self, Opening};
use crate::lab::quic::{LEAST_MTU, Settings};
use crate::lab::scenario::Scenario;
use crate::lab::sweep::{HEADERS, MAX_MTU, SweepArgs, between};
use crate::lab::{catalog, cell, count_cell, published, rounded};
use crate::network;
use crate::output::{self, Align};

/// The names of [`Object`]s, by their job.
pub(crate) const KEY_EXCHANGE: &[&str] = &["ephemeral key", "ephemeral ciphertext"];
pub(crate) const AUTHENTICATION: &[&str] = &["handshake signature", "authentication ciphertext"];
pub(crate) const KEYS: &[&str] = &["leaf key", "intermediate key"];
pub(crate) const SIGNATURES: &[&str] = &["signature on the leaf", "signature on the intermediate"];

/// Count the bytes of real handshakes
///
/// Each row is one handshake with a freshly issued chain. "auth" is the handshake signatures or
/// the ciphertexts to long-term keys, "PK sum" all keys, ciphertexts and signatures, and "wire" the
/// handshake's TCP payload, without tickets that follow it. Round trips are those before the client can send its request, without TCP's.
///
/// Until a QUIC server knows that the client's address is real, it may send three times what it has
/// received. That is "QUIC limit", and "QUIC flight" is what it has to send by then. QUIC's round
/// trips are those to the response.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  \
    kemtls-bench sizes --mode tls13,kemtls --group MLKEM512 --leaf ML-DSA-44,ML-KEM-512 --ca ML-DSA-44")]
pub(crate) struct Args {
    /// The initial window, in TCP's segments or QUIC's datagrams [default: 10]
    #[arg(long, value_name = "N", value_parser = between(1u16, 1000))]
    initial_window: Option<u16>,
    /// The size of the largest IP packet [default: 1500]
    #[arg(long, value_name = "BYTES", value_parser = between(576, MAX_MTU))]
    mtu: Option<u16>,
    /// Print JSON, not a table
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    plans: PlanArgs,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let plans = args.plans.chosen()?;
    let plans = plans.unwrap_or_else(|| Plan::all(catalog::sizes()));
    let rows = rows(
        &plans,
        &SweepArgs::of_packets(args.initial_window, args.mtu),
    )?;
    output::print(&rows, args.json)?;
    match &rows[..] {
        [only] if !args.json => output::print_next(&only.objects),
        _ => Ok(()),
    }
}

/// `usual` has the window and the MTU of the plans that set none.
pub(crate) fn rows(plans: &[Plan], usual: &SweepArgs) -> Result<Vec<Row>> {
    let mut pki = Pki::default();
    let measure = |plan: &Plan| {
        let (scenario, packets) = (&plan.scenario, plan.sweep.clone().or(usual).packets());
        let stack = Ours::new(scenario, &mut pki)?;
        let row = Row::measure(scenario, &stack, packets);
        let row = row.with_context(|| format!("the handshake of {scenario} failed"))?;
        let quic = InQuic::measure(scenario, &mut pki, packets).unwrap_or_else(|why| {
            network::warn(&[format!("{scenario} has no figures for QUIC: {why:#}")]);
            InQuic::default()
        });
        Ok(Row { quic, ..row })
    };
    plans.iter().map(measure).collect()
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Row {
    #[serde(flatten)]
    pub(crate) scenario: Scenario,
    pub(crate) public_key_bytes: usize,
    pub(crate) published_public_key_bytes: Option<usize>,
    pub(crate) wire_bytes: usize,
    published_wire_bytes: Option<usize>,
    client_bytes: usize,
    server_bytes: usize,
    /// What the server sends after the handshake. It is in no other figure.
    #[serde(default)]
    ticket_bytes: usize,
    segments: usize,
    exceeds_initial_window: bool,
    /// Until the client can send its request.
    pub(crate) round_trips: usize,
    /// Until the client has verified the server's `Finished`.
    round_trips_to_authentication: usize,
    /// Until the client can have data from a server that speaks first.
    round_trips_to_greeting: usize,
    #[serde(flatten)]
    quic: InQuic,
    pub(crate) objects: Vec<Object>,
    flights: Vec<Flight>,
}

/// The same handshake in QUIC, in bytes of UDP payload. It is all null if that cannot run.
#[derive(Clone, Default, Serialize, Deserialize)]
struct InQuic {
    /// Three times what the client sends before its address is known (RFC 9000, section 8.1).
    amplification_limit: Option<usize>,
    /// What the server has to send by then.
    quic_server_flight_bytes: Option<usize>,
    exceeds_amplification_limit: Option<bool>,
    quic_round_trips_to_response: Option<f64>,
}

impl InQuic {
    fn measure(scenario: &Scenario, pki: &mut Pki, (window, mtu): (u16, u16)) -> Result<Self> {
        if mtu < LEAST_MTU {
            return Ok(Self::default());
        }
        let stack = OursInQuic::new(scenario, pki, None)?;
        let settings = Settings::new(window.into(), mtu, "cubic")?;
        let trips = in_memory::round_trips(&stack, &settings, scenario.early_data)?;
        let opening = Opening::measure(&stack, scenario.early_data)?;
        let limit = 3 * opening.from_client;
        Ok(Self {
            amplification_limit: Some(limit),
            quic_server_flight_bytes: Some(opening.from_server),
            exceeds_amplification_limit: Some(opening.from_server > limit),
            quic_round_trips_to_response: Some(rounded(trips, 1)),
        })
    }
}

/// One key, ciphertext or signature.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Object {
    sender: Name,
    name: Name,
    bytes: usize,
}

#[derive(Clone, Serialize, Deserialize)]
struct Flight {
    sender: Name,
    bytes: usize,
    segments: usize,
}

impl Row {
    pub(crate) fn measure(
        scenario: &Scenario,
        stack: &Ours,
        (window, mtu): (u16, u16),
    ) -> Result<Self> {
        let (collector, objects) = mpsc::channel();
        let stack = stack.watched(move |side, event| {
            // The client sees the messages of both directions.
            if side == Side::Client {
                let _ = collector.send(Object::all_in(event));
            }
        });
        let mut log = FlightLog {
            segment: usize::from(mtu) - HEADERS,
            ..FlightLog::default()
        };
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
            published_public_key_bytes: published::bytes(scenario, "public_key_bytes"),
            wire_bytes: sent_by(Side::Client) + sent_by(Side::Server),
            published_wire_bytes: published::bytes(scenario, "wire_bytes"),
            client_bytes: sent_by(Side::Client),
            server_bytes: sent_by(Side::Server),
            ticket_bytes: log.from_server - sent_by(Side::Server),
            segments: segments.clone().sum(),
            exceeds_initial_window: segments.max() > Some(window.into()),
            round_trips: reached(log.request.map(|n| if scenario.early_data { 0 } else { n }))?,
            round_trips_to_authentication: reached(log.authentication)?,
            round_trips_to_greeting: reached(log.greeting)?,
            quic: InQuic::default(),
            objects,
            flights: log.flights,
        })
    }

    /// The bytes in all objects of these names.
    pub(crate) fn bytes_of(&self, names: &[&str]) -> usize {
        let matching = self.objects.iter().filter(|o| names.contains(&o.name.0));
        matching.fold(0, |sum, object| object.bytes.saturating_add(sum))
    }
}

fn name(side: Side) -> Name {
    Name(match side {
        Side::Client => "client",
        Side::Server => "server",
    })
}

impl Object {
    fn all_in(event: &Event<'_>) -> Vec<Self> {
        let Event::Message { sender, fields, .. } = *event else {
            return Vec::new();
        };
        let objects = fields.iter().enumerate().map(|(index, field)| Self {
            sender: name(sender),
            name: Name(match (field.kind, usize::from(index >= 2)) {
                (FieldKind::EphemeralKey, _) => KEY_EXCHANGE[0],
                (FieldKind::EphemeralCiphertext, _) => KEY_EXCHANGE[1],
                (FieldKind::HandshakeSignature, _) => AUTHENTICATION[0],
                (FieldKind::AuthenticationCiphertext, _) => AUTHENTICATION[1],
                (FieldKind::CertificateKey, of_ca) => KEYS[of_ca],
                (FieldKind::CertificateSignature, of_ca) => SIGNATURES[of_ca],
                _ => "other",
            }),
            bytes: field.len,
        });
        objects.collect()
    }
}

/// The flights, and the round trips after which each thing first became possible.
#[derive(Default)]
struct FlightLog {
    /// The payload of a packet.
    segment: usize,
    /// The handshake's bytes so far, by `Side as usize`.
    counted: [usize; 2],
    /// With tickets.
    from_server: usize,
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
        self.from_server += if side == Side::Server { sent } else { 0 };
        let total = end.handshake_bytes_sent().unwrap_or_default();
        let bytes = total - std::mem::replace(&mut self.counted[side as usize], total);
        if bytes > 0 {
            self.flights.push(Flight {
                sender: name(side),
                bytes,
                segments: bytes.div_ceil(self.segment),
            });
        }
    }
}

impl output::Row for Row {
    const COLUMNS: &'static [(&'static str, Align)] = &[
        ("label", Align::Left),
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
        ("ticket", Align::Right),
        ("segments", Align::Right),
        ("over window", Align::Left),
        ("round trips", Align::Right),
        ("QUIC flight", Align::Right),
        ("QUIC limit", Align::Right),
        ("over limit", Align::Left),
        ("QUIC round trips", Align::Right),
    ];

    fn cells(&self) -> Vec<String> {
        let numbers = [
            Some(self.bytes_of(&KEY_EXCHANGE[..1])),
            Some(self.bytes_of(&KEY_EXCHANGE[1..])),
            Some(self.bytes_of(AUTHENTICATION)),
            Some(self.bytes_of(KEYS)),
            Some(self.bytes_of(SIGNATURES)),
            Some(self.public_key_bytes),
            self.published_public_key_bytes,
            Some(self.client_bytes),
            Some(self.server_bytes),
            Some(self.wire_bytes),
            self.published_wire_bytes,
            (self.ticket_bytes > 0).then_some(self.ticket_bytes),
            Some(self.segments),
        ];
        let word = |is_so| if is_so { "yes" } else { "no" }.to_owned();
        let quic = &self.quic;
        let mut cells = self.scenario.cells();
        cells.extend(numbers.map(count_cell));
        cells.extend([
            word(self.exceeds_initial_window),
            self.round_trips.to_string(),
            count_cell(quic.quic_server_flight_bytes),
            count_cell(quic.amplification_limit),
            quic.exceeds_amplification_limit
                .map(word)
                .unwrap_or_default(),
            cell(quic.quic_round_trips_to_response, 1),
        ]);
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
        vec![
            self.sender.to_string(),
            self.name.to_string(),
            self.bytes.to_string(),
        ]
    }
}

#[cfg(test)]
mod tests {
    use std::net::{Shutdown, TcpListener, TcpStream};

    use super::*;
    use crate::lab::catalog::{HYBRID, LEVEL_1};
    use crate::lab::endpoint::{REQUEST, RESPONSE};
    use crate::lab::over_tcp::{Exchange, Milestones};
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
            let (plain, unread) = (Exchange::PLAIN, Milestones::default);
            scope.spawn(move || plain.request(stack, &client, &mut unread()).unwrap());
            scope.spawn(move || plain.respond(stack, &server, &mut unread()).unwrap());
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
                let row = Row::measure(&scenario, &stack, (10, 1500)).unwrap();
                let [out, back] = relayed(&stack);
                let (out, back) = (
                    out - REQUEST.len() - OVERHEAD,
                    back - RESPONSE.len() - OVERHEAD - row.ticket_bytes,
                );
                assert_eq!(
                    (row.client_bytes, row.server_bytes),
                    (out, back),
                    "{scenario}"
                );
                assert_eq!(row.wire_bytes, out + back);
                assert_eq!(row.ticket_bytes > 0, mode == Mode::Resumed);
            }
        }
    }
}
