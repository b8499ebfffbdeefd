//! Runs the `kemtls-bench` binary as a user would. Nothing here judges speed.

mod ca;
mod handshake;
mod kem;
mod network;
mod report;
mod sizes;
mod sntrup;

use std::process::{Command, Output};

const OPERATIONS: [&str; 6] = [
    "keygen",
    "keygen-batch",
    "encaps",
    "encaps-prepared",
    "decaps",
    "decaps-prepared",
];

fn bench(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kemtls-bench"));
    command.args(args).env_remove("MLKEM_BACKEND");
    command
}

fn json_rows(output: &Output) -> Vec<serde_json::Value> {
    serde_json::from_slice(&output.stdout)
        .unwrap_or_else(|error| panic!("{error}: {}", stderr(output)))
}

fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

/// Runs a command line whose arguments hold no spaces.
fn run(line: &str) -> Output {
    bench(&Vec::from_iter(line.split(' '))).output().unwrap()
}

/// The rows of a command that must succeed.
fn rows_of(line: &str) -> Vec<serde_json::Value> {
    let output = run(&format!("{line} --json"));
    assert!(output.status.success(), "{line}: {}", stderr(&output));
    json_rows(&output)
}

fn number(value: &serde_json::Value) -> f64 {
    value
        .as_f64()
        .unwrap_or_else(|| panic!("{value} is no number"))
}

#[track_caller]
fn assert_fails(output: &Output, code: i32, words: &str) {
    let message = stderr(output);
    assert_eq!(output.status.code(), Some(code), "{message}");
    assert!(message.contains(words), "{message}");
}
