use serde_json::Value;

use crate::{assert_fails, json_rows, number, rows_of, run};

fn assert_counted_and_not_timed(row: &Value) {
    assert!(number(&row["failures"]) > 0.0, "{row}");
    assert_eq!(row["handshakes"], 0, "{row}");
    for figure in [
        "server_us",
        "client_us",
        "server_public_key_us",
        "bulk_mb_per_s",
    ] {
        assert!(row[figure].is_null(), "{row}");
    }
    assert_eq!(row["connections_per_second"], serde_json::json!({}));
}

#[test]
fn a_signed_scenario_is_measured_beside_rustls_on_both_providers() {
    let rows = rows_of("handshake --quick --group MLKEM768 --leaf ECDSA-P256 --ca ECDSA-P256");
    let names = Vec::from_iter(rows.iter().map(|row| row["implementation"].clone()));
    assert_eq!(names, ["rustls", "rustls-kem-suite", "ours"]);
    for row in &rows {
        assert_eq!(
            (&row["mode"], &row["mutual"]),
            (&"tls13".into(), &false.into())
        );
        assert_eq!(row["failures"], 0);
        let (server, client) = (&row["server_memory"], &row["client_memory"]);
        for figure in [
            &row["server_us"],
            &row["client_us"],
            &row["bulk_mb_per_s"],
            &row["quic_bulk_mb_per_s"],
            &row["connections_per_second"]["portable"],
            &server["idle_heap"],
        ] {
            assert!(number(figure) > 0.0, "{row}");
        }
        assert!(number(&client["peak_heap"]) > number(&client["idle_heap"]));
        assert!(row["connections_per_second_error"]["portable"].is_number());
        let has_public_key_time = row["server_public_key_us"].is_number();
        assert_eq!(has_public_key_time, row["implementation"] == "ours");
    }
}

#[test]
fn every_mode_runs_with_a_client_certificate() {
    let modes = "tls13,tls13-cached,kemtls,kemtls-pdk,resumed";
    let flags =
        "--group MLKEM512 --ca ECDSA-P256 --leaf ML-KEM-512,ECDSA-P256 --mutual --key-cache";
    let rows = rows_of(&format!(
        "handshake --quick --only cpu --mode {modes} {flags}"
    ));
    for mode in modes.split(',') {
        let ours = |row: &&Value| row["mode"] == mode && row["implementation"] == "ours";
        assert!(number(&rows.iter().find(ours).unwrap()["server_us"]) > 0.0);
    }
}

#[test]
fn only_our_rows_get_a_warm_twin_and_only_when_asked() {
    let flags = "handshake --quick --only cpu --leaf ECDSA-P256 --ca ECDSA-P256 --group X25519";
    let kinds = |flags: &str| {
        let rows = rows_of(flags).into_iter();
        Vec::from_iter(rows.map(|row| (row["implementation"] == "ours", row["warm"] == true)))
    };
    assert_eq!(kinds(flags), [(false, false), (true, false)]);
    assert_eq!(
        kinds(&format!("{flags} --warm")),
        [(false, false), (true, false), (true, true)]
    );
}

#[test]
fn a_chain_that_is_too_long_for_rustls_is_measured_in_ours_alone() {
    let flags = "--leaf Ed25519 --ca Ed25519 --depth 2 --extra-bytes 30000";
    let rows = rows_of(&format!("handshake --quick --only cpu {flags}"));
    assert!(rows.len() == 1 && rows[0]["implementation"] == "ours");
}

#[test]
fn an_untrusted_chain_fails_in_every_implementation() {
    let flags = "--mode tls13,kemtls,kemtls-pdk --leaf ECDSA-P256,ML-KEM-512 --ca ECDSA-P256";
    let output = run(&format!(
        "handshake --quick --json {flags} --inject untrusted-chain"
    ));
    assert_fails(&output, 1, "handshakes failed and are in no figure");
    let rows = json_rows(&output);
    assert_eq!(rows.len(), 5);
    rows.iter().for_each(assert_counted_and_not_timed);
}

#[test]
fn a_handshake_that_succeeds_in_another_mode_is_a_failure() {
    let flags = "--mode tls13-cached,kemtls-pdk,resumed --group MLKEM512 --ca ECDSA-P256";
    let output = run(&format!(
        "handshake --quick --json {flags} --inject stale-key"
    ));
    assert_fails(&output, 1, "ended as tls13, not as tls13-cached");
    let rows = json_rows(&output);
    rows.iter().for_each(assert_counted_and_not_timed);
    assert_eq!(
        rows[1]["error"],
        "the handshake ended as kemtls, not as kemtls-pdk"
    );
    assert_eq!(
        rows[2]["error"],
        "the handshake ended as kemtls, not as resumed"
    );
}

#[test]
#[cfg(target_os = "linux")]
fn memory_alone_shows_the_idle_connection() {
    let output = crate::succeeded(run("handshake --quick --only memory --mode kemtls-pdk"));
    let tables = String::from_utf8(output.stdout).unwrap();
    assert!(tables.contains("idle server: heap bytes"), "{tables}");
    assert!(!tables.contains("MB/s"), "{tables}");
}
