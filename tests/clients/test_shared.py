"""One database for several machines: data in S3, and the catalog in PostgreSQL."""

import concurrent.futures
import contextlib
import gzip
import io
import threading
import time

import deltalake
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import wait_until

TABLE = "CREATE TABLE t (id BIGINT PRIMARY KEY, n BIGINT, s TEXT) WITH (retention = '0 seconds')"


def fill(first, count, n=1):
    """Enough rows for a file."""
    return f"INSERT INTO t SELECT value, {n}, md5(value::text) FROM range({first}, {first + count})"


def test_machines_see_each_others_commits(machine, s3, lake):
    a, b = machine(), machine()
    a.cli(f"{TABLE}; CREATE MATERIALIZED VIEW v AS SELECT count(*) AS c, sum(n) AS n FROM t; {fill(0, 20000)}")
    b.cli("UPDATE t SET n = 3 WHERE id < 10; DELETE FROM t WHERE id = 19999")
    assert a.rows("SELECT * FROM v") == ["19999,20019"] == a.rows("SELECT count(*), sum(n) FROM t")
    assert s3.list(f"{lake}/db/data") and not (a.folder / "db/data").exists()
    b.succeeds("verify")


def test_writers_lose_nothing_while_the_storage_fails(machine, relay):
    machines = [machine("--cache-size", "0"), machine(), machine()]
    machines[0].cli(f"""{TABLE}; CREATE TABLE total (id INT PRIMARY KEY, n BIGINT); INSERT INTO total VALUES (1, 0);
                        CREATE MATERIALIZED VIEW v AS SELECT id % 7 AS g, count(*) AS c, max(s) AS s FROM t GROUP BY 1""")
    relay.trouble, done = 0.25, threading.Event()

    def write(number):
        for turn in range(8):
            machines[number].cli(fill((turn * 2 + number) * 4000, 4000))
            machines[number].cli("UPDATE total SET n = n + 1; UPDATE t SET n = n + 1 WHERE id = 0")

    def tidy():
        while not done.is_set():
            machines[2].cli("OPTIMIZE; VACUUM")

    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        tidying = pool.submit(tidy)
        try:
            list(pool.map(write, [0, 1]))
        finally:
            done.set()
        tidying.result()
    assert all(relay.troubles[kind] for kind in ["slow", "busy", "error", "answer lost", "answer cut"])
    assert machines[0].rows("SELECT count(*), (SELECT n FROM total), (SELECT sum(c) FROM v) FROM t") == ["64000,16,64000"]
    machines[1].succeeds("verify")


def test_vacuum_spares_what_another_machine_reads_or_has_not_committed(machine, s3, lake):
    a, b = machine("--cache-size", "0").start(), machine()
    b.cli(f"{TABLE}; {fill(0, 20000)}; CREATE TABLE u (s TEXT)")
    with contextlib.closing(a.connect()) as open_transaction:
        open_transaction.execute("BEGIN; INSERT INTO u SELECT md5(value::text) FROM range(20000)")
        b.cli(f"{fill(0, 20000, 2)}; OPTIMIZE; VACUUM")
        assert open_transaction.execute("SELECT sum(n) FROM t").fetchone() == (20000,)
        assert open_transaction.execute("SELECT count(DISTINCT s) FROM u").fetchone() == (20000,)
        a.process.kill()
        a.process.wait()
    wait_until(lambda: b.cli("VACUUM") is not None and len(s3.list(f"{lake}/db/data")) == 1)
    assert b.rows("SELECT sum(n) FROM t") == ["40000"]


def test_a_writer_that_lost_its_lease_cannot_commit_files_that_are_gone(machine, pg):
    a, b = machine().start(), machine()
    b.cli(TABLE)
    with a.connect() as cut_off:
        cut_off.execute(f"BEGIN; {fill(0, 20000)}")
        pg("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity"
               " WHERE datname = current_database() AND application_name = 'evenkeel'")
        b.cli("VACUUM")
        cut_off.execute("COMMIT")
    assert b.rows("SELECT count(DISTINCT s) FROM t") == ["20000"]
    b.succeeds("verify")


def test_a_sink_whose_lock_was_lost_takes_it_again(machine, pg, tmp_path):
    a = machine()
    a.cli(f"{TABLE}; CREATE SINK copies FROM t WITH (connector = 'files', path = '{tmp_path}/out')")
    a.start()
    locks = ("SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND state = 'idle'"
             " AND query LIKE '%pg_try_advisory_lock%' AND pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory')")
    first = wait_until(lambda: pg(locks))
    pg(f"SELECT pg_terminate_backend({first[0][0]}, 5000)")
    wait_until(lambda: pg(locks))


@pytest.mark.parametrize("is_older", [False, True], ids=["new", "made by an earlier release"])
def test_the_catalogs_database_may_publish_all_its_tables(machine, pg, s3, lake, is_older):
    pg("CREATE PUBLICATION everything FOR ALL TABLES")
    a = machine()
    for table in ["head", "garbage", "site"] if is_older else []:
        pg(f"ALTER TABLE evenkeel.{table} REPLICA IDENTITY DEFAULT")
    a.cli(f"{TABLE}; {fill(0, 20000)}; {fill(0, 20000, 2)}; OPTIMIZE; VACUUM")
    assert a.rows("SELECT sum(n) FROM t") == ["40000"] and len(s3.list(f"{lake}/db/data")) == 1
    assert pg("""SELECT relname FROM pg_class WHERE relnamespace = 'evenkeel'::regnamespace AND relkind = 'r'
        AND relpersistence = 'p' AND relreplident <> 'f' AND oid NOT IN (SELECT indrelid FROM pg_index WHERE indisprimary)""") == []


def test_the_cache_spares_requests_and_is_never_trusted(machine, relay, s3, lake):
    a, b = machine(), machine("--cache-size", "2MB")
    a.cli(f"{TABLE}; {fill(0, 20000)}")
    answer = b.rows("SELECT max(s) FROM t")
    assert 0 < relay.requests["GET"]
    relay.requests.clear()
    assert b.rows("SELECT max(s) FROM t") == answer and not relay.requests
    for block in (b.folder / "db/cache").glob("*/*"):
        block.write_bytes(bytes(block.stat().st_size))
    assert b.rows("SELECT max(s) FROM t") == answer
    b.cli(f"{fill(20000, 200000)}; SELECT max(s) FROM t")
    assert sum(block.stat().st_size for block in (b.folder / "db/cache").glob("*/*")) <= 3 * 2**20

    file = s3.list(f"{lake}/db/data")[0]
    content = bytearray(s3.get(file))
    content[100] ^= 1
    s3.put(file, content)
    assert f"{file} does not match its checksum" in b.fails("verify")
    s3.put(file, content[:1000])
    assert f"{file} is cut short" in b.fails("verify")
    s3.delete(file)
    assert f"{file} is missing" in b.fails("verify")


def test_init_refuses_what_would_mix_two_databases(machine, pg, lake, s3):
    machine()
    url, other = pg.url, machine(joins=False)
    assert "holds a database already" in other.fails("init", "--catalog", url, "--storage", f"{lake}/other")
    assert "is not empty" in other.fails("init", "--catalog", f"{url}?schema=second", "--storage", f"{lake}/db")
    assert "bucket does not exist" in other.fails("init", "--storage", "s3://no-such-bucket/x")
    assert "s3://bucket/prefix" in other.fails("init", "--storage", "s3://")
    refusal = other.fails("init", "--catalog", pg.server.url(pg.name, "nobody:hunter22"))
    assert "password authentication failed" in refusal and "hunter22" not in refusal
    other.environment["CATALOG"] = url
    assert "now leads to" in other.succeeds("init", "--catalog", "env:CATALOG")
    assert "is not empty" in other.fails("init", "--catalog", url)
    assert "env:NAME" in other.fails("sql", "-c", "CREATE SOURCE s WITH (connector = 'postgres', url = 'postgres://a:secret@localhost/d')")
    other.environment["CATALOG"] = f"{url}?schema=third"
    assert "holds no database" in other.fails("sql", "-c", "VACUUM")
    machine(joins=False).succeeds("init", "--catalog", f"{url}?schema=third", "--storage", f"{lake}/third")
    assert f"its catalog says {lake}/third" in other.fails("sql", "-c", "VACUUM")
    other.environment["CATALOG"] = url
    other.environment["AWS_SECRET_ACCESS_KEY"] = "wrong"
    assert "access is denied" in other.fails("sql", "-c", f"{TABLE}; {fill(0, 20000)}")
    pg("UPDATE evenkeel.site SET format = 99")
    assert "format version 99" in other.fails("sql", "-c", "SELECT 1")


def test_a_database_moves_to_the_servers_and_back(machine, stopped):
    stopped.cli(f"{TABLE}; CREATE MATERIALIZED VIEW v AS SELECT sum(n) AS n FROM t; {fill(0, 20000)};"
                "CREATE STREAM s ON TABLE t; DELETE FROM t WHERE id < 5")
    moved, back = machine("--from", stopped.folder / "db"), machine(joins=False)
    moved.cli("UPDATE t SET n = 2 WHERE id = 5")
    moved.succeeds("backup", back.folder / "db")
    back.environment = {}
    for each in (moved, back):
        assert each.rows("SELECT n FROM v") == ["19996"] and each.rows("SELECT count(*) FROM s") == ["7"]
        each.succeeds("verify")
    assert "copied 0 files" in moved.succeeds("backup", back.folder / "db")


def test_copy_reads_and_writes_objects(stopped, s3, lake):
    stopped.environment = s3.environment()
    pq.write_table(pa.table({"id": [3], "s": ["c"]}), parquet := io.BytesIO())
    s3.put(f"{lake}/in/day=1/part 2.csv", "id,s\n1,old\n2,b\n")
    s3.put(f"{lake}/in/day=1/part 10.csv.gz", gzip.compress(b"id,s\n1,a\n"))
    s3.put(f"{lake}/in/day=2/0.parquet", parquet.getvalue())
    for ignored in ["in/_SUCCESS", "in/_temporary/1.csv", "inside.csv"]:
        s3.put(f"{lake}/{ignored}", "id,s\n9,no\n")
    stopped.succeeds("load", "t", f"{lake}/in", "--key", "id")
    assert stopped.rows("SELECT id, s, day FROM t ORDER BY id") == ["1,a,1", "2,b,1", "3,c,2"]
    stopped.succeeds("load", "u", f"{lake}/in/*/*.csv")
    assert "skipped" in stopped.succeeds("load", "u", f"{lake}/in/day=1/part 2.csv")
    assert stopped.rows("SELECT count(*) FROM u") == ["2"]
    assert "no files found" in stopped.fails("load", "u", f"{lake}/in/*.json")
    # Large enough to go up in parts.
    wide = "SELECT value AS id, repeat(md5(value::text), 40) AS s FROM range(56000)"
    stopped.cli(f"COPY ({wide}) TO '{lake}/out.csv'")
    stopped.succeeds("load", "w", f"{lake}/out.csv")
    assert stopped.rows("SELECT count(*), sum(id), sum(length(s)) FROM w") == [f"56000,{56000 * 55999 // 2},{56000 * 1280}"]


def test_file_sources_and_sinks_use_objects(machine, s3, lake):
    a, b = machine(), machine()
    a.cli(f"""CREATE TABLE t (id BIGINT PRIMARY KEY, s TEXT);
              CREATE SOURCE dumps INTO t WITH (connector = 'files', path = '{lake}/in/*/*.csv', ready_file = '_SUCCESS',
                                                   mode = 'snapshot', missing = 'delete');
              CREATE SINK copies FROM t WITH (connector = 'files', path = '{lake}/out', format = 'csv')""")
    s3.put(f"{lake}/in/1/a.csv", "id,s\n1,a\n2,b\n")
    s3.put(f"{lake}/in/1/_SUCCESS", "")
    s3.put(f"{lake}/in/2/a.csv", "id,s\n1,a\n3,c\n")
    a.sync()
    assert b.rows("SELECT id FROM t ORDER BY id") == ["1", "2"]
    time.sleep(1)
    s3.put(f"{lake}/in/2/_SUCCESS", "")
    b.start()
    wait_until(lambda: a.rows("SELECT id FROM t ORDER BY id") == ["1", "3"])
    wait_until(lambda: a.rows("SELECT state FROM system.sources") == ["running"])
    a.sync()
    assert b"3,c,APPEND" in s3.get(s3.list(f"{lake}/out")[-1])


def test_a_table_is_published_in_the_storage(machine, s3, lake):
    a = machine()
    a.cli(f"{TABLE}; ALTER TABLE t SET (publish = 'delta'); {fill(0, 20000)};"
          "UPDATE t SET n = 5 WHERE id < 10; DELETE FROM t WHERE id >= 19990")
    table = deltalake.DeltaTable(f"{lake}/db/delta/t", storage_options={**s3.environment(), "AWS_ALLOW_HTTP": "true"})
    read = deltalake.QueryBuilder().register("t", table).execute("SELECT count(*) AS c, sum(n) AS n FROM t").read_all()
    assert ["{c},{n}".format(**row) for row in pa.table(read).to_pylist()] == a.rows("SELECT count(*), sum(n) FROM t")
    a.cli("DROP TABLE t")
    assert s3.list(f"{lake}/db/delta") == []
