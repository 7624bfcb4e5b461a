//! For `bench/files.py`. `small_files DB FILES PARTITIONS` fills the table `t (day INT, id BIGINT, x BIGINT)` with that
//! many files of a few rows. `small_files DB` prints the bytes that a task is sent to write it, and to scan it.

use std::error::Error;
use std::sync::Arc;

use arrow::array::{Int32Array, Int64Array};
use evenkeel_store::{Commit, Config, Effort, Frame, Name, ObjectId, Replacement, Store, Task};

const ROWS_PER_FILE: usize = 8;
const SCANNING_TASKS: usize = 16;

type Outcome = Result<(), Box<dyn Error>>;

fn main() -> Outcome {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (path, sizes) = arguments.split_first().ok_or("name a database")?;
    let store = Store::open(path.as_ref(), Config { file_rows: ROWS_PER_FILE, inline_bytes: 0, ..Config::default() })?;
    let table = store.last_seen().find(&Name::new(Name::DEFAULT_SCHEMA, "t")).ok_or("there is no table t")?.id;
    match sizes {
        [files, partitions] => fill(&store, table, files.parse()?, partitions.parse()?),
        _ => print_messages(&store, table),
    }
}

/// Row `id` is in the partition `id * partitions / rows`. A commit takes a few thousand files.
fn fill(store: &Store, table: ObjectId, files: usize, partitions: usize) -> Outcome {
    let rows = files * ROWS_PER_FILE;
    let rows_per_commit = 4096 * ROWS_PER_FILE;
    for start in (0..rows).step_by(rows_per_commit) {
        let ids = || start..rows.min(start + rows_per_commit);
        let mut transaction = store.begin()?;
        let def = transaction.read(table)?.table()?.clone();
        let [day, id, x] = &def.columns[..] else { return Err("t must have three columns".into()) };
        let frame = Frame::new(ids().len())
            .with(day.id, Arc::new(Int32Array::from_iter_values(ids().map(|id| (id * partitions / rows) as i32))))
            .with(id.id, Arc::new(Int64Array::from_iter_values(ids().map(|id| id as i64))))
            .with(x.id, Arc::new(Int64Array::from_iter_values(ids().map(|id| id as i64 % 1000))));
        let mut staging = store.staging();
        staging.push(&def, frame)?;
        transaction.apply(table, &staging.finish()?)?;
        if transaction.commit("fill")? == Commit::Conflict {
            return Err("another process writes to the table".into());
        }
        store.maintain(table, Effort::Routine)?;
        store.sweep(Effort::Routine)?;
    }
    Ok(())
}

fn print_messages(store: &Store, table: ObjectId) -> Outcome {
    let transaction = store.begin()?;
    let writing = transaction.share_out(table, &Replacement::default())?;
    let table = transaction.table(table)?;
    let tasks = table.scan(&table.def().columns, None)?;
    let groups: Vec<Vec<Task>> = tasks.chunks(tasks.len().div_ceil(SCANNING_TASKS)).map(<[Task]>::to_vec).collect();
    println!("{} {}", writing.len(), Task::pack(&groups)?.concat().len());
    Ok(())
}
