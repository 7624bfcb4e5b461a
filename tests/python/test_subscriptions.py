"""`subscribe`."""

import threading

import pytest

import evenkeel


def seen(changes):
    return [(change.kind, *change.row.values()) for change in changes]


def test_changes_come_in_order_and_the_connection_stays_free(sales):
    changes = sales.subscribe("revenue", timeout=0)
    assert list(changes) == []
    sales.sql("UPDATE sales SET amount = 31 WHERE id = 1; DELETE FROM sales WHERE id = 3")
    (version,) = sales.sql("SELECT current_version()").fetchone()
    assert list(changes) == [
        evenkeel.Change(version - 1, "UPDATE_BEFORE", {"shop": "north", "amount": 42}),
        evenkeel.Change(version - 1, "UPDATE_AFTER", {"shop": "north", "amount": 43}),
        evenkeel.Change(version, "DELETE", {"shop": "south", "amount": 5}),
    ]
    assert changes.version == version


def test_initial_rows_and_resuming(sales):
    with sales.subscribe("revenue", show_initial_rows=True, timeout=0) as changes:
        first = next(changes)
        assert changes.version is None
        assert sorted(seen([first, *changes])) == [("APPEND", "north", 42), ("APPEND", "south", 5)]
        sales.sql("UPDATE sales SET amount = 6 WHERE id = 3")
        assert next(changes).kind == "UPDATE_BEFORE"
    resumed = sales.subscribe("revenue", from_version=changes.version, timeout=0)
    assert seen(resumed) == [("UPDATE_BEFORE", "south", 5), ("UPDATE_AFTER", "south", 6)]


def test_it_waits_for_another_process(sales, python):
    changes = sales.subscribe("revenue")
    program = """import evenkeel; evenkeel.connect("db").sql("INSERT INTO sales VALUES (9, 'east', 1)")"""
    writer = threading.Thread(target=python, args=[program])
    writer.start()
    assert seen([next(changes)]) == [("APPEND", "east", 1)]
    writer.join()


def test_closing_the_connection_ends_a_loop_that_waits(sales):
    changes = sales.subscribe("sales")
    threading.Timer(0.3, sales.close).start()
    assert list(changes) == []


def test_a_missing_table(db):
    with pytest.raises(evenkeel.ProgrammingError, match="does not exist"):
        db.subscribe("nowhere")
