//! Brings the mark to one person's row by every route, in a random order, and models what the other people's past must be.

use std::collections::BTreeMap;
use std::io::Cursor;
use std::sync::atomic::{AtomicI64, Ordering};

use evenkeel_engine::{Connection, Load};
use fastrand::Rng;

use crate::Result;
use crate::run::execute;

pub const MARK: &str = "qZ7xw1KpV93mTb5Rc0Ly";
/// The person's key is 1000 at first, and 1001 in the end. Only the last is named.
pub const ERASE: &str = "ERASE FROM people WHERE id = 1001";
pub const MARKED_PAST: &str = "SELECT concat_ws(' ', id, mail) FROM people@history() WHERE id >= 1000";

const OTHERS: u64 = 12;
const MINUTE_MICROS: i64 = 60_000_000;

/// No pipeline's output has the mark, since outputs are out of reach.
const SCHEMA: &str = "
    CREATE TABLE people (id BIGINT PRIMARY KEY, mail TEXT, spare TEXT, n BIGINT) WITH (retention = 'forever', publish = 'delta');
    CREATE INDEX ON people (mail);
    CREATE MATERIALIZED VIEW mails WITH (publish = 'delta') AS SELECT mail, count(*) AS n FROM people GROUP BY mail;
    CREATE MATERIALIZED VIEW ranked WITH (refresh = 'manual') AS SELECT id, mail FROM people ORDER BY mail DESC LIMIT 3;
    CREATE PIPELINE of_rows INTO kinds AS SELECT count(DISTINCT mail) AS n FROM people;
    CREATE PIPELINE of_changes INTO kinds_ever AS SELECT count(DISTINCT mail) AS n FROM people@incr(type => 'detail')";

/// Declares the routes and the list of them all, so that none can go unplanted.
macro_rules! routes {
    ($($route:ident,)*) => {
        #[derive(Clone, Copy, Debug)]
        enum Route { $($route,)* }

        const ROUTES: &[Route] = &[$(Route::$route,)*];
    };
}

routes! {
    Load,
    LateChange,
    Edit,
    KeyChange,
    Quarantine,
    DroppedColumn,
    Clone,
    DroppedClone,
    CloneOfView,
    Tag,
    Upkeep,
}

type Rows = BTreeMap<u64, String>;

/// Of the keys below 1000.
#[derive(Default)]
pub struct Model {
    rows: Rows,
    /// Every row that each key has had, late ones too.
    history: Vec<(u64, String)>,
    /// By what follows `FROM`.
    copies: Vec<(String, Rows)>,
}

impl Model {
    /// Gives `lines`.
    pub fn query(&self) -> String {
        let sources =
            ["people", "people@history()"].into_iter().chain(self.copies.iter().map(|(from, _)| from.as_str()));
        let select = |(number, from)| format!("SELECT concat_ws(' ', {number}, id, mail) FROM {from} WHERE id < 1000");
        sources.enumerate().map(select).collect::<Vec<_>>().join(" UNION ALL ")
    }

    pub fn lines(&self) -> Vec<String> {
        let pairs = |rows: &Rows| rows.clone().into_iter().collect::<Vec<_>>();
        let sources =
            [pairs(&self.rows), self.history.clone()].into_iter().chain(self.copies.iter().map(|it| pairs(&it.1)));
        let numbered = sources.enumerate().flat_map(|(number, rows)| rows.into_iter().map(move |row| (number, row)));
        let mut lines: Vec<String> = numbered.map(|(number, (id, mail))| format!("{number} {id} {mail}")).collect();
        lines.sort();
        lines
    }
}

struct Planter<'a> {
    connection: &'a mut Connection,
    rng: &'a mut Rng,
    model: Model,
    person: u64,
    /// Counts values and names, to make each a new one.
    serial: u64,
}

pub fn plant(connection: &mut Connection, rng: &mut Rng, time: &AtomicI64) -> Result<Model> {
    use Route::*;
    execute(connection, SCHEMA)?;
    let mut routes = ROUTES.to_vec();
    routes.extend((0..4).filter_map(|_| rng.choice([Load, LateChange, Edit, Tag, Upkeep])));
    rng.shuffle(&mut routes);
    let mut planter = Planter { connection, rng, model: Model::default(), person: 1000, serial: 0 };
    planter.log((0..OTHERS).collect(), false)?;
    for route in routes {
        println!("{route:?}");
        time.fetch_add(MINUTE_MICROS, Ordering::Relaxed);
        planter.take(route)?;
    }
    Ok(planter.model)
}

impl Planter<'_> {
    fn next(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    fn run(&mut self, script: &str) -> Result<()> {
        execute(self.connection, script)
    }

    fn load(&mut self, text: String, on_error: &str) -> Result<()> {
        let load = Load::new("people").reader("input", Box::new(Cursor::new(text))).option("on_error", on_error);
        Ok(self.connection.load(load).map(drop)?)
    }

    /// A change to the person and to each of `others`. A late one is below every position that a key has.
    fn log(&mut self, others: Vec<u64>, is_late: bool) -> Result<()> {
        let mut log = String::new();
        for id in others.into_iter().chain([self.person]) {
            let serial = self.next();
            let lsn = if is_late { serial } else { 10_000 + serial };
            let mail = if id == self.person { format!("{MARK} {serial}") } else { format!("mail-{serial}") };
            let at = 1_700_000_000 + lsn;
            log += &format!("{{\"lsn\":{lsn},\"op\":\"u\",\"id\":{id},\"mail\":\"{mail}\",\"commit_ts\":{at}}}\n");
            if id != self.person {
                self.model.history.push((id, mail.clone()));
                self.model.rows.extend((!is_late).then_some((id, mail)));
            }
        }
        self.load(log, "fail")
    }

    fn take(&mut self, route: Route) -> Result<()> {
        let (person, serial) = (self.person, self.next());
        let other = self.rng.u64(..OTHERS);
        match route {
            Route::Load | Route::LateChange => {
                let others = (0..OTHERS).filter(|_| self.rng.bool()).collect();
                self.log(others, matches!(route, Route::LateChange))
            }
            Route::Edit => {
                let mail = format!("edited-{serial}");
                self.model.history.push((other, mail.clone()));
                self.model.rows.insert(other, mail.clone());
                self.run(&format!(
                    "UPDATE people SET mail = '{MARK} {serial}' WHERE id = {person};
                     UPDATE people SET mail = '{mail}' WHERE id = {other}"
                ))
            }
            Route::KeyChange => {
                self.person += 1;
                self.run(&format!("UPDATE people SET id = id + 1 WHERE id = {person}"))
            }
            Route::Quarantine => {
                let record =
                    |id, mail| format!("{{\"lsn\":1,\"op\":\"u\",\"id\":{id},\"mail\":\"{mail}\",\"n\":\"x\"}}\n");
                self.load(record(person, MARK) + &record(other, "kept"), "quarantine")
            }
            Route::DroppedColumn => self.run(&format!(
                "UPDATE people SET spare = '{MARK}' WHERE id = {person}; ALTER TABLE people DROP COLUMN spare"
            )),
            Route::Clone => {
                self.model.copies.push(("twin".into(), self.model.rows.clone()));
                self.run("CREATE TABLE twin CLONE people")
            }
            Route::DroppedClone => {
                self.model.copies.push(("kept FOR VERSION AS OF 'keeps'".into(), self.model.rows.clone()));
                self.run(&format!(
                    "CREATE TABLE kept CLONE people; CREATE TAG keeps; DROP TABLE kept; CREATE TABLE lost CLONE people;
                     UPDATE lost SET mail = '{MARK}' WHERE id = {person}; DROP TABLE lost"
                ))
            }
            Route::CloneOfView => self.run("REFRESH MATERIALIZED VIEW ranked; CREATE TABLE frozen CLONE mails"),
            Route::Tag => {
                self.model.copies.push((format!("people FOR VERSION AS OF 't{serial}'"), self.model.rows.clone()));
                self.run(&format!("CREATE TAG t{serial}"))
            }
            Route::Upkeep => {
                let statement = self.rng.choice(["OPTIMIZE", "VACUUM"]).unwrap_or_default();
                self.run(statement)
            }
        }
    }
}
