//! Plays each side of the recorded handshakes with the real state machine and the recorded
//! randomness, against the recorded records of the other side.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use kem_certs::pki_types::{CertificateDer, ServerName};
use kem_certs::{Credential, PrivateKey, Verifier};
use kem_suite::{AuthKem, Group, KeyAlgorithm};
use serde_json::Value;

use super::{bytes, hint, read_json, take_output};
use crate::msgs::{Certificate, ClientHello};
use crate::random::Randomness;
use crate::{
    CipherSuite, ClientConfig, Connection, ConnectionOptions, Dialect, KeyLog, KeyStage, Limits,
    Mode, OfferStatus, PdkKeys, ReplayGuard, ServerConfig, Side,
};

/// What the recorded peers list in `signature_algorithms_cert`.
const CERTIFICATE_SCHEMES: [u16; 9] = [
    0x0904, 0x0905, 0x0906, 0x0403, 0x0503, 0x0807, 0x0804, 0x0805, 0x0401,
];

macro_rules! traces {
    ($($test:ident: $file:literal,)*) => {$(
        #[test]
        fn $test() {
            let trace = Trace(read_json(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/traces/", $file)));
            trace.play(Side::Client);
            if !trace.0["inputs"]["server"].is_null() {
                trace.play(Side::Server);
            }
        }
    )*};
}

traces! {
    full: "full-mlkem768.json",
    full_mutual: "full-mutual-mlkem1024.json",
    full_retry: "full-retry.json",
    pdk: "pdk.json",
    pdk_mutual_with_early_data: "pdk-mutual-0rtt.json",
    pdk_declined: "pdk-declined.json",
    rustls_authkem: "rustls-authkem.json",
}

struct Trace(Value);

#[derive(Default)]
struct Secrets(Mutex<HashMap<String, Vec<u8>>>);

impl KeyLog for Secrets {
    fn log(&self, label: &str, _: &[u8; 32], secret: &[u8]) {
        self.0.lock().unwrap().insert(label.into(), secret.into());
    }
}

struct OnlyKey(PrivateKey);

impl PdkKeys for OnlyKey {
    fn find(
        &self,
        fingerprint: &[u8; 32],
        _: Option<&ServerName<'_>>,
        _: SystemTime,
    ) -> Option<PrivateKey> {
        (self.0.public_key().fingerprint() == *fingerprint).then(|| self.0.clone())
    }
}

struct SameMillisecond;

impl ReplayGuard for SameMillisecond {
    fn admit(&self, _: &[u8], sent_at: SystemTime, now: SystemTime) -> bool {
        sent_at == now
    }
}

fn name(side: Side) -> &'static str {
    ["client", "server"][side as usize]
}

impl Trace {
    fn list(&self, key: &str) -> impl Iterator<Item = &Value> {
        self.0[key].as_array().unwrap().iter()
    }

    fn body(&self, side: Side, message: &str) -> Option<Vec<u8>> {
        let mut messages = self.list("messages");
        let found = messages.find(|each| each["sender"] == name(side) && each["name"] == message);
        found.map(|message| bytes(&message["data"])[4..].to_vec())
    }

    fn key(&self, holder: &str) -> PrivateKey {
        PrivateKey::parse(&bytes(&self.0["static_keys"][holder]["pkcs8"])).unwrap()
    }

    fn credential(&self, side: Side) -> Option<Credential> {
        let body = self.body(side, "Certificate")?;
        let chain = Certificate::parse(&body, &Limits::default()).unwrap();
        let chain = chain.into_iter().map(CertificateDer::into_owned).collect();
        Some(Credential::new(chain, self.key(name(side))).unwrap())
    }

    fn verifier(&self) -> Verifier {
        let root = CertificateDer::from(bytes(&self.0["trust_anchor"]));
        Verifier::builder().roots([root]).build().unwrap()
    }

    /// The recorded draws, in the order in which a connection makes them.
    fn randomness(&self, side: Side, first_group: Option<Group>) -> Randomness {
        let seed =
            |group: Option<Group>| format!("{} key_share seed", group.map_or("", Group::name));
        let final_group = self.0["group"].as_str().unwrap().parse().ok();
        let order = [
            "legacy_session_id",
            &seed(first_group),
            "key_share coins",
            "stored_auth_key coins",
            "random",
            &seed(final_group.filter(|_| final_group != first_group)),
            "KEMEncapsulation coins",
        ];
        let draws = order
            .iter()
            .filter_map(|draw| self.0["inputs"][name(side)].get(draw));
        Randomness::Scripted(draws.flat_map(bytes).collect())
    }

    fn start(&self, side: Side, secrets: Arc<Secrets>) -> (Connection, SystemTime) {
        let hello = self.body(Side::Client, "ClientHello").unwrap();
        let hello = ClientHello::parse(&hello).unwrap();
        let millis = hello
            .extras
            .early_data_time
            .or(self.0["unix_time_ms"].as_u64());
        let now = SystemTime::UNIX_EPOCH + Duration::from_millis(millis.unwrap());
        let dialect = match self.0["dialect"] == "draft" {
            true => Dialect::Draft,
            false => Dialect::RustlsAuthkem,
        };
        let connection = match side {
            Side::Client => self.client(
                &hello,
                ClientConfig::builder().dialect(dialect).key_log(secrets),
                now,
            ),
            Side::Server => self.server(
                &hello,
                ServerConfig::builder().dialect(dialect).key_log(secrets),
            ),
        };
        (connection, now)
    }

    fn client(
        &self,
        hello: &ClientHello<'_>,
        builder: crate::ClientConfigBuilder,
        now: SystemTime,
    ) -> Connection {
        let mut builder = builder
            .verifier(self.verifier())
            .groups(hello.groups.iter().flat_map(Group::from_code))
            .cipher_suites(hello.cipher_suites.iter().flat_map(CipherSuite::from_code))
            .peer_algorithms(kems(hello))
            .alpn(hello.extras.alpn.iter().flat_map(|list| list.iter()));
        if let Some(credential) = self.credential(Side::Client) {
            builder = builder.credential(credential);
        }
        if hello.extras.stored_key.is_some() {
            builder = builder.key_store(hint(self.key("stored").public_key()));
        }
        let mut config = builder.build().unwrap();
        let inner = Arc::get_mut(&mut config.0).unwrap();
        inner.settings.certificate_schemes = CERTIFICATE_SCHEMES.into();
        let first_group = Group::from_code(hello.key_shares.iter().next().unwrap().0);
        inner.first_shares = Vec::from_iter(first_group);
        let randomness = self.randomness(Side::Client, first_group);
        let options = ConnectionOptions::new().early_data(self.early_data());
        let server_name = ServerName::try_from(self.0["server_name"].as_str().unwrap());
        Connection::client_drawing(
            randomness,
            &config,
            server_name.unwrap().to_owned(),
            options,
            now,
        )
        .unwrap()
    }

    fn server(&self, hello: &ClientHello<'_>, builder: crate::ServerConfigBuilder) -> Connection {
        let mut builder = match self.credential(Side::Server) {
            Some(credential) => builder.credential(credential),
            None => builder.pdk_keys(Arc::new(OnlyKey(self.key("server")))),
        };
        if self.0["mutual"] == true {
            builder = builder.require_client_certificate(self.verifier());
        }
        let builder = builder
            .peer_algorithms(kems(hello))
            .alpn(hello.extras.alpn.iter().flat_map(|list| list.iter()));
        let mut config = builder
            .early_data(Arc::new(SameMillisecond))
            .build()
            .unwrap();
        Arc::get_mut(&mut config.0)
            .unwrap()
            .settings
            .certificate_schemes = CERTIFICATE_SCHEMES.into();
        let mut connection = Connection::server(&config, ConnectionOptions::new());
        connection.machine.endpoint.randomness = self.randomness(Side::Server, None);
        connection
    }

    fn data(&self, key: &str) -> Vec<u8> {
        let records = self
            .list("records")
            .filter(|each| each["key"] == key && each["content_type"] == 23);
        records
            .flat_map(|record| bytes(&record["content"]))
            .collect()
    }

    fn early_data(&self) -> Vec<u8> {
        self.data("c e traffic")
    }

    fn play(&self, side: Side) {
        let secrets = Arc::new(Secrets::default());
        let (mut connection, now) = self.start(side, secrets.clone());
        let mut recorded = Vec::new();
        for record in self.list("records") {
            if record["sender"] != name(side) {
                connection.receive(&bytes(&record["wire"]), now).unwrap();
                continue;
            }
            recorded.push(bytes(&record["wire"]));
            match record["content_type"].as_u64().unwrap() {
                23 if record["key"] != "c e traffic" => {
                    // The recorded client writes early even after its stored key is declined.
                    connection.machine.endpoint.may_write = Some(crate::context::MayWrite::Now);
                    assert_ne!(connection.write(&bytes(&record["content"])).unwrap(), 0)
                }
                21 => connection.close(),
                _ => {}
            }
        }
        let output = take_output(&mut connection);
        match side {
            Side::Client => {
                // The recorded client has 0x0303 in its first record too, as it may.
                recorded[0][2] = 1;
                assert!(output == recorded.concat(), "the client's bytes differ");
            }
            // Our server puts several messages in one record. Its hello and its data are the same,
            // and the client's Finished verifies only if the messages between them are.
            Side::Server => assert!(
                output.starts_with(&recorded[0]) && output.ends_with(recorded.last().unwrap())
            ),
        }
        self.check_outcome(&mut connection);
        self.check_secrets(side, &secrets);
    }

    fn check_outcome(&self, connection: &mut Connection) {
        let (side, summary) = (connection.side(), connection.summary());
        let mode = if self.0["mode"] == "full" {
            Mode::Kemtls
        } else {
            Mode::KemtlsPdk
        };
        assert_eq!(summary.mode(), Some(mode));
        assert_eq!(self.0["mutual"], summary.client_algorithm().is_some());
        assert_eq!(self.0["group"], summary.group().unwrap().name());
        let accepted = summary.early_data() == OfferStatus::Accepted;
        assert_eq!(self.0["early_data_accepted"], accepted);
        if accepted && side == Side::Server {
            assert_eq!(connection.take_early_data(), self.early_data());
        }
        assert_eq!(
            connection.data(),
            self.data(KeyStage::Application.label(side.peer()))
        );
        assert!(connection.peer_has_closed() && !connection.has_early_data());

        let exporter = &self.0["exporter"];
        let mut value = vec![0; exporter["length"].as_u64().unwrap() as usize];
        let label = exporter["label"].as_str().unwrap().as_bytes();
        connection
            .export(label, &bytes(&exporter["context"]), &mut value)
            .unwrap();
        assert_eq!(value, bytes(&exporter["value"]));
    }

    fn check_secrets(&self, side: Side, secrets: &Secrets) {
        use KeyStage::*;
        let logged = secrets.0.lock().unwrap();
        assert_eq!(
            logged["EXPORTER_SECRET"],
            bytes(&self.0["secrets"]["exp master"])
        );
        for record in self
            .list("records")
            .filter(|each| side == Side::Client || each["skipped"] == false)
        {
            let sender = if record["sender"] == "client" {
                Side::Client
            } else {
                Side::Server
            };
            let mut stages = [
                EarlyHandshake,
                EarlyData,
                Handshake,
                AuthenticatedHandshake,
                Application,
            ]
            .into_iter();
            if let Some(stage) = stages.find(|stage| record["key"] == stage.label(sender)) {
                let expected = bytes(&self.0["secrets"][stage.label(sender)]);
                assert_eq!(logged[stage.key_log_label(sender).unwrap()], expected);
            }
        }
    }
}

fn kems(hello: &ClientHello<'_>) -> Vec<KeyAlgorithm> {
    let schemes = hello.extras.wishes.schemes.unwrap().iter();
    schemes
        .flat_map(AuthKem::from_scheme)
        .map(KeyAlgorithm::Kem)
        .collect()
}
