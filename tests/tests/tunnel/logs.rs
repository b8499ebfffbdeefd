//! The log, the report and the key log, whatever becomes of their readers and disks.

use std::fs::{self, OpenOptions};
use std::os::unix::fs::PermissionsExt;

use kemtls_tests::process::{Running, Scratch, wait_for};
use rustix::process::{Resource, Rlimit, Signal, getrlimit, kill_process, prlimit};
use serde_json::Value;

use crate::support::*;

fn has_exited(process: &Running) -> bool {
    let stat = fs::read_to_string(format!("/proc/{}/stat", process.id())).unwrap();
    stat.contains(") Z ")
}

#[test]
fn readers_that_stall_hold_up_neither_connections_nor_sigterm() {
    let scratch = Scratch::with_pki();
    scratch.ok("mkfifo report keys");
    // Nobody reads the one, and nobody even opens the other.
    let mut options = OpenOptions::new();
    let _report = options.read(true).write(true).open(scratch.path("report"));
    for server in both_servers() {
        let line = format!("{server} {SERVER} --report report --keylogfile keys");
        let (server, address) = scratch.listen(&line);
        let _stalled = server.stall_stderr();
        // More lines than a pipe holds.
        (0..1000).for_each(|_| be_refused(&address));
        assert!(is_served(&scratch, &address, ROOTS));
        kill_process(pid(&server), Signal::TERM).unwrap();
        wait_for("the exit", || has_exited(&server).then_some(()));
    }
}

#[test]
fn a_pipe_can_be_opened_before_the_first_line_or_after_it() {
    let scratch = Scratch::with_pki();
    scratch.ok("mkfifo early late");
    let flags = format!("{SERVER} --report early --keylogfile late");
    let (_server, address) = scratch.listen(&format!("kemtls server --listen 0 {flags}"));
    let mut early = scratch.command("sh -c");
    early.arg("exec < early; echo opened; exec cat");
    let early = Running::spawn(early);
    early.line_after("opened");
    assert!(is_served(&scratch, &address, ROOTS));
    early.line_after(r#""mode":"kemtls""#);
    (scratch.spawn("cat late")).line_after("CLIENT_HANDSHAKE_TRAFFIC_SECRET");
}

#[test]
fn appended_files_are_made_anew_after_rotation() {
    let scratch = Scratch::with_pki();
    let flags = format!("{ANONYMOUS} --report report --keylogfile keys");
    let server = End::server(&scratch, echo_server(), &flags);
    for round in 0..3 {
        assert!(is_served(&scratch, &server.address, ROOTS));
        assert_eq!(scratch.report("report", 0)["mode"], "kemtls");
        wait_for("the last secret", || {
            let keys = fs::read_to_string(scratch.path("keys")).ok()?;
            keys.contains("EXPORTER_SECRET").then_some(())
        });
        let keys = fs::metadata(scratch.path("keys")).unwrap();
        assert_eq!(keys.permissions().mode() & 0o777, 0o600);
        for name in ["report", "keys"] {
            match round {
                0 => fs::rename(scratch.path(name), scratch.path(format!("{name}.1"))).unwrap(),
                _ => fs::remove_file(scratch.path(name)).unwrap(),
            }
        }
    }
    assert_eq!(scratch.read("report.1").lines().count(), 1);
}

#[test]
fn a_full_disk_glues_no_lines_together_and_its_losses_are_counted() {
    let scratch = Scratch::with_pki();
    scratch.write("report", "{\"cut in an earlier run");
    let flags = format!("{ANONYMOUS} --report report");
    let server = End::server(&scratch, echo_server(), &flags);
    let leave_room_for = |current| {
        let limit = Rlimit {
            current,
            ..getrlimit(Resource::Fsize)
        };
        prlimit(Some(server.pid()), Resource::Fsize, limit).unwrap();
    };
    leave_room_for(Some(100));
    for _ in 0..2 {
        assert!(is_served(&scratch, &server.address, ROOTS));
    }
    server.wait_for_metric("dropped_lines_total", "report", 2);
    leave_room_for(getrlimit(Resource::Fsize).current);
    assert!(is_served(&scratch, &server.address, ROOTS));
    assert_eq!(scratch.report("report", 2)["mode"], "kemtls");
    server.process.line_after("report: 2 lines were dropped");
    assert_eq!(server.process.stderr().matches("dropping lines").count(), 1);
}

#[test]
fn whatever_logs_keys_says_so_once_at_any_log_level() {
    let scratch = Scratch::with_pki();
    let line = format!(
        "{} {SERVER} --status 0 --log-level error",
        both_servers()[1]
    );
    let mut command = scratch.command(&line);
    command.env("SSLKEYLOGFILE", "inherited");
    let server = End::of(Running::spawn(command));
    assert!(server.reload());
    let line = format!(
        "kemtls client {} {ROOTS} -q --keylogfile own",
        server.address
    );
    let warning = "warning: --keylogfile is set, so every traffic secret goes to own";
    assert!(scratch.run(&line, "").stderr.contains(warning));
    server.signal(Signal::TERM);
    let warning = "WARN SSLKEYLOGFILE is set, so every traffic secret goes to inherited";
    assert_eq!(server.process.finish().stderr.matches(warning).count(), 1);
}

#[test]
fn the_names_in_the_log_can_be_told_apart_and_are_few() {
    let scratch = Scratch::with_pki();
    let names: String = (0..1000).map(|at| format!(" host{at}.example")).collect();
    scratch.ok(&format!(
        "ca-tool issue --dir ca --out client --force --profile client spiffe://a/b,admin.example{names}"
    ));
    let flags = format!("{MUTUAL} --log-format json --report report");
    let server = End::server(&scratch, echo_server(), &flags);
    assert!(is_served(
        &scratch,
        &server.address,
        &format!("{ROOTS} {CLIENT}")
    ));
    let event = format!(
        "{{{}",
        server
            .process
            .line_after("\n{\"timestamp\"")
            .split_once(',')
            .unwrap()
            .1
    );
    let event: Value = serde_json::from_str(&event).unwrap();
    let logged: Vec<_> = event["peer_names"].as_str().unwrap().split(',').collect();
    assert_eq!(
        logged[..2],
        ["spiffe://a/b%2Cadmin.example", "host0.example"]
    );
    assert!(logged.len() < 100);
    assert_eq!(
        logged[logged.len() - 1],
        format!("({} more)", 1002 - logged.len())
    );
    let reported = scratch.report("report", 0);
    assert_eq!(reported["peer_names"].as_array().unwrap().len(), 1001);
}
