"""The three jobs: beside their peers, and under a memory limit."""

import os
import shutil
from statistics import median

import contenders
import workloads
from engines import Bench, evenkeel, megabytes, run

JOBS = ("cdc", "snapshot", "receipts")


def _contenders(bench: Bench, job: str) -> dict[str, contenders.Job]:
    found: dict[str, contenders.Job] = getattr(contenders, job)(bench.inputs(job, bench.scale, getattr(workloads, job)))
    return found


def beside_peers(bench: Bench, job: str) -> None:
    """Each contender is set up once. Every run starts from a copy of that state, and ends with a durable close."""
    home, saved = bench.scratch / "db", bench.scratch / "saved"
    seconds, answers = {}, {}
    for name, steps in _contenders(bench, job).items():
        setup = run(steps.engine, home, steps.setup)
        home.rename(saved)
        results = []
        for _ in range(bench.runs):
            shutil.rmtree(home, ignore_errors=True)
            shutil.copytree(saved, home, symlinks=True)
            os.sync()
            results.append(run(steps.engine, home, steps.work))
        seconds[name] = median(result.seconds for result in results)
        answers[name] = tuple(run(steps.engine, home, [steps.answer]).rows[-1])
        print(f"{name:24} {seconds[name]:6.2f} s  peak {max(result.peak_mb for result in results):5} MB  "
              f"disk {megabytes(saved):.1f} -> {megabytes(home):.1f} MB  first load {setup.seconds:.1f} s", flush=True)
        shutil.rmtree(home)
        shutil.rmtree(saved)
    if len(set(answers.values())) > 1:
        raise SystemExit(f"the answers differ: {answers}")
    own = seconds.pop("evenkeel")
    print(f"evenkeel is {min(seconds.values()) / own:.2f} times as fast as the fastest peer")


def within_memory(bench: Bench) -> None:
    for job in JOBS:
        steps, home = _contenders(bench, job)["evenkeel"], bench.scratch / job
        setup, work = (evenkeel(home, part, "--memory-limit", "1GB") for part in (steps.setup, steps.work))
        print(f"{job:9} first load {setup.seconds:6.1f} s, peak {setup.peak_mb:5} MB;  "
              f"job {work.seconds:5.1f} s, peak {work.peak_mb:5} MB", flush=True)
        shutil.rmtree(home)
