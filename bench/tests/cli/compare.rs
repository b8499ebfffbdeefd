use serde_json::{Value, json};

use crate::{assert_fails, json_rows, run, run_with, stderr, succeeded};

const RELEASED: &[u8] = include_bytes!("../fixtures/report-v1.json");

#[test]
fn only_a_change_beyond_both_intervals_counts() {
    let mut changed: Value = serde_json::from_slice(RELEASED).unwrap();
    changed["cpu"] = "another".into();
    changed["sizes"][0]["wire_bytes"] = 4052.into();
    // They were 103 ± 52 and 467 ± 74.
    changed["handshake"][0]["server_us"] = 150.0.into();
    changed["handshake"][0]["client_us"] = 700.0.into();
    let changed = changed.to_string();
    let files = [("a", RELEASED), ("b", changed.as_bytes())];
    let output = succeeded(run_with(&files, "compare a b --json"));
    let rows = json_rows(&output);
    let of = |figure: &str| {
        let row = rows.iter().find(|row| row["figure"] == figure).unwrap();
        json!([row["verdict"], row["change_percent"]])
    };
    assert_eq!(of("wire_bytes"), json!(["lower", -20.0]));
    assert_eq!(of("round_trips"), json!(["same", 0.0]));
    assert_eq!(of("server_us"), json!(["unclear", 45.57]));
    assert_eq!(of("client_us"), json!(["higher", 49.85]));
    assert!(stderr(&output).contains("\"another, 2 cores\" in B"));
}

#[test]
fn the_output_of_a_command_is_a_run_too_and_labels_match_its_rows() {
    let [a, b] = ["MLKEM512", "MLKEM768"]
        .map(|group| run(&format!("sizes --json --label mine --group {group}")).stdout);
    let rows = json_rows(&run_with(&[("a", &a), ("b", &b)], "compare a b --json"));
    assert_eq!(
        json!([rows[0]["row"], rows[0]["verdict"]]),
        json!(["mine", "higher"])
    );
    let output = run_with(&[("a", &a), ("b", RELEASED)], "compare a b");
    assert_fails(&output, 1, "no row in common");
}
