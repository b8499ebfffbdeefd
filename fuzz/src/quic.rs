//! What only QUIC has. The first byte says what the rest is: saved parameters, a server's transport
//! parameters, or a scenario and edits to its CRYPTO streams.

use std::sync::{Arc, LazyLock};
use std::time::SystemTime;

use kem_certs::Purpose;
use kemtls_core::quic::{EarlyData, Handshake, Remembered};
use kemtls_core::{
    Authentication, ClientConfig, ClientConfigBuilder, ConnectionOptions, OfferStatus, ReplayGuard,
    ServerConfig, SessionCache, Standing, StoredKey, TicketKeys,
};

use crate::input::{Input, prefixed};
use crate::pki::{VERIFIER, credential, now, server_name};
use crate::shown;

const SAVED: u8 = 0;
const PARAMETERS: u8 = 1;
const STREAMS: u8 = 2;

/// Two that last, in the wrong order, and one that does not.
const GENUINE_PARAMETERS: &[u8] = &[8, 2, 0x40, 100, 0x4f, 0xff, 1, 0, 4, 4, 0x80, 1, 0, 0];
const HANDSHAKE_SPACE: usize = 1;

struct AdmitAll;

impl ReplayGuard for AdmitAll {
    fn admit(&self, _: &[u8], _: SystemTime, _: SystemTime) -> bool {
        true
    }
}

/// Each kind of client with each kind of server. The first has a stored key.
static SCENARIOS: LazyLock<Vec<(ClientConfigBuilder, ServerConfig)>> = LazyLock::new(|| {
    let [kem, signing] = ["ML-KEM-512", "Ed25519"].map(|name| credential(Purpose::Server, name));
    let [own, own_signing] =
        ["ML-KEM-512", "Ed25519"].map(|name| credential(Purpose::Client, name));
    let groups = ["MLKEM512", "MLKEM768"].map(|name| name.parse().unwrap());
    let client = ClientConfig::builder().verifier(VERIFIER.clone());
    let client = client.groups(groups).alpn(["a"]);
    let with_key = |of: &kem_certs::Credential| {
        let key = StoredKey::from_key(Standing::Hint, of.key().public_key().clone());
        client.clone().key_store(Arc::new(key))
    };
    let clients = [
        with_key(&kem),
        with_key(&kem).credential(own.clone()),
        with_key(&own).credential(own.clone()),
        client.clone(),
        client.clone().credential(own),
        (client.credential(own_signing)).authentication(Authentication::Signature),
    ];
    let server = ServerConfig::builder().credential(kem).credential(signing);
    let server = server.tickets(TicketKeys::shared(&[1; 32], []));
    let server = server.early_data(Arc::new(AdmitAll)).alpn(["a"]);
    let servers = [
        server.clone(),
        server.clone().request_client_certificate(VERIFIER.clone()),
        server.groups([groups[1]]),
    ];
    let servers = servers.map(|server| server.build().unwrap());
    let pairs = clients
        .iter()
        .flat_map(|client| servers.clone().map(|it| (client.clone(), it)));
    pairs.collect()
});

pub fn seeds() -> Vec<Vec<u8>> {
    let saved = learn(GENUINE_PARAMETERS).unwrap().to_bytes();
    let mut seeds = vec![
        [&[SAVED], &saved[..]].concat(),
        [&[PARAMETERS], GENUINE_PARAMETERS].concat(),
    ];
    for scenario in 0..SCENARIOS.len() as u8 {
        for resume in [0, 1] {
            seeds.push(vec![STREAMS, scenario, resume, 0]);
        }
        let edit = [&[scenario % 5, 0, 9, 0, 1][..], &prefixed(&[23, 3])].concat();
        seeds.push([&[STREAMS, scenario, 0, 200], &edit[..]].concat());
    }
    seeds
}

pub fn check(input: &[u8]) {
    let mut input = Input(input);
    match input.byte() % 3 {
        SAVED => {
            let restored = Remembered::from_bytes(input.0);
            assert!(restored.is_none_or(|restored| restored.to_bytes() == input.0));
        }
        PARAMETERS => check_parameters(&input.0[..input.0.len().min(4096)]),
        _ => check_streams(input),
    }
}

fn learn(parameters: &[u8]) -> Option<Remembered> {
    let (client, server) = &SCENARIOS[0];
    let client = client.clone().build().unwrap();
    let ends = connect(&client, server, parameters, None, Input(&[]));
    assert_eq!(ends[0].peer_parameters(), Some(parameters));
    ends[0].learned()
}

/// What a client makes of them is small, survives being saved, and is what the server makes of them.
fn check_parameters(parameters: &[u8]) {
    let Some(learned) = learn(parameters) else {
        return;
    };
    assert!(learned.to_bytes().len() < 300);
    let restored = Remembered::from_bytes(&learned.to_bytes());
    assert_eq!(restored, Some(learned));
    let (client, server) = &SCENARIOS[0];
    let client = client.clone().build().unwrap();
    let ends = connect(&client, server, parameters, restored, Input(&[]));
    assert_eq!(ends[0].summary().early_data(), OfferStatus::Accepted);
}

fn check_streams(mut input: Input<'_>) {
    let (client, server) = input.one_of(&SCENARIOS);
    let client = client.clone().sessions(Arc::new(SessionCache::new(1)));
    let client = client.build().unwrap();
    let mut learned = None;
    if input.byte() % 2 == 1 {
        learned = connect(&client, server, GENUINE_PARAMETERS, None, Input(&[]))[0].learned();
    }
    connect(&client, server, GENUINE_PARAMETERS, learned, input);
}

/// In the flight of this number, so many bytes at an offset from its end are replaced.
struct Edit<'a> {
    flight: u8,
    from_end: usize,
    len: usize,
    bytes: &'a [u8],
}

/// Runs a handshake by QUIC's rules. `input` is a packet size, and then edits.
fn connect(
    client: &ClientConfig,
    server: &ServerConfig,
    parameters: &[u8],
    remembered: Option<Remembered>,
    mut input: Input<'_>,
) -> [Handshake; 2] {
    let (piece_len, mut edits) = (input.piece_len(), Vec::new());
    while !input.is_empty() && edits.len() < 16 {
        edits.push(Edit {
            flight: input.byte() % 8,
            from_end: input.number(),
            len: input.number(),
            bytes: input.bytes(),
        });
    }
    let (options, early_data) = (ConnectionOptions::new, EarlyData::On(remembered));
    let client = Handshake::client(client, server_name(), options(), vec![], early_data, now());
    let server = Handshake::server(server, options(), parameters.into());
    let mut ends = [client.unwrap(), server].map(End::new);
    ends[0].write();
    let mut number = 0;
    for sender in [0, 1].repeat(4) {
        for (space, genuine) in std::mem::take(&mut ends[sender].flights) {
            let mut flight = genuine.clone();
            for edit in edits.iter().filter(|edit| edit.flight == number) {
                let start = flight.len() - edit.from_end % (flight.len() + 1);
                let end = flight.len().min(start + edit.len);
                flight.splice(start..end, edit.bytes.iter().copied());
            }
            number += 1;
            let receiver = &mut ends[1 - sender];
            receiver.is_misled |= space == HANDSHAKE_SPACE && !flight.starts_with(&genuine);
            for packet in flight.chunks(piece_len) {
                receiver.receive(space, packet);
            }
        }
    }
    let exports = ends.each_ref().map(End::export);
    assert!(exports[0].zip(exports[1]).is_none_or(|(a, b)| a == b));
    assert!(!edits.is_empty() || exports.iter().all(Option::is_some));
    ends.map(|end| end.handshake)
}

struct End {
    handshake: Handshake,
    /// The newest space whose keys it has given out.
    space: usize,
    flights: Vec<(usize, Vec<u8>)>,
    is_misled: bool,
}

impl End {
    fn new(handshake: Handshake) -> Self {
        Self {
            handshake,
            space: 0,
            flights: Vec::new(),
            is_misled: false,
        }
    }

    fn write(&mut self) {
        loop {
            let mut flight = Vec::new();
            let secrets = self.handshake.write(&mut flight);
            if !flight.is_empty() {
                self.flights.push((self.space, flight));
            }
            if secrets.is_none() {
                return;
            }
            self.space += 1;
        }
    }

    fn receive(&mut self, space: usize, packet: &[u8]) {
        let due = match self.handshake.is_handshaking() {
            true => self.space.min(HANDSHAKE_SPACE),
            false => 2,
        };
        if space != due {
            return;
        }
        let earlier = self.handshake.error().cloned();
        let result = self.handshake.receive(packet, now());
        assert!(earlier.is_none_or(|earlier| result == Err(earlier)));
        assert_eq!(result.as_ref().err(), self.handshake.error());
        if shown(result).is_some() && space <= HANDSHAKE_SPACE {
            self.write();
        }
        // quinn panics otherwise.
        let handshake = &self.handshake;
        assert!(self.space <= 2 && (handshake.is_handshaking() || self.space == 2));
        assert!(
            handshake
                .error()
                .is_none_or(|error| error.alert().is_some())
        );
        if handshake.is_confirmed() {
            assert!(!self.is_misled);
        } else {
            assert!(handshake.peer().is_none() && handshake.learned().is_none());
            assert_eq!(self.export(), None);
        }
    }

    fn export(&self) -> Option<[u8; 16]> {
        let mut out = [0; 16];
        self.handshake.export(b"a", b"", &mut out).ok()?;
        Some(out)
    }
}
