//! Doris's clauses for a table or a materialized view, each as the option or key that means the same here.

use datafusion::sql::sqlparser::tokenizer::Token;
use evenkeel_error::Result;

use super::cursor::Cursor;
use crate::Options;

/// They say how Doris stores rows, and change none.
const STORAGE_PROPERTIES: [&str; 3] = ["replication_num", "replication_allocation", "enable_unique_key_merge_on_write"];

impl Cursor<'_> {
    /// Reads a clause on where and how rows are stored, or options, if either comes next.
    pub fn storage_clause(&mut self, options: &mut Options) -> Result<bool> {
        if self.eat("ENGINE") {
            self.eat_token(&Token::Eq);
            self.expect("OLAP")?;
        } else if self.eat("DISTRIBUTED BY") {
            if self.eat("HASH") {
                self.column_list()?;
            } else if !self.eat("RANDOM") {
                return Err(self.expected("HASH (columns) or RANDOM"));
            }
            if self.eat("BUCKETS") && !self.eat("AUTO") {
                self.parser.parse_literal_uint()?;
            }
        } else if self.at("PROPERTIES") {
            let mut given = Options::default();
            if !self.with_options(&mut given)? {
                return Ok(false);
            }
            for (name, value) in given.iter().filter(|(name, _)| !STORAGE_PROPERTIES.contains(name)) {
                options.push(name, value, given.place(name))?;
            }
        } else {
            return self.with_options(options);
        }
        Ok(true)
    }

    /// What stands between a materialized view's columns and `AS`.
    pub fn materialized_view_clauses(&mut self, options: &mut Options) -> Result<()> {
        if self.eat("BUILD") && !self.eat("IMMEDIATE") {
            return Err(self.unsupported("a materialized view is built at once: write BUILD IMMEDIATE"));
        }
        if self.eat("REFRESH") {
            let place = self.place();
            if self.eat("INCREMENTAL") {
                options.push("require_incremental", "true", place)?;
            } else {
                // Either way a refresh gives the same rows.
                self.eat_any(&["AUTO", "COMPLETE"]);
            }
            let place = self.place();
            options.push("refresh", self.refresh_trigger()?, place)?;
        }
        while self.storage_clause(options)? {}
        Ok(())
    }

    /// The value of the option `refresh`. Doris's default is `ON MANUAL`.
    fn refresh_trigger(&mut self) -> Result<String> {
        if !self.eat("ON") || self.eat("MANUAL") {
            return Ok("manual".into());
        }
        if self.eat("COMMIT") {
            return Ok("on_commit".into());
        }
        if !self.eat("SCHEDULE EVERY") {
            return Err(self.expected("MANUAL, COMMIT or SCHEDULE EVERY"));
        }
        let every = format!("every {} {}", self.parser.parse_literal_uint()?, self.word()?);
        if self.at("STARTS") {
            return Err(self.unsupported("STARTS is not supported: a schedule counts from the last refresh"));
        }
        Ok(every)
    }
}
