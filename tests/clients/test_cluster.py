"""Work on a Ballista cluster gives exactly what the embedded engine gives."""

import contextlib
import io
import itertools
import os
import random
import subprocess
import threading
import time

import psycopg
import pyarrow.parquet
import pytest
import shared
from conftest import wait_until

SCHEMA = """
CREATE TABLE sales (day DATE, sku BIGINT, qty BIGINT, price DECIMAL(9, 2), note TEXT, seen TIMESTAMPTZ DEFAULT now(),
                    PRIMARY KEY (day, sku)) PARTITION BY (day);
CREATE TABLE skus (sku BIGINT PRIMARY KEY, kind TEXT);
INSERT INTO skus SELECT value, 'kind ' || value % 9 FROM range(5000) WHERE value % 11 <> 0;
CREATE STREAM changes ON TABLE sales
"""
VIEWS = {
    "by_kind": "SELECT kind, date_trunc('week', day) AS week, sum(qty * 2) AS qty, avg(price) AS price, max(note) AS note"
               " FROM sales LEFT JOIN skus USING (sku) GROUP BY 1, 2",
    "best": "SELECT day, sku FROM sales QUALIFY row_number() OVER (PARTITION BY sku ORDER BY qty DESC, day) = 1",
    "bag": "SELECT qty % 50 AS qty, note FROM sales WHERE sku % 3 = 0",
}
QUERIES = [
    "SELECT count(*), sum(qty), sum(price), count(DISTINCT note), min(note) FROM sales",
    "SELECT day, sku, qty, note FROM sales WHERE qty % 97 = 1 ORDER BY sku DESC, day LIMIT 40 OFFSET 3",
    "SELECT kind, count(*), sum(qty) FROM sales FULL JOIN skus USING (sku) GROUP BY kind ORDER BY kind",
    "SELECT count(*) FROM (SELECT sku FROM sales UNION ALL SELECT sku FROM skus UNION ALL SELECT 1) WHERE sku < 100",
    "SELECT count(*), sum(qty) FROM sales FOR VERSION AS OF 5",
]


def dump(s3, url, edition, days=range(1, 13)):
    """Each later edition changes, drops and adds some rows. One row is repeated in another file."""
    for day in days:
        skus = [sku for sku in range(4000 + 10 * edition) if edition == 0 or (sku + day) % 53 != edition]
        lines = [f"2026-01-{day:02},{sku},{sku * day + (edition if sku % 17 == 0 else 0)},{sku % 100}.25,note {sku % 700}"
                 for sku in skus]
        s3.put(f"{url}/{day}.csv", "\n".join(["day,sku,qty,price,note", *lines]))
    s3.put(f"{url}/again.csv", f"day,sku,qty,price,note\n{lines[5]}")
    return f"COPY sales FROM '{url}' WITH (mode = 'snapshot', missing = 'delete_in_partitions', ignore_columns = 'seen')"


class Pair:
    """An embedded database and one that uses the cluster, which are given the same statements."""

    def __init__(self, embedded, clustered, cluster):
        self.embedded, self.clustered, self.flags = embedded, clustered, ["--cluster", cluster.address, "--cluster-tasks", "4"]

    def on_cluster(self, sql):
        return self.clustered.command("sql", *self.flags, "--format", "csv", "-c", sql)

    def same(self, sql, status=0):
        here, there = self.embedded.command("sql", "--format", "csv", "-c", sql), self.on_cluster(sql)
        assert (there.returncode, there.stdout, there.stderr) == (here.returncode, here.stdout, here.stderr), there.stderr
        assert here.returncode == status, here.stderr
        return here.stdout + here.stderr

    def compare_everything(self):
        self.same("SELECT day, sku, qty, price, note FROM sales ORDER BY day, sku")
        self.same("SELECT _change, day, sku, qty FROM changes ORDER BY 1, 2, 3")
        self.clustered.succeeds("verify")


@pytest.fixture
def cluster(s3):
    with contextlib.closing(shared.Cluster(s3.environment())) as cluster:
        yield cluster


@pytest.fixture
def pair(stopped, machine, cluster, s3):
    stopped.environment = s3.environment()
    pair = Pair(stopped, machine("--cache-size", "0"), cluster)
    cluster.add_executor()
    pair.same(SCHEMA)
    return pair


def test_dumps_views_and_queries_give_the_embedded_results(pair, cluster, s3, lake, relay):
    cluster.add_executor()
    pair.same(dump(s3, f"{lake}/0", 0))
    assert relay.requests["PUT"] == 1, "only executors write data files"
    assert "updated" in pair.same(dump(s3, f"{lake}/1", 1, range(2, 14)))
    pair.same("DELETE FROM sales WHERE sku % 29 = 0; UPDATE sales SET qty = -qty WHERE sku % 31 = 0")
    for query in QUERIES:
        assert "StepExec: scan sales" in pair.on_cluster(f"EXPLAIN {query}").stdout
        relay.requests.clear()
        pair.same(query)
        assert "WHERE" in query or not relay.requests["GET"], "only executors read rows; a filter needs the statistics"
    for name, query in VIEWS.items():
        pair.same(f"CREATE MATERIALIZED VIEW {name} WITH (refresh = 'manual') AS {query}; SELECT * FROM {name} ORDER BY 1, 2")
    pair.same(dump(s3, f"{lake}/2", 2))
    for name in VIEWS:
        pair.same(f"REFRESH MATERIALIZED VIEW {name} FULL; SELECT * FROM {name} ORDER BY 1, 2")
    pair.compare_everything()


def test_refusals_and_errors_read_the_same(pair, s3, lake):
    copy = dump(s3, f"{lake}/0", 0, range(1, 5))
    pair.same(copy)
    pair.same("SELECT sum(100 / (qty - 12)) FROM sales", status=1)
    pair.same("SELECT max(least(qty, 2) * 9223372036854775807) FROM sales", status=1)
    for line, cause in [("2026-01-02,7,1,1,x", "more than once"), ("2026-01-02,seven,1,1,x", "line 2")]:
        s3.put(f"{lake}/0/bad.csv", f"day,sku,qty,price,note\n{line}")
        assert cause in pair.same(copy, status=1)
    assert "max_deleted" in pair.same(copy.replace("/0'", "/0/again.csv'"), status=1)
    s3.put(f"{lake}/0/bad.csv", "day,sku,extra\n2026-01-02,-7,x")
    pair.same("ALTER TABLE sales SET (on_new_column = 'add')")
    assert "compared here and not on the cluster" in pair.on_cluster(copy).stderr
    assert pair.clustered.rows("SELECT sku FROM sales WHERE extra = 'x'") == ["-7"]
    assert "not used, because" in pair.on_cluster("EXPLAIN SELECT * FROM changes").stdout
    pair.flags[1] = f"127.0.0.1:{shared.free_port()}"
    assert "the cluster failed" in pair.on_cluster(QUERIES[0]).stderr


@contextlib.contextmanager
def losing_an_executor(cluster, s3, method):
    """The doomed executor is the only one, so it must get the work. Its first request of this kind ends it."""
    cluster.kill_executors()
    killed = threading.Event()
    turn = threading.Lock()

    def replace(seen, _):
        # The relay holds the executor's requests meanwhile, so its task cannot finish first.
        with turn:
            if seen == method and not killed.is_set():
                cluster.add_executor()
                doomed.kill()
                killed.set()

    with shared.Relay(s3) as relay:
        doomed = cluster.add_executor(relay.environment())
        relay.on_request = replace
        try:
            yield
        finally:
            relay.shutdown()
    assert killed.is_set()


def test_an_executor_may_be_killed_halfway(pair, cluster, s3, lake):
    pair.same(dump(s3, f"{lake}/0", 0))
    view = f"CREATE MATERIALIZED VIEW v AS {VIEWS['best']}"
    for method, sql in [("PUT", dump(s3, f"{lake}/1", 1, range(1, 25))), ("PUT", view), ("GET", QUERIES[2])]:
        with losing_an_executor(cluster, s3, method):
            pair.same(sql)
    pair.same("SELECT * FROM v ORDER BY sku")
    pair.compare_everything()
    pair.clustered.cli("VACUUM")
    assert [str(len(s3.list(f"{lake}/db/data")))] == pair.clustered.rows("SELECT count(DISTINCT path) FROM system.files")


def test_no_row_comes_twice_whichever_stage_loses_an_executor(pair, cluster, s3, lake):
    pair.same(dump(s3, f"{lake}/0", 0))
    pair.flags[3] = "8"
    query = ("SELECT count(*), sum(n), sum(q) FROM (SELECT note, count(*) AS n, sum(b.qty) AS q"
             " FROM sales a JOIN (SELECT sku, qty FROM sales) b USING (sku) GROUP BY note)")
    started = time.monotonic()
    expected = pair.on_cluster(query).stdout
    seconds, rng = time.monotonic() - started, random.Random(1)
    assert expected == pair.embedded.cli(query)
    for _ in range(int(os.environ.get("KILLS", "3"))):
        killer = threading.Timer(rng.uniform(0.2, 0.9) * seconds, cluster.add_executor().kill)
        killer.start()
        done = pair.on_cluster(query)
        killer.join()
        assert done.stdout == expected, done.stderr


def test_executors_leave_unchanged_partitions_unread(pair, cluster, s3, lake):
    pair.same(dump(s3, f"{lake}/0", 0, range(1, 5)))
    copy = dump(s3, f"{lake}/1", 0, range(1, 5))
    s3.put(f"{lake}/1/1.csv", s3.get(f"{lake}/1/1.csv").replace(b"note 699", b"changed"))
    pair.same("DELETE FROM sales WHERE day = '2026-01-02' AND sku = 7")
    cluster.kill_executors()
    with shared.Relay(s3) as relay:
        cluster.add_executor(relay.environment())
        pair.on_cluster(f"{copy[:-1]}, dry_run = true)")
        relay.shutdown()
    assert {path.rsplit("/")[-1] for path in relay.sent if path.endswith(".csv")} == {"1.csv", "2.csv"}
    cluster.kill_executors()
    cluster.add_executor()
    # The one repeated row counts as unchanged while it is not read.
    assert "1 inserted, 5 updated, 0 deleted, 15995 unchanged" in (report := pair.same(copy))
    assert "2 partitions unread" in report
    # A new file has a row for a partition whose other files are as they were.
    s3.put(f"{lake}/1/late.csv", "day,sku,qty,price,note\n2026-01-03,-1,1,1,late")
    assert "3 partitions unread" in pair.same(copy)
    assert "4 partitions unread" in pair.same(copy)
    pair.compare_everything()


def test_executors_write_ranges_delete_and_compact(pair, s3, lake, relay):
    def load(edition, condition):
        for part in range(3):
            rows = f"SELECT value * 7919 % 600011 AS id, value % 100 = {edition} AS flag FROM range({part}, 600000, 3)"
            pair.embedded.cli(f"COPY (SELECT * FROM ({rows}) WHERE {condition}) TO '{lake}/{edition}/{part}.parquet'")
        return pair.same(f"COPY t FROM '{lake}/{edition}' WITH (mode = 'snapshot', missing = 'delete')")

    def check_that_files_do_not_overlap():
        spans = []
        for path in pair.clustered.rows("SELECT path FROM system.files WHERE content = 'rows' AND path IS NOT NULL"):
            ids = pyarrow.parquet.read_table(io.BytesIO(s3.get(f"{lake}/db/{path}"))).column(0)
            spans.append((ids[0].as_py(), ids[-1].as_py()))
        assert len(spans) > 1 and all(a[1] < b[0] for a, b in itertools.pairwise(sorted(spans)))

    def data_requests():
        return [path for path in relay.sent if "/db/data/" in path and path.endswith(".parquet")]

    pair.same("CREATE TABLE t (id BIGINT PRIMARY KEY, flag BOOLEAN)")
    load(0, "true")
    check_that_files_do_not_overlap()
    assert "100000 deleted" in load(1, "id % 6 <> 0")
    assert not data_requests(), "only executors read the table"
    written = []
    relay.on_request = lambda method, path: method == "PUT" and path.endswith(".parquet") and written.append(path)
    pair.same("OPTIMIZE t")
    assert not written, "only executors write data files"
    assert pair.clustered.rows("SELECT sum(masked_rows) FROM system.files") == ["0"]
    check_that_files_do_not_overlap()
    pair.same("SELECT count(*), sum(id), count(*) FILTER (WHERE flag) FROM t")
    pair.clustered.succeeds("verify")


def test_a_cancelled_job_stops(stopped):
    stopped.cli("CREATE TABLE t AS SELECT value AS id FROM range(1000000)")
    endless = "SELECT sum(a.id * b.id % 7) FROM t a, t b"
    with contextlib.closing(shared.Cluster({})) as cluster:
        cluster.add_executor(cores=1)
        flags = ["--cluster", cluster.address, "--cluster-tasks", "2"]

        def wait_for_work():
            before = cluster.cpu_seconds()
            wait_until(lambda: cluster.cpu_seconds() > before + 1)

        def check_that_it_stops():
            # The executor's one core must come free for this.
            assert "1000000" in stopped.succeeds("sql", *flags, "-c", "SELECT count(id + 1) FROM t")
            before = cluster.cpu_seconds()
            time.sleep(0.5)
            assert cluster.cpu_seconds() < before + 0.2

        with stopped.start(*flags).connect() as connection:
            threading.Thread(target=lambda: (wait_for_work(), connection.cancel())).start()
            with pytest.raises(psycopg.errors.QueryCanceled):
                connection.execute(endless)
            check_that_it_stops()
        with subprocess.Popen([os.environ["EVENKEEL"], "sql", "db", *flags, "-c", endless], cwd=stopped.folder) as client:
            try:
                wait_for_work()
            finally:
                client.kill()
        check_that_it_stops()
