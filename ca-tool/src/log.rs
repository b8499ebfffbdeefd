//! Standard error. A service never waits for its reader: lines that do not fit a queue are dropped
//! and counted.

use std::io::{self, Write};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{self, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

const MAX_QUEUED_LINES: usize = 4096;
const MAX_QUEUED_LINE_LEN: usize = 1024;
/// How long a reader may hold up the exit.
const PATIENCE: Duration = Duration::from_millis(400);

static QUEUE: OnceLock<SyncSender<String>> = OnceLock::new();
static UNWRITTEN: AtomicUsize = AtomicUsize::new(0);
static DROPPED: AtomicUsize = AtomicUsize::new(0);

/// `line` includes its newline.
pub(crate) fn write(mut line: String) {
    let Some(queue) = QUEUE.get() else {
        let _ = io::stderr().write_all(line.as_bytes());
        return;
    };
    if line.len() > MAX_QUEUED_LINE_LEN {
        line = format!(
            "{}...\n",
            &line[..line.floor_char_boundary(MAX_QUEUED_LINE_LEN - 4)]
        );
    }
    UNWRITTEN.fetch_add(1, SeqCst);
    if queue.try_send(line).is_err() {
        UNWRITTEN.fetch_sub(1, SeqCst);
        DROPPED.fetch_add(1, SeqCst);
    }
}

/// From now on, a thread does the writing.
pub(crate) fn detach() -> io::Result<()> {
    let (queue, lines) = mpsc::sync_channel::<String>(MAX_QUEUED_LINES);
    thread::Builder::new().stack_size(1 << 18).spawn(move || {
        for line in lines {
            let dropped = DROPPED.swap(0, SeqCst);
            // The newline ends what a full disk may have cut short.
            let text = match dropped {
                0 => line,
                _ => format!("\nwarning: {dropped} lines of this log were dropped\n{line}"),
            };
            if io::stderr().write_all(text.as_bytes()).is_err() {
                DROPPED.fetch_add(dropped + 1, SeqCst);
            }
            UNWRITTEN.fetch_sub(1, SeqCst);
        }
    })?;
    let _ = QUEUE.set(queue);
    Ok(())
}

pub(crate) fn flush() {
    let started = Instant::now();
    while UNWRITTEN.load(SeqCst) > 0 && started.elapsed() < PATIENCE {
        thread::sleep(Duration::from_millis(2));
    }
}

/// For `tracing`, which writes each line at once.
pub(crate) struct Writer;

impl Write for Writer {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        write(String::from_utf8_lossy(line).into_owned());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
