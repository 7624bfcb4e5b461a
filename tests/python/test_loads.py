"""`load` and `register`."""

import csv
import gzip
import io
import json
import random
import sqlite3
import uuid
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import evenkeel

CAPTURE = Path(__file__).parents[2] / "testdata/debezium/pg-orders"
COLUMNS = {"id": [1, 2, 3], "name": ["a", None, "é"]}
ROWS = list(zip(*COLUMNS.values()))
CSV = "id,name\n1,a\n2,\n3,é\n"


def rows(db):
    return db.sql("SELECT * FROM t ORDER BY 1").fetchall()


INPUTS = {
    "table": lambda: pa.table(COLUMNS),
    "batch": lambda: pa.record_batch(COLUMNS),
    "reader": lambda: pa.table(COLUMNS).to_reader(max_chunksize=1),
    "slices": lambda: [pa.table(COLUMNS).slice(0, 1), pa.table(COLUMNS).slice(1)],
    "pandas": lambda: pd.DataFrame(COLUMNS),
    "pandas, shuffled": lambda: pd.DataFrame(COLUMNS).iloc[[2, 0, 1]],
    "pandas, indexed": lambda: pd.DataFrame(COLUMNS).set_index("name")[["id"]],
    "pandas, categories": lambda: pd.DataFrame(COLUMNS).astype({"name": "category"}),
    "pandas, chunks": lambda: pd.read_csv(io.StringIO(CSV), chunksize=1),
    "polars": lambda: pl.DataFrame(COLUMNS),
    "polars, lazy": lambda: pl.LazyFrame(COLUMNS),
    "polars, categories": lambda: pl.DataFrame(COLUMNS).cast({"name": pl.Categorical}),
    "dicts": lambda: (dict(zip(COLUMNS, row)) for row in ROWS),
    "bytes": lambda: CSV.encode("utf-8-sig"),
    "gzip": lambda: io.BytesIO(gzip.compress(CSV.encode())),
    "text": lambda: io.StringIO(CSV),
    "result": lambda: evenkeel.connect().sql("SELECT * FROM (VALUES (1, 'a'), (2, NULL), (3, 'é')) AS t (id, name)"),
}


@pytest.mark.parametrize("kind", INPUTS)
def test_every_kind_of_input(db, kind):
    report = db.load("t", INPUTS[kind](), key="id")
    assert (report.table, report.inserted, rows(db)) == ("t", 3, ROWS)
    assert repr(db.load("t", INPUTS[kind]())).startswith("t: 0 inserted, 0 updated, 0 deleted, 3 ")


def test_paths(db, tmp_path):
    for n in range(4):
        (tmp_path / f"{n}.csv").write_text(f"a,b\n{n},x\n")
    db.load("t", tmp_path / "0.csv", key=["a", "b"])
    db.load("t", [tmp_path / "1.csv", str(tmp_path / "[23].csv")], key="a, b")
    assert rows(db) == [(n, "x") for n in range(4)]
    with pytest.raises(evenkeel.DatabaseError, match="typo.csv"):
        db.load("t", tmp_path / "typo.csv")


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_the_types_of_a_frame(db, frame):
    row = {
        "yes": True,
        "half": 0.5,
        "exact": Decimal("1.25"),
        "bytes": b"\xff",
        "day": date(2024, 2, 29),
        "instant": datetime(2024, 2, 29, 12, 0, 0, 5, timezone.utc),
        "length": timedelta(1, 5),
        "list": ["a", "b"],
        "struct": {"a": 1},
    }
    db.load("t", frame({name: [value] for name, value in row.items()}))
    assert db.sql("FROM t").fetchall() == [tuple(row.values())]


@pytest.mark.parametrize(("data", "row"), [
    (pl.DataFrame({"none": [None], "list": [[]], "struct": [{"a": None}]}), (None, [], {"a": None})),
    (pl.Series("wide", [2**70], pl.Int128), (2**70,)),
    (pd.Series([1], name="n"), (1,)),
    (pd.DataFrame({"id": [uuid.UUID(int=1)], "none": [None]}), (str(uuid.UUID(int=1)), None)),
], ids=type)
def test_columns_that_arrow_cannot_hand_over_as_they_are(db, data, row):
    db.load("t", data)
    assert rows(db) == [row]


def test_the_values_of_a_dict(db):
    db.sql("CREATE TABLE t (exact DECIMAL(30, 2), bytes BYTEA, day DATE, length INTERVAL)")
    row = {"exact": Decimal("12345678901234567890.01"), "bytes": b"\xff", "day": date(2024, 2, 29), "length": timedelta(-1, 5)}
    db.load("t", [row])
    assert rows(db) == [tuple(row.values())]
    db.load("made", [{"price": Decimal("1.50")}])
    assert db.sql("SELECT price * 2 FROM made").fetchall() == [(3,)]


def test_a_change_log_in_any_order_under_a_view(db):
    db.sql("""CREATE TABLE t (id INT PRIMARY KEY, amount_cents BIGINT);
              CREATE MATERIALIZED VIEW total AS SELECT count(*), sum(amount_cents) FROM t""")
    events = [json.loads(line) for line in (CAPTURE / "changes.jsonl").read_text().splitlines()]
    events = [event for event in events if event]
    random.Random(1).shuffle(events)
    db.load("t", events[:200], on_new_column="ignore")
    assert db.load("t", events[100:], on_new_column="ignore").repeated > 0
    source = [int(row["amount_cents"]) for row in csv.DictReader((CAPTURE / "expected.csv").read_text().splitlines())]
    assert db.sql("FROM total").fetchall() == [(len(source), sum(source))]


def test_the_options_of_copy(db):
    db.load("t", pa.table(COLUMNS), key="id")
    assert db.load("t", pa.table(COLUMNS).slice(0, 2), mode="snapshot", missing="delete", dry_run=True).deleted == 1
    assert db.load("t", b"id;name\nx;y\n", delimiter=";", on_error="quarantine", format=None).quarantined == 1
    assert db.load("t", []).inserted == db.load("t", pa.table(COLUMNS).slice(0, 0)).inserted == 0
    assert rows(db) == ROWS
    with pytest.raises(evenkeel.ProgrammingError, match="did you mean on_error"):
        db.load("t", pa.table(COLUMNS), on_eror="fail")


@pytest.mark.parametrize("data", [5, None, COLUMNS, [(1, "a")], [pa.table(COLUMNS), 5]], ids=type)
def test_what_cannot_be_loaded(db, data):
    with pytest.raises(evenkeel.ProgrammingError, match="load takes a path"):
        db.load("t", data)


def test_frames_that_differ_are_refused(db):
    with pytest.raises(evenkeel.ProgrammingError, match="the same columns"):
        db.load("t", [pa.table({"n": [1]}), pa.table({"n": [1.5]})])
    with pytest.raises(pa.ArrowInvalid, match="truncated"):
        db.load("t", [pd.DataFrame({"n": [1]}), pd.DataFrame({"n": [1.5]})])


@pytest.mark.parametrize("item", [pa.table({"id": [9], "amount": [1]}), {"id": 9, "amount": 1}], ids=type)
def test_an_input_that_fails_changes_nothing(sales, item):
    def items():
        yield from [item] * 1500
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        sales.load("sales", items(), on_error="quarantine")
    assert sales.sql("SELECT count(*) FROM sales").fetchone() == (3,)


def test_an_input_runs_on_the_callers_thread(db):
    source = sqlite3.connect(":memory:")
    batches = (pa.record_batch({"n": source.execute("SELECT ?", [n]).fetchone()}) for n in range(3))
    db.load("t", pa.RecordBatchReader.from_batches(pa.schema({"n": pa.int64()}), batches))
    assert rows(db) == [(0,), (1,), (2,)]


def test_a_load_reads_a_result_of_its_own_connection(db):
    assert db.load("t", db.sql("SELECT value AS n FROM generate_series(1, 50000)")).inserted == 50000

    def frames(connection):
        for n in range(2):
            yield connection.sql("SELECT ? AS n", [n])

    with pytest.raises(evenkeel.InterfaceError, match="duplicate"):
        db.load("t", frames(db))
    assert db.load("t", frames(db.duplicate())).inserted == 2


def test_progress(db, tmp_path, capsys):
    (path := tmp_path / "t.csv").write_text(CSV)
    calls = []
    db.load("t", path, key="id", progress=lambda *call: calls.append(call))
    assert calls[-1] == (path.stat().st_size,) * 2
    db.load("t", path)
    assert capsys.readouterr() == ("", "")
    db.load("t", path, progress=True)
    shown = capsys.readouterr().err
    assert "\rt: 0 MB read" in shown and shown.endswith(" \r")


@pytest.mark.filterwarnings("error")
def test_a_registered_frame_is_seen_only_by_its_connection(sales):
    sales.register("Targets", pd.DataFrame({"shop": ["north"], "target": [1]}))
    sales.register("Targets", pl.DataFrame({"shop": ["north"], "target": [40]}))
    assert sales.sql("SELECT amount - target FROM revenue JOIN Targets USING (shop)").fetchall() == [(2,)]
    other = sales.duplicate()
    with pytest.raises(evenkeel.ProgrammingError, match="does not exist"):
        other.sql("FROM targets")
    sales.unregister("Targets")
    with pytest.raises(evenkeel.ProgrammingError, match="does not exist"):
        sales.sql("FROM targets")
