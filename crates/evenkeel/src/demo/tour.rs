//! The main job from end to end, on a change log that Debezium captured from PostgreSQL.

use std::io::Cursor;

use evenkeel_engine::{Connection, Database, Load, LoadReport, Outcome, Rows, text::TextColumn};

use crate::failure::{Failure, Result};
use crate::output::say;
use crate::results::{Format, print_rows};

const CHANGES: &str = include_str!("../../demo-data/changes.jsonl");
const SOURCE_DUMP: &str = include_str!("../../demo-data/expected.csv");
const LOADS: usize = 3;

const COLUMNS: &str = "(
  id INT PRIMARY KEY, customer TEXT, status TEXT, amount_cents BIGINT, note TEXT, updated_at TIMESTAMPTZ)";
const REPORT: &str = "CREATE MATERIALIZED VIEW report AS
  SELECT status, count(*) AS orders, sum(amount_cents) AS cents FROM orders GROUP BY status";
const DIFFERENCE: &str = "SELECT count(*) FROM (
  (SELECT * FROM orders EXCEPT SELECT * FROM dump) UNION ALL (SELECT * FROM dump EXCEPT SELECT * FROM orders))";

pub fn run(database: &Database) -> Result<()> {
    let mut demo = Demo(database.connect());

    say("1. A table, and a report that is kept up to date.\n")?;
    demo.show(&format!("CREATE TABLE orders {COLUMNS}"))?;
    demo.show(REPORT)?;
    demo.load_changes()?;

    say("\n3. The report now.\n")?;
    demo.show("SELECT * FROM report ORDER BY status")?;

    say("\n4. The report as the source stood halfway through, changes that arrived late included.\n")?;
    let half = demo.value("SELECT count(*) / 2 FROM orders@history()")?;
    let time = demo.value(&format!("SELECT _valid_from FROM orders@history() ORDER BY 1 LIMIT 1 OFFSET {half}"))?;
    demo.show(&format!("SELECT * FROM report FOR SOURCE_TIME AS OF '{time}' ORDER BY status"))?;

    say("\n5. The table against PostgreSQL's own dump, and the report against its query.\n")?;
    demo.compare_with_dump()?;
    if let Some(problem) = database.verify()?.problems.first() {
        return Err(Failure::new(problem));
    }
    Ok(say("   The report equals its query, run from scratch.")?)
}

struct Demo(Connection);

impl Demo {
    fn load_changes(&mut self) -> Result<()> {
        let mut events: Vec<_> = CHANGES.lines().collect();
        let captured = events.len();
        let mut random = fastrand::Rng::with_seed(1);
        random.shuffle(&mut events);
        events.extend_from_within(..captured / 2);
        random.shuffle(&mut events);
        say(format_args!(
            "\n2. {captured} Debezium events from PostgreSQL, half of them sent twice, shuffled over {LOADS} loads.\n"
        ))?;
        for (number, part) in (1..).zip(events.chunks(events.len().div_ceil(LOADS))) {
            let report = self.load("orders", &format!("part-{number}.jsonl"), "debezium", part.join("\n") + "\n")?;
            say(format_args!("   {report}"))?;
        }
        Ok(())
    }

    fn compare_with_dump(&mut self) -> Result<()> {
        self.0.execute(&format!("CREATE TABLE dump {COLUMNS}"))?;
        self.load("dump", "dump.csv", "csv", SOURCE_DUMP.to_owned())?;
        let (differing, rows) = (self.value(DIFFERENCE)?, self.value("SELECT count(*) FROM dump")?);
        if differing != "0" {
            return Err(Failure::new(format!("{differing} rows differ between the table and the source's dump")));
        }
        Ok(say(format_args!("   All {rows} rows match the source, in every column."))?)
    }

    fn load(&mut self, table: &str, name: &str, format: &str, content: String) -> Result<LoadReport> {
        Ok(self.0.load(Load::new(table).option("format", format).reader(name, Box::new(Cursor::new(content))))?)
    }

    fn rows(&mut self, statement: &str) -> Result<Option<Rows>> {
        Ok(if let Outcome::Rows(rows) = self.0.execute(statement)? { Some(rows) } else { None })
    }

    fn show(&mut self, statement: &str) -> Result<()> {
        say(format_args!("> {statement};"))?;
        Ok(self.rows(statement)?.map_or(Ok(()), |rows| print_rows(rows, Format::Table))?)
    }

    /// The first value of a query's result, as text.
    fn value(&mut self, query: &str) -> Result<String> {
        for batch in self.rows(query)?.into_iter().flatten() {
            let (batch, mut text) = (batch?, String::new());
            if batch.num_rows() > 0 {
                TextColumn::new(batch.column(0).as_ref()).write(0, &mut text).map_err(Failure::new)?;
                return Ok(text);
            }
        }
        Err(Failure::new(format!("no row came from {query}")))
    }
}
