//! The client's side of a ticket: which it keeps, loads and offers.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use kem_certs::pki_types::ServerName;
use kemtls_core::{
    CipherSuite, ClientConfigBuilder, KeyStage, Session, SessionCache, SessionError, SessionStore,
    Side, TicketKeys,
};
use kemtls_tests::pair::Start;
use kemtls_tests::pki::{DAY, Pki, serving};
use kemtls_tests::wiretap::{Item, Wiretap};

use crate::editing::{CLIENT_HELLO, NEW_SESSION_TICKET, PSK, first, prefixed};
use crate::modes::{Scenario, scenario};
use crate::resumption::holding;

const LONGEST_TICKET: usize = 32 << 10;

/// The fields of a saved session that have rules.
struct Saved {
    name: &'static str,
    certificate: &'static [u8],
    client_fingerprint: &'static [u8],
    ticket_len: usize,
    suite: u16,
    secret: &'static [u8],
}

const SOUND: Saved = Saved {
    name: "localhost",
    certificate: &[7],
    client_fingerprint: &[7; 32],
    ticket_len: LONGEST_TICKET,
    suite: 0x1301,
    secret: &[7; 32],
};

impl Saved {
    fn load(&self) -> Result<Session, SessionError> {
        let short = |bytes: &[u8]| [&[bytes.len() as u8], bytes].concat();
        let long = |bytes: &[u8]| [vec![0], prefixed(bytes)].concat();
        let parts = [
            b"KEMTLS-SESSION\x01".to_vec(),
            short(self.name.as_bytes()),
            short(b"ML-KEM-512"),
            vec![7; 32],
            long(&long(self.certificate)),
            short(self.client_fingerprint),
            // A flag, three times and the mask of the ticket's age.
            vec![1; 1 + 3 * 8 + 4],
            prefixed(&vec![7; self.ticket_len]),
            self.suite.to_be_bytes().to_vec(),
            short(self.secret),
        ];
        Session::from_bytes(&parts.concat())
    }
}

#[test]
fn each_field_of_a_saved_session_is_checked() {
    SOUND.load().unwrap();
    let changes: [fn(&mut Saved); 8] = [
        |saved| saved.name = "a b",
        |saved| saved.certificate = &[],
        |saved| saved.client_fingerprint = &[7; 31],
        |saved| saved.ticket_len = 0,
        |saved| saved.ticket_len += 1,
        |saved| saved.suite = 0x1304,
        |saved| saved.secret = &[7; 31],
        |saved| saved.secret = &[7; 49],
    ];
    for (index, change) in changes.iter().enumerate() {
        let mut saved = SOUND;
        change(&mut saved);
        assert_eq!(saved.load().unwrap_err(), SessionError::Damaged, "{index}");
    }
}

fn drain(cache: &SessionCache, name: &'static str) -> Vec<Session> {
    std::iter::from_fn(|| cache.take(&name.try_into().unwrap())).collect()
}

#[test]
fn one_server_cannot_fill_the_cache() {
    let cache = SessionCache::default();
    for name in [vec!["quiet.example"], vec!["busy.example"; 40]].concat() {
        cache.put(Saved { name, ..SOUND }.load().unwrap());
    }
    let kept = ["quiet.example", "busy.example"].map(|name| drain(&cache, name).len());
    assert_eq!(kept, [1, 32]);
}

/// The sessions that a client keeps of tickets with these lifetimes and lengths.
fn kept(scenario: &Scenario, now: SystemTime, tickets: &[(u32, usize)]) -> Vec<Session> {
    let cache = Arc::new(SessionCache::default());
    let client = scenario.client.clone().sessions(cache.clone());
    let mut wiretap = Wiretap::new(Start::at(now), &client, &scenario.server);
    wiretap.settle(|_, item| vec![item]);
    for (seconds, len) in tickets {
        let body = [
            &seconds.to_be_bytes()[..],
            &[0; 5],
            &prefixed(&vec![7; *len]),
            &[0; 2],
        ];
        let message = Item::message(KeyStage::Application, NEW_SESSION_TICKET, &body.concat());
        wiretap.inject(Side::Server, &message);
    }
    assert_eq!(wiretap.pair.client.error(), None);
    drain(&cache, "localhost")
}

#[test]
fn a_client_keeps_a_bounded_number_of_usable_tickets() {
    let full = scenario("full");
    for (tickets, count) in [
        (&[(60, LONGEST_TICKET)][..], 1),
        (&[(60, LONGEST_TICKET + 1)], 0),
        (&[(0, 1)], 0),
        (&[(60, 1); 20], 16),
    ] {
        assert_eq!(kept(&full, SystemTime::now(), tickets).len(), count);
    }
}

fn offers_ticket(start: Start, client: &ClientConfigBuilder, scenario: &Scenario) -> bool {
    first(Wiretap::new(start, client, &scenario.server), CLIENT_HELLO).has(PSK)
}

#[test]
fn a_ticket_is_offered_within_its_lifetime_and_for_a_day_at_most() {
    let (full, now) = (scenario("full"), SystemTime::now());
    for (seconds, lasts) in [(60, Duration::from_secs(60)), (7 * 86_400, DAY)] {
        let session = &kept(&full, now, &[(seconds, 1)])[0];
        let offered = [lasts - Duration::from_millis(1), lasts].map(|age| {
            offers_ticket(
                Start::at(now + age),
                &holding(session, full.client.clone()),
                &full,
            )
        });
        assert_eq!(offered, [true, false]);
    }
}

#[test]
fn a_ticket_is_offered_only_if_the_hello_suits_it() {
    let full = scenario("full");
    let small = full.client.clone().small_first_hello(true);
    let other_hash = full
        .client
        .clone()
        .cipher_suites([CipherSuite::Aes256GcmSha384]);
    for (client, len, offered) in [
        (small.clone(), 1000, true),
        (small, 2000, false),
        (other_hash, 1, false),
    ] {
        let client = holding(&kept(&full, SystemTime::now(), &[(60, len)])[0], client);
        assert_eq!(offers_ticket(Start::default(), &client, &full), offered);
    }
}

#[test]
fn a_session_for_another_name_is_not_offered_whatever_the_store_says() {
    #[derive(Default)]
    struct Careless(SessionCache);
    impl SessionStore for Careless {
        fn put(&self, session: Session) {
            self.0.put(session);
        }

        fn take(&self, _: &ServerName<'_>) -> Option<Session> {
            self.0.take(&"a.x.example".try_into().unwrap())
        }
    }
    let pki = Pki::default();
    let end = SystemTime::now() + DAY;
    let own = pki.leaf("ML-KEM-512", kem_certs::Purpose::Server, "*.x.example", end);
    let server = serving(&own).tickets(TicketKeys::rotating());
    let client = pki.trusting().sessions(Arc::new(Careless::default()));
    let start = |name| Start {
        name,
        ..Start::default()
    };
    for (name, offered) in [("a.x.example", true), ("b.x.example", false)] {
        start("a.x.example").run(&client, &server);
        let hello = first(Wiretap::new(start(name), &client, &server), CLIENT_HELLO);
        assert_eq!(hello.has(PSK), offered);
    }
}
