import deltalake
import polars
import pyarrow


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
