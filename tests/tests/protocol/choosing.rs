//! Which of several credentials is sent. Their order never decides.

use std::time::SystemTime;

use kem_certs::{Credential, Purpose, Verifier};
use kemtls_core::{ClientConfig, Mode, Side, Standing};
use kemtls_tests::pair::{Start, connect};
use kemtls_tests::pki::{DAY, Pki, serving, stored};
use kemtls_tests::wiretap::Wiretap;

use crate::editing::{CERTIFICATE, CERTIFICATE_REQUEST, CLIENT_HELLO, deliver_edited, prefixed};

const AUTHORITIES: u16 = 47;

fn trusting_only(pki: &Pki, algorithm: &str) -> Verifier {
    let roots = Verifier::builder().roots([pki.0.certificate().clone()]);
    roots
        .signature_algorithms([algorithm.parse().unwrap()])
        .build()
        .unwrap()
}

#[test]
fn the_signatures_that_the_peer_takes_decide_on_both_sides() {
    let algorithms = ["Ed25519", "ML-DSA-44"];
    let pkis = algorithms.map(Pki::signing_with);
    for (pki, algorithm) in pkis.iter().zip(algorithms) {
        let roots = trusting_only(pki, algorithm);
        let server =
            serving(&pkis[0].server("ML-KEM-512")).credential(pkis[1].server("ML-KEM-512"));
        let client = ClientConfig::builder()
            .verifier(roots.clone())
            .credential(pkis[0].client("ML-KEM-512"))
            .credential(pkis[1].client("ML-KEM-512"));
        connect(&client, &server.require_client_certificate(roots)).assert_works(Mode::Kemtls);
    }
}

#[test]
fn a_valid_credential_goes_before_an_expired_one() {
    let pki = Pki::default();
    let expired = |purpose, name| pki.leaf("ML-KEM-512", purpose, name, SystemTime::now() - DAY);
    let own = pki.server("ML-KEM-512");
    let server = serving(&expired(Purpose::Server, "localhost")).credential(own.clone());
    let server = server.require_client_certificate(pki.verifier());
    let client = pki
        .trusting()
        .credential(expired(Purpose::Client, "client.example"));
    let client = client.credential(pki.client("ML-KEM-512"));
    connect(&client, &server).assert_works(Mode::Kemtls);
    connect(&client.key_store(stored(Standing::Pin, &own)), &server).assert_works(Mode::KemtlsPdk);
}

#[test]
fn the_authorities_that_the_peer_names_decide_on_both_sides() {
    let names = ["CA one", "CA two"];
    let pkis = names.map(Pki::named);
    let servers = pkis.each_ref().map(|pki| pki.server("ML-KEM-512"));
    let clients = pkis.each_ref().map(|pki| pki.client("ML-KEM-512"));
    let server = serving(&servers[0]).credential(servers[1].clone());
    let server = server.require_client_certificate(pkis[0].verifier());
    let client = pkis[0]
        .trusting()
        .credential(clients[0].clone())
        .credential(clients[1].clone());
    for (index, name) in names.into_iter().enumerate() {
        // A distinguished name with only this common name.
        let start = [0x30, 17, 0x31, 15, 0x30, 13, 6, 3, 0x55, 4, 3, 0x0C, 6];
        let list = prefixed(&prefixed(&[&start, name.as_bytes()].concat()));
        let start = || Wiretap::new(Start::default(), &client, &server);

        let mut wiretap = start();
        deliver_edited(&mut wiretap, (CLIENT_HELLO, 0), |parts| {
            parts.add(AUTHORITIES, &list)
        });
        assert_sends(&mut wiretap, Side::Server, &servers[index]);

        let mut wiretap = start();
        deliver_edited(&mut wiretap, (CERTIFICATE_REQUEST, 0), |parts| {
            let extensions = [
                &parts.head[3..],
                &AUTHORITIES.to_be_bytes(),
                &prefixed(&list),
            ];
            parts.head = [vec![0], prefixed(&extensions.concat())].concat();
        });
        let mut other = start();
        let (_, certificate) = crate::editing::hold(&mut other, (CERTIFICATE, 0));
        wiretap.inject(Side::Server, &certificate);
        assert_sends(&mut wiretap, Side::Client, &clients[index]);
    }
}

#[track_caller]
fn assert_sends(wiretap: &mut Wiretap, sender: Side, credential: &Credential) {
    let mut items = wiretap.intercept(sender).into_iter();
    let sent = items.find(|item| item.message_type() == Some(CERTIFICATE));
    assert!(sent.unwrap().bytes[11..].starts_with(&credential.chain()[0]));
}
