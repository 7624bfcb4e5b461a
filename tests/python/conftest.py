"""These tests run against the installed package. `tests/wheel` builds and installs it."""

import subprocess
import sys
import textwrap

import pytest

import evenkeel


@pytest.fixture
def db(tmp_path):
    connection = evenkeel.connect(tmp_path / "db")
    yield connection
    connection.close()


@pytest.fixture
def sales(db):
    db.sql("""
        CREATE TABLE sales (id BIGINT PRIMARY KEY, shop TEXT, amount BIGINT CHECK (amount > 0));
        CREATE MATERIALIZED VIEW revenue AS SELECT shop, sum(amount) AS amount FROM sales GROUP BY shop;
        INSERT INTO sales VALUES (1, 'north', 30), (2, 'north', 12), (3, 'south', 5)
    """)
    return db


@pytest.fixture
def python(tmp_path):
    """Runs a program in a process of its own, which must end well and in silence, and returns what it printed."""

    def run(program):
        command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", textwrap.dedent(program)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120, check=False)
        assert (done.returncode, done.stderr) == (0, ""), done.stdout
        return done.stdout.splitlines()

    return run
