//! For `bench/run python`: reads a query's rows into Arrow, and prints their count and the seconds that it took.

use std::time::Instant;

use evenkeel::{Config, Database, Outcome};

/// The Python package has it too.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [folder, query] = &std::env::args().skip(1).collect::<Vec<_>>()[..] else {
        return Err("usage: read_arrow FOLDER QUERY".into());
    };
    let start = Instant::now();
    let Outcome::Rows(rows) = Database::open(folder, Config::default())?.connect().execute(query)? else {
        return Err("the statement gave no rows".into());
    };
    let batches = rows.collect::<Result<Vec<_>, _>>()?;
    let count: usize = batches.iter().map(|batch| batch.num_rows()).sum();
    println!("{count} {}", start.elapsed().as_secs_f64());
    Ok(())
}
