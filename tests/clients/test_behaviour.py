"""Runs the Rust tests of behaviour again, on the other catalog, the other store and a cluster."""

import contextlib
import os
import subprocess
from pathlib import Path

import pytest
import shared


def cargo_test(environment, binary, *filters):
    command = ["cargo", "test", "--workspace", "--all-features", "--locked", "--test", binary, "--", *filters]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], env={**os.environ, **environment}, capture_output=True,
                          text=True, timeout=1500, check=False)
    assert done.returncode == 0 and "ok. 0 passed" not in done.stdout, done.stdout + done.stderr


@pytest.fixture
def servers(s3, pg, lake):
    return {**s3.environment(), "TEST_STORAGE": lake, "TEST_CATALOG": pg.url}


def test_the_store_on_both_servers(servers):
    # Those tests open the folder's files themselves.
    cargo_test(servers, "store", "--skip", "files::", "--skip", "format::", "--skip", "a_small_catalog")


def test_the_scripts_and_racing_writers_on_both_servers(servers):
    cargo_test(servers, "engine", "slt::", "races::")


def test_generated_queries_on_a_cluster(s3):
    with contextlib.closing(shared.Cluster(s3.environment())) as cluster:
        cluster.add_executor(), cluster.add_executor()
        cargo_test({"TEST_CLUSTER": cluster.address}, "engine", "generated::")
