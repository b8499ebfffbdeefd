//! Runs the binary as a user would, each test in a scratch directory.

#![cfg(unix)]

mod durability;
mod enroll;
mod gate;
mod help;
mod hostile;
mod issue;
mod offline;
mod openssl;
mod revoke;
mod stateful;
mod vectors;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use serde_json::Value;

const BINARY: &str = env!("CARGO_BIN_EXE_ca-tool");

struct Scratch(tempfile::TempDir);

impl Scratch {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// With a quick CA in `ca`, and `server.pem` for localhost.
    fn with_ca() -> Self {
        let scratch = Self::new();
        scratch.ok("init --dir ca --alg ed25519");
        scratch.ok("issue --dir ca --out server localhost");
        scratch
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    fn mode(&self, name: &str) -> u32 {
        fs::metadata(self.path(name)).unwrap().permissions().mode() & 0o777
    }

    fn command(&self, program: &str, line: &str) -> Command {
        let mut command = Command::new(program);
        command
            .args(line.split_whitespace())
            .current_dir(self.0.path())
            .stdin(Stdio::null());
        command
    }

    /// Runs a shell command that finds `ca-tool` on its path.
    fn shell(&self, script: &str) -> Output {
        let path = format!(
            "{}:{}",
            Path::new(BINARY).parent().unwrap().display(),
            std::env::var("PATH").unwrap()
        );
        self.command("sh", "-c")
            .arg(script)
            .env("PATH", path)
            .output()
            .unwrap()
    }

    /// Returns standard output, then standard error.
    #[track_caller]
    fn expect(&self, program: &str, line: &str, code: i32) -> String {
        let output = self.command(program, line).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(code), "{line}\n{text}");
        text
    }

    #[track_caller]
    fn ok(&self, line: &str) -> String {
        self.expect(BINARY, line, 0)
    }

    #[track_caller]
    fn fails(&self, line: &str, words: &[&str]) {
        assert_has(&self.expect(BINARY, line, 1), words);
    }

    #[track_caller]
    fn json(&self, line: &str) -> Vec<Value> {
        serde_json::from_str(&self.ok(&format!("{line} --json"))).unwrap()
    }

    /// The first item of a file.
    #[track_caller]
    fn inspect(&self, file: &str) -> Value {
        self.json(&format!("inspect {file}")).swap_remove(0)
    }

    #[track_caller]
    fn serial(&self, file: &str) -> String {
        self.inspect(file)["serial"].as_str().unwrap().to_owned()
    }

    /// Changes one of the CA's JSON files.
    fn edit(&self, name: &str, change: impl FnOnce(&mut serde_json::Map<String, Value>)) {
        let mut fields = serde_json::from_str(&self.read(name)).unwrap();
        change(&mut fields);
        self.write(name, Value::Object(fields).to_string());
    }

    /// Revokes as the first release did: with one file, and nothing else.
    fn plant_revocation(&self, serial: &str, issuer: &str, reason: &str) {
        fs::create_dir_all(self.path("ca/revoked")).unwrap();
        let record = serde_json::json!({
            "version": 1, "serial": serial, "issuer": issuer, "unix_time": 1, "reason": reason
        });
        self.write(&format!("ca/revoked/{serial}.json"), record.to_string());
    }

    /// What the CA has on record for a certificate file.
    #[track_caller]
    fn record(&self, file: &str) -> Value {
        let serial = self.inspect(file)["serial"].take();
        self.json("list --dir ca")
            .into_iter()
            .find(|row| row["serial"] == serial)
            .expect("a record")
    }
}

#[track_caller]
fn assert_has(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "{word:?} is not in {text:?}");
    }
}
