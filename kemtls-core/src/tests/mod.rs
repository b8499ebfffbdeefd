//! The tests that reach inside: known answers, impostors, and forgery. The others are in the
//! workspace's `tests` crate.

mod deniability;
mod impostors;
mod layers;
mod rfc8448;
mod traces;

use std::time::SystemTime;

use kem_certs::{Authority, CaParams, Credential, LeafParams, PrivateKey, Purpose, Verifier};
use kem_suite::SignatureAlgorithm;
use serde_json::Value;

use crate::record::{ContentType, Record, RecordCipher};
use crate::{ClientConfig, Connection, ConnectionOptions, ServerConfig, Standing, StoredKey};

fn bytes(hex: &Value) -> Vec<u8> {
    hex::decode(hex.as_str().unwrap()).unwrap()
}

fn read_json(path: impl AsRef<std::path::Path>) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

fn take_output(connection: &mut Connection) -> Vec<u8> {
    let output = connection.output().to_vec();
    connection.consume_output(output.len());
    output
}

/// Decrypts one whole record.
fn open(cipher: &mut RecordCipher, wire: &[u8]) -> (u8, Vec<u8>) {
    let mut body = wire[5..].to_vec();
    let mut record = Record {
        outer_type: ContentType::ApplicationData,
        header: *wire.first_chunk().unwrap(),
        body: &mut body,
    };
    let content = cipher.open(&mut record).unwrap().unwrap();
    (content.content_type as u8, body[..content.len].to_vec())
}

fn hint(key: &kem_certs::PublicKey) -> std::sync::Arc<StoredKey> {
    StoredKey::from_key(Standing::Hint, key.clone()).into()
}

/// A server's and a client's credential, and a verifier for both.
fn pki(algorithm: &str) -> ([Credential; 2], Verifier) {
    let ca = Authority::root(SignatureAlgorithm::ED25519, &CaParams::new("Test CA")).unwrap();
    let credentials = [Purpose::Server, Purpose::Client].map(|purpose| {
        let key = PrivateKey::generate(algorithm.parse().unwrap()).unwrap();
        let params = LeafParams::new(purpose, ["localhost".parse().unwrap()]);
        Credential::new(vec![ca.issue(key.public_key(), &params).unwrap()], key).unwrap()
    });
    let verifier = Verifier::builder().roots([ca.certificate().clone()]);
    (credentials, verifier.build().unwrap())
}

fn start(client: &ClientConfig, server: &ServerConfig) -> [Connection; 2] {
    let (name, now) = ("localhost".try_into().unwrap(), SystemTime::now());
    let client = Connection::client(client, name, ConnectionOptions::new(), now).unwrap();
    [client, Connection::server(server, ConnectionOptions::new())]
}

/// Delivers flights until there are none. Each side writes as soon as it may.
fn settle(ends: &mut [Connection; 2]) {
    for sender in [0, 1].repeat(4) {
        let _ = ends[sender].write(b"data");
        let flight = take_output(&mut ends[sender]);
        let _ = ends[1 - sender].receive(&flight, SystemTime::now());
    }
}

#[test]
fn a_key_is_updated_before_the_limit_of_its_aead() {
    let ([own, _], verifier) = pki("ML-KEM-512");
    let client = ClientConfig::builder().verifier(verifier).build().unwrap();
    let mut ends = start(
        &client,
        &ServerConfig::builder().credential(own).build().unwrap(),
    );
    settle(&mut ends);
    let [mut client, mut server] = ends;
    let limit = crate::CipherSuite::Aes128GcmSha256.records_per_key();
    fn writing(end: &mut Connection) -> &mut RecordCipher {
        end.records.outgoing.cipher.as_mut().unwrap()
    }
    writing(&mut client).sequence = limit - 3;
    let opener = &mut server.records.opener;
    let mut reading = opener
        .set_cipher(RecordCipher::new(writing(&mut client).secret.updated()).unwrap())
        .unwrap();
    reading.sequence = limit - 3;
    opener.set_cipher(reading);
    server.consume_data(usize::MAX);
    for sequence in [limit - 2, limit - 1, 1, 2] {
        client.write(b"x").unwrap();
        assert_eq!(writing(&mut client).sequence, sequence);
    }
    server.receive(client.output(), SystemTime::now()).unwrap();
    assert_eq!(server.data(), b"xxxx");
}
