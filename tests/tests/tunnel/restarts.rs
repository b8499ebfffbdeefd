//! Restarts that refuse nobody, and the rest of what systemd is given.

use std::fs;
use std::net::{SocketAddr, TcpListener};
use std::os::unix::net::{UnixDatagram, UnixStream};

use kemtls_tests::process::{Running, Scratch, program, wait_for};
use rustix::process::{Pid, Signal, kill_process};

use crate::support::*;

const PATIENT: &str = "--handshake-timeout 60 --connect-timeout 60";

/// No other test uses the host 127.0.0.`host`, so the port stays free.
fn free_address(host: u8) -> SocketAddr {
    let listener = TcpListener::bind(SocketAddr::from(([127, 0, 0, host], 0)));
    listener.unwrap().local_addr().unwrap()
}

#[test]
fn under_load_each_end_hands_its_port_to_a_successor() {
    let (scratch, echo) = (Scratch::with_pki(), echo_server());
    let (inner, outer) = (free_address(72), free_address(73));
    let flags = format!("--reuse-port --drain-timeout 3600 {PATIENT}");
    let server = || {
        End::server(
            &scratch,
            echo,
            &format!("{ANONYMOUS} --listen {inner} {flags}"),
        )
    };
    let client = || {
        End::client(
            &scratch,
            inner,
            &format!("{ROOTS} --servername localhost --listen {outer} {flags}"),
        )
    };
    let old = [server(), client()];
    let (mut lasting, load) = (hold_open(&outer.to_string()), Load::on(&outer.to_string()));
    let mut new = Vec::new();
    for (old, start) in old.iter().zip([&server as &dyn Fn() -> End, &client]) {
        new.push(start());
        // About half of these are in the old process's queue when it learns that it is to stop.
        let mut queued = Vec::new();
        old.while_stopped(|| {
            queued.extend((0..16).map(|_| connect(&outer.to_string())));
            old.signal(Signal::TERM);
        });
        queued.iter_mut().for_each(|socket| ping(socket).unwrap());
        old.process.line_after("draining");
        load.go_on();
        ping(&mut lasting).unwrap();
    }
    drop(lasting);
    for old in old {
        let finished = old.process.finish();
        assert!(
            finished.code == Some(0) && !finished.stderr.contains("connection failed"),
            "{finished:?}"
        );
    }
    load.finish();
    assert!(new.iter().all(|new| new.metric("failures_total", "") == 0));
}

#[test]
fn a_successor_takes_over_a_unix_socket_and_the_status_page() {
    let scratch = Scratch::with_pki();
    let (server, status) = (
        End::server(&scratch, echo_server(), ANONYMOUS),
        free_address(74),
    );
    let flags = format!(
        "--listen unix:front --status {status} --target {} {ROOTS}",
        server.address
    );
    let line = format!("kemtls tunnel client {flags} --reuse-port --drain-timeout 3600");
    let open = || {
        let mut socket = UnixStream::connect(scratch.path("front")).unwrap();
        ping(&mut socket).map(|()| socket).unwrap()
    };
    let old = End::of(scratch.spawn(&line));
    let mut lasting = open();
    let new = End::of(scratch.spawn(&line));
    old.signal(Signal::TERM);
    old.process.line_after("draining");
    assert!((0..16).all(|_| new.status("/healthz").starts_with("HTTP/1.0 200")));
    ping(&mut lasting).unwrap();
    drop(lasting);
    old.process.finish().succeeded();
    open();
}

#[test]
fn a_reload_while_draining_leaves_a_new_listener_to_the_successor() {
    let scratch = Scratch::with_pki();
    let server = End::server(&scratch, echo_server(), ANONYMOUS);
    let table = client_table(&server.address, "localhost", "client");
    let first = format!("reuse-port = true\ndrain-timeout = 3600\n{table}");
    let old = End::run(&scratch, &first);
    let _lasting = hold_open(&old.address);
    old.signal(Signal::TERM);
    old.process.line_after("draining");
    let added = table.replace("listen = 0", "listen = 'unix:added'");
    let new = End::run(&scratch, &(first + &added));
    new.listener(1);
    old.signal(Signal::HUP);
    old.process.line_after("reloaded");
    ping(&mut UnixStream::connect(scratch.path("added")).unwrap()).unwrap();
}

/// As systemd does, a shell holds the sockets and starts the tunnel again once it has ended.
fn activate(scratch: &Scratch, sockets: &[String], arguments: &str) -> Running {
    let once = format!(
        "echo \"pid $$\" >&2; LISTEN_PID=$$ exec {} tunnel {arguments}",
        program("kemtls").display()
    );
    scratch.write("once", once);
    scratch.write("twice", "sh once && sh once");
    let sockets: String = sockets
        .iter()
        .map(|socket| format!("--listen {socket} "))
        .collect();
    let holder = scratch.spawn(&format!("systemd-socket-activate {sockets} sh twice"));
    wait_for("the sockets", || {
        (holder.stderr().matches("Listening on").count() == sockets.matches("--listen").count())
            .then_some(())
    });
    holder
}

/// A tunnel that [`activate`] has started. It is killed on drop.
struct Activated(Pid);

impl Activated {
    fn nth(holder: &Running, index: usize) -> Self {
        Self(wait_for("the tunnel", || {
            let log = holder.stderr();
            let (number, rest) = log.split("pid ").nth(index + 1)?.split_once('\n')?;
            rest.contains("listening on ")
                .then(|| Pid::from_raw(number.parse().unwrap()))?
        }))
    }

    fn stop(self) {
        kill_process(self.0, Signal::TERM).unwrap();
        std::mem::forget(self);
    }
}

impl Drop for Activated {
    fn drop(&mut self) {
        let _ = kill_process(self.0, Signal::KILL);
    }
}

#[test]
#[ignore = "needs systemd-socket-activate"]
fn under_load_a_restart_through_socket_activation_refuses_nobody() {
    let (scratch, echo, address) = (
        Scratch::with_pki(),
        echo_server(),
        free_address(75).to_string(),
    );
    let arguments = format!("server --target {echo} {ANONYMOUS} --drain-timeout 3600");
    let holder = activate(&scratch, std::slice::from_ref(&address), &arguments);
    let client = End::client(
        &scratch,
        &address,
        &format!("{ROOTS} --servername localhost {PATIENT}"),
    );
    let (mut lasting, load) = (hold_open(&client.address), Load::on(&client.address));
    assert_eq!(holder.line_after("listening on "), address);
    Activated::nth(&holder, 0).stop();
    holder.line_after("draining");
    // Nobody accepts now, for as long as the old process has a connection.
    let mut meanwhile = client.connect();
    ping(&mut lasting).unwrap();
    drop(lasting);
    let _successor = Activated::nth(&holder, 1);
    ping(&mut meanwhile).unwrap();
    load.finish();
    assert_eq!(client.metric("failures_total", ""), 0);
}

#[test]
#[ignore = "needs systemd-socket-activate"]
fn passed_sockets_go_to_their_listeners_by_address() {
    let scratch = Scratch::with_pki();
    let (inner, status) = (free_address(76).to_string(), free_address(77).to_string());
    let front = scratch.path("front").display().to_string();
    let server = SERVER_TABLE.replace(
        "listen = 0",
        &format!("listen = '{inner}'\ntarget = '{}'", echo_server()),
    );
    let client =
        client_table(&inner, "localhost", "client").replace("listen = 0", "listen = 'unix:front'");
    scratch.write(
        "tunnel.toml",
        format!("status = '{status}'\n{server}{client}"),
    );
    let holder = activate(
        &scratch,
        &[front.clone(), status.clone(), inner],
        "run --config tunnel.toml",
    );
    let mut socket = UnixStream::connect(&front).unwrap();
    let _tunnel = Activated::nth(&holder, 0);
    ping(&mut socket).unwrap();
    assert_eq!(holder.line_after("status on "), status);
    assert!(!holder.stderr().contains("WARN"), "{}", holder.stderr());
}

#[test]
fn a_socket_that_does_not_listen_is_named() {
    let scratch = Scratch::with_pki();
    let mut command = scratch.command(&format!(
        "kemtls tunnel server --listen 0 --target unix:service {ANONYMOUS}"
    ));
    command.env("LISTEN_FDS", "1");
    Running::spawn(command)
        .finish()
        .failed(1, &["LISTEN_FDS", "ListenStream="]);
}

#[test]
fn systemd_is_told_of_the_start_each_reloads_result_and_the_stop() {
    let scratch = Scratch::with_pki();
    let manager = UnixDatagram::bind(scratch.path("notify")).unwrap();
    manager.set_read_timeout(Some(PATIENCE)).unwrap();
    let next = || {
        let mut message = [0; 4096];
        let len = manager.recv(&mut message).unwrap();
        String::from_utf8(message[..len].to_vec()).unwrap()
    };
    let mut command = scratch.command(&format!("{} {SERVER} --status 0", both_servers()[1]));
    command.env("NOTIFY_SOCKET", scratch.path("notify"));
    let server = End::of(Running::spawn(command));
    assert_eq!(next(), "READY=1\nSTATUS=serving\n");
    for status in [
        "reloaded\n",
        "reload failed; the old set stays in force: server.key",
    ] {
        server.signal(Signal::HUP);
        assert!(next().starts_with("RELOADING=1\nMONOTONIC_USEC="));
        let result = next();
        assert!(
            result.starts_with(&format!("READY=1\nSTATUS={status}")),
            "{result}"
        );
        scratch.write("server.key", "");
    }
    server.signal(Signal::TERM);
    assert!(next().starts_with("STOPPING=1\n"));
}

#[test]
#[ignore = "needs systemd-analyze"]
fn systemd_finds_no_fault_in_the_units() {
    let scratch = Scratch::empty();
    let service = include_str!("../../../packaging/kemtls-tunnel.service");
    let service = service.replace("/usr/local/bin/kemtls", program("kemtls").to_str().unwrap());
    scratch.write("kemtls-tunnel.service", service);
    scratch.write(
        "kemtls-tunnel.socket",
        include_str!("../../../packaging/kemtls-tunnel.socket"),
    );
    let verdict = scratch.run(
        "systemd-analyze verify --man=no kemtls-tunnel.service kemtls-tunnel.socket",
        "",
    );
    assert!(
        verdict.code == Some(0) && !verdict.stderr.contains("kemtls"),
        "{verdict:?}"
    );
}

#[test]
fn the_service_needs_only_the_tunnel_and_a_shell() {
    let lines = include_str!("../../../packaging/kemtls-tunnel.service").lines();
    let commands = lines.filter_map(|line| line.strip_prefix("Exec")?.split(['=', ' ']).nth(1));
    let mut programs: Vec<_> = commands.collect();
    programs.dedup();
    assert_eq!(programs, ["/usr/local/bin/kemtls", "/bin/sh"]);
}

#[test]
fn each_subcommand_gets_a_man_page() {
    let scratch = Scratch::empty();
    scratch.ok("kemtls man man/man1");
    assert!(fs::read_dir(scratch.path("man/man1")).unwrap().count() > 10);
    for (page, words) in [
        ("kemtls", "kemtls\\-tunnel(1)"),
        ("kemtls-tunnel-server", "send\\-proxy\\-identity"),
        ("kemtls-tunnel-run", "[[server.route]]"),
    ] {
        assert!(
            scratch.read(&format!("man/man1/{page}.1")).contains(words),
            "{page}"
        );
    }
}
