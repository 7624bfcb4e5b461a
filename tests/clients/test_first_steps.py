"""What a newcomer runs first: the tutorial, and `demo --serve`."""

import contextlib
import os
import re
import signal
import subprocess
from pathlib import Path

import psycopg
import requests
from conftest import wait_until
from upstream import free_port

TUTORIAL = Path(__file__).parents[2] / "docs/tutorial.md"
END_OF_BLOCK = "-- end of block --"


def lines(text):
    return [line.rstrip() for line in text.strip("\n").splitlines()]


def test_the_tutorial(pg, tmp_path):
    """Its `sh` blocks run in one shell. A `text output` block is what the one before prints."""
    port = free_port()
    page = TUTORIAL.read_text().replace("5433", str(port))
    page = page.replace("evenkeel serve analytics", f"evenkeel serve analytics --pg {port}")
    steps = re.findall(r"^```sh\n(.*?)^```\n(?:\n```text output\n(.*?)^```)?", page, re.DOTALL | re.MULTILINE)
    script = "set -e; exec 2>&1\n"
    for commands, _ in steps:
        script += commands
        if commands.endswith("&\n"):
            script += f"until pg_isready --quiet --host 127.0.0.1 --port {port}; do kill -0 $!; sleep 0.1; done\n"
        script += f"echo '{END_OF_BLOCK}'\n"
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/evenkeel").symlink_to(os.environ["EVENKEEL"])
    environment = {**os.environ, "PATH": f"{tmp_path}/bin:{os.environ['PATH']}", "SHOP_URL": pg.url, "PSQLRC": os.devnull}
    with open(tmp_path / "printed", "w") as out:
        shell = subprocess.Popen(["bash", "-c", script], cwd=tmp_path, env=environment, stdout=out, start_new_session=True)
    try:
        status = shell.wait(300)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    printed = (tmp_path / "printed").read_text()
    assert status == 0, printed
    assert sum(bool(shown) for _, shown in steps) > 5
    for (commands, shown), actual in zip(steps, printed.split(END_OF_BLOCK)):
        assert not shown or lines(actual) == lines(shown), commands
    assert pg.server.run(pg.name, "SELECT 1 FROM pg_replication_slots WHERE database = current_database()") == []


def test_the_demo_lives_until_it_is_stopped(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    log = tmp_path / "log"
    command = [os.environ["EVENKEEL"], "demo", "--serve", "--pg", "0", "--http", "0"]
    with open(log, "w") as out:
        demo = subprocess.Popen(command, stdout=out, stderr=out, env={**os.environ, "TMPDIR": str(scratch)})

    def addresses():
        assert demo.poll() is None, log.read_text()
        return re.search(r"(postgresql://\S+)\n.*?(http://\S+)\n", log.read_text(), re.DOTALL)

    try:
        database, console = wait_until(addresses, 120).groups()
        with requests.Session() as web:
            web.trust_env = False
            assert "<html" in web.get(console, timeout=60).text
        with psycopg.connect(database, autocommit=True) as client:
            counts = "SELECT (SELECT count(*) FROM orders), (SELECT sum(orders) FROM report)"
            before, _ = client.execute(counts).fetchone()
            wait_until(lambda: client.execute(counts).fetchone()[0] > before + 1, 60)
            orders, reported = client.execute(counts).fetchone()
            assert orders == reported
            wait_until(lambda: client.execute("SELECT * FROM traffic").fetchall(), 60)
        demo.terminate()
        assert demo.wait(60) == 0
    finally:
        demo.kill()
    assert "WARN" not in log.read_text() and list(scratch.iterdir()) == []
