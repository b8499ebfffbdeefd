use std::time::Duration;

use kem_certs::pki_types::UnixTime;
use kem_certs::{Document, DocumentKind, LeafParams, Purpose};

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

#[test]
fn an_entry_leaves_after_one_crl_from_beyond_its_certificate_s_expiry() {
    let scratch = Scratch::with_ca();
    scratch.ok("issue --dir ca --out old db");
    scratch.ok("revoke --dir ca server.pem");
    scratch.ok("revoke --dir ca old.pem");
    let record = format!("ca/revoked/{}.json", scratch.serial("old.pem"));
    scratch.edit(&record, |record| {
        drop(record.insert("not_after_unix".into(), 9.into()))
    });
    // The first release left the expiry to the certificate's own record.
    let ca = kem_certs::Authority::from_parts(
        kem_certs::files::certificates(scratch.path("ca/intermediate.pem")).unwrap(),
        kem_certs::files::private_key(scratch.path("ca/intermediate.key")).unwrap(),
    );
    let (ca, long_ago) = (ca.unwrap(), UnixTime::since_unix_epoch(Duration::ZERO));
    let params = LeafParams::new(Purpose::Server, ["db".parse().unwrap()]);
    let expired = ca.issue(ca.key().public_key(), &params.validity(long_ago, long_ago));
    let pem = Document::new(DocumentKind::Certificate, expired.unwrap().to_vec()).to_pem();
    scratch.write(
        "ca/issued/01.json",
        scratch.read(&record.replace("revoked", "issued")),
    );
    scratch.edit("ca/issued/01.json", |record| {
        record["certificate"] = pem.into()
    });
    scratch.plant_revocation("01", "intermediate", "superseded");

    let listed = [(); 3].map(|()| {
        scratch.ok("crl --dir ca --out ca.crl");
        scratch.inspect("ca.crl")["revoked"]
            .as_array()
            .unwrap()
            .len()
    });
    assert_eq!(listed, [3, 1, 1]);
    scratch.fails(&format!("{VERIFY} server.pem"), &["revoked"]);
}

#[test]
#[ignore = "writes 260,000 files"]
fn release_only_a_crl_that_is_too_large_to_read_replaces_none() {
    let scratch = Scratch::with_ca();
    scratch.ok("crl --dir ca --out ca.crl");
    for serial in 0..260_000 {
        scratch.plant_revocation(&format!("4{serial:031x}"), "intermediate", "superseded");
    }
    scratch.fails("crl --dir ca --out ca.crl", &["16 MiB", "new intermediate"]);
    scratch.ok(&format!("{VERIFY} server.pem"));

    scratch.ok("intermediate --dir ca");
    scratch.ok("renew --dir ca --force server.pem");
    scratch.ok("revoke --dir ca ca/intermediate.pem");
    scratch.ok("crl --dir ca --out ca.crl");
    scratch.ok(&format!("{VERIFY} server.pem"));
}

#[test]
fn a_crl_ends_with_its_ca_and_its_number_never_goes_back() {
    let scratch = Scratch::new();
    scratch.ok("init --dir ca --alg ed25519 --intermediate-days 2");
    let backup = scratch.read("ca/ca.json");
    scratch.ok("crl --dir ca --out ca.crl");
    scratch.ok("crl --dir ca --out ca.crl --days 3");
    let before = scratch.inspect("ca.crl");
    let end = scratch.json("list --dir ca --all")[1]["not_after_unix"].as_u64();
    let end = UnixTime::since_unix_epoch(Duration::from_secs(end.unwrap() + 1));
    assert_eq!(before["next_update"], kem_certs::format_time(end));

    scratch.write("ca/ca.json", backup);
    assert_has(
        &scratch.ok("crl --dir ca --out ca.crl"),
        &["warning", "backup"],
    );
    assert!(scratch.inspect("ca.crl")["number"].as_u64() > before["number"].as_u64());
}

#[test]
fn a_name_revokes_all_that_have_it_and_no_others() {
    let scratch = Scratch::with_ca();
    // "db" could be a serial number, and "ca" is a directory too.
    for (out, names) in [
        ("one", "db"),
        ("two", "web db"),
        ("three", "db.example"),
        ("four", "ca"),
    ] {
        scratch.ok(&format!("issue --dir ca --out {out} {names}"));
    }
    scratch.ok("token --dir ca db other");
    assert_has(
        &scratch.ok("revoke --dir ca DB"),
        &["unused tokens for db: 1"],
    );
    let status = |out| scratch.record(&format!("{out}.pem"))["status"].take();
    assert_eq!(
        ["one", "two", "three", "four"].map(status),
        ["revoked", "revoked", "valid", "valid"]
    );
    scratch.ok("revoke --dir ca ca");
    assert_eq!(status("four"), "revoked");
    scratch.fails("revoke --dir ca missing.pem", &["missing.pem is no file"]);
}
