"""The shell, on a terminal."""

import os
import pty
import subprocess


def test_the_history_keeps_no_password(stopped):
    ours, theirs = pty.openpty()
    environment = {**os.environ, "EVENKEEL_HISTORY": "history", "TERM": "dumb"}
    shell = subprocess.Popen([os.environ["EVENKEEL"], "sql", "db"], cwd=stopped.folder, stdin=theirs, stdout=theirs,
                             stderr=theirs, env=environment)
    os.write(ours, b"CREATE USER ann PASSWORD 'hunter2';\nSELECT 'postgres://ann:hunter2@db';\nSELECT 42;\n\\q\n")
    assert shell.wait(60) == 0
    os.close(ours), os.close(theirs)
    history = (stopped.folder / "history").read_text()
    assert "SELECT 42;" in history and "hunter2" not in history
