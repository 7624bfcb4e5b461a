import json
import uuid

import deltalake
import polars
import pyarrow
import pytest


def check(db, name, columns="*"):
    """Both readers see what we do."""
    folder = str(db.folder / "db/delta" / name)
    db.cli(f"COPY (SELECT {columns} FROM {name} ORDER BY 1) TO 'expected.parquet'")
    expected = polars.read_parquet(db.folder / "expected.parquet")
    query = deltalake.QueryBuilder().register("t", deltalake.DeltaTable(folder)).execute("SELECT * FROM t")
    for found in [polars.from_arrow(pyarrow.table(query.read_all())), polars.read_delta(folder)]:
        assert (found.columns, found.sort(found.columns[0]).rows()) == (expected.columns, expected.rows())


def linked(db, name):
    return [file for file in (db.folder / "db/delta" / name).glob("*.parquet") if file.stat().st_nlink > 1]


def test_readers_follow_updates_deletes_compaction_and_new_columns(stopped):
    stopped.cli("""CREATE TABLE t (id BIGINT PRIMARY KEY, n INT, s TEXT) WITH (publish = 'delta', retention = '0');
        CREATE MATERIALIZED VIEW v WITH (publish = 'delta') AS SELECT id % 7 AS g, count(*) AS n FROM t GROUP BY 1""")
    for edit in ["SELECT 1", "INSERT INTO t SELECT value, value % 10, 's' || value FROM range(20000)",
                 "UPDATE t SET n = -1 WHERE id % 100 = 0; DELETE FROM t WHERE id BETWEEN 5 AND 900; INSERT INTO t VALUES (-1)",
                 "OPTIMIZE t; VACUUM", "ALTER TABLE t ADD empty DATE; DELETE FROM t WHERE id = 1"]:
        stopped.cli(edit)
        check(stopped, "t")
        check(stopped, "v")
    assert len(linked(stopped, "t")) == 1
    for edit in ["ADD five INT DEFAULT 5", "RENAME n TO m", "ALTER m TYPE BIGINT", "DROP s", "ADD s TEXT"]:
        stopped.cli(f"ALTER TABLE t {edit}")
        check(stopped, "t")
    stopped.cli("DROP MATERIALIZED VIEW v; ALTER TABLE t RENAME TO u")
    check(stopped, "u")
    assert [folder.name for folder in (stopped.folder / "db/delta").iterdir()] == ["u"]


def test_every_type_is_published(stopped):
    own = """value AS id, 1::TINYINT a, 0.5::REAL b, 1.5::DECIMAL(5, 2) c, 2::DECIMAL(38, 9) d, true e, decode('ff', 'hex') f,
        DATE '2026-05-01' g, TIMESTAMP '2026-05-01 12:00:00' h, TIMESTAMPTZ '2026-05-01 12:00:00Z' i, ['x', NULL] j, {'k': 1} k"""
    stopped.cli(f"""CREATE TABLE t WITH (publish = 'delta') AS SELECT {own} FROM range(5000); DELETE FROM t WHERE id = 7;
        CREATE TABLE u WITH (publish = 'delta') AS SELECT 1::BIGINT UNSIGNED a, TIME '12:00:00' b, INTERVAL '1 day' c""")
    check(stopped, "t")
    assert linked(stopped, "t")
    assert [str(value) for value in polars.read_delta(str(stopped.folder / "db/delta/u")).row(0)] == stopped.rows("FROM u")[0].split(",")


def test_the_log_is_checkpointed_and_stays_short(stopped):
    stopped.cli("CREATE TABLE t (id BIGINT PRIMARY KEY) WITH (publish = 'delta'); INSERT INTO t FROM range(50000)")
    stopped.cli(";".join(f"DELETE FROM t WHERE id = {n}; VACUUM t" for n in range(85)))
    check(stopped, "t")
    assert len(list((stopped.folder / "db/delta/t/_delta_log").glob("*.json"))) < 60


def test_a_table_in_manifests_is_published_by_those_that_change(stopped):
    def lists():
        return {file.name for file in (stopped.folder / "db/delta/t/_evenkeel").iterdir()}

    # So little memory cuts each insert into more than 64 files.
    rows = "SELECT value, 0, repeat('x', 2000) FROM range({}, {})"
    stopped.succeeds("sql", "--memory-limit", "16MB", "-c", f"""
        CREATE TABLE t (id BIGINT PRIMARY KEY, n INT, s TEXT) WITH (publish = 'delta', retention = '0');
        INSERT INTO t {rows.format(0, 50000)}; INSERT INTO t {rows.format(50000, 100000)}""")
    check(stopped, "t")
    before = lists()
    stopped.cli("UPDATE t SET n = 1 WHERE id = 7")
    assert (len(before), len(lists()), len(before & lists())) == (2, 2, 1)
    assert (len(actions(stopped, "remove")), len(linked(stopped, "t")) > 128) == (1, True)
    stopped.cli(";".join(f"DELETE FROM t WHERE id = {n * 4000}; VACUUM t" for n in range(21)) + "; DELETE FROM t WHERE id > 60000")
    assert (stopped.folder / "db/delta/t/_delta_log/_last_checkpoint").exists()
    check(stopped, "t")


@pytest.mark.parametrize("statement", [
    """CREATE TABLE u (p INT, "P" INT) WITH (publish = 'delta')""",
    """CREATE TABLE u WITH (publish = 'delta') AS SELECT [{'p': 1, 'P': 2}] AS s""",
    """CREATE MATERIALIZED VIEW u WITH (publish = 'delta') AS SELECT p, q AS "P" FROM t""",
    'ALTER TABLE t ADD "P" INT',
    'ALTER TABLE t RENAME q TO "P"',
    "ALTER TABLE private SET (publish = 'delta')",
])
def test_names_that_differ_only_in_case_are_not_published(stopped, statement):
    stopped.cli("""CREATE TABLE t WITH (publish = 'delta') AS SELECT 1 AS p, 2 AS q; CREATE TABLE private (p INT, "P" INT)""")
    assert "Delta Lake ignores the case of names" in stopped.fails("sql", "-c", statement)
    assert [folder.name for folder in (stopped.folder / "db/delta").iterdir()] == ["t"]
    check(stopped, "t")


def actions(db, kind):
    entries = sorted((db.folder / "db/delta/t/_delta_log").glob("*.json"))
    return [action[kind] for entry in entries for action in map(json.loads, entry.read_text().splitlines()) if kind in action]


def test_the_table_has_a_guid_and_its_files_have_bounds(stopped):
    stopped.cli("""CREATE TABLE t WITH (publish = 'delta') AS SELECT value AS id, nullif(value % 2, 0) AS odd, 'é"' || value AS s,
        (value + 0.25)::DECIMAL(9, 2) AS d, DATE '2026-05-01' AS day, TIMESTAMP '2026-05-01 12:00:00.0005' AS at, 0.5::DOUBLE AS f
        FROM range(10000, 30000)""")
    stopped.cli("DELETE FROM t WHERE id = 10000")
    [table] = actions(stopped, "metaData")
    assert str(uuid.UUID(table["id"])) == table["id"] and uuid.UUID(table["id"]).version == 4
    whole, masked = (json.loads(file["stats"]) for file in actions(stopped, "add"))
    assert whole == {
        "numRecords": 20000, "tightBounds": True, "nullCount": {"id": 0, "odd": 10000, "s": 0, "d": 0, "day": 0, "at": 0},
        "minValues": {"id": 10000, "odd": 1, "s": 'é"10000', "d": 10000.25, "day": "2026-05-01", "at": "2026-05-01T12:00:00.000"},
        "maxValues": {"id": 29999, "odd": 1, "s": 'é"29999', "d": 29999.25, "day": "2026-05-01", "at": "2026-05-01T12:00:00.001"}}
    assert masked == {**whole, "tightBounds": False}


def test_readers_that_skip_files_by_their_bounds_miss_no_row(stopped):
    stopped.cli("CREATE TABLE t (id BIGINT PRIMARY KEY, s TEXT, d DECIMAL(38, 9), at TIMESTAMP, day DATE) WITH (publish = 'delta')")
    stopped.cli("""INSERT INTO t SELECT value, 'a', 1, TIMESTAMP '2026-05-01 12:00:00', DATE '2026-05-01' FROM range(20000)""")
    stopped.cli("""INSERT INTO t VALUES (-1, repeat('z', 200), '12345678901234567890.123456789', '2026-05-01 12:00:00.000999', '0001-01-01'),
        (-2, 'b', NULL, NULL, NULL); ALTER TABLE t ADD five INT DEFAULT 5; DELETE FROM t WHERE id = 0""")
    folder = str(stopped.folder / "db/delta/t")
    reader = deltalake.QueryBuilder().register("t", deltalake.DeltaTable(folder))
    for condition, count in [("id = -1", 1), ("id >= 19999", 1), ("id = 0", 0), ("s > 'y'", 1), ("d IS NULL", 1), ("five = 5", 20001),
                             ("d > 12345678901234567890", 1), ("at > '2026-05-01 12:00:00.0005'", 1), ("day < '1000-01-01'", 1)]:
        assert pyarrow.table(reader.execute(f"SELECT id FROM t WHERE {condition}").read_all()).num_rows == count, condition
    for condition, count in [(polars.col("s") > "y", 1), (polars.col("five") == 5, 20001), (polars.col("d").is_null(), 1)]:
        assert polars.scan_delta(folder).filter(condition).collect().height == count, condition


def test_the_log_of_an_earlier_release_gets_a_guid_and_bounds(stopped):
    stopped.cli("CREATE TABLE t WITH (publish = 'delta') AS SELECT value AS id FROM range(50000)")
    [table], [file] = actions(stopped, "metaData"), actions(stopped, "add")
    [entry] = (stopped.folder / "db/delta/t/_delta_log").glob("*.json")
    older = entry.read_text().replace(table["id"], table["id"].replace("-", ""))
    entry.write_text(older.replace(json.dumps(file["stats"]), json.dumps('{"numRecords":50000}')))
    stopped.cli("INSERT INTO t VALUES (-1)")
    assert [it["id"] for it in actions(stopped, "metaData")] == [table["id"].replace("-", ""), table["id"]]
    again = [(it["dataChange"], it["stats"]) for it in actions(stopped, "add") if it["path"] == file["path"]]
    assert again == [(True, '{"numRecords":50000}'), (False, file["stats"])]
    check(stopped, "t")
