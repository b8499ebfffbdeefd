//! The server's side of a ticket: when it issues one, and the last moment that it takes one back.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::hmac;
use kem_suite::Group;
use kemtls_core::{
    Authentication, ClientConfigBuilder, Error, KeyStage, Mode, ServerConfig, ServerConfigBuilder,
    Session, SessionCache, SessionStore, Side, Standing, TicketKeys,
};
use kemtls_pdk::Keyring;
use kemtls_tests::pair::{Start, connect};
use kemtls_tests::pki::{DAY, Pki, serving, stored};
use kemtls_tests::wiretap::{DATA, Item, Wiretap};

use crate::editing::*;
use crate::modes::{Scenario, scenario};
use crate::resumption::{HOUR, holding, session_from};

const MILLISECOND: Duration = Duration::from_millis(1);

pub(crate) fn keeping(client: &ClientConfigBuilder) -> ClientConfigBuilder {
    client.clone().sessions(Arc::new(SessionCache::default()))
}

fn session_at(
    now: SystemTime,
    client: &ClientConfigBuilder,
    server: &ServerConfigBuilder,
) -> Session {
    let cache = Arc::new(SessionCache::default());
    Start::at(now).run(&client.clone().sessions(cache.clone()), server);
    cache.take(&"localhost".try_into().unwrap()).unwrap()
}

/// The ticket that the server sends at the end of a handshake.
pub(crate) fn issued(mut wiretap: Wiretap) -> Option<Vec<u8>> {
    let mut ticket = None;
    wiretap.settle(|_, item| {
        if item.message_type() == Some(NEW_SESSION_TICKET) {
            ticket = Some(item.bytes[4 + 11..item.bytes.len() - 2].to_vec());
        }
        vec![item]
    });
    assert!(wiretap.pair.server.is_confirmed());
    ticket
}

#[test]
fn a_ticket_goes_only_to_a_client_that_can_use_it() {
    let (Scenario { client, server, .. }, now) = (scenario("resumed"), SystemTime::now());
    let wiretap = |client, now| Wiretap::new(Start::at(now), &client, &server);
    assert_eq!(issued(wiretap(client.clone(), now)), None);

    let session = session_at(now, &client, &server);
    for (left, sent) in [(1000 * MILLISECOND, true), (999 * MILLISECOND, false)] {
        let late = wiretap(holding(&session, client.clone()), now + DAY - left);
        assert_eq!(issued(late).is_some(), sent);
    }

    let mut closing = wiretap(holding(&session, client.clone()), now).pair;
    closing.deliver(Side::Client);
    closing.server.close();
    closing.deliver(Side::Server);
    closing.deliver(Side::Client);
    assert!(closing.server.is_confirmed() && closing.server.output().is_empty());
}

#[test]
fn a_ticket_has_at_most_32_kib() {
    let pki = Pki::default();
    let server = serving(&pki.server("ML-KEM-512")).tickets(TicketKeys::shared(&[1; 32], []));
    let server = server.require_client_certificate(pki.verifier());
    let ticket_len = |name_len: usize| {
        let name = format!("urn:{}", "a".repeat(name_len));
        let own = pki.leaf(
            "ML-KEM-512",
            kem_certs::Purpose::Client,
            &name,
            SystemTime::now() + DAY,
        );
        let client = keeping(&pki.trusting().credential(own));
        issued(Wiretap::new(Start::default(), &client, &server)).map(|ticket| ticket.len())
    };
    let room = 1000 + (32 << 10) - ticket_len(1000).unwrap();
    assert_eq!([room, room + 1].map(ticket_len), [Some(32 << 10), None]);
}

/// The mode when the client's clock shows `made_at`, and only the server's has moved.
fn mode_at(
    server_time: SystemTime,
    (session, made_at): (&Session, SystemTime),
    scenario: &Scenario,
) -> Option<Mode> {
    let client = holding(session, scenario.client.clone());
    let mut pair = Start::at(made_at).pair(&client, &scenario.server);
    pair.now = server_time;
    pair.deliver(Side::Client);
    pair.server.summary().mode()
}

#[test]
fn a_ticket_is_good_from_a_minute_before_it_was_made_until_a_day_after() {
    let (resumed, now) = (scenario("resumed"), SystemTime::now());
    let session = session_at(now, &resumed.client, &resumed.server);
    let earliest = now - Duration::from_secs(60);
    for (time, mode) in [
        (earliest - MILLISECOND, Mode::Kemtls),
        (earliest, Mode::Resumed),
        (now + DAY - MILLISECOND, Mode::Resumed),
        (now + DAY, Mode::Kemtls),
    ] {
        assert_eq!(mode_at(time, (&session, now), &resumed), Some(mode));
    }
}

#[test]
fn a_key_seals_for_six_hours_and_is_erased_after_its_last_ticket() {
    let (resumed, now) = (scenario("resumed"), SystemTime::now());
    let session = session_at(now, &resumed.client, &resumed.server);
    let key_id = |time| {
        let wiretap = Wiretap::new(Start::at(time), &keeping(&resumed.client), &resumed.server);
        issued(wiretap).unwrap()[1..8].to_vec()
    };
    let first = key_id(now);
    assert_eq!(key_id(now + 6 * HOUR - MILLISECOND), first);
    assert_ne!(key_id(now + 6 * HOUR), first);
    assert_eq!(mode_at(now, (&session, now), &resumed), Some(Mode::Resumed));
    // Turning the clock back shows that the key is gone, and not only that the ticket is old.
    key_id(now + 30 * HOUR);
    assert_eq!(mode_at(now, (&session, now), &resumed), Some(Mode::Kemtls));
}

#[test]
fn a_ticket_needs_a_key_of_the_kind_that_it_was_earned_with() {
    let (pki, keys) = (Pki::default(), TicketKeys::rotating());
    let (kem, signer) = (pki.server("ML-KEM-512"), pki.server("Ed25519"));
    let keyring = Arc::new(Keyring::new().with_key(kem.key().clone()));
    let bare = ServerConfig::builder()
        .pdk_keys(keyring)
        .tickets(keys.clone());
    let signing = serving(&signer).tickets(keys);
    let client = pki.trusting().authentication(Authentication::Any);
    let by_kem = session_from(
        &client.clone().key_store(stored(Standing::Hint, &kem)),
        &bare.clone().credential(kem.clone()),
    );
    let by_signature = session_from(&client, &signing);
    for (session, server, mode) in [
        (&by_kem, bare.clone(), Mode::Resumed),
        (&by_kem, signing, Mode::Tls13),
        (&by_signature, bare.credential(kem), Mode::Kemtls),
    ] {
        connect(&holding(session, client.clone()), &server).assert_works(mode);
    }
}

/// HKDF-Expand-Label for one block of SHA-256.
fn expand(secret: &[u8], label: &str, context: &[u8]) -> Vec<u8> {
    let lengths = [0, 32, 6 + label.len() as u8];
    let info = [
        &lengths[..],
        b"tls13 ",
        label.as_bytes(),
        &[context.len() as u8],
        context,
        &[1],
    ];
    mac(secret, &info.concat())
}

fn mac(key: &[u8], input: &[u8]) -> Vec<u8> {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), input)
        .as_ref()
        .to_vec()
}

#[test]
fn a_ticket_that_cannot_be_used_is_passed_over_before_its_binder_is_checked() {
    const SECRET: [u8; 32] = [1; 32];
    /// Authentic, but not of our format, as if from another build.
    fn reseal(m: &mut Parts) {
        let len = usize::from(u16::from_be_bytes([m.get(PSK)[2], m.get(PSK)[3]]));
        let (header, sealed) = m.get(PSK)[4..4 + len].split_at_mut(32);
        let key = UnboundKey::new(&AES_256_GCM, &expand(&SECRET, "ticket key", &header[8..]));
        let (nonce, mut zeros) = (
            Nonce::assume_unique_for_key([0; 12]),
            vec![0; sealed.len() - 16],
        );
        LessSafeKey::new(key.unwrap())
            .seal_in_place_append_tag(nonce, Aad::from(header), &mut zeros)
            .unwrap();
        sealed.copy_from_slice(&zeros);
    }
    let mut resumed = scenario("resumed");
    resumed.server = resumed.server.tickets(TicketKeys::shared(&SECRET, []));
    let changes: [(fn(&mut Parts), _); 4] = [
        (|m| m.get(PSK)[50] ^= 1, Mode::Kemtls),
        (reseal, Mode::Kemtls),
        // Resumption without a key exchange.
        (|m| m.set(PSK_MODES, &[1, 0]), Mode::Kemtls),
        (|m| m.set(SCHEMES, &prefixed(&[8, 7])), Mode::Tls13),
    ];
    for (change, mode) in changes {
        let mut wiretap = resumed.wiretap();
        deliver_edited(&mut wiretap, (CLIENT_HELLO, 0), change);
        let server = wiretap.pair.server;
        assert_eq!(
            (server.error(), server.summary().mode()),
            (None, Some(mode))
        );
    }
}

/// Makes the binder of an edited hello right again (RFC 9846 section 4.3.11.2).
fn bind(hello: &mut Item, session: &Session, before: &[u8]) {
    let saved = session.to_bytes();
    let psk = saved.as_ref().last_chunk::<32>().unwrap();
    let key = expand(
        &mac(&[0; 32], psk),
        "res binder",
        digest(&SHA256, b"").as_ref(),
    );
    let binder = hello.bytes.len() - 32;
    let covered = digest(&SHA256, &[before, &hello.bytes[..binder - 3]].concat());
    hello.bytes[binder..].copy_from_slice(&mac(&expand(&key, "finished", b""), covered.as_ref()));
}

#[test]
fn the_0_rtt_data_of_another_client_s_resumption_is_skipped() {
    let Scenario { client, server, .. } = scenario("resumed");
    let session = session_from(&client, &server);
    let client = client.groups([Group::MLKEM512, Group::MLKEM768]);
    let early_data = Item::record(KeyStage::Plaintext, DATA, &[0; 40]);
    for group in [Group::MLKEM512, Group::MLKEM768] {
        let (client, server) = (
            holding(&session, client.clone()),
            server.clone().groups([group]),
        );
        let mut wiretap = Wiretap::new(Start::default(), &client, &server);
        let hello = wiretap.intercept(Side::Client).remove(0);
        let mut parts = Parts::of(&hello);
        parts.extensions.insert(0, (EARLY_DATA, vec![]));
        let mut hello = parts.into_item(&hello);
        bind(&mut hello, &session, &[]);
        wiretap.inject(Side::Client, &hello);
        wiretap.inject(Side::Client, &early_data);
        assert_eq!(wiretap.pair.server.error(), None);

        // After a retry there is no more of it.
        if wiretap.pair.server.summary().hello_retry() {
            let retry = wiretap.intercept(Side::Server).remove(0);
            wiretap.inject(Side::Server, &retry);
            let mut second = wiretap.intercept(Side::Client).pop().unwrap();
            let hash = digest(&SHA256, &hello.bytes);
            bind(
                &mut second,
                &session,
                &[&[254, 0, 0, 32], hash.as_ref(), &retry.bytes].concat(),
            );
            wiretap.inject(Side::Client, &second);
            wiretap.inject(Side::Client, &early_data);
            assert_eq!(wiretap.pair.server.error(), Some(&Error::BadRecord));
        }
        assert_eq!(wiretap.pair.server.summary().mode(), Some(Mode::Resumed));
    }
}
