//! Who gets a certificate, and on what proof.

use std::sync::Barrier;
use std::thread;

use kem_certs::pki_types::UnixTime;
use kem_certs::{Document, DocumentKind};

use super::*;

#[test]
fn every_kind_of_key_and_profile_enrols_renews_and_changes_its_key() {
    let mut site = Site::after("ca-tool init --dir ca");
    site.serve("--dir ca");
    for (host, algorithm, profile, proof) in [
        ("a", "ML-KEM-768", "server", "challenge"),
        ("b", "MLKEM768-X25519", "both", "challenge"),
        ("c", "ECDSA-P256", "server", "signature"),
        ("d", "ML-DSA-44", "client", "signature"),
    ] {
        site.token(
            host,
            &format!("--profile {profile} --valid-for 90m {host}.example ::1 uri:a:80"),
        );
        site.ok(&format!(
            "{} --alg {algorithm}",
            site.enroll_line(host, host)
        ));
        let first = site.leaf(host);
        assert_eq!(first.names.len(), 3);
        assert_eq!(site.record(host)["proof"], proof);

        site.renew(host, "").succeeded();
        let second = site.leaf(host);
        assert_ne!(second.serial, first.serial);
        assert_eq!(second.key_fingerprint, first.key_fingerprint);
        assert_eq!(site.record(host)["proof"], "handshake");

        site.renew(host, "--new-key").succeeded();
        let (third, record) = (site.leaf(host), site.record(host));
        assert_ne!(third.key_fingerprint, first.key_fingerprint);
        assert_eq!(third.names, first.names);
        assert_eq!(
            third.not_after.as_secs() - third.not_before.as_secs(),
            5400 + 300
        );
        assert_eq!(
            [&record["proof"], &record["profile"], &record["algorithm"]],
            [proof, profile, algorithm]
        );
        assert_eq!(
            files::certificates(site.path(format!("{host}.pem")))
                .unwrap()
                .len(),
            2
        );
    }
}

#[test]
fn a_token_works_once_in_time_and_for_its_own_names() {
    let site = Site::serving("");
    site.token("late", "--expires-in 1s db.example");
    let made = UnixTime::now().as_secs();
    site.token("db", "db.example 10.0.0.1");
    site.token("web", "web.example");
    site.write(
        "forged.token",
        "kemtls1_AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA\n",
    );
    site.ok("ca-tool request --alg Ed25519 --out db db.example");
    site.ok("ca-tool request --alg Ed25519 --out more db.example web.example");
    let post = |token, request| site.post(As::Token(token), ENROLL, &[request]);

    site.post(As::Stranger, ENROLL, &["db.req"])
        .refused(401, "needs a token");
    post("forged", "db.req").refused(401, "unknown");
    post("web", "db.req").refused(
        403,
        "asks for db.example, but the token is only for web.example",
    );
    post("db", "more.req").refused(403, "asks for web.example");
    post("db", "roots.pem").refused(400, "no certificate request");
    site.post(As::Token("db"), REENROLL, &["db.req"])
        .refused(403, "current certificate");
    until("the token to expire", || {
        UnixTime::now().as_secs() > made + 1
    });
    post("late", "db.req").refused(401, "expired at");
    assert_eq!(site.records("db.example").len(), 0);

    // None of that has spent it, and the names are the token's.
    site.write("db.pem", post("db", "db.req").ok());
    assert_eq!(
        site.record("db")["names"],
        serde_json::json!(["db.example", "10.0.0.1"])
    );
    post("db", "db.req").refused(401, "used already");
    site.run(&site.enroll_line("db", "again"), "")
        .failed(1, &["used already", "ca-tool token"]);
    assert!(!site.path("again.key").exists());
    site.post(As::Holder("db"), ENROLL, &["db.req"])
        .refused(401, "needs a token");
    site.post(As::Holder("db"), REENROLL, &["more.req"])
        .refused(403, "the certificate is only for");

    // Files that are in the way are found before the token is spent.
    site.run(&site.enroll_line("web", "db"), "")
        .failed(1, &["exists"]);
    site.write("key.token", site.read("db.key"));
    site.run(&site.enroll_line("key", "x"), "")
        .failed(1, &["holds no token"]);
    site.get(As::Token("web"), "/names").ok();
    site.ok("ca-tool revoke --dir ca web.example");
    site.get(As::Token("web"), "/names")
        .refused(401, "withdrawn");

    let secret = site.read("db.token").trim()["kemtls1_".len()..].to_owned();
    site.get(As::Stranger, &format!("/{secret}"))
        .refused(404, "");
    site.get(As::Stranger, &format!("/names?{secret}"))
        .refused(401, "");
    until("the last refusal", || {
        site.service().stderr().matches("needs a token").count() == 3
    });
    assert!(!site.service().stderr().contains(&secret));
    assert_eq!(
        site.run(&format!("grep -r -e {secret} ca"), "").code,
        Some(1)
    );
    assert!(!site.ok("find ca").contains(&secret));
}

#[test]
fn sixteen_racing_uses_of_a_token_get_one_certificate() {
    let site = Site::serving("");
    site.token("db", "db.example");
    let racers = (0..16).map(|n| site.spawn(&site.enroll_line("db", &format!("db{n}"))));
    let (won, lost): (Vec<_>, Vec<_>) = (Vec::from_iter(racers).into_iter())
        .map(Running::finish)
        .partition(|racer| racer.code == Some(0));
    assert_eq!((won.len(), site.records("db.example").len()), (1, 1));
    lost.into_iter()
        .for_each(|racer| racer.failed(1, &["used already"]));

    // Here all are past the first look at the token, and half go to another process.
    let name = site.address.ip();
    let (_twin, twin) = site.listen(&format!("ca-tool serve --dir ca --listen {name}:0 {name}"));
    site.token("web", "web.example");
    site.ok("ca-tool request --alg Ed25519 --out web web.example");
    let request = site.post_text(As::Token("web"), ENROLL, &site.read("web.req"));
    let (most, last) = request.split_at(request.len() - 1);
    let barrier = Barrier::new(16);
    let answers: Vec<_> = thread::scope(|scope| {
        let streams = [site.address, twin.parse().unwrap()]
            .repeat(8)
            .into_iter()
            .map(|address| {
                let mut stream = site
                    .connect(TcpStream::connect(address).unwrap(), As::Stranger)
                    .unwrap();
                stream
                    .write_all(most.as_bytes())
                    .and_then(|()| stream.flush())
                    .unwrap();
                stream
            });
        let barrier = &barrier;
        let racers = Vec::from_iter(streams).into_iter().map(|stream| {
            scope.spawn(move || {
                barrier.wait();
                exchange(stream, last)
            })
        });
        Vec::from_iter(racers)
            .into_iter()
            .map(|racer| racer.join().unwrap())
            .collect()
    });
    let (won, lost): (Vec<_>, Vec<_>) = answers.into_iter().partition(|each| each.status == 200);
    assert_eq!((won.len(), site.records("web.example").len()), (1, 1));
    lost.into_iter()
        .for_each(|answer| answer.refused(401, "used already"));
}

#[test]
fn no_new_key_is_certified_without_its_proof() {
    let site = Site::serving("");
    site.enroll("db", "");
    site.token("new", "db.example");
    for line in [
        "issue --dir ca --out signer --alg Ed25519 db.example",
        "request --out kem db.example",
        "request --out other db.example",
        "request --out stated --signer-cert signer.pem --signer-key signer.key db.example",
        "request --out signed --alg Ed25519 db.example",
        "request --out proven --prove --alg ML-KEM-512 db.example",
    ] {
        site.ok(&format!("ca-tool {line}"));
    }
    for request in ["signed", "proven"] {
        let documents = Document::parse_all(site.read(&format!("{request}.req")).as_bytes());
        let mut der = documents.unwrap()[0].der().to_vec();
        *der.iter_mut().nth_back(40).unwrap() ^= 1;
        site.write(
            &format!("bad-{request}.req"),
            Document::new(DocumentKind::SignedRequest, der).to_pem(),
        );
    }
    for (who, path) in [(As::Holder("db"), REENROLL), (As::Token("new"), ENROLL)] {
        for request in ["kem.req", "stated.req", "bad-signed.req", "bad-proven.req"] {
            site.post(who, path, &[request]).refused(403, "not proven");
        }
        site.post(who, "/challenge", &["signed.req"])
            .refused(403, "needs no challenge");
        site.write(
            "challenge",
            site.post(who, "/challenge", &["other.req"]).ok(),
        );
        site.ok(
            "ca-tool respond --request other.req --key other.key --out response --force challenge",
        );
        site.post(who, path, &["kem.req", "response"])
            .refused(403, "not proven");
    }
    assert_eq!(site.records("db.example").len(), 2);

    let renew = |files| site.post(As::Holder("db"), REENROLL, files);
    renew(&["other.req", "response"]).ok();
    renew(&["other.req", "response"]).refused(403, "no open challenge");
    site.write(
        "proven.pem",
        site.post(As::Token("new"), ENROLL, &["proven.req"]).ok(),
    );
    assert_eq!(site.record("proven")["proof"], "generation");
}

#[test]
fn a_revoked_host_renews_under_none_of_its_certificates() {
    let site = Site::serving("");
    let keep = |host: &str, copy: &str| {
        for kind in ["pem", "key"] {
            site.write(
                &format!("{copy}.{kind}"),
                site.read(&format!("{host}.{kind}")),
            );
        }
    };
    site.enroll("db", "");
    keep("db", "first");
    site.renew("db", "--new-key").succeeded();
    keep("db", "second");
    site.renew("db", "--new-key").succeeded();
    site.ok("ca-tool revoke --dir ca --reason superseded first.pem");
    site.renew("first", "")
        .failed(1, &["has been revoked", "403"]);
    site.renew("db", "").succeeded();
    site.ok("ca-tool revoke --dir ca second.pem");
    site.renew("db", "--crl-out db.crl")
        .failed(1, &["has been revoked"]);
    site.run("ca-tool verify --cacert roots.pem --crl db.crl db.pem", "")
        .failed(1, &["revoked"]);

    // A leaked key is not traded for a new one, under another certificate or through a statement.
    for line in [
        "issue --dir ca --out signer --alg Ed25519 web",
        "issue --dir ca --out twin --pubkey signer.pub web",
        "request --out stated --signer-cert signer.pem --signer-key signer.key web",
        "issue --dir ca --out stated --request stated.req",
    ] {
        site.ok(&format!("ca-tool {line}"));
    }
    site.write("twin.key", site.read("signer.key"));
    site.renew("stated", "--new-key").succeeded();
    site.ok("ca-tool revoke --dir ca --reason key-compromise signer.pem");
    site.renew("twin", "--new-key")
        .failed(1, &["compromised", "403"]);
    site.renew("stated", "--new-key")
        .failed(1, &["signer", "compromised"]);
    site.token("again", "web");
    site.ok("ca-tool request --out again --key signer.key web");
    site.post(As::Token("again"), ENROLL, &["again.req"])
        .refused(403, "compromised");
}

#[test]
fn a_damaged_record_saves_no_other_host_from_revocation() {
    let site = Site::serving("");
    site.write("ca/issued/00.json", "{");
    for host in ["db", "web"] {
        site.enroll(host, "");
    }
    site.write("first.pem", site.read("db.pem"));
    site.renew("db", "--new-key").succeeded();
    let by_file = site.run("ca-tool revoke --dir ca first.pem", "");
    assert!(by_file.stderr.contains("00.json"), "{by_file:?}");
    by_file.succeeded();
    site.run("ca-tool revoke --dir ca web.example", "")
        .failed(1, &["may have been missed", "00.json"]);
    for host in ["db", "web"] {
        site.renew(host, "").failed(1, &["has been revoked"]);
    }
}

#[test]
fn a_host_s_expired_certificates_stay_on_the_crl_for_its_open_connections() {
    let site = Site::serving("");
    let key = files::private_key(site.path("ca/intermediate.key")).unwrap();
    let ca = files::certificates(site.path("ca/intermediate.pem")).unwrap();
    let ca = kem_certs::Authority::from_parts(ca, key.clone()).unwrap();
    let [recent, ancient] = [1, 40].map(|days| {
        let end = UnixTime::since_unix_epoch(Duration::from_secs(
            UnixTime::now().as_secs() - days * 86_400,
        ));
        let params =
            kem_certs::LeafParams::new(kem_certs::Purpose::Client, ["db".parse().unwrap()]);
        let leaf = ca
            .issue(key.public_key(), &params.validity(end, end))
            .unwrap();
        let serial = CertificateInfo::of(&leaf).unwrap().serial;
        let pem = Document::new(DocumentKind::Certificate, leaf.to_vec()).to_pem();
        let record = serde_json::json!({
            "version": 1, "issuer": "intermediate", "proof": "none", "days": 1, "certificate": pem
        });
        site.write(&format!("ca/issued/{serial}.json"), record.to_string());
        serial.to_string()
    });
    site.ok("ca-tool revoke --dir ca db");
    for other in ["a", "b"] {
        site.write("ca.crl", site.get(As::Stranger, "/crl").ok());
        let listed = site.ok("ca-tool inspect ca.crl");
        assert!(
            listed.contains(&recent) && !listed.contains(&ancient),
            "{listed}"
        );
        site.ok(&format!("ca-tool issue --dir ca --out {other} {other}"));
        site.ok(&format!("ca-tool revoke --dir ca {other}.pem"));
    }
}

#[test]
fn the_ca_s_own_rules_hold_in_the_service() {
    let mut site = Site::after("ca-tool init --dir ca --alg Ed25519 --permit example,127.0.0.0/8");
    site.serve("--dir ca");
    site.token("bank", "bank.test");
    site.run(&site.enroll_line("bank", "bank"), "")
        .failed(1, &["bank.test", "403"]);
    site.run("ca-tool token --dir ca a@example", "")
        .failed(1, &["DNS name"]);

    site.enroll("db", "");
    site.ok("cp -R ca copy");
    site.ok("ca-tool issue --dir copy --out unrecorded db.example");
    site.renew("unrecorded", "")
        .failed(1, &["not on this CA's record"]);
    site.ok("ca-tool init --dir other --alg Ed25519");
    site.ok("ca-tool issue --dir other --out foreign db.example");
    site.renew("foreign", "").failed(1, &["unknown_ca"]);

    site.ok("ca-tool revoke --dir ca ca/intermediate.pem");
    site.renew("db", "")
        .failed(1, &["intermediate that has been revoked"]);
    site.token("web", "web.example");
    site.run(&site.enroll_line("web", "web"), "")
        .failed(1, &["503"]);
    site.service().line_after("make a new one with");
}
