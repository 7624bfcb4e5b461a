"""Object stores that are slow, lack a request, or hold keys that are no paths."""

import io
import threading

import pyarrow.parquet
import pytest

TABLE = "CREATE TABLE t (id BIGINT PRIMARY KEY, s TEXT) WITH (retention = '0 seconds')"
ROWS = "SELECT value AS id, md5(value::text) AS s FROM range(20000)"


def test_a_transfer_may_outlast_the_timeout_while_it_moves(stopped, relay, lake):
    stopped.environment = relay.environment()
    stopped.cli(f"COPY ({ROWS}) TO '{lake}/fast.csv'")
    stopped.succeeds("load", "fast", f"{lake}/fast.csv")
    needed = relay.requests.copy()
    relay.requests.clear()
    stopped.environment["AWS_TIMEOUT"], relay.transfer_seconds = "4s", 5
    stopped.cli(f"COPY ({ROWS}) TO '{lake}/slow.csv'")
    stopped.succeeds("load", "slow", f"{lake}/slow.csv")
    assert stopped.rows("SELECT count(*) FROM slow JOIN fast USING (id, s)") == ["20000"]
    assert relay.requests == needed


def test_a_request_that_is_never_answered_is_sent_again(stopped, relay, s3, lake):
    s3.put(f"{lake}/a.csv", "id\n1\n")
    stopped.environment, over = {**relay.environment(), "AWS_TIMEOUT": "1s"}, threading.Event()
    relay.on_request = lambda method, path: method == "GET" and relay.requests["GET"] == 1 and over.wait()
    try:
        stopped.succeeds("load", "t", f"{lake}/a.csv")
    finally:
        over.set()
    assert stopped.rows("FROM t") == ["1"]


@pytest.mark.parametrize("status", [400, 405, 501])
def test_upkeep_needs_no_bulk_delete(stopped, relay, s3, lake, status):
    stopped.environment = relay.environment()
    relay.refusal = lambda method, path: status if method == "POST" and "?delete" in path else None
    stopped.succeeds("init", "--storage", f"{lake}/db")
    stopped.cli(f"{TABLE}; INSERT INTO t {ROWS}")
    old = s3.list(f"{lake}/db/data")
    stopped.cli("UPDATE t SET s = s || '!'; OPTIMIZE; VACUUM")
    new = s3.list(f"{lake}/db/data")
    assert len(old) == len(new) == 1 and old != new and relay.requests["DELETE"]
    stopped.succeeds("verify")


def test_a_key_that_is_no_path_fails_only_a_load_that_wants_it(stopped, relay, s3, lake):
    stopped.environment = relay.environment()
    # The server would tidy the key, so only its listings have it.
    relay.edit = lambda content: content.replace(b"logs/-/", b"logs//")
    s3.put(f"{lake}/in/a&b 100%.csv", "id\n1\n")
    s3.put(f"{lake}/in/logs/-/x.txt", "id\n2\n")
    stopped.succeeds("load", "t", f"{lake}/in/*.csv")
    assert stopped.rows("FROM t") == ["1"]
    refusal = stopped.fails("load", "u", f"{lake}/in")
    assert "logs//x.txt" in refusal and "a key cannot have //" in refusal


def test_upkeep_passes_over_a_key_that_is_no_path(stopped, relay, s3, lake):
    stopped.environment = relay.environment()
    relay.edit = lambda content: content.replace(b"logs/-/", b"logs//")
    stopped.succeeds("init", "--storage", f"{lake}/db")
    s3.put(stray := f"{lake}/db/data/logs/-/x.txt", "x")
    stopped.cli(f"{TABLE}; INSERT INTO t {ROWS}; UPDATE t SET s = s || '!'; OPTIMIZE; VACUUM")
    left = s3.list(f"{lake}/db/data")
    assert len(left) == 2 and stray in left


def test_a_parquet_object_is_read_by_ranges(stopped, relay, s3, lake):
    ids = list(range(400_000))
    table = pyarrow.table({"id": ids, "n": [id * id % 1_000_003 for id in ids]})
    url = f"{lake}/a.parquet"

    def put(rows, **options):
        pyarrow.parquet.write_table(rows, content := io.BytesIO(), use_dictionary=False, compression="none", **options)
        s3.put(url, content.getvalue())
        return content.getvalue()

    # There is nowhere to copy it to. Each row group is decoded in two slices, which share one request.
    stopped.environment = {**relay.environment(), "TMPDIR": str(stopped.folder / "missing")}
    content = put(table, row_group_size=200_000)
    stopped.succeeds("load", "t", url, "--key", "id")
    assert stopped.rows("SELECT count(*), sum(n) FROM t") == [f"400000,{sum(table['n'].to_pylist())}"]
    (lengths,) = [lengths for path, lengths in relay.sent.items() if path.endswith("a.parquet")]
    assert sum(lengths) < len(content) * 1.1 and max(lengths) < len(content) * 0.51

    put(table.slice(0, 3000), row_group_size=1)
    assert "3000 inserted" in stopped.succeeds("load", "long_footer", url)
    for damaged in (content[:-100], content[:1_000_000] + content[-2000:], content[:-8] + b"\xff\xff\xff\x7fPAR1"):
        s3.put(url, damaged)
        assert "cut off or damaged" in stopped.fails("load", "damaged", url)

    s3.put(url, content)
    relay.requests.clear()
    relay.on_request = lambda method, path: method == "GET" and relay.requests["GET"] == 3 and put(table.slice(1))
    assert "replaced while it was being read" in stopped.fails("load", "t", url)
