use std::collections::HashSet;
use std::io::Write;
use std::time::{Duration, Instant};

use kem_certs::{CertificateInfo, files};

use super::*;

impl Scratch {
    fn recorded(&self) -> HashSet<String> {
        self.json("list --dir ca")
            .iter()
            .map(|row| row["serial"].as_str().unwrap().to_owned())
            .collect()
    }

    /// The serial numbers in all `.pem` files, each of which must be whole and have its key.
    fn handed_out(&self) -> HashSet<String> {
        let paths = fs::read_dir(self.path(""))
            .unwrap()
            .map(|entry| entry.unwrap().path());
        let serial = |path: PathBuf| {
            let credential = files::credential(&path, path.with_extension("key")).unwrap();
            CertificateInfo::of(&credential.chain()[0])
                .unwrap()
                .serial
                .to_string()
        };
        paths
            .filter(|path| path.extension().is_some_and(|extension| extension == "pem"))
            .map(serial)
            .collect()
    }

    /// Starts all `lines` together, and counts those that succeed.
    pub(super) fn race(&self, lines: impl Iterator<Item = String>) -> usize {
        let children: Vec<_> = lines
            .map(|line| {
                self.command(BINARY, &line)
                    .stderr(Stdio::null())
                    .spawn()
                    .unwrap()
            })
            .collect();
        children
            .into_iter()
            .map(|mut child| usize::from(child.wait().unwrap().success()))
            .sum()
    }
}

#[test]
fn sixteen_commands_at_once_give_sixteen_recorded_certificates() {
    let scratch = Scratch::new();
    assert_eq!(scratch.race((0..4).map(|_| "init --dir ca".to_owned())), 1);
    assert_eq!(
        scratch.race((0..16).map(|n| format!("issue --dir ca --out host{n} host{n}"))),
        16
    );
    assert_eq!(scratch.handed_out().len(), 16);
    assert_eq!(scratch.handed_out(), scratch.recorded());

    assert_eq!(
        scratch.race((0..4).map(|_| "issue --dir ca --out same db".to_owned())),
        1
    );
    assert_eq!(scratch.handed_out(), scratch.recorded());
}

#[test]
fn keys_that_are_made_at_once_leave_a_matching_pair() {
    let scratch = Scratch::new();
    for _ in 0..12 {
        assert_eq!(
            scratch.race((0..6).map(|_| "keygen --force --out k".to_owned())),
            6
        );
        let key = files::private_key(scratch.path("k.key")).unwrap();
        assert_eq!(
            *key.public_key(),
            files::public_key(scratch.path("k.pub")).unwrap()
        );
    }
    assert_eq!(fs::read_dir(scratch.path("")).unwrap().count(), 2);
}

#[test]
fn a_command_that_waits_for_the_lock_says_so() {
    let scratch = Scratch::with_ca();
    let lock = fs::File::open(scratch.path("ca/ca.lock")).unwrap();
    lock.lock().unwrap();
    let log = fs::File::create(scratch.path("log")).unwrap();
    let mut command = scratch.command(BINARY, "issue --dir ca --out db db");
    let mut child = command.stderr(log).spawn().unwrap();
    let has_spoken = eventually(|| scratch.read("log").contains("waiting for ca/ca.lock"));
    lock.unlock().unwrap();
    assert!(child.wait().unwrap().success() && has_spoken);
}

/// One record is a pipe, so the search stays at it until the test has issued a certificate.
#[test]
fn revoke_reads_the_other_records_without_the_lock() {
    let scratch = Scratch::with_ca();
    scratch.ok("renew --dir ca --out twin server.pem");
    let record = scratch.read(&format!("ca/issued/{}.json", scratch.serial("server.pem")));
    scratch.expect("mkfifo", "ca/issued/00.json", 0);
    let mut command = scratch.command(BINARY, "revoke --dir ca --same-key server.pem");
    let mut child = command.stderr(Stdio::null()).spawn().unwrap();
    let pipe = fs::File::options()
        .write(true)
        .open(scratch.path("ca/issued/00.json"));
    let is_free = fs::File::open(scratch.path("ca/ca.lock"))
        .unwrap()
        .try_lock()
        .is_ok();
    if is_free {
        scratch.ok("renew --dir ca --out late twin.pem");
    }
    pipe.unwrap().write_all(record.as_bytes()).unwrap();
    assert!(child.wait().unwrap().success() && is_free);
    fs::remove_file(scratch.path("ca/issued/00.json")).unwrap();
    assert_eq!(scratch.record("late.pem")["status"], "revoked");
}

pub(super) fn eventually(holds: impl Fn() -> bool) -> bool {
    (0..2000).any(|_| {
        std::thread::sleep(Duration::from_millis(10));
        holds()
    })
}

#[test]
fn after_a_kill_all_that_was_handed_out_is_on_record() {
    const KILLS: u32 = 60;
    let scratch = Scratch::with_ca();
    let start = Instant::now();
    scratch.ok("issue --dir ca --out timed db");
    let whole_run = start.elapsed();
    for n in 0..KILLS {
        let line = format!("issue --dir ca --out killed{n} db");
        let mut child = scratch
            .command(BINARY, &line)
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        std::thread::sleep(whole_run * n / KILLS);
        child.kill().unwrap();
        child.wait().unwrap();
    }
    scratch.ok("issue --dir ca --out after db");
    assert!(scratch.handed_out().is_subset(&scratch.recorded()));
}

/// A limit on file size stops a write part-way: with an error, as a full disk does, or by a signal.
#[test]
fn a_write_that_stops_part_way_loses_nothing() {
    for signal in ["trap '' XFSZ", "ulimit -c 0"] {
        let scratch = Scratch::new();
        let limited = |blocks: u32, line: &str| {
            scratch
                .shell(&format!("{signal}; ulimit -f {blocks}; ca-tool {line}"))
                .status
                .success()
        };
        assert!(!limited(2, "init --dir ca"));
        scratch.fails("list --dir ca", &["never finished"]);
        scratch.ok("init --dir ca");
        scratch.ok("issue --dir ca --out server db");
        scratch.ok("crl --dir ca --out ca.crl");

        let outcomes = [0, 4, 8, 12, 16, 24, 64].map(|blocks| {
            limited(blocks, "renew --dir ca --new-key --force server.pem");
            limited(blocks, "crl --dir ca --out ca.crl");
            scratch.ok("verify --cacert ca/root.pem --crl ca.crl --key server.key server.pem");
            limited(blocks, &format!("issue --dir ca --out limited{blocks} db"))
        });
        assert_eq!((outcomes[0], outcomes[6]), (false, true));
        assert!(scratch.handed_out().is_subset(&scratch.recorded()));
    }
}

#[test]
fn issuing_reads_no_other_record_and_a_damaged_one_is_named() {
    let scratch = Scratch::with_ca();
    scratch.write("ca/issued/.kemtls-draft-left-over", "{");
    assert_eq!(scratch.recorded().len(), 1);
    scratch.write("ca/issued/0123.json", "{");
    scratch.ok("issue --dir ca --out more db");
    scratch.fails("list --dir ca", &["0123.json", "damaged"]);

    scratch.ok("revoke --dir ca more.pem");
    scratch.write("ca/revoked/0123.json", "");
    scratch.fails("crl --dir ca --out ca.crl", &["0123.json", "damaged"]);
}

#[test]
fn a_version_1_directory_stays_usable_and_a_newer_one_is_refused() {
    let scratch = Scratch::new();
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/v1");
    assert!(
        scratch
            .command("cp", "-R")
            .args([fixture, "ca"])
            .status()
            .unwrap()
            .success()
    );
    let mut rows = scratch.json("list --dir ca");
    rows.sort_by_key(|row| row["names"].to_string());
    let summary = |row: &Value| {
        ["names", "proof", "status", "revocation_reason"]
            .map(|field| row[field].to_string())
            .join(" ")
    };
    assert_eq!(
        rows.iter().map(summary).collect::<Vec<_>>(),
        [
            r#"["db.example.org"] "unconfirmed" "valid" null"#,
            r#"["old.example.org"] "generated" "revoked" "superseded""#
        ]
    );
    scratch.ok("issue --dir ca --out new db");
    scratch.ok("crl --dir ca --out ca.crl");
    scratch.ok("verify --cacert ca/root.pem --crl ca.crl new.pem");
    assert_eq!(
        scratch.inspect("ca.crl")["revoked"][0]["serial"],
        rows[1]["serial"]
    );

    scratch.write("ca/ca.json", r#"{"version": 2}"#);
    scratch.fails(
        "issue --dir ca --out x db",
        &["ca.json", "version 2", "newer"],
    );
}
