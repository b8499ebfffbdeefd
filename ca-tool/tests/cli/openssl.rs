//! OpenSSL 4 reads what we write, and we what it writes.

use kem_suite::{KeyAlgorithm, SignatureAlgorithm};

use super::*;

const STRICT: &str = "verify -x509_strict -check_ss_sig -CAfile ca/root.pem";

impl Scratch {
    #[track_caller]
    fn openssl(&self, line: &str) -> String {
        self.expect(&program(), line, 0)
    }

    #[track_caller]
    fn openssl_refuses(&self, line: &str, cause: &str) {
        assert_has(&self.expect(&program(), line, 2), &[cause]);
    }
}

fn program() -> String {
    std::env::var("KEMTLS_OPENSSL").expect("KEMTLS_OPENSSL")
}

/// The algorithms whose OID OpenSSL has a key manager for.
fn known_to_openssl() -> Vec<KeyAlgorithm> {
    let list = Scratch::new().openssl("list -key-managers");
    let mut algorithms = KeyAlgorithm::all();
    algorithms.retain(|algorithm| list.split([' ', ',']).any(|word| word == algorithm.oid()));
    assert!(algorithms.len() >= 15, "{algorithms:?}");
    algorithms
}

#[test]
#[ignore = "needs KEMTLS_OPENSSL"]
fn an_rsa_ca_that_we_do_not_accept_is_refused_with_the_real_cause() {
    let scratch = Scratch::with_ca();
    for (bits, options, cause) in [
        (1024, "", "cannot be used as an issuer"),
        (
            2048,
            "-sigopt rsa_padding_mode:pss -sigopt rsa_pss_saltlen:max",
            "salt",
        ),
    ] {
        scratch.openssl(&format!(
            "req -x509 -newkey rsa:{bits} -noenc -keyout r.key -out r.pem -subj /CN=r"
        ));
        scratch.openssl(&format!(
            "x509 -new -subj /CN=l -force_pubkey server.pub -CA r.pem -CAkey r.key -out l.pem {options}"
        ));
        scratch.fails("verify --cacert r.pem l.pem", &[cause]);
    }
}

#[test]
#[ignore = "needs KEMTLS_OPENSSL"]
fn openssl_verifies_chains_and_crls_of_every_ca_algorithm() {
    for algorithm in known_to_openssl() {
        let KeyAlgorithm::Signature(algorithm) = algorithm else {
            continue;
        };
        // Each level gets its turn, but slow signers sign no more than they must.
        let hierarchy = match algorithm {
            _ if algorithm == SignatureAlgorithm::ED25519 => "--no-intermediate --alg",
            _ if algorithm.name().starts_with("SLH") => "--intermediate-alg ML-DSA-44 --alg",
            _ => "--alg",
        };
        let scratch = Scratch::new();
        scratch.ok(&format!("init --dir ca {hierarchy} {algorithm}"));
        scratch.ok("issue --dir ca --out good localhost");
        scratch.ok("issue --dir ca --out bad localhost");
        scratch.ok("revoke --dir ca --reason key-compromise bad.pem");
        scratch.ok("crl --dir ca --out ca.crl");
        let verify = format!(
            "{STRICT} -untrusted good.pem -CRLfile ca.crl -crl_check_all -verify_hostname localhost"
        );
        scratch.openssl(&format!("{verify} good.pem"));
        scratch.openssl_refuses(&format!("{verify} bad.pem"), "certificate revoked");
    }
}

#[test]
#[ignore = "needs KEMTLS_OPENSSL"]
fn openssl_reads_every_leaf_and_key_and_we_read_its_copies() {
    let scratch = Scratch::with_ca();
    for algorithm in known_to_openssl() {
        scratch.ok(&format!(
            "issue --dir ca --out leaf --force --alg {algorithm} localhost"
        ));
        scratch.openssl(&format!(
            "{STRICT} -untrusted leaf.pem -purpose sslserver leaf.pem"
        ));
        assert_eq!(
            scratch.openssl("pkey -in leaf.key -pubout"),
            scratch.read("leaf.pub"),
            "{algorithm}"
        );

        scratch.openssl("pkey -in leaf.key -outform DER -out theirs.bin");
        scratch.write(
            "text.pem",
            scratch.openssl("x509 -in leaf.pem -text") + &scratch.read("ca/intermediate.pem"),
        );
        scratch.ok("verify --cacert ca/root.pem --key theirs.bin text.pem");
    }
}

#[test]
#[ignore = "needs KEMTLS_OPENSSL"]
fn openssl_honours_our_constraints_and_a_revoked_intermediate() {
    let scratch = Scratch::new();
    scratch.ok("init --dir ca --permit example.org,10.0.0.0/8 --exclude secret.example.org");
    scratch.ok("issue --dir ca --out wild *.a.example.org");
    scratch.ok("issue --dir ca --out ip 10.1.2.3");
    let verify = format!("{STRICT} -untrusted ca/intermediate.pem");
    scratch.openssl(&format!(
        "{verify} -verify_hostname b.a.example.org wild.pem"
    ));
    scratch.openssl(&format!("{verify} -verify_ip 10.1.2.3 ip.pem"));

    scratch.write("rogue.cnf", "subjectAltName=DNS:example.com\n");
    scratch.openssl("x509 -new -subj /CN=x -force_pubkey ip.pub -CA ca/intermediate.pem -CAkey ca/intermediate.key -extfile rogue.cnf -out rogue.pem");
    scratch.openssl_refuses(
        &format!("{verify} rogue.pem"),
        "permitted subtree violation",
    );
    scratch.write(
        "rogue.pem",
        scratch.read("rogue.pem") + &scratch.read("ca/intermediate.pem"),
    );
    scratch.fails(
        "verify --cacert ca/root.pem rogue.pem",
        &["name constraints"],
    );

    scratch.ok("revoke --dir ca ca/intermediate.pem");
    scratch.ok("crl --dir ca --out ca.crl");
    scratch.openssl_refuses(
        &format!("{verify} -CRLfile ca.crl -crl_check_all ip.pem"),
        "certificate revoked",
    );
}

#[test]
#[ignore = "needs KEMTLS_OPENSSL"]
fn encrypted_keys_pass_both_ways() {
    let scratch = Scratch::new();
    scratch.write("ours", "correct horse\n");
    scratch.write("theirs", "battery staple\n");
    scratch.ok("init --dir ca --passphrase-file ours");
    assert_eq!(
        scratch.openssl("pkey -in ca/root.key -passin file:ours -pubout"),
        scratch.openssl("x509 -in ca/root.pem -noout -pubkey")
    );
    scratch.openssl(
        "pkey -in ca/intermediate.key -passin file:ours -aes256 -passout file:theirs -out new.key",
    );
    scratch.write("ca/intermediate.key", scratch.read("new.key"));
    scratch.ok("issue --dir ca --out server --passphrase-file theirs localhost");
}

#[test]
#[ignore = "needs KEMTLS_OPENSSL"]
fn requests_pass_both_ways_and_no_extension_is_copied() {
    let scratch = Scratch::with_ca();
    let greedy = "-addext basicConstraints=critical,CA:TRUE -addext keyUsage=keyCertSign -addext extendedKeyUsage=codeSigning";
    for (key, names, key_usage) in [
        (
            "ML-DSA-44",
            "/CN=x -addext subjectAltName=DNS:DB.example.org",
            &["digitalSignature"][..],
        ),
        (
            "rsa:2048",
            "/O=x/CN=db.example.org",
            &["digitalSignature", "keyEncipherment"],
        ),
    ] {
        scratch.openssl(&format!(
            "req -new -newkey {key} -noenc -keyout db.key -out db.csr {greedy} -subj {names}"
        ));
        scratch.ok("issue --dir ca --out db --force --request db.csr");
        scratch.ok("verify --cacert ca/root.pem --name db.example.org --key db.key db.pem");
        let leaf = scratch.inspect("db.pem");
        let usage = serde_json::json!([leaf["ca"], leaf["key_usage"], leaf["extended_key_usage"]]);
        assert_eq!(usage, serde_json::json!([false, key_usage, ["serverAuth"]]));
        assert_eq!(scratch.record("db.pem")["proof"], "signature");
    }
    scratch.ok("request --out ours --alg ML-DSA-65 db.example.org");
    assert_has(
        &scratch.openssl("req -in ours.req -verify -noout -text"),
        &["verify OK", "DNS:db.example.org"],
    );
    scratch.ok("request --out stated --signer-cert db.pem --signer-key db.key db.example.org");
    assert_has(
        &scratch.openssl("req -in stated.req -noout -text"),
        &["ML-KEM-768", "DNS:db.example.org"],
    );
}

#[test]
#[ignore = "needs KEMTLS_OPENSSL"]
fn we_verify_a_kem_chain_and_crls_that_openssl_made() {
    let scratch = Scratch::new();
    scratch.write("index", "");
    scratch.write("number", "01\n");
    scratch.write(
        "ca.cnf",
        "[ca]\ndefault_ca=main\n[main]\ndatabase=index\ncrlnumber=number\ndefault_crl_days=1\ndefault_md=default\n\
         [leaf]\nsubjectAltName=DNS:localhost\nkeyUsage=keyEncipherment\ncrlDistributionPoints=URI:http://example.org/1\n\
         [part1]\nissuingDistributionPoint=critical,fullname:URI:http://example.org/1\n\
         [part2]\nissuingDistributionPoint=critical,fullname:URI:http://example.org/2\n",
    );
    scratch.openssl(
        "req -x509 -newkey ML-DSA-65 -noenc -keyout root.key -out root.pem -subj /O=Them/CN=Root",
    );
    scratch.openssl("genpkey -algorithm ML-KEM-768 -out leaf.key -outpubkey leaf.pub");
    scratch.openssl("x509 -new -subj /CN=leaf -force_pubkey leaf.pub -CA root.pem -CAkey root.key -extfile ca.cnf -extensions leaf -out leaf.pem");
    let ca = "ca -config ca.cnf -cert root.pem -keyfile root.key";
    let verify =
        "verify --cacert root.pem --name localhost --profile server --key leaf.key leaf.pem --crl";
    for part in ["part1", "part2"] {
        scratch.openssl(&format!("{ca} -gencrl -crlexts {part} -out {part}.crl"));
    }
    scratch.ok(&format!("{verify} part1.crl"));
    scratch.fails(
        &format!("{verify} part2.crl"),
        &["unknown revocation status"],
    );
    scratch.openssl(&format!("{ca} -revoke leaf.pem"));
    scratch.openssl(&format!("{ca} -gencrl -out full.crl"));
    scratch.fails(&format!("{verify} full.crl --crl part1.crl"), &["revoked"]);
}

#[test]
#[ignore = "needs KEMTLS_OPENSSL"]
fn openssl_reads_a_proven_key_and_its_request() {
    for algorithm in ["ML-KEM-512", "ML-KEM-768", "ML-KEM-1024"] {
        let scratch = Scratch::new();
        scratch.ok(&format!(
            "request --prove --alg {algorithm} --out db db.example.org"
        ));
        assert_has(
            &scratch.openssl("pkey -in db.key -check -noout"),
            &["Key is valid"],
        );
        assert_has(
            &scratch.openssl("req -in db.req -noout -text"),
            &["DNS:db.example.org"],
        );
        scratch.openssl("req -in db.req -noout -pubkey -out db.pub");
        scratch.openssl("pkeyutl -encap -pubin -inkey db.pub -out ciphertext -secret sent");
        scratch.openssl("pkeyutl -decap -inkey db.key -in ciphertext -secret received");
        let [sent, received] =
            ["sent", "received"].map(|name| fs::read(scratch.path(name)).unwrap());
        assert_eq!((sent.len(), sent), (32, received));
    }
}
