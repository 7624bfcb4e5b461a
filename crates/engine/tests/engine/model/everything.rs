//! Loads, edits, dumps, streams, clones, tags and upkeep, in random order.

use super::*;

const STREAMS: [&str; 2] = ["min_delta", "detail"];
const SIGN: &str = "CASE WHEN _change IN ('APPEND', 'UPDATE_AFTER') THEN 1 ELSE -1 END";

#[derive(Clone, Default)]
struct Table {
    rows: Rows,
    /// Deleted keys keep theirs too.
    positions: BTreeMap<i64, i64>,
}

struct World<'a> {
    rng: &'a mut Rng,
    client: Client,
    log: Vec<Event>,
    table: Table,
    /// What the tag `tagN` and the table `cloneN` hold.
    tags: Vec<Table>,
    clones: Vec<Table>,
}

impl World<'_> {
    fn run(&mut self, script: &str) {
        println!("{script}");
        self.client.run(script);
    }

    fn random_rows(&mut self, count: usize) -> Rows {
        (0..count).map(|_| (self.rng.i64(0..KEYS), random_row(self.rng))).collect()
    }

    fn load(&mut self) {
        let events: Vec<Event> =
            (0..self.rng.usize(1..12)).map(|_| self.log[self.rng.usize(..self.log.len())]).collect();
        println!("{events:?}");
        load(&mut self.client, &events);
        for Event { lsn, key, row } in events {
            let position = self.table.positions.entry(key).or_default();
            if lsn > *position {
                *position = lsn;
                self.table.rows.remove(&key);
                self.table.rows.extend(row.map(|row| (key, row)));
            }
        }
    }

    fn edit(&mut self) {
        let (rows, group) = (self.random_rows(4), self.rng.i64(0..GROUPS));
        let values = rows.iter().map(|(k, [g, n])| format!("({k}, {g}, {n})")).collect::<Vec<_>>().join(", ");
        match self.rng.u8(..10) {
            0..3 => {
                self.run(&format!("INSERT INTO t VALUES {values}"));
                self.table.rows.extend(rows);
            }
            3..6 => {
                self.run(&format!("UPDATE t SET g = {group} WHERE n = {group}"));
                self.table.rows.values_mut().filter(|[_, n]| *n == group).for_each(|[g, _]| *g = group);
            }
            6..8 => {
                self.run(&format!("DELETE FROM t WHERE g = {group} AND k % 2 = 0"));
                self.table.rows.retain(|k, [g, _]| *g != group || k % 2 != 0);
            }
            8 => {
                self.run(&format!("INSERT OVERWRITE t VALUES {values}"));
                self.table = Table { rows, ..Table::default() };
            }
            _ => {
                self.run("TRUNCATE t");
                self.table = Table::default();
            }
        }
    }

    fn dump(&mut self) {
        let mut rows = self.random_rows(2);
        rows.extend(self.table.rows.iter().filter(|(_, [g, _])| *g != 0 && self.rng.u8(..4) > 0));
        let lines: String = rows.iter().map(|(k, [g, n])| format!("{k},{g},{n}\n")).collect();
        println!("{lines}");
        self.client.sandbox.write("dump.csv", format!("k,g,n\n{lines}"));
        let missing = ["keep", "delete", "delete_in_partitions"][self.rng.usize(..3)];
        self.run(&format!("COPY t FROM 'dump.csv' WITH (mode = 'snapshot', missing = '{missing}', max_deleted = 1)"));
        let is_covered = |group: i64| missing == "delete" || rows.values().any(|[g, _]| *g == group);
        self.table.rows.retain(|_, [g, _]| missing == "keep" || !is_covered(*g));
        self.table.rows.extend(rows);
    }

    fn consume(&mut self) {
        let (stream, group) = (STREAMS[self.rng.usize(..2)], self.rng.i64(0..=GROUPS));
        let part = if group < GROUPS { format!("PARTITION ({group})") } else { String::new() };
        self.run(&format!("INSERT INTO {stream}_seen SELECT k, g, n, {SIGN} FROM {stream} {part}"));
        assert_eq!(numbers(&mut self.client, &format!("SELECT count(*) FROM {stream} {part}")), [[0]]);
    }

    fn keep(&mut self) {
        match self.rng.bool() {
            true => {
                self.run(&format!("CREATE TAG tag{}", self.tags.len()));
                self.tags.push(self.table.clone());
            }
            false => {
                let tag = self.rng.usize(..=self.tags.len());
                let when = self.tags.get(tag).map(|_| format!("FOR VERSION AS OF 'tag{tag}'")).unwrap_or_default();
                self.run(&format!("CREATE TABLE clone{} CLONE t {when}", self.clones.len()));
                self.clones.push(self.tags.get(tag).unwrap_or(&self.table).clone());
            }
        }
    }

    fn go_back(&mut self) {
        let (tag, clone) = (self.rng.usize(..=self.tags.len()), self.rng.usize(..=self.clones.len()));
        if let Some(table) = self.tags.get(tag).cloned() {
            self.run(&format!("RESTORE TABLE t TO VERSION 'tag{tag}'"));
            self.table = table;
        } else if let Some(table) = self.clones.get(clone).cloned() {
            self.run(&format!("CREATE OR REPLACE TABLE t CLONE clone{clone}"));
            self.table = table;
        }
    }

    fn upkeep(&mut self) {
        self.client.sandbox.advance(self.rng.i64(0..7_200_000_000));
        let statement = if self.rng.bool() { "OPTIMIZE" } else { "VACUUM" };
        self.run(statement);
    }

    /// Each row of `signed` as many times as its signs add up to, which must not be less than none.
    fn sum(&mut self, signed: &str) -> Vec<Vec<i64>> {
        let mut counts: BTreeMap<Vec<i64>, i64> = BTreeMap::new();
        for row in numbers(&mut self.client, signed) {
            *counts.entry(row[..3].to_vec()).or_default() += row[3];
        }
        counts.into_iter().flat_map(|(row, count)| vec![row; usize::try_from(count).unwrap()]).collect()
    }

    fn check_streams(&mut self) {
        for stream in STREAMS {
            let snapshot = format!("SELECT k, g, n, 1 FROM {stream}@snapshot()");
            assert_eq!(self.sum(&format!("SELECT * FROM {stream}_seen")), self.sum(&snapshot), "{stream}");
            let caught_up = self.sum(&format!("{snapshot} UNION ALL SELECT k, g, n, {SIGN} FROM {stream}"));
            assert_eq!(caught_up, listed(&self.table.rows), "{stream}");
        }
    }

    fn check_kept(&mut self) {
        for (tag, table) in self.tags.clone().iter().enumerate() {
            let when = format!("FOR VERSION AS OF 'tag{tag}'");
            check(&mut self.client, &when, &table.rows);
            let since = format!("SELECT k, g, n, {SIGN} FROM t@incr(from_version => 'tag{tag}')");
            assert_eq!(
                self.sum(&format!("SELECT k, g, n, 1 FROM t {when} UNION ALL {since}")),
                listed(&self.table.rows)
            );
        }
        for (clone, table) in self.clones.iter().enumerate() {
            assert_eq!(numbers(&mut self.client, &format!("SELECT * FROM clone{clone}")), listed(&table.rows));
        }
    }
}

#[test]
fn every_feature_agrees_with_the_model_in_any_order() {
    for_each_seed(3, |rng, sandbox| {
        let (mut client, log) = (sandbox.client(), random_log(rng, 200));
        create_table(&mut client, "PARTITION BY (g) WITH (retention = '1 hour')");
        for kind in STREAMS {
            client.run(&format!(
                "CREATE STREAM {kind} ON TABLE t WITH (type = '{kind}');
                 CREATE TABLE {kind}_seen (k BIGINT, g BIGINT, n BIGINT, sign BIGINT)"
            ));
        }
        let mut world = World { rng, client, log, table: Table::default(), tags: Vec::new(), clones: Vec::new() };
        for step in 0..50 {
            match world.rng.u8(..20) {
                0..5 => world.load(),
                5..8 => world.edit(),
                8..10 => world.dump(),
                10..14 => world.consume(),
                14..16 => world.keep(),
                16 => world.go_back(),
                _ => world.upkeep(),
            }
            if step % 2 == 0 {
                check(&mut world.client, "", &world.table.rows);
            } else if step % 4 == 1 {
                world.check_streams();
            }
        }
        world.check_kept();
    });
}
