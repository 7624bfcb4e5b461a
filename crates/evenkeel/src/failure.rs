//! Why a command stopped, and how that is told.

use std::{fmt::Display, io};

use evenkeel_engine::{Error, ScriptStatement};
use unicode_width::UnicodeWidthStr;

use crate::output::{note, printable};

pub type Result<T, E = Failure> = std::result::Result<T, E>;

pub enum Failure {
    Message(String),
    /// The reader of the output went away, as `head` does, while statements were still to run.
    OutputClosed,
    /// `plan --detailed-exitcode` found changes.
    HasChanges,
}

/// Where a statement stands in what the user gave.
pub struct Origin<'a> {
    /// The script's name; the shell has none.
    pub name: Option<&'a str>,
    /// The text that was split into statements.
    pub text: &'a str,
    /// How many lines of the script came before `text`.
    pub lines_before: usize,
}

impl Failure {
    pub fn new(message: impl Display) -> Self {
        Self::Message(message.to_string())
    }

    /// Prints it, and returns the exit status.
    pub fn report(&self) -> u8 {
        /// What a shell reports for any tool that a closed pipe stops.
        const CLOSED_PIPE: u8 = 141;
        match self {
            Self::Message(message) => {
                note(format_args!("error: {message}"));
                1
            }
            Self::OutputClosed => CLOSED_PIPE,
            Self::HasChanges => 2,
        }
    }
}

/// The error with its file and line, and a caret under its place if it has one.
pub fn error_in_statement(error: &Error, statement: &ScriptStatement, origin: &Origin) -> String {
    let place = error.place();
    let line = origin.lines_before + statement.line + place.map_or(0, |place| place.line - 1);
    let location = origin.name.map_or_else(String::new, |name| format!("{name}:{line}: "));
    let shown = place.and_then(|place| {
        let lines = statement.text.split_inclusive('\n');
        let start = statement.offset + lines.take(place.line - 1).map(str::len).sum::<usize>();
        let columns = origin.text.get(start..)?.chars().take(place.column.saturating_sub(1));
        excerpt(origin.text, start + columns.map(char::len_utf8).sum::<usize>())
    });
    format!("{location}{error}{}", shown.unwrap_or_default())
}

/// The line around the byte at `offset`, cut to fit a terminal, over a caret.
fn excerpt(text: &str, offset: usize) -> Option<String> {
    const CONTEXT_CHARS: usize = 50;
    let (before, after) = text.split_at_checked(offset)?;
    let (before, after) =
        (before.rsplit('\n').next()?.trim_start_matches('\u{feff}'), after.lines().next().unwrap_or(""));
    let before = match before.char_indices().nth_back(CONTEXT_CHARS) {
        Some((start, _)) => format!("...{}", &before[start..]),
        None => before.to_owned(),
    };
    let after = match after.char_indices().nth(CONTEXT_CHARS) {
        Some((end, _)) => format!("{}...", &after[..end]),
        None => after.to_owned(),
    };
    let [before, after] = [before, after].map(|part| printable(&part.replace('\t', " ")).into_owned());
    Some(format!("\n  {before}{after}\n  {}^", " ".repeat(before.width())))
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::new(error)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::new(error)
    }
}
