//! Files, names and clocks that are not as they should be.

use super::*;

#[test]
fn no_file_name_or_argument_steers_the_terminal() {
    let scratch = Scratch::with_ca();
    let name = "a\x1b[2J\x07\r\u{9b}\u{202e}z";
    scratch.write(name, scratch.read("server.pem"));
    for line in [
        "verify --cacert ca/root.pem NAME",
        "verify --cacert NAME.missing server.pem",
        "keygen --out NAME",
        "keygen --out x --alg NAME",
        "list --dir NAME.missing",
        "revoke --dir ca --NAME",
        "NAME",
    ] {
        let arguments = line.split(' ').map(|word| word.replace("NAME", name));
        let output = scratch
            .command(BINARY, "")
            .args(arguments)
            .output()
            .unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        let steers = |c: char| (c.is_control() && c != '\n') || c == '\u{202e}';
        assert!(text.contains('z') && !text.contains(steers), "{text:?}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn inspect_takes_little_memory_for_the_largest_files() {
    let scratch = Scratch::new();
    let json = format!("{{\"a\":[{}0]}}", "0,".repeat((8 << 20) - 9));
    let items = b"\x30\x04\x30\x00\x04\x00".repeat((16 << 20) / 6);
    for (file, cause) in [(json.into_bytes(), "too large"), (items, "items")] {
        scratch.write("large", file);
        let output = scratch.shell("ulimit -c 0; ulimit -d 131072; ca-tool inspect large");
        assert_has(
            &String::from_utf8_lossy(&output.stderr),
            &["large: ", cause],
        );
    }
}

#[test]
fn no_item_of_a_file_is_skipped_in_silence() {
    let scratch = Scratch::with_ca();
    scratch.ok("issue --dir ca --out other db");
    let block = |label| format!("-----BEGIN {label}-----\nAA==\n-----END {label}-----\n");
    let said = |file: &str, extra: &str, line: &str| {
        scratch.write("mixed", scratch.read(file) + extra);
        scratch.ok(line)
    };
    let as_roots = |extra: &str| said("ca/root.pem", extra, "verify --cacert mixed server.pem");
    let as_chain = |extra: &str, line| said("server.pem", extra, line);
    assert_has(
        &as_roots(&block("TRUSTED CERTIFICATE")),
        &["warning: mixed: skipped", "openssl x509"],
    );
    assert_has(
        &as_roots(&scratch.read("ca/root.crl")),
        &["warning: mixed: skipped a CRL"],
    );
    assert_has(
        &as_roots(&scratch.read("other.pub")),
        &["warning: mixed: skipped a public key"],
    );
    assert_has(
        &as_chain(&block("PKCS7"), "inspect mixed"),
        &["warning", "openssl pkcs7"],
    );
    for line in [
        "verify --cacert ca/root.pem mixed",
        "verify --cacert ca/root.pem --key server.key mixed",
        "issue --dir ca --force --out again --pubkey mixed db",
    ] {
        assert_has(
            &as_chain(&scratch.read("other.pem"), line),
            &["warning: mixed: skipped", "CN=db"],
        );
        let usual =
            scratch.read("ca/root.pem") + &block("EC PARAMETERS") + &scratch.read("server.key");
        assert!(!as_chain(&usual, line).contains("warning"));
    }
}

#[test]
#[ignore = "needs faketime"]
fn a_clock_before_1970_is_an_error() {
    let scratch = Scratch::with_ca();
    for line in [
        "init --dir new",
        "issue --dir ca --out x db",
        "list --dir ca",
    ] {
        let output = scratch.shell(&format!("faketime '1960-01-01' ca-tool {line}"));
        assert_eq!(output.status.code(), Some(1));
        assert_has(&String::from_utf8_lossy(&output.stderr), &["before 1970"]);
    }
}
