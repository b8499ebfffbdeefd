//! A root with a directory of its own, and cross-signing.

use super::*;

impl Scratch {
    /// Carries a request to the root in `vault`, and returns the command that imports the answer.
    fn signed_intermediate(&self, name: &str) -> String {
        self.ok(&format!("request --out {name} --alg ed25519 ca.example"));
        self.ok(&format!("sign-ca --dir vault --out {name}.pem {name}.req"));
        format!("import --dir ca --key {name}.key {name}.pem")
    }
}

#[test]
fn an_intermediate_is_made_renewed_and_revoked_without_the_root_key_ever_being_there() {
    let scratch = Scratch::new();
    scratch.ok("init --dir vault --alg ed25519 --no-intermediate --permit example");
    let import = scratch.signed_intermediate("first");
    scratch.ok(&import);
    scratch.fails(&import, &["has that key already"]);
    assert!(!scratch.path("ca/root.key").exists());
    assert_eq!(scratch.mode("ca/intermediate.key"), 0o600);
    assert_eq!(
        scratch.inspect("ca/intermediate.pem")["permitted"][0],
        "example"
    );
    let record = scratch.json("list --dir vault").remove(0);
    assert_eq!([&record["profile"], &record["proof"]], ["ca", "signature"]);

    let (crl, verify) = (
        "crl --dir ca --out ca.crl",
        "verify --cacert vault/root.pem --crl ca.crl db.pem",
    );
    scratch.ok("issue --dir ca --out db db.example");
    scratch.ok(crl);
    scratch.ok(verify);
    scratch.fails(
        &format!("{crl} --renew-root --root-key vault/root.key"),
        &["directory of its own"],
    );
    scratch.fails("renew --dir vault --out x first.pem", &["is a CA"]);

    scratch.ok("crl --dir vault --out before.crl");
    scratch.ok("import --dir ca before.crl");
    scratch.ok("revoke --dir vault first.pem");
    assert_has(
        &scratch.ok("import --dir ca vault/root.crl"),
        &["has revoked the intermediate"],
    );
    scratch.fails("import --dir ca before.crl", &["never goes back"]);
    scratch.fails("issue --dir ca --out x x.example", &["revoked"]);
    scratch.ok(crl);
    scratch.fails(verify, &["revoked"]);

    scratch.ok(&scratch.signed_intermediate("second"));
    scratch.ok("renew --dir ca --force db.pem");
    scratch.ok(crl);
    scratch.ok(verify);
    assert_eq!(scratch.record("db.pem")["issuer"], "intermediate-2");
}

#[test]
fn a_root_signs_no_unproven_or_leaked_key_and_nothing_foreign_is_imported() {
    let scratch = Scratch::with_ca();
    scratch.ok("init --dir vault --alg ed25519 --no-intermediate");
    let import = scratch.signed_intermediate("first");
    scratch.fails(&import, &["another root"]);
    scratch.fails(
        "import --dir x --key server.key first.pem",
        &["no intermediate for"],
    );
    scratch.fails("import --dir ca first.pem", &["--key"]);
    scratch.fails("import --dir ca vault/root.crl", &["no CRL of"]);
    scratch.fails("import --dir ca server.key", &["private key"]);
    assert!(!scratch.path("x").exists());

    let damaged = |file: &str| {
        let documents = kem_certs::Document::parse_all(scratch.read(file).as_bytes()).unwrap();
        let mut der = documents[0].der().to_vec();
        *der.last_mut().unwrap() ^= 1;
        scratch.write("damaged", der);
    };
    damaged("ca/root.crl");
    scratch.fails("import --dir ca damaged", &["signature"]);
    damaged("first.req");
    scratch.fails("sign-ca --dir vault --out x damaged", &["not proven"]);
    damaged("ca/root.pem");
    scratch.fails("cross-sign --dir vault --out x damaged", &["signature"]);
    scratch.ok("request --out kem db");
    scratch.fails("sign-ca --dir vault --out x kem.req", &["cannot sign"]);
    scratch.fails(
        "cross-sign --dir vault --out x ca/intermediate.pem",
        &["one root"],
    );
    scratch.fails(
        "cross-sign --dir vault --out x vault/root.pem",
        &["own root"],
    );
    scratch.ok("revoke --dir vault --reason ca-compromise first.pem");
    scratch.fails("sign-ca --dir vault --out x first.req", &["compromised"]);
    assert_eq!(scratch.json("list --dir vault").len(), 1);
}

#[test]
fn a_cross_signed_ca_is_valid_under_both_roots_until_the_old_one_revokes_it() {
    let scratch = Scratch::with_ca();
    scratch.ok("init --dir new --alg ML-DSA-44");
    scratch.ok("cross-sign --dir ca --out cross.pem new/root.pem");
    for _ in 0..2 {
        scratch.ok("import --dir new cross.pem");
    }
    scratch.ok("issue --dir new --out db db");
    assert_eq!(scratch.json("inspect db.pem").len(), 3);
    scratch.ok("crl --dir new --out new.crl");
    scratch.ok("crl --dir ca --out ca.crl");
    let by_old = "verify --cacert ca/root.pem --crl ca.crl --crl new.crl db.pem";
    let by_new = "verify --cacert new/root.pem --crl new.crl db.pem";
    scratch.ok(by_old);

    scratch.ok("revoke --dir ca cross.pem");
    scratch.ok("crl --dir ca --out ca.crl");
    scratch.fails(by_old, &["revoked"]);
    scratch.ok(by_new);
}

#[test]
#[ignore = "needs KEMTLS_OPENSSL"]
fn openssl_follows_a_cross_certificate_and_an_imported_intermediate() {
    let scratch = Scratch::new();
    let openssl = |line: &str| scratch.expect(&std::env::var("KEMTLS_OPENSSL").unwrap(), line, 0);
    scratch.ok("init --dir old --alg ECDSA-P256");
    scratch.ok("init --dir vault --no-intermediate");
    openssl("req -new -newkey ML-DSA-44 -noenc -keyout ca.key -subj /O=Example -out ca.req");
    scratch.ok("sign-ca --dir vault --out ca.pem ca.req");
    scratch.ok("cross-sign --dir old --out cross.pem vault/root.pem");
    scratch.ok("import --dir ca --key ca.key ca.pem");
    scratch.ok("import --dir ca cross.pem");
    scratch.ok("issue --dir ca --out db --profile both db");
    for (root, purpose) in [("old", "sslserver"), ("vault", "any")] {
        openssl(&format!(
            "verify -x509_strict -purpose {purpose} -CAfile {root}/root.pem -untrusted db.pem db.pem"
        ));
    }
}
