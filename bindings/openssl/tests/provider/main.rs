//! The provider inside Debian's OpenSSL 3.0 and inside OpenSSL 4, through programs that know nothing of it.

#![cfg(target_os = "linux")]

mod bad_shares;
mod evp;
mod handshakes;
mod nginx;
mod tools;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use kem_suite::Group;
use kemtls_tests::process::{Finished, Running, Scratch, program};

const SOURCES: &str = env!("CARGO_MANIFEST_DIR");
const MANUAL: &str = include_str!("../../../../docs/openssl.md");

#[derive(Clone, Copy, Debug)]
enum OpenSsl {
    Debian,
    Four,
}

impl OpenSsl {
    const BOTH: [Self; 2] = [Self::Debian, Self::Four];

    fn program(self) -> PathBuf {
        match self {
            Self::Debian => "/usr/bin/openssl".into(),
            Self::Four => program("openssl"),
        }
    }
}

fn library() -> PathBuf {
    let test = std::env::current_exe().unwrap();
    test.with_file_name("libkemtls_openssl.so")
}

fn groups() -> impl Iterator<Item = Group> {
    Group::all().into_iter().filter(|g| g.is_post_quantum())
}

/// The manual's first block in this language.
fn manual_block(language: &str) -> &'static str {
    let (_, rest) = MANUAL.split_once(&format!("```{language}\n")).unwrap();
    rest.split_once("```").unwrap().0
}

/// A scratch folder whose commands load the provider through the project's `kemtls.cnf`.
struct Site(Scratch);

impl Site {
    fn new() -> Self {
        let site = Self(Scratch::empty());
        site.use_file("kemtls.cnf");
        site
    }

    fn use_file(&self, name: &str) {
        let config = fs::read_to_string(format!("{SOURCES}/{name}")).unwrap();
        let installed = "/usr/local/lib/libkemtls_openssl.so";
        let config = config.replace(installed, library().to_str().unwrap());
        self.0.write("kemtls.cnf", config);
    }

    /// With `ca/root.pem`, and `server.*` for 127.0.0.1, all of which OpenSSL 3.0 can read.
    fn with_pki() -> Self {
        let site = Self::new();
        site.0.ok("ca-tool init --dir ca --alg ECDSA-P256");
        (site.0).ok("ca-tool issue --dir ca --out server --alg ECDSA-P256 localhost 127.0.0.1");
        site
    }

    /// As the manual does it for the whole system.
    fn include_in_file_of(&self, openssl: OpenSsl) {
        let version = self.ok(&format!("{} version -d", openssl.program().display()));
        let folder = version.split('"').nth(1).unwrap();
        let system = fs::read_to_string(format!("{folder}/openssl.cnf")).unwrap();
        let ours = self.0.path("ours.cnf");
        fs::rename(self.0.path("kemtls.cnf"), &ours).unwrap();
        let both = format!("{system}.include {}\n", ours.display());
        self.0.write("kemtls.cnf", both);
    }

    fn command(&self, line: &str) -> Command {
        let mut command = self.0.command(line);
        command.env("OPENSSL_CONF", self.0.path("kemtls.cnf"));
        command.env("no_proxy", "*");
        command
    }

    fn spawn(&self, line: &str) -> Running {
        Running::spawn(self.command(line))
    }

    fn run(&self, line: &str) -> Finished {
        self.spawn(line).finish()
    }

    #[track_caller]
    fn ok(&self, line: &str) -> String {
        self.run(line).succeeded()
    }

    fn curl(&self, arguments: &str) -> Finished {
        self.run(&format!("curl -q -sS --cacert ca/root.pem {arguments}"))
    }
}

#[test]
fn the_manual_shows_the_file_that_the_tests_use() {
    assert_eq!(manual_block("ini"), include_str!("../../kemtls.cnf"));
}
