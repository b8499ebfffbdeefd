use serde_json::json;

use super::*;

#[test]
fn two_commands_make_a_chain_that_verifies() {
    let scratch = Scratch::new();
    scratch.ok("init --dir deep/ca");
    scratch.ok("issue --dir deep/ca --out a.example localhost *.example.org Bücher.example ::1");
    for name in [
        "localhost",
        "a.example.org",
        "*.example.org",
        "bücher.example",
        "::1",
    ] {
        scratch.ok(&format!("verify --cacert deep/ca/root.pem --profile server --key a.example.key --name {name} a.example.pem"));
    }
    let chain = scratch.json("inspect a.example.pem");
    assert_eq!(
        chain
            .iter()
            .map(|cert| &cert["algorithm"])
            .collect::<Vec<_>>(),
        ["ML-KEM-768", "ML-DSA-65"]
    );
    assert_eq!(
        chain[0]["names"],
        json!(["localhost", "*.example.org", "xn--bcher-kva.example", "::1"])
    );
    assert_eq!(
        chain[0]["key_fingerprint"],
        scratch.inspect("a.example.pub")["key_fingerprint"]
    );
    let bytes = |part: &str| chain[0]["bytes"][part].as_u64().unwrap();
    assert_eq!((bytes("public_key"), bytes("signature")), (1184, 3309));
    assert_eq!(
        ["public_key", "signature", "names", "extensions", "other"]
            .map(bytes)
            .iter()
            .sum::<u64>(),
        bytes("total")
    );
}

#[test]
fn verify_says_which_certificate_failed_which_check() {
    let scratch = Scratch::with_ca();
    scratch.ok("init --dir other --alg ed25519 --no-intermediate");
    scratch.ok("issue --dir other --out alice --profile client alice@example.org");
    let verify = "verify --cacert ca/root.pem";
    scratch.fails(
        &format!("{verify} alice.pem"),
        &["alice.pem", "alice@example.org", "unknown issuer"],
    );
    scratch.fails(
        &format!("{verify} --name example.org server.pem"),
        &["server.pem", "name example.org"],
    );
    scratch.fails(
        &format!("{verify} --name a@example.org server.pem"),
        &["name a@example.org"],
    );
    scratch.fails(
        &format!("{verify} --profile client server.pem"),
        &["CN=localhost", "purpose"],
    );
    scratch.fails(
        &format!("{verify} --at {} server.pem", u64::MAX),
        &["CN=localhost", "expired"],
    );
    scratch.fails(
        &format!("{verify} --key alice.key server.pem"),
        &["alice.key", "server.pem"],
    );
    scratch.fails(
        &format!("{verify} --key server.pem server.key"),
        &["swapped"],
    );
    scratch.ok(&format!(
        "{verify} --cacert other/root.pem --name alice@example.org alice.pem"
    ));
    scratch.ok(&format!("{verify} --key ca/root.key ca/root.pem"));
    scratch.ok(&format!("{verify} ca/intermediate.pem"));
}

#[test]
fn wrong_usage_exits_with_2() {
    let scratch = Scratch::with_ca();
    for (line, word) in [
        ("issue --dir ca --out x", "<NAME>"),
        ("issue --dir ca --out x --alg kyber a", "ML-KEM-768"),
        (
            "issue --dir ca --out x --alg x25519 --pubkey server.pub a",
            "cannot be used with",
        ),
        ("issue --dir ca --out x --seal a", "--request"),
        ("issue --dir ca --out x --days 0 a", "--days"),
        ("issue --dir ca --out x localhost:443", "port"),
        ("issue --dir ca --out ca/ a", "not a directory"),
        ("init --dir x --alg ML-KEM-768", "ML-DSA-65"),
        ("init --dir x --passphrase secret", "--passphrase-file"),
    ] {
        assert_has(&scratch.expect(BINARY, line, 2), &[word]);
    }
    scratch.fails("list --dir nowhere", &["nowhere", "ca-tool init"]);
}

#[test]
fn a_bare_public_key_is_certified_as_unproven() {
    let scratch = Scratch::with_ca();
    scratch.ok("keygen --out bare");
    assert_has(
        &scratch.ok("issue --dir ca --out bare --pubkey bare.pub db"),
        &["not proven"],
    );
    scratch.ok("verify --cacert ca/root.pem --key bare.key bare.pem");
    assert_eq!(scratch.record("bare.pem")["proof"], "none");
    assert_eq!(scratch.record("server.pem")["proof"], "generated");
}

#[test]
fn what_would_not_verify_is_neither_written_nor_recorded() {
    let scratch = Scratch::new();
    scratch.ok("init --dir ca --alg ed25519 --permit example.org");
    scratch.fails(
        "issue --dir ca --out x a@example.org",
        &["DNS name or IP address"],
    );
    for name in [
        "example.com",
        "10.0.0.1",
        "a@example.org",
        "https://example.org/",
    ] {
        scratch.fails(
            &format!("issue --dir ca --out x --profile client {name}"),
            &[name, "name constraints"],
        );
    }
    scratch.fails(
        "issue --dir ca --out missing/x example.org",
        &["missing/x.key"],
    );

    scratch.ok("init --dir other --alg ed25519");
    for file in ["intermediate.pem", "intermediate.key"] {
        scratch.write(
            &format!("ca/{file}"),
            scratch.read(&format!("other/{file}")),
        );
    }
    scratch.fails("issue --dir ca --out x example.org", &["unknown issuer"]);
    assert!(scratch.json("list --dir ca").is_empty() && !scratch.path("x.key").exists());
}

#[test]
fn nothing_is_overwritten_without_force_and_a_ca_never() {
    let scratch = Scratch::with_ca();
    let before = ["server.key", "server.pem", "ca/root.key"].map(|name| scratch.read(name));
    scratch.fails(
        "issue --dir ca --out server localhost",
        &["server.key", "--force"],
    );
    scratch.fails("renew --dir ca server.pem", &["server.pem", "--force"]);
    scratch.fails("keygen --out server", &["--force"]);
    scratch.fails("crl --dir ca --out server.pem", &["--force"]);
    scratch.fails("crl --dir ca --out server.key --force", &["private key"]);
    scratch.fails("init --dir ca", &["already holds a CA"]);
    scratch.fails(
        "issue --dir ca --out ca/root --force localhost",
        &["own files"],
    );
    assert_eq!(
        before,
        ["server.key", "server.pem", "ca/root.key"].map(|name| scratch.read(name))
    );
    assert_eq!(scratch.json("list --dir ca").len(), 1);

    scratch.write("root.key", "someone else's");
    scratch.fails("init --dir .", &["root.key"]);
    scratch.write(
        "both.pem",
        scratch.read("server.pem") + &scratch.read("server.key"),
    );
    scratch.fails(
        "renew --dir ca --force both.pem",
        &["both.pem", "private key"],
    );
}

#[test]
fn files_get_their_modes_and_renewal_keeps_the_operator_s() {
    let scratch = Scratch::with_ca();
    for umask in ["000", "077"] {
        assert!(
            scratch
                .shell(&format!(
                    "umask {umask}; ca-tool issue --dir ca --out u{umask} db"
                ))
                .status
                .success()
        );
        assert_eq!(
            ["key", "pem", "pub"].map(|kind| scratch.mode(&format!("u{umask}.{kind}"))),
            [0o600, 0o644, 0o644]
        );
    }
    assert_eq!(
        ["ca/root.key", "ca/intermediate.key"].map(|name| scratch.mode(name)),
        [0o600; 2]
    );

    assert!(
        scratch
            .shell("chmod 640 server.key server.pem; mv server.pem real; ln -s real server.pem")
            .status
            .success()
    );
    let old_key = scratch.read("server.key");
    scratch.ok("renew --dir ca --new-key --force server.pem");
    assert_ne!(scratch.read("server.key"), old_key);
    assert_eq!(
        ["server.key", "real"].map(|name| scratch.mode(name)),
        [0o640; 2]
    );
    scratch.ok("verify --cacert ca/root.pem --key server.key real");
}

#[test]
fn renewal_keeps_key_names_profile_and_lifetime() {
    let scratch = Scratch::with_ca();
    scratch.ok("issue --dir ca --out old --profile client --days 7 a@example.org urn:dev:a");
    let old = scratch.record("old.pem");
    scratch.ok(&format!(
        "renew --dir ca --out new {}",
        old["serial"].as_str().unwrap()
    ));
    scratch.ok("verify --cacert ca/root.pem --profile client --key old.key new.pem");
    let new = scratch.record("new.pem");
    assert!(new["serial"] != old["serial"] && new["names"] == old["names"]);
    assert!(
        new["not_after_unix"].as_u64().unwrap() - old["not_after_unix"].as_u64().unwrap()
            < 24 * 3600
    );

    assert_has(
        &scratch.ok("renew --dir ca --days 9000 --force new.pem"),
        &["issuer expires"],
    );
    assert_eq!(
        scratch.inspect("new.pem")["not_after"],
        scratch.inspect("ca/intermediate.pem")["not_after"]
    );
    scratch.ok("revoke --dir ca old.pem");
    scratch.fails("renew --dir ca --force old.pem", &["revoked"]);
}

#[test]
fn encrypted_ca_keys_need_their_passphrases() {
    let scratch = Scratch::new();
    scratch.write("daily", "correct horse\n");
    scratch.write("windows", "\u{feff}correct horse\r\n");
    scratch.write("rare", "battery staple");
    scratch.write("empty", "\n");
    scratch.fails("init --dir ca --encrypt", &["--passphrase-file"]);
    scratch.fails("init --dir ca --passphrase-file empty", &["empty"]);
    scratch.ok("init --dir ca --alg ed25519 --passphrase-file daily --root-passphrase-file rare");

    scratch.fails(
        "issue --dir ca --out x db",
        &["intermediate.key", "--passphrase-file"],
    );
    scratch.fails(
        "issue --dir ca --out x --passphrase-file rare db",
        &["intermediate.key", "passphrase is wrong"],
    );
    scratch.write("spaced", "correct horse \n");
    scratch.fails(
        "issue --dir ca --out x --passphrase-file spaced db",
        &["ends with a space"],
    );
    scratch.ok("issue --dir ca --out x --passphrase-file windows db");
    scratch.fails(
        "intermediate --dir ca --root-passphrase-file rare",
        &["new key needs a passphrase"],
    );
    scratch.ok("verify --cacert ca/root.pem --key ca/root.key --passphrase-file rare ca/root.pem");
    assert_eq!(
        scratch.inspect("ca/root.key"),
        json!({"type": "encrypted-private-key"})
    );
}

#[test]
fn inspect_prints_only_public_facts_of_a_private_key() {
    let scratch = Scratch::with_ca();
    let fingerprint = scratch.inspect("server.pub")["key_fingerprint"].take();
    let expected =
        json!({"type": "private-key", "algorithm": "ML-KEM-768", "key_fingerprint": fingerprint});
    assert_eq!(scratch.inspect("server.key"), expected);
    assert_eq!(scratch.ok("inspect server.key").lines().count(), 3);
}

#[test]
fn a_certificate_for_both_sides_and_a_short_time_renews_as_such() {
    let scratch = Scratch::with_ca();
    // Without the five minutes for clocks that are behind.
    let lifetime = |file: &str| {
        let leaf = &kem_certs::files::chain(scratch.path(file)).unwrap()[0];
        let info = kem_certs::CertificateInfo::of(leaf).unwrap();
        info.not_after.as_secs() - info.not_before.as_secs() - 300
    };
    scratch.ok("issue --dir ca --out node --profile both --valid-for 90m node");
    scratch.ok("renew --dir ca --out again node.pem");
    scratch.ok("renew --dir ca --out longer --valid-for 2d node.pem");
    for (file, seconds) in [("node", 5400), ("again", 5400), ("longer", 172_800)] {
        let file = format!("{file}.pem");
        assert_eq!(lifetime(&file), seconds);
        assert_eq!(scratch.record(&file)["profile"], "both");
        for profile in ["server", "client"] {
            scratch.ok(&format!(
                "verify --cacert ca/root.pem --profile {profile} {file}"
            ));
        }
    }
    scratch.ok("crl --dir ca --out ca.crl --valid-for 45s");
    let crl = kem_certs::CrlInfo::of(&kem_certs::files::crls(scratch.path("ca.crl")).unwrap()[0]);
    let (start, end) = crl
        .map(|crl| (crl.this_update, crl.next_update.unwrap()))
        .unwrap();
    assert_eq!(end.as_secs() - start.as_secs(), 345);

    scratch.fails(
        "issue --dir ca --out x --profile both a@example.org",
        &["DNS name"],
    );
    for flags in ["90", "0s", "1500ms", "101y", "1h --days 1"] {
        let line = format!("issue --dir ca --out x a --valid-for {flags}");
        assert_has(&scratch.expect(BINARY, &line, 2), &["--valid-for"]);
    }
}
