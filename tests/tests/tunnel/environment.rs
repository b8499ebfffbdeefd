//! Variables, clocks and arguments that a command does not expect.

use kemtls_tests::process::{Running, Scratch, program};

use crate::support::*;

#[test]
fn an_unusable_number_of_threads_is_wrong_usage() {
    let scratch = Scratch::with_pki();
    for count in ["0", "", "many", "1000000"] {
        let mut command = scratch.command(&format!("kemtls server --listen 0 {SERVER}"));
        command.env("TOKIO_WORKER_THREADS", count);
        (Running::spawn(command).finish()).failed(2, &["TOKIO_WORKER_THREADS"]);
    }
}

#[test]
fn a_small_default_for_stacks_does_no_harm() {
    let scratch = Scratch::with_pki();
    for server in both_servers() {
        let mut command = scratch.command(&format!("{server} {SERVER} --report report"));
        command.env("RUST_MIN_STACK", "65536");
        let server = Running::spawn(command);
        assert!(is_served(
            &scratch,
            &server.line_after("listening on "),
            ROOTS
        ));
    }
}

#[test]
#[ignore = "needs faketime"]
fn a_clock_before_1970_is_named() {
    let scratch = Scratch::with_pki();
    scratch.ok("kemtls ticket-keys create tickets");
    let [plain, tunnel] = both_servers().map(|server| format!("{server} {SERVER}"));
    for line in [
        &plain,
        &tunnel,
        "kemtls demo",
        "kemtls ticket-keys rotate tickets",
    ] {
        let mut command = scratch.command("faketime --exclude-monotonic 1969-07-20");
        command.arg(program("kemtls")).args(line.split(' ').skip(1));
        (Running::spawn(command).finish()).failed(1, &["before 1970"]);
    }
}

#[test]
fn control_characters_in_arguments_are_escaped() {
    let scratch = Scratch::with_pki();
    let [plain, tunnel] = both_servers();
    for (line, code) in [
        (format!("{plain} --cert"), 1),
        (format!("{tunnel} {SERVER} --report"), 1),
        (
            format!("{tunnel} {SERVER} --log-format json --keylogfile"),
            1,
        ),
        (format!("{plain} {SERVER} --groups"), 2),
        ("kemtls ticket-keys create".into(), 1),
        ("kemtls".into(), 2),
    ] {
        let mut command = scratch.command(&line);
        command
            .arg("a\x1b[2J\u{9b}\u{202e}\n/b")
            .env("CLICOLOR_FORCE", "1");
        let finished = Running::spawn(command).finish();
        for raw in ["\x1b[2J", "\u{9b}", "\u{202e}", "\n/b"] {
            assert!(!finished.stderr.contains(raw), "{finished:?}");
        }
        finished.failed(code, &[r"a\u", r"[2J\u", "202e"]);
    }
}
