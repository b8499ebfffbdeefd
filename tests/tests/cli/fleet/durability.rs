//! Kills, and directories from earlier releases.

use std::time::Instant;

use super::*;

#[test]
fn a_kill_at_any_moment_loses_no_record_and_no_token() {
    const KILLS: u32 = 20;
    let mut site = Site::serving("");
    site.ok("ca-tool request --alg Ed25519 --out db db.example");
    let start = |site: &Site, token: &str| {
        site.token(token, &format!("{token}.example db.example"));
        let socket = TcpStream::connect(site.address).unwrap();
        let mut stream = site.connect(socket, As::Stranger).unwrap();
        let request = site.post_text(As::Token(token), ENROLL, &site.read("db.req"));
        stream
            .write_all(request.as_bytes())
            .and_then(|()| stream.flush())
            .unwrap();
        (stream, Instant::now())
    };
    let (stream, started) = start(&site, "timed");
    exchange(stream, "").ok();
    let whole_run = started.elapsed();

    let mut answers = Vec::new();
    for n in 0..KILLS {
        let token = format!("killed{n}");
        let (mut stream, _) = start(&site, &token);
        std::thread::sleep(whole_run * 3 / 2 * n / KILLS);
        site.serve("--dir ca");
        let mut first = String::new();
        let _ = stream.read_to_string(&mut first);
        answers.push((first, site.post(As::Token(&token), ENROLL, &["db.req"])));
    }
    // Each token has exactly one certificate on record, and that is any that was handed out.
    let rows: Vec<Value> = serde_json::from_str(&site.ok("ca-tool list --dir ca --json")).unwrap();
    for (n, (first, second)) in answers.into_iter().enumerate() {
        let name = format!("killed{n}.example");
        let rows: Vec<_> = rows.iter().filter(|row| row["names"][0] == name).collect();
        assert_eq!(rows.len(), 1, "{name}");
        for answer in [&first, &second.body] {
            if let Ok(chain) = files::parse_chain(answer.as_bytes()) {
                let serial = CertificateInfo::of(&chain[0]).unwrap().serial;
                assert_eq!(rows[0]["serial"], serial.to_string());
            }
        }
        if second.status != 200 {
            second.refused(401, "used already");
        }
    }
}

#[test]
fn a_certificate_that_cannot_be_recorded_is_not_sent_and_spends_no_token() {
    let site = Site::serving("");
    site.token("db", "db.example");
    site.ok("mv ca/issued ca/aside");
    site.write("ca/issued", "");
    site.run(&site.enroll_line("db", "db"), "")
        .failed(1, &["503"]);
    assert!(site.ok("grep -r serial ca/tokens").contains("serial"));
    site.ok("rm ca/issued");
    site.ok("mv ca/aside ca/issued");
    site.ok(&site.enroll_line("db", "db"));
    assert_eq!(site.records("db.example").len(), 1);
}

#[test]
fn a_directory_of_the_release_is_served_and_keeps_its_files() {
    let mut site = Site::after("cp -R fixtures/v1 ca");
    site.serve("--dir ca");
    site.enroll("new", "");
    site.renew("new", "--crl-out ca.crl").succeeded();
    site.ok("ca-tool verify --cacert fixtures/v1/root.pem --crl ca.crl new.pem");
    assert!(
        site.ok("ca-tool inspect ca.crl")
            .contains("5e1c0e7072da88c40885fadf710f116a")
    );
    // The CRL number has gone up, and an expired challenge may have been cleared out.
    let differences = site
        .run("diff -rq -x ca.json -x challenges fixtures/v1 ca", "")
        .stdout;
    assert!(
        differences
            .lines()
            .all(|line| line.starts_with("Only in ca")),
        "{differences}"
    );
    let state: Value = serde_json::from_str(&site.read("ca/ca.json")).unwrap();
    assert_eq!(state["version"], 1);
}

#[test]
fn version_1_of_the_service_s_files_stays_usable() {
    let mut site = Site::after("cp -R fixtures/v1-service/. .");
    site.serve("--dir ca");
    site.run(&site.enroll_line("used", "x"), "")
        .failed(1, &["used already"]);
    site.ok(&site.enroll_line("open", "web"));
    assert_eq!(site.record("web")["profile"], "both");
    site.ok("ca-tool verify --cacert old-root.pem --name web.example web.pem");
    assert_eq!(site.record("db")["proof"], "handshake");
    site.renew("db", "").succeeded();
    site.ok("ca-tool revoke --dir ca db.pem");
    let statuses = site
        .records("db.example")
        .into_iter()
        .map(|mut row| row["status"].take());
    assert_eq!(Vec::from_iter(statuses), ["revoked"; 3]);
    site.run("ca-tool intermediate --dir ca", "")
        .failed(1, &["directory of its own"]);
}

#[test]
fn a_stateful_ca_shares_its_index_with_the_commands_and_stops_at_a_restored_one() {
    let mut site = Site::after("cp -R fixtures/v1-xmss ca");
    let next_index = |site: &Site| {
        let index: Value = serde_json::from_str(&site.read("ca/intermediate.index")).unwrap();
        index["next_index"].as_u64().unwrap()
    };
    site.serve("--dir ca");
    site.token("db", "db.example");
    let (backup, before) = (site.read("ca/intermediate.index"), next_index(&site));
    let both = [
        site.spawn(&site.enroll_line("db", "db")),
        site.spawn("ca-tool issue --dir ca --out web web"),
    ];
    for command in both {
        command.finish().succeeded();
    }
    // An XMSSMT-S1 signature ends the certificate, and starts with its index.
    let mut used = ["db.pem", "web.pem"].map(|file| {
        let leaf = files::chain(site.path(file)).unwrap().remove(0);
        let bytes = leaf[leaf.len() - 979..][..3].iter();
        bytes.fold(0, |index, &byte| (index << 8) | u64::from(byte))
    });
    used.sort_unstable();
    assert_eq!(
        (used, next_index(&site)),
        ([before, before + 1], before + 2)
    );

    site.write("ca/intermediate.index", backup);
    site.renew("db", "").failed(1, &["503"]);
    site.service().line_after("already signed");
}
