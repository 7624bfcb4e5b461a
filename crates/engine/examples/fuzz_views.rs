//! `fuzz_views FIRST_SEED COUNT` keeps generated queries as views, and prints each that differs from recomputation.

#[path = "support/elsewhere.rs"]
mod elsewhere;
#[path = "support/fuzz.rs"]
mod fuzz;

/// Planning recurses over nested queries.
const STACK_BYTES: usize = 64 << 20;
const SEEDS_PER_REPORT: u64 = 1000;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let numbers = std::env::args().skip(1).map(|arg| arg.parse()).collect::<Result<Vec<u64>, _>>();
    let Ok(&[first, count]) = numbers.as_deref() else { return Err("usage: fuzz_views FIRST_SEED COUNT".into()) };
    let worker = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || run(first, first + count))?;
    match worker.join() {
        Ok(0) => Ok(()),
        _ => Err("some queries failed".into()),
    }
}

/// Returns how many failed.
fn run(first: u64, end: u64) -> usize {
    let mut failed = 0;
    for start in (first..end).step_by(SEEDS_PER_REPORT as usize) {
        let stop = end.min(start + SEEDS_PER_REPORT);
        fuzz::run(start..stop, |failure| {
            println!("{failure}");
            failed += 1;
        });
        eprintln!("{} queries, {failed} failed", stop - first);
    }
    failed
}
