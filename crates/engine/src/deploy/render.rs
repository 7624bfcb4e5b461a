//! A plan as text.

use std::fmt;

use super::Plan;
use super::finding::{Action, Verdict};
use super::plan::Change;

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{} {} {}: {}", self.action, self.kind, self.object, self.verdict)?;
        self.edits.iter().try_for_each(|edit| writeln!(f, "    {edit}"))?;
        let mut line =
            |label: &str, text: &str| if text.is_empty() { Ok(()) } else { writeln!(f, "  {label:11} {text}") };
        if (self.action, self.verdict) != (Action::Create, Verdict::Safe) {
            line("because", &self.reason)?;
        }
        self.downstream.iter().try_for_each(|effect| line("downstream", effect))?;
        if let Some((added, removed)) = self.rows_added.zip(self.rows_removed) {
            line("rows", &format!("{added} added, {removed} removed"))?;
        }
        for (sign, rows) in [('+', &self.sample_added), ('-', &self.sample_removed)] {
            rows.iter().flatten().try_for_each(|row| line("", &format!("{sign} {row}")))?;
        }
        self.warnings.iter().try_for_each(|warning| line("warning", warning))?;
        line("with", &self.chosen.join(" "))?;
        line("needs", &self.flags.join(" "))
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.changes.iter().try_for_each(|change| writeln!(f, "{change}"))?;
        if !self.adopted.is_empty() {
            writeln!(f, "Adopted as they are: {}.", self.adopted.join(", "))?;
        }
        if self.changes.is_empty() {
            return f.write_str("No changes: the database matches the definitions.");
        }
        let [create, alter, drop] = [Action::Create, Action::Alter, Action::Drop]
            .map(|action| self.changes.iter().filter(|change| change.action == action).count());
        write!(f, "Plan: {create} to create, {alter} to alter, {drop} to drop.")?;
        let flags: Vec<&str> = self.changes.iter().flat_map(|change| &change.flags).map(String::as_str).collect();
        if flags.is_empty() { Ok(()) } else { write!(f, "\napply needs: {}", flags.join(" ")) }
    }
}
