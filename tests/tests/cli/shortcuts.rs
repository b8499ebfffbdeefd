//! Pins, hints, the key cache, 0-RTT data, sessions and cached chains.

use std::time::Duration;

use kemtls_tests::process::Scratch;

use crate::{CLIENT, ROOTS, SERVER, echo, serve};

#[test]
fn a_key_rotation_as_each_kind_of_client_sees_it() {
    let scratch = Scratch::with_pki();
    scratch.ok("ca-tool issue --dir ca --out new localhost");
    let (cache, hint) = (
        format!("{ROOTS} --key-cache cache"),
        format!("{ROOTS} --server-key server.pem"),
    );
    let mode = |address: &str, flags: &str| echo(&scratch, address, flags).0["mode"].clone();

    let (_before, address) = serve(&scratch, SERVER);
    assert_eq!(
        [mode(&address, &cache), mode(&address, &cache)],
        ["kemtls", "kemtls-pdk"]
    );

    let (_during, address) = serve(
        &scratch,
        "--cert new.pem --key new.key --pdk-key server.key",
    );
    for flags in [&cache, &hint, "--pin server.pub", "--pin new.pem"] {
        assert_eq!(mode(&address, flags), "kemtls-pdk");
    }

    let (_after, address) = serve(&scratch, "--cert new.pem --key new.key");
    assert_eq!(
        [mode(&address, &cache), mode(&address, &cache)],
        ["kemtls", "kemtls-pdk"]
    );
    let (report, said) = echo(&scratch, &address, &hint);
    assert!(
        report["mode"] == "kemtls" && said.contains("warning: server.pem"),
        "{said}"
    );
    scratch
        .run(
            &format!("kemtls client {address} --pin server.pub"),
            "secret",
        )
        .failed(1, &["not the pinned one"]);
}

#[test]
fn a_damaged_cache_entry_costs_one_warning() {
    let scratch = Scratch::with_pki();
    let (_server, address) = serve(&scratch, SERVER);
    let flags = format!("{ROOTS} --key-cache cache");
    echo(&scratch, &address, &flags);
    let entry = scratch
        .path("cache")
        .read_dir()
        .unwrap()
        .next()
        .unwrap()
        .unwrap();
    std::fs::write(entry.path(), "\u{1b}[2J").unwrap();
    for (mode, warnings) in [("kemtls", 1), ("kemtls-pdk", 0)] {
        let (report, said) = echo(&scratch, &address, &flags);
        assert_eq!(
            (report["mode"].as_str(), said.matches("warning").count()),
            (Some(mode), warnings),
            "{said}"
        );
    }
}

#[test]
fn early_data_is_echoed_exactly_once_whatever_becomes_of_it() {
    let scratch = Scratch::with_pki();
    scratch.write("request", "early ");
    let (_willing, willing) = serve(
        &scratch,
        &format!("{SERVER} --early-data --client-ca ca/root.pem"),
    );
    let (_unwilling, unwilling) = serve(&scratch, "--pdk-key server.key");
    // A server takes no 0-RTT data in its first second.
    std::thread::sleep(Duration::from_millis(1100));
    for (index, (address, trust, accepted)) in [
        (&willing, "--pin server.pub", true),
        (&unwilling, "--pin server.pub", false),
        (&willing, ROOTS, false),
    ]
    .into_iter()
    .enumerate()
    {
        let command = format!(
            "kemtls client {address} {trust} {CLIENT} --early-data request --report client.json"
        );
        assert_eq!(scratch.run(&command, "late").succeeded(), "early late");
        for report in ["client.json", "server.json"] {
            assert_eq!(scratch.report(report, index)["early_data"], accepted);
        }
    }
    assert!(
        scratch
            .ok("kemtls client --help")
            .contains("must be safe to repeat")
    );
    scratch.write("request", [0; 16385]);
    scratch
        .run(
            &format!("kemtls client {willing} {ROOTS} --early-data request"),
            "",
        )
        .failed(1, &["request", "16 KiB"]);
}

#[test]
fn a_session_file_resumes_and_never_replaces_another_file() {
    let scratch = Scratch::with_pki();
    let (_server, address) = serve(&scratch, &format!("{SERVER} --client-ca ca/root.pem"));
    let flags = format!("{ROOTS} {CLIENT} --session session");
    for mode in ["kemtls", "resumed", "resumed"] {
        let (report, _) = echo(&scratch, &address, &flags);
        assert!(
            report["mode"] == mode && report["client_authenticated"] == true,
            "{report}"
        );
    }
    scratch.write(
        "session",
        &std::fs::read(scratch.path("session")).unwrap()[..500],
    );
    let (report, said) = echo(&scratch, &address, &flags);
    assert!(
        report["mode"] == "kemtls" && said.contains("damaged"),
        "{said}"
    );

    let key = scratch.read("client.key");
    scratch
        .run(
            &format!("kemtls client {address} {ROOTS} --session client.key"),
            "",
        )
        .failed(1, &["client.key", "not a saved"]);
    assert_eq!(scratch.read("client.key"), key);
}

#[test]
fn a_cached_chain_is_not_sent_again() {
    let scratch = Scratch::with_pki();
    scratch.ok("ca-tool issue --dir ca --out signer --alg ML-DSA-65 localhost");
    let (_server, address) = serve(&scratch, "--cert signer.pem --key signer.key");
    let (report, said) = echo(
        &scratch,
        &address,
        &format!("{ROOTS} --auth any --cached-info signer.pem"),
    );
    assert!(
        report["mode"] == "tls13-cached"
            && report["handshake_bytes_received"].as_u64() < Some(5000)
    );
    assert!(said.contains("server by signature (ML-DSA-65)"), "{said}");
}

#[test]
fn revocation_reaches_full_pdk_and_resumed_handshakes_on_both_sides() {
    for (victim, alert_at_server) in [("server", false), ("client", true)] {
        let scratch = Scratch::with_pki();
        scratch.ok("ca-tool crl --dir ca --out before.crl");
        scratch.ok(&format!("ca-tool revoke --dir ca {victim}.pem"));
        scratch.ok("ca-tool crl --dir ca --out after.crl");
        let serving = |crl| {
            serve(
                &scratch,
                &format!("{SERVER} --client-ca ca/root.pem --crl {crl}"),
            )
        };
        let ((_lenient, lenient), (_strict, strict)) =
            (serving("before.crl"), serving("after.crl"));
        for (flags, mode) in [
            ("", "kemtls"),
            ("--key-cache cache", "kemtls-pdk"),
            ("--server-key server.pem", "kemtls-pdk"),
            ("--session session", "resumed"),
        ] {
            let before = format!("{ROOTS} {CLIENT} --crl before.crl {flags}");
            echo(&scratch, &lenient, &before);
            assert_eq!(echo(&scratch, &lenient, &before).0["mode"], mode);
            let after = match alert_at_server {
                true => format!("{strict} {before}"),
                false => format!("{lenient} {before} --crl after.crl"),
            };
            scratch
                .run(&format!("kemtls client {after}"), "hello")
                .failed(1, &["revoked"]);
        }
    }
}

#[test]
fn intermediates_that_are_held_are_not_sent_and_one_that_cannot_be_read_is_only_missed() {
    let scratch = Scratch::with_pki();
    scratch.ok("ca-tool init --dir other --alg Ed25519");
    let held = "--intermediates other/intermediate.pem --intermediates ca/intermediate.pem";
    let roots = "--client-ca other/root.pem --client-ca ca/root.pem";
    let (_server, address) = serve(&scratch, &format!("{SERVER} {roots} {held}"));
    let bytes = |flags: &str, warning: &str| {
        let (report, said) = echo(
            &scratch,
            &address,
            &format!("--cacert other/root.pem {ROOTS} {CLIENT} {flags}"),
        );
        assert!(said.contains(warning), "{said}");
        ["handshake_bytes_sent", "handshake_bytes_received"]
            .map(|field| report[field].as_u64().unwrap())
    };
    let [sent, received] = bytes("", "");
    let [_, less] = bytes(held, "");
    let intermediate = kem_certs::files::certificates(scratch.path("ca/intermediate.pem")).unwrap();
    assert_eq!(received - less, 5 + intermediate[0].len() as u64);
    assert!(sent < received);
    assert_eq!(
        bytes("--intermediates missing.pem", "going on without")[1],
        received
    );
    assert_eq!(
        bytes("--intermediates ca/root.pem", "no intermediate CA")[1],
        received
    );
}
