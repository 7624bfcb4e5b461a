//! Standard output for results, and standard error for all else.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::{borrow::Cow, fmt::Display};

use evenkeel_engine::Error;

static CLOSED: AtomicBool = AtomicBool::new(false);

/// Whether the reader of standard output has gone.
pub fn is_closed() -> bool {
    CLOSED.load(Ordering::Relaxed)
}

/// Standard output, for which a closed pipe is no error.
pub struct Stdout;

impl Stdout {
    fn forgive<T>(result: io::Result<T>, instead: T) -> io::Result<T> {
        if result.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            CLOSED.store(true, Ordering::Relaxed);
            return Ok(instead);
        }
        result
    }
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Self::forgive(io::stdout().write(bytes), bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Self::forgive(io::stdout().flush(), ())
    }
}

/// Prints a line of a result.
pub fn say(line: impl Display) -> io::Result<()> {
    Stdout.write_all(format!("{line}\n").as_bytes())
}

/// Prints a notice, a summary or an error. These quote users' data, so they too are made harmless.
pub fn note(message: impl Display) {
    let text: String = message.to_string().lines().flat_map(|line| [printable(line), "\n".into()]).collect();
    // There is nowhere left to report a failure of standard error.
    let _ = io::stderr().write_all(text.as_bytes());
}

/// What is amiss with a PostgreSQL address is told only to the log, and must be seen where there is no other.
pub fn show_connection_warnings() {
    use tracing_subscriber::{filter::Targets, layer::SubscriberExt};
    let shown = Targets::new().with_target("evenkeel_io::postgres", tracing::Level::WARN);
    let log =
        tracing_subscriber::fmt().with_ansi(false).without_time().with_target(false).with_writer(io::stderr).finish();
    // It fails only if there is a log already.
    let _ = tracing::subscriber::set_global_default(log.with(shown));
}

/// Spells out the characters that would move a terminal's cursor, or reorder its text.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(is_unsafe) {
        return text.into();
    }
    text.chars().map(|c| if is_unsafe(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

pub fn cannot_print(cause: impl Display) -> Error {
    Error::storage(format!("cannot print the result: {cause}"))
}

/// `1 row`, `2 rows`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
