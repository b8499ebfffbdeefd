//! The states over a transport that has no records and keeps to QUIC's rules (RFC 9001).

use std::mem;
use std::sync::Arc;
use std::time::SystemTime;

use super::{hint, pki};
use crate::context::Endpoint;
use crate::machine::Machine;
use crate::random::Randomness;
use crate::reassembly::Aligned;
use crate::schedule::TrafficSecret;
use crate::transport::{FirstUnder, Intent, Transport};
use crate::{
    Authentication, ClientConfig, Error, KeyStage, Mode, OfferStatus, ReplayGuard, ServerConfig,
    Side,
};

/// It labels bytes with their secret instead of encrypting them.
#[derive(Default)]
struct Packets {
    writing: Option<TrafficSecret>,
    reading: Vec<TrafficSecret>,
    foreseen: Option<TrafficSecret>,
    flight: Vec<u8>,
    sent: Vec<(Option<TrafficSecret>, Vec<u8>)>,
}

impl Packets {
    fn end_flight(&mut self) {
        if !self.flight.is_empty() {
            self.sent
                .push((self.writing.clone(), mem::take(&mut self.flight)));
        }
    }

    fn can_read(&self, secret: &TrafficSecret) -> bool {
        let mut known = self.reading.iter().chain(&self.foreseen);
        known.any(|ours| ours.as_bytes() == secret.as_bytes())
    }
}

impl Transport for Packets {
    fn has_records(&self) -> bool {
        false
    }

    fn flight(&mut self) -> &mut Vec<u8> {
        &mut self.flight
    }

    fn write_stage(&self) -> KeyStage {
        self.writing
            .as_ref()
            .map_or(KeyStage::Plaintext, |secret| secret.stage)
    }

    fn is_closed(&self) -> bool {
        false
    }

    fn install_write_secret(&mut self, secret: TrafficSecret) -> Result<(), Error> {
        self.end_flight();
        self.writing = Some(secret);
        Ok(())
    }

    fn install_read_secret(
        &mut self,
        secret: TrafficSecret,
        _: FirstUnder,
        _: Aligned,
    ) -> Result<(), Error> {
        if let Some(foreseen) = self
            .foreseen
            .as_ref()
            .filter(|ours| ours.stage == secret.stage)
        {
            assert_eq!(foreseen.as_bytes(), secret.as_bytes());
        }
        self.reading.push(secret);
        Ok(())
    }

    fn foresee_read_secret(&mut self, secret: &TrafficSecret) {
        self.foreseen = Some(secret.clone());
    }

    fn send_early_data(&mut self, _: &[u8]) -> Result<(), Error> {
        self.sent.push((self.writing.clone(), Vec::new()));
        Ok(())
    }

    fn announce(&mut self, intent: Intent) -> Result<(), Error> {
        assert!(!matches!(
            intent,
            Intent::HelloReceived {
                has_session_id: true
            }
        ));
        Ok(())
    }

    fn follow_key_update(&mut self, _: bool, _: Aligned) -> Result<(), Error> {
        unreachable!("QUIC has no KeyUpdate")
    }
}

struct AdmitAll;

impl ReplayGuard for AdmitAll {
    fn admit(&self, _: &[u8], _: SystemTime, _: SystemTime) -> bool {
        true
    }
}

#[test]
fn every_kind_of_handshake_runs_without_records() {
    for (algorithm, mode) in [
        ("ML-KEM-512", Mode::Kemtls),
        ("ML-KEM-512", Mode::KemtlsPdk),
        ("Ed25519", Mode::Tls13),
    ] {
        let ([own, theirs], verifier) = pki(algorithm);
        let mut client = ClientConfig::builder()
            .verifier(verifier.clone())
            .credential(theirs);
        if mode == Mode::KemtlsPdk {
            client = client.key_store(hint(own.key().public_key()));
        }
        let client = client.authentication(Authentication::Any).build().unwrap();
        let server = ServerConfig::builder()
            .credential(own)
            .require_client_certificate(verifier);
        let server = server.early_data(Arc::new(AdmitAll)).build().unwrap();

        let endpoint = |side, settings| Endpoint {
            now: SystemTime::now(),
            ..Endpoint::new(side, settings, None, Randomness::default())
        };
        let mut transports = <[Packets; 2]>::default();
        let (name, near) = (
            "localhost".try_into().unwrap(),
            endpoint(Side::Client, &client.0.settings),
        );
        let mut machines = [
            Machine::client(&client, name, b"early", near, &mut transports[0]).unwrap(),
            Machine::server(&server, endpoint(Side::Server, &server.0.settings)),
        ];
        for (from, to) in [(0, 1), (1, 0)].repeat(3) {
            transports[from].end_flight();
            for (secret, bytes) in mem::take(&mut transports[from].sent) {
                assert!(
                    secret
                        .as_ref()
                        .is_none_or(|secret| transports[to].can_read(secret))
                );
                let stage = secret.map_or(KeyStage::Plaintext, |secret| secret.stage);
                assert!(
                    stage != KeyStage::EarlyData || bytes.is_empty(),
                    "no EndOfEarlyData"
                );
                machines[to]
                    .receive(&bytes, stage, &mut transports[to])
                    .unwrap();
            }
            // Both application keys come in one step.
            let receiver = &transports[to];
            let mut known = receiver.reading.iter().chain(&receiver.foreseen);
            assert_eq!(
                known.any(|secret| secret.stage == KeyStage::Application),
                receiver.write_stage() == KeyStage::Application
            );
        }
        for machine in machines {
            let summary = &machine.endpoint.report.summary;
            assert_eq!(summary.mode(), Some(mode));
            assert_eq!(
                summary.early_data() == OfferStatus::Accepted,
                mode == Mode::KemtlsPdk
            );
            assert!(machine.may_write() && machine.confirmed.unwrap().peer.is_some());
        }
    }
}

#[test]
fn no_state_knows_of_records_or_reads_the_summary() {
    let source = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let states = ["client", "server"].map(|side| source.join(side).read_dir().unwrap());
    let states = states
        .into_iter()
        .flatten()
        .map(|file| file.unwrap().path());
    for path in states.chain(["auth.rs", "state.rs"].map(|name| source.join(name))) {
        let text = std::fs::read_to_string(&path).unwrap();
        let mut code = text
            .lines()
            .filter(|line| !line.trim_start().starts_with("//"));
        assert_eq!(
            code.find(|line| line.contains("record::") || line.contains("Summary")),
            None,
            "{path:?}"
        );
    }
}
