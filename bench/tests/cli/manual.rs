use std::path::Path;
use std::process::Command;

use crate::succeeded;

#[test]
fn the_three_first_tasks_run_as_written() {
    let blocks = include_str!("../../../docs/lab.md")
        .split("```sh\n")
        .skip(1);
    let script = String::from_iter(blocks.map(|block| block.split("```").next().unwrap()));
    let programs = Path::new(env!("CARGO_BIN_EXE_kemtls-bench")).parent();
    let path = std::env::var("PATH").unwrap();
    let path = format!("{}:{path}", programs.unwrap().display());
    let directory = tempfile::tempdir().unwrap();
    let mut shell = Command::new("sh");
    shell.args(["-ec", &script]).env("PATH", path);
    let output = succeeded(shell.current_dir(directory.path()).output().unwrap());
    let printed = String::from_utf8(output.stdout).unwrap();
    assert!(
        printed.contains("| kemtls, modelled | MyKem | MyKem |"),
        "{printed}"
    );
    let report = std::fs::read_to_string(directory.path().join("study/report.md")).unwrap();
    assert!(
        report.contains("| Stored key, 0-RTT |") && report.contains("(response-against-rtt.svg)")
    );
    assert!(directory.path().join("papers/stebila-sizes.tex").exists());
}
