"""A marked value is planted by every route and erased. Then no file has it, however each is decoded."""

import io
import json
import os
import random
import re
import sqlite3
import subprocess
import time

import deltalake
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

MARK = "qZ7xw1KpV93mTb5Rc0Ly"
ERASE = f"ERASE FROM people WHERE mail LIKE '%{MARK}%'"


def plant(server):
    log = [{"lsn": 5, "op": "c", "id": 7, "mail": f"loaded {MARK}", "spare": f"dropped {MARK}"},
           {"lsn": 6, "op": "c", "id": 8, "mail": "before"}, {"lsn": 7, "op": "u", "id": 8, "mail": "after"}]
    late = [{"lsn": 2, "op": "u", "id": 7, "mail": f"late {MARK}"}]
    for name, changes in (("log", log), ("late", late)):
        (server.folder / f"{name}.jsonl").write_text("".join(json.dumps(change) + "\n" for change in changes))
    (server.folder / "bad.csv").write_text(f"id,mail,n\n7,set aside {MARK},x\nx,loaded {MARK},1\n9,kept,x\n")
    server.cli(f"""
        CREATE TABLE people (id BIGINT PRIMARY KEY, mail TEXT, spare TEXT, n INT) WITH (retention = 'forever', publish = 'delta');
        INSERT INTO people (id, mail) SELECT value + 100, md5(value::TEXT) FROM range(12000);
        CREATE INDEX ON people (mail);
        CREATE MATERIALIZED VIEW top WITH (publish = 'delta') AS SELECT id % 2 AS g, max(mail) AS mail FROM people GROUP BY 1;
        CREATE MATERIALIZED VIEW twins WITH (refresh = 'manual') AS SELECT a.id, b.mail FROM people a JOIN people b USING (mail);
        CREATE MATERIALIZED VIEW gone AS SELECT mail FROM people WHERE id < 10;
        CREATE MATERIALIZED VIEW moved AS SELECT mail FROM people WHERE id < 10;
        CREATE PIPELINE kinds INTO counted AS SELECT count(DISTINCT mail) AS n FROM people;
        CREATE PIPELINE ever INTO counted_ever AS SELECT count(DISTINCT mail) AS n FROM people@incr(type => 'detail');
        COPY people FROM 'log.jsonl'; COPY people FROM 'late.jsonl'; COPY people FROM 'bad.csv' WITH (on_error = 'quarantine');
        REFRESH MATERIALIZED VIEW twins; OPTIMIZE; CREATE TAG first; CREATE TABLE twin CLONE people;
        CREATE TABLE lost CLONE twin; CREATE TAG second; DROP TABLE lost; DROP MATERIALIZED VIEW gone;
        CREATE OR REPLACE MATERIALIZED VIEW moved AS SELECT 'none' AS mail;
        ALTER TABLE people DROP COLUMN spare; UPDATE people SET mail = 'zz edited {MARK}' WHERE id = 7;
        UPDATE people SET id = 17 WHERE id = 7; CREATE TABLE heir CLONE people; DELETE FROM heir WHERE id = 17""")


def decoded(content):
    """The bytes themselves, and the values in them if they are Parquet or Arrow."""
    yield content
    if content.startswith(b"PAR1") and content.endswith(b"PAR1"):
        yield str(pq.read_table(io.BytesIO(content)).to_pydict()).encode()
    for start in (found.start() for found in re.finditer(b"\xff\xff\xff\xff", content[:64])):
        try:
            yield str(pa.ipc.open_stream(content[start:]).read_all().to_pydict()).encode()
        except (pa.ArrowInvalid, OSError):
            continue


def has_mark(content):
    return any(MARK.encode() in piece for piece in decoded(content))


def holders(folder):
    found = [str(file.relative_to(folder)) for file in folder.rglob("*") if file.is_file() and has_mark(file.read_bytes())]
    for cached in folder.glob("cache/*"):
        blocks = sorted(cached.glob("[0-9]*"), key=lambda block: int(block.name))
        if has_mark(b"".join(block.read_bytes() for block in blocks)):
            found.append(f"cache/{cached.name}")
    if (folder / "catalog.sqlite").exists():
        catalog = sqlite3.connect(f"file:{folder}/catalog.sqlite?mode=ro", uri=True)
        found += [f"blob {number}" for number, data in catalog.execute("SELECT id, data FROM blobs") if has_mark(data)]
        catalog.close()
    return found


def check_the_rest(server):
    assert server.rows("SELECT mail FROM people@history() WHERE id < 100 ORDER BY mail") == ["after", "before"]
    assert server.rows("SELECT count(*) FROM people FOR VERSION AS OF 'first'") == ["12001"]
    assert server.rows("SELECT count(*) FROM lost FOR VERSION AS OF 'second'") == ["12001"]
    assert server.rows("SELECT record FROM system.quarantine") == ["9,kept,x"]
    server.succeeds("verify")


def test_no_file_keeps_the_value(stopped):
    plant(stopped)
    stopped.succeeds("backup", "copy")
    assert {name.split("/")[0].split()[0] for name in holders(stopped.folder / "db")} >= {"data", "delta", "blob", "catalog.sqlite"}
    with stopped.start().connect() as client:
        report = client.execute("ERASE FROM people WHERE mail LIKE %s", [f"%{MARK}%"]).fetchall()
        assert ("erased", "table people", "keys: 2, of which current: 1") in report
        assert holders(stopped.folder / "db") == [] and MARK not in stopped.log()
    check_the_rest(stopped)
    assert deltalake.DeltaTable(stopped.folder / "db/delta/people").version() == 0
    stopped.succeeds("backup", "copy")
    assert holders(stopped.folder / "copy") == []


def erase_between_kills(stopped, seed):
    rng, statement, patience = random.Random(seed), ERASE, 0.05
    while stopped.rows("SELECT finished_at IS NOT NULL FROM system.erasures") != ["true"]:
        statement = "VACUUM" if stopped.rows("FROM system.erasures") else statement
        with subprocess.Popen([os.environ["EVENKEEL"], "sql", "db", "-c", statement], cwd=stopped.folder,
                              env={**os.environ, **stopped.environment}, stdout=subprocess.DEVNULL,
                              stderr=subprocess.DEVNULL) as process:
            time.sleep(patience := patience * rng.uniform(1.1, 1.6))
            process.kill()
        assert patience < 120


@pytest.mark.parametrize("seed", range(2))
def test_a_kill_only_delays_it(stopped, seed):
    plant(stopped)
    erase_between_kills(stopped, seed)
    assert holders(stopped.folder / "db") == []
    check_the_rest(stopped)


def test_in_object_storage_and_a_shared_catalog(machine, s3, lake, pg):
    def stored():
        blobs = [bytes(data) for (data,) in pg("SELECT data FROM evenkeel.blobs")]
        return any(map(has_mark, [*blobs, *map(s3.get, s3.list(f"{lake}/db"))])) or MARK in str(pg("SELECT * FROM evenkeel.log"))

    plant(first := machine())
    (second := machine()).cli("SELECT max(mail) FROM people@history()")
    assert stored() and holders(first.folder / "db") and holders(second.folder / "db")
    erase_between_kills(first, 0)
    assert not stored() and holders(first.folder / "db") == []
    second.cli("VACUUM")
    assert holders(second.folder / "db") == []
    # A file that is cached only in part cannot be decoded.
    names = {str(path).rsplit("/", 1)[-1] for path in s3.list(f"{lake}/db")}
    assert {cached.name for one in (first, second) for cached in one.folder.glob("db/cache/*")} <= names
    check_the_rest(second)


def test_a_sources_last_error_goes_too(stopped):
    (stopped.folder / "in").mkdir()
    (stopped.folder / "in/bad.csv").write_text(f"id,mail,n\n7,x,{MARK}\n")
    stopped.cli(f"""CREATE TABLE people (id INT PRIMARY KEY, mail TEXT, n INT); INSERT INTO people VALUES (7, '{MARK}', 1);
                    CREATE SOURCE s INTO people WITH (connector = 'files', path = 'in', on_error = 'fail')""")
    stopped.fails("sync")
    assert MARK in stopped.rows("SELECT last_error FROM system.sources")[0]
    stopped.cli(ERASE)
    assert holders(stopped.folder / "db") == []
