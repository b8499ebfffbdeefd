//! The commands of the README and of the manual, as written but for the port.

#![cfg(unix)]

use kemtls_tests::process::{Running, Scratch, program};

/// Runs a page's `sh` blocks in order, in one empty folder. Returns what they printed.
fn run_commands(page: &str) -> String {
    let blocks = page.split("```sh\n").skip(1);
    let script: String = blocks
        .map(|block| block.split("```").next().unwrap())
        .collect();
    let (scratch, programs) = (Scratch::empty(), Scratch::empty());
    for name in ["kemtls", "ca-tool"] {
        std::os::unix::fs::symlink(program(name), programs.path(name)).unwrap();
    }
    let path = std::env::var("PATH").unwrap();
    let path = format!("{}:{path}", programs.path("").display());

    let (mut server, mut port, mut printed) = (None, "4433".to_owned(), String::new());
    for line in script.replace("\\\n", "").lines() {
        if line.starts_with("kemtls server") {
            let (running, address) = scratch.listen(&format!("{line} --listen 127.0.0.1:0"));
            port = address.rsplit(':').next().unwrap().to_owned();
            server.replace(running);
        } else if !line.starts_with("cargo ") {
            let mut shell = scratch.command("sh -c");
            shell.arg(line.replace("4433", &port)).env("PATH", &path);
            let finished = Running::spawn(shell).finish();
            let expected = i32::from(line.ends_with("# fails"));
            assert_eq!(finished.code, Some(expected), "{line}: {finished:#?}");
            let is_echo = line.starts_with("echo hello | kemtls client");
            assert!(!is_echo || finished.stdout.ends_with("hello\n"), "{line}");
            printed += &finished.stdout;
        }
    }
    printed
}

#[test]
fn the_readmes_reach_a_reply() {
    for page in [
        include_str!("../../../README.md"),
        include_str!("../../../kemtls-cli/README.md"),
    ] {
        assert!(run_commands(page).ends_with("hello\n"));
    }
}

#[test]
fn the_page_on_the_command_works() {
    assert!(run_commands(include_str!("../../../docs/cli.md")).contains("hello\n"));
}

#[test]
fn the_page_on_quic_works() {
    let printed = run_commands(include_str!("../../../docs/quic.md"));
    assert!(printed.ends_with("first\nhello\n"), "{printed}");
}

#[test]
fn the_page_on_troubleshooting_works() {
    let printed = run_commands(include_str!("../../../docs/troubleshooting.md"));
    assert!(printed.contains("localhost") && printed.ends_with("hello\n"));
}

#[test]
fn the_page_on_algorithms_works() {
    assert!(run_commands(include_str!("../../../docs/algorithms.md")).ends_with("hello\n"));
}

#[test]
fn the_page_on_certificates_works_and_shows_every_subcommand() {
    let page = include_str!("../../../docs/certificates.md");
    assert!(run_commands(page).contains("api.pem: OK"));
    let help = Scratch::empty().ok("ca-tool --help");
    let lines = help.split_once("Commands:\n").unwrap().1.lines();
    for name in lines.map_while(|line| line.split_whitespace().next()) {
        assert!(
            name == "help" || page.contains(&format!("\nca-tool {name} ")),
            "{name}"
        );
    }
}

#[test]
#[ignore = "needs curl"]
fn the_page_on_http_works() {
    let printed = run_commands(include_str!("../../../docs/http.md"));
    assert_eq!(printed, "hello\n".repeat(2));
}
