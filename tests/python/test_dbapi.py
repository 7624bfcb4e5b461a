"""DB-API 2.0: connections, cursors, transactions, errors and warnings."""

import pickle

import pytest

import evenkeel

MANY = "SELECT value AS n FROM generate_series(1, 50000)"


def ids(db):
    return [id for id, in db.sql("SELECT id FROM sales ORDER BY id")]


def test_the_module_has_what_the_standard_names():
    assert (evenkeel.apilevel, evenkeel.threadsafety, evenkeel.paramstyle) == ("2.0", 2, "qmark")
    for name in ("Data", "Operational", "Integrity", "Internal", "Programming", "NotSupported"):
        assert issubclass(getattr(evenkeel, f"{name}Error"), evenkeel.DatabaseError)
        assert getattr(evenkeel.Connection, f"{name}Error") is getattr(evenkeel, f"{name}Error")
    moment = evenkeel.Timestamp(2024, 2, 29, 13, 45, 30)
    assert evenkeel.TimestampFromTicks(moment.timestamp()) == moment
    assert evenkeel.DateFromTicks(moment.timestamp()) == evenkeel.Date(2024, 2, 29)
    assert evenkeel.TimeFromTicks(moment.timestamp()) == evenkeel.Time(13, 45, 30)


def test_a_cursor_hands_out_each_row_once(db):
    cursor = db.cursor()
    assert (cursor.description, cursor.rowcount) == (None, -1)
    assert cursor.execute(MANY).fetchone() == (1,)
    assert cursor.fetchmany() == [(2,)]
    cursor.arraysize = 2
    assert cursor.fetchmany() + cursor.fetchmany(1) + [next(cursor)] == [(3,), (4,), (5,), (6,)]
    assert cursor.fetchall() == [(n,) for n in range(7, 50001)]
    assert (cursor.fetchone(), cursor.fetchmany(), cursor.fetchall()) == (None, [], [])


def test_there_is_nothing_to_fetch_without_a_query(sales):
    for cursor in (sales.cursor(), sales.execute("DELETE FROM sales")):
        with pytest.raises(evenkeel.ProgrammingError, match="no rows to fetch"):
            cursor.fetchone()
    cursor = sales.execute("SELECT 1")
    with pytest.raises(evenkeel.ProgrammingError):
        cursor.execute("SELECT nothing")
    assert cursor.description is None


@pytest.mark.parametrize("dialect", ["evenkeel", "postgres"])
def test_description(dialect):
    families = {
        "NUMBER": ["SMALLINT", "INT", "BIGINT", "REAL", "DOUBLE", "DECIMAL(9, 2)", "NUMERIC"],
        "STRING": ["TEXT", "VARCHAR(3)", "JSONB", "UUID"],
        "BINARY": ["BYTEA"],
        "DATETIME": ["DATE", "TIME", "TIMESTAMP", "TIMESTAMPTZ", "INTERVAL"],
        None: ["BOOLEAN", "INT[]", "DECIMAL(9, 2)[]"],
    }
    db = evenkeel.connect(dialect=dialect)
    for family, types in families.items():
        for column in db.execute("SELECT " + ", ".join(f"NULL::{it}" for it in types)).description:
            fitting = [name for name in families if name and column.type_code == getattr(evenkeel, name)]
            assert fitting == ([family] if family else []), column
    assert db.execute("SELECT 1.5::DECIMAL(9, 2) AS x").description == [("x", "DECIMAL(9, 2)", None, None, 9, 2, None)]


def test_rowcount(sales):
    assert sales.execute("UPDATE sales SET amount = 1 WHERE shop = 'north'").rowcount == 2
    assert sales.execute("SELECT * FROM sales").rowcount == 3
    assert sales.execute(MANY).rowcount == -1
    deleted = sales.execute("DELETE FROM sales WHERE id = 3 RETURNING shop")
    assert (deleted.rowcount, deleted.fetchall()) == (1, [("south",)])
    assert sales.sql("CREATE TABLE t (n INT)").summary == "CREATE TABLE"


def test_executemany_is_one_commit_or_none(sales):
    insert = "INSERT INTO sales VALUES (?, 'east', ?)"
    assert sales.executemany(insert, []).rowcount == 0
    with pytest.raises(evenkeel.DataError):
        sales.executemany(insert, [(10, 1), (11, "many")])
    assert (ids(sales), sales.in_transaction) == ([1, 2, 3], False)
    rows = ((n, "east", 2) for n in range(10, 1510))
    assert sales.executemany("INSERT INTO sales VALUES (?, ?, ?)", rows).rowcount == 1500
    east = "SELECT count(*), count(DISTINCT _version) FROM sales WHERE shop = 'east'"
    assert sales.sql(east).fetchone() == (1500, 1)


def test_without_autocommit_a_statement_begins_a_transaction(sales, tmp_path):
    other = evenkeel.connect(tmp_path / "db", autocommit=False)
    other.execute("DELETE FROM sales WHERE id = 1")
    other.load("sales", [{"id": 4, "amount": 1}])
    assert (ids(other), ids(sales)) == ([2, 3, 4], [1, 2, 3])
    other.rollback()
    other.execute("DELETE FROM sales WHERE id = 2")
    other.commit()
    other.commit()
    other.execute("DELETE FROM sales")
    other.close()
    assert ids(sales) == [1, 3]


def test_a_block_commits_or_is_undone(sales):
    with sales.transaction():
        sales.sql("DELETE FROM sales WHERE id = 1")
        with pytest.raises(evenkeel.DataError), sales.transaction():
            sales.sql("DELETE FROM sales WHERE id = 2")
            sales.sql("SELECT 1 / (id - id) FROM sales")
    with pytest.raises(KeyError), sales.transaction():
        sales.sql("DELETE FROM sales")
        raise KeyError
    assert (ids(sales), sales.in_transaction) == ([2, 3], False)


def test_a_block_that_swallows_an_error_does_not_commit(sales):
    with pytest.raises(evenkeel.ProgrammingError, match="rolled back"), sales.transaction():
        sales.sql("DELETE FROM sales")
        with pytest.raises(evenkeel.ProgrammingError):
            sales.sql("SELEC 1")
    assert ids(sales) == [1, 2, 3]


def test_a_connection_as_a_context_manager(sales, tmp_path):
    with evenkeel.connect(tmp_path / "db", autocommit=False) as other:
        other.sql("DELETE FROM sales WHERE id = 1")
    with pytest.raises(KeyError), evenkeel.connect(tmp_path / "db", autocommit=False) as other:
        other.sql("DELETE FROM sales")
        raise KeyError
    assert (other.closed, ids(sales)) == (True, [2, 3])


def test_a_conflict(sales):
    sales.begin()
    sales.sql("SELECT * FROM sales")
    sales.sql("DELETE FROM sales WHERE id = 1")
    sales.duplicate().sql("UPDATE sales SET amount = 7")
    with pytest.raises(evenkeel.Conflict) as raised:
        sales.commit()
    assert (raised.value.sqlstate, ids(sales)) == ("40001", [1, 2, 3])


def test_what_is_closed_refuses_use(db):
    closed, cursor, small, large = db.execute("SELECT 1"), db.execute("SELECT 1"), db.sql("SELECT 1"), db.sql(MANY)
    closed.close()
    with pytest.raises(evenkeel.InterfaceError, match="cursor is closed"):
        closed.fetchone()
    db.close()
    db.close()
    for use in (db.cursor, db.commit, db.rollback, db.duplicate, cursor.fetchall, lambda: db.sql("SELECT 1")):
        with pytest.raises(evenkeel.InterfaceError, match="connection is closed"):
            use()
    assert small.fetchall() == [(1,)]
    with pytest.raises(evenkeel.ProgrammingError, match="closed before"):
        large.fetchall()


@pytest.mark.parametrize(("sql", "kind", "sqlstate"), [
    ("SELECT * FROM nowhere", evenkeel.ProgrammingError, "42P01"),
    ("SELEC 1", evenkeel.ProgrammingError, "42601"),
    ("SELECT 1 / (id - id) FROM sales", evenkeel.DataError, "22012"),
    ("SELECT 1 / (value - 40000) FROM generate_series(1, 50000); SELECT 1", evenkeel.DataError, "22012"),
    ("INSERT INTO sales VALUES (9, 'x', -1)", evenkeel.IntegrityError, "23514"),
    ("SELECT * FROM sales FOR UPDATE SKIP LOCKED", evenkeel.NotSupportedError, "0A000"),
    ("SET statement_timeout = '50ms'; SELECT sum(value) FROM generate_series(1, 1000000000000)", evenkeel.Cancelled, "57014"),
    ("COPY sales FROM STDIN", evenkeel.ProgrammingError, "42000"),
])
def test_an_error_has_a_class_and_a_code(sales, sql, kind, sqlstate):
    with pytest.raises(evenkeel.Error) as raised:
        sales.sql(sql)
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (type(copy), copy.sqlstate, str(copy)) == (kind, sqlstate, str(raised.value))


def test_an_error_shows_its_place_but_no_parameter(sales):
    with pytest.raises(evenkeel.ProgrammingError) as raised:
        sales.sql("SELECT 1;\nSELECT amout FROM sales")
    assert str(raised.value).splitlines() == [
        "<script>:2: column amout does not exist; did you mean amount?",
        "  SELECT amout FROM sales",
        "         ^",
    ]
    with pytest.raises(evenkeel.ProgrammingError) as raised:
        sales.sql("SELECT ?, amout FROM sales", ["a secret"])
    assert "secret" not in str(raised.value)


def test_a_notice_is_a_warning_of_the_callers_line(db):
    with pytest.warns(evenkeel.Warning, match="no transaction to commit") as caught:
        db.execute("COMMIT")
    assert [warning.filename for warning in caught] == [__file__]


def test_options_of_connect(sales, tmp_path):
    other = evenkeel.connect(str(tmp_path / "db"), read_only=True, dialect="postgres", time_zone="Asia/Tokyo",
                             memory_limit="64MB")
    for connection in (other, other.duplicate()):
        query = "SELECT 2 ^ 3, TIMESTAMPTZ '2024-01-01 00:00Z'::TEXT"
        assert connection.sql(query).fetchone() == (8, "2024-01-01 09:00:00+09")
        with pytest.raises(evenkeel.ProgrammingError, match="READ ONLY"):
            connection.sql("DELETE FROM sales")
    with pytest.raises(evenkeel.OperationalError, match="no database at"):
        evenkeel.connect(tmp_path / "typo", read_only=True)
    with pytest.raises(evenkeel.ProgrammingError, match="takes a folder"):
        evenkeel.connect("postgresql://127.0.0.1/shop")
    with pytest.raises(ValueError, match="512MB"):
        evenkeel.connect(memory_limit="lots")


def test_a_relative_path_survives_a_change_of_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    db = evenkeel.connect("shop")
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    db.sql("CREATE TABLE t AS SELECT 1 AS n")
    assert evenkeel.connect(tmp_path / "shop").sql("SELECT n FROM t").fetchall() == [(1,)]


def test_a_scratch_database_lasts_as_long_as_it_is_used(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    first = evenkeel.connect(":memory:")
    first.sql(f"CREATE TABLE t AS {MANY}")
    second = first.duplicate()
    first.close()
    result = second.sql("SELECT * FROM t")
    del second
    assert len(list(tmp_path.iterdir())) == 1
    assert len(result.fetchall()) == 50000
    assert list(tmp_path.iterdir()) == []
