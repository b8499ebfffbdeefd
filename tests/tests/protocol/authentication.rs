//! Who is let in, on either side and in every mode.

use std::time::SystemTime;

use kem_certs::{Credential, Purpose, Verifier};
use kem_suite::SignatureAlgorithm;
use kemtls_core::{Alert, Authentication, ClientConfig, ConfigError, Error, Mode, Side, Standing};
use kemtls_tests::pair::{Start, connect};
use kemtls_tests::pki::{DAY, Pki, serving, stored};

/// Credentials that a verifier of `pki` must refuse for `purpose`, with that verifier.
fn bad_credentials(
    pki: &Pki,
    algorithm: &str,
    purpose: Purpose,
) -> Vec<(Credential, Verifier, Alert, &'static str)> {
    let other = if purpose == Purpose::Server {
        Purpose::Client
    } else {
        Purpose::Server
    };
    let now = SystemTime::now();
    let leaf = |pki: &Pki, purpose, not_after| pki.leaf(algorithm, purpose, "localhost", not_after);
    let good = leaf(pki, purpose, now + DAY);
    let fussy = Verifier::builder()
        .roots([pki.0.certificate().clone()])
        .signature_algorithms([SignatureAlgorithm::ML_DSA_65]);
    vec![
        (
            leaf(&Pki::default(), purpose, now + DAY),
            pki.verifier(),
            Alert::UNKNOWN_CA,
            "unknown issuer",
        ),
        (
            leaf(pki, purpose, now - DAY),
            pki.verifier(),
            Alert::CERTIFICATE_EXPIRED,
            "expired",
        ),
        (
            leaf(pki, other, now + DAY),
            pki.verifier(),
            Alert::UNSUPPORTED_CERTIFICATE,
            "",
        ),
        (
            good.clone(),
            pki.verifier_revoking(&[&good]),
            Alert::CERTIFICATE_REVOKED,
            "revoked",
        ),
        (
            good,
            fussy.build().unwrap(),
            Alert::UNSUPPORTED_CERTIFICATE,
            "Ed25519",
        ),
    ]
}

#[test]
fn a_client_refuses_a_bad_chain_in_every_mode() {
    let pki = Pki::default();
    for algorithm in ["ML-KEM-512", "Ed25519"] {
        for (credential, verifier, alert, cause) in
            bad_credentials(&pki, algorithm, Purpose::Server)
        {
            let client = ClientConfig::builder()
                .verifier(verifier)
                .authentication(Authentication::Any);
            let shortcut = match algorithm {
                "Ed25519" => client.clone().cached_chain(credential.chain().to_vec()),
                _ => client
                    .clone()
                    .key_store(stored(Standing::Learned, &credential)),
            };
            for client in [client, shortcut] {
                let error =
                    connect(&client, &serving(&credential)).assert_refused(Side::Client, alert);
                assert!(error.to_string().contains(cause), "{error}");
            }
        }
    }
}

#[test]
fn a_server_refuses_a_bad_chain_in_every_mode_even_where_one_is_optional() {
    let pki = Pki::default();
    for (algorithm, pdk) in [
        ("ML-KEM-512", false),
        ("ML-KEM-512", true),
        ("Ed25519", false),
    ] {
        let own = pki.server(algorithm);
        for (credential, verifier, alert, _) in bad_credentials(&pki, algorithm, Purpose::Client) {
            let mut client = pki
                .trusting()
                .authentication(Authentication::Any)
                .credential(credential);
            if pdk {
                client = client.key_store(stored(Standing::Pin, &own));
            }
            let required = serving(&own).require_client_certificate(verifier.clone());
            for server in [required, serving(&own).request_client_certificate(verifier)] {
                connect(&client, &server).assert_refused(Side::Server, alert);
            }
        }
    }
}

#[test]
fn a_required_certificate_is_required_in_every_mode() {
    let pki = Pki::default();
    for algorithm in ["ML-KEM-512", "Ed25519"] {
        let own = pki.server(algorithm);
        let server = serving(&own).require_client_certificate(pki.verifier());
        let client = pki.trusting().authentication(Authentication::Any);
        let other_kind = pki.client(if algorithm == "Ed25519" {
            "ML-KEM-512"
        } else {
            "Ed25519"
        });
        let pinning = client.clone().key_store(stored(Standing::Pin, &own));
        for client in [client.clone(), client.credential(other_kind), pinning] {
            connect(&client, &server).assert_refused(Side::Server, Alert::CERTIFICATE_REQUIRED);
        }
    }
}

#[test]
fn a_wrong_name_is_refused_and_named() {
    let pki = Pki::default();
    let start = Start {
        name: "other.example",
        ..Start::default()
    };
    let mut pair = start.run(&pki.trusting(), &serving(&pki.server("ML-KEM-768")));
    let error = pair
        .assert_refused(Side::Client, Alert::BAD_CERTIFICATE)
        .to_string();
    assert!(
        error.contains("other.example") && error.contains("localhost"),
        "{error}"
    );
}

#[test]
fn each_side_learns_the_names_of_the_other() {
    let pki = Pki::default();
    let server = serving(&pki.server("ML-KEM-768")).require_client_certificate(pki.verifier());
    let own = pki.client("ML-KEM-1024");
    let pair = connect(&pki.trusting().credential(own.clone()), &server);
    assert_eq!(
        pair.client.peer().unwrap().names(),
        ["localhost".parse().unwrap()]
    );
    let client = pair.server.peer().unwrap();
    assert_eq!(
        (client.chain(), client.fingerprint()),
        (own.chain(), own.key().public_key().fingerprint())
    );
}

#[test]
fn an_early_certificate_with_another_kind_of_key_is_unsupported() {
    let pki = Pki::default();
    let own = pki.server("ML-KEM-768");
    let server = serving(&own).require_client_certificate(pki.verifier());
    let client = pki
        .trusting()
        .credential(pki.client("X25519"))
        .key_store(stored(Standing::Pin, &own));
    let error =
        connect(&client, &server).assert_refused(Side::Server, Alert::UNSUPPORTED_CERTIFICATE);
    assert_eq!(error, Error::KeyNotAccepted("X25519".parse().unwrap()));
}

#[test]
fn a_pin_binds_in_a_full_handshake_too() {
    let pki = Pki::default();
    for algorithm in ["ML-KEM-512", "Ed25519"] {
        let (pinned, other) = (pki.server(algorithm), pki.server(algorithm));
        for client in [pki.trusting(), ClientConfig::builder()] {
            let client = client
                .authentication(Authentication::Any)
                .key_store(stored(Standing::Pin, &pinned));
            let error = connect(&client, &serving(&other))
                .assert_refused(Side::Client, Alert::BAD_CERTIFICATE);
            assert_eq!(error, Error::PinMismatch);
        }
    }
}

#[test]
fn a_pin_needs_no_root_and_picks_its_own_certificate() {
    let pki = Pki::default();
    let pinned = pki.server("Ed25519");
    let server = serving(&pki.server("ML-KEM-768")).credential(pinned.clone());
    let client = ClientConfig::builder()
        .authentication(Authentication::Any)
        .key_store(stored(Standing::Pin, &pinned));
    connect(&client, &server).assert_works(Mode::Tls13);
}

#[test]
fn settings_that_could_never_work_are_refused() {
    let pki = Pki::default();
    assert_eq!(
        ClientConfig::builder().build().unwrap_err(),
        ConfigError::NoTrust
    );
    assert_eq!(
        kemtls_core::ServerConfig::builder().build().unwrap_err(),
        ConfigError::NoCredential
    );
    assert_eq!(
        pki.trusting().groups([]).build().unwrap_err(),
        ConfigError::EmptyList("groups")
    );
    assert_eq!(
        pki.trusting().alpn([""]).build().unwrap_err(),
        ConfigError::BadAlpn
    );
    let signing = pki.trusting().credential(pki.client("Ed25519")).build();
    assert_eq!(
        signing.unwrap_err(),
        ConfigError::UnusableCredential("Ed25519".parse().unwrap())
    );
    let cached = pki
        .trusting()
        .cached_chain(pki.server("ML-KEM-512").chain().to_vec())
        .build();
    assert_eq!(cached.unwrap_err(), ConfigError::BadCachedChain);

    let hint_alone =
        ClientConfig::builder().key_store(stored(Standing::Hint, &pki.server("ML-KEM-512")));
    let name = "localhost".try_into().unwrap();
    let started = kemtls_core::Connection::client(
        &hint_alone.build().unwrap(),
        name,
        Default::default(),
        SystemTime::now(),
    );
    assert_eq!(
        started.unwrap_err(),
        Error::Misuse(kemtls_core::Misuse::NoTrust)
    );
}

#[test]
fn a_clients_connections_share_its_chain_but_never_take_another_for_the_same_key() {
    use kemtls_core::{Connection, ConnectionOptions};
    let pki = Pki::default();
    let first = pki.client("ML-KEM-768");
    let params = kem_certs::LeafParams::new(
        kem_certs::Purpose::Client,
        ["other.example".parse().unwrap()],
    );
    let leaf = pki
        .0
        .issue(first.key().public_key(), &params.days(1))
        .unwrap();
    let second = kem_certs::Credential::new(vec![leaf], first.key().clone()).unwrap();
    let server = serving(&pki.server("ML-KEM-768")).require_client_certificate(pki.verifier());
    let config = server.clone().build().unwrap();
    let peers = [&first, &first, &second].map(|own| {
        let client = pki.trusting().credential(own.clone());
        let mut pair = kemtls_tests::pair::Start::default().pair(&client, &server);
        pair.server = Connection::server(&config, ConnectionOptions::new());
        pair.settle();
        let peer = pair.server.peer().unwrap().clone();
        assert_eq!(peer.chain(), own.chain());
        peer
    });
    assert!(std::ptr::eq(peers[0].chain(), peers[1].chain()));
}
