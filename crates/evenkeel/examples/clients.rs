//! `clients URL SECONDS FILE` has 64 connections upsert orders and read a view of them, and prints how fast that went.
//!
//! It stops early if the server goes. `FILE` then lists each order with the last amount that was acknowledged.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use tokio_postgres::{Error, NoTls};

const CONNECTIONS: i64 = 64;
const ORDERS_EACH: i64 = 2000;
const CUSTOMERS: i64 = 10_000;
/// Of a connection's statements, every tenth reads the view, and every thousandth compares it with the table.
const READ_EVERY: i64 = 10;
const COMPARE_EVERY: i64 = 1000;

#[derive(Default)]
struct Tally {
    acknowledged: HashMap<i64, i64>,
    commits: usize,
    lookups: Vec<Duration>,
    comparisons: usize,
    disagreements: usize,
}

async fn work(url: &str, worker: i64, until: Instant, tally: &mut Tally) -> Result<(), Error> {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await?;
    tokio::spawn(connection);
    let upsert = client.prepare("INSERT INTO orders VALUES ($1, $2, $3)").await?;
    let lookup = client.prepare("SELECT amount FROM spent WHERE customer = $1").await?;
    let compare = "SELECT (SELECT sum(amount) FROM orders) IS NOT DISTINCT FROM (SELECT sum(amount) FROM spent)";
    let mut rng = fastrand::Rng::with_seed(worker as u64);
    for step in (worker * COMPARE_EVERY / CONNECTIONS + 1..).take_while(|_| Instant::now() < until) {
        let (customer, start) = (rng.i64(0..CUSTOMERS), Instant::now());
        if step % COMPARE_EVERY == 0 {
            tally.disagreements += usize::from(!client.query_one(compare, &[]).await?.get::<_, bool>(0));
            tally.comparisons += 1;
        } else if step % READ_EVERY == 0 {
            client.query(&lookup, &[&customer]).await?;
            tally.lookups.push(start.elapsed());
        } else {
            let order = rng.i64(0..ORDERS_EACH) * CONNECTIONS + worker;
            client.execute(&upsert, &[&order, &customer, &step]).await?;
            tally.acknowledged.insert(order, step);
            tally.commits += 1;
        }
    }
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [url, seconds, file] = &std::env::args().skip(1).collect::<Vec<_>>()[..] else {
        return Err("usage: clients URL SECONDS FILE".into());
    };
    let (start, limit) = (Instant::now(), Duration::from_secs(seconds.parse()?));
    let worker = async |worker| {
        let mut tally = Tally::default();
        let outcome = work(url, worker, start + limit, &mut tally).await;
        (tally, outcome.err().filter(|error| error.as_db_error().is_some()))
    };
    let (tallies, errors): (Vec<Tally>, Vec<_>) =
        futures::future::join_all((0..CONNECTIONS).map(worker)).await.into_iter().unzip();
    let total = |count: fn(&Tally) -> usize| tallies.iter().map(count).sum::<usize>();
    let mut lookups: Vec<Duration> = tallies.iter().flat_map(|tally| tally.lookups.iter().copied()).collect();
    lookups.sort_unstable();
    let percentile = |share: usize| lookups.get(lookups.len() * share / 100).copied().unwrap_or_default();
    let seconds = start.elapsed().as_secs_f64();
    println!(
        "{:.0} upserts and {:.0} lookups a second for {seconds:.0} s;  lookups: median {:.1?}, p99 {:.1?};  {} comparisons",
        total(|it| it.commits) as f64 / seconds,
        lookups.len() as f64 / seconds,
        percentile(50),
        percentile(99),
        total(|it| it.comparisons),
    );
    let acknowledged =
        tallies.iter().flat_map(|tally| &tally.acknowledged).map(|(order, amount)| format!("{order},{amount}\n"));
    std::fs::write(file, acknowledged.collect::<String>())?;
    match (errors.into_iter().flatten().next(), total(|it| it.disagreements)) {
        (Some(error), _) => Err(format!("{error:?}").into()),
        (None, 0) => Ok(()),
        (None, count) => Err(format!("the view and its table disagreed {count} times").into()),
    }
}
