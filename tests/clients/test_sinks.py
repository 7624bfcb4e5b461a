import csv
import json
import random
import shutil

EDITS = """INSERT INTO t VALUES (1, 'a', 1), (2, NULL, 2), (3, E'tab\\t\\\\N', 3), (4, 'a', 1);
    UPDATE t SET n = n + 10 WHERE id < 3; DELETE FROM t WHERE id = 3"""
TABLE = "CREATE TABLE t (id BIGINT PRIMARY KEY, g TEXT, n BIGINT)"


def same(db, pg, name):
    theirs = [",".join("" if value is None else str(value) for value in row) for row in pg(f"SELECT * FROM {name}")]
    assert sorted(theirs) == sorted(db.rows(f"FROM {name}"))


def test_postgres_gets_tables_views_and_bags_exactly_once(stopped, pg):
    stopped.cli(f"""{TABLE}; CREATE MATERIALIZED VIEW grouped AS SELECT g, sum(n) AS n FROM t GROUP BY g;
        CREATE MATERIALIZED VIEW total AS SELECT count(*) AS n FROM t; CREATE TABLE bag (n BIGINT)""")
    names = ["t", "grouped", "total", "bag"]
    for name in names:
        stopped.cli(f"CREATE SINK {name} FROM {name} WITH (connector = 'postgres', url = '{pg.url}', table = '{name}')")
    for edit in [*EDITS.split(";"), "INSERT INTO bag VALUES (1), (1), (NULL)", "INSERT OVERWRITE bag VALUES (1), (2)",
                 "ALTER TABLE t ADD c INT DEFAULT 5"]:
        stopped.cli(edit)
        stopped.sync()
        for name in names:
            same(stopped, pg, name)
    stopped.crash(6, lambda n: stopped.cli(f"INSERT INTO bag SELECT {n} FROM range(2000)"))
    stopped.sync()
    same(stopped, pg, "bag")


def test_postgres_is_believed_over_our_own_offset(stopped, pg):
    stopped.cli(f"CREATE TABLE bag (n BIGINT); CREATE SINK s FROM bag WITH (connector = 'postgres', url = '{pg.url}')")
    stopped.sync()
    stopped.cli("INSERT INTO bag VALUES (1)")
    # The copy is the database of a process that died just after the target's commit.
    shutil.copytree(stopped.folder / "db", stopped.folder / "before")
    stopped.sync()
    shutil.rmtree(stopped.folder / "db")
    (stopped.folder / "before").rename(stopped.folder / "db")
    stopped.cli("INSERT INTO bag VALUES (2)")
    stopped.sync()
    same(stopped, pg, "bag")
    pg("DELETE FROM evenkeel_offsets; INSERT INTO bag VALUES (9)")
    stopped.cli("INSERT INTO bag VALUES (3)")
    assert "ALTER SINK s RESYNC" in stopped.fails("sync")
    stopped.cli("ALTER SINK s RESYNC")
    stopped.sync()
    same(stopped, pg, "bag")


def test_postgres_takes_every_type(stopped, pg):
    stopped.cli(f"""CREATE TABLE t AS SELECT 1::TINYINT a, 0.1::DOUBLE b, 1.50::DECIMAL(5, 2) c, decode('00ff', 'hex') d, true e,
            DATE '2026-05-01' f, TIMESTAMPTZ '2026-05-01 12:00:00+02' g, INTERVAL '1 month 2 hours' h, ['x', NULL] i;
        CREATE SINK s FROM t WITH (connector = 'postgres', url = '{pg.url}')""")
    stopped.sync()
    assert pg("SELECT a = 1 AND b = 0.1 AND c = 1.5 AND d = '\\x00ff' AND e AND f = '2026-05-01' AND g = '2026-05-01 10:00Z' "
              """AND h = '1 month 2 hours' AND i = '["x", null]' FROM t""") == [(True,)]


def test_kafka_envelopes_give_the_table_in_any_order_and_with_repeats(stopped, kafka):
    kafka.tell("topic out 1")
    stopped.cli(f"""{TABLE}; ALTER TABLE t ADD raw BYTEA DEFAULT '\\x00ff'; ALTER TABLE t ADD price DECIMAL(9, 2) DEFAULT 1.25;
        ALTER TABLE t ADD day DATE DEFAULT '2026-05-01'; CREATE TABLE copy CLONE t; INSERT INTO t (id) VALUES (3), (7), (8);
        CREATE SINK s FROM t WITH (connector = 'kafka', brokers = '{kafka.brokers}', topic = 'out')""")
    stopped.sync()
    kafka.tell("fail")
    stopped.cli(EDITS.replace("t VALUES", "t (id, g, n) VALUES"))
    stopped.sync()
    stopped.cli("DELETE FROM t WHERE id = 7; ALTER SINK s RESYNC")
    stopped.sync()
    messages = kafka.read("out")
    assert (b'{"id":3}', None) in messages
    lines = [value.decode() for _, value in messages if value] * 2
    assert {json.loads(line)["op"] for line in lines} == set("rcudt")
    random.Random(1).shuffle(lines)
    (stopped.folder / "log.jsonl").write_text("\n".join(lines))
    stopped.succeeds("load", "copy", "log.jsonl")
    assert stopped.rows("FROM copy ORDER BY id") == stopped.rows("FROM t ORDER BY id")


def test_files_hold_each_change_once(stopped):
    stopped.cli("CREATE TABLE t (n BIGINT); CREATE SINK s FROM t WITH (connector = 'files', path = 'out', format = 'csv', interval = '0')")
    stopped.crash(5, lambda n: stopped.cli(f"INSERT INTO t SELECT value FROM range({n * 5000}, {n * 5000 + 5000})"))
    stopped.cli("DELETE FROM t WHERE n = 0")
    stopped.sync()
    rows = [row for file in (stopped.folder / "out").glob("s-*.csv") for row in csv.DictReader(file.read_text().splitlines())]
    assert sum(1 if row["_change"] == "APPEND" else -1 for row in rows) == 24999
    assert len({(row["n"], row["_change"]) for row in rows}) == len(rows)
