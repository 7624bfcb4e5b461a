"""Python's values as parameters, and SQL's values as Python's."""

import enum
import math
import uuid
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import evenkeel

NAIVE = datetime.fromisoformat("2024-02-29T13:45:30.000123")
SAME = [
    ("BOOLEAN", [True, False]),
    ("BIGINT", [0, -1, 2**63 - 1, -(2**63)]),
    ("BIGINT UNSIGNED", [2**64 - 1]),
    ("DOUBLE", [0.1, -1e300, 5e-324, 3.0, math.inf, -math.inf]),
    ("DECIMAL(38, 10)", [Decimal("-12.50"), Decimal(5), Decimal("1E+20"), Decimal("1E-10")]),
    ("DECIMAL(76, 0)", [10**70]),
    ("TEXT", ["", "it's", "'; DROP TABLE t; --", "back\\slash\\", "$1 ? $name", "日本語 🙂\n", "nul\0"]),
    ("BYTEA", [b"", bytes(range(256))]),
    ("DATE", [date(2024, 2, 29), date.min, date.max]),
    ("TIME", [time(0, 0), time(23, 59, 59, 999999)]),
    ("TIMESTAMP", [NAIVE, NAIVE.replace(year=1, day=1), NAIVE.replace(year=9999, day=1)]),
    ("TIMESTAMPTZ", [NAIVE.replace(tzinfo=ZoneInfo("Asia/Kolkata")), NAIVE.replace(year=1880, tzinfo=ZoneInfo("Asia/Tokyo"))]),
    ("INTERVAL", [timedelta(), timedelta(400, 5, 7), timedelta(microseconds=-1), timedelta(-3, 100)]),
    ("BIGINT[]", [[1, None, 3]]),
    ("TEXT[]", [["a,b", "{", None]]),
    ("DATE[]", [[date(2024, 1, 1)]]),
    ("BIGINT[][]", [[[1, 2], [3, 4]]]),
]


@pytest.mark.parametrize("dialect", ["evenkeel", "postgres"])
@pytest.mark.parametrize(("sql_type", "values"), SAME, ids=[name for name, _ in SAME])
def test_a_value_comes_back_as_it_went(sql_type, values, dialect):
    db = evenkeel.connect(dialect=dialect)
    for value in values:
        assert db.sql("SELECT ?", [value]).fetchone() == (value,)
    db.sql(f"CREATE TABLE t (n INT PRIMARY KEY, v {sql_type})")
    db.executemany("INSERT INTO t VALUES (?, ?)", enumerate([*values, None]))
    assert db.sql("SELECT v FROM t ORDER BY n").fetchall() == [(value,) for value in [*values, None]]


class Colour(str, enum.Enum):
    RED = "red"


@pytest.mark.parametrize(("given", "got"), [
    (bytearray(b"ab"), b"ab"),
    (memoryview(b"ab"), b"ab"),
    ((1, 2), [1, 2]),
    (Colour.RED, "red"),
    (Path("a/b"), "a/b"),
    (uuid.UUID(int=1), "00000000-0000-0000-0000-000000000001"),
    ({"a": [1, None], "b": date(2024, 1, 1)}, '{"a": [1, null], "b": "2024-01-01"}'),
    (np.int32(7), 7),
    (np.float64(0.5), 0.5),
    (np.bool_(True), True),
    (np.str_("x"), "x"),
    (np.array([1, 2]), [1, 2]),
    (np.datetime64("2024-02-29T13:45:30.000123", "ns"), NAIVE),
    (np.datetime64("2024-02-29"), date(2024, 2, 29)),
    (np.timedelta64(5000, "ns"), timedelta(microseconds=5)),
    (np.datetime64("NaT", "ns"), None),
    (pd.Timestamp(NAIVE), NAIVE),
    (pd.Timedelta(hours=25), timedelta(hours=25)),
    (pd.Series([1, 2]), [1, 2]),
    (pd.NaT, None),
    (pd.NA, None),
    (pa.scalar(3), 3),
], ids=repr)
def test_other_values_become_the_nearest_type(db, given, got):
    (value,) = db.sql("SELECT ?", [given]).fetchone()
    assert (value, type(value)) == (got, type(got))


def test_a_parameter_keeps_its_arithmetic(db):
    row = db.sql("SELECT $1 / 2, $2 / 2, $3 / 2, 1 -$4, $5", [5, 5.0, Decimal(5), -1, math.nan]).fetchone()
    assert row[:4] == (2, 2.5, Decimal("2.5"), 2) and math.isnan(row[4])


def test_a_list_for_any(sales):
    for wanted in ([], [1, 3], {2}, range(2)):
        found = sales.sql("SELECT id FROM sales WHERE id = ANY(?) ORDER BY id", [wanted]).fetchall()
        assert found == [(id,) for id in (1, 2, 3) if id in wanted]


def test_the_three_styles(db):
    assert db.sql("SELECT $2, $1, $2", ("a", "b")).fetchone() == ("b", "a", "b")
    assert db.sql("SELECT ?, '?', $$?$$ /* ? */, ?::INT AS \"?\" -- ?\nLIMIT?", [1, "2", 1]).fetchone() == (1, "?", "?", 2)
    assert db.sql("SELECT $a, '$a', $t$ $a $t$, $b_2, $a", {"a": 1, "b_2": 2, "c": 3}).fetchone() == (1, "$a", " $a ", 2, 1)
    assert db.sql("SELECT '{\"a\": 1}'::JSONB ? 'a'").fetchone() == (True,)
    assert db.sql("SELECT $1::JSONB ? $2", [{"a": 1}, "b"]).fetchone() == (False,)


def endless():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(("sql", "parameters", "message"), [
    ("SELECT ?, ?", [1], "2 parameters, and 1 were given"),
    ("SELECT $1", None, "1 parameters, and 0 were given"),
    ("SELECT 1", [1], "0 parameters, and 1 were given"),
    ("SELECT $a", {"b": 1}, r"no value is given for \$a"),
    ("SELECT ?", "a", "as a list or a dict"),
    ("SELECT ?", 5, "as a list or a dict"),
    ("SELECT ?", [object()], "type object cannot be a parameter"),
    ("SELECT ?", [{"a": object()}], "type object cannot be written as JSON"),
    ("SELECT ?", [Decimal("NaN")], "must be finite"),
    ("SELECT ?", [Decimal("1E+999999")], "at most 76 digits"),
    ("SELECT ?", [time(1, tzinfo=timezone.utc)], "cannot have a time zone"),
    ("SELECT ?", [endless()], "dimensions"),
])
def test_a_wrong_parameter(db, sql, parameters, message):
    with pytest.raises(evenkeel.DatabaseError, match=message):
        db.sql(sql, parameters)


def test_text_that_is_not_unicode(db):
    with pytest.raises(UnicodeEncodeError):
        db.sql("SELECT ?", ["\ud800"])


@pytest.mark.parametrize(("sql", "value"), [
    ("NULL", None),
    ("0.5::REAL", 0.5),
    ("1.50", Decimal("1.50")),
    ("INTERVAL '1 month 2 days'", timedelta(32)),
    ("'infinity'::DATE", date.max),
    ("'-infinity'::TIMESTAMP", NAIVE.min),
    ("'infinity'::TIMESTAMPTZ", NAIVE.max.replace(tzinfo=timezone.utc)),
    ("named_struct('a', 1, 'b', ARRAY['x'])", {"a": 1, "b": ["x"]}),
    ("ARRAY[named_struct('a', 1.5), NULL]", [{"a": Decimal("1.5")}, None]),
    ("'{\"a\": 1}'::JSON", '{"a": 1}'),
])
def test_a_value_of_a_result(db, sql, value):
    assert repr(db.sql(f"SELECT {sql}").fetchone()) == repr((value,))


def test_an_instant_has_the_offset_of_the_connections_zone():
    db = evenkeel.connect(time_zone="Europe/Berlin")
    row = db.sql("SELECT TIMESTAMPTZ '2024-01-01 00:00Z', TIMESTAMPTZ '2024-07-01 00:00Z'").fetchone()
    assert [value.isoformat() for value in row] == ["2024-01-01T01:00:00+01:00", "2024-07-01T02:00:00+02:00"]


def test_a_date_that_python_cannot_hold(db):
    cursor = db.execute("SELECT DATE '9999-12-31' + 1")
    for _ in range(2):
        with pytest.raises(evenkeel.DataError, match="beyond what Python can hold"):
            cursor.fetchone()
