import os

from conftest import wait_until


def write(db, name, text):
    (db.folder / name).parent.mkdir(parents=True, exist_ok=True)
    (db.folder / name).write_text(text)


def test_each_file_is_loaded_once_and_none_while_it_is_written(stopped):
    stopped.cli("CREATE TABLE t (n INT); CREATE SOURCE s INTO t WITH (connector = 'files', path = 'in/*', settle = '200ms')")
    assert "does not exist" in stopped.fails("sync")
    for name, text in {"a.csv": "n\n1\n", "b.csv.tmp": "n\n9\n", ".c.csv": "n\n9\n"}.items():
        write(stopped, f"in/{name}", text)
    with open(stopped.folder / "in/d.csv", "w") as slow:
        print("n\n2", end="", file=slow, flush=True)
        assert "d.csv is still being written" in stopped.sync()
        slow.write("0\n")
    os.utime(stopped.folder / "in/a.csv")
    stopped.sync()
    assert stopped.rows("FROM t ORDER BY n") == ["1", "20"]
    write(stopped, "in/a.csv", "n\n1\n3\n")
    assert "has grown since it was loaded" in stopped.fails("sync")
    write(stopped, "in/a.csv", "n\n3\n")
    stopped.start()
    wait_until(lambda: stopped.rows("FROM t ORDER BY n") == ["1", "3", "20"])


def test_a_dump_waits_for_its_ready_file(stopped):
    stopped.cli("""CREATE SOURCE s INTO t WITH (connector = 'files', path = 'dumps', ready_file = '_SUCCESS', key = 'id',
                   mode = 'snapshot', missing = 'delete')""")
    steps = [({"9/a.csv": "id\n1\n", "9/part=2/b.csv": "id\n2\n", "9/_SUCCESS": "", "10/a.csv": "id\n2\n"}, ["1", "2"]),
             ({"10/b.csv": "id\n3\n", "10/_SUCCESS": ""}, ["2", "3"]), ({"8/a.csv": "id\n2\n", "8/_SUCCESS": ""}, ["2", "3"])]
    for files, expected in steps:
        for name, text in files.items():
            write(stopped, f"dumps/{name}", text)
        told = stopped.sync()
        assert stopped.rows("FROM t ORDER BY id") == expected
    assert "a later dump is loaded already" in told


def test_bad_definitions_are_refused(stopped):
    stopped.cli("CREATE TABLE t (n INT); CREATE SINK o FROM t WITH (connector = 'files', path = 'out')")
    for sql, refusal in {
        "CREATE SOURCE s WITH (connector = 'oracle')": "must be 'postgres', 'mysql', 'kafka' or 'files'",
        "CREATE SOURCE s WITH (connector = 'files', path = 'in')": "INTO table",
        "CREATE SOURCE s INTO t WITH (connector = 'files', pth = 'in')": "path",
        "CREATE SOURCE s INTO t WITH (connector = 'files', path = 'in', on_error = 'skip')": "'fail', 'quarantine'",
        "CREATE SOURCE s INTO t WITH (connector = 'kafka', brokers = 'b', topic = 't', start = 'soon')": "'earliest'",
        "CREATE SOURCE s WITH (connector = 'postgres', url = 'postgres://h:port/d', tables = 't')": "must look like",
        "DROP TABLE t": "sink o",
    }.items():
        assert refusal in stopped.fails("sql", "-c", sql)
