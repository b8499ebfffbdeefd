//! The agent's files and times, and what the service renews by itself.

use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::AtomicBool;
use std::thread;

use kem_certs::pki_types::UnixTime;
use kem_certs::{CrlInfo, format_time};

use super::*;

impl Site {
    fn pass(&self, flags: &str) -> Finished {
        self.run(&self.agent_line("db", &format!("--once {flags}")), "")
    }

    fn crl_number(&self) -> u128 {
        let crl = files::crls(self.path("ca.crl")).unwrap().remove(0);
        CrlInfo::of(&crl).unwrap().number.unwrap()
    }

    fn hook(&self, script: &str) {
        self.write("hook", script);
    }

    fn agent_with_hook(&self, flags: &str) -> Running {
        let mut command = self.command(&self.agent_line("db", flags));
        command.args(["--exec", "sh hook"]);
        Running::spawn(command)
    }
}

#[test]
fn renewal_is_due_at_about_two_thirds_and_differs_between_hosts() {
    let site = Site::serving("");
    let waits = ["a", "b", "c", "d", "e"].map(|host| {
        site.enroll(host, "--valid-for 9000s");
        let leaf = site.leaf(host);
        let pass = site.run(&site.agent_line(host, "--once"), "");
        assert_eq!(site.leaf(host).serial, leaf.serial);
        let is_named = |wait: &u64| {
            let due = Duration::from_secs(leaf.not_before.as_secs() + 300 + wait);
            pass.stderr
                .contains(&format_time(UnixTime::since_unix_epoch(due)))
        };
        (5400..=6000)
            .find(is_named)
            .unwrap_or_else(|| panic!("{pass:?}"))
    });
    assert!(waits.iter().any(|wait| *wait != waits[0]));
}

#[test]
fn a_reader_finds_a_matching_pair_while_two_agents_change_the_key() {
    let site = Site::serving("");
    site.ok("ca-tool issue --dir ca --out db db.example");
    std::fs::set_permissions(site.path("db.key"), PermissionsExt::from_mode(0o640)).unwrap();
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        let reader = scope.spawn(|| {
            let mut keys = std::collections::HashSet::new();
            while !is_done.load(Ordering::Relaxed) {
                keys.insert(site.leaf("db").key_fingerprint);
                thread::sleep(Duration::from_micros(500));
            }
            keys.len()
        });
        let passes = (0..5).flat_map(|_| {
            let agents = ["--new-key", ""]
                .map(|flag| site.spawn(&site.agent_line("db", &format!("--once --force {flag}"))));
            agents.map(Running::finish)
        });
        let passes: Vec<_> = passes.collect();
        is_done.store(true, Ordering::Relaxed);
        assert!(reader.join().unwrap() > 1);
        passes.into_iter().for_each(|pass| drop(pass.succeeded()));
    });
    let key = files::public_key(site.path("db.pub")).unwrap();
    assert_eq!(key.fingerprint(), site.leaf("db").key_fingerprint);
    assert_eq!(
        site.path("db.key").metadata().unwrap().permissions().mode() & 0o777,
        0o640
    );
}

#[test]
#[ignore = "needs strace"]
fn an_agent_that_is_killed_at_each_rename_leaves_a_pair_that_renews() {
    let site = Site::serving("");
    site.enroll("db", "");
    let line = site.agent_line("db", "--once --force --new-key");
    let line = line.replacen(
        "ca-tool",
        kemtls_tests::process::program("ca-tool").to_str().unwrap(),
        1,
    );
    let has_new_key = [1, 2, 3].map(|rename| {
        let before = site.leaf("db").key_fingerprint;
        let killed = site.run(
            &format!(
                "strace -e trace=/^rename -e inject=/^rename:signal=KILL:when={rename} {line}"
            ),
            "",
        );
        assert_eq!(killed.code, None, "{killed:?}");
        site.ok("ca-tool verify --cacert roots.pem --key db.key db.pem");
        site.leaf("db").key_fingerprint != before
    });
    assert_eq!(has_new_key, [false, false, true]);
    site.renew("db", "").succeeded();
    assert_eq!(files::certificates(site.path("db.pem")).unwrap().len(), 2);
}

#[test]
fn the_command_runs_after_each_change_until_it_succeeds() {
    let site = Site::serving("");
    site.enroll("db", "");
    site.hook("echo $CA_TOOL_CHANGED");
    let said = |flags| site.agent_with_hook(flags).finish().succeeded();
    assert_eq!(said("--once --force --crl-out ca.crl"), "certificate crl\n");
    assert_eq!(said("--once --crl-out ca.crl"), "");
    site.hook("exit 3");
    site.agent_with_hook("--once --force")
        .finish()
        .failed(1, &["--exec failed", "3"]);

    site.hook("test -e ready && echo took $CA_TOOL_CHANGED");
    let agent = site.agent_with_hook("--crl-out other.crl");
    agent.line_after("--exec failed");
    site.write("ready", "");
    assert_eq!(agent.line_after("took "), "crl");
    site.enroll("web", "");
    site.ok("ca-tool revoke --dir ca web.pem");
    signal(&agent, Signal::HUP);
    until("the next CRL", || agent.stdout() == "took crl\n".repeat(2));
    signal(&agent, Signal::TERM);
    agent.finish().succeeded();
}

#[test]
fn the_agent_takes_no_older_crl_no_root_without_a_cross_signature_and_no_revoked_service() {
    let mut site = Site::serving("");
    site.enroll("db", "");
    site.ok("cp -R ca backup");
    for (flag, file) in [
        ("--crl-out", "roots.pem"),
        ("--crl-out", "db.key"),
        ("--roots-out", "db.pem"),
    ] {
        site.pass(&format!("{flag} {file}"))
            .failed(1, &["would be lost"]);
    }
    site.ok("ca-tool init --dir new --alg Ed25519");
    for _ in 0..3 {
        site.serve("--dir ca --beside new");
    }
    let both = "--crl-out ca.crl --roots-out roots.pem";
    assert!(
        site.pass(both)
            .stderr
            .contains("no trusted root has cross-signed")
    );
    assert_eq!(site.read("roots.pem"), site.read("ca/root.pem"));

    // With the key that is online, a root of the intermediate's name.
    let key = files::private_key(site.path("ca/intermediate.key")).unwrap();
    let real = files::certificates(site.path("ca/intermediate.pem")).unwrap();
    let name = CertificateInfo::of(&real[0]).unwrap().subject;
    let signer = kem_certs::Authority::root(
        "Ed25519".parse().unwrap(),
        &kem_certs::CaParams::new(&name[3..]),
    )
    .unwrap();
    let posing = signer
        .certify_authority(key.public_key(), &kem_certs::CaParams::new(&name[3..]))
        .unwrap();
    site.write(
        "new/root.cross",
        kem_certs::Document::new(kem_certs::DocumentKind::Certificate, posing.to_vec()).to_pem(),
    );
    assert!(site.pass(both).stderr.contains(&format!("skipped {name}")));
    assert_eq!(site.read("roots.pem"), site.read("ca/root.pem"));

    let held = site.read("ca.crl");
    site.serve("--dir backup");
    site.pass(both).failed(1, &["never goes back"]);
    assert_eq!(site.read("ca.crl"), held);

    site.ok("ca-tool revoke --dir ca ca/intermediate.pem");
    site.ok("ca-tool crl --dir ca --out revoking.crl");
    site.renew("db", "--crl-out revoking.crl")
        .failed(1, &["cannot renew", "was revoked"]);
}

#[test]
fn the_agent_takes_no_crl_on_the_word_of_a_ca_that_it_does_not_trust() {
    let mut site = Site::serving("");
    site.ok("ca-tool init --dir other --alg Ed25519 --no-intermediate");
    site.enroll("db", "");
    site.serve("--dir ca --beside other");
    let pass = site.pass("--crl-out ca.crl");
    assert!(pass.stderr.contains("skipped the CRL"), "{pass:?}");
    assert_eq!(files::crls(site.path("ca.crl")).unwrap().len(), 2);
    let held = site.read("ca.crl");

    // A CA of the intermediate's name, with another key.
    let real = files::certificates(site.path("ca/intermediate.pem")).unwrap();
    let name = CertificateInfo::of(&real[0]).unwrap().subject;
    let params = kem_certs::CaParams::new(&name[3..]);
    let posing = kem_certs::Authority::root("Ed25519".parse().unwrap(), &params).unwrap();
    let kind = kem_certs::DocumentKind::Certificate;
    let certificate = kem_certs::Document::new(kind, posing.certificate().to_vec());
    site.service = None;
    site.write("other/root.pem", certificate.to_pem());
    site.write("other/root.key", &*posing.key().to_pem());
    site.serve("--dir ca --beside other");
    site.pass("--crl-out ca.crl")
        .failed(1, &[&format!("the served CRL of {name}")]);
    assert_eq!(site.read("ca.crl"), held);
}

#[test]
fn the_service_renews_its_own_files_and_lets_a_new_intermediate_wait_for_its_crl() {
    let mut site = Site::serving("--valid-for 1h");
    site.enroll("db", "");
    let own = site.address.ip().to_string();
    site.ok(&format!("ca-tool revoke --dir ca {own}"));
    for _ in 0..2 {
        site.pass("--crl-out ca.crl").succeeded();
    }
    assert_eq!(site.records(&own).len(), 6);

    site.ok("ca-tool intermediate --dir ca");
    site.renew("db", "--crl-out ca.crl").succeeded();
    assert_eq!(site.record("db")["issuer"], "intermediate");
    assert_eq!(files::crls(site.path("ca.crl")).unwrap().len(), 3);
    let file = std::fs::File::open(site.path("ca/intermediate-2.pem")).unwrap();
    file.set_modified(std::time::SystemTime::now() - Duration::from_secs(86_401))
        .unwrap();
    site.renew("db", "").succeeded();
    assert_eq!(site.record("db")["issuer"], "intermediate-2");
    site.ok("ca-tool verify --cacert roots.pem --crl ca.crl db.pem");

    // With nobody asking.
    let number = site.crl_number();
    site.serve("--dir ca --valid-for 2s --crl-valid-for 4s");
    until("two renewals", || {
        site.service().stderr().matches("own certificates").count() >= 3
    });
    let state: Value = serde_json::from_str(&site.read("ca/ca.json")).unwrap();
    assert!(u128::from(state["crl_number"].as_u64().unwrap()) >= number + 4);
}

#[test]
fn encrypted_keys_and_an_offline_root_serve_and_stay_so() {
    let mut site = Site::after("ca-tool init --dir ca --alg Ed25519 --root-crl-days 1");
    site.ok("mv ca/root.key root.key");
    site.serve("--dir ca --crl-valid-for 2d");
    site.service()
        .line_after("warning: the root's CRL must be signed again, as it expires");
    site.write("passphrase", "open sesame\n");
    site.token("db", "db.example");
    site.ok(&format!(
        "{} --passphrase-file passphrase",
        site.enroll_line("db", "db")
    ));
    site.renew("db", "").failed(1, &["--passphrase-file"]);
    site.renew("db", "--new-key --passphrase-file passphrase")
        .succeeded();
    assert!(site.read("db.key").contains("ENCRYPTED"));

    let before = site.read("ca/root.crl");
    site.serve("--dir ca --crl-valid-for 2d --root-key root.key");
    assert_ne!(site.read("ca/root.crl"), before);
}

#[test]
fn a_change_of_root_forgets_no_revocation_and_leaves_no_host_behind() {
    let mut site = Site::after("ca-tool init --dir ca --alg Ed25519 --no-intermediate");
    for line in [
        "issue --dir ca --out db db.example",
        "issue --dir ca --out leaked --alg Ed25519 web.example",
        "request --out again --key leaked.key web.example",
        "revoke --dir ca --reason key-compromise leaked.pem",
        "init --dir new --alg Ed25519 --no-intermediate",
        "cross-sign --dir ca --out cross.pem new/root.pem",
        "import --dir new cross.pem",
    ] {
        site.ok(&format!("ca-tool {line}"));
    }
    site.write("late.roots", site.read("roots.pem"));
    site.serve("--dir new --beside ca");
    site.renew("leaked", "--new-key")
        .failed(1, &["has been revoked"]);
    site.write("web.token", site.ok("ca-tool token --dir new web.example"));
    site.post(As::Token("web"), ENROLL, &["again.req"])
        .refused(403, "compromised");

    // The old root stays for as long as the host's own certificate is under it.
    site.serve("--dir new");
    site.pass("--roots-out roots.pem").succeeded();
    assert_eq!(
        files::certificates(site.path("roots.pem")).unwrap().len(),
        2
    );
    site.serve("--dir new --beside ca");
    site.renew("db", "").succeeded();

    // One that has slept through it all, and has none of the old CA's CRLs.
    site.serve("--dir new");
    let late = site.agent_line("db", "--once --crl-out ca.crl --roots-out roots.pem");
    site.ok(&late.replace("roots.pem", "late.roots"));
    assert_eq!(site.read("late.roots"), site.read("new/root.pem"));

    // A tunnel takes the chain that has lost its cross-certificate.
    let credential = || files::credential(site.path("db.pem"), site.path("db.key")).unwrap();
    let crossed = credential();
    site.ok("rm new/root.cross");
    site.renew("db", "").succeeded();
    assert_eq!((crossed.chain().len(), credential().chain().len()), (2, 1));
    credential()
        .check_replaces(&crossed, UnixTime::now())
        .unwrap();
}

#[test]
#[ignore = "derives many keys from passphrases"]
fn release_only_each_ca_is_served_under_its_own_passphrase() {
    let mut site =
        Site::after("ca-tool init --dir ca --alg Ed25519 --passphrase-file fixtures/README.md");
    site.write("other", "another passphrase\n");
    site.ok("ca-tool init --dir new --alg Ed25519 --passphrase-file other");
    let flags = "--dir ca --beside new --passphrase-file fixtures/README.md";
    site.run("ca-tool serve --dir ca --listen 0 localhost", "")
        .failed(1, &["--passphrase-file"]);
    site.run(&format!("ca-tool serve {flags} --listen 0 localhost"), "")
        .failed(1, &["new/intermediate.key"]);
    site.serve(&format!("{flags} --beside-passphrase-file other"));
    site.ok("ca-tool intermediate --dir ca --passphrase-file fixtures/README.md");
    site.enroll("db", "");
    site.pass("--cacert new/root.pem --crl-out ca.crl")
        .succeeded();
    assert_eq!(files::crls(site.path("ca.crl")).unwrap().len(), 5);
}
