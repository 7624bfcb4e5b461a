//! The interactive shell.

use std::{env, ops::ControlFlow, path::Path, path::PathBuf};

use clap::ValueEnum;
use evenkeel_engine::split_statements;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Editor, Helper, completion::Completer, error::ReadlineError, highlight::Highlighter, hint::Hinter};

use crate::failure::{Failure, Result};
use crate::output::{note, say};
use crate::{results::Format, script, session::Session};

const HISTORY_ENTRIES: usize = 5000;

const HELP: &str = r"End a statement with a semicolon. Ctrl-R searches the history, and Ctrl-C cancels a statement or clears the input.

  \d               list tables
  \d NAME          describe a table, view or stream
  \dv  \dm  \ds    list views, materialized views, streams
  \dn              list schemas
  \i FILE          run a script
  \format FORMAT   print rows as table, csv or json
  \timing          show or hide how long statements take
  \?               this help
  \q               quit

For example:
  COPY orders FROM 'cdc/*.jsonl.gz';
  CREATE MATERIALIZED VIEW totals AS SELECT status, count(*) FROM orders GROUP BY status;
  SELECT * FROM orders FOR SOURCE_TIME AS OF '2026-05-01 12:00:00';";

pub fn run(session: &mut Session) -> Result<()> {
    let config = rustyline::Config::builder().max_history_size(HISTORY_ENTRIES).map_err(Failure::new)?.build();
    let mut editor: Editor<Input, _> = Editor::with_config(config).map_err(Failure::new)?;
    editor.set_helper(Some(Input));
    session.ctrl_c.listen(session.connection.canceller()).map_err(Failure::new)?;
    let mut history = history_file();
    if let Some(Err(error)) = history.as_ref().filter(|path| path.exists()).map(|path| editor.load_history(path)) {
        note(format_args!("notice: cannot read the history: {error}"));
    }
    note(format_args!(r"evenkeel {}. Type \? for help and \q to quit.", env!("CARGO_PKG_VERSION")));
    loop {
        let input =
            match editor.readline(if session.connection.in_transaction() { "evenkeel*> " } else { "evenkeel> " }) {
                Ok(input) => input,
                Err(ReadlineError::Interrupted) => continue,
                Err(ReadlineError::Eof) => return Ok(()),
                Err(error) => return Err(Failure::new(error)),
            };
        let mentions = |word| input.to_ascii_lowercase().contains(word);
        if !(mentions("password") || mentions("erase") || (mentions("://") && mentions("@"))) {
            editor.add_history_entry(input.trim()).map_err(Failure::new)?;
        }
        if let Some(Err(error)) = history.as_ref().map(|path| editor.append_history(path)) {
            note(format_args!("notice: cannot save the history: {error}"));
            history = None;
        }
        session.ctrl_c.take();
        match respond(session, &input) {
            Ok(ControlFlow::Break(())) | Err(Failure::OutputClosed) => return Ok(()),
            Ok(ControlFlow::Continue(())) => {}
            Err(failure) => _ = failure.report(),
        }
    }
}

fn history_file() -> Option<PathBuf> {
    match env::var_os("EVENKEEL_HISTORY") {
        Some(path) => (!path.is_empty()).then(|| path.into()),
        None => Some(env::home_dir()?.join(".evenkeel_history")),
    }
}

/// The shell's own command and its argument, if the input is one.
fn shell_command(input: &str) -> Option<(&str, &str)> {
    let input = input.trim().trim_end_matches(';');
    let is_command = input.starts_with('\\') || ["help", "exit", "quit"].contains(&input);
    is_command.then(|| input.split_once(' ').map_or((input, ""), |(command, argument)| (command, argument.trim())))
}

fn respond(session: &mut Session, input: &str) -> Result<ControlFlow<()>> {
    match shell_command(input) {
        None => session.run_text(None, input)?,
        Some((r"\q" | "exit" | "quit", _)) => return Ok(ControlFlow::Break(())),
        Some((r"\?" | r"\h" | r"\help" | "help", _)) => say(HELP)?,
        Some((r"\d" | r"\dt", "")) => session.run_text(None, "SHOW TABLES")?,
        Some((r"\d", name)) => session.run_text(None, &format!("DESCRIBE {name}"))?,
        Some((r"\dv", "")) => session.run_text(None, "SHOW VIEWS")?,
        Some((r"\dm", "")) => session.run_text(None, "SHOW MATERIALIZED VIEWS")?,
        Some((r"\ds", "")) => session.run_text(None, "SHOW STREAMS")?,
        Some((r"\dn", "")) => session.run_text(None, "SHOW SCHEMAS")?,
        Some((r"\i", path)) if !path.is_empty() => script::run_file(session, Path::new(path))?,
        Some((r"\format", name)) => {
            session.format =
                Format::from_str(name, true).map_err(|_| Failure::new(r"\format takes table, csv or json"))?;
        }
        Some((r"\timing", switch @ ("" | "on" | "off"))) => {
            session.timing = if switch.is_empty() { !session.timing } else { switch == "on" };
            note(if session.timing { "Timing is on." } else { "Timing is off." });
        }
        Some(_) => return Err(Failure::new(format!(r"{} is not a command; \? lists them", input.trim()))),
    }
    Ok(ControlFlow::Continue(()))
}

/// Keeps the editor open until the last statement has its semicolon, so that all its lines can be edited.
struct Input;

impl Validator for Input {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        let input = context.input();
        let is_complete =
            shell_command(input).is_some() || split_statements(input).all(|statement| statement.terminated);
        Ok(if is_complete { ValidationResult::Valid(None) } else { ValidationResult::Incomplete })
    }
}

impl Completer for Input {
    type Candidate = String;
}

impl Hinter for Input {
    type Hint = String;
}

impl Highlighter for Input {}

impl Helper for Input {}
