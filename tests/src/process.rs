//! Runs `kemtls`, `ca-tool` and outside programs in a scratch folder.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// Only a hung process takes this long, even on a busy machine.
const PATIENCE: Duration = Duration::from_secs(90);

/// The path of a program. `kemtls` and `ca-tool` are ours, and `openssl` is `KEMTLS_OPENSSL`.
pub fn program(name: &str) -> PathBuf {
    match name {
        "kemtls" | "ca-tool" => {
            let test = std::env::current_exe().unwrap();
            test.ancestors()
                .nth(2)
                .unwrap()
                .join(format!("{name}-under-test"))
        }
        "openssl" => std::env::var_os("KEMTLS_OPENSSL")
            .expect("KEMTLS_OPENSSL names OpenSSL 4")
            .into(),
        _ => name.into(),
    }
}

/// Waits until `condition` gives something.
pub fn wait_for<T>(what: &str, mut condition: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = condition() {
            return found;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

/// A folder that is removed at the end of the test.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    /// An empty folder.
    pub fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// A folder with an ML-DSA CA in `ca/`, and the ML-KEM leaves `server.*` (for `localhost` and
    /// `127.0.0.1`) and `client.*` (for `client.example`).
    pub fn with_pki() -> Self {
        let scratch = Self::empty();
        scratch.ok("ca-tool init --dir ca");
        scratch.ok("ca-tool issue --dir ca --out server localhost 127.0.0.1");
        scratch.ok("ca-tool issue --dir ca --out client --profile client client.example");
        scratch
    }

    /// The path of a file in it.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    /// Writes a file.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    /// Reads a text file.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// A command line, split at spaces, that runs here.
    pub fn command(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let mut command = Command::new(program(words.next().unwrap()));
        command
            .args(words)
            .current_dir(self.path(""))
            .env_remove("SSLKEYLOGFILE");
        command
    }

    /// Starts a command line.
    pub fn spawn(&self, line: &str) -> Running {
        Running::spawn(self.command(line))
    }

    /// Starts a listener of ours, and returns it with the address that it prints.
    pub fn listen(&self, line: &str) -> (Running, String) {
        let running = self.spawn(line);
        let address = running.line_after("listening on ");
        (running, address)
    }

    /// Runs a command line to its end, with `input` on standard input.
    pub fn run(&self, line: &str, input: &str) -> Finished {
        let mut running = self.spawn(line);
        running.send(input);
        running.finish()
    }

    /// Runs a command line that must succeed, and returns its standard output.
    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        self.run(line, "").succeeded()
    }

    /// Line `index` of a `--report` file, once it is there.
    pub fn report(&self, name: &str, index: usize) -> serde_json::Value {
        wait_for("a line of the report", || {
            let text = fs::read_to_string(self.path(name)).ok()?;
            serde_json::from_str(text.lines().nth(index)?).ok()
        })
    }
}

/// A child process, which is killed on drop.
pub struct Running {
    child: Child,
    stdin: Option<ChildStdin>,
    captured: [Arc<Mutex<Vec<u8>>>; 2],
    readers: Vec<JoinHandle<()>>,
}

impl Running {
    /// Starts a command, and captures what it prints.
    pub fn spawn(mut command: Command) -> Self {
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = command
            .spawn()
            .unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let captured = <[Arc<Mutex<Vec<u8>>>; 2]>::default();
        let readers = vec![
            capture(child.stdout.take().unwrap(), captured[0].clone()),
            capture(child.stderr.take().unwrap(), captured[1].clone()),
        ];
        Self {
            stdin: child.stdin.take(),
            child,
            captured,
            readers,
        }
    }

    /// Its process ID.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Writes to its standard input. It may have exited without reading that.
    pub fn send(&mut self, input: &str) {
        let _ = self.stdin.as_mut().unwrap().write_all(input.as_bytes());
    }

    /// Its standard output so far.
    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&self.captured[0].lock().unwrap()).into_owned()
    }

    /// Its standard error so far.
    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&self.captured[1].lock().unwrap()).into_owned()
    }

    /// Nobody reads its standard error while the result lives. Look at that only afterwards.
    pub fn stall_stderr(&self) -> impl Drop + '_ {
        self.captured[1].lock().unwrap()
    }

    /// Waits for a whole line that holds `marker`, on either stream, and returns what follows that.
    #[track_caller]
    pub fn line_after(&self, marker: &str) -> String {
        let started = Instant::now();
        loop {
            let ended = self.readers.iter().all(JoinHandle::is_finished);
            let streams = [self.stdout(), self.stderr()];
            let rests = streams.iter().filter_map(|text| text.split_once(marker));
            if let Some((line, _)) = rests.filter_map(|(_, rest)| rest.split_once('\n')).next() {
                return line.trim().to_owned();
            }
            assert!(
                !ended && started.elapsed() < PATIENCE,
                "no {marker:?} in {streams:#?}"
            );
            thread::sleep(Duration::from_millis(5));
        }
    }

    /// Closes its standard input, and waits for it to exit.
    pub fn finish(mut self) -> Finished {
        self.stdin = None;
        let status = wait_for("a process to exit", || self.child.try_wait().unwrap());
        self.readers
            .drain(..)
            .for_each(|reader| reader.join().unwrap());
        Finished {
            code: status.code(),
            stdout: self.stdout(),
            stderr: self.stderr(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn capture(stream: impl Read + Send + 'static, into: Arc<Mutex<Vec<u8>>>) -> JoinHandle<()> {
    thread::spawn(move || {
        let mut reader = BufReader::new(stream);
        while let Ok(bytes @ [_, ..]) = reader.fill_buf() {
            into.lock().unwrap().extend_from_slice(bytes);
            let len = bytes.len();
            reader.consume(len);
        }
    })
}

/// How a process ended.
#[derive(Debug)]
pub struct Finished {
    /// Its exit code, unless a signal ended it.
    pub code: Option<i32>,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

impl Finished {
    /// Asserts success, and returns the standard output.
    #[track_caller]
    pub fn succeeded(self) -> String {
        assert_eq!(self.code, Some(0), "{self:#?}");
        self.stdout
    }

    /// Asserts this exit code, no data, and a message with each of `words`.
    #[track_caller]
    pub fn failed(self, code: i32, words: &[&str]) {
        assert_eq!(
            (self.code, self.stdout.as_str()),
            (Some(code), ""),
            "{self:#?}"
        );
        assert!(
            words.iter().all(|word| self.stderr.contains(word)),
            "{words:?}: {self:#?}"
        );
    }
}
