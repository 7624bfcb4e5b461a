import gzip
import io
import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import requests
from conftest import wait_until


def rows(server, sql):
    return server.post("/v1/sql", sql.encode()).json()["rows"]


def test_sql_in_each_format(server):
    assert server.post("/v1/sql", "CREATE TABLE t (id BIGINT, note TEXT); INSERT INTO t VALUES (9007199254740993, NULL)").json() == {
        "summary": "INSERT 1", "notices": []}
    assert server.post("/v1/sql", json={"sql": "SELECT id, $1 AS x FROM t WHERE id > $2", "params": ["it's", 1]}).json() == {
        "columns": [{"name": "id", "type": "BIGINT"}, {"name": "x", "type": "TEXT"}], "rows": [[9007199254740993, "it's"]],
        "truncated": False, "notices": []}
    assert server.post("/v1/sql", "FROM t", headers={"Accept": "text/csv"}).text == "id,note\n9007199254740993,\n"
    arrow = pa.ipc.open_stream(server.post("/v1/sql?format=arrow", "FROM t").content).read_all()
    assert arrow.to_pylist() == [{"id": 9007199254740993, "note": None}]
    cut = server.post("/v1/sql?max_rows=2&as_text=true", "FROM generate_series(1, 1000000000000)").json()
    assert (cut["rows"], cut["truncated"]) == ([["1"], ["2"]], True)


def test_errors(server):
    refused = server.post("/v1/sql", "SELECT 1;\n  SELECT nope")
    assert (refused.status_code, refused.json()["error"]) == (
        400, {"code": "42703", "message": "column nope does not exist", "line": 2, "column": 10})
    assert "rolled back" in server.post("/v1/sql", "BEGIN; CREATE TABLE t (n INT)").text
    assert "load route" in server.post("/v1/sql", "CREATE TABLE t (n INT); COPY t FROM STDIN").text
    assert "did you mean format" in server.post("/v1/sql?formt=csv", "SELECT 1").text
    assert server.post("/v1/sql?formt=csv", "SELECT 1").headers["Connection"] == "close"
    assert server.get("/nope").status_code == 404
    with pytest.raises(requests.exceptions.ChunkedEncodingError):
        server.post("/v1/sql?format=csv", "SELECT 1 / (value - 500000), value FROM generate_series(1, 500000)")


def test_a_script_tells_of_each_statement(server):
    def events(sql, query="", **body):
        return [json.loads(line) for line in server.post(f"/v1/script{query}", json={"sql": sql, **body}).text.splitlines()]

    start, *done, end = events("""CREATE TABLE t (n INT); SET TIME ZONE '+05:00'; SET dialect = 'postgres';
        INSERT INTO t VALUES (1) RETURNING n; SELECT * FROM generate_series(1, 20000);
        BEGIN; SET search_path = other; SELECT nope; SELECT 2""", "?max_rows=2")
    assert [it["line"] for it in start["statements"]] == [1, 1, 1, 2, 2, 3, 3, 3, 3]
    assert [(it.get("summary"), it.get("row_count"), it["is_query"], it["in_transaction"]) for it in done[3:6]] == [
        ("INSERT 1", 1, False, False), (None, 20000, True, False), ("BEGIN", None, False, True)]
    assert (done[4]["rows"], len(done), end["error"]["line"]) == ([["1"], ["2"]], 7, 3)
    assert end["settings"] == {"timezone": "+05:00", "dialect": "postgres"}
    hour = "SELECT extract(hour FROM TIMESTAMPTZ '2026-01-01 00:00:00Z')::INT"
    assert events(hour, settings=end["settings"])[1]["rows"] == [["5"]]
    assert events("FROM generate_series(1, 1000000000000000)")[1]["is_counted"] is False
    assert events("BEGIN; DELETE FROM t")[-1]["error"]["code"] == "25001" and rows(server, "FROM t") == [[1]]
    assert events("CREATE FUNCTION twice(INT) RETURNS INT RETURN $1 * 2; SELECT twice(4)")[2]["rows"] == [["8"]]
    assert server.post("/v1/script?max_rows=10001", "SELECT 1").status_code == 400


def test_a_session_ends_with_its_password_or_on_request(server):
    server.cli("CREATE USER ann PASSWORD 'one'")

    def status(cookies):
        return requests.get(server.url + "/v1/objects", cookies=cookies, proxies={"http": ""}, timeout=60).status_code

    assert server.post("/v1/session", auth=("ann", "wrong")).status_code == 401
    opened = server.post("/v1/session", auth=("ann", "one"))
    assert "HttpOnly; SameSite=Strict" in opened.headers["Set-Cookie"] and status(opened.cookies) == 200
    assert server.post("/v1/session").status_code == 400
    assert server.post("/v1/sql", "SELECT 1", headers={"Origin": "http://127.0.0.1:1"}).status_code == 403
    server.web.delete(server.url + "/v1/session", timeout=60)
    assert status(opened.cookies) == 401
    opened = server.post("/v1/session", auth=("ann", "one"))
    server.cli("ALTER USER ann PASSWORD 'two'")
    assert status(opened.cookies) == 401
    assert server.get("/v1/objects").headers["WWW-Authenticate"].startswith("Basic")


def test_loads_of_any_format_are_durable(server):
    parquet = io.BytesIO()
    pq.write_table(pa.table({"id": [3], "note": ["c"]}), parquet)
    change = {"op": "d", "before": {"id": 1}, "after": None, "source": {"connector": "postgresql", "name": "x", "lsn": 5}}
    bodies = [b"id;note\r\n1;a\r\n", gzip.compress(b'{"id": 2, "note": "b"}\n'), parquet.getvalue(), json.dumps(change)]
    reports = [server.post("/v1/tables/t/load?key=id", body).json() for body in bodies]
    assert [(it["inserted"], it["deleted"]) for it in reports] == [(1, 0), (1, 0), (1, 0), (0, 1)]
    server.process.kill()
    server.process.wait()
    assert server.cli("FROM t ORDER BY id") == "id,note\n2,b\n3,c\n"


def test_an_idempotency_key_loads_once(server):
    server.cli("CREATE TABLE t (n INT)")

    def load(key, body="n\n1\n"):
        return requests.post(server.url + "/v1/tables/t/load", body, headers={"Idempotency-Key": key}, proxies={"http": ""}, timeout=60)

    with ThreadPoolExecutor(4) as pool:
        assert sorted(it.json()["inserted"] for it in pool.map(load, "aaaa")) == [0, 0, 0, 1]
    server.process.kill()
    server.process.wait()
    server.start()
    assert "skipped" in load("a").json()["notices"][0]
    assert "another load" in load("a", "n\n2\n").json()["error"]["message"]
    assert load("b").json()["inserted"] == 1


def test_a_body_that_is_cut_off_loads_nothing(server):
    server.cli("CREATE TABLE t (n INT)")
    with socket.create_connection(("127.0.0.1", int(server.url.rsplit(":", 1)[1]))) as raw:
        raw.sendall(b"POST /v1/tables/t/load HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100\r\n\r\nn\n1\n2\n")
        raw.shutdown(socket.SHUT_WR)
        assert not raw.recv(1000).startswith(b"HTTP/1.1 200")
    assert rows(server, "SELECT count(*) FROM t") == [[0]]


def test_changes_as_events(server):
    server.cli("CREATE TABLE t (id INT PRIMARY KEY, note TEXT); INSERT INTO t VALUES (1, 'a')")

    def events(count, query="", then=lambda: None, **headers):
        with server.get(f"/v1/tables/t/changes{query}", stream=True, headers=headers) as response:
            then()
            lines = (line.decode() for line in response.iter_lines(chunk_size=1) if line.startswith((b"id:", b'data: {"_', b'data: {"e')))
            return [next(lines) for _ in range(count)]

    second = ['data: {"_version":3,"_change":"APPEND","id":2,"note":"two\\nlines"}', "id: 3"]
    assert events(4, "?show_initial_rows=true", lambda: server.cli("INSERT INTO t VALUES (2, 'two\nlines')")) == [
        'data: {"_version":2,"_change":"APPEND","id":1,"note":"a"}', "id: 2", *second]
    assert events(2, "?from_version=0", **{"Last-Event-ID": "2"}) == second
    assert "does not exist" in events(2, then=lambda: server.cli("DROP TABLE t"))[1]
    wait_until(lambda: 'evenkeel_connections{protocol="http"} 1' in server.get("/metrics").text)


def test_metrics_health_and_description(server):
    rows(server, """CREATE TABLE "a""b" (n INT); CREATE MATERIALIZED VIEW v AS SELECT 1 / n FROM "a""b";
                    INSERT INTO "a""b" VALUES (0); SELECT 1""")
    metrics = server.get("/metrics").text.splitlines()
    assert {'evenkeel_rows{name="a\\"b"} 1', 'evenkeel_failing{name="v"} 1', "evenkeel_version 3",
            'evenkeel_statement_seconds_count{protocol="http"} 1'} <= set(metrics)
    assert server.get("/health").json() == {"status": "ok"}
    for path, methods in server.get("/openapi.json").json()["paths"].items():
        for method in methods:
            assert server.web.request(method, server.url + path.replace("{table}", "nope"), timeout=60).status_code in (200, 400)
