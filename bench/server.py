"""64 connections that upsert single rows and read a view of them, until the server is killed."""

import os
import subprocess
import time

from engines import Bench, evenkeel

SECONDS = 60


def mixed_load(bench: Bench) -> None:
    home, acknowledged = bench.scratch / "db", bench.scratch / "acknowledged.csv"
    evenkeel(home, [
        "CREATE TABLE orders (id BIGINT PRIMARY KEY, customer BIGINT, amount BIGINT)",
        "CREATE MATERIALIZED VIEW spent AS SELECT customer, count(*), sum(amount) AS amount FROM orders GROUP BY customer"])
    with subprocess.Popen([os.environ["EVENKEEL"], "serve", home, "--pg", "0"], stderr=subprocess.PIPE, text=True) as server:
        assert server.stderr
        url = server.stderr.readline().split()[-1].replace("://", "://bench@")
        with subprocess.Popen([os.environ["CLIENTS"], url, str(SECONDS * 2), acknowledged]) as clients:
            time.sleep(SECONDS * min(bench.scale, 1))
            server.kill()
    if clients.returncode != 0:
        raise SystemExit("a client met an error")
    # An order's amounts only grow, and one that was not yet acknowledged may have been committed too.
    lost, commits = evenkeel(home, [
        "CREATE TABLE acknowledged (id BIGINT, amount BIGINT)",
        f"COPY acknowledged FROM '{acknowledged}' WITH (header = false)",
        """SELECT count(*), current_version() FROM acknowledged a LEFT JOIN orders o USING (id)
           WHERE o.amount IS NULL OR o.amount < a.amount"""]).rows[-1]
    subprocess.run([os.environ["EVENKEEL"], "verify", home], check=True)
    print(f"{commits} commits; {lost} acknowledged writes lost after kill -9")
    if lost != "0":
        raise SystemExit("writes were lost")
