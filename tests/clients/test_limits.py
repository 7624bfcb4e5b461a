"""Input past a stated limit is refused by name, long before it could use up memory."""

import gzip
import os
import resource
import subprocess

import pytest

MIB = 2**20


def names(count, form="c{}"):
    return ", ".join(form.format(n) for n in range(count))


LOADS = {
    "128 MiB": lambda: gzip.compress(b"a,b\n1,") + gzip.compress(b"x" * 64 * MIB, 1) * 200,
    "128 levels": lambda: b'{"a":' + b"[" * 5_000_000 + b"]" * 5_000_000 + b"}",
    "4096 columns": lambda: (names(500_000) + "\n" + names(500_000, "{}")).encode(),
}
STATEMENTS = [
    ("16 MiB", lambda: "SELECT '" + "x" * 17 * MIB + "'"),
    ("64", lambda: "SELECT " + "(" * 1_000_000 + "1" + ")" * 1_000_000),
    ("1000", lambda: "SELECT 1" + " + 1" * 500_000),
    ("4096 columns", lambda: f"CREATE TABLE t ({names(200_000, 'c{} INT')})"),
    ("4096 columns", lambda: f"SELECT {names(200_000, '1 AS c{}')}"),
    ("4096 columns", lambda: f"CREATE TABLE t ({names(4096, 'c{} INT')}); ALTER TABLE t ADD COLUMN more INT"),
]


def refusal(folder, content, *arguments):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (3072 * MIB,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    (folder / "input").write_bytes(content)
    done = subprocess.run([os.environ["EVENKEEL"], *arguments, "input", "--memory-limit", "256MB"], cwd=folder,
                          capture_output=True, text=True, preexec_fn=cap, check=False,
                          env={**os.environ, "RAYON_NUM_THREADS": "2", "TOKIO_WORKER_THREADS": "2"})
    assert done.returncode == 1 and len(done.stderr) < 2000, done.stderr[:2000]
    return done.stderr.replace(",", "")


@pytest.mark.parametrize("limit", LOADS)
def test_a_load(tmp_path, limit):
    assert limit in refusal(tmp_path, LOADS[limit](), "load", "db", "t")


@pytest.mark.parametrize(("limit", "statement"), STATEMENTS)
def test_a_statement(tmp_path, limit, statement):
    assert limit in refusal(tmp_path, statement().encode(), "sql", "db", "-f")


def test_partitions_have_no_limit(stopped):
    stopped.cli("CREATE TABLE t (p BIGINT PRIMARY KEY) PARTITION BY (p); INSERT INTO t SELECT value FROM range(200000)")
    assert stopped.rows("SELECT count(*), (SELECT count(*) < 5 FROM system.files) FROM t") == ["200000,true"]
