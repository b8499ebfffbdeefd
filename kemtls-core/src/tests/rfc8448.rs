//! The key schedule and the records of RFC 8448's five handshakes.

use std::collections::HashMap;

use serde_json::Value;

use super::{bytes, open, read_json};
use crate::record::{ContentType, RecordCipher};
use crate::schedule::{EarlySecret, HandshakeSecret, TrafficSecret, Transcript, TranscriptHash};
use crate::{CipherSuite, Side};

const SUITE: CipherSuite = CipherSuite::Aes128GcmSha256;

#[test]
#[ignore = "needs KEMTLS_VECTORS"]
fn the_five_handshakes_are_reproduced() {
    let folder = std::env::var("KEMTLS_VECTORS").unwrap();
    for name in [
        "simple-1rtt",
        "resumed-0rtt",
        "hello-retry-request",
        "client-authentication",
        "compatibility-mode",
    ] {
        let trace = read_json(format!("{folder}/tls13/rfc8448-{name}.json"));
        check_records(&trace, derive_secrets(&trace));
    }
}

/// The transcript up to a message, with or without it.
fn transcript(trace: &Value, last: &str, inclusive: bool) -> Transcript {
    const ORDER: [&str; 13] = [
        "client_hello",
        "hello_retry_request",
        "client_hello_2",
        "server_hello",
        "server_encrypted_extensions",
        "server_certificate_request",
        "server_certificate",
        "server_certificate_verify",
        "server_finished",
        "client_end_of_early_data",
        "client_certificate",
        "client_certificate_verify",
        "client_finished",
    ];
    let count = ORDER.iter().position(|name| *name == last).unwrap() + usize::from(inclusive);
    let mut transcript = Transcript::new(SUITE.hash());
    for &name in &ORDER[..count] {
        if let Some(message) = trace["messages"].get(name) {
            if name == "hello_retry_request" {
                transcript = transcript.restart_for_retry();
            }
            transcript.add(&bytes(message));
        }
    }
    transcript
}

fn derive_secrets(trace: &Value) -> HashMap<String, TrafficSecret> {
    let expected = |name: &str| bytes(&trace["key_schedule"][name]);
    let through = |name| transcript(trace, name, true).hash();
    let mut secrets = HashMap::new();
    let ephemeral = expected("ecdhe_shared_secret");
    let handshake = match trace["inputs"].get("psk") {
        None => HandshakeSecret::from_ephemeral(SUITE, &ephemeral),
        Some(psk) => {
            let early = EarlySecret::new(SUITE, &bytes(psk));
            let hello = bytes(&trace["messages"]["client_hello"]);
            let covered = TranscriptHash::of(SUITE.hash(), &hello[..hello.len() - 35]);
            assert_eq!(early.binder(&covered).as_bytes(), expected("binder"));
            secrets.insert(
                "client_early".to_owned(),
                early.early_data_traffic(&through("client_hello")),
            );
            early.mix_ephemeral(&ephemeral)
        }
    };
    let traffic = handshake.traffic(&through("server_hello"));
    let main = handshake.mix_client_kem(None);
    for (side, name, secret) in [
        (Side::Client, "client", traffic.client),
        (Side::Server, "server", traffic.server),
    ] {
        let before = transcript(trace, &format!("{name}_finished"), false).hash();
        assert_eq!(
            secret.finished_key().verify_data(&before).as_bytes(),
            expected(&format!("{name}_verify_data"))
        );
        secrets.insert(format!("{name}_handshake"), secret);
        secrets.insert(
            format!("{name}_application"),
            main.traffic(side, &through("server_finished")).0,
        );
    }
    assert_eq!(
        main.exporter(&through("server_finished")).as_bytes(),
        expected("exporter_master_secret")
    );
    let resumption = main.into_resumption(&through("client_finished"));
    if trace["key_schedule"].get("ticket_nonce").is_some() {
        assert_eq!(
            resumption.psk(&expected("ticket_nonce")).as_bytes(),
            expected("resumption_psk")
        );
    }
    let named = secrets
        .into_iter()
        .map(|(name, secret)| (name + "_traffic_secret", secret));
    named
        .inspect(|(name, secret)| assert_eq!(secret.as_bytes(), expected(name)))
        .collect()
}

fn check_records(trace: &Value, secrets: HashMap<String, TrafficSecret>) {
    let mut checked = 0;
    for (name, secret) in secrets {
        let mut cipher = RecordCipher::new(secret).unwrap();
        let records = trace["records"].as_array().unwrap().iter();
        for record in records.filter(|record| record["traffic_secret"] == name) {
            let (wire, payload) = (bytes(&record["record"]), bytes(&record["payload"]));
            let content_type = record["content_type"].as_u64().unwrap() as u8;
            assert_eq!(open(&mut cipher, &wire), (content_type, payload.clone()));
            cipher.sequence -= 1;
            let mut sealed = Vec::new();
            cipher
                .seal(
                    ContentType::from_code(content_type).unwrap(),
                    &payload,
                    &mut sealed,
                )
                .unwrap();
            assert_eq!(sealed, wire);
            checked += 1;
        }
    }
    assert!(checked >= 4);
}
