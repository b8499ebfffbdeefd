use serde_json::{Value, json};

use crate::{assert_fails, number, rows_of, run};

fn level_1(mode: &str, flags: &str) -> Value {
    let leaf = if mode.starts_with("tls13") {
        "ML-DSA-44"
    } else {
        "mlkem512"
    };
    let line = format!("sizes --mode {mode} --group MLKEM512 --leaf {leaf} --ca ML-DSA-44{flags}");
    rows_of(&line).remove(0)
}

#[test]
fn public_key_bytes_equal_the_published_ones() {
    let (omitted, mutual) = (" --omit-intermediate", " --omit-intermediate --mutual");
    for (mode, flags, bytes) in [
        ("tls13", omitted, 7720),
        ("tls13", "", 11452),
        ("kemtls", omitted, 5556),
        ("kemtls", "", 9288),
        ("kemtls", mutual, 9544),
        ("tls13-cached", omitted, 3988),
        ("tls13-cached", mutual, 10140),
        ("kemtls-pdk", omitted, 2336),
        ("kemtls-pdk", "", 2336),
        ("kemtls-pdk", mutual, 6324),
    ] {
        let row = level_1(mode, flags);
        assert_eq!(row["public_key_bytes"], bytes, "{mode}{flags}");
        // The talk's terms add up to ours.
        let printed = if bytes == 9544 { 9554 } else { bytes };
        assert_eq!(row["published_public_key_bytes"], printed, "{mode}{flags}");
    }
}

#[test]
fn kemtls_with_its_intermediate_is_no_longer_than_published() {
    let row = level_1("kemtls", "");
    assert!(number(&row["wire_bytes"]) <= 10471.0, "{row}");
    let objects = row["objects"].as_array().unwrap().iter();
    let objects = objects.map(|object| json!([object["sender"], object["name"], object["bytes"]]));
    let expected = json!([
        ["client", "ephemeral key", 800],
        ["server", "ephemeral ciphertext", 768],
        ["server", "leaf key", 800],
        ["server", "signature on the leaf", 2420],
        ["server", "intermediate key", 1312],
        ["server", "signature on the intermediate", 2420],
        ["client", "authentication ciphertext", 768],
    ]);
    assert_eq!(Value::from_iter(objects), expected);
}

#[test]
fn round_trips_show_where_kemtls_pays() {
    for (mode, flags, expected) in [
        ("tls13", "", [1, 1, 1]),
        ("kemtls", "", [1, 2, 2]),
        ("kemtls", " --mutual", [2, 3, 3]),
        ("kemtls-pdk", "", [1, 1, 1]),
        ("kemtls-pdk", " --early-data", [0, 1, 1]),
        ("kemtls-pdk", " --mutual --retry", [4, 4, 4]),
        ("kemtls-pdk", " --mutual --retry --key-cache", [4, 4, 4]),
    ] {
        let row = level_1(mode, flags);
        let trips = ["", "_to_authentication", "_to_greeting"];
        let trips = trips.map(|name| row[format!("round_trips{name}")].as_u64().unwrap());
        assert_eq!(trips, expected, "{mode}{flags}");
    }
}

#[test]
fn a_flight_is_held_against_the_initial_window() {
    let exceeds = |flags: &str| {
        let rows = rows_of(&format!("sizes --mode tls13,kemtls{flags}"));
        Value::from_iter(rows.iter().map(|row| row["exceeds_initial_window"].clone()))
    };
    assert_eq!(exceeds(""), json!([true, false]));
    assert_eq!(exceeds(" --initial-window 11"), json!([false, false]));
}

#[test]
fn the_standard_table_covers_every_mode_and_says_how_to_get_liboqs() {
    let output = run("sizes --json");
    let rows = crate::json_rows(&output);
    for mode in ["tls13", "tls13-cached", "kemtls", "kemtls-pdk"] {
        for group in ["MLKEM512", "MLKEM768", "MLKEM1024", "X25519MLKEM768"] {
            let matching = rows
                .iter()
                .filter(|row| row["mode"] == mode && row["group"] == group);
            let mutual = Vec::from_iter(matching.map(|row| row["mutual"] == true));
            assert!(
                mutual.contains(&true) && mutual.contains(&false),
                "{mode} {group}"
            );
        }
    }
    let is_ntru_only = |row: &Value| row["leaf"] == "sntrup761" && row["ca"] == "Falcon-512";
    assert_eq!(rows.iter().any(is_ntru_only), cfg!(feature = "oqs"));
    let says_how = crate::stderr(&output).contains("--features oqs");
    assert_eq!(says_how, !cfg!(feature = "oqs"));
}

#[cfg(feature = "oqs")]
#[test]
fn a_key_too_large_for_a_certificate_is_pinned() {
    let rows = rows_of("sizes --leaf Classic-McEliece-348864 --group MLKEM512");
    assert_eq!(rows[0]["mode"], "kemtls-pdk");
    assert_eq!(rows[0]["public_key_bytes"], 800 + 768 + 96);
    let output = run("sizes --leaf Classic-McEliece-348864 --mode kemtls");
    assert_fails(&output, 2, "too large for a certificate");
}

#[cfg(not(feature = "oqs"))]
#[test]
fn an_algorithm_of_liboqs_says_how_to_get_it() {
    assert_fails(&run("sizes --ca falcon512"), 2, "--features oqs");
}

#[test]
fn scenarios_that_cannot_be_are_wrong_usage() {
    for (flags, words) in [
        ("--mode kemtls --leaf ML-DSA-65", "needs a KEM key"),
        (
            "--mode tls13,kemtls --leaf ML-KEM-768",
            "needs a signing key",
        ),
        (
            "--mode tls13 --leaf ML-DSA-44,X-Wing",
            "needs a signing key",
        ),
        ("--mode quic", "kemtls-pdk"),
        ("--group nonesuch", "X25519MLKEM768"),
        ("--mode kemtls --key-cache", "needs --mode kemtls-pdk"),
        ("--mode kemtls --inject stale-key", "stores nothing"),
    ] {
        assert_fails(&run(&format!("sizes {flags}")), 2, words);
    }
}

#[test]
fn a_failed_handshake_has_no_size() {
    let output = run("sizes --inject untrusted-chain");
    assert_fails(&output, 1, "the client gave up");
    assert!(output.stdout.is_empty());
}
