"""Results as Arrow, pandas and polars, whole or in pieces, and how they are shown."""

from datetime import timedelta
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import evenkeel

MANY = "SELECT value AS n FROM generate_series(1, 50000)"
ENDLESS = "SELECT value AS n FROM generate_series(1, 1000000000000)"
FAILS_LATE = "SELECT 1 / (value - 40000) AS n FROM generate_series(1, 50000)"
EVERY_TYPE = """
    SELECT * FROM (VALUES
        (true, 9007199254740993, 0.5::DOUBLE, 1.25, 'é', 'ab'::BYTEA, DATE '2024-02-29', TIME '12:00',
         TIMESTAMP '2024-02-29 12:00', TIMESTAMPTZ '2024-02-29 12:00Z', INTERVAL '1 day 1 hour', ARRAY[1, 2],
         ARRAY[INTERVAL '1 hour'], 1.5::DECIMAL(60, 2)),
        (NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)
    ) AS t (yes, big, half, exact, text, bytes, day, noon, naive, instant, length, list, lengths, wide)"""


def test_a_whole_result_can_be_read_again_and_in_any_form(db):
    result = db.sql(MANY)
    numbers = list(range(1, 50001))
    for _ in range(2):
        assert result.arrow()["n"].to_pylist() == list(result.df().n) == list(result.pl()["n"]) == numbers
        assert [n for n, in result.fetchall()] == [n for n, in result] == pa.table(result)["n"].to_pylist() == numbers
    assert (result.columns, result.rowcount) == (["n"], 50000)


def test_arrow_is_handed_over_without_a_copy(db):
    result = db.sql(MANY)
    first, second = (result.arrow()["n"].chunk(1).buffers()[1].address for _ in range(2))
    assert first == second


def test_text_for_the_functions_of_pyarrow(sales):
    table = sales.execute("SELECT * FROM revenue").arrow(string_views=False)
    assert table.sort_by("shop").to_pydict() == {"shop": ["north", "south"], "amount": [42, 5]}


def test_an_endless_result_comes_in_pieces(db):
    assert next(db.sql(ENDLESS).batches())["n"][0].as_py() == 1
    assert db.sql(ENDLESS).fetchmany(20000)[-1] == (20000,)
    reader = pa.RecordBatchReader.from_stream(db.execute(ENDLESS))
    assert sum(reader.read_next_batch().num_rows for _ in range(10)) > 10000


def test_pieces_are_not_given_twice(db):
    result = db.sql(MANY)
    assert sum(batch.num_rows for batch in result.batches()) == 50000
    for read in (result.arrow, result.fetchall, lambda: list(result)):
        with pytest.raises(evenkeel.ProgrammingError, match="run its query again"):
            read()


def test_a_late_failure_is_never_taken_for_the_end(db):
    result = db.sql(FAILS_LATE)
    for read in (result.arrow, result.df, result.fetchall, lambda: list(result.batches())):
        with pytest.raises(evenkeel.DataError, match="zero"):
            read()
    with pytest.raises((pa.ArrowException, OSError), match="zero"):
        pa.table(db.sql(FAILS_LATE))


def test_a_result_stays_at_its_version(db):
    db.sql(f"CREATE TABLE t AS {MANY}")
    result = db.sql("SELECT n FROM t")
    db.sql("DROP TABLE t; VACUUM")
    assert result.arrow().num_rows == 50000


def test_pandas(db):
    frame = db.sql(EVERY_TYPE).df()
    first = frame.iloc[0]
    assert (first.yes, first.big, first.exact, first.length) == (True, 9007199254740993, Decimal("1.25"), timedelta(1, 3600))
    assert (first.day, first.instant) == (pd.Timestamp("2024-02-29"), pd.Timestamp("2024-02-29 12:00Z"))
    assert frame.iloc[1].isna().all()
    plain = db.sql("SELECT 1 AS a, true AS b").df()
    plain.loc[0, "a"] = 2
    assert [str(it) for it in plain.dtypes] == ["int64", "bool"]
    assert db.sql("SELECT '-infinity'::TIMESTAMP AS t").df().t[0].year == 1


@pytest.mark.parametrize("zone", ["UTC", "Asia/Tokyo", "+05:30"])
def test_polars(zone):
    result = evenkeel.connect(time_zone=zone).sql(EVERY_TYPE)
    assert result.pl().rows() == result.fetchall()


def test_a_decimal_that_polars_cannot_hold(db):
    with pytest.raises(evenkeel.DataError, match="column wide: polars holds"):
        db.sql("SELECT ? AS wide", [10**50]).pl()


def test_frames_of_no_rows_and_of_repeated_names(db):
    result = db.sql("SELECT 1 AS a, 2 AS a, 3 AS a_1 WHERE false")
    assert list(result.df().columns) == result.pl().columns == ["a", "a_2", "a_1"]
    assert (result.arrow().shape, result.fetchall(), result.fetchone()) == ((0, 3), [], None)
    assert pl.DataFrame(db.sql("SELECT 1 AS a")).rows() == [(1,)]


def test_arrow_does_not_import_pandas(python):
    program = "import evenkeel, sys; evenkeel.connect().sql('SELECT 1').arrow(); print('pandas' in sys.modules)"
    assert python(program) == ["False"]


def test_polars_needs_no_pyarrow(python):
    assert python("""
        import sys
        sys.modules["pyarrow"] = None
        import evenkeel, polars
        db = evenkeel.connect()
        db.load("t", polars.DataFrame({"a": ["x"]}))
        print(db.sql("FROM t").pl().rows())
        try:
            db.sql("FROM t").arrow()
        except ModuleNotFoundError as error:
            print(error)
    """) == ["[('x',)]", "this needs pyarrow: pip install pyarrow"]


@pytest.mark.filterwarnings("ignore:pandas only supports")
def test_pandas_reads_through_the_standard(sales):
    frame = pd.read_sql("SELECT * FROM revenue WHERE amount > ?", sales, params=[10])
    assert frame.to_dict("records") == [{"shop": "north", "amount": 42}]


def test_as_text(sales):
    assert repr(sales.sql("SELECT * FROM (VALUES ('日本', 10), (E'a\\n\\x1b', NULL)) AS t (name, n)")).splitlines() == [
        " name |    n",
        "------+------",
        " 日本 |   10",
        " a+   | NULL",
        " \\x1b |",
        "(2 rows)",
    ]
    assert repr(sales.sql("DELETE FROM sales")) == "DELETE 3"
    assert repr(sales.sql(f"{MANY} LIMIT 5000")).endswith("(the first 20 of 5,000 rows)")
    assert 8000 <= repr(sales.sql("SELECT repeat('x', 1000000)")).count("x") < 8100


def test_showing_consumes_nothing(db):
    result = db.sql(ENDLESS)
    assert repr(result).endswith("(the first 20 rows)") and result._repr_html_().count("<tr>") == 21
    assert result.fetchone() == (1,)


def test_text_stays_text_in_a_notebook(db):
    page = db.execute('SELECT $1 AS "<b>", named_struct(\'<i>\', 1) AS s', ["<script>alert('&')</script>"])._repr_html_()
    assert "&lt;script&gt;alert(&#x27;&amp;&#x27;)" in page and "&lt;b&gt;" in page
    assert not any(tag in page for tag in ("<script", "<b>", "<i>"))
