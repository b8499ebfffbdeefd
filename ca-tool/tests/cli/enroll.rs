use super::*;

/// Takes `name` as far as its response.
fn respond(scratch: &Scratch, name: &str) {
    scratch.ok(&format!("request --out {name} {name}.example.org"));
    scratch.ok(&format!(
        "challenge --dir ca --out {name}.challenge {name}.req"
    ));
    scratch.ok(&format!(
        "respond --request {name}.req --key {name}.key --out {name}.response {name}.challenge"
    ));
}

#[test]
fn a_response_works_once_and_only_for_its_request() {
    let scratch = Scratch::with_ca();
    respond(&scratch, "a");
    respond(&scratch, "b");
    scratch.fails(
        "issue --dir ca --out a --request a.req",
        &["a.req", "--response", "--seal"],
    );
    scratch.fails(
        "respond --request a.req --key b.key --out x a.challenge",
        &["b.key", "does not belong"],
    );
    scratch.fails(
        "issue --dir ca --out a --request a.req --response b.response",
        &["different request"],
    );

    scratch.ok("request --out renamed --key a.key bank.example.org");
    scratch.fails(
        "issue --dir ca --out x --request renamed.req --response a.response",
        &["different request"],
    );
    scratch.ok("challenge --dir ca --out relayed renamed.req");
    scratch.ok("respond --request a.req --key a.key --out tricked relayed");
    scratch.fails(
        "issue --dir ca --out x --request renamed.req --response tricked",
        &["another request"],
    );

    // None of these failures has used the challenge up.
    scratch.fails(
        "issue --dir ca --out server --request a.req --response a.response",
        &["--force"],
    );
    scratch.ok("issue --dir ca --out a --request a.req --response a.response");
    scratch.ok("verify --cacert ca/root.pem --name a.example.org --key a.key a.pem");
    assert_eq!(scratch.record("a.pem")["proof"], "challenge");
    scratch.fails(
        "issue --dir ca --out x --request a.req --response a.response",
        &["was used"],
    );
}

#[test]
fn of_many_replays_at_once_one_succeeds() {
    let scratch = Scratch::with_ca();
    respond(&scratch, "a");
    let start = |n| {
        let line = format!("issue --dir ca --out a{n} --request a.req --response a.response");
        scratch
            .command(BINARY, &line)
            .stderr(Stdio::null())
            .spawn()
            .unwrap()
    };
    let children: Vec<_> = (0..8).map(start).collect();
    assert_eq!(
        children
            .into_iter()
            .filter_map(|mut child| child.wait().unwrap().success().then_some(()))
            .count(),
        1
    );
}

#[test]
fn a_sealed_certificate_is_never_written_in_the_clear() {
    let scratch = Scratch::with_ca();
    scratch.ok("request --out db --alg x-wing db.example.org");
    scratch.ok("issue --dir ca --out db --request db.req --seal");
    assert!(!scratch.path("db.pem").exists());
    scratch.fails(
        "open --key server.key --out db db.sealed",
        &["server.key", "db.sealed", "does not belong"],
    );
    scratch.fails(
        "open --key db.key --out db --cacert server.pub db.sealed",
        &["server.pub"],
    );
    scratch.ok("open --key db.key --out db --cacert ca/root.pem db.sealed");
    assert_eq!(scratch.record("db.pem")["proof"], "unconfirmed");

    scratch.ok("renew --dir ca --out again db.pem");
    assert!(scratch.path("again.sealed").exists() && !scratch.path("again.pem").exists());
}

#[test]
fn a_statement_fails_for_a_new_name_or_a_foreign_or_revoked_signer() {
    let scratch = Scratch::with_ca();
    scratch.ok("init --dir other --alg ed25519");
    let issue = "issue --dir ca --force --out db --request db.req";
    let request = |signer: &str, names: &str| {
        scratch.ok(&format!(
            "request --force --out db --signer-cert {signer}.pem --signer-key {signer}.key {names}"
        ));
    };
    for (dir, signer) in [("ca", "first"), ("ca", "second"), ("other", "foreign")] {
        scratch.ok(&format!(
            "issue --dir {dir} --out {signer} --alg ml-dsa-44 db.example.org"
        ));
    }
    request("foreign", "db.example.org");
    scratch.fails(issue, &["not from this CA"]);
    request("first", "db.example.org new.example.org");
    scratch.fails(issue, &["does not hold the name new.example.org"]);
    request("first", "db.example.org");
    scratch.fails(&format!("{issue} new.example.org"), &["give no NAME"]);
    scratch.ok(issue);
    assert_eq!(scratch.record("db.pem")["proof"], "statement");

    scratch.ok("revoke --dir ca first.pem");
    scratch.fails(issue, &["signer", "revoked"]);
    request("second", "db.example.org");
    scratch.ok("revoke --dir ca ca/intermediate.pem");
    scratch.ok("intermediate --dir ca");
    scratch.fails(issue, &["intermediate", "revoked"]);
    scratch.fails(
        "request --out x --signer-cert server.pem --signer-key server.key localhost",
        &["signing key"],
    );
}

#[test]
fn inspect_knows_every_file() {
    let scratch = Scratch::with_ca();
    respond(&scratch, "a");
    scratch.ok("issue --dir ca --out a --request a.req --seal");
    scratch.ok("revoke --dir ca server.pem");
    let serial = scratch.record("server.pem")["serial"]
        .as_str()
        .unwrap()
        .to_owned();
    let id = scratch.inspect("a.challenge")["id"]
        .as_str()
        .unwrap()
        .to_owned();
    for (file, kind) in [
        ("a.req", "request"),
        ("a.challenge", "challenge"),
        ("a.response", "response"),
        ("a.sealed", "sealed-certificate"),
        ("ca/root.crl", "crl"),
        ("ca/ca.json", "ca-state"),
        (&format!("ca/issued/{serial}.json"), "issuance"),
        (&format!("ca/revoked/{serial}.json"), "revocation"),
        (&format!("ca/challenges/{id}.pem"), "pending-challenge"),
    ] {
        assert_eq!(scratch.inspect(file)["type"], kind);
        assert_has(&scratch.ok(&format!("inspect {file}")), &[kind]);
    }
    scratch.write("other.json", "{}");
    scratch.fails("inspect other.json", &["other.json", "no record of a CA"]);
    scratch.write("state.json", r#"{"version": 1, "ready": true}"#);
    scratch.fails("inspect state.json", &["state.json", "`name`"]);
}

#[test]
fn a_proven_request_is_issued_in_one_step_and_only_for_its_names() {
    let scratch = Scratch::with_ca();
    assert_has(
        &scratch.ok("request --prove --out db db.example.org"),
        &["experimental"],
    );
    assert_eq!(scratch.mode("db.key"), 0o600);
    assert_eq!(scratch.inspect("db.req")["proof"], "generation");

    let mut forged = kem_certs::Document::parse_all(scratch.read("db.req").as_bytes()).unwrap()[0]
        .der()
        .to_vec();
    let name = forged
        .windows(16)
        .position(|each| each == b"\x82\x0edb.example.org");
    forged[name.unwrap() + 2] = b'x';
    scratch.write("forged.req", forged);
    assert_eq!(scratch.inspect("forged.req")["proof"], "bad-generation");
    scratch.fails(
        "issue --dir ca --out db --request forged.req",
        &["forged.req", "not proven"],
    );
    scratch.fails(
        "issue --dir ca --out db --request db.req other",
        &["give no NAME"],
    );
    assert_eq!(scratch.json("list --dir ca").len(), 1);

    scratch.ok("issue --dir ca --out db --request db.req");
    scratch.ok("renew --dir ca --force db.pem");
    scratch.ok("verify --cacert ca/root.pem --name db.example.org --key db.key db.pem");
    assert_eq!(scratch.record("db.pem")["proof"], "generation");

    scratch.fails("request --prove --out x --alg X-Wing db", &["only ML-KEM"]);
    scratch.fails("request --prove --out x --alg Ed25519 db", &["--prove"]);
    scratch.expect(BINARY, "request --prove --out x --key db.key db", 2);
    assert!(!scratch.path("x.key").exists());
}
