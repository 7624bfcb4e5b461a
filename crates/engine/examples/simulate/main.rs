//! `simulate FIRST_SEED COUNT` runs all kinds of work against a model, while system calls fail, the process is killed and
//! the power is cut. It prints each seed that breaks a promise. `simulate SEED` replays one, step by step. With `erasure`
//! before the numbers, the work is to plant a value and erase it.
//!
//! The program replaces the C library's file functions (`calls`), so the product runs as it is, SQLite included. Each
//! seed has a process of its own, with one worker thread and no randomness but the seed's.

#[cfg(target_os = "linux")]
mod calls;
mod disk;
mod erasure;
mod model;
mod run;

use std::collections::BTreeSet;
use std::process::{Command, ExitCode};
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Planning recurses over nested queries.
const STACK_BYTES: usize = 64 << 20;

fn main() -> Result<ExitCode> {
    let mut arguments = std::env::args().skip(1).peekable();
    let scenario = arguments.next_if_eq("erasure");
    let run = if scenario.is_some() { erasure::seed } else { run::seed };
    let numbers = arguments.map(|arg| arg.parse()).collect::<std::result::Result<Vec<u64>, _>>();
    match numbers.as_deref() {
        Ok(&[seed]) => {
            let worker = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || run(seed))?;
            worker.join().map_err(|_| "panicked")?.map(|()| ExitCode::SUCCESS)
        }
        Ok(&[first, count]) => many(scenario.as_deref(), first, first + count),
        _ => Err("usage: simulate [erasure] SEED, or simulate [erasure] FIRST_SEED COUNT".into()),
    }
}

fn many(scenario: Option<&str>, first: u64, end: u64) -> Result<ExitCode> {
    let (next, failed, faults) = (AtomicU64::new(first), AtomicU64::new(0), Mutex::new(Vec::new()));
    let work = || -> Result<()> {
        for seed in std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|&seed| seed < end) {
            let done = Command::new(std::env::current_exe()?).args(scenario).arg(seed.to_string()).output()?;
            let log = String::from_utf8_lossy(&done.stdout);
            faults.lock().extend(log.lines().filter_map(|line| Some(line.strip_prefix("  fault: ")?.to_owned())));
            if !done.status.success() {
                println!("seed {seed}, {}: {}", done.status, String::from_utf8_lossy(&done.stderr).trim());
                failed.fetch_add(1, Ordering::Relaxed);
            }
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        let workers: Vec<_> = (0..rayon::current_num_threads()).map(|_| scope.spawn(work)).collect();
        workers.into_iter().try_for_each(|worker| worker.join().map_err(|_| "panicked")?)
    })?;
    let (faults, failed) = (faults.into_inner(), failed.into_inner());
    let kinds = faults.iter().collect::<BTreeSet<_>>().len();
    println!("{} seeds, {} faults of {kinds} kinds, {failed} failed", end - first, faults.len());
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
