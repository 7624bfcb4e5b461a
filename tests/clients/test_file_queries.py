"""Files in FROM: what they give, and who may read them."""

import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
import pytest


def test_files_are_queried_where_they_lie(stopped):
    (stopped.folder / "sales").mkdir()
    pq.write_table(pa.table({"id": pa.array([1], pa.int32()), "note": [None]}), stopped.folder / "sales/a.parquet")
    pq.write_table(pa.table({"id": [1 << 40], "note": ["x"], "late": [True]}), stopped.folder / "sales/b.parquet")
    (stopped.folder / "Names.csv").write_text("Staff\n\nid;name\n1;ann\n")
    (stopped.folder / "log.jsonl").write_text('{"lsn":1,"op":"c","id":1}\n{"lsn":2,"op":"d","id":1}\n')
    assert stopped.rows("SELECT * FROM 'sales/*.parquet'") == ["1,,", f"{1 << 40},x,true"]
    joined = "SELECT s.id, names.name FROM 'sales/' s JOIN 'Names.csv' USING (id)"
    assert stopped.rows(joined) == ["1,ann"]
    assert "skipped 2 lines above the header" in stopped.succeeds("sql", "-c", joined)
    both = """SELECT count(*) FROM read_files('Names.csv', skip_rows => 2, header => false) UNION ALL
              SELECT count(*) FROM read_files('Names.csv', skip_rows => 2, header => true) ORDER BY 1"""
    assert stopped.rows(both) == ["1", "2"]
    assert stopped.rows("FROM 'log.jsonl'") == ["1,insert", "1,delete"]
    stopped.cli("CREATE TABLE t AS SELECT id FROM 'Names.csv'; INSERT INTO t SELECT id + 1 FROM 'Names.csv'")
    assert stopped.rows("FROM t ORDER BY id") == ["1", "2"]


def test_what_is_refused(stopped):
    (stopped.folder / "a.csv").write_text("id,v\n1,a\n2\n")
    for sql, refusal in {
        "FROM 'a.csv'": "a.csv, line 3",
        "FROM 'none.csv'": "none.csv",
        "FROM read_files('a.csv', delimeter => ';')": "delimiter",
        "FROM read_files(header => true)": "takes a path",
        "CREATE VIEW v AS FROM 'a.csv'": "cannot read files",
        "CREATE MATERIALIZED VIEW v AS FROM read_files('a.csv')": "cannot read files",
        "CREATE FUNCTION f() RETURNS BIGINT LANGUAGE sql AS $$ SELECT id FROM 'a.csv' $$": "cannot read files",
        "SELECT * FROM (SELECT * FROM (SELECT count(*) n, id a stray FROM 'a.csv') d) e": "found stray",
        "CREATE ASSERTION a CHECK (NOT EXISTS (SELECT id FROM 'a.csv'))": "cannot read files",
    }.items():
        assert refusal in stopped.fails("sql", "-c", sql), sql


@pytest.mark.parametrize("role", ["writer", "reader", "restricted"])
def test_it_takes_the_rights_of_copy(stopped, role):
    (stopped.folder / "a.csv").write_text("secret\n1\n")
    stopped.cli(f"""CREATE USER root PASSWORD 'example' ROLE admin; CREATE USER ann PASSWORD 'example' ROLE {role};
                    CREATE TABLE t (n BIGINT); GRANT ALL ON t TO ann""")
    stopped.start()
    with stopped.connect(user="root", password="example") as root:
        assert root.execute("SELECT * FROM 'a.csv'").fetchall() == [(1,)]
        assert root.execute("SELECT * FROM read_files(%s)", ["a.csv"]).fetchall() == [(1,)]
    with stopped.connect(user="ann", password="example") as ann:
        for sql in ["SELECT * FROM 'a.csv'", "SELECT * FROM read_files('missing.csv')", "EXPLAIN SELECT * FROM 'a.csv'",
                    "INSERT INTO t SELECT * FROM 'a.csv'", "INSERT INTO t VALUES ((SELECT secret FROM 'a.csv'))"]:
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                ann.execute(sql)
    assert stopped.post("/v1/sql", "SELECT * FROM 'a.csv'", auth=("ann", "example")).status_code == 403
