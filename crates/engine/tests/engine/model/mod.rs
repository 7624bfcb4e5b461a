//! Seeded random histories, run through the public interface and on a plain in-memory model. `SEEDS=200` runs more.

mod everything;
mod failures;
mod log;
mod races;

use std::collections::BTreeMap;

use evenkeel_engine::Config;
use fastrand::Rng;

use crate::sandbox::{Client, Sandbox};

const KEYS: i64 = 12;
const GROUPS: i64 = 3;

/// The columns `g` and `n` by the key `k`.
type Rows = BTreeMap<i64, [i64; 2]>;

/// A change at the source, which committed it `lsn` seconds after `SOURCE_START`.
#[derive(Clone, Copy, Debug)]
struct Event {
    lsn: i64,
    key: i64,
    /// `None` for a delete.
    row: Option<[i64; 2]>,
}

const SOURCE_START: i64 = 1_700_000_000;

/// Few values, so that rows often change back, or not at all.
fn random_row(rng: &mut Rng) -> [i64; 2] {
    [rng.i64(0..GROUPS), rng.i64(0..3)]
}

fn random_log(rng: &mut Rng, length: i64) -> Vec<Event> {
    (1..=length)
        .map(|lsn| Event { lsn, key: rng.i64(0..KEYS), row: (rng.u8(..4) > 0).then(|| random_row(rng)) })
        .collect()
}

fn load(client: &mut Client, events: &[Event]) {
    let line = |&Event { lsn, key, row }: &Event| {
        let change = row.map_or(r#""op":"d""#.to_owned(), |[g, n]| format!(r#""op":"u","g":{g},"n":{n}"#));
        format!("{{\"lsn\":{lsn},\"commit_ts\":{},\"k\":{key},{change}}}\n", SOURCE_START + lsn)
    };
    client.sandbox.write("log.json", events.iter().map(line).collect::<String>());
    client.run("COPY t FROM 'log.json'");
}

/// Runs `test` for each seed, most of them in miniature.
fn for_each_seed(seeds: u64, test: impl Fn(&mut Rng, &Sandbox)) {
    for seed in 0..std::env::var("SEEDS").map_or(seeds, |seeds| seeds.parse().unwrap()) {
        println!("seed {seed}");
        let sandbox = Sandbox::new(if seed % 3 == 2 { Config::default() } else { Config::default().miniature() });
        test(&mut Rng::with_seed(seed), &sandbox);
        sandbox.verify();
    }
}

fn create_table(client: &mut Client, clauses: &str) {
    client.run(&format!(
        "CREATE TABLE t (k BIGINT PRIMARY KEY, g BIGINT, n BIGINT) {clauses};
         CREATE MATERIALIZED VIEW groups AS SELECT g, count(*) AS members, sum(n) AS n, max(k) AS top FROM t GROUP BY g;
         CREATE MATERIALIZED VIEW crowded AS SELECT DISTINCT members FROM groups WHERE members > 1"
    ));
}

/// A query's rows of integers, sorted. NULL is -1.
#[track_caller]
fn numbers(client: &mut Client, query: &str) -> Vec<Vec<i64>> {
    let number = |text: &String| if text == "NULL" { -1 } else { text.parse().unwrap() };
    let mut rows: Vec<Vec<i64>> = client.run(query).iter().map(|row| row.iter().map(number).collect()).collect();
    rows.sort();
    rows
}

fn listed(rows: &Rows) -> Vec<Vec<i64>> {
    rows.iter().map(|(&k, &[g, n])| vec![k, g, n]).collect()
}

/// Checks the table and its views, as `when` reads them.
#[track_caller]
fn check(client: &mut Client, when: &str, rows: &Rows) {
    assert_eq!(numbers(client, &format!("SELECT * FROM t {when}")), listed(rows), "t {when}");
    let mut groups = BTreeMap::new();
    for (&k, &[g, n]) in rows {
        let [members, sum, top] = groups.entry(g).or_insert([0; 3]);
        (*members, *sum, *top) = (*members + 1, *sum + n, k);
    }
    let groups: Vec<Vec<i64>> = groups.iter().map(|(&g, totals)| [&[g][..], totals].concat()).collect();
    assert_eq!(numbers(client, &format!("SELECT * FROM groups {when}")), groups, "groups {when}");
    let mut crowded: Vec<Vec<i64>> = groups.iter().filter(|group| group[1] > 1).map(|group| vec![group[1]]).collect();
    crowded.sort();
    crowded.dedup();
    assert_eq!(numbers(client, &format!("SELECT * FROM crowded {when}")), crowded, "crowded {when}");
}
