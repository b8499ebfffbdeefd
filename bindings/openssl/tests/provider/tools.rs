//! With our ML-KEM preferred, OpenSSL 4's commands give what they gave without it.

use std::fs;

use crate::{OpenSsl, Site};

const SETS: [&str; 3] = ["ML-KEM-512", "ML-KEM-768", "ML-KEM-1024"];

/// Runs a command without the provider and with it, and compares the files `out`.
#[track_caller]
fn same_as_stock(site: &Site, line: &str) {
    let read = || fs::read(site.0.path("out")).unwrap();
    site.0.ok(&format!("openssl {line} -out out"));
    let stock = read();
    fs::remove_file(site.0.path("out")).unwrap();
    site.ok(&format!("openssl {line} -out out"));
    assert!(!stock.is_empty() && read() == stock, "{line}");
}

#[test]
#[ignore = "needs KEMTLS_OPENSSL"]
fn seeds_key_files_and_pkeyutl() {
    let site = Site::new();
    let (seed, coins) = ("5a".repeat(64), "c3".repeat(32));
    for set in SETS {
        let generate = format!("genpkey -algorithm {set} -pkeyopt hexseed:{seed}");
        same_as_stock(&site, &format!("{generate} -text"));
        same_as_stock(&site, &format!("{generate} -outform DER"));

        for format in ["seed-priv", "seed-only", "priv-only"] {
            let format = format!("-provparam ml-kem.output_formats={format}");
            same_as_stock(&site, &format!("{generate} {format}"));
            site.ok(&format!(
                "openssl genpkey -algorithm {set} {format} -out key"
            ));
            same_as_stock(&site, "pkey -in key -text");
            same_as_stock(&site, "pkey -in key -pubout");
            fs::rename(site.0.path("out"), site.0.path("public")).unwrap();
            assert_eq!(
                site.ok("openssl pkey -in key -check -noout"),
                "Key is valid\n"
            );

            let encapsulate = "pkeyutl -encap -pubin -inkey public -secret sent";
            same_as_stock(&site, &format!("{encapsulate} -pkeyopt hexikme:{coins}"));
            fs::rename(site.0.path("out"), site.0.path("ciphertext")).unwrap();
            same_as_stock(&site, "pkeyutl -decap -inkey key -in ciphertext");
            let read = |name| fs::read(site.0.path(name)).unwrap();
            assert_eq!(read("out"), read("sent"));
        }
    }
    // It was ours that ran: only it has these words.
    let short = site.run("openssl pkeyutl -decap -inkey key -in sent");
    short.failed(1, &["the MLKEM1024 key share has 32 bytes, expected 1568"]);
    let short = site.run("openssl genpkey -algorithm ML-KEM-768 -pkeyopt hexseed:00");
    short.failed(1, &["the seed has 1 bytes, expected 64"]);
    let fips = site.run("openssl genpkey -algorithm ML-KEM-768 -pkeyopt properties:fips=yes");
    fips.failed(1, &["Error setting properties:fips=yes"]);
}

#[test]
#[ignore = "needs KEMTLS_OPENSSL"]
fn certificates_cms_and_pkcs12() {
    let site = Site::with_pki();
    site.include_in_file_of(OpenSsl::Four);
    site.ok(
        "openssl genpkey -algorithm ML-KEM-768 -aes256 -pass pass:word -out key -outpubkey public",
    );
    site.ok("openssl x509 -new -subj /CN=kem -force_pubkey public -key server.key -out cert");
    same_as_stock(&site, "x509 -in cert -text -pubkey");
    site.ok("openssl pkcs12 -export -in cert -inkey key -passin pass:word -passout pass: -out p12");
    same_as_stock(&site, "pkcs12 -in p12 -passin pass: -noenc");

    site.0.write("message", "hello");
    let encrypt = "openssl cms -encrypt -aes256 -binary -in message -out sealed -recip cert";
    for sealer in [site.command(encrypt), site.0.command(encrypt)].iter_mut() {
        assert!(sealer.status().unwrap().success());
        same_as_stock(
            &site,
            "cms -decrypt -in sealed -inkey key -passin pass:word",
        );
        assert_eq!(site.0.read("out"), "hello");
    }
}

/// A list of groups that suits 3.0 would give these clients a curve alone.
#[test]
#[ignore = "needs KEMTLS_OPENSSL"]
fn openssl_4_keeps_its_own_choice_of_group() {
    let site = Site::with_pki();
    site.use_file("kemtls-3.5.cnf");
    let server =
        site.spawn("openssl s_server -accept 127.0.0.1:0 -cert server.pem -key server.key -www");
    let (program, address) = (OpenSsl::Four.program(), server.line_after("ACCEPT "));
    let client = format!("{} s_client -connect {address}", program.display());
    for (offered, chosen) in [
        ("X25519:X25519MLKEM768", "X25519MLKEM768"),
        ("SecP256r1MLKEM768:P-256", "SecP256r1MLKEM768"),
    ] {
        let output = site.0.ok(&format!("{client} -groups {offered}"));
        assert!(output.contains(&format!("group: {chosen}")), "{output}");
    }
    let ours = site.run(&format!("env MLKEM_BACKEND=abacus {client}"));
    assert!(ours.stderr.contains("MLKEM_BACKEND"), "{ours:?}");
}

/// OpenSSL's other hybrids fetch their ML-KEM half, which is now ours.
#[test]
#[ignore = "needs KEMTLS_OPENSSL"]
fn openssls_own_hybrid_on_our_ml_kem() {
    let site = Site::with_pki();
    let flags = "-groups curveSM2MLKEM768";
    let line = format!(
        "openssl s_server -accept 127.0.0.1:0 -cert server.pem -key server.key -www {flags}"
    );
    let (ours, stock) = (site.spawn(&line), site.0.spawn(&line));
    let client = |server: String| format!("openssl s_client {flags} -connect {server}");
    for output in [
        site.0.ok(&client(ours.line_after("ACCEPT "))),
        site.ok(&client(stock.line_after("ACCEPT "))),
    ] {
        assert!(output.contains("group: curveSM2MLKEM768"), "{output}");
    }
}

#[test]
#[ignore = "needs Debian's openssl and KEMTLS_OPENSSL"]
fn the_systems_file_can_include_ours() {
    for openssl in OpenSsl::BOTH {
        let site = Site::with_pki();
        site.include_in_file_of(openssl);
        let program = openssl.program().display().to_string();
        site.ok(&format!(
            "{program} req -new -x509 -subj /CN=a -key server.key"
        ));
        let line = "kemtls server --listen 127.0.0.1:0 --cert server.pem --key server.key";
        let (_server, address) = site.0.listen(&format!("{line} --groups X25519MLKEM768"));
        let client = format!("{program} s_client -connect {address}");
        site.ok(&client);

        // Only our ML-KEM reads this variable, and no handshake goes on without it.
        let failed = site.run(&format!("env MLKEM_BACKEND=abacus {client}"));
        let named = failed.stderr.contains("MLKEM_BACKEND: \"abacus\"");
        assert!(failed.code == Some(1) && named, "{failed:?}");
    }
}
