use super::*;

const VERIFY: &str = "verify --cacert ca/root.pem --crl ca.crl";

#[test]
fn a_leaf_is_revoked_while_the_root_key_is_offline() {
    let scratch = Scratch::with_ca();
    fs::remove_file(scratch.path("ca/root.key")).unwrap();
    scratch.ok("issue --dir ca --out kept db");
    scratch.ok("crl --dir ca --out ca.crl");
    scratch.ok(&format!("{VERIFY} server.pem"));
    let old = scratch.read("ca.crl");

    let serial = scratch.record("server.pem")["serial"]
        .as_str()
        .unwrap()
        .to_uppercase();
    scratch.ok(&format!("revoke --dir ca --reason keyCompromise {serial}"));
    assert_has(&scratch.ok("revoke --dir ca server.pem"), &["already"]);
    scratch.ok("crl --dir ca --out ca.crl");
    scratch.write("ca.crl", old + &scratch.read("ca.crl"));
    scratch.fails(
        &format!("{VERIFY} server.pem"),
        &["revoked", "key-compromise"],
    );
    scratch.ok(&format!("{VERIFY} kept.pem"));
    assert_eq!(
        ["server.pem", "kept.pem"].map(|file| scratch.record(file)["revoked"].take()),
        [true, false]
    );

    let later = scratch.record("kept.pem")["not_after_unix"]
        .as_u64()
        .unwrap()
        - 3600;
    scratch.fails(
        &format!("{VERIFY} --at {later} kept.pem"),
        &["CRL", "expired"],
    );
}

#[test]
fn an_intermediate_is_revoked_and_replaced_with_the_root_key() {
    let scratch = Scratch::with_ca();
    fs::rename(scratch.path("ca/root.key"), scratch.path("safe.key")).unwrap();
    scratch.fails("revoke --dir ca ca/intermediate.pem", &["--root-key"]);
    scratch.fails(
        "revoke --dir ca --root-key server.key ca/intermediate.pem",
        &["does not belong"],
    );
    assert_eq!(scratch.record("server.pem")["status"], "valid");

    let stale = scratch.read("ca/root.crl");
    scratch.ok("revoke --dir ca --root-key safe.key ca/intermediate.pem");
    scratch.ok("crl --dir ca --out ca.crl");
    scratch.fails(&format!("{VERIFY} server.pem"), &["KEMTLS CA", "revoked"]);
    scratch.fails("issue --dir ca --out x db", &["ca-tool intermediate"]);
    assert_eq!(scratch.record("server.pem")["status"], "issuer-revoked");

    // What a kill between the record and the root's CRL leaves behind.
    scratch.write("ca/root.crl", stale);
    scratch.fails(
        "crl --dir ca --out ca.crl",
        &["lacks a revocation", "--root-key"],
    );

    scratch.ok("intermediate --dir ca --root-key safe.key");
    fs::remove_file(scratch.path("ca/intermediate.key")).unwrap();
    scratch.ok("renew --dir ca --out renewed server.pem");
    scratch.ok("crl --dir ca --out ca.crl --root-key safe.key");
    scratch.ok(&format!("{VERIFY} renewed.pem"));
    scratch.fails(&format!("{VERIFY} server.pem"), &["revoked"]);
}

#[test]
fn a_retired_intermediate_still_has_a_crl_and_passes_on_its_constraints() {
    let scratch = Scratch::with_ca();
    scratch.ok("intermediate --dir ca --alg ecdsa-p256 --permit example.org");
    scratch.ok("issue --dir ca --out second example.org");
    scratch.ok("intermediate --dir ca");
    scratch.fails("issue --dir ca --out x example.com", &["name constraints"]);
    scratch.ok("revoke --dir ca second.pem");
    scratch.ok("crl --dir ca --out ca.crl");
    assert_eq!(scratch.json("inspect ca.crl").len(), 4);
    scratch.ok(&format!("{VERIFY} server.pem"));
    scratch.fails(&format!("{VERIFY} second.pem"), &["revoked"]);
}

#[test]
fn a_new_intermediate_is_named_like_the_one_before() {
    let scratch = Scratch::new();
    scratch.ok("init --dir ca --alg ed25519 --name Example");
    assert_has(&scratch.ok("intermediate --dir ca"), &["CN=Example CA"]);
    scratch.ok("intermediate --dir ca --name Other");
    assert_has(&scratch.ok("intermediate --dir ca"), &["CN=Other CA"]);
}

#[test]
fn the_root_s_crl_is_renewed_on_request_after_a_warning() {
    let scratch = Scratch::new();
    scratch.ok("init --dir ca --alg ed25519 --root-crl-days 5");
    assert_has(
        &scratch.ok("crl --dir ca --out ca.crl"),
        &["warning", "--renew-root"],
    );
    let number = || scratch.inspect("ca/root.crl")["number"].as_u64().unwrap();
    let before = number();
    scratch.ok("crl --dir ca --out ca.crl --renew-root");
    assert!(number() > before);
    assert!(!scratch.ok("crl --dir ca --out -").contains("warning"));
}

#[test]
fn only_this_ca_s_certificates_can_be_revoked() {
    let (scratch, other) = (Scratch::with_ca(), Scratch::with_ca());
    scratch.write("foreign.pem", other.read("server.pem"));
    scratch.fails(
        "revoke --dir ca foreign.pem",
        &["foreign.pem", "no certificate of the CA"],
    );
    scratch.fails(
        "revoke --dir ca 1234",
        &["1234", "no certificate of the CA"],
    );
    scratch.fails("revoke --dir ca ca/root.pem", &["root cannot be revoked"]);
}

#[test]
fn other_certificates_for_the_same_key_are_pointed_out_or_revoked() {
    let scratch = Scratch::with_ca();
    scratch.ok("renew --dir ca --out renewed server.pem");
    scratch.ok("renew --dir ca --out rekeyed --new-key server.pem");
    let revoked =
        || ["server.pem", "rekeyed.pem"].map(|file| scratch.record(file)["revoked"].take());
    assert_eq!(
        scratch
            .ok("revoke --dir ca renewed.pem")
            .matches("--same-key")
            .count(),
        1
    );
    assert_eq!(revoked(), [false, false]);
    scratch.ok("revoke --dir ca --same-key renewed.pem");
    assert_eq!(revoked(), [true, false]);
}
