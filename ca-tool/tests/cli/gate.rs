//! What the CA refuses to certify, by whichever command it is asked.

use super::*;

impl Scratch {
    fn signer(&self, name: &str, profile: &str) {
        self.ok(&format!(
            "issue --dir ca --out {name} --alg ed25519 --profile {profile} db"
        ));
    }

    /// Makes a request that `signer` vouches for, and returns the command that issues it.
    fn stated(&self, name: &str, signer: &str, algorithm: &str) -> String {
        self.ok(&format!(
            "request --out {name} --alg {algorithm} --signer-cert {signer}.pem --signer-key {signer}.key db"
        ));
        format!("issue --dir ca --force --out {name} --request {name}.req")
    }
}

#[test]
fn a_compromised_key_is_certified_on_no_path() {
    let scratch = Scratch::with_ca();
    scratch.signer("signer", "server");
    for line in [
        "renew --dir ca --out twin server.pem",
        "request --out plain --key server.key db",
        "request --out stated --key server.key --signer-cert signer.pem --signer-key signer.key db",
        "challenge --dir ca --out challenge plain.req",
        "respond --request plain.req --key server.key --out response challenge",
        "revoke --dir ca --reason key-compromise server.pem",
    ] {
        scratch.ok(line);
    }
    // No other record is read.
    scratch.write("ca/issued/0123.json", "{");
    let serial = scratch.serial("server.pem");
    scratch.write(&format!("ca/revoked/{serial}.json"), "{");
    for line in [
        "issue --pubkey server.pub other",
        "issue --request plain.req --seal",
        "issue --request plain.req --response response",
        "issue --request stated.req",
        "renew twin.pem",
    ] {
        scratch.fails(
            &format!("{line} --dir ca --out again"),
            &["compromised", &serial],
        );
    }
    scratch.ok("renew --dir ca --out again --new-key twin.pem");

    scratch.ok("request --out signed --key signer.key db");
    scratch.ok("revoke --dir ca --reason key-compromise signer.pem");
    scratch.fails(
        "issue --dir ca --out x --request signed.req",
        &["compromised"],
    );
}

#[test]
fn a_leak_counts_whenever_and_by_whichever_release_it_was_recorded() {
    let scratch = Scratch::with_ca();
    let again = |file: &str| format!("issue --dir ca --force --out again --pubkey {file} db");
    scratch.ok("revoke --dir ca --reason superseded server.pem");
    scratch.ok(&again("server.pub"));
    scratch.ok("revoke --dir ca --reason key-compromise server.pem");
    scratch.ok("revoke --dir ca --reason superseded server.pem");
    assert_eq!(
        scratch.record("server.pem")["revocation_reason"],
        "key-compromise"
    );
    scratch.fails(&again("server.pub"), &["compromised"]);

    scratch.ok("issue --dir ca --out old db");
    scratch.plant_revocation(&scratch.serial("old.pem"), "intermediate", "key-compromise");
    scratch.ok("revoke --dir ca again.pem");
    scratch.fails(&again("old.pub"), &["compromised"]);
    fs::remove_dir_all(scratch.path("ca/compromised")).unwrap();
    scratch.fails(&again("old.pub"), &["compromised"]);

    scratch.ok("revoke --dir ca --reason ca-compromise ca/intermediate.pem");
    scratch.ok("intermediate --dir ca");
    scratch.fails(&again("ca/intermediate.pem"), &["compromised"]);
}

#[test]
fn a_compromised_key_is_known_in_another_form() {
    let set_ignored_bit: fn(&mut Vec<u8>) = |spki| spki[43] ^= 0x80;
    let compress: fn(&mut Vec<u8>) = |spki| {
        spki[26] = 2 | (spki[90] & 1);
        spki.truncate(59);
        spki[1] -= 32;
        spki[24] -= 32;
    };
    let change_exponent: fn(&mut Vec<u8>) = |spki| spki[293] += 2;
    let scratch = Scratch::with_ca();
    for (algorithm, change) in [
        ("X25519", set_ignored_bit),
        ("ECDSA-P256", compress),
        ("RSA-2048", change_exponent),
    ] {
        scratch.ok(&format!(
            "issue --dir ca --force --out leaked --alg {algorithm} db"
        ));
        scratch.ok("revoke --dir ca --reason key-compromise leaked.pem");
        let key = kem_certs::files::public_key(scratch.path("leaked.pub")).unwrap();
        let mut spki = key.spki().to_vec();
        change(&mut spki);
        scratch.write("other.der", spki);
        scratch.fails(
            "issue --dir ca --out again --pubkey other.der db",
            &["compromised"],
        );
    }
}

#[test]
fn a_statement_never_makes_a_signer() {
    let scratch = Scratch::with_ca();
    scratch.signer("signer", "server");
    scratch.fails(
        &scratch.stated("second", "signer", "ml-dsa-44"),
        &["signing key"],
    );

    // The first release issued such certificates.
    let record = format!("ca/issued/{}.json", scratch.serial("signer.pem"));
    scratch.edit(&record, |record| record["proof"] = "statement".into());
    scratch.fails("renew --dir ca --out x signer.pem", &["signing key"]);
    scratch.fails(
        &scratch.stated("kem", "signer", "ml-kem-512"),
        &["itself issued on a statement"],
    );
}

#[test]
fn a_statement_gives_no_purpose_that_its_signer_lacks() {
    let scratch = Scratch::with_ca();
    scratch.signer("signer", "client");
    let issue = scratch.stated("kem", "signer", "ml-kem-512");
    scratch.fails(&issue, &["lacks the server profile"]);
    scratch.ok(&format!("{issue} --profile client"));
}

#[test]
fn revoking_a_signer_names_what_its_key_vouched_for_and_a_leak_ends_its_word() {
    let scratch = Scratch::with_ca();
    scratch.signer("signer", "server");
    scratch.signer("other", "server");
    let issue = scratch.stated("kem", "signer", "ml-kem-512");
    scratch.ok(&issue);
    scratch.ok(&scratch.stated("unrelated", "other", "ml-kem-512"));
    scratch.ok(&scratch.stated("old", "other", "ml-kem-512"));
    let record = format!("ca/issued/{}.json", scratch.serial("old.pem"));
    scratch.edit(&record, |record| drop(record.remove("signer")));
    scratch.ok("renew --dir ca --out renewed kem.pem");
    assert_eq!(
        scratch.record("renewed.pem")["signer_serial"],
        scratch.serial("signer.pem")
    );

    scratch.ok("renew --dir ca --out twin signer.pem");
    let said = scratch.ok("revoke --dir ca --reason key-compromise twin.pem");
    let named = ["kem", "renewed", "old", "unrelated"]
        .map(|name| said.contains(&scratch.serial(&format!("{name}.pem"))));
    assert_eq!(named, [true, true, true, false], "{said}");
    scratch.fails(&issue, &["signer", "compromised"]);
    scratch.fails("renew --dir ca --out x kem.pem", &["signer", "compromised"]);
}

#[test]
fn a_statement_for_both_sides_needs_a_signer_for_both() {
    let scratch = Scratch::with_ca();
    scratch.signer("half", "server");
    scratch.signer("whole", "both");
    let line =
        |signer| scratch.stated(&format!("by-{signer}"), signer, "ML-KEM-512") + " --profile both";
    scratch.fails(&line("half"), &["lacks the client profile"]);
    scratch.ok(&line("whole"));
}
