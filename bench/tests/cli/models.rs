use serde_json::{Value, json};

use crate::{assert_fails, json_rows, number, run, run_with, stderr, succeeded};

/// Its times are so long, and so unlike, that each sum tells which operations were paid for.
const MODELS: &[u8] = include_bytes!("../fixtures/algorithms-v1.toml");

fn with_models(line: &str) -> Vec<Value> {
    let line = format!("{line} --json --algorithms m.toml");
    json_rows(&succeeded(run_with(&[("m.toml", MODELS)], &line)))
}

#[test]
fn a_model_has_its_sizes_in_a_real_handshake_and_is_marked() {
    let rows = with_models("sizes --group sikec,MLKEM512 --leaf SIKE-c,ML-KEM-512 --ca Mine");
    let figures = rows
        .iter()
        .map(|row| json!([row["modelled"], row["public_key_bytes"]]));
    let sums = [300 + 300, 1568 + 300, 300 + 1568, 1568 + 1568];
    assert_eq!(
        Vec::from_iter(figures),
        sums.map(|sum| json!([true, sum + 7 + 30 + 7]))
    );
    assert_eq!(with_models("sizes --leaf X-Wing")[0]["modelled"], false);
    let table = run("sizes --group NTRU --label mine").stdout;
    assert!(
        String::from_utf8(table)
            .unwrap()
            .contains("kemtls, modelled")
    );
}

#[test]
fn each_side_is_charged_the_times_of_its_operations() {
    let tenths = |flags: &str| {
        let line = format!("handshake --quick --only cpu,memory --group SIKE-c --ca Mine {flags}");
        let rows = with_models(&line);
        assert!(rows.len() == 1 && rows[0]["server_memory"].is_object());
        ["client_us", "server_us"].map(|side| (number(&rows[0][side]) / 1e5).round() as u32)
    };
    assert_eq!(tenths("--leaf Mine"), [1 + 4 + 3 * 8, 2 + 16]);
    assert_eq!(tenths("--leaf SIKE-c"), [1 + 4 + 2 + 2 * 8, 2 + 4]);
    assert_eq!(tenths("--leaf SIKE-c --device server"), [0, 2 + 4]);
}

#[test]
fn on_the_link_a_model_takes_its_time() {
    let row = &with_models("network --link stream --rtt 0 --samples 1 --group SIKE-c")[0];
    assert!(number(&row["request_ms_p50"]) >= 700.0);
    // The client has authenticated the server before it signs.
    let flags = "--leaf Ed25519 --ca Ed25519 --client-leaf Mine";
    let row = &with_models(&format!(
        "network --link stream --rtt 0 --samples 1 {flags}"
    ))[0];
    assert!(number(&row["request_ms_p50"]) - number(&row["authenticated_ms_p50"]) >= 1600.0);
}

#[test]
fn a_chain_under_another_model_key_is_refused() {
    let output = run("sizes --ca Rainbow --inject untrusted-chain");
    assert_fails(&output, 1, "the client gave up");
}

#[test]
fn a_key_that_fits_no_certificate_is_never_sent_and_the_client_s_own_is_named() {
    assert_fails(&run("sizes --ca GeMSS"), 2, "too large for a certificate");
    let output = succeeded(run("sizes --leaf McEliece-r3 --mutual --json"));
    assert_eq!(json_rows(&output)[0]["client_leaf"], "ML-KEM-768");
    assert!(stderr(&output).contains("so the client has ML-KEM-768"));
}

#[test]
fn a_bad_file_of_algorithms_gets_its_line_and_cause() {
    let good = std::str::from_utf8(MODELS).unwrap();
    for (from, to, words) in [
        (
            "public_key = 30",
            "public_key = -30",
            "line 13: invalid value",
        ),
        (
            "signature = 7",
            "signature = 0",
            "line 11: the signature of Mine must have 1 to",
        ),
        (
            "sign_us = 1600000",
            "sign_us = nan",
            "line 11: the times of Mine",
        ),
        ("sign_us", "sing_us", "line 15: unknown field `sing_us`"),
        ("ciphertext = 200", "", "line 3: missing field `ciphertext`"),
        ("\"Mine\"", "\"ml_dsa_44\"", "is a real algorithm"),
        ("\"Mine\"", "\"sike-C\"", "line 11: sike-C is defined twice"),
        ("\"Mine\"", "\"a,b\"", "letters and digits"),
        (
            "version = 1",
            "version = 2",
            "line 1: this program reads version 1 only",
        ),
        (good, "", "there is no [[kem]] or [[signature]]"),
    ] {
        let file = good.replace(from, to);
        let output = run_with(&[("m.toml", file.as_bytes())], "sizes --algorithms m.toml");
        assert_fails(&output, 1, words);
    }
}
