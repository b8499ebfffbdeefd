//! All that resumption stores. The first byte says what the rest is: a ticket's contents, a
//! sealed ticket, a session file, or a file of ticket keys.

use std::fs;
use std::sync::{Arc, LazyLock};

use kem_certs::Purpose;
use kemtls_core::fuzzing::{open_ticket, seal_ticket};
use kemtls_core::{
    Alert, ClientConfig, ClientConfigBuilder, Connection, Mode, ServerConfig, Session,
    SessionError, SessionStore, TicketKeys,
};
use kemtls_tunnel::shared::ticket_file;

use crate::input::{Input, prefixed};
use crate::pair::{OneSession, connect, first_session};
use crate::pki::{VERIFIER, credential, kept, server_name};
use crate::session_file::SessionFile;
use crate::{scratch, shown};

const CONTENTS: u8 = 0;
const TICKET: u8 = 1;
const SESSION: u8 = 2;
const KEY_FILE: u8 = 3;

/// A saved session ends with its ticket, then a suite and a secret of 32 bytes.
const AFTER_TICKET: usize = 2 + 1 + 32;

struct Genuine {
    client: ClientConfigBuilder,
    server: ServerConfig,
    keys: TicketKeys,
    session: Vec<u8>,
    ticket: Vec<u8>,
}

static GENUINE: LazyLock<Genuine> = LazyLock::new(|| {
    let keys = TicketKeys::shared(&[1; 32], []);
    let client = ClientConfig::builder()
        .verifier(VERIFIER.clone())
        .groups(["MLKEM512".parse().unwrap()])
        .credential(credential(Purpose::Client, "ML-KEM-512"));
    let server = ServerConfig::builder()
        .credential(credential(Purpose::Server, "ML-KEM-512"))
        .groups(["MLKEM512".parse().unwrap()])
        .require_client_certificate(VERIFIER.clone())
        .tickets(keys.clone());
    let server = server.build().unwrap();
    let session = kept("session", || {
        first_session(client.clone(), &server).to_bytes()
    });
    let start = &session[..session.len() - AFTER_TICKET];
    let mut endings = (0..start.len()).map(|at| &start[at..]);
    let ticket = endings.find(|ending| open_ticket(&keys, ending).is_some());
    Genuine {
        ticket: ticket.unwrap().to_vec(),
        client,
        server,
        keys,
        session,
    }
});

pub fn seeds() -> Vec<Vec<u8>> {
    let genuine = &*GENUINE;
    let contents = open_ticket(&genuine.keys, &genuine.ticket).unwrap();
    let key_file = include_bytes!("../../kemtls-tunnel/tests/fixtures/ticket-keys-v1.txt");
    // The forms that allow 0-RTT data in QUIC.
    let (start, end) = contents.split_at(contents.len() - AFTER_TICKET);
    let early_contents = [start, b"\0\0\x01a", &[0; 32 + 8 + 4], end].concat();
    let (magic, rest) = (&genuine.session[..14], &genuine.session[15..]);
    let early_session = [magic, b"\x02\x01a", &prefixed(&[4, 1, 63]), rest].concat();
    let seeds: [(u8, &[u8]); 6] = [
        (CONTENTS, &early_contents),
        (SESSION, &early_session),
        (CONTENTS, &contents),
        (TICKET, &genuine.ticket),
        (SESSION, &genuine.session),
        (KEY_FILE, key_file),
    ];
    seeds.map(|(kind, bytes)| [&[kind], bytes].concat()).into()
}

pub fn check(input: &[u8]) {
    let (genuine, mut input) = (&*GENUINE, Input(input));
    match (input.byte() % 4, input.0) {
        (CONTENTS, contents) => check_contents(contents, genuine),
        (TICKET, ticket) => {
            let opens = open_ticket(&genuine.keys, ticket).is_some();
            assert_eq!(opens, ticket == genuine.ticket);
        }
        (SESSION, file) => check_session(file, genuine),
        (_, file) => check_key_file(file),
    }
}

fn check_contents(contents: &[u8], genuine: &Genuine) {
    let ticket = seal_ticket(&genuine.keys, contents);
    assert_eq!(open_ticket(&genuine.keys, &ticket).unwrap(), contents);
    let (start, end) = (genuine.session).split_at(genuine.session.len() - AFTER_TICKET);
    let start = &start[..start.len() - genuine.ticket.len() - 2];
    let Ok(session) = Session::from_bytes(&[start, &prefixed(&ticket), end].concat()) else {
        return;
    };
    let [_, server] = resume(session, genuine);
    let resumed = server.summary().mode() == Some(Mode::Resumed);
    assert!(!resumed || contents.ends_with(&end[2..]));
    assert!(resumed || Some(contents) != open_ticket(&genuine.keys, &genuine.ticket).as_deref());
}

fn check_session(file: &[u8], genuine: &Genuine) {
    let path = scratch().join("session");
    fs::write(&path, file).unwrap();
    let store = shown(SessionFile::open(&path)).flatten();
    let parsed = Session::from_bytes(file);
    // A file of another kind is left alone, since saving a session would destroy it.
    let is_ours = file.is_empty() || matches!(parsed, Ok(_) | Err(SessionError::Damaged));
    let written = file
        .iter()
        .rposition(|&byte| byte != 0)
        .map_or(0, |at| at + 1);
    let is_torn = b"KEMTLS-SESSION".starts_with(&file[..written]);
    assert_eq!(store.is_some(), is_ours || is_torn);
    let Some(session) = shown(parsed) else { return };
    OneSession(None).put(session.clone());
    let is_offered = store.unwrap().take(&server_name()).is_some();
    assert_eq!(is_offered, *session.server_name() == server_name());
    resume(session, genuine);
}

/// Only a wrong secret may fail the handshake. Any other damage costs a full one.
fn resume(session: Session, genuine: &Genuine) -> [Connection; 2] {
    let client = genuine.client.clone();
    let client = client.sessions(Arc::new(OneSession(Some(session))));
    let ends = connect(&client.build().unwrap(), &genuine.server);
    let [client, server] = &ends;
    if let Some(error) = server.error() {
        assert_eq!(error.alert(), Some(Alert::DECRYPT_ERROR), "{error}");
        return ends;
    }
    let now = crate::pki::in_days(0);
    let chains = [client, server].map(|end| end.peer().unwrap().chain());
    VERIFIER
        .verify_server(chains[0], &server_name(), now)
        .unwrap();
    VERIFIER.verify_client(chains[1], now).unwrap();
    ends
}

/// Servers that are one rotation apart must open each other's tickets.
fn check_key_file(file: &[u8]) {
    let path = scratch().join("ticket-keys");
    fs::write(&path, file).unwrap();
    let Some(before) = shown(ticket_file::read(&path)) else {
        return;
    };
    ticket_file::write(&path, ticket_file::Change::Rotate).unwrap();
    let after = ticket_file::read(&path).unwrap();
    for (sealer, opener) in [(&before, &after), (&after, &before)] {
        assert_eq!(
            open_ticket(opener, &seal_ticket(sealer, b"x")).unwrap(),
            b"x"
        );
    }
}
