//! Runs a script as it is read, so that a long one needs little memory and a pipe gets its answers at once.

use std::io::{self, Read};
use std::{fs::File, path::Path};

use evenkeel_engine::{Error, ScriptStatement, split_statements};

use crate::failure::{Failure, Origin, Result, error_in_statement};
use crate::session::Session;

const READ_BYTES: usize = 1 << 20;
/// An unfinished statement is searched for its end after every read up to this size, and then only as it grows.
const EAGER_BYTES: usize = 4 << 20;
/// More than the longest statement that the engine takes.
const MAX_PENDING_BYTES: usize = 320 << 20;
const STDIN: &str = "<stdin>";

pub fn run_file(session: &mut Session, path: &Path) -> Result<()> {
    if path == Path::new("-") {
        return run_stdin(session);
    }
    let name = path.display().to_string();
    let file = File::open(path).map_err(|error| Failure::new(format!("cannot read {name}: {error}")))?;
    Script::new(session, &name).run(file)
}

pub fn run_stdin(session: &mut Session) -> Result<()> {
    Script::new(session, STDIN).run(io::stdin())
}

struct Script<'a> {
    session: &'a mut Session,
    name: &'a str,
    /// What has been read and not yet run.
    pending: Vec<u8>,
    lines_before: usize,
}

impl<'a> Script<'a> {
    fn new(session: &'a mut Session, name: &'a str) -> Self {
        Self { session, name, pending: Vec::new(), lines_before: 0 }
    }

    fn run(mut self, mut input: impl Read) -> Result<()> {
        let (mut chunk, mut searched) = (vec![0; READ_BYTES], 0);
        loop {
            let read = match input.read(&mut chunk) {
                Ok(0) => return self.run_pending(true),
                Ok(length) => &chunk[..length],
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(error) => return Err(Failure::new(format!("cannot read {}: {error}", self.name))),
            };
            self.pending.extend_from_slice(read);
            if searched < EAGER_BYTES || self.pending.len() > searched + searched / 4 {
                if self.pending[searched..].contains(&b';') {
                    self.run_pending(false)?;
                }
                searched = self.pending.len();
            }
            if searched > MAX_PENDING_BYTES {
                return Err(self.failure(0, "the statement is too long; is a quote left open?"));
            }
        }
    }

    /// Runs the statements that are complete.
    fn run_pending(&mut self, at_end: bool) -> Result<()> {
        let (text, is_damaged) = match std::str::from_utf8(&self.pending) {
            Ok(text) => (text, false),
            Err(error) => {
                let valid = self.pending.utf8_chunks().next().map_or("", |chunk| chunk.valid());
                (valid, at_end || error.error_len().is_some())
            }
        };
        let origin = Origin { name: Some(self.name), text, lines_before: self.lines_before };
        let mut done = 0;
        for statement in split_statements(text).filter(|statement| statement.terminated || at_end && !is_damaged) {
            if self.name == STDIN && copies_from_stdin(&statement) {
                let error = Error::invalid(
                    "standard input already holds the script; give the COPY with -c, or use evenkeel load",
                );
                return Err(Failure::new(error_in_statement(&error, &statement, &origin)));
            }
            self.session.run(&statement, &origin)?;
            done = statement.offset + statement.text.len();
        }
        if is_damaged {
            return Err(
                self.failure(text.matches('\n').count(), "the script is not UTF-8 text; save it in that encoding")
            );
        }
        self.lines_before += text[..done].matches('\n').count();
        self.pending.drain(..done);
        Ok(())
    }

    fn failure(&self, lines_into_pending: usize, message: &str) -> Failure {
        Failure::new(format!("{}:{}: {message}", self.name, self.lines_before + lines_into_pending + 1))
    }
}

fn copies_from_stdin(statement: &ScriptStatement) -> bool {
    let words =
        || statement.text.split(|c: char| c.is_whitespace() || c == '(' || c == ')').filter(|word| !word.is_empty());
    let is = |word: Option<&str>, expected| word.is_some_and(|word| word.eq_ignore_ascii_case(expected));
    is(words().next(), "copy") && is(words().skip_while(|word| !is(Some(word), "from")).nth(1), "stdin")
}
