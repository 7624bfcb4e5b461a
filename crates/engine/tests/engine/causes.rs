//! `EXPLAIN CHANGE` on generated views and changes. Its statements are tested in `slt/explain_change.slt`.

use std::collections::BTreeMap;

use evenkeel_engine::Config;
use fastrand::Rng;

use crate::sandbox::{Client, Sandbox};

const TABLES: &str = "
    CREATE TABLE sales (id INT PRIMARY KEY, k INT, x INT);
    CREATE TABLE shops (k INT PRIMARY KEY, region INT, x INT);
    CREATE TABLE notes (k INT, x INT)";

/// By the view's row and column. No amount is 0.
type Amounts = BTreeMap<(String, String), i64>;

/// A query of the columns `k` and `x`.
fn rows(rng: &mut Rng, client: &mut Client, depth: u32) -> String {
    if depth == 0 {
        let leaves =
            ["k, x FROM sales", "k, x FROM sales", "region AS k, x FROM shops", "k, x FROM shops", "k, x FROM notes"];
        return format!("SELECT {}", leaves[rng.usize(..leaves.len())]);
    }
    let a = rows(rng, client, depth - 1);
    let b = rows(rng, client, 0);
    let query = match rng.u8(..13) {
        0 => format!("SELECT k, x + 1 AS x FROM ({a}) a WHERE x % 3 <> 0"),
        1 => format!("SELECT b.k, a.x * b.x AS x FROM ({a}) a JOIN ({b}) b ON a.k = b.k"),
        2 | 3 => {
            let kind = ["LEFT", "RIGHT", "FULL"][rng.usize(..3)];
            let more = ["", "AND a.x < b.x", "AND b.x > 2"][rng.usize(..3)];
            format!(
                "SELECT b.k, coalesce(a.x, 7) + coalesce(b.x, 50) AS x FROM ({b}) b {kind} JOIN ({a}) a ON a.k = b.k {more}"
            )
        }
        4 => format!(
            "SELECT * FROM ({a}) a WHERE {} (SELECT 1 FROM ({b}) b WHERE b.k = a.k)",
            ["EXISTS", "NOT EXISTS"][rng.usize(..2)]
        ),
        5 => format!(
            "SELECT * FROM ({a}) a WHERE k {} (SELECT k FROM ({b}) b WHERE x > 4)",
            ["IN", "NOT IN"][rng.usize(..2)]
        ),
        6 => format!("({a}) {} ({b})", ["UNION ALL", "UNION", "EXCEPT", "INTERSECT"][rng.usize(..4)]),
        7 => format!("SELECT k, sum(x) AS x FROM ({a}) a GROUP BY k HAVING count(*) > 1"),
        8 => format!("SELECT x % 3 AS k, count(DISTINCT k) AS x FROM ({a}) a GROUP BY 1"),
        9 => format!("SELECT k, x - (SELECT count(*) FROM ({b}) b WHERE b.k = a.k) AS x FROM ({a}) a"),
        10 => format!("SELECT * FROM ({a}) a WHERE x * 4 > (SELECT sum(x) FROM ({b}) b WHERE k = 1)"),
        11 => format!("SELECT k, unnest(ARRAY[x, 2]) AS x FROM ({a}) a"),
        _ => format!("SELECT DISTINCT k, x % 4 AS x FROM ({a}) a"),
    };
    let Some(kind) = rng.choice([None, Some("VIEW"), Some("MATERIALIZED VIEW")]).flatten() else { return query };
    let name = format!("between_{}", rng.u32(..));
    client.run(&format!("CREATE {kind} {name} AS {query}"));
    format!("SELECT * FROM {name}")
}

fn totals(rng: &mut Rng, client: &mut Client) -> String {
    let depth = rng.u32(..3);
    let input = rows(rng, client, depth);
    let total = ["sum(x)", "sum(x) FILTER (WHERE x > 3)", "2 * sum(x) - count(x)", "sum(DISTINCT x)"][rng.usize(..4)];
    let count = ["count(*)", "count(x)", "count(DISTINCT x)"][rng.usize(..3)];
    let grouped = [("k", "GROUP BY k"), ("k", "GROUP BY k"), ("k", "GROUP BY ROLLUP (k)"), ("0", "")];
    let (key, groups) = grouped[rng.usize(..4)];
    let top = if rng.u8(..4) == 0 { ", max(x) AS top" } else { "" };
    format!("SELECT {key} AS k, {total} AS total, {count} AS n{top} FROM ({input}) input {groups}")
}

/// With `is_single` it changes at most one row.
fn write(rng: &mut Rng, is_single: bool) -> String {
    let (id, k) = (rng.u32(..12), rng.u32(..4));
    let x = rng.choice(["NULL", "0", "1", "2", "3", "5", "8", "9"]).unwrap();
    let key = if rng.u8(..8) == 0 { "NULL".to_owned() } else { k.to_string() };
    match rng.u8(..if is_single { 7 } else { 12 }) {
        0..=2 => format!("INSERT INTO sales VALUES ({id}, {key}, {x})"),
        3 => format!("DELETE FROM sales WHERE id = {id}"),
        4 => format!("INSERT INTO shops VALUES ({k}, {}, {x})", id % 3),
        5 => format!("DELETE FROM shops WHERE k = {k}"),
        6 => format!("INSERT INTO notes VALUES ({key}, {x})"),
        7 => format!("UPDATE sales SET x = x + 1, k = {key} WHERE id % 3 = {k}"),
        8 => format!("UPDATE notes SET x = {x} WHERE k = {k}"),
        9 => format!("INSERT INTO notes SELECT k, x FROM sales WHERE id < {id}"),
        10 => format!("DELETE FROM notes WHERE k <> {k}"),
        _ => format!("TRUNCATE {}", ["shops", "notes"][rng.usize(..2)]),
    }
}

fn version(client: &mut Client) -> i64 {
    client.run("SELECT current_version()")[0][0].parse().unwrap()
}

fn add(amounts: &mut Amounts, row: &str, column: &str, amount: i64) {
    *amounts.entry((row.to_owned(), column.to_owned())).or_default() += amount;
    amounts.retain(|_, amount| *amount != 0);
}

/// From the view's own rows at two versions.
fn difference(client: &mut Client, from: i64, to: i64, condition: &str) -> Amounts {
    let mut amounts = Amounts::new();
    for (version, sign) in [(from, -1), (to, 1)] {
        for row in client.run(&format!("SELECT k, total, n FROM v FOR VERSION AS OF {version} WHERE {condition}")) {
            let key = format!("{{\"k\":{}}}", row[0].to_lowercase());
            add(&mut amounts, &key, "total", sign * row[1].parse().unwrap_or(0));
            add(&mut amounts, &key, "n", sign * row[2].parse().unwrap_or(0));
        }
    }
    amounts
}

fn check(seed: u64) {
    let mut rng = Rng::with_seed(seed);
    let config = if seed.is_multiple_of(4) { Config::default().miniature() } else { Config::default() };
    let mut client = Sandbox::new(config).client();
    client.run(TABLES);
    client.run(&format!("BEGIN; {}; COMMIT", (0..20).map(|_| write(&mut rng, true)).collect::<Vec<_>>().join("; ")));
    let query = totals(&mut rng, &mut client);
    client.run(&format!("CREATE MATERIALIZED VIEW v AS {query}"));
    let mut versions = vec![version(&mut client)];
    for _ in 0..10 {
        let writes: Vec<String> = (0..rng.usize(1..4)).map(|_| write(&mut rng, seed.is_multiple_of(2))).collect();
        client.run(&format!("BEGIN; {}; COMMIT", writes.join("; ")));
        versions.push(version(&mut client));
    }
    if rng.bool() {
        client.run("OPTIMIZE");
    }
    versions.dedup();
    let condition = ["true", "true", "k = 1", "n > 1"][rng.usize(..4)];
    client.connection.take_notices();
    let lines = client.run(&format!("EXPLAIN CHANGE v FROM VERSION {} WHERE {condition}", versions[0]));
    let context = format!("seed {seed}: {query} WHERE {condition}\n{lines:#?}");
    assert_eq!(client.connection.take_notices(), Vec::<String>::new(), "{context}");

    let mut by_version: BTreeMap<i64, Amounts> = BTreeMap::new();
    for line in &lines {
        let [_, version, _, change, _, _, row, column, contribution, _] = &line[..] else { panic!("{context}") };
        assert!(["INSERT", "UPDATE", "DELETE"].contains(&change.as_str()), "{context}");
        assert_eq!(contribution == "NULL", column == "top" || column == "NULL", "{context}");
        add(by_version.entry(version.parse().unwrap()).or_default(), row, column, contribution.parse().unwrap_or(0));
    }
    for pair in versions.windows(2) {
        let listed = by_version.remove(&pair[1]).unwrap_or_default();
        assert_eq!(listed, difference(&mut client, pair[0], pair[1], condition), "version {}, {context}", pair[1]);
    }
    assert!(by_version.is_empty(), "{context}");
}

/// `SEEDS=1000` runs more.
#[test]
fn the_contributions_of_each_commit_add_up_to_its_difference() {
    let seeds = std::env::var("SEEDS").map_or(24, |count| count.parse().unwrap());
    crate::views::with_large_stack(move || (0..seeds).for_each(check));
}
