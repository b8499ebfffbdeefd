//! A peer that holds the right keys, but does not follow the protocol.

use kemtls_core::{Alert, Error, KeyStage, Mode, Side, Violation};
use kemtls_tests::pair::{Pair, take_output};
use kemtls_tests::wiretap::{ALERT, CHANGE_CIPHER_SPEC, DATA, HANDSHAKE, Item, STAGES};

use crate::modes::{Scenario, scenarios};

const CERTIFICATE: u8 = 11;
const CERTIFICATE_REQUEST: u8 = 13;

/// One message of a handshake, and so the state that waits for it.
struct Step<'a> {
    scenario: &'a Scenario,
    position: usize,
    sender: Side,
    item: Item,
    /// The message that the same side sends next, if it does not wait in between.
    next_in_flight: Option<Item>,
}

fn is_step(item: &Item) -> bool {
    item.content_type == HANDSHAKE && item.stage != KeyStage::Application
}

fn for_each_step(mut check: impl FnMut(&Step<'_>)) {
    for scenario in &scenarios() {
        let mut messages = Vec::new();
        scenario.wiretap().settle(|sender, item| {
            messages.extend(is_step(&item).then(|| (sender, item.clone())));
            vec![item]
        });
        for (position, (sender, item)) in messages.iter().cloned().enumerate() {
            let next = messages
                .get(position + 1)
                .filter(|(next, _)| *next == sender);
            let next_in_flight = next.map(|(_, item)| item.clone());
            check(&Step {
                scenario,
                position,
                sender,
                item,
                next_in_flight,
            });
        }
    }
}

impl Step<'_> {
    /// Runs the handshake with this message replaced. Its receiver must never be confirmed.
    fn replace(&self, mut by: impl FnMut(Item) -> Vec<Item>) -> Option<Error> {
        let (mut wiretap, mut position) = (self.scenario.wiretap(), 0..);
        wiretap.settle(
            |_, item| match is_step(&item) && position.next() == Some(self.position) {
                true => by(item),
                false => vec![item],
            },
        );
        let receiver = wiretap.pair.end(self.sender.peer());
        assert!(
            !receiver.is_confirmed() && receiver.data().is_empty(),
            "{self}"
        );
        receiver.error().cloned()
    }

    #[track_caller]
    fn assert_alert(&self, alert: Alert, by: impl FnMut(Item) -> Vec<Item>) {
        let error = self
            .replace(by)
            .unwrap_or_else(|| panic!("no error: {self}"));
        assert!(!matches!(error, Error::AlertReceived(_)), "{self}: {error}");
        assert_eq!(error.alert(), Some(alert), "{self}: {error}");
    }

    fn preceded_by(&self, alert: Alert, intruder: &Item) {
        self.assert_alert(alert, |item| vec![intruder.clone(), item]);
    }
}

impl std::fmt::Display for Step<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "message {} of {:?}", self.position, self.scenario.name)
    }
}

#[test]
fn any_other_message_is_unexpected() {
    for_each_step(|step| {
        let due = step.item.bytes[0];
        let asks = step.scenario.flights.contains("Req");
        for other in [
            0, 1, 2, 4, 5, 8, 11, 12, 13, 14, 15, 16, 20, 24, 30, 48, 254,
        ] {
            // The one choice that a server has: to ask for a certificate or not.
            let allowed = step.sender == Side::Server
                && ((due, other) == (CERTIFICATE_REQUEST, CERTIFICATE)
                    || (!asks && (due, other) == (CERTIFICATE, CERTIFICATE_REQUEST)));
            if other != due {
                let alert = if allowed {
                    Alert::DECODE_ERROR
                } else {
                    Alert::UNEXPECTED_MESSAGE
                };
                step.preceded_by(alert, &Item::message(step.item.stage, other, &[]));
            }
        }
    });
}

#[test]
fn a_duplicate_is_unexpected() {
    for_each_step(|step| {
        step.assert_alert(Alert::UNEXPECTED_MESSAGE, |item| {
            vec![Item {
                bytes: item.bytes.repeat(2),
                ..item
            }]
        });
    });
}

#[test]
fn the_last_message_under_a_key_ends_its_record() {
    for_each_step(|step| {
        let is_last = match (step.item.bytes[0], step.sender) {
            (1 | 2 | 5 | 20, _) | (30, Side::Client) => true,
            (CERTIFICATE, Side::Client) => step.item.stage == KeyStage::EarlyHandshake,
            (CERTIFICATE, Side::Server) => step.scenario.mode == Mode::Kemtls,
            _ => false,
        };
        if is_last {
            let error = step.replace(|mut item| {
                item.bytes.push(20);
                vec![item]
            });
            assert_eq!(
                error,
                Some(Violation::DataAfterLastMessage.into()),
                "{step}"
            );
        }
    });
}

#[test]
fn a_record_that_does_not_decrypt_is_never_skipped() {
    // None of these servers declines early records, which are the one exception.
    for_each_step(|step| {
        let alert = match step.item.stage {
            KeyStage::Plaintext => Alert::UNEXPECTED_MESSAGE,
            _ => Alert::BAD_RECORD_MAC,
        };
        step.preceded_by(alert, &Item::record(KeyStage::Plaintext, DATA, &[0; 40]));
    });
}

#[test]
fn an_omission_is_noticed() {
    for_each_step(|step| {
        let alert = step.replace(|_| Vec::new()).and_then(|error| error.alert());
        let expected = match &step.next_in_flight {
            // The receiver waits, or hears that its peer has failed.
            None => return,
            // It is optional, so only the keys or the signature that follow can tell.
            Some(_) if step.item.bytes[0] == CERTIFICATE_REQUEST => {
                [Alert::BAD_RECORD_MAC, Alert::DECRYPT_ERROR]
            }
            Some(next)
                if next.stage == step.item.stage || step.item.stage == KeyStage::Plaintext =>
            {
                [Alert::UNEXPECTED_MESSAGE; 2]
            }
            Some(_) => [Alert::BAD_RECORD_MAC; 2],
        };
        assert!(
            alert.is_some_and(|alert| expected.contains(&alert)),
            "{step}: {alert:?}"
        );
    });
}

#[test]
fn a_message_under_another_key_is_refused() {
    let mut refused = 0;
    for_each_step(|step| {
        let others = STAGES.into_iter().chain([KeyStage::Plaintext]);
        for stage in others.filter(|&stage| stage != step.item.stage) {
            // Under a key that the sender lacks nothing is sent, which is an omission.
            let error = step.replace(|item| vec![Item { stage, ..item }]);
            let alert = error.and_then(|error| error.alert());
            let expected = [
                Alert::BAD_RECORD_MAC,
                Alert::UNEXPECTED_MESSAGE,
                Alert::DECRYPT_ERROR,
            ];
            assert!(
                alert.is_none_or(|alert| expected.contains(&alert)),
                "{step} {stage:?}: {alert:?}"
            );
            assert!(
                stage != KeyStage::Plaintext || alert == Some(Alert::UNEXPECTED_MESSAGE),
                "{step}"
            );
            refused += usize::from(alert.is_some());
        }
    });
    assert!(refused > 200, "{refused}");
}

#[test]
fn application_data_before_finished_is_unexpected() {
    for_each_step(|step| {
        if ![KeyStage::EarlyData, KeyStage::Plaintext].contains(&step.item.stage) {
            for data in [&b"too soon"[..], b""] {
                step.preceded_by(
                    Alert::UNEXPECTED_MESSAGE,
                    &Item::record(step.item.stage, DATA, data),
                );
            }
        }
    });
}

#[test]
fn odd_records_are_refused_in_every_state() {
    for_each_step(|step| {
        let stage = step.item.stage;
        step.preceded_by(
            Alert::UNEXPECTED_MESSAGE,
            &Item::record(stage, HANDSHAKE, &[]),
        );
        step.preceded_by(Alert::UNEXPECTED_MESSAGE, &Item::record(stage, 24, &[1]));
        step.preceded_by(
            Alert::UNEXPECTED_MESSAGE,
            &Item::record(stage, CHANGE_CIPHER_SPEC, &[2]),
        );
        step.preceded_by(
            Alert::DECODE_ERROR,
            &Item::record(stage, ALERT, &[2, 40, 0]),
        );
        step.assert_alert(Alert::UNEXPECTED_MESSAGE, |item| {
            let (head, tail) = item.bytes.split_at(2);
            let between = Item::record(KeyStage::Plaintext, CHANGE_CIPHER_SPEC, &[1]);
            vec![
                Item::record(stage, HANDSHAKE, head),
                between,
                Item::record(stage, HANDSHAKE, tail),
            ]
        });
        let closed = step.replace(|item| vec![Item::record(stage, ALERT, &[1, 0]), item]);
        assert_eq!(closed, Some(Error::ClosedDuringHandshake), "{step}");
    });
}

#[test]
fn a_message_with_a_byte_too_many_or_too_few_is_malformed() {
    for_each_step(|step| {
        let resized = |item: Item, len| {
            let mut body = item.bytes[4..].to_vec();
            body.resize(len, 0);
            vec![Item::message(item.stage, item.bytes[0], &body)]
        };
        let len = step.item.bytes.len() - 4;
        for other in [len + 1].into_iter().chain(len.checked_sub(1)) {
            step.assert_alert(Alert::DECODE_ERROR, |item| resized(item, other));
        }
    });
}

/// Tries every byte of the plain KEMTLS handshake, and a spread of bytes in the other modes.
#[test]
fn a_flipped_bit_never_yields_a_confirmed_connection() {
    let mut flips = 0;
    for_each_step(|step| {
        let stride = if step.scenario.name == "full" { 1 } else { 17 };
        let len = step.item.bytes.len();
        for at in (0..len).filter(|at| at % stride == 0 || *at < 8 || at + 4 >= len) {
            step.replace(|mut item| {
                item.bytes[at] ^= 1 << (flips % 8);
                vec![item]
            });
            flips += 1;
        }
    });
    assert!(flips > 5000, "{flips}");
}

#[test]
fn every_size_of_read_gives_the_same_result() {
    for scenario in scenarios() {
        for size in (1..=24).chain([100, 777, 1460]) {
            let mut pair = scenario.pair();
            for sender in [Side::Client, Side::Server].repeat(4) {
                for piece in take_output(pair.end(sender)).chunks(size) {
                    pair.feed(sender.peer(), piece);
                }
            }
            assert_sound(&scenario, pair);
        }
    }
}

fn assert_sound(scenario: &Scenario, mut pair: Pair) {
    assert_eq!(pair.server.take_early_data(), scenario.early_data);
    let exported = [&pair.client, &pair.server].map(|end| {
        assert_eq!(
            (end.error(), end.summary().mode()),
            (None, Some(scenario.mode))
        );
        let mut key = [0; 32];
        end.export(b"label", b"", &mut key).map(|()| key).unwrap()
    });
    assert_eq!(exported[0], exported[1]);
}

/// Joins each run of messages under one key, and cuts it into padded records of every size.
#[test]
fn every_size_of_record_gives_the_same_result() {
    for scenario in scenarios() {
        for size in (1..=9).chain([31, 200, 1 << 13]) {
            let mut wiretap = scenario.wiretap();
            for sender in [Side::Client, Side::Server].repeat(4) {
                let items = wiretap.intercept(sender);
                for run in
                    items.chunk_by(|a, b| (a.stage, a.content_type) == (b.stage, b.content_type))
                {
                    let joined: Vec<u8> = run.iter().flat_map(|item| item.bytes.clone()).collect();
                    for piece in joined.chunks(size) {
                        let item = Item::record(run[0].stage, run[0].content_type, piece);
                        let record = wiretap.seal(sender, &item, size % 4).unwrap();
                        wiretap.pair.feed(sender.peer(), &record);
                    }
                }
            }
            assert_sound(&scenario, wiretap.pair);
        }
    }
}
