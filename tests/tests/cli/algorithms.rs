//! The algorithms that are off until they are named, from `ca-tool init` to a handshake.

use kem_suite::SignatureAlgorithm;
use kemtls_tests::process::Scratch;

use crate::{CLIENT, ROOTS, SERVER, echo, serve};

#[test]
fn every_ca_that_is_not_standard_issues_and_revokes() {
    let mut algorithms = SignatureAlgorithm::all();
    // A stateful key is slow to make, and has tests of its own.
    algorithms.retain(|each| !each.is_standard() && !each.is_stateful());
    assert!(algorithms.len() >= 4);
    for algorithm in algorithms {
        let scratch = Scratch::empty();
        scratch.ok(&format!("ca-tool init --dir ca --alg {algorithm}"));
        scratch.ok("ca-tool issue --dir ca --out server localhost");
        scratch.ok("ca-tool crl --dir ca --out before.crl");
        scratch.ok("ca-tool revoke --dir ca server.pem");
        scratch.ok("ca-tool crl --dir ca --out after.crl");
        let (_server, address) = serve(&scratch, SERVER);
        let (report, _) = echo(&scratch, &address, &format!("{ROOTS} --crl before.crl"));
        assert_eq!(report["mode"], "kemtls");
        let client = format!("kemtls client {address} {ROOTS} --crl after.crl");
        scratch.run(&client, "").failed(1, &["revoked"]);
    }
}

#[test]
fn every_step_of_a_mutual_handshake_can_be_hybrid() {
    let scratch = Scratch::empty();
    for line in [
        "init --dir ca --alg MLDSA87-ECDSA-P384 --intermediate-alg MLDSA65-Ed25519",
        "request --out server --alg MLKEM1024-ECDH-P384 localhost",
        "challenge --dir ca --out challenge server.req",
        "respond --request server.req --key server.key --out response challenge",
        "issue --dir ca --out server --request server.req --response response",
        "issue --dir ca --out client --alg MLKEM768-X25519 --profile client client.example",
    ] {
        scratch.ok(&format!("ca-tool {line}"));
    }
    let chains = "--cert-algs MLDSA87-ECDSA-P384:MLDSA65-Ed25519";
    let leaves = "--auth-algs MLKEM1024-ECDH-P384:MLKEM768-X25519";
    let flags = format!("{SERVER} --client-ca ca/root.pem {chains} {leaves}");
    let (_server, address) = serve(&scratch, &flags);

    let client = format!("{ROOTS} {CLIENT}");
    let (report, _) = echo(&scratch, &address, &format!("{client} {chains} {leaves}"));
    assert_eq!(
        [
            &report["group"],
            &report["server_auth"],
            &report["client_auth"]
        ],
        ["X25519MLKEM768", "MLKEM1024-ECDH-P384", "MLKEM768-X25519"]
    );
    for (given, words) in [
        (chains, &["--auth-algs"][..]),
        (leaves, &["MLDSA65-Ed25519", "--cert-algs"]),
    ] {
        let line = format!("kemtls client {address} {client} {given}");
        scratch.run(&line, "").failed(1, words);
    }
}

#[test]
fn a_leaked_key_is_not_certified_again_inside_a_composite() {
    let scratch = Scratch::with_pki();
    scratch.ok("ca-tool issue --dir ca --out other --alg MLKEM768-ECDH-P256 localhost");
    scratch.ok("ca-tool revoke --dir ca --reason key-compromise server.pem");
    let [leaked, other] = ["server.pub", "other.pub"]
        .map(|name| kem_certs::files::public_key(scratch.path(name)).unwrap());
    let mut spki = other.spki().to_vec();
    let start = spki.len() - other.as_bytes().len();
    spki[start..][..leaked.as_bytes().len()].copy_from_slice(leaked.as_bytes());
    scratch.write("mixed.der", spki);
    let line = "ca-tool issue --dir ca --out again --pubkey mixed.der localhost";
    scratch.run(line, "").failed(1, &["compromised"]);
}
