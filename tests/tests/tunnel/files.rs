//! The check of a set of files: at the start, on a reload, and for `/healthz`.

use std::time::{Duration, SystemTime};

use kem_certs::{
    CaParams, CertificateInfo, Credential, CrlParams, Document, DocumentKind, LeafParams,
    PrivateKey, Purpose, files,
};
use kemtls_tests::pki::{DAY, Pki, unix};
use kemtls_tests::process::{Scratch, wait_for};

use crate::support::*;

fn pem(der: &[u8]) -> String {
    Document::new(DocumentKind::Certificate, der).to_pem()
}

fn save(scratch: &Scratch, name: &str, credential: &Credential) {
    let chain: String = credential.chain().iter().map(|der| pem(der)).collect();
    scratch.write(&format!("{name}.pem"), chain);
    scratch.write(&format!("{name}.key"), credential.key().pkcs8());
}

/// The blocks of a file, with one bit of the first one's signature flipped.
fn forged(text: &str) -> String {
    let mut blocks = Document::parse_all(text.as_bytes()).unwrap();
    let mut der = blocks[0].der().to_vec();
    *der.iter_mut().nth_back(100).unwrap() ^= 1;
    blocks[0] = Document::new(blocks[0].kind(), der);
    blocks.iter().map(Document::to_pem).collect()
}

fn first_block(text: &str) -> String {
    Document::parse_all(text.as_bytes()).unwrap()[0].to_pem()
}

#[track_caller]
fn assert_refused(end: &End, file: &str, words: &str) {
    let earlier = end.process.stderr().matches("reload failed").count();
    assert!(!end.reload(), "{words}");
    let line = wait_for("the cause", || {
        let log = end.process.stderr();
        let mut lines = log
            .split_inclusive('\n')
            .filter(|line| line.contains("reload failed"));
        lines
            .nth(earlier)
            .filter(|line| line.ends_with('\n'))
            .map(str::to_owned)
    });
    assert!(line.contains(file) && line.contains(words), "{line}");
}

fn is_healthy(end: &End) -> bool {
    end.status("/healthz").starts_with("HTTP/1.0 200")
}

#[test]
fn a_crl_never_goes_back_and_is_never_swapped_for_a_useless_one() {
    let scratch = Scratch::with_pki();
    scratch.ok("ca-tool issue --dir ca --out revoked --profile client revoked.example");
    scratch.ok("ca-tool crl --dir ca --out older.crl");
    scratch.ok("ca-tool revoke --dir ca revoked.pem");
    scratch.ok("ca-tool crl --dir ca --out ca.crl");
    scratch.ok("ca-tool init --dir other");
    scratch.ok("ca-tool crl --dir other --out other.crl");
    let server = End::server(&scratch, echo_server(), &format!("{MUTUAL} --crl ca.crl"));
    let sound = scratch.read("ca.crl");
    for crls in [
        scratch.read("older.crl"),
        scratch.read("other.crl"),
        forged(&sound),
        first_block(&sound),
    ] {
        scratch.write("ca.crl", crls);
        assert_refused(&server, "ca.crl", "CRL");
    }
    let gets_in = |name| {
        let flags = format!("{ROOTS} --cert {name}.pem --key {name}.key");
        is_served(&scratch, &server.address, &flags)
    };
    assert!(gets_in("client") && !gets_in("revoked"));
    scratch.write("ca.crl", sound);
    assert!(server.reload());
}

#[test]
fn a_chain_that_no_peer_would_take_does_not_replace_a_sound_one() {
    let scratch = Scratch::with_pki();
    let server = End::server(&scratch, echo_server(), ANONYMOUS);
    let sound = scratch.read("server.pem");
    scratch.write("server.pem", forged(&sound));
    assert_refused(&server, "server.pem", "signature");
    scratch.write("server.pem", first_block(&sound));
    assert_refused(&server, "server.pem", "intermediate");

    let (pki, now) = (Pki::default(), SystemTime::now());
    save(&scratch, "server", &pki.client("ML-KEM-768"));
    assert_refused(&server, "server.pem", "client");
    let key = PrivateKey::generate("ML-KEM-768".parse().unwrap()).unwrap();
    let params = LeafParams::new(Purpose::Server, ["localhost".parse().unwrap()]);
    let params = params.validity(unix(now + DAY), unix(now + 2 * DAY));
    let leaf = pki.0.issue(key.public_key(), &params).unwrap();
    save(
        &scratch,
        "server",
        &Credential::new(vec![leaf], key).unwrap(),
    );
    assert_refused(&server, "server.pem", "valid");
    assert!(is_served(&scratch, &server.address, ROOTS));

    scratch.ok("ca-tool issue --dir ca --out server --force localhost");
    assert!(server.reload());
    server.process.line_after("names 127.0.0.1 any more");
}

#[test]
#[ignore = "needs KEMTLS_OPENSSL"]
fn an_expired_cross_certificate_of_the_root_is_no_fault() {
    let scratch = Scratch::with_pki();
    let past = "-not_before 20200101000000Z -not_after 20210101000000Z";
    scratch.ok(&format!(
        "openssl req -x509 -newkey ed25519 -noenc -subj /CN=former -keyout former.key -out former.pem {past}"
    ));
    // OpenSSL would work out another identifier for the key.
    scratch.write("extensions", "subjectKeyIdentifier=none");
    let cross = scratch.ok(&format!(
        "openssl x509 -in ca/root.pem -CA former.pem -CAkey former.key -extfile extensions {past}"
    ));
    let server = End::server(&scratch, echo_server(), ANONYMOUS);
    let expiry = || server.metric("certificate_expiry_timestamp_seconds", "server.pem");
    let before = expiry();
    scratch.write("server.pem", scratch.read("server.pem") + &cross);
    assert!(server.reload() && is_healthy(&server));
    assert_eq!(expiry(), before);
    server.process.line_after("reloaded");
    assert!(!server.process.stderr().contains("WARN"));
    assert!(is_served(&scratch, &server.address, ROOTS));
}

#[test]
fn health_fails_once_the_certificate_expires_and_what_runs_still_reloads() {
    let (scratch, pki) = (Scratch::empty(), Pki::default());
    let soon = SystemTime::now() + Duration::from_secs(2);
    save(
        &scratch,
        "server",
        &pki.leaf("ML-KEM-768", Purpose::Server, "localhost", soon),
    );
    let server = End::server(&scratch, echo_server(), ANONYMOUS);
    wait_for("the expiry", || (!is_healthy(&server)).then_some(()));
    assert!(server.status("/healthz").contains("server.pem: "));
    assert!(server.reload() && !is_healthy(&server));

    save(&scratch, "spare", &pki.server("ML-KEM-768"));
    for spare in ["--cert spare.pem --key spare.key", "--pdk-key spare.key"] {
        let server = End::server(&scratch, echo_server(), &format!("{ANONYMOUS} {spare}"));
        server.process.line_after("WARN server.pem: ");
        assert!(is_healthy(&server));
    }
    save(&scratch, "server", &pki.server("ML-KEM-768"));
    assert!(server.reload() && is_healthy(&server));
}

#[test]
fn health_fails_while_no_peer_can_be_trusted() {
    let (scratch, pki, now) = (Scratch::with_pki(), Pki::default(), SystemTime::now());
    let (from, until) = (unix(now - 2 * DAY), unix(now - DAY));
    let params = CaParams::new("Former").validity(from, until);
    let former = kem_certs::Authority::root("Ed25519".parse().unwrap(), &params).unwrap();
    scratch.write("former.pem", former.certificate());
    scratch.write("root.pem", pki.0.certificate());
    let stale = pki.0.crl(&CrlParams::new(1, []).validity(from, until));
    scratch.write("stale.crl", stale.unwrap());
    for roots in ["former.pem", "root.pem --crl stale.crl"] {
        let flags = format!("{SERVER} --client-ca {roots}");
        let server = End::server(&scratch, echo_server(), &flags);
        let client = End::client(&scratch, &server.address, &format!("--cacert {roots}"));
        assert!(!is_healthy(&server) && !is_healthy(&client), "{roots}");
        let flags = format!("{flags} --client-optional --allow-anonymous");
        assert!(is_healthy(&End::server(&scratch, echo_server(), &flags)));
    }
}

#[test]
fn the_expiry_of_the_roots_and_of_a_stored_key_are_metrics() {
    let scratch = Scratch::with_pki();
    let server = End::server(&scratch, echo_server(), MUTUAL);
    let flags = format!("{ROOTS} --server-key server.pem");
    let client = End::client(&scratch, &server.address, &flags);
    for (end, name, file) in [
        (&server, "root", "ca/root.pem"),
        (&client, "root", "ca/root.pem"),
        (&client, "server_key", "server.pem"),
    ] {
        let first = files::certificates(scratch.path(file)).unwrap().remove(0);
        assert_eq!(
            end.metric(&format!("{name}_expiry_timestamp_seconds"), file),
            CertificateInfo::of(&first).unwrap().not_after.as_secs()
        );
    }
}

#[test]
fn a_passphrase_file_unlocks_every_key_and_is_read_again() {
    let scratch = Scratch::with_pki();
    let lock = |name: &str, passphrase: &str| {
        let key = files::private_key(scratch.path(format!("{name}.key"))).unwrap();
        let locked = key.to_encrypted_pem(passphrase.as_bytes()).unwrap();
        scratch.write(&format!("{name}.locked"), locked);
        scratch.write("passphrase", format!("{passphrase}\r\n"));
    };
    lock("client", "first");
    lock("server", "first");
    let line = "kemtls server --listen 0 --cert server.pem --key server.locked";
    (scratch.run(line, "")).failed(1, &["server.locked", "--passphrase-file"]);
    scratch.write("spaced", "first \n");
    (scratch.run(&format!("{line} --passphrase-file spaced"), "")).failed(
        1,
        &["server.locked", "passphrase is wrong", "ends with a space"],
    );

    let flags = "--pdk-key server.locked --client-ca ca/root.pem --passphrase-file passphrase";
    let server = End::server(&scratch, echo_server(), flags);
    let flags =
        "--pin server.pub --cert client.pem --key client.locked --passphrase-file passphrase";
    assert!(is_served(&scratch, &server.address, flags));
    lock("server", "second");
    assert!(server.reload());
}

#[test]
fn a_file_with_several_leaves_of_one_key_serves_the_peers_of_each() {
    let scratch = Scratch::with_pki();
    scratch.ok("ca-tool init --dir other --alg Ed25519");
    for (name, flags) in [
        ("server", "localhost"),
        ("client", "--profile client client.example"),
    ] {
        scratch.ok(&format!(
            "ca-tool issue --dir other --out {name}2 --pubkey {name}.pub {flags}"
        ));
        let chains = [".pem", "2.pem"].map(|ending| scratch.read(&format!("{name}{ending}")));
        scratch.write(&format!("{name}.pem"), chains.concat());
    }
    for (ca, algorithm) in [("ca", "ML-DSA-65"), ("other", "Ed25519")] {
        let trust = format!("{ca}/root.pem --cert-algs {algorithm}");
        let flags = format!("{SERVER} --client-ca {trust}");
        let server = End::server(&scratch, echo_server(), &flags);
        let flags = format!("{CLIENT} --servername localhost --cacert {trust}");
        assert!(is_served(&scratch, &server.address, &flags), "{ca}");
    }
}

#[test]
fn one_ca_s_sound_leaf_does_not_hide_the_damage_to_another_s() {
    let scratch = Scratch::with_pki();
    scratch.ok("ca-tool init --dir other");
    scratch.ok("ca-tool issue --dir other --out second --days 9 --pubkey server.pub localhost");
    let (first, second) = (scratch.read("server.pem"), scratch.read("second.pem"));
    scratch.write("server.pem", format!("{first}{second}"));
    let server = End::server(&scratch, echo_server(), ANONYMOUS);
    for (damaged, words) in [
        (forged(&second), "signature"),
        (first_block(&second), "intermediate"),
    ] {
        scratch.write("server.pem", format!("{first}{damaged}"));
        assert_refused(&server, "server.pem", words);
    }
    scratch.write("server.pem", first);
    assert!(server.reload());
}

#[test]
fn a_revoked_certificate_is_not_taken_but_the_crl_that_revokes_ours_is() {
    let scratch = Scratch::with_pki();
    scratch.ok("ca-tool renew --dir ca --out twin server.pem");
    scratch.ok("ca-tool crl --dir ca --out ca.crl");
    let server = End::server(&scratch, echo_server(), &format!("{MUTUAL} --crl ca.crl"));
    scratch.ok("ca-tool revoke --dir ca --same-key server.pem");
    scratch.ok("ca-tool crl --dir ca --out ca.crl");
    assert!(server.reload());
    server.process.line_after("was revoked");
    scratch.write("server.pem", scratch.read("twin.pem"));
    assert_refused(&server, "server.pem", "was revoked");

    scratch.ok("ca-tool issue --dir ca --out server --force --alg Ed25519 localhost");
    assert!(server.reload());
    server.process.line_after("has a KEM key any more");
}
