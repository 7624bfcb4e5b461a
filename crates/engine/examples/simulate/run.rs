//! One seed. A step that reports success must have happened, for good. Any other must have happened whole or not at all.

use std::io::Cursor;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use evenkeel_engine::text::TextColumn;
use evenkeel_engine::{Choices, Config, Connection, Database, Load, Outcome, Project, split_statements};
use fastrand::Rng;

use crate::Result;
use crate::disk::{self, Call, Effect, Fault, Target};
use crate::model::{EVERYTHING, Model, SCHEMA, order};

const STEPS: usize = 24;
const MINUTE_MICROS: i64 = 60_000_000;

type Lines = Option<Vec<String>>;

struct Run {
    rng: Rng,
    config: Config,
    /// The simulated disk, and a folder that is not on it.
    root: PathBuf,
    project: PathBuf,
    /// As two processes would have. Each is opened when it is needed.
    handles: [Option<Database>; 2],
    model: Model,
    /// A commit that has warned that it may have happened can still turn up after a crash.
    doubtful: Vec<Model>,
    /// What the backup may hold.
    backups: Vec<Lines>,
}

pub fn seed(seed: u64) -> Result<()> {
    let scratch = tempfile::tempdir_in("/dev/shm")?;
    let (root, project) = (scratch.path().join("disk"), scratch.path().join("project"));
    [&root, &project].into_iter().try_for_each(std::fs::create_dir)?;
    disk::mount(&root, seed);
    rayon::ThreadPoolBuilder::new().num_threads(1).build_global()?;
    let time = Arc::new(AtomicI64::new(1_800_000_000_000_000));
    let clock = time.clone();
    let config = Config::default().miniature().serial().with_clock(move || clock.load(Ordering::Relaxed));
    let (handles, model, doubtful) = Default::default();
    let mut run =
        Run { rng: Rng::with_seed(seed), config, root, project, handles, model, doubtful, backups: vec![None] };
    for _ in 0..STEPS {
        time.fetch_add(run.rng.i64(-10..60) * MINUTE_MICROS, Ordering::Relaxed);
        run.step()?;
    }
    run.crash(Effect::PowerCut)?;
    run.settle(&[run.model.clone()], true)?;
    for folder in
        ["db", "backup"].map(|name| run.root.join(name)).iter().filter(|it| it.join("catalog.sqlite").exists())
    {
        let problems = Database::open(folder, run.config.clone())?.verify()?.problems;
        problems.into_iter().try_for_each(Err)?;
    }
    println!("trace {:016x}", disk::with(|disk| disk.trace).unwrap_or(0));
    Ok(())
}

pub fn execute(connection: &mut Connection, script: &str) -> Result<()> {
    Ok(split_statements(script).try_for_each(|statement| connection.execute(statement.text).map(drop))?)
}

pub fn lines(outcome: Outcome) -> Result<Vec<String>> {
    let (Outcome::Rows(rows), mut lines) = (outcome, Vec::new()) else { return Err("no rows".into()) };
    for batch in rows {
        let batch = batch?;
        for row in 0..batch.num_rows() {
            let mut line = String::new();
            TextColumn::new(batch.column(0)).write(row, &mut line)?;
            lines.push(line);
        }
    }
    lines.sort();
    Ok(lines)
}

fn contents(database: &Database) -> Result<Lines> {
    match database.connect().execute(EVERYTHING) {
        Err(error) if error.message().contains("customers does not exist") => Ok(None),
        outcome => lines(outcome?).map(Some),
    }
}

pub fn difference(expected: &Lines, found: &Lines) -> String {
    let lacks = |a: &Lines, b: &Lines| {
        let count = |lines: &Lines, line| lines.iter().flatten().filter(|it| *it == line).count();
        a.iter().flatten().filter(|&line| count(a, line) > count(b, line)).take(5).cloned().collect::<Vec<_>>()
    };
    format!("it lacks {:?}, and has too many of {:?}", lacks(expected, found), lacks(found, expected))
}

impl Run {
    fn handle(&mut self, number: usize) -> Result<Database> {
        let open = || Database::open(self.root.join("db"), self.config.clone());
        let database = self.handles[number].take().map_or_else(open, Ok)?;
        Ok(self.handles[number].insert(database).clone())
    }

    fn fault(&mut self) -> Option<Fault> {
        use {Call::*, Effect::*};
        let calls =
            [Open, Open, Read, Write, Write, Write, Sync, Sync, Sync, Sync, Truncate, Lock, MakeFolder, Remove, Rename];
        let call = self.rng.choice(calls)?;
        let target = match call {
            Lock => Target::Other,
            Truncate | Rename => Target::Catalog,
            _ => self.rng.choice([Target::Catalog, Target::Catalog, Target::Data, Target::Data, Target::Other])?,
        };
        let most = self.rng.choice([1, 1, 3, 10])?;
        let effect = self.rng.choice([Fails, KeepsFailing, Killed, PowerCut, TornPowerCut])?;
        Some(Fault { call, target, after: self.rng.usize(..most), effect }).filter(|_| self.rng.u8(..4) > 0)
    }

    fn step(&mut self) -> Result<()> {
        let (fault, mut states) = (self.fault(), vec![self.model.clone()]);
        disk::with(|disk| (disk.fault, disk.has_struck) = (fault, false));
        let outcome = self.act(&mut states);
        let ended = disk::with(|disk| {
            (disk.fault, disk.rival) = (None, None);
            (disk.has_struck, disk.wreck.take())
        });
        let (has_struck, wreck) = ended.ok_or("the disk is gone")?;
        if let Some(Fault { call, target, effect, .. }) = fault.filter(|_| has_struck) {
            println!("  fault: {call:?} {target:?} {effect:?}");
        }
        let mut has_crashed = wreck.is_some();
        match (outcome, wreck) {
            (_, Some(wreck)) => self.recover(wreck)?,
            (Err(error), _) if !has_struck => return Err(error),
            (Err(error), _) => {
                println!("  error: {}", error.to_string().replace(&*self.root.to_string_lossy(), ""));
                if error.to_string().contains("may have happened") {
                    self.doubtful.extend(states.iter().cloned());
                }
            }
            (Ok(()), _) => {
                if states[0].lines() != states[states.len() - 1].lines() {
                    self.doubtful.clear();
                }
                states.drain(..states.len() - 1);
            }
        }
        if let Some(effect) =
            self.rng.choice([Effect::Killed, Effect::PowerCut, Effect::TornPowerCut]).filter(|_| self.rng.u8(..8) == 0)
        {
            println!("  fault: between steps {effect:?}");
            self.crash(effect)?;
            has_crashed = true;
        }
        match &states[..] {
            [only] if !has_struck && !has_crashed => self.model = only.clone(),
            _ => self.settle(&states, has_crashed)?,
        }
        Ok(())
    }

    fn crash(&mut self, effect: Effect) -> Result<()> {
        self.recover(disk::with(|disk| disk.crash(effect)).ok_or("the disk is gone")??)
    }

    fn recover(&mut self, wreck: disk::Wreck) -> Result<()> {
        self.handles = Default::default();
        disk::with(|disk| disk.recover(wreck)).ok_or("the disk is gone")??;
        let found = match Database::open(self.root.join("backup"), self.config.clone()) {
            Err(error) if error.message().contains("a backup into this folder was cut off") => None,
            backup => contents(&backup?)?,
        };
        if !self.backups.contains(&found) {
            return Err(format!("the backup is wrong: {}", difference(&self.backups[0], &found)).into());
        }
        Ok(())
    }

    /// Finds out which of `states` the database is in.
    fn settle(&mut self, states: &[Model], has_crashed: bool) -> Result<()> {
        let database = self.handle(0)?;
        let (found, doubtful) = (contents(&database)?, self.doubtful.iter().filter(|_| has_crashed));
        let wrong = || format!("the database is wrong: {}", difference(&states[0].lines(), &found));
        self.model = states.iter().chain(doubtful).find(|state| state.lines() == found).ok_or_else(wrong)?.clone();
        // Rows need not show which definition the view has.
        if self.model.has_schema {
            let definition = lines(database.connect().execute("SHOW CREATE MATERIALIZED VIEW large")?)?.concat();
            self.model.large_from = definition.rsplit(' ').next().unwrap_or_default().trim_end_matches(';').parse()?;
        }
        Ok(())
    }

    /// Before each commit, adds to `states` what that would lead to.
    fn act(&mut self, states: &mut Vec<Model>) -> Result<()> {
        let (own, mut next) = (self.rng.usize(..2), self.model.clone());
        let kinds = [
            "load",
            "load",
            "load",
            "dump",
            "dump",
            "events",
            "events",
            "consume",
            "consume",
            "race",
            "deploy",
            "tidy",
            "tidy",
            "backup",
            "drip",
            "overtaken",
        ];
        let kind = self.rng.choice(kinds).filter(|_| next.has_schema).unwrap_or("create");
        println!("{kind} on handle {own}");
        let database = self.handle(own)?;
        let mut connection = database.connect();
        let csv = |table: &str, text: String| Load::new(table).reader("input", Box::new(Cursor::new(text)));
        match kind {
            "create" => {
                states.push(Model { has_schema: true, ..next });
                execute(&mut connection, SCHEMA)
            }
            "load" => {
                let rows: String = self.orders(&mut next).map(|row| row + "\n").collect();
                states.push(next);
                Ok(connection.load(csv("orders", format!("id,customer,amount,rev\n{rows}"))).map(drop)?)
            }
            "dump" => {
                for _ in 0..self.rng.usize(1..40) {
                    next.customers.remove(&self.rng.u64(..40));
                    next.customers.insert(self.rng.u64(..40), self.rng.u64(..5));
                }
                let rows: String = next.customers.iter().map(|(id, region)| format!("{id},{region}\n")).collect();
                states.push(next);
                let dump = csv("customers", format!("id,region\n{rows}")).option("mode", "snapshot");
                Ok(connection.load(dump.option("missing", "delete").option("max_deleted", "1")).map(drop)?)
            }
            "events" => {
                let (first, end) = (next.events, next.events + self.rng.u64(1..80));
                states.push(Model { events: end, ..next });
                execute(&mut connection, &format!("INSERT INTO events SELECT value FROM range({first}, {end})"))
            }
            "consume" => {
                let mut rival = self.handle(1 - own)?.connect();
                let consume = move || drop(rival.execute("INSERT INTO taken_by_rival SELECT n FROM fresh"));
                let has_rival = self.rng.bool();
                disk::with(|disk| disk.rival = has_rival.then(|| Box::new(consume) as _));
                states.push(Model { taken: next.events, ..next });
                execute(&mut connection, "INSERT INTO taken SELECT n FROM fresh")
            }
            "race" => {
                let mut both = next.clone();
                let rows: Vec<String> = self.orders(&mut both).collect();
                execute(&mut connection, &format!("BEGIN; INSERT INTO orders VALUES ({})", rows.join("), (")))?;
                let (id, region) = (self.rng.u64(..40), self.rng.u64(..5));
                [&mut next, &mut both].into_iter().for_each(|state| _ = state.customers.insert(id, region));
                states.push(next);
                execute(
                    &mut self.handle(1 - own)?.connect(),
                    &format!("INSERT INTO customers VALUES ({id}, {region}); OPTIMIZE; VACUUM"),
                )?;
                states.push(both);
                execute(&mut connection, "COMMIT")
            }
            // So many small commits that several tables are compacted together.
            "drip" => {
                for _ in 0..self.rng.usize(4..12) {
                    let insert = self.move_customer(&mut next);
                    states.push(next.clone());
                    execute(&mut connection, &insert)?;
                }
                Ok(())
            }
            // As under a server, where a compaction can come between a transaction's statements and its commit.
            "overtaken" => {
                let inserts: Vec<String> = (0..self.rng.usize(1..20)).map(|_| self.move_customer(&mut next)).collect();
                execute(&mut connection, &format!("BEGIN; {}", inserts.join("; SAVEPOINT p; ")))?;
                execute(&mut self.handle(1 - own)?.connect(), "OPTIMIZE; VACUUM")?;
                states.push(next);
                execute(&mut connection, "COMMIT")
            }
            "deploy" => {
                let large_from = self.rng.u64(..100);
                let view =
                    format!("CREATE MATERIALIZED VIEW large AS SELECT id FROM orders WHERE amount >= {large_from}");
                std::fs::write(self.project.join("large.sql"), view)?;
                states.push(Model { large_from, ..next });
                Ok(database.apply(&database.plan(&Project::read(&self.project)?, &Choices::default())?).map(drop)?)
            }
            "tidy" => {
                execute(&mut connection, "BEGIN")?;
                execute(
                    &mut self.handle(1 - own)?.connect(),
                    self.rng.choice(["OPTIMIZE", "VACUUM", "OPTIMIZE; VACUUM"]).unwrap_or(""),
                )?;
                // A reader that began before must still find its files.
                let found = Some(lines(connection.execute(EVERYTHING)?)?);
                assert!(found == next.lines(), "a reader is wrong: {}", difference(&next.lines(), &found));
                Ok(())
            }
            _ => self.back_up(&database, &self.root.join("backup")),
        }
    }

    fn move_customer(&mut self, model: &mut Model) -> String {
        let id = self.rng.u64(..40);
        let region = self.rng.u64(..5);
        model.customers.insert(id, region);
        format!("INSERT INTO customers VALUES ({id}, {region})")
    }

    /// Some are late, and some are repeats.
    fn orders(&mut self, model: &mut Model) -> impl Iterator<Item = String> {
        (0..self.rng.usize(1..100)).map(|_| {
            let (id, revision) = (self.rng.u64(..150), self.rng.u64(..20));
            let (customer, amount) = order(id, revision);
            model.offer_order(id, revision);
            format!("{id},{customer},{amount},{revision}")
        })
    }

    fn back_up(&mut self, database: &Database, destination: &Path) -> Result<()> {
        self.backups.insert(0, self.model.lines());
        database.backup(destination)?;
        if disk::with(|disk| disk.wreck.is_none()) == Some(true) {
            self.backups.truncate(1);
        }
        Ok(())
    }
}
