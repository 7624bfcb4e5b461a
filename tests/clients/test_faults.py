"""Real processes meet real faults. `KILLS=1000` makes the first test longer."""

import os
import random
import subprocess
import time

import pytest

SCHEMA = """
CREATE TABLE stock (id BIGINT PRIMARY KEY, step BIGINT);
CREATE TABLE steps (n BIGINT);
CREATE TABLE taken (n BIGINT);
CREATE STREAM news ON TABLE steps;
CREATE PIPELINE copy INTO copied AS SELECT n FROM steps;
CREATE MATERIALIZED VIEW totals AS SELECT count(*) AS held, sum(id * step) AS total FROM stock;
"""
STATE = """
SELECT (SELECT count(*) FROM steps), count(*), sum(id * step), (SELECT held FROM totals), (SELECT total FROM totals),
       (SELECT sum(n) FROM (SELECT n FROM taken UNION ALL SELECT n FROM news)), (SELECT sum(n) FROM copied)
FROM stock
"""


def written(n):
    """Some steps are large enough for a file of their own."""
    first = n * 7919 % 20_000
    return range(first, first + (6000 if n % 5 == 1 else 3))


def step(n):
    ids = written(n)
    chore = ["INSERT INTO taken SELECT n FROM news;", "OPTIMIZE;", "VACUUM;", ""][n % 4]
    return f"""BEGIN; DELETE FROM stock WHERE id % 97 = {n % 97};
               INSERT INTO stock SELECT value, {n} FROM range({ids.start}, {ids.stop}); INSERT INTO steps VALUES ({n});
               COMMIT; SELECT 'done {n}' AS told; {chore}\n"""


def run(db, *before, sql):
    return subprocess.run([*before, os.environ["EVENKEEL"], "sql", "db", "--format", "csv", "-c", sql], cwd=db.folder,
                          capture_output=True, text=True, timeout=120, check=False)


def test_a_kill_loses_no_acknowledged_commit_and_leaves_none_half_done(stopped):
    started = time.monotonic()
    stopped.cli(SCHEMA + step(1))
    pace, rng = time.monotonic() - started, random.Random(1)
    model, done = dict.fromkeys(written(1), 1), 1
    for kill in range(int(os.environ.get("KILLS", "15"))):
        (stopped.folder / "script.sql").write_text("".join(step(n) for n in range(done + 1, done + 200)))
        with open(stopped.folder / "script.sql") as script:
            writer = subprocess.Popen([os.environ["EVENKEEL"], "sql", "db", "--format", "csv"], cwd=stopped.folder, stdin=script,
                                      stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        # Half of the kills come after a commit, so that even a slow machine gets somewhere.
        told = writer.stdout.readline() if kill % 2 else ""
        time.sleep(rng.uniform(0, pace))
        writer.kill()
        told, errors = told + writer.stdout.read(), writer.communicate()[1]
        assert "error" not in errors and "panicked" not in errors
        acknowledged = max([done, *(int(line[5:]) for line in told.splitlines() if line.startswith("done "))])
        found = [int(value) for value in stopped.rows(STATE)[0].split(",")]
        assert acknowledged <= found[0] <= acknowledged + 1
        for n in range(done + 1, found[0] + 1):
            model = {key: value for key, value in model.items() if key % 97 != n % 97} | dict.fromkeys(written(n), n)
        done = found[0]
        assert found[1:] == [len(model), sum(key * value for key, value in model.items())] * 2 + [done * (done + 1) // 2] * 2
    assert done > 5
    stopped.succeeds("verify")


def test_a_read_only_folder_can_be_read_and_refuses_writes(stopped):
    stopped.cli(SCHEMA + step(1))
    before = stopped.cli(STATE)
    as_anyone = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] if os.geteuid() == 0 else []
    subprocess.run(["chmod", "-R", "a-w", stopped.folder / "db"], check=True)
    read, write = run(stopped, *as_anyone, sql=STATE), run(stopped, *as_anyone, sql=step(2))
    subprocess.run(["chmod", "-R", "u+w", stopped.folder / "db"], check=True)
    assert read.stdout == before == stopped.cli(STATE), read.stderr
    assert write.returncode == 1 and "Permission denied" in write.stderr


def test_a_full_disk_is_named_and_changes_nothing(stopped):
    """The disk is a small one in memory. Each write is tried with ever more room, until it fits."""
    (stopped.folder / "disk").mkdir()
    script = """set -e; mount -t tmpfs -o size=4m disk disk; cd disk; "$EVENKEEL" sql db -c "$1"; shift
        for write in "$@"; do
            cat /dev/zero > ballast 2> /dev/null || true
            until "$EVENKEEL" sql db -c "$write"; do test -s ballast; truncate -s -24k ballast; done
        done
        rm ballast; "$EVENKEEL" verify db; cp -r db .."""
    writes = [step(n).partition("SELECT 'done")[0] for n in (1, 2)]
    done = subprocess.run(["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh", SCHEMA, *writes], cwd=stopped.folder,
                          capture_output=True, text=True, timeout=300, check=False)
    errors = [line for line in done.stderr.splitlines() if line.startswith("error")]
    assert done.returncode == 0 and len(errors) > 4, done.stderr
    assert all("No space left on device" in error for error in errors), done.stderr
    assert stopped.rows("FROM steps ORDER BY n") == stopped.rows("FROM copied ORDER BY n") == ["1", "2"]


def test_a_clock_that_goes_back_keeps_commits_in_order(stopped):
    stopped.cli("""CREATE TABLE t (id INT PRIMARY KEY, n INT) WITH (retention = '1 day');
                   CREATE MATERIALIZED VIEW v AS SELECT sum(n) AS n FROM t; INSERT INTO t VALUES (1, 1); INSERT INTO t VALUES (1, 2)""")
    late = run(stopped, "faketime", "2001-06-01",
               sql="INSERT INTO t VALUES (1, 3); OPTIMIZE; VACUUM; SELECT date_part('year', now()), n FROM v")
    assert late.stdout.splitlines()[-1:] == ["2001,3"], late.stderr
    stopped.cli("INSERT INTO t VALUES (1, 4); OPTIMIZE; VACUUM")
    times = stopped.rows("SELECT committed_at::BIGINT FROM system.commits ORDER BY version")
    assert times == sorted(set(times), key=int)
    assert stopped.rows("SELECT n FROM t@history(clock => 'commit') ORDER BY _valid_from") == ["1", "2", "3", "4"]


@pytest.mark.parametrize("damage", ["flip", "cut", "remove"])
def test_a_damaged_file_is_named_and_never_gives_wrong_rows(stopped, damage):
    stopped.cli("CREATE TABLE t (id BIGINT PRIMARY KEY, text TEXT); INSERT INTO t SELECT value, md5(value::text) FROM range(20000)")
    query, [file], rng = "SELECT sum(id), md5(string_agg(text, '' ORDER BY id)) FROM t", (stopped.folder / "db/data").iterdir(), random.Random(1)
    right, whole = stopped.cli(query), file.read_bytes()
    for at in {"flip": [0, len(whole) - 1, len(whole) - 200, *rng.sample(range(len(whole)), 5)], "cut": [0, 1000], "remove": [0]}[damage]:
        file.unlink()
        if damage != "remove":
            file.write_bytes(whole[:at] + (bytes([whole[at] ^ 4]) + whole[at + 1:] if damage == "flip" else b""))
        read, check = run(stopped, sql=query), stopped.command("verify")
        assert read.stdout == right or read.returncode == 1 and file.name in read.stderr, (at, read.stderr)
        assert check.returncode == 1 and file.name in check.stdout + check.stderr, at
