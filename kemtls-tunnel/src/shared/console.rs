//! Standard output for data, standard error for the rest. A closed pipe never panics.

use std::fmt;
use std::io::{self, Write};
use std::sync::{Arc, OnceLock};

use tracing::{Event, Level, Subscriber};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;

use crate::shared::failure::Failure;
use crate::shared::spool::Spool;

/// The target of a warning that no log level hides.
pub(crate) const ALWAYS: &str = "always";

static SPOOL: OnceLock<Arc<Spool>> = OnceLock::new();

pub fn print(text: &str) -> Result<(), Failure> {
    let mut stdout = io::stdout().lock();
    match stdout
        .write_all(text.as_bytes())
        .and_then(|()| stdout.flush())
    {
        // As with `| head`: the reader has what it wants.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.map_err(|error| Failure::about("standard output", error)),
    }
}

/// Writes one line to standard error, in one piece.
pub fn say(line: impl fmt::Display) {
    let line = printable(&line.to_string()) + "\n";
    match SPOOL.get() {
        Some(spool) => spool.push(line),
        None => drop(io::stderr().write_all(line.as_bytes())),
    }
}

/// From now on nobody waits for the reader of standard error.
pub fn stop_waiting() -> Result<(), Failure> {
    if SPOOL.get().is_none() {
        let spool = Spool::to_standard_error().map_err(Failure::of_thread)?;
        SPOOL.get_or_init(|| spool);
    }
    Ok(())
}

/// Escapes whatever could command a terminal, break a line or reorder it. JSON stays JSON.
pub fn printable(text: &str) -> String {
    let mut printable = String::with_capacity(text.len() + 1);
    for c in text.chars() {
        let moves_text = matches!(
            c,
            '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
        );
        if c.is_control() || moves_text {
            printable += &format!("\\u{:04x}", u32::from(c));
        } else {
            printable.push(c);
        }
    }
    printable
}

/// Shows the libraries' warnings, and ours, as `warning: ...`.
pub fn log_warnings() {
    let subscriber = tracing_subscriber::fmt()
        .with_max_level(Level::WARN)
        .with_writer(|| Events)
        .log_internal_errors(false);
    subscriber.event_format(Warning).init();
}

/// Logs with the time and the level, for a daemon, unless the process has a subscriber already. A
/// later call changes the settings.
#[cfg(unix)]
pub(crate) fn log_events(least: Level, as_json: bool) {
    use tracing_subscriber::filter::Targets;
    use tracing_subscriber::layer::SubscriberExt;
    use tracing_subscriber::util::SubscriberInitExt;
    use tracing_subscriber::{Layer, Registry, reload};

    type Log = Box<dyn Layer<Registry> + Send + Sync>;
    static IN_FORCE: OnceLock<reload::Handle<Log, Registry>> = OnceLock::new();

    let filter = Targets::new().with_default(least);
    let filter = filter.with_target(ALWAYS, Level::WARN);
    let format = tracing_subscriber::fmt::layer()
        .with_target(false)
        .with_writer(|| Events)
        .log_internal_errors(false);
    let log: Log = match as_json {
        true => Box::new(filter.and_then(format.json().flatten_event(true))),
        false => Box::new(filter.and_then(format)),
    };
    match IN_FORCE.get() {
        Some(handle) => drop(handle.reload(log)),
        None => {
            let (log, handle) = reload::Layer::new(log);
            drop(tracing_subscriber::registry().with(log).try_init());
            IN_FORCE.get_or_init(|| handle);
        }
    }
}

/// Each write is one whole event.
struct Events;

impl Write for Events {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        say(String::from_utf8_lossy(event.trim_ascii_end()));
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Warning;

impl<S, N> FormatEvent<S, N> for Warning
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        write!(writer, "warning: ")?;
        context.format_fields(writer.by_ref(), event)?;
        writeln!(writer)
    }
}
