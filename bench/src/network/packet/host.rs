//! A network namespace with one TUN device.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::net::{Ipv4Addr, SocketAddr};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use nix::sched::{CloneFlags, setns, unshare};
use nix::unistd::{getegid, geteuid};
use socket2::{Domain, Socket, Type};
use tappers::Interface;
use tappers::linux::Tun;

use crate::lab::sweep::MAX_MTU;

const DEVICE: &str = "lab0";

/// Enters a user namespace, unless this process may make and configure network namespaces already.
///
/// The kernel allows that only while the process has a single thread.
pub(super) fn gain_privileges() -> Result<()> {
    const NET_ADMIN_AND_SYS_ADMIN: u64 = 1 << 12 | 1 << 21;
    let status = fs::read_to_string("/proc/self/status").context("cannot read /proc")?;
    let held = status.lines().find_map(|line| line.strip_prefix("CapEff:"));
    let held = held.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
    if held.is_some_and(|held| held & NET_ADMIN_AND_SYS_ADMIN == NET_ADMIN_AND_SYS_ADMIN) {
        return Ok(());
    }
    let enter = || -> Result<()> {
        let (user, group) = (geteuid(), getegid());
        unshare(CloneFlags::CLONE_NEWUSER)?;
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/uid_map", format!("0 {user} 1"))?;
        Ok(fs::write("/proc/self/gid_map", format!("0 {group} 1"))?)
    };
    enter().context("cannot enter a user namespace (allow unprivileged ones, or run as root)")
}

pub(super) struct Host {
    namespace: File,
}

impl Host {
    pub(super) fn new() -> Result<(Self, Tun)> {
        on_own_thread(|| {
            unshare(CloneFlags::CLONE_NEWNET).context("cannot make a network namespace")?;
            let device = Tun::new_named(Interface::new(DEVICE)?);
            let device = device.context("cannot make a TUN device through /dev/net/tun")?;
            device.set_nonblocking(true)?;
            // Otherwise each connection would start from what the previous ones learned.
            let no_metrics = ("tcp_no_metrics_save", "1");
            // The receiver's buffer must not be what limits a large initial window.
            for (name, value) in [no_metrics, ("tcp_rmem", "4096 4194304 6291456")] {
                let path = format!("/proc/sys/net/ipv4/{name}");
                fs::write(&path, value).with_context(|| format!("cannot set {path}"))?;
            }
            let up = format!("link set {DEVICE} mtu {MAX_MTU} txqueuelen 10000 up");
            ip(&up, &[])?;
            let namespace = File::open("/proc/thread-self/ns/net")?;
            Ok((Self { namespace }, device))
        })
    }

    /// Takes one more address, with a route to `peer`.
    pub(super) fn join(
        &self,
        address: Ipv4Addr,
        peer: Ipv4Addr,
        (window, mtu): (u16, u16),
        congestion: &str,
    ) -> Result<()> {
        self.inside(|| {
            ip(&format!("address add {address}/32 dev {DEVICE}"), &[])?;
            // Linux's own first receive window is 64 KiB.
            let accepted = window.max(u16::MAX / mtu + 1);
            let windows = format!("initcwnd {window} initrwnd {accepted}");
            let route = format!("route add {peer}/32 dev {DEVICE} mtu {mtu} {windows} congctl");
            ip(&route, &[congestion])
        })
    }

    /// A socket with a port of its own. It stays in this namespace, whichever thread uses it.
    pub(super) fn socket(&self, kind: Type, address: Ipv4Addr) -> Result<Socket> {
        let socket = self.inside(|| Ok(Socket::new(Domain::IPV4, kind, None)?))?;
        socket.bind(&SocketAddr::from((address, 0)).into())?;
        Ok(socket)
    }

    fn inside<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        on_own_thread(|| {
            setns(&self.namespace, CloneFlags::CLONE_NEWNET)?;
            work()
        })
    }
}

/// A network namespace belongs to a thread, so the rest of the process never leaves its own.
fn on_own_thread<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    std::thread::scope(|scope| {
        let result = std::thread::Builder::new()
            .spawn_scoped(scope, work)?
            .join();
        result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// Runs iproute2 in this thread's namespace. Each of `more` is one argument, whatever it holds.
fn ip(words: &str, more: &[&str]) -> Result<()> {
    // Users' paths often leave out the sbin directories.
    for program in ["ip", "/usr/sbin/ip", "/sbin/ip"] {
        let output = match Command::new(program)
            .args(words.split(' '))
            .args(more)
            .output()
        {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            output => output.context("cannot run `ip`")?,
        };
        ensure!(
            output.status.success(),
            "`ip {}` failed: {}",
            [&[words], more].concat().join(" ").escape_debug(),
            String::from_utf8_lossy(&output.stderr).trim()
        );
        return Ok(());
    }
    bail!("there is no `ip` command; install iproute2")
}
