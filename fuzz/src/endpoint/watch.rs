//! What must be true of the target, whatever its peer does.

use kemtls_core::fuzzing::Item;
use kemtls_core::{Alert, Connection, Error, Fault, KeyStage, Mode, Side};

use super::FINISHED;
use super::edits::Content;
use super::scenarios::{EARLY_DATA_LIMIT, Scenario};
use crate::records::{ALERT, DATA, HANDSHAKE};
use crate::shown;

pub(super) struct Watch<'a> {
    scenario: &'a Scenario,
    /// The peer's own messages, as they are in its transcript.
    hashed: Vec<(KeyStage, Vec<u8>)>,
    /// The handshake bytes that reached the target before it was confirmed.
    heard: Vec<u8>,
    heard_early_certificate: bool,
    is_confirmed: bool,
    error: Option<Error>,
    data: Vec<u8>,
    early_data_len: usize,
    alert_sent: Option<u8>,
}

impl<'a> Watch<'a> {
    pub(super) fn new(scenario: &'a Scenario) -> Self {
        Self {
            scenario,
            hashed: Vec::new(),
            heard: Vec::new(),
            heard_early_certificate: false,
            is_confirmed: false,
            error: None,
            data: Vec::new(),
            early_data_len: 0,
            alert_sent: None,
        }
    }

    pub(super) fn peer_hashed(&mut self, stage: KeyStage, bytes: Vec<u8>) {
        self.hashed.push((stage, bytes));
    }

    pub(super) fn target_sent(&mut self, items: &[Item]) {
        for item in items {
            assert_eq!(self.alert_sent, None, "it went on after its alert");
            match (item.content_type, item.stage) {
                (ALERT, _) => self.alert_sent = Some(item.bytes[1]),
                (DATA, KeyStage::EarlyData) => assert_eq!(item.bytes, b"early"),
                (DATA, stage) => assert_eq!(stage, KeyStage::Application),
                _ => {}
            }
        }
    }

    /// `stage` is `None` for a record that was not under the target's key.
    pub(super) fn target_heard(
        &mut self,
        target: &mut Connection,
        record: &Content,
        stage: Option<KeyStage>,
    ) {
        let data_under = |wanted| match (record.content_type, stage == Some(wanted)) {
            (DATA, true) => &record.bytes[..],
            _ => &[],
        };
        let (data, early_data) = (target.data().to_vec(), target.take_early_data());
        target.consume_data(data.len());
        assert!(
            data.is_empty() || (self.is_confirmed && data == data_under(KeyStage::Application))
        );
        assert!(early_data.is_empty() || early_data == data_under(KeyStage::EarlyData));
        self.early_data_len += early_data.len();
        assert!(self.early_data_len <= EARLY_DATA_LIMIT as usize);
        if self.error.is_some() {
            assert!(data.is_empty() && early_data.is_empty());
            assert_eq!(target.error(), self.error.as_ref());
            assert_eq!(target.is_confirmed(), self.is_confirmed);
        }
        self.data.extend(data);
        self.error = target.error().cloned();
        if self.is_confirmed {
            return;
        }
        if record.content_type == HANDSHAKE && stage.is_some() {
            self.heard.extend(&record.bytes);
            self.heard_early_certificate |= stage == Some(KeyStage::EarlyHandshake);
        }
        self.is_confirmed = target.is_confirmed();
        match self.is_confirmed {
            true => self.check_confirmation(target),
            false => assert!(target.peer().is_none() && exported(target).is_none()),
        }
    }

    fn check_confirmation(&self, target: &Connection) {
        // A declined early Certificate is in neither transcript.
        let counts = |stage| stage != KeyStage::EarlyHandshake || self.heard_early_certificate;
        let hashed = self.hashed.iter().filter(|(stage, _)| counts(*stage));
        let hashed: Vec<u8> = hashed.flat_map(|(_, bytes)| bytes.clone()).collect();
        assert!(
            hashed.starts_with(&self.heard),
            "confirmed an altered transcript"
        );

        let (mut rest, mut types) = (&self.heard[..], Vec::new());
        while let [message_type, a, b, c, ..] = *rest {
            types.push(message_type);
            rest = &rest[4 + u32::from_be_bytes([0, a, b, c]) as usize..];
        }
        assert_eq!(types.pop(), Some(FINISHED));
        let summary = target.summary();
        let after_hellos = &types[1 + usize::from(summary.hello_retry())..];
        let knows_peer = target.peer().is_some();
        let is_in_order = matches!(
            (
                target.side(),
                summary.mode().unwrap(),
                knows_peer,
                after_hellos
            ),
            (
                Side::Client,
                Mode::Kemtls,
                true,
                [8, 11] | [8, 13, 11] | [8, 13, 11, 30 | 48]
            ) | (Side::Client, Mode::KemtlsPdk, true, [8] | [8, 30 | 48])
                | (
                    Side::Client,
                    Mode::Tls13 | Mode::Tls13Cached,
                    true,
                    [8, 11, 15] | [8, 13, 11, 15]
                )
                | (Side::Client, Mode::Resumed, true, [8])
                | (Side::Server, Mode::Kemtls, false, [30 | 48])
                | (Side::Server, Mode::Kemtls, _, [30 | 48, 11])
                | (Side::Server, Mode::KemtlsPdk, false, [] | [5])
                | (Side::Server, Mode::KemtlsPdk, true, [11] | [11, 5])
                | (
                    Side::Server,
                    Mode::Tls13 | Mode::Tls13Cached,
                    false,
                    [] | [11]
                )
                | (
                    Side::Server,
                    Mode::Tls13 | Mode::Tls13Cached,
                    true,
                    [11, 15]
                )
                | (Side::Server, Mode::Resumed, _, [])
        );
        assert!(is_in_order, "confirmed {summary:?} after {types:?}");

        match target.peer() {
            Some(peer) => {
                let holder = self.scenario.fingerprints[target.side().peer() as usize];
                assert_eq!(Some(peer.fingerprint()), holder);
            }
            None => assert!(!self.scenario.requires_client),
        }
    }

    pub(super) fn finish(self, target: &mut Connection, peer: &Connection, is_undisturbed: bool) {
        if let (Some(ours), Some(theirs)) = (exported(target), exported(peer)) {
            assert_eq!(ours, theirs);
        }
        if let Some(error) = &self.error {
            assert_eq!(error.fault(), Fault::Peer, "{error}");
            let is_silent = matches!(
                error,
                Error::AlertReceived(_) | Error::ClosedDuringHandshake
            );
            let had_closed = self.alert_sent == Some(Alert::CLOSE_NOTIFY.code());
            let due = error.alert().filter(|_| !is_silent).map(Alert::code);
            assert!(had_closed || (self.alert_sent == due && due.is_some() != is_silent));
        }
        let ended_well = shown(target.receive_end()).is_some();
        assert!(self.is_confirmed || !ended_well);
        if is_undisturbed {
            assert!(ended_well && peer.error().is_none(), "{target:?} {peer:?}");
            assert_eq!(target.summary().mode(), Some(self.scenario.mode));
            assert_eq!(self.data, b"firstsecond");
        }
    }
}

fn exported(connection: &Connection) -> Option<[u8; 32]> {
    let mut key = [0; 32];
    connection.export(b"fuzz", &[], &mut key).ok().map(|()| key)
}
