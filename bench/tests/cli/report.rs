use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::{assert_extends, assert_fails, bench, run_in, stderr, succeeded};

const RELEASED: &str = include_str!("../fixtures/report-v1.json");

fn report(directory: &Path) -> Command {
    let line = "report --quick --link stream --rtt 2,4 --samples 3 \
        --mode kemtls --group MLKEM512 --ca ECDSA-P256 --out";
    let mut command = bench(&Vec::from_iter(line.split(' ')));
    command.arg(directory).env("MLKEM_BACKEND", "portable");
    command
}

#[test]
fn the_page_stands_alone_and_the_data_keeps_its_format() {
    let parent = tempfile::tempdir().unwrap();
    let directory = parent.path().join("a&b's lab");
    let output = report(&directory).output().unwrap();
    assert!(output.status.success(), "{}", stderr(&output));
    let read = |name| fs::read_to_string(directory.join(name)).unwrap();

    let page = read("report.html");
    assert_eq!(page.matches("<svg ").count(), 6);
    for unwanted in ["<script", "src=", "href=", "a&b", "NaN", "has not finished"] {
        assert!(!page.contains(unwanted), "{unwanted}");
    }
    assert!(page.contains("a&amp;b's lab") && page.contains("rustls 0.23"));
    assert!(page.contains(&read("bytes.svg")));
    let markdown = read("report.md");
    assert!(markdown.contains("](response-against-rtt.svg)"));
    assert!(!markdown.contains("](response-against-loss.svg)"));
    assert!(read("network.tex").contains("\\begin{tabular}{l"));
    assert!(!page.contains("<details") && page.contains("has no slow start"));

    let data: Value = serde_json::from_str(&read("report.json")).unwrap();
    let fixture = serde_json::from_str(RELEASED).unwrap();
    assert_extends(&data, &fixture, "report");
    assert_eq!(
        (&data["format_version"], &data["complete"]),
        (&1.into(), &true.into())
    );
    for (file, key) in [
        ("sizes.csv", "sizes"),
        ("kem.csv", "kem"),
        ("network.csv", "network"),
    ] {
        assert_eq!(
            read(file).lines().count(),
            1 + data[key].as_array().unwrap().len()
        );
    }
    assert_eq!(read("network-samples.csv").lines().count(), 1 + 2 * 3);

    // Drawn again in place, the page is the same and the samples stay.
    fs::remove_file(directory.join("report.html")).unwrap();
    succeeded(run_in(&directory, "report --out . --from report.json"));
    assert_eq!(read("report.html"), page);
    assert_eq!(read("network-samples.csv").lines().count(), 1 + 2 * 3);
}

#[test]
fn a_run_that_is_cut_short_keeps_what_it_finished() {
    let directory = tempfile::tempdir().unwrap();
    let mut child = report(directory.path())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut progress = BufReader::new(child.stderr.take().unwrap()).lines();
    assert!(progress.any(|line| line.unwrap() == "measuring the KEMs"));
    child.kill().unwrap();
    child.wait().unwrap();
    let read = |name| fs::read_to_string(directory.path().join(name)).unwrap();
    let data: Value = serde_json::from_str(&read("report.json")).unwrap();
    assert_eq!(data["complete"], false);
    assert_eq!(data["sizes"][0]["mode"], "kemtls");
    assert!(read("report.html").contains("has not finished"));
}

#[test]
fn a_directory_that_cannot_be_made_is_named() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let output = report(&file.path().join("lab")).output().unwrap();
    assert_fails(&output, 1, "cannot create");
}

/// Draws this `report.json`, and gives the result and the page.
fn redraw(json: &str, flags: &str) -> (std::process::Output, String) {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("in.json"), json).unwrap();
    let line = format!("report --out . --from in.json{flags}");
    let output = run_in(directory.path(), &line);
    let page = fs::read_to_string(directory.path().join("report.html"));
    (output, page.unwrap_or_default())
}

#[test]
fn a_released_report_opens_whole_or_in_part() {
    let (output, page) = redraw(RELEASED, "");
    succeeded(output);
    for figure in ["5065", "15305", "103.0", "15.8 [?, ?]", "2.25 (+12.4%)"] {
        assert!(page.contains(&format!(">{figure}<")), "{figure}");
    }
    assert!(page.contains("The link calibrated badly: 1479.7093 Mbit/s for 1000."));
    let (_, page) = redraw(RELEASED, " --only sizes");
    assert!(page.contains(">5065<") && !page.contains(">15305<"));
}

#[test]
fn a_late_link_censoring_and_open_intervals_reach_the_page() {
    let mut data: Value = serde_json::from_str(RELEASED).unwrap();
    let mut row = data["network"][0].clone();
    row["loss_percent"] = 25.into();
    row["lag_ms_p50"] = 9.0.into();
    row["timeouts"] = 1.into();
    row["timeout_ms"] = 30_000.into();
    row["response_ms_p95"] = 30_000.0.into();
    row["response_ms_p95_bound"] = "at-least".into();
    data["network"].as_array_mut().unwrap().push(row);
    let (_, page) = redraw(&data.to_string(), "");
    let arrow = "stroke-dasharray=\"1 2\"";
    for words in [
        "the link ran late",
        "connections stalled",
        "≥ 30000.0 [15.8, ?]",
        arrow,
    ] {
        assert!(page.contains(words), "{words}");
    }
}

#[test]
fn a_damaged_report_gives_its_cause_and_its_text_stays_text() {
    for (json, words) in [
        (&RELEASED[..900], "EOF while parsing"),
        ("{}", "missing field `format_version`"),
        ("[1]", "has no rows"),
        (r#"{"format_version": 2}"#, "version 2"),
        (&RELEASED.replace("5065", "-1"), "invalid value"),
    ] {
        assert_fails(&redraw(json, "").0, 1, words);
    }
    let hostile = (RELEASED.replace("MLKEM512", r"<script>\u001b[2J"))
        .replace("15.782", "5e-324")
        .replace("103.04", "1e308")
        .replace("4047", &u64::MAX.to_string());
    let (output, page) = redraw(&hostile, "");
    assert!(!page.contains("<script") && !page.contains('\x1b'));
    assert!(page.contains("&lt;script&gt;") && !succeeded(output).stderr.contains(&0x1b));
}

#[test]
fn the_findings_tell_the_losses_too() {
    let directory = tempfile::tempdir().unwrap();
    let line = "report --out . --only sizes --mode tls13,kemtls --mutual";
    succeeded(run_in(directory.path(), line));
    let text = fs::read_to_string(directory.path().join("report.md")).unwrap();
    let findings = text.split("\n\n").nth(1).unwrap();
    assert!(
        findings.contains("The bytes on the wire are lower in 1 of 1"),
        "{findings}"
    );
    assert!(findings.contains("before the request are higher in 1 of 1"));
    assert!(!text.contains("## Latency"));

    let file = "scenario = [{ mode = ['tls13', 'kemtls'] }, { label = 'odd', mutual = true }]";
    fs::write(directory.path().join("s.toml"), file).unwrap();
    succeeded(run_in(
        directory.path(),
        "report --out . --only sizes --scenarios s.toml",
    ));
    let text = fs::read_to_string(directory.path().join("report.md")).unwrap();
    assert!(
        text.contains("for want of such a signed one: “odd”."),
        "{text}"
    );
}
