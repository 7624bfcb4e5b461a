"""The package in its process: threads, signals, forks, stacks and the exit."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import evenkeel

ENDLESS = "SELECT sum(value % 2) FROM generate_series(1, 1000000000000)"


def test_other_threads_run_meanwhile_and_can_interrupt(db):
    watcher = db.duplicate()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(db.sql, ENDLESS)
        while not watcher.sql("SELECT 1 FROM pg_stat_activity WHERE query LIKE 'SELECT sum%'").fetchall():
            time.sleep(0.01)
        db.interrupt()
        with pytest.raises(evenkeel.Cancelled):
            running.result()
    db.interrupt()
    assert db.sql("SELECT 1").fetchone() == (1,)


@pytest.mark.parametrize("is_shared", [True, False])
def test_threads_lose_no_write(sales, is_shared):
    def add(_):
        db = sales if is_shared else sales.duplicate()
        for _ in range(5):
            db.sql("UPDATE sales SET amount = amount + 1 WHERE id = 3")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, range(4)))
    assert sales.sql("SELECT amount FROM revenue WHERE shop = 'south'").fetchone() == (25,)


def test_another_thread_stays_out_of_a_block(sales):
    other = threading.Thread(target=sales.sql, args=["DELETE FROM sales WHERE id = 1"])
    with pytest.raises(KeyError), sales.transaction():
        other.start()
        other.join(0.3)
        raise KeyError
    other.join()
    assert sales.sql("SELECT count(*) FROM sales").fetchone() == (2,)


@pytest.mark.parametrize("work", [
    f"db.sql('{ENDLESS}')",
    f"db.sql('INSERT INTO t {ENDLESS}')",
    "db.sql('SELECT value FROM generate_series(1, 1000000000000) WHERE value % 1000 = 0 OR value < 30000').arrow()",
    "pyarrow.table(db.sql('SELECT value FROM generate_series(1, 1000000000000) WHERE value % 1000 = 0 OR value < 30000'))",
    "db.load('t', itertools.repeat({'n': 1}))",
    "db.executemany('INSERT INTO t VALUES (?)', itertools.repeat([1]))",
    "next(db.subscribe('t'))",
])
def test_ctrl_c_stops_the_work_and_not_the_connection(python, work):
    assert python(f"""
        import evenkeel, itertools, os, pyarrow, signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        db = evenkeel.connect()
        db.sql("CREATE TABLE t (n BIGINT)")
        threading.Timer(1, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            {work}
        except KeyboardInterrupt:
            print(db.in_transaction, db.sql("SELECT count(*) FROM t").fetchone())
    """) == ["False (0,)"]


def test_a_second_ctrl_c_leaves_work_that_cannot_stop(python):
    assert python("""
        import evenkeel, os, signal, threading, time
        signal.signal(signal.SIGINT, signal.default_int_handler)
        db = evenkeel.connect()
        db.sql("CREATE TABLE t (n BIGINT)")
        os.mkfifo("pipe")
        writers = []

        def stay_silent():
            writers.append(open("pipe", "w"))
            for _ in range(2):
                time.sleep(1)
                os.kill(os.getpid(), signal.SIGINT)

        threading.Thread(target=stay_silent).start()
        try:
            db.load("t", "pipe")
        except KeyboardInterrupt:
            pass
        while True:
            try:
                print(db.sql("SELECT count(*) FROM t").fetchone())
                break
            except evenkeel.InterfaceError as error:
                if writers:
                    print(error)
                    with writers.pop() as writer:
                        writer.write("n\\n1\\n")
                time.sleep(0.05)
    """) == ["the connection is still stopping its last statement", "(0,)"]


def test_a_subscription_loses_nothing_to_interruptions(python):
    assert python("""
        import evenkeel, signal
        db = evenkeel.connect()
        db.sql("CREATE TABLE t (n BIGINT)")
        changes = db.subscribe("t", timeout=0)
        assert list(changes) == []

        def write_and_interrupt(*_):
            db.sql("INSERT INTO t VALUES (1)")
            raise KeyboardInterrupt

        signal.signal(signal.SIGALRM, write_and_interrupt)
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        try:
            while True:
                list(changes)
        except KeyboardInterrupt:
            print([change.row for change in changes])
    """) == ["[{'n': 1}]"]


def test_a_child_of_a_fork_is_refused_and_harms_nothing(python):
    assert python("""
        import evenkeel, os, sys
        db = evenkeel.connect()
        db.sql("CREATE TEMPORARY TABLE t AS SELECT value AS n FROM generate_series(1, 50000)")
        unread = db.sql("FROM t")
        if os.fork() == 0:
            for use in (lambda: db.sql("SELECT 1"), unread.fetchall, db.duplicate, evenkeel.connect):
                try:
                    use()
                except evenkeel.InterfaceError as error:
                    print("spawn" in str(error))
            db.close()
            sys.exit()
        print(os.wait()[1], len(unread.fetchall()), db.sql("DELETE FROM t"))
    """) == ["True"] * 4 + ["0 50000 DELETE 50000"]


def test_children_work_if_the_parent_has_not_connected(python):
    assert python("""
        import evenkeel, multiprocessing

        def write(n):
            evenkeel.connect("db").load("t", [{"n": n}])

        with multiprocessing.get_context("fork").Pool(2) as pool:
            pool.apply(write, [0])
            pool.map(write, range(1, 5))
        print(evenkeel.connect("db").sql("SELECT sum(n) FROM t").fetchone())
    """) == ["(10,)"]


def test_a_child_does_not_keep_the_locks_of_a_commit(python):
    assert python("""
        import evenkeel, os, threading, time
        db = evenkeel.connect("db")
        db.sql("CREATE TABLE t (n BIGINT)")
        has_forked = threading.Event()

        def write():
            while not has_forked.is_set():
                db.sql("INSERT INTO t VALUES (1)")

        (writer := threading.Thread(target=write)).start()
        end, other_end = os.pipe()
        for _ in range(30):
            time.sleep(0.007)
            if os.fork() == 0:
                os.close(other_end)
                os.read(end, 1)
                os._exit(0)
        has_forked.set()
        writer.join()
        print(db.sql("INSERT INTO t VALUES (2)"))
    """) == ["INSERT 1"]


def test_deep_sql_on_a_small_stack(python):
    assert python("""
        import evenkeel, threading

        def run():
            db = evenkeel.connect()
            chain = " + ".join(["value"] * 900)
            result = db.sql(f"SELECT {chain} FROM generate_series(1, 1000000000000)")
            print(result.fetchone())
            del result
            for deep in ("(" * 100000 + "1" + ")" * 100000, " + ".join(["1"] * 100000)):
                try:
                    db.sql(f"SELECT {deep}")
                except evenkeel.DatabaseError as error:
                    print(error.sqlstate)

        threading.stack_size(256 << 10)
        threading.Thread(target=run).start()
    """) == ["(900,)", "54000", "54000"]


def test_python_exits_cleanly_with_work_left_over(python, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    assert python(f"""
        import evenkeel, threading, time
        db = evenkeel.connect()
        db.sql("CREATE TABLE t (n INT); BEGIN; INSERT INTO t VALUES (1)")
        unread = db.sql("SELECT * FROM generate_series(1, 1000000000000)")
        threading.Thread(target=evenkeel.connect("db").sql, args=["{ENDLESS}"], daemon=True).start()
        time.sleep(0.3)
    """) == []
    assert list(scratch.iterdir()) == []
