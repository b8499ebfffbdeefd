//! curl and OpenSSL as clients, and the manual's commands.

use kemtls_tests::process::program;

use super::*;

impl Site {
    /// Runs a line of the shell, with the system's `openssl`.
    fn shell(&self, line: &str) -> Finished {
        let path = format!(
            "{}:{}",
            self.path("bin").display(),
            std::env::var("PATH").unwrap()
        );
        let mut shell = self.command("sh -c");
        shell.arg(line).env("PATH", path).env("no_proxy", "*");
        Running::spawn(shell).finish()
    }
}

#[test]
#[ignore = "needs curl and openssl"]
fn curl_enrols_and_renews_an_ecdsa_key_in_plain_est() {
    let mut site = Site::after("ca-tool init --dir ca --alg ECDSA-P256");
    site.serve("--dir ca");
    site.token("db", "db.example");
    let curl = |flags: &str, path: &str| {
        site.shell(&format!("curl -sS --fail-with-body --cacert roots.pem {flags} https://{}/.well-known/est/{path}", site.address))
    };
    let certificates = |answer: Finished| {
        site.write("answer", answer.succeeded());
        site.shell("base64 -d answer | openssl pkcs7 -inform DER -print_certs")
            .succeeded()
    };
    let cas = certificates(curl("", "cacerts"));
    assert!(
        cas.contains(&site.read("ca/root.pem")) && cas.contains(&site.read("ca/intermediate.pem"))
    );

    let request = |host: &str| {
        site.shell(&format!(
            "openssl req -new -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -keyout {host}.key \
             -subj /CN=db.example -addext basicConstraints=CA:TRUE -outform DER | base64 > {host}.b64"
        ))
        .succeeded();
        format!("-H 'Content-Type: application/pkcs10' --data-binary @{host}.b64")
    };
    let enrol = format!("{} --anyauth -u any:$(cat db.token) -D head", request("db"));
    let leaf = certificates(curl(&enrol, "simpleenroll"));
    assert!(
        site.read("head")
            .contains("content-type: application/pkcs7-mime; smime-type=certs-only")
    );
    assert_eq!(leaf.matches("BEGIN").count(), 1);
    site.write("db.pem", leaf + &cas);
    site.shell(
        "openssl verify -x509_strict -purpose sslserver -CAfile roots.pem -untrusted db.pem db.pem",
    )
    .succeeded();
    assert!(!site.leaf("db").is_ca && site.record("db")["proof"] == "signature");
    let again = curl(&enrol, "simpleenroll");
    assert!(
        again.code == Some(22) && again.stdout.contains("used already"),
        "{again:?}"
    );

    let renew = format!("{} --cert db.pem --key db.key", request("next"));
    site.write("next.pem", certificates(curl(&renew, "simplereenroll")));
    assert_eq!(site.leaf("next").names, site.leaf("db").names);
}

#[test]
#[ignore = "needs curl and openssl"]
fn the_page_on_the_service_works() {
    let page = include_str!("../../../../docs/ca-service.md");
    let blocks = page.split("```sh\n").skip(1);
    let script: String = blocks
        .map(|block| block.split("```").next().unwrap())
        .collect();
    let mut site = Site {
        service: None,
        scratch: Scratch::empty(),
        address: (Ipv4Addr::LOCALHOST, 0).into(),
    };
    site.ok("mkdir bin");
    std::os::unix::fs::symlink(program("ca-tool"), site.path("bin/ca-tool")).unwrap();
    for line in script.replace("\\\n", "").lines() {
        if let Some(flags) = line.strip_prefix("ca-tool serve") {
            site.address.set_port(0);
            site.serve(flags);
        } else {
            let finished = site.shell(&line.replace("8443", &site.address.port().to_string()));
            let expected = i32::from(line.ends_with("# fails"));
            assert_eq!(finished.code, Some(expected), "{line}: {finished:#?}");
        }
    }
    assert!(site.read("renewed.pem").contains("BEGIN CERTIFICATE"));
}
