//! Signals at awkward moments, and signals to `kemtls server`.

use std::fs::{self, File};

use kemtls_tests::process::{Scratch, wait_for};
use rustix::process::{Signal, kill_process};

use crate::support::*;

/// Waits until a process has opened the pipe, and keeps it waiting for the contents.
fn hold_up(scratch: &Scratch, pipe: &str) -> File {
    use rustix::fs::{Mode, OFlags, open};
    let flags = OFlags::WRONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    wait_for("a reader", || {
        open(scratch.path(pipe), flags, Mode::empty()).ok()
    })
    .into()
}

#[test]
fn only_sigterm_ends_a_server_that_is_still_starting() {
    let scratch = Scratch::with_pki();
    scratch.ok("mkfifo pipe");
    for server in both_servers() {
        let server = scratch.spawn(&format!("{server} --cert server.pem --key pipe"));
        let mut pipe = hold_up(&scratch, "pipe");
        for signal in [Signal::USR1, Signal::USR2, Signal::HUP] {
            kill_process(pid(&server), signal).unwrap();
        }
        std::io::copy(&mut scratch.read("server.key").as_bytes(), &mut pipe).unwrap();
        drop(pipe);
        assert!(is_served(
            &scratch,
            &server.line_after("listening on "),
            ROOTS
        ));
    }
    for server in both_servers() {
        let server = scratch.spawn(&format!("{server} --cert server.pem --key pipe"));
        let _pipe = hold_up(&scratch, "pipe");
        kill_process(pid(&server), Signal::TERM).unwrap();
        assert_eq!(server.finish().stderr, "");
    }
}

#[test]
fn a_sighup_while_the_flags_are_parsed_is_survived() {
    let scratch = Scratch::with_pki();
    let mut command = scratch.command(&format!("{} {SERVER}", both_servers()[1]));
    // Parsing these takes far longer than what comes before it.
    command.args(std::iter::repeat_n("--accept-proxy=127.0.0.9", 30_000));
    let server = kemtls_tests::process::Running::spawn(command);
    wait_for("it to have run for 50 ms", || {
        let stat = fs::read_to_string(format!("/proc/{}/stat", server.id())).unwrap();
        let user_ticks = stat
            .rsplit_once(") ")
            .unwrap()
            .1
            .split(' ')
            .nth(11)
            .unwrap();
        (user_ticks.parse::<u64>().unwrap() >= 5 || !server.stderr().is_empty()).then_some(())
    });
    kill_process(pid(&server), Signal::HUP).unwrap();
    assert!(is_served(
        &scratch,
        &server.line_after("listening on "),
        ROOTS
    ));
}

#[test]
fn a_reload_that_blocks_holds_up_no_other_and_never_undoes_one() {
    let scratch = Scratch::with_pki();
    let server = End::server(&scratch, echo_server(), ANONYMOUS);
    let old_key = scratch.read("server.key");
    fs::remove_file(scratch.path("server.key")).unwrap();
    scratch.ok("mkfifo server.key");
    server.signal(Signal::HUP);
    let mut pipe = hold_up(&scratch, "server.key");
    fs::remove_file(scratch.path("server.key")).unwrap();
    scratch.ok("ca-tool issue --dir ca --out server --force localhost");
    assert!(server.reload());

    std::io::copy(&mut old_key.as_bytes(), &mut pipe).unwrap();
    drop(pipe);
    server.process.line_after("a later reload has overtaken it");
    assert!(is_served(&scratch, &server.address, "--pin server.pub"));
}

#[test]
fn the_plain_server_reloads_and_dies_of_sigterm_with_its_report_written() {
    let scratch = Scratch::with_pki();
    let (server, address) = scratch.listen(&format!(
        "kemtls server --listen 0 {SERVER} --report report"
    ));
    let reload = |words| {
        kill_process(pid(&server), Signal::HUP).unwrap();
        server.line_after(words);
        assert!(is_served(&scratch, &address, "--pin server.pub"));
    };
    scratch.ok("ca-tool issue --dir ca --out server --force localhost");
    reload("reloaded");
    scratch.write("server.key", "");
    reload("the old set stays in force");
    kill_process(pid(&server), Signal::TERM).unwrap();
    assert_eq!(server.finish().code, None);
    assert_eq!(scratch.read("report").lines().count(), 2);
}
