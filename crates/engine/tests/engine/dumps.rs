//! A dump leaves unchanged partitions unread, and the table is the same as if it had read them.

use evenkeel_engine::{Config, Load, LoadReport};
use fastrand::Rng;

use crate::sandbox::{Client, Sandbox};

const DAY_MICROS: i64 = 86_400_000_000;
const TABLE: &str =
    "(day DATE, id BIGINT, n BIGINT, note TEXT DEFAULT 'none', PRIMARY KEY (day, id)) PARTITION BY (day)";

/// Rows are (day of January, id, n).
fn csv(rows: impl IntoIterator<Item = (u32, u32, u32)>) -> String {
    let lines = rows.into_iter().map(|(day, id, n)| format!("2026-01-{day:02},{id},{n}\n"));
    format!("day,id,n\n{}", lines.collect::<String>())
}

fn dump(table: &str, sandbox: &Sandbox, options: &[(&str, &str)]) -> Load {
    let mut all = std::collections::BTreeMap::from([("mode", "snapshot"), ("missing", "delete")]);
    all.extend(options.iter().copied());
    let load = Load::new(table).path(sandbox.path("dump").to_string_lossy());
    all.into_iter().fold(load, |load, (name, value)| load.option(name, value))
}

impl Client {
    fn load_dump(&mut self, options: &[(&str, &str)]) -> LoadReport {
        self.connection.load(dump("t", &self.sandbox, options)).unwrap()
    }

    /// The partitions that a dump leaves unread, and the rows that it changes.
    fn dump_again(&mut self, options: &[(&str, &str)]) -> (u64, u64) {
        let report = self.load_dump(options);
        (report.unread_partitions, report.inserted + report.updated + report.deleted)
    }
}

/// Three days of two rows each have been loaded, from a file for each.
fn loaded(table: &str) -> Client {
    let mut client = Sandbox::new(Config::default()).client();
    client.run(&format!("CREATE TABLE t {table}"));
    for day in 1..=3 {
        client.sandbox.write(&format!("dump/{day}.csv"), csv([(day, day * 10, 0), (day, day * 10 + 1, 0)]));
    }
    assert_eq!(client.dump_again(&[]), (0, 6));
    client
}

#[test]
fn only_partitions_whose_files_have_changed_are_read() {
    let mut client = loaded(TABLE);
    let version = client.sandbox.open().version().unwrap();
    let report =
        "t: 0 inserted, 0 updated, 0 deleted, 6 unchanged, 0 repeated, 0 late, 0 quarantined, 3 partitions unread";
    assert_eq!(client.load_dump(&[]).to_string(), report);
    assert_eq!(client.sandbox.open().version().unwrap(), version);
    assert_eq!(client.dump_again(&[("force", "true")]), (0, 0));

    // The new file has the size and the time of the old one.
    let path = client.sandbox.path("dump/1.csv");
    let modified = path.metadata().unwrap().modified().unwrap();
    client.sandbox.write("dump/1.csv", csv([(1, 10, 7), (1, 11, 0)]));
    std::fs::File::options().write(true).open(&path).unwrap().set_modified(modified).unwrap();
    assert_eq!(client.dump_again(&[]), (2, 1));

    std::fs::rename(&path, client.sandbox.path("dump/renamed.csv")).unwrap();
    assert_eq!(client.dump_again(&[("snapshot_id", "5")]), (3, 0));
    client.sandbox.write("dump/more.csv", csv([(2, 20, 1)]));
    let twice = client.connection.load(dump("t", &client.sandbox, &[])).unwrap_err();
    assert!(twice.message().contains("more than once"), "{twice}");
    client.sandbox.write("dump/more.csv", csv([(2, 29, 1)]));
    assert_eq!(client.dump_again(&[]), (2, 1));

    // The unread rows count among those that the dump covers.
    std::fs::remove_file(client.sandbox.path("dump/3.csv")).unwrap();
    let refusal = client.connection.load(dump("t", &client.sandbox, &[("max_deleted", "0.1")])).unwrap_err();
    assert!(refusal.message().contains("delete 2 of the 7 rows"), "{refusal}");
    assert_eq!(client.dump_again(&[]), (2, 2));
}

#[test]
fn whatever_happens_to_the_table_between_two_dumps_is_undone() {
    let cases = [
        ("UPDATE t SET n = 5 WHERE id = 10", (2, 1)),
        ("DELETE FROM t WHERE id = 10; INSERT INTO t VALUES ('2026-01-02', 99, 0)", (1, 2)),
        ("INSERT INTO t VALUES ('2026-01-09', 99, 0)", (3, 1)),
        ("UPDATE t SET n = 5 WHERE id = 10; OPTIMIZE t", (2, 1)),
        ("OPTIMIZE t; VACUUM", (3, 0)),
        ("ERASE FROM t WHERE id = 10", (0, 1)),
        ("TRUNCATE t", (0, 6)),
        ("ALTER TABLE t ALTER COLUMN note SET DEFAULT 'other'", (0, 6)),
        ("ALTER TABLE t ADD COLUMN more BIGINT", (0, 0)),
        ("SET timezone = 'Asia/Tokyo'", (0, 0)),
        ("BEGIN; UPDATE t SET n = 5 WHERE id = 10", (2, 1)),
    ];
    for (between, expected) in cases {
        let mut client = loaded(TABLE);
        client.run(between);
        assert_eq!(client.dump_again(&[]), expected, "{between}");
    }
}

#[test]
fn a_past_that_is_gone_or_restored_is_not_trusted() {
    let mut client = loaded(&format!("{TABLE} WITH (retention = '1 day')"));
    let first = client.sandbox.open().version().unwrap();
    client.sandbox.write("dump/1.csv", csv([(1, 10, 7), (1, 11, 0)]));
    assert_eq!(client.dump_again(&[]), (2, 1));
    client.run(&format!("RESTORE TABLE t TO VERSION {first}"));
    assert_eq!(client.dump_again(&[]).1, 1);

    client.run("DELETE FROM t WHERE id = 20; INSERT INTO t VALUES ('2026-01-03', 99, 0)");
    client.sandbox.advance(3 * DAY_MICROS);
    client.run("VACUUM");
    assert_eq!(client.dump_again(&[]), (0, 2));
}

#[test]
fn a_write_in_the_dumps_own_transaction_counts() {
    let mut client = loaded(TABLE);
    client.sandbox.write("dump/1.csv", csv([(1, 10, 7), (1, 11, 0)]));
    client.run("BEGIN");
    assert_eq!(client.dump_again(&[]), (2, 1));
    client.run("UPDATE t SET n = 5 WHERE id = 20; COMMIT");
    assert_eq!(client.dump_again(&[]), (1, 1));
}

#[test]
fn a_write_while_the_dump_is_being_read_counts() {
    let mut client = loaded(TABLE);
    client.sandbox.write("dump/1.csv", csv([(1, 10, 7), (1, 11, 0)]));
    let other = client.sandbox.clone();
    let load = dump("t", &client.sandbox, &[])
        .on_progress(move |_, _| drop(other.client().run("UPDATE t SET n = 5 WHERE id = 20")));
    let report = client.connection.load(load).unwrap();
    assert_eq!((report.unread_partitions, report.updated), (1, 2));
}

#[test]
fn other_options_and_other_folders_are_other_files() {
    let mut client = loaded(TABLE);
    assert_eq!(client.dump_again(&[("null", "0")]), (0, 6));
    assert_eq!(client.dump_again(&[("null", "0")]), (3, 0));

    std::fs::remove_dir_all(client.sandbox.path("dump")).unwrap();
    client.sandbox.write("dump/day=2026-01-01/a.csv", "id,n\n1,1\n");
    client.load_dump(&[("max_deleted", "1")]);
    std::fs::rename(client.sandbox.path("dump/day=2026-01-01"), client.sandbox.path("dump/day=2026-01-02")).unwrap();
    assert_eq!(client.dump_again(&[("max_deleted", "1")]), (0, 2));
}

#[test]
fn what_would_read_differently_is_read_again() {
    let mut client = loaded(&TABLE.replace("note TEXT DEFAULT 'none'", "seen TIMESTAMPTZ DEFAULT now()"));
    assert_eq!(client.dump_again(&[]), (0, 6));
    client.sandbox.write("dump/1.csv", csv([(1, 10, 7), (1, 11, 0)]));
    assert_eq!(client.dump_again(&[("ignore_columns", "seen")]), (0, 1));
    assert_eq!(client.dump_again(&[("ignore_columns", "seen")]), (3, 0));

    // A key can move from one partition to another.
    assert_eq!(loaded(&TABLE.replace("(day, id)", "(id)")).dump_again(&[]), (0, 0));

    let mut client = loaded(&format!("{TABLE} WITH (partition_retention = '10 days')"));
    client.sandbox.advance(11 * DAY_MICROS);
    let report = client.load_dump(&[]);
    assert_eq!((report.unread_partitions, report.expired, report.deleted), (2, 2, 2));
}

#[test]
fn a_dump_that_is_sent_again_under_its_idempotency_key_deletes_nothing() {
    let mut client = loaded(TABLE);
    for _ in 0..2 {
        let load = dump("t", &client.sandbox, &[("max_deleted", "1")]).once("key", "digest".into());
        assert_eq!(client.connection.load(load).unwrap().deleted, 0);
    }
}

/// `skipping` leaves partitions unread, and `forced` reads everything.
#[test]
fn any_history_of_dumps_and_writes_gives_the_table_that_reading_everything_gives() {
    let mut unread = 0;
    for seed in 0..6 {
        let mut rng = Rng::with_seed(seed);
        let mut client = Sandbox::new(Config::default()).client();
        let table = if seed < 3 { TABLE.to_owned() } else { TABLE.replace(", PRIMARY KEY (day, id)", "") };
        client.run(&format!("CREATE TABLE skipping {table}; CREATE TABLE forced {table}"));
        let missing = ["delete", "delete_in_partitions", "keep"][seed as usize % 3];
        for round in 0..14 {
            for file in
                (0..6).filter(|&file| round == 0 || Rng::with_seed(seed + round * 100 + u64::from(file)).u8(..6) == 0)
            {
                let days = [file + 1, file + 1, file + 1, rng.u32(1..9)];
                let rows: Vec<_> =
                    (0..rng.u32(0..4)).map(|id| (days[rng.usize(..4)], file * 10 + id, rng.u32(..2))).collect();
                let bad = ["2026-01-02,77,bad\n", "bad,77,1\n"].get(rng.usize(..16)).unwrap_or(&"");
                client.sandbox.write(&format!("dump/{file}.csv"), csv(rows) + bad);
            }
            let day = rng.u32(1..9);
            let write = match rng.u8(..8) {
                0 => format!("UPDATE # SET n = n + 1 WHERE day = '2026-01-0{day}'"),
                1 => format!("DELETE FROM # WHERE day = '2026-01-0{day}' AND id % 2 = 0"),
                2 => format!("INSERT INTO # VALUES ('2026-01-0{day}', 77, 0)"),
                _ => "OPTIMIZE #".to_owned(),
            };
            let [skipping, forced] = [("skipping", "false"), ("forced", "true")].map(|(name, force)| {
                client.run(&write.replace('#', name));
                let options =
                    [("missing", missing), ("force", force), ("on_error", "quarantine"), ("max_deleted", "1")];
                let mut report = client.connection.load(dump(name, &client.sandbox, &options)).unwrap();
                unread += std::mem::take(&mut report.unread_partitions);
                report.table.clear();
                (report, client.run(&format!("SELECT * FROM {name} ORDER BY day, id, n")))
            });
            assert_eq!(skipping, forced, "seed {seed}, round {round}");
        }
        client.sandbox.verify();
    }
    assert!(unread > 40, "only {unread} partitions stayed unread");
}
