//! Runs every file in `slt/` on a fresh database, once with the real thresholds and once with miniature ones, and
//! then verifies the database. `SLT=streams` runs only the files whose path has that in it. `BLESS=1` first writes
//! the results that came out into the files, to be reviewed as a diff.
//!
//! A record may hold several statements, and a `query` sees the last one's rows, or else its summary. Each
//! `connection NAME` has its own handle on the database. `onlyif miniature` and `skipif miniature` tell the runs apart.
//! The clock starts at 2026-01-01T00:00:00Z. A record may also be one of these:
//!
//! | Record | Does |
//! |---|---|
//! | `\file NAME`, then lines | Writes a file for `COPY` |
//! | `\cat NAME` | Gives a file's lines |
//! | `\load TABLE PATH [key=a,b] [option=value]...` | Loads as `evenkeel load` does, creating a missing table |
//! | `\advance 2 days` | Moves the clock; `-2 days` moves it back |
//! | `\notices` | Gives the notices of the connection's previous record |

use std::path::{Path, PathBuf};

use evenkeel_engine::sql::Period;
use evenkeel_engine::{Config, Error, Load};
use futures::FutureExt;
use sqllogictest::{
    DB, DBOutput, DefaultColumnType, MakeConnection, Runner, default_column_validator, default_normalizer,
    default_validator,
};

use crate::sandbox::{Answer, Client, Sandbox};

struct Script(Client);

impl Script {
    fn answer(&mut self, record: &str) -> Result<Answer, Error> {
        let (notices, sandbox) = (self.0.connection.take_notices(), &self.0.sandbox);
        let Some(command) = record.strip_prefix('\\') else { return self.0.try_run(record) };
        let (command, body) = command.split_once('\n').unwrap_or((command, ""));
        match command.split_once(' ').unwrap_or((command, "")) {
            ("file", name) => sandbox.write(name, format!("{body}\n")),
            ("advance", period) => {
                let micros = Period::parse(period.trim_start_matches('-')).unwrap().micros().unwrap();
                sandbox.advance(if period.starts_with('-') { -micros } else { micros });
            }
            ("cat", name) => {
                let text = std::fs::read_to_string(sandbox.path(name)).unwrap();
                return Ok(Answer::of_lines(text.lines().map(str::to_owned)));
            }
            ("notices", _) => return Ok(Answer::of_lines(notices)),
            ("load", arguments) => {
                let load = parse_load(sandbox, arguments);
                return Ok(Answer::of_lines([self.0.connection.load(load)?.to_string()]));
            }
            _ => panic!("unknown command {command}"),
        }
        Ok(Answer::default())
    }
}

fn parse_load(sandbox: &Sandbox, arguments: &str) -> Load {
    let (table, rest) = arguments.split_once(' ').unwrap();
    rest.split_whitespace().fold(Load::new(table), |load, word| match word.split_once('=') {
        None => load.path(sandbox.path(word).display().to_string()),
        Some(("key", columns)) => load.key(columns.split(',')),
        Some((name, value)) => load.option(name, value),
    })
}

impl DB for Script {
    type Error = Error;
    type ColumnType = DefaultColumnType;

    fn run(&mut self, record: &str) -> Result<DBOutput<DefaultColumnType>, Error> {
        let (answer, sandbox) = (self.answer(record), &self.0.sandbox);
        let Answer { header, rows } = answer.map_err(|e| Error::new(e.kind(), sandbox.relative(e.message())))?;
        let shown = |value: &String| if value.is_empty() { "(empty)".to_owned() } else { sandbox.relative(value) };
        let rows = rows.iter().map(|row| row.iter().map(shown).collect()).collect();
        Ok(DBOutput::Rows { types: vec![DefaultColumnType::Any; header.len()], rows })
    }
}

/// Its futures never wait, and are polled bare: the engine blocks, which it may not do inside an executor.
fn runner(sandbox: &Sandbox) -> Runner<Script, impl MakeConnection<Conn = Script> + use<>> {
    let sandbox = sandbox.clone();
    Runner::new(move || std::future::ready(Ok(Script(sandbox.client()))))
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    let is_script = |path: &PathBuf| path.extension().is_some_and(|extension| extension == "slt");
    paths.into_iter().flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).filter(is_script).collect()
}

fn run_all(config: &Config, label: &str) {
    let (folder, filter) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/engine/slt"), std::env::var("SLT"));
    let mut paths = files(&folder);
    paths
        .retain(|path| path.strip_prefix(&folder).unwrap().to_string_lossy().contains(filter.as_deref().unwrap_or("")));
    assert!(!paths.is_empty(), "no file matches {filter:?}");
    let mut failures = Vec::new();
    for path in paths {
        let sandbox = Sandbox::new(config.clone());
        let mut runner = runner(&sandbox);
        runner.add_label(label);
        if label == "default" && std::env::var_os("BLESS").is_some() {
            bless(runner, &path);
        } else if let Err(error) = runner.run_file_async(&path).now_or_never().unwrap() {
            failures.push(error.display(false).to_string());
            continue;
        }
        let problems = sandbox.open().verify().unwrap().problems;
        failures.extend(problems.iter().map(|problem| format!("{}: {problem}", path.display())));
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

fn bless(mut runner: Runner<Script, impl MakeConnection<Conn = Script>>, path: &Path) {
    let update = runner.update_test_file(path, " ", default_validator, default_normalizer, default_column_validator);
    update.now_or_never().unwrap().unwrap();
}

#[test]
fn scripts_pass() {
    run_all(&Config::default(), "default");
}

#[test]
fn scripts_pass_in_miniature() {
    run_all(&Config::default().miniature(), "miniature");
}
