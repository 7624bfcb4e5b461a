"""Files and folders as their real writers make them."""

import datetime as dt
import decimal
import io
import json
import shutil
import uuid

import duckdb
import fastavro
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import wait_until
from deltalake import DeltaTable, write_deltalake

ID = "0b0a35a7-17ad-45b3-af2a-ae46edb40001"


def write(db, files):
    for name, text in files.items():
        (db.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (db.folder / name).write_text(text)


def columns(db, table="t"):
    return [",".join(line.split(",")[:2]) for line in db.rows(f"DESCRIBE {table}")]


def test_parquet_types_that_arrow_does_not_show(stopped):
    duckdb.sql(f"""COPY (SELECT '{ID}'::UUID AS id, ['{ID}'::UUID] AS ids, INTERVAL '1 year 2 days 3 seconds' AS span,
                   [INTERVAL '1 month'] AS spans, '-infinity'::DATE AS day, '-infinity'::TIMESTAMP AS since,
                   'infinity'::TIMESTAMPTZ AS until) TO '{stopped.folder}/a.parquet'""")
    stopped.succeeds("load", "t", "a.parquet", "--key", "id")
    assert stopped.rows("SELECT id, ids[1], day, since, until FROM t") == [f"{ID},{ID},-infinity,-infinity,infinity"]
    assert stopped.rows("SELECT TIMESTAMP '2020-01-01' + span + spans[1] FROM t") == ["2021-02-03T00:00:03"]
    stopped.cli("CREATE TABLE raw (id BYTEA) WITH (on_new_column = 'ignore'); COPY raw FROM 'a.parquet'")
    assert stopped.rows("SELECT encode(id, 'hex') FROM raw") == [ID.replace("-", "")]


@pytest.mark.parametrize(("footer", "hour"), [({"org.apache.spark.version": "3.5"}, 10), ({}, 15)])
def test_int96_is_an_instant_if_spark_wrote_it(stopped, footer, hour):
    table = pa.table({"at": [dt.datetime(2026, 1, 1, 10)], "far": [[dt.datetime(9999, 12, 31)]]})
    with pq.ParquetWriter(stopped.folder / "a.parquet", table.schema, use_deprecated_int96_timestamps=True, store_schema=False) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata(footer)
    stopped.cli("CREATE TABLE t (at TIMESTAMPTZ); SET TIME ZONE 'America/New_York'; COPY t FROM 'a.parquet'")
    assert stopped.rows("SELECT at, far[1]::DATE FROM t") == [f"2026-01-01T{hour}:00:00Z,9999-12-31"]


def test_snowflakes_parquet_has_no_names(stopped):
    pq.write_table(pa.table({"_COL_0": [decimal.Decimal(1)], "_COL_1": ["a"]}), stopped.folder / "a.parquet")
    stopped.cli("CREATE TABLE t (id INT PRIMARY KEY, v TEXT)")
    assert "in the table's order" in stopped.succeeds("load", "t", "a.parquet")
    assert stopped.rows("FROM t") == ["1,a"]


def test_hive_partitions(stopped):
    rows = pa.table({"n": [1, 1, 2], "day": ["2026-01-01", "2026-01-02", None], "city": ["a/b", "a/b", "São Paulo"]})
    pq.write_to_dataset(rows, stopped.folder / "out", partition_cols=["day", "city"])
    stopped.succeeds("load", "t", "out")
    assert columns(stopped) == ["n,BIGINT", "day,DATE", "city,TEXT"]
    assert "skipped" in stopped.succeeds("load", "t", "out")
    assert stopped.rows("FROM t ORDER BY day") == ["1,2026-01-01,a/b", "1,2026-01-02,a/b", "2,,São Paulo"]
    stopped.cli("CREATE TABLE some (n INT, city TEXT); COPY some FROM 'out/day=2026-01-01'")
    assert stopped.rows("FROM some") == ["1,a/b"]
    assert stopped.rows("SELECT * FROM read_files('out', hive_partitioning => false)") == ["1", "1", "2"]

    write(stopped, {"csv/shop=1/a.csv": "id,v\n1,2\n2,x\n", "csv/shop=2/a.csv": "id,v\n1,3\n"})
    stopped.cli("""CREATE TABLE keyed (shop INT, id INT, v INT, PRIMARY KEY (shop, id));
                   COPY keyed FROM 'csv' WITH (on_error = 'quarantine');
                   ALTER TABLE keyed ALTER COLUMN v TYPE TEXT; RETRY QUARANTINE keyed""")
    assert stopped.rows("FROM keyed ORDER BY shop, id") == ["1,1,2", "1,2,x", "2,1,3"]


def test_a_dms_folder_applies_its_full_load_first_and_once(stopped):
    write(stopped, {"in/LOAD00000009.csv": "1,old\n", "in/LOAD0000000A.csv": "2,old\n3,old\n",
                    "in/2026/01/01/20260101-100000123.csv": "U,1,new\nD,2,old\n"})
    stopped.cli("""CREATE TABLE t (id INT PRIMARY KEY, v TEXT); CREATE TABLE u (id INT PRIMARY KEY, v TEXT);
                   CREATE SOURCE s INTO u WITH (connector = 'files', path = 'in', settle = '0')""")
    stopped.succeeds("load", "t", "in/2026", "in/LOAD00000009.csv", "in/LOAD0000000A.csv")
    stopped.succeeds("load", "t", "in")
    stopped.sync()
    assert stopped.rows("FROM t ORDER BY id") == stopped.rows("FROM u ORDER BY id") == ["1,new", "3,old"]


def test_ties_and_snapshots_that_positions_cannot_order_are_told(stopped):
    def event(op, lsn, value):
        return json.dumps({"op": op, "after": {"id": 1, "v": value}, "source": {"connector": "postgresql", "lsn": lsn}})

    write(stopped, {"a.csv": "Op,ts,id\nD,2026-01-01 10:00,1\n", "b.csv": "Op,ts,id\nI,2026-01-01 10:00,1\n",
                    "stream.json": event("u", 5, "old"), "snapshot.json": event("r", 9, "new"),
                    "canal.json": '{"isDdl":false,"type":"UPDATE","es":1700000000000,"data":[{"id":"1"}]}'})
    by_time = ["--key", "id", "-o", "position_column=ts"]
    assert "the order of the input decided" in stopped.succeeds("load", "t", "a.csv", "b.csv", *by_time)
    assert stopped.rows("FROM t") == ["1"]
    stopped.succeeds("load", "apart", "a.csv", *by_time)
    assert "their order is unknown" in stopped.succeeds("load", "apart", "b.csv", *by_time)
    assert "notice" not in stopped.succeeds("load", "u", "stream.json", "--key", "id")
    assert "new_epoch" in stopped.succeeds("load", "u", "snapshot.json")
    assert "position_column" in stopped.succeeds("load", "w", "canal.json", "--key", "id")


def delta_table(path, has_feed):
    rows = pa.table({"id": [1, 2, 3], "v": ["a", "b", "c"], "shop": ["x y", "x y", "z"]})
    write_deltalake(path, rows, partition_by=["shop"], configuration={"delta.enableChangeDataFeed": str(has_feed).lower()})


def change(path):
    DeltaTable(path).delete("id = 2")
    DeltaTable(path).update({"v": "'new'"}, predicate="id = 1")
    DeltaTable(path).update({"id": "4"}, predicate="id = 3")


BEFORE = ["1,a,x y", "2,b,x y", "3,c,z"]
AFTER = ["1,new,x y", "4,c,z"]


def test_a_delta_table_and_its_change_feed(stopped):
    path = stopped.folder / "lake/my orders"
    delta_table(path, True)
    change(path)
    DeltaTable(path).create_checkpoint()
    stopped.succeeds("load", "present", str(path))
    assert "skipped" in stopped.succeeds("load", "present", str(path))
    assert stopped.rows("FROM present ORDER BY id") == AFTER
    stopped.succeeds("load", "t", str(path), "--key", "id", "-o", "delta_version=0")
    assert stopped.rows("FROM t ORDER BY id") == BEFORE
    assert "1 inserted, 1 updated, 2 deleted" in stopped.succeeds("load", "t", str(path), "-o", "delta_changes_from=1")
    assert stopped.rows("FROM t ORDER BY id") == AFTER
    assert "its own path" in stopped.fails("load", "u", "lake")
    assert "is a Delta table" in stopped.succeeds("load", "u", f"{path}/shop=*/*.parquet")
    assert "cannot be read" in stopped.fails("load", "w", str(path), "-o", "delta_version=99")
    (path / "_delta_log" / f"{4:020}.json").write_text('{"add": ')
    assert "cannot be read" in stopped.fails("load", "w", str(path))


def test_a_delta_table_in_s3(stopped, relay, s3, lake):
    path = stopped.folder / "orders"
    delta_table(path, True)
    change(path)
    stopped.environment = relay.environment()
    for file in filter(lambda file: file.is_file(), path.rglob("*")):
        s3.put(f"{lake}/orders/{file.relative_to(path)}", file.read_bytes())
    assert stopped.rows(f"FROM '{lake}/orders' ORDER BY id") == AFTER
    stopped.succeeds("load", "t", f"{lake}/orders/", "--key", "id", "-o", "delta_changes_from=0")
    assert stopped.rows("FROM t ORDER BY id") == AFTER
    assert "its own path" in stopped.fails("load", "u", lake)


@pytest.mark.parametrize(("has_feed", "options"), [(True, ", key = 'id'"), (False, ", key = 'id'"), (True, ", mode = 'snapshot', missing = 'delete', max_deleted = 1")])
def test_a_source_follows_a_delta_table(stopped, has_feed, options):
    path = stopped.folder / "orders"
    delta_table(path, has_feed)
    stopped.cli(f"CREATE SOURCE s INTO t WITH (connector = 'files', path = 'orders'{options})")
    stopped.sync()
    assert stopped.rows("FROM t ORDER BY id") == BEFORE
    change(path)
    assert "compared" not in stopped.sync()
    assert stopped.rows("FROM t ORDER BY id") == AFTER
    write_deltalake(path, pa.table({"id": [5], "v": ["e"], "shop": ["z"], "n": [7]}), mode="append", schema_mode="merge")
    DeltaTable(path).update({"v": "'newer'"}, predicate="id = 1")
    stopped.sync()
    assert stopped.rows("FROM t ORDER BY id") == ["1,newer,x y,", "4,c,z,", "5,e,z,7"]

    shutil.rmtree(path)
    delta_table(path, has_feed)
    DeltaTable(path).update({"id": "id + 2"}, predicate="id > 1")
    stopped.sync()
    DeltaTable(path).update({"v": "'again'"}, predicate="id = 1")
    stopped.start()
    wait_until(lambda: stopped.rows("SELECT id, v FROM t ORDER BY id") == ["1,again", "4,b", "5,c"])


def avro(fields, records, **options):
    file = io.BytesIO()
    schema = {"type": "record", "name": "r", "fields": [{"name": name, "type": kind} for name, kind in fields.items()]}
    fastavro.writer(file, schema, records, **options)
    return file.getvalue()


@pytest.mark.parametrize("codec", ["null", "deflate"])
def test_avro_keeps_its_types(stopped, codec):
    fields = {
        "id": "int", "zip": ["null", "string"], "raw": "bytes", "day": {"type": "int", "logicalType": "date"},
        "price": {"type": "bytes", "logicalType": "decimal", "precision": 38, "scale": 2},
        "at": {"type": "long", "logicalType": "timestamp-micros"}, "local": {"type": "string", "logicalType": "datetime"},
        "uid": {"type": "string", "logicalType": "uuid"}, "tags": {"type": "array", "items": "long"}, "none": ["null", "double"],
    }
    row = {"zip": "2026-01-01", "raw": b"\xff", "day": dt.date(2026, 1, 2), "price": decimal.Decimal("-0.05"), "none": None,
           "at": dt.datetime(2026, 1, 1, tzinfo=dt.UTC), "local": "2026-01-01T10:00:00", "uid": uuid.UUID(ID), "tags": [1]}
    content = avro(fields, [{"id": n, **row} for n in range(3000)], codec=codec)
    (stopped.folder / "a.avro").write_bytes(content)
    assert "3000 inserted" in stopped.succeeds("load", "t", "a.avro", "--key", "id")
    assert [column.split(",")[1] for column in columns(stopped)] == [
        "INTEGER", "TEXT", "BYTEA", "DATE", "DECIMAL(38", "TIMESTAMPTZ", "TIMESTAMP", "TEXT", "BIGINT[]", "DOUBLE"]
    assert stopped.rows("SELECT * FROM t WHERE id = 7") == [f"7,2026-01-01,ff,2026-01-02,-0.05,2026-01-01T00:00:00Z,2026-01-01T10:00:00,{ID},[1],"]
    for length in [10, len(content) // 2, len(content) - 1]:
        (stopped.folder / "a.avro").write_bytes(content[:length])
        assert "cut off" in stopped.fails("load", "t", "a.avro", "-o", "on_error=quarantine")


def test_an_envelope_in_avro(stopped):
    def record(name, **fields):
        return {"type": "record", "name": name, "fields": [{"name": field, "type": kind} for field, kind in fields.items()]}

    image = record("Value", id="int", at={"type": "long", "connect.name": "io.debezium.time.MicroTimestamp"})
    fields = {"before": ["null", image], "after": ["null", "Value"], "source": record("Source", connector="string", lsn="long"), "op": "string"}
    events = [{"op": op, "before": None, "after": {"id": 1, "at": lsn}, "source": {"connector": "postgresql", "lsn": lsn}}
              for op, lsn in [("u", 2_000_000), ("c", 1)]]
    (stopped.folder / "a.avro").write_bytes(avro(fields, events))
    stopped.succeeds("load", "t", "a.avro", "--key", "id")
    assert stopped.rows("FROM t") == ["1,1970-01-01T00:00:02"]


def test_a_workbook(stopped):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sales = book.create_sheet("Sales")
    for row in [["Sales report"], [], ["id", "zip", "price", "day", "at", "opens", "paid", "note", "share"],
                [1, "00123", 1.234, dt.date(2026, 4, 3), dt.datetime(2026, 4, 3, 10, 30), dt.time(9, 15), True, 'a, "b"', "1,5"],
                [2, "45678", "#N/A", dt.date(2026, 4, 4), dt.datetime(2026, 4, 4), None, False, "=1+1", "2,25"],
                ["Total", None, 1.234]]:
        sales.append([None, *row])
    book.create_sheet("Other").append(["n"])
    book["Other"].append([7])
    book.save(stopped.folder / "a.xlsx")
    told = stopped.succeeds("load", "t", "a.xlsx")
    assert all(part in told for part in ["3 skipped", "not 'Sheet', 'Other'", "line 6: skipped a total", "line 5: a formula"]), told
    assert stopped.rows("SELECT * EXCLUDE (share) FROM t ORDER BY id") == [
        '1,00123,1.234,2026-04-03,2026-04-03T10:30:00,09:15:00,true,a, "b"', "2,45678,,2026-04-04,2026-04-04T00:00:00,,false,"]
    assert stopped.rows("FROM read_files('a.xlsx', sheet => 'other')") == stopped.rows("FROM read_files('a.xlsx', sheet => 3)") == ["7"]
    assert "only 'Sheet', 'Sales', 'Other'" in stopped.fails("load", "u", "a.xlsx", "-o", "sheet=x")
    sales["XFD1048576"] = 1
    book.save(stopped.folder / "far.xlsx")
    assert "limit of 4096 columns" in stopped.fails("load", "u", "far.xlsx")
    (stopped.folder / "cut.xlsx").write_bytes((stopped.folder / "a.xlsx").read_bytes()[:-50])
    assert "cut off" in stopped.fails("load", "u", "cut.xlsx")
