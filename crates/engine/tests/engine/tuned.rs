//! A large plan is reordered and given quicker steps. It must give the rows of the plan as written.

use evenkeel_engine::Config;
use fastrand::Rng;

use crate::sandbox::{Client, Sandbox};

const TABLES: [(&str, usize); 4] = [("a", 90), ("b", 40), ("c", 12), ("d", 3)];
const LABELS: [&str; 5] =
    ["''", "'red'", "'green'", "'a label too long to be inline'", "'a label that starts alike it'"];

/// The same tables with pages of one row, so that they count as large, and with the usual pages.
fn tuned_and_plain() -> [Client; 2] {
    let mut clients = [Config::default().miniature(), Config::default()].map(|config| Sandbox::new(config).client());
    let mut rng = Rng::with_seed(1);
    for (table, rows) in TABLES {
        let mut row = |id: usize| {
            let values = [
                rng.u32(..14).to_string(),
                (rng.i64(-3..10) * 10_000_000_000).to_string(),
                LABELS[rng.usize(..LABELS.len())].to_owned(),
                format!("{}.{:02}", rng.i32(-50..50), rng.u8(..100)),
                if rng.u8(..30) == 0 { "12345678901234567890.5".to_owned() } else { format!("{}.5", rng.u8(..)) },
            ];
            let values = values.map(|value| if rng.u8(..8) == 0 { "NULL".to_owned() } else { value });
            format!("({id}, {})", values.join(", "))
        };
        let rows: Vec<String> = (0..rows).map(&mut row).collect();
        let script = format!(
            "CREATE TABLE {table} (id BIGINT PRIMARY KEY, n INT, far BIGINT, label TEXT, price DECIMAL(8, 2), wide DECIMAL(24, 1));
             INSERT INTO {table} VALUES {}; DELETE FROM {table} WHERE id % 11 = 5",
            rows.join(", ")
        );
        clients.iter_mut().for_each(|client| drop(client.run(&script)));
    }
    clients
}

struct Generator(Rng);

impl Generator {
    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.0.usize(..choices.len())]
    }

    /// A table, or a query of one with the same columns.
    fn source(&mut self) -> String {
        let table = TABLES[self.0.usize(..TABLES.len())].0;
        match self.0.u8(..12) {
            0 => format!("(SELECT * FROM {table} ORDER BY id DESC LIMIT 7)"),
            1 => format!("(SELECT * FROM {table} UNION ALL SELECT * FROM c)"),
            2 => format!("(SELECT count(*) AS id, n, far, label, sum(price) AS price, max(wide) AS wide FROM {table} GROUP BY n, far, label)"),
            3 => format!("(SELECT rank() OVER (ORDER BY id) AS id, n, far, label, price, wide FROM {table})"),
            4 => "(SELECT value AS id, 2 AS n, 0::BIGINT AS far, 'red' AS label, 1.5 AS price, 2.5 AS wide FROM range(4))".into(),
            _ => table.into(),
        }
    }

    fn condition(&mut self, of: usize) -> String {
        let label = self.pick(&LABELS);
        let other = self.pick(&LABELS);
        let number = self.0.u8(..14);
        match self.0.u8(..11) {
            0 => format!("t{of}.label = {label}"),
            1 => format!("t{of}.label <> {label}"),
            2 => format!("t{of}.label IN ({label}, {other}, 'x', 'y')"),
            3 => format!("t{of}.label NOT IN ({label}, 'x', 'y', {})", self.pick(&["'z'", "NULL"])),
            4 => format!("t{of}.label LIKE '%e%'"),
            5 => format!("t{of}.n BETWEEN {number} AND {number} + 6"),
            6 => format!("t{of}.far IS {}NULL", self.pick(&["", "NOT "])),
            7 => format!("t{of}.price * 2 > t{of}.n"),
            8 => format!("({} OR {} AND {})", self.condition(of), self.condition(of), self.condition(of)),
            9 => format!("NOT ({})", self.condition(of)),
            _ => format!("t{of}.id < {number} * 4"),
        }
    }

    fn link(&mut self, left: usize, right: usize) -> String {
        let [own, other] = match self.0.u8(..6) {
            0 => ["far", "far"],
            1 => ["label", "label"],
            2 => ["n", "n"],
            3 => ["id", "id"],
            4 => ["id", "n"],
            _ => ["n", "id"],
        };
        let operator = if self.0.u8(..10) == 0 { self.pick(&["<", "IS NOT DISTINCT FROM"]) } else { "=" };
        format!("t{left}.{own} {operator} t{right}.{other}")
    }

    fn query(&mut self) -> String {
        let tables = self.0.usize(1..5);
        let mut from = format!("{} t0", self.source());
        for number in 1..tables {
            let kind = if self.0.u8(..4) == 0 { self.pick(&["LEFT", "RIGHT", "FULL"]) } else { "" };
            let partners: Vec<usize> = (0..self.0.usize(1..3)).map(|_| self.0.usize(..number)).collect();
            let links: Vec<String> = partners.into_iter().map(|partner| self.link(partner, number)).collect();
            from += &format!(" {kind} JOIN {} t{number} ON {}", self.source(), links.join(" AND "));
        }
        let [one, other] = [(); 2].map(|()| self.0.usize(..tables));
        let mut conditions = vec!["true".to_owned()];
        for table in [one, other, one].into_iter().take(self.0.usize(..4)) {
            conditions.push(self.condition(table));
        }
        let not = self.pick(&["", "NOT"]);
        let inner = format!("FROM {} t9 WHERE {}", self.source(), self.condition(9));
        match self.0.u8(..8) {
            0 => conditions.push(format!("{not} EXISTS (SELECT 1 {inner} AND {})", self.link(one, 9))),
            1 => conditions.push(format!("t{one}.n {not} IN (SELECT t9.n {inner})")),
            2 => conditions.push(format!("t{one}.price < (SELECT max(t9.price) {inner} AND t9.n = t{one}.n)")),
            _ => {}
        }
        let rest = format!("FROM {from} WHERE {}", conditions.join(" AND "));
        let amount = format!("t{one}.price * (1 - t{other}.price) + t{other}.{}", self.pick(&["price", "wide"]));
        match self.0.u8(..4) {
            3 => format!("SELECT t{one}.{}, count(*), max({amount}) {rest} GROUP BY 1", self.pick(&["n", "id", "far"])),
            0 => format!("SELECT count(*) {rest}"),
            1 => format!("SELECT t{one}.label, t{other}.label, count(*), sum({amount}) {rest} GROUP BY 1, 2"),
            _ => format!("SELECT t{one}.id, t{other}.far, {amount} {rest}"),
        }
    }
}

/// `TUNED_SEEDS` runs more.
#[test]
fn tuned_plans_give_the_same_rows() {
    let mut clients = tuned_and_plain();
    let seeds = std::env::var("TUNED_SEEDS").map_or(120, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let query = Generator(Rng::with_seed(seed)).query();
        let [tuned, plain] = clients.each_mut().map(|client| {
            let mut rows = client.run(&query);
            rows.sort();
            rows
        });
        assert_eq!(tuned, plain, "seed {seed}: {query}");
    }
}

fn shop() -> Client {
    let mut client = Sandbox::new(Config::default()).client();
    client.run(
        "CREATE TABLE lines (id INT PRIMARY KEY, part INT, amount INT);
         CREATE TABLE parts (id INT PRIMARY KEY, maker INT);
         CREATE TABLE makers (id INT PRIMARY KEY, name TEXT);
         INSERT INTO lines SELECT value, value * 7919 % 1000, 1 FROM range(20000);
         INSERT INTO parts SELECT value, value % 50 FROM range(1000);
         INSERT INTO makers SELECT value, 'maker ' || value FROM range(50)",
    );
    client
}

#[test]
fn a_selective_table_is_joined_first_and_its_keys_reach_the_large_scan() {
    let mut client = shop();
    let query = "SELECT sum(amount) FROM lines JOIN parts p ON p.id = part JOIN makers m ON m.id = maker WHERE name = 'maker 7'";
    assert_eq!(client.run(query), [["400"]]);
    let plan = client.run(&format!("EXPLAIN ANALYZE {query}")).concat().concat();
    let rows_of = |step: &str| -> Vec<&str> {
        let steps = plan.lines().filter(|line| line.contains(step));
        steps.filter_map(|line| line.split("output_rows=").nth(1)?.split([',', ']']).next()).collect()
    };
    assert_eq!(rows_of("HashJoinExec"), ["400", "20"], "{plan}");
    assert_eq!(rows_of("join_keys=[part]"), ["400"], "{plan}");
}

/// The first ten makers would divide by zero, and none of their parts has a line. Parts and makers are the cheaper join.
#[test]
fn a_condition_that_can_fail_meets_no_new_rows() {
    let mut client = shop();
    client.run("DELETE FROM lines WHERE part % 50 < 10");
    let query = "SELECT count(*) FROM lines JOIN parts p ON p.id = part
                 JOIN makers m ON m.id = maker AND p.id / (length(name) - 7) >= 0";
    assert_eq!(client.run(query), [["16000"]]);
}

#[test]
fn groups_of_texts_go_on_past_the_few() {
    let mut client = shop();
    let groups = "SELECT 'p' || part AS p, 'x' || id % 2 AS x FROM lines";
    let query =
        format!("SELECT count(*), min(n), max(n) FROM (SELECT p, x, count(*) AS n FROM ({groups}) GROUP BY p, x)");
    assert_eq!(client.run(&query), [["1000", "20", "20"]]);
}

/// The second task of each partition reads the tested column first. Some of the rows that it picks are masked.
#[test]
fn a_scan_that_picks_its_rows_first_finds_them_all() {
    let mut client = Sandbox::new(Config::default()).client();
    client.run(
        "CREATE TABLE t (id INT PRIMARY KEY, code INT, kind TEXT, note TEXT);
         INSERT INTO t SELECT value, nullif(value * 7919 % 1000, 3), 'kind ' || value % 97, 'n' || value FROM range(400000);
         DELETE FROM t WHERE id % 7000 < 1000; UPDATE t SET code = 5 WHERE id BETWEEN 300000 AND 300099;
         CREATE TABLE wanted (code INT); INSERT INTO wanted VALUES (5), (6), (NULL)",
    );
    let totals = "SELECT count(*), sum(id), max(note), min(kind) FROM t";
    for (quick, plain) in [
        ("WHERE code BETWEEN 3 AND 6", "WHERE code + 0 BETWEEN 3 AND 6"),
        ("WHERE id > 9000 AND kind = 'kind 4'", "WHERE id + 0 > 9000 AND kind || '' = 'kind 4'"),
        ("JOIN wanted w ON w.code = t.code", "JOIN wanted w ON w.code = t.code + 0"),
    ] {
        assert_eq!(client.run(&format!("{totals} {quick}")), client.run(&format!("{totals} {plain}")), "{quick}");
    }
}

/// Nearly all of the first rows have the wanted key, so they pass untested. Of the other key's rows, only the last count.
#[test]
fn a_group_that_lost_some_rows_to_a_join_is_not_computed_with() {
    let mut client = Sandbox::new(Config::default().miniature()).client();
    client.run(
        "CREATE TABLE t (id INT PRIMARY KEY, k INT, x INT); CREATE TABLE wanted (k INT); INSERT INTO wanted VALUES (1);
         INSERT INTO t SELECT value, 1 + (value >= 2000)::INT, (value < 2000 OR value >= 3900)::INT FROM range(4000)",
    );
    let query = "SELECT share FROM wanted JOIN (SELECT k, 4000 / sum(x) AS share FROM t GROUP BY k) s USING (k)";
    assert_eq!(client.run(&format!("SELECT share::INT FROM ({query})")), [["2"]]);
}
