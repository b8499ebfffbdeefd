use crate::{assert_fails, number, rows_of, run};

#[test]
fn groups_kems_and_signatures_are_timed_in_nanoseconds_and_cycles() {
    let rows = rows_of("primitives --quick --algorithm x25519,ECDSA-P256");
    let name = |row: &serde_json::Value| format!("{} {}", row["kind"], row["operation"]);
    assert_eq!(
        Vec::from_iter(rows.iter().map(name))
            .join(", ")
            .replace('"', ""),
        "group keygen, group encaps, group decaps, kem encaps, kem decaps, \
         signature sign, signature verify"
    );
    for row in &rows {
        assert!(number(&row["ns"]) > 0.0);
        assert_eq!(row["cycles"].is_number(), cfg!(target_arch = "x86_64"));
    }
    assert_fails(&run("primitives --algorithm nonesuch"), 2, "ML-DSA-65");
}
