//! XMSS CAs. A key takes too long to make, so most tests start from a stored directory.

use std::collections::HashSet;

use kem_certs::{Document, DocumentKind};

use super::durability::eventually;
use super::*;

const ISSUE: &str = "issue --dir ca --force --out db db";
const CRL: &str = "crl --dir ca --out ca.crl";
const INDEX: &str = "ca/intermediate.index";

impl Scratch {
    /// With an XMSSMT-S1 root and intermediate in `ca`.
    fn with_xmss_ca() -> Self {
        let scratch = Self::new();
        let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/v1-xmss");
        let mut copy = scratch.command("cp", "-R");
        assert!(copy.args([fixture, "ca"]).status().unwrap().success());
        scratch
    }

    fn next_index(&self, file: &str) -> u64 {
        self.inspect(file)["next_index"].as_u64().unwrap()
    }

    fn set_index(&self, file: &str, index: u64) {
        self.edit(file, |fields| fields["next_index"] = index.into());
    }

    /// The index of the first item of a file.
    fn index_in(&self, file: &str) -> u64 {
        index_of(Document::parse_all(self.read(file).as_bytes()).unwrap()[0].der())
    }

    /// The indexes of all leaves and CRLs of the intermediate that reached the disk in any form,
    /// drafts included. Fails if two different ones share an index.
    fn used_indexes(&self) -> HashSet<u64> {
        let mut signed = HashSet::new();
        for entry in ["", "ca/issued"]
            .map(|folder| fs::read_dir(self.path(folder)))
            .into_iter()
            .flatten()
            .flatten()
        {
            let path = entry.unwrap().path();
            if path.ends_with("root.crl") {
                continue;
            }
            let file = fs::read(path).unwrap_or_default();
            let record = serde_json::from_slice::<Value>(&file).unwrap_or_default();
            let file = record["certificate"]
                .as_str()
                .map_or(&file[..], str::as_bytes);
            let first = Document::parse_all(file).into_iter().flatten().take(1);
            let first = first.filter(|each| {
                matches!(each.kind(), DocumentKind::Certificate | DocumentKind::Crl)
            });
            signed.extend(first.map(|each| each.der().to_vec()));
        }
        let indexes: HashSet<_> = signed.iter().map(|der| index_of(der)).collect();
        assert_eq!(indexes.len(), signed.len(), "an index was used twice");
        indexes
    }
}

/// An XMSSMT-S1 signature ends what it signs, and starts with its index.
fn index_of(der: &[u8]) -> u64 {
    let bytes = der[der.len() - 979..][..3].iter();
    bytes.fold(0, |index, &byte| (index << 8) | u64::from(byte))
}

#[test]
fn every_command_that_signs_takes_the_next_index() {
    let scratch = Scratch::with_xmss_ca();
    let said = scratch.ok(ISSUE);
    assert!(!said.contains("computing"), "{said}");
    scratch.ok("renew --dir ca --out again db.pem");
    scratch.ok("revoke --dir ca again.pem");
    scratch.ok(&format!("{CRL} --renew-root"));
    scratch.ok("verify --cacert ca/root.pem --crl ca.crl --key db.key db.pem");
    scratch.fails(
        "verify --cacert ca/root.pem --crl ca.crl again.pem",
        &["revoked"],
    );
    let certificate = scratch.inspect("db.pem");
    assert_eq!(certificate["signature_algorithm"], "XMSSMT-S1");
    assert_eq!(certificate["bytes"]["signature"], 979);
    assert_eq!(scratch.used_indexes(), (0..3).collect());
    assert_eq!(scratch.next_index(INDEX), 3);

    // The root's key may be anywhere, and its index stays in the directory.
    fs::rename(scratch.path("ca/root.key"), scratch.path("moved.key")).unwrap();
    scratch.ok("intermediate --dir ca --root-key moved.key --alg Ed25519");
    scratch.ok("revoke --dir ca --root-key moved.key ca/intermediate.pem");
    let of_root = ["ca/intermediate-2.pem", "ca/root.crl"].map(|file| scratch.index_in(file));
    assert_eq!((of_root, scratch.next_index("ca/root.index")), ([4, 5], 6));
}

#[test]
fn sixteen_commands_at_once_use_sixteen_indexes() {
    let scratch = Scratch::with_xmss_ca();
    let lines = (0..16).map(|n| format!("issue --dir ca --out host{n} host{n}"));
    assert_eq!(scratch.race(lines), 16);
    assert_eq!(scratch.used_indexes(), (0..16).collect());
}

/// strace stops the command as it enters its first sync, then its second, and so on.
#[test]
#[ignore = "needs strace"]
fn a_kill_or_an_error_at_every_sync_never_uses_an_index_twice() {
    let scratch = Scratch::with_xmss_ca();
    for (round, (command, fault)) in [
        ("issue --dir ca db --out", "signal=KILL"),
        ("crl --dir ca --out", "signal=KILL"),
        ("issue --dir ca db --out", "error=EIO"),
    ]
    .into_iter()
    .enumerate()
    {
        let finishes = |sync: &u32| {
            let before = scratch.used_indexes();
            let output = scratch.shell(&format!(
                "strace -y -o trace -e trace=fsync,/rename -e inject=fsync:{fault}:when={sync} \
                 ca-tool {command} out-{round}-{sync}"
            ));
            let next = scratch.next_index(INDEX);
            let used = scratch.used_indexes();
            assert!(used.iter().all(|&index| index < next));
            if used != before {
                // A kill loses nothing that is in the page cache, so the order is checked too.
                let trace = scratch.read("trace");
                let calls: Vec<_> = trace.lines().collect();
                let named = calls
                    .iter()
                    .position(|call| call.contains("intermediate.index"))
                    .unwrap();
                let is_sync_of = |call: &str, file| {
                    call.starts_with("fsync") && call.contains(file) && call.ends_with("= 0")
                };
                assert!(is_sync_of(calls[named - 1], "/ca/.kemtls-draft"), "{trace}");
                assert!(is_sync_of(calls[named + 1], "/ca>"), "{trace}");
            }
            output.status.success()
        };
        let syncs = (1..30).find(finishes).expect("it runs under strace") - 1;
        assert!(syncs >= 6, "{command} syncs {syncs} times");
    }
    assert!(scratch.used_indexes().len() > 6);
}

#[test]
fn an_index_that_cannot_be_written_signs_nothing() {
    let scratch = Scratch::with_xmss_ca();
    let output = scratch.shell(&format!("trap '' XFSZ; ulimit -f 0; ca-tool {ISSUE}"));
    assert_has(
        &String::from_utf8_lossy(&output.stderr),
        &["cannot write", INDEX],
    );
    assert!(scratch.used_indexes().is_empty());
}

#[test]
fn an_index_behind_the_records_is_refused() {
    for (signs, index) in [
        (ISSUE, INDEX),
        ("crl --dir ca --out -", INDEX),
        ("crl --dir ca --out - --renew-root", "ca/root.index"),
        ("intermediate --dir ca --alg Ed25519", "ca/root.index"),
    ] {
        let scratch = Scratch::with_xmss_ca();
        let (backup, state) = (scratch.read(index), scratch.read("ca/ca.json"));
        scratch.ok(signs);
        scratch.write(index, &backup);
        scratch.write("ca/ca.json", state);
        for line in [signs, "crl --dir ca --out - --renew-root"] {
            scratch.fails(line, &[index, "already signed", "backup"]);
        }
        assert_eq!(scratch.read(index), backup);
    }
}

#[test]
fn a_newer_crl_exposes_a_directory_that_was_restored_whole() {
    let scratch = Scratch::with_xmss_ca();
    scratch.expect("cp", "-R ca backup", 0);
    scratch.ok(CRL);
    fs::remove_dir_all(scratch.path("ca")).unwrap();
    fs::rename(scratch.path("backup"), scratch.path("ca")).unwrap();
    for line in [CRL, ISSUE] {
        scratch.fails(line, &["already signed", "revoke this intermediate"]);
    }
    scratch.ok("revoke --dir ca ca/intermediate.pem");
    scratch.ok("intermediate --dir ca --alg Ed25519");
    scratch.ok(ISSUE);
    scratch.ok(CRL);
    scratch.ok("verify --cacert ca/root.pem --crl ca.crl db.pem");
}

#[test]
fn a_newer_crl_counts_beside_that_of_an_unknown_intermediate() {
    let scratch = Scratch::with_xmss_ca();
    scratch.expect("cp", "-R ca backup", 0);
    scratch.ok("intermediate --dir ca --alg Ed25519");
    scratch.ok(&format!("{CRL} --renew-root"));
    fs::remove_dir_all(scratch.path("ca")).unwrap();
    fs::rename(scratch.path("backup"), scratch.path("ca")).unwrap();
    scratch.fails(&format!("{CRL} --force"), &[INDEX, "already signed"]);
    scratch.fails(
        "intermediate --dir ca --alg Ed25519",
        &["ca/root.index", "already signed"],
    );
}

#[test]
fn the_root_s_index_is_refused_when_its_crl_is_restored_with_it() {
    for signs in [
        "revoke --dir ca ca/intermediate.pem",
        "crl --dir ca --out - --renew-root",
    ] {
        let scratch = Scratch::with_xmss_ca();
        let backup = ["ca/root.index", "ca/root.crl"].map(|file| (file, scratch.read(file)));
        scratch.ok(signs);
        for (file, contents) in backup {
            scratch.write(file, contents);
        }
        scratch.fails(
            "intermediate --dir ca --alg Ed25519",
            &["ca/root.index", "already signed"],
        );
    }
}

#[test]
fn an_exhausted_foreign_damaged_or_missing_index_is_refused() {
    let scratch = Scratch::with_xmss_ca();
    let refused = |words: &[&str]| [ISSUE, CRL].map(|line| scratch.fails(line, words));
    scratch.set_index(INDEX, 1 << 24);
    refused(&["exhausted", "16777216"]);
    scratch.write(INDEX, scratch.read("ca/root.index"));
    refused(&[INDEX, "another key"]);
    scratch.write(INDEX, "{");
    refused(&[INDEX, "damaged", "never restore"]);
    fs::remove_file(scratch.path(INDEX)).unwrap();
    refused(&[INDEX, "missing"]);
    assert!(scratch.used_indexes().is_empty());
}

#[test]
fn a_stateful_key_is_neither_made_nor_used_outside_a_ca() {
    let scratch = Scratch::with_xmss_ca();
    for line in [
        "keygen --out k --alg XMSSMT-S1",
        "request --out k --alg XMSSMT-S3 db",
        "issue --dir ca --out k --alg XMSSMT-S1 db",
        "request --out k --key ca/root.key db",
        "request --out k --signer-cert ca/root.pem --signer-key ca/root.key db",
    ] {
        scratch.fails(line, &["stateful"]);
    }
    scratch.fails("init --dir other --alg XMSS", &["only verified"]);
    scratch.fails(
        &format!("crl --dir ca --force --out {INDEX}"),
        &["CA's own files"],
    );
    assert_eq!(scratch.inspect("ca/root.key")["algorithm"], "XMSSMT-S1");
}

#[test]
fn making_a_key_shows_progress_and_can_be_interrupted() {
    let scratch = Scratch::new();
    let log = fs::File::create(scratch.path("log")).unwrap();
    let mut command = scratch.command(BINARY, "init --dir ca --alg XMSSMT-S1");
    let mut child = command.stderr(log).spawn().unwrap();
    let has_spoken = eventually(|| scratch.read("log").contains("the root's XMSS trees: 0%"));
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(has_spoken);
    scratch.fails(ISSUE, &["never finished"]);
    scratch.ok("init --dir ca --alg Ed25519");
}

#[test]
#[ignore = "computes three full trees, which takes two minutes of CPU"]
fn release_only_a_new_level_3_key_signs_into_its_second_tree() {
    let scratch = Scratch::new();
    scratch.write("passphrase", "secret");
    let flags = "--passphrase-file passphrase";
    let said = scratch.ok(&format!(
        "init --dir ca --alg XMSSMT-S3 --no-intermediate {flags}"
    ));
    assert_has(
        &said,
        &["trees: 0%", "trees: 50%", "trees: 100%", "stateful"],
    );
    scratch.set_index("ca/root.index", 4095);
    for starts_a_tree in [false, true, false] {
        let said = scratch.ok(&format!("{ISSUE} {flags}"));
        assert_eq!(said.contains("trees: 100%"), starts_a_tree, "{said}");
        scratch.ok("verify --cacert ca/root.pem db.pem");
    }
    assert_eq!(scratch.inspect("db.pem")["bytes"]["signature"], 1851);
}

#[test]
fn a_stateful_root_counts_what_it_signs_for_other_directories() {
    let scratch = Scratch::with_xmss_ca();
    scratch.ok("init --dir new --alg ed25519");
    let before = scratch.next_index("ca/root.index");
    let cross_sign = "cross-sign --dir ca --force --out cross.pem new/root.pem";
    scratch.ok(cross_sign);
    assert_eq!(scratch.index_in("cross.pem"), before);
    scratch.ok("import --dir new cross.pem");
    scratch.set_index("ca/root.index", before);
    scratch.fails(cross_sign, &["already signed"]);
}
