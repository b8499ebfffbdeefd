//! Debian's nginx, with a master and two workers, in a scratch folder.

use std::fs::{self, File};
use std::net::{SocketAddr, TcpListener};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::LazyLock;

use rustix::process::{Pid, Signal, kill_process};

use crate::Site;

/// Unpacked and not installed, since installing it would start a service.
static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("nginx");
    let program = folder.join("usr/sbin/nginx");
    if !program.exists() {
        fs::create_dir_all(&folder).unwrap();
        let unpack = "apt-get download -qq nginx && dpkg-deb --extract nginx_*.deb .";
        let mut shell = Command::new("sh");
        let output = shell.args(["-c", unpack]).current_dir(&folder).output();
        assert!(program.exists(), "{output:?}");
    }
    program
});

pub(crate) struct Nginx {
    master: Child,
    pub(crate) address: SocketAddr,
}

impl Nginx {
    /// `/` answers with the code point of the connection's group.
    pub(crate) fn start(site: &Site, directives: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let address = listener.local_addr().unwrap();
        let config = format!(
            "daemon off; worker_processes 2; pid nginx.pid; error_log stderr info;
            events {{}}
            http {{
                access_log off;
                client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
                uwsgi_temp_path temp; scgi_temp_path temp;
                server {{
                    listen {address} ssl;
                    ssl_protocols TLSv1.2 TLSv1.3;
                    ssl_certificate server.pem;
                    ssl_certificate_key server.key;
                    location = / {{ return 200 \"group $ssl_curve\\n\"; }}
                    {directives}
                }}
            }}"
        );
        site.0.write("nginx.conf", config);
        let mut command = site.command(PROGRAM.to_str().unwrap());
        command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]);
        // It takes the socket over, as from an older master.
        command.arg(site.0.path("")).env("NGINX", "0;");
        command.stdin(OwnedFd::from(listener));
        command.stderr(File::create(site.0.path("nginx.log")).unwrap());
        Self {
            master: command.spawn().unwrap(),
            address,
        }
    }

    /// Returns the log, which must tell of no worker that crashed.
    pub(crate) fn stop(self, site: &Site) -> String {
        drop(self);
        let log = site.0.read("nginx.log");
        assert_eq!(log.matches("start worker process ").count(), 2, "{log}");
        assert_eq!(log.matches("exited with code 0").count(), 2, "{log}");
        log
    }
}

impl Drop for Nginx {
    fn drop(&mut self) {
        // After SIGTERM the master would kill a worker that is slow to exit.
        let _ = kill_process(Pid::from_child(&self.master), Signal::QUIT);
        let _ = self.master.wait();
    }
}
