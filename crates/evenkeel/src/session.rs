//! Runs statements on one connection and prints what they give.

use std::time::Instant;

use evenkeel_engine::{Connection, Error, Outcome, ScriptStatement, split_statements};

use crate::ctrl_c::CtrlC;
use crate::failure::{Failure, Origin, Result, error_in_statement};
use crate::output::{self, note};
use crate::results::{Format, print_rows};

pub struct Session {
    pub connection: Connection,
    pub format: Format,
    pub timing: bool,
    pub ctrl_c: CtrlC,
}

impl Session {
    /// Runs a whole script, up to its first error.
    pub fn run_text(&mut self, name: Option<&str>, text: &str) -> Result<()> {
        let origin = Origin { name, text, lines_before: 0 };
        split_statements(text).try_for_each(|statement| self.run(&statement, &origin))
    }

    pub fn run(&mut self, statement: &ScriptStatement, origin: &Origin) -> Result<()> {
        if output::is_closed() {
            return Err(Failure::OutputClosed);
        }
        if self.ctrl_c.take() {
            return Err(Failure::new("the rest of the input was cancelled"));
        }
        let start = Instant::now();
        let result = self.execute(statement.text);
        print_notices(&mut self.connection);
        result.map_err(|error| Failure::new(error_in_statement(&error, statement, origin)))?;
        if self.timing {
            note(format_args!("Time: {:.3} ms", start.elapsed().as_secs_f64() * 1000.0));
        }
        Ok(())
    }

    fn execute(&mut self, text: &str) -> Result<(), Error> {
        match self.connection.execute(text)? {
            Outcome::Rows(rows) => print_rows(rows, self.format)?,
            Outcome::Loaded(report) => note(report),
            Outcome::Done(summary) if self.format == Format::Table => note(summary),
            _ => {}
        }
        Ok(())
    }

    /// A transaction that is still open is undone, and that is an error.
    pub fn finish(mut self) -> Result<()> {
        if !self.connection.in_transaction() {
            return Ok(());
        }
        self.connection.execute("ROLLBACK")?;
        Err(Failure::new("the input ended inside a transaction, which was rolled back; end it with COMMIT"))
    }
}

pub fn print_notices(connection: &mut Connection) {
    connection.take_notices().iter().for_each(|notice| note(format_args!("notice: {notice}")));
}
