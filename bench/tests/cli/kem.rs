use mlkem_avx512::Backend;

use crate::{OPERATIONS, bench, json_rows, stderr};

#[test]
fn kem_compares_every_operation_on_every_back_end_with_a_peer() {
    let output = bench(&["kem", "--quick", "--json", "--algorithm", "mlkem768"])
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", stderr(&output));
    let rows = json_rows(&output);
    for backend in Backend::available() {
        for operation in OPERATIONS {
            let ours = format!("ours-{backend}");
            let row = rows
                .iter()
                .find(|row| row["operation"] == operation && row["implementation"] == ours)
                .unwrap();
            assert_eq!(row["algorithm"], "ML-KEM-768");
            assert!(row["ns"].as_f64().unwrap() > 0.0);
            assert!(row["times_best_peer"].is_number());
            assert_eq!(row["times_oqs"].is_number(), cfg!(feature = "oqs"));
        }
    }
    for name in Backend::NAMES
        .iter()
        .filter(|name| Backend::from_name(name).is_err())
    {
        assert!(stderr(&output).contains(&format!("skipped: the {name} back end")));
    }
}

#[test]
fn an_unknown_algorithm_is_wrong_usage_and_lists_the_known_ones() {
    let output = bench(&["kem", "--algorithm", "kyber"]).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(stderr(&output).contains("ML-KEM-768-RH"));
}

#[test]
fn an_unknown_back_end_is_an_error() {
    let output = bench(&["kem"])
        .env("MLKEM_BACKEND", "neon")
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(stderr(&output).contains("MLKEM_BACKEND is \"neon\": unknown ML-KEM back end"));
}

#[test]
fn timing_fails_exactly_when_a_row_has_the_wrong_verdict() {
    let mut command = bench(&["timing", "--samples", "1000", "--json"]);
    let output = command
        .env("MLKEM_BACKEND", Backend::detect().name())
        .output()
        .unwrap();
    let rows = json_rows(&output);
    assert_eq!(rows.len(), 17);
    assert_eq!(
        output.status.success(),
        rows.iter().all(|row| row["control"] == row["leak"])
    );
}
