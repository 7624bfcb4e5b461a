"""Servers on loopback, for as long as a benchmark needs them."""

import getpass
import glob
import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

BIN = Path(max(glob.glob("/usr/lib/postgresql/*/bin/initdb") or [shutil.which("initdb") or "initdb"])).parent


@contextmanager
def postgres(*more_settings: str, programs: Path = BIN) -> Iterator[str]:
    """Yields its URL. It has the default settings, fsync too, apart from room for the tables and their log."""
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder, socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()
        shutil.chown(folder, user or getpass.getuser())

        def own(name: str, *args: str) -> None:
            subprocess.run([programs / name, "-D", "data", *args], cwd=folder, user=user, check=True, capture_output=True)

        own("initdb", "-U", "postgres", "-A", "trust")
        settings = "listen_addresses=127.0.0.1 unix_socket_directories= wal_level=logical shared_buffers=1GB max_wal_size=8GB"
        options = " ".join(f"-c {it}" for it in [*settings.split(), *more_settings])
        own("pg_ctl", "-l", "log", "-o", f"-p {port} {options}", "start")
        try:
            yield f"postgres://postgres@127.0.0.1:{port}/postgres"
        finally:
            own("pg_ctl", "-m", "immediate", "stop")


@contextmanager
def evenkeel(home: Path, *flags: str) -> Iterator[tuple[str, int]]:
    """Yields its URL and its process id."""
    command = [os.environ["EVENKEEL"], "serve", str(home), "--pg", "0", *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr
            yield server.stderr.readline().split()[-1].replace("://", "://bench@"), server.pid
        finally:
            server.kill()
