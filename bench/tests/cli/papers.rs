use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::Value;

use crate::{assert_extends, assert_fails, bench, number, run, run_in, succeeded};

fn tables(directory: &std::path::Path) -> Value {
    serde_json::from_slice(&fs::read(directory.join("papers.json")).unwrap()).unwrap()
}

#[test]
fn every_published_count_of_public_key_bytes_is_met_but_for_the_talk_s_slips() {
    let directory = tempfile::tempdir().unwrap();
    let line = "papers --out . --only stebila-sizes,stebila-pdk-sizes,schwabe";
    succeeded(run_in(directory.path(), line));
    let data = tables(directory.path());
    let mut counts = 0;
    for table in data["tables"].as_array().unwrap() {
        for row in table["rows"].as_array().unwrap() {
            let label = row["label"].as_str().unwrap();
            let figures = row["figures"].as_array().unwrap().iter();
            for figure in figures.filter(|figure| figure["name"] != "wire_bytes") {
                let missing = number(&figure["published"]) - number(&figure["ours"]);
                // The talk counts two bytes too many for each RSA key, and adds one sum up wrongly.
                let has_rsa = label.contains("errr") || label.contains("RSA");
                let allowed: &[f64] = if has_rsa { &[0.0, 2.0, 4.0] } else { &[0.0] };
                let allowed = if label == "KEMTLS, MLWE, mutual" {
                    &[0.0, 10.0]
                } else {
                    allowed
                };
                assert!(allowed.contains(&missing), "{label}: {figure}");
                counts += 1;
            }
        }
    }
    assert_eq!(counts, 72 + 44 + 8);
    let fixture = serde_json::from_str(include_str!("../fixtures/papers-v1.json")).unwrap();
    assert_extends(&data, &fixture, "papers");

    let page = fs::read_to_string(directory.path().join("papers.html")).unwrap();
    for words in [">modelled<", ">real<", "Left out", "GeMSS key exceeds"] {
        assert!(page.contains(words), "{words}");
    }
    // The files that it leaves can be run again.
    succeeded(run_in(
        directory.path(),
        "sizes --scenarios schwabe-sizes.toml --algorithms algorithms.toml",
    ));
    assert_fails(&run("papers --out x --only nonesuch"), 2, "zheng-cycles");
}

#[test]
fn a_run_that_is_cut_short_keeps_its_finished_tables() {
    let directory = tempfile::tempdir().unwrap();
    let mut command = bench(&["papers", "--only", "schwabe,zheng-cycles", "--out"]);
    let command = command.arg(directory.path()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let mut progress = BufReader::new(child.stderr.take().unwrap()).lines();
    assert!(progress.any(|line| line.unwrap() == "table 2 of 2: zheng-cycles"));
    child.kill().unwrap();
    child.wait().unwrap();
    let data = tables(directory.path());
    assert!(data["complete"] == false && data["tables"][0]["name"] == "schwabe-sizes");
}

#[test]
#[ignore = "takes minutes"]
fn release_only_every_table_has_figures_of_ours() {
    let directory = tempfile::tempdir().unwrap();
    succeeded(run_in(
        directory.path(),
        "papers --out . --quick --samples 1",
    ));
    for table in tables(directory.path())["tables"].as_array().unwrap() {
        let figures = table["rows"].as_array().unwrap().iter();
        let mut figures = figures.flat_map(|row| row["figures"].as_array().unwrap());
        assert!(figures.any(|figure| figure["ours"].is_number()), "{table}");
    }
}
