//! Runs the `kemtls-bench` binary as a user would. Nothing here judges speed.

mod ca;
mod compare;
mod handshake;
mod kem;
#[cfg(unix)]
mod manual;
mod models;
mod network;
mod papers;
mod primitives;
mod quic;
mod report;
mod scenarios;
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

/// Runs a command line in a directory with these files.
fn run_with(files: &[(&str, &[u8])], line: &str) -> Output {
    let directory = tempfile::tempdir().unwrap();
    for (name, contents) in files {
        std::fs::write(directory.path().join(name), contents).unwrap();
    }
    run_in(directory.path(), line)
}

fn run_in(directory: &std::path::Path, line: &str) -> Output {
    let mut command = bench(&Vec::from_iter(line.split(' ')));
    command.current_dir(directory).output().unwrap()
}

#[track_caller]
fn succeeded(output: Output) -> Output {
    assert!(output.status.success(), "{}", stderr(&output));
    output
}

/// Every field of `old` is still in `new`, with the same type.
fn assert_extends(new: &serde_json::Value, old: &serde_json::Value, path: &str) {
    match (new, old) {
        (serde_json::Value::Object(new), serde_json::Value::Object(old)) => {
            for (name, old) in old {
                let new = new
                    .get(name)
                    .unwrap_or_else(|| panic!("{path}.{name} is gone"));
                assert_extends(new, old, &format!("{path}.{name}"));
            }
        }
        (serde_json::Value::Array(new), serde_json::Value::Array(old)) => {
            assert_extends(&new[0], &old[0], path)
        }
        (serde_json::Value::Null, _) | (_, serde_json::Value::Null) => {}
        _ => assert_eq!(
            std::mem::discriminant(new),
            std::mem::discriminant(old),
            "{path}"
        ),
    }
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
