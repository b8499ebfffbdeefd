//! The `ca` command.

use crate::{number, rows_of};

#[test]
fn each_row_is_set_against_its_baseline_and_a_proof_fits_64_mib() {
    let rows = rows_of("ca --quick");
    let labels = rows
        .iter()
        .map(|row| ["operation", "baseline"].map(|field| row[field].as_str().unwrap()));
    assert_eq!(
        Vec::from_iter(labels),
        [
            ["prove", "keygen"],
            ["verify", "keygen"],
            ["part of keygen", "881280 single permutations"]
        ]
    );
    for row in &rows {
        let ratio = number(&row["ns"]) / number(&row["baseline_ns"]);
        assert!((number(&row["ratio"]) / ratio - 1.0).abs() < 0.02, "{row}");
    }
    let [prover, verifier] = [0, 1].map(|at| row_mib(&rows[at]));
    assert!(0.0 < verifier && verifier < prover && prover < 64.0);
}

fn row_mib(row: &serde_json::Value) -> f64 {
    number(&row["memory_bytes"]) / 1048576.0
}

#[test]
#[ignore = "makes an XMSS key, which takes up to a minute"]
fn release_only_the_lab_takes_an_xmss_ca() {
    let bytes = |ca: &str| {
        let rows = rows_of(&format!("sizes --mode kemtls --root Ed25519 --ca {ca}"));
        number(&rows[0]["public_key_bytes"])
    };
    // Both have keys of 32 bytes, so only the leaf's signature differs.
    assert_eq!(bytes("XMSSMT-S1") - bytes("Ed25519"), 979.0 - 64.0);
}
