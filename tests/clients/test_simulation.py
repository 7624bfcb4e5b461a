"""A few seeds of the simulation, which is the engine's example `simulate`."""

import os
import subprocess
from pathlib import Path

import pytest


def simulate(*numbers, **environment):
    program = Path(os.environ["EVENKEEL"]).parent / "examples/simulate"
    return subprocess.run([program, *map(str, numbers)], env={**os.environ, **environment}, capture_output=True,
                          text=True, timeout=900, check=False)


def test_no_seed_breaks_a_promise():
    done = simulate(0, 20)
    assert done.returncode == 0, done.stdout + done.stderr


def test_no_fault_leaves_an_erased_value_in_a_file():
    done = simulate("erasure", 0, 4)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("seed", [1345, 3693, 4692, 6773])
def test_seeds_that_found_a_fault(seed):
    done = simulate(seed)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("seed", [3, 4])
def test_a_seed_replays_exactly(seed):
    first = simulate(seed).stdout
    assert "fault: " in first and "trace " in first and simulate(seed).stdout == first


@pytest.mark.parametrize(("files", "seeds", "finding"), [("data", 2, "is damaged"), ("catalog", 30, "is wrong")])
def test_it_notices_syncs_that_do_nothing(files, seeds, finding):
    # Most seeds lose the whole catalog. About one in ten leaves a catalog that opens and is out of date.
    done = simulate(0, seeds, IGNORE_SYNC=files)
    assert done.returncode == 1 and finding in done.stdout, done.stdout
