//! Peers that lack their keys, or whose messages are wrong, missing or out of place.

use std::sync::{Arc, Mutex};

use aws_lc_rs::{aead, hkdf};
use kemtls_core::{Alert, Authentication, Error, MessageKind, ServerConfig, Violation};
use quinn_proto::{ConnectionError, TransportErrorCode};

use crate::cases::*;
use crate::sim::{CLIENT, REQUEST, SERVER, Sim};
use crate::tamper::Passage::{Received, Sent};
use crate::tamper::Space::{Handshake, Initial, OneRtt};

const FINISHED_LEN: usize = 36;
const TICKET: &[u8] = &[4, 0, 0, 14, 0, 0, 0, 9, 0, 0, 0, 0, 0, 0, 1, 7, 0, 0];
const KEY_UPDATE: &[u8] = &[24, 0, 0, 1, 0];

fn finished() -> Vec<u8> {
    [&[20, 0, 0, 32][..], &[0; 32]].concat()
}

fn code(alert: Alert) -> TransportErrorCode {
    TransportErrorCode::crypto(alert.code())
}

/// The side of `finder` has failed with `error`, knows nothing of its peer, and has told it `code`.
#[track_caller]
fn assert_refused(sim: &Sim, finder: usize, error: impl Into<Error>, code: TransportErrorCode) {
    let (own, peer) = (&sim.ends[finder], &sim.ends[1 - finder]);
    assert_eq!(own.status().error(), Some(error.into()));
    assert!(!own.knows_its_peer() && !own.status().can_write());
    assert!(own.received.is_empty());
    let Some(ConnectionError::ConnectionClosed(close)) = &peer.lost else {
        panic!("{:?}", peer.lost);
    };
    assert_eq!(close.error_code, code);
}

fn run_against_impostor(client: kemtls_core::ClientConfigBuilder) -> Sim {
    let server = ServerConfig::builder()
        .identity(impostor(&PKI.server))
        .identity(impostor(&PKI.signing_server))
        .request_client_certificate(PKI.roots.clone());
    let sim = Sim::new(&connector(client), &acceptor(server.alpn(["echo"]))).run();
    assert!(
        sim.ends
            .iter()
            .all(|end| !end.knows_its_peer() && end.received.is_empty())
    );
    sim
}

#[test]
fn a_server_without_its_key_is_never_confirmed_and_reads_nothing() {
    let owning = |config: kemtls_core::ClientConfigBuilder| config.credential(PKI.client.clone());
    for client in [client(), owning(client()), owning(with_key_of(&PKI.server))] {
        let sim = run_against_impostor(client);
        assert_refused(
            &sim,
            SERVER,
            Error::KeyMismatch,
            code(Alert::BAD_RECORD_MAC),
        );
    }
    let sim = run_against_impostor(client().authentication(Authentication::Signature));
    assert_refused(
        &sim,
        CLIENT,
        Error::BadSignature,
        code(Alert::DECRYPT_ERROR),
    );
    // Its Handshake packets do not open, and QUIC drops such packets without a word.
    let sim = run_against_impostor(with_key_of(&PKI.server));
    assert_eq!(sim.ends[CLIENT].lost, Some(ConnectionError::TimedOut));
    assert!(!sim.ends[CLIENT].connected && sim.ends[CLIENT].wrote_at.is_none());
}

#[test]
fn a_client_with_the_certificate_of_another_is_never_authenticated() {
    let signed = client().authentication(Authentication::Signature);
    for (client, credential, error) in [
        (client(), &PKI.client, Error::BadFinished),
        (signed, &PKI.signing_client, Error::BadSignature),
    ] {
        let connector = connector(client.identity(impostor(credential)));
        let sim = Sim::new(&connector, &acceptor(mutual_server())).run();
        assert_refused(&sim, SERVER, error, code(Alert::DECRYPT_ERROR));
    }
    let connector = connector(with_key_of(&PKI.server).identity(impostor(&PKI.client)));
    let sim = Sim::new(&connector, &acceptor(mutual_server())).run();
    assert_refused(&sim, CLIENT, Error::BadFinished, code(Alert::DECRYPT_ERROR));
    assert!(!sim.ends[SERVER].knows_its_peer());
}

#[test]
fn a_wrong_finished_is_a_decrypt_error() {
    for (name, at, finder) in [
        ("full", Sent(OneRtt), CLIENT),
        ("mutual", Sent(OneRtt), CLIENT),
        ("pdk", Sent(Handshake), CLIENT),
        ("resumed", Sent(Handshake), CLIENT),
        ("signed", Sent(Handshake), CLIENT),
        ("early certificate", Received(Handshake), SERVER),
        ("resumed", Received(Handshake), SERVER),
        ("signed", Received(Handshake), SERVER),
    ] {
        let sim = Case::named(name).sim().tampering(move |passage, bytes| {
            if passage == at {
                *bytes.last_mut().unwrap() ^= 1;
            }
        });
        assert_refused(
            &sim.run(),
            finder,
            Error::BadFinished,
            code(Alert::DECRYPT_ERROR),
        );
    }
}

#[test]
fn without_the_servers_finished_a_connected_client_knows_nobody() {
    let sim = Case::named("full").sim().tampering(|passage, bytes| {
        bytes.retain(|_| passage != Sent(OneRtt));
    });
    let [client, server] = &sim.run().ends;
    assert!(client.connected && !client.knows_its_peer());
    assert_eq!(server.received, REQUEST);
}

#[test]
fn a_message_after_the_last_of_its_space_is_a_protocol_violation() {
    for (name, at, extra, finder) in [
        ("full", Sent(Initial), vec![8, 0, 0, 2, 0, 0], CLIENT),
        ("full", Sent(Handshake), finished(), CLIENT),
        ("mutual", Sent(Handshake), finished(), CLIENT),
        ("pdk", Sent(Handshake), TICKET.to_vec(), CLIENT),
        ("signed", Sent(Handshake), TICKET.to_vec(), CLIENT),
        ("pdk", Received(Handshake), KEY_UPDATE.to_vec(), SERVER),
    ] {
        let sim = Case::named(name).sim().tampering(move |passage, bytes| {
            bytes.extend(extra.iter().filter(|_| passage == at));
        });
        let violation = TransportErrorCode::PROTOCOL_VIOLATION;
        assert_refused(&sim.run(), finder, Violation::WrongSpace, violation);
    }
}

#[test]
fn a_finished_that_is_not_nested_is_a_protocol_violation() {
    const ENCAPSULATION_LEN: usize = 4 + 3 + 1088;
    let seen = Mutex::new(0);
    let sim = Case::named("full").sim().tampering(move |passage, bytes| {
        if passage == Received(Handshake) {
            let mut seen = seen.lock().unwrap();
            let left = ENCAPSULATION_LEN.saturating_sub(*seen);
            *seen += bytes.len();
            if left < bytes.len() {
                bytes.splice(left.., finished());
            }
        }
    });
    let violation = TransportErrorCode::PROTOCOL_VIOLATION;
    assert_refused(&sim.run(), SERVER, Violation::WrongSpace, violation);
}

#[test]
fn nothing_may_come_before_the_servers_finished() {
    for (extra, kind) in [
        (TICKET, MessageKind::NewSessionTicket),
        (KEY_UPDATE, MessageKind::KeyUpdate),
    ] {
        let sim = Case::named("full").sim().tampering(move |passage, bytes| {
            if passage == Sent(OneRtt) {
                bytes.splice(..0, extra.iter().copied());
            }
        });
        let sim = sim.run();
        let error = sim.ends[CLIENT].status().error().unwrap();
        assert!(matches!(error, Error::UnexpectedMessage { found, .. } if found == kind));
        assert_refused(&sim, CLIENT, error, code(Alert::UNEXPECTED_MESSAGE));
    }
}

#[test]
fn a_finished_that_is_put_off_to_1_rtt_confirms_nothing() {
    let held = Mutex::new(Vec::new());
    let sim = Case::named("pdk")
        .sim()
        .tampering(move |passage, bytes| match passage {
            Sent(Handshake) => *held.lock().unwrap() = bytes.split_off(bytes.len() - FINISHED_LEN),
            Sent(OneRtt) => bytes.clone_from(&held.lock().unwrap()),
            _ => {}
        });
    let client = &sim.run().ends[CLIENT];
    assert!(!client.connected && !client.knows_its_peer());
}

#[test]
fn what_quic_forbids_after_the_handshake_ends_the_connection() {
    let small_limit = [
        &[4, 0, 0, 22],
        &TICKET[4..16],
        &[0, 8, 0, 42, 0, 4, 0, 0, 1, 0],
    ]
    .concat();
    for (extra, error, code) in [
        (
            KEY_UPDATE.to_vec(),
            Violation::KeyUpdateInQuic,
            code(Alert::UNEXPECTED_MESSAGE),
        ),
        (
            small_limit,
            Violation::ForbiddenInQuic,
            TransportErrorCode::PROTOCOL_VIOLATION,
        ),
    ] {
        let sim = Case::named("full").sim().tampering(move |passage, bytes| {
            bytes.extend(extra.iter().filter(|_| passage == Sent(OneRtt)));
        });
        let client = &sim.run().ends[CLIENT];
        assert_eq!(client.status().error(), Some(error.into()));
        assert!(
            matches!(&client.lost, Some(ConnectionError::TransportError(it)) if it.code == code)
        );
    }
}

/// The key and the nonce of the first record under `secret`.
fn record_key(secret: &[u8]) -> (aead::LessSafeKey, aead::Nonce) {
    let prk = hkdf::Prk::new_less_safe(hkdf::HKDF_SHA256, secret);
    let key = prk.expand(&[b"\0\x10\x09tls13 key\0"], &aead::AES_128_GCM);
    let mut iv = [0; 32];
    let okm = prk.expand(&[b"\0\x0c\x08tls13 iv\0"], hkdf::HKDF_SHA256);
    okm.unwrap().fill(&mut iv).unwrap();
    let nonce = aead::Nonce::try_assume_unique_for_key(&iv[..12]).unwrap();
    (aead::LessSafeKey::new(key.unwrap().into()), nonce)
}

/// The content of the record that `bytes` begin with, and then its type.
fn open(secret: &[u8], bytes: &[u8]) -> Option<Vec<u8>> {
    let (key, nonce) = record_key(secret);
    let len = usize::from(u16::from_be_bytes([bytes[3], bytes[4]]));
    let (aad, mut body) = (aead::Aad::from(&bytes[..5]), bytes[5..][..len].to_vec());
    Some(key.open_in_place(nonce, aad, &mut body).ok()?.to_vec())
}

fn seal(secret: &[u8], mut inner: Vec<u8>) -> Vec<u8> {
    let (key, nonce) = record_key(secret);
    let header = [&[23, 3, 3], &(inner.len() as u16 + 16).to_be_bytes()[..]].concat();
    let sealed = key.seal_in_place_append_tag(nonce, aead::Aad::from(&header), &mut inner);
    sealed.unwrap();
    [header, inner].concat()
}

#[test]
fn a_nested_record_holds_only_the_messages_of_its_stage() {
    let (unexpected, violation) = (
        code(Alert::UNEXPECTED_MESSAGE),
        TransportErrorCode::PROTOCOL_VIOLATION,
    );
    // Each takes the place of the content type, after the server's `KEMEncapsulation`.
    for (ending, error, code) in [
        (
            [finished(), vec![22]].concat(),
            Violation::WrongSpace,
            violation,
        ),
        (vec![21], Violation::UnexpectedRecord, unexpected),
        (vec![23], Violation::UnexpectedRecord, unexpected),
    ] {
        let (mut case, secrets) = (Case::named("mutual"), Arc::new(Secrets::default()));
        case.server = case.server.key_log(secrets.clone());
        let sim = case.sim().tampering(move |passage, bytes| {
            if passage == Sent(Handshake) && bytes[0] == 23 {
                let secret = &secrets.0.lock().unwrap()["SERVER_AUTH_HANDSHAKE_TRAFFIC_SECRET"];
                let mut inner = open(secret, bytes).unwrap();
                inner.splice(inner.len() - 1.., ending.clone());
                *bytes = seal(secret, inner);
            }
        });
        assert_refused(&sim.run(), CLIENT, error, code);
    }
}

/// The CRYPTO streams are all that the keys of the Initial and Handshake packets give away.
#[test]
fn the_clients_certificate_cannot_be_read_with_the_handshake_keys_alone() {
    let contains = |all: &[u8], part: &[u8]| all.windows(part.len()).any(|it| it == part);
    for (name, space, label) in [
        (
            "mutual",
            Handshake,
            Some(("CLIENT_AUTH_HANDSHAKE_TRAFFIC_SECRET", 0)),
        ),
        (
            "early certificate",
            Initial,
            Some(("CLIENT_EARLY_HANDSHAKE_TRAFFIC_SECRET", 4)),
        ),
        // This one shows that the search can find a certificate.
        ("signed, mutual", Handshake, None),
    ] {
        let (mut case, secrets) = (Case::named(name), Arc::new(Secrets::default()));
        case.client = case.client.key_log(secrets.clone());
        let stream = Arc::new(Mutex::new(Vec::new()));
        let copy = stream.clone();
        let sim = case.sim().tampering(move |passage, bytes| {
            (copy.lock().unwrap()).extend(bytes.iter().filter(|_| passage == Received(space)));
        });
        case.assert_worked(&sim.run());
        let (stream, secrets) = (stream.lock().unwrap(), secrets.0.lock().unwrap());
        let piece = &case.identity.unwrap().chain()[0][400..432];
        assert_eq!(contains(&stream, piece), label.is_none());
        let Some((label, gap)) = label else { continue };
        let first_message_len = 4 + usize::from(u16::from_be_bytes([stream[2], stream[3]]));
        for (other, secret) in secrets.iter() {
            let opened = open(secret, &stream[first_message_len + gap..]);
            assert_eq!(
                opened.map(|it| contains(&it, piece)),
                (other == label).then_some(true)
            );
        }
    }
}
