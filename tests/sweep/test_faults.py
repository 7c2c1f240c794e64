"""Real processes that start together, die or are interrupted."""

import os
import re
import resource
import signal
from functools import partial
from pathlib import Path

import pytest
from helpers import (
    cli,
    client,
    finish,
    on_demo,
    results,
    run,
    stalled_pid,
    stalling,
    start,
    stored_runs,
    wait_for,
)

from medqa_exp.tracking.result import read_result

pytestmark = pytest.mark.slow
JOBLIB = ["hydra/launcher=joblib"]
SUBMITIT = ["hydra/launcher=submitit_local"]


@pytest.fixture
def grid(tiny, store):
    """Three cells. Their scores are cached, which spares each process the import of torch."""
    run(tiny())
    return ["-m", *on_demo(tiny()), "subset.n_test=4,5,6", "cache.dir=cache"]


def statuses():
    return sorted((run.params.get("subset.n_test", ""), run.status) for run in stored_runs())


def finished():
    return [size for size, status in statuses() if status == "FINISHED"]


def test_eight_commands_at_once(tiny):
    run(tiny())
    for process in [start(*on_demo(tiny()), "cache.dir=cache") for _ in range(8)]:
        finish(process)
    assert [run.status for run in stored_runs(experiments=["medqa"])] == ["FINISHED"] * 8
    assert len(client().search_experiments()) == 2  # Default
    assert len(list(Path("outputs").iterdir())) == len(results()) == 8


def test_resume_after_kill_9(grid, tiny):
    grid.append(stalling(5))
    os.kill(stalled_pid(process := start(*grid)), signal.SIGKILL)
    finish(process, -signal.SIGKILL)
    first, dead = stored_runs()
    assert (first.status, dead.status) == ("FINISHED", "RUNNING")
    Path("hold").unlink()
    assert "resumed" in cli(*grid, "resume=true", "hydra.sweep.dir=again")
    assert finished() == ["4", "5", "6"]
    assert [run.status for run in stored_runs() if run.id == dead.id] == ["KILLED"]
    again = [read_result(Path("again", str(n))) for n in range(3)]
    assert again[0].mlflow_run_id == first.id
    assert [x.predictions for x in again] == [run(tiny()).predictions[:n] for n in (4, 5, 6)]
    cli(*grid, "resume=true", "subset.n_test=4", "metric.resamples=1000,50")
    assert finished() == ["4", "4", "5", "6"]


@pytest.mark.parametrize(
    ("launcher", "number"),
    [
        ([], signal.SIGINT),
        ([], signal.SIGTERM),
        (JOBLIB, signal.SIGTERM),
        (SUBMITIT, signal.SIGINT),
    ],
)
def test_an_interrupt(grid, launcher, number):
    import psutil

    process = start(*grid, *launcher, stalling(5))
    worker = psutil.Process(stalled_pid(process))
    wait_for(lambda: "4" in finished())
    process.send_signal(number)
    output = finish(process, 130)
    wait_for(lambda: not worker.is_running() or worker.status() == "zombie", 60)
    assert "killed" in output
    assert re.search(r"n_test=4 +0\.\d+ \[", output)
    assert {status for _, status in statuses()} == {"FINISHED", "KILLED"}
    assert "5" not in finished()
    if not launcher:
        assert [x["status"] for x in results()] == ["finished", "killed"]


def test_a_killed_worker(grid):
    grid += [*JOBLIB, stalling(5)]
    os.kill(stalled_pid(process := start(*grid)), signal.SIGKILL)
    assert "resume=true" in finish(process, 1)
    assert "RUNNING" not in {status for _, status in statuses()}
    Path("hold").unlink()
    cli(*grid, "resume=true")
    assert finished() == ["4", "5", "6"]


def test_files_that_cannot_grow(grid):
    """A limit on file size makes writes fail as a full disk does."""
    cli(*grid, "hydra.sweep.dir=first")
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (100, 100))
    assert "space" in cli(*grid, status=1, before=limit)
    assert finished() == ["4", "5", "6"]
    assert [len(read_result(Path("first", str(n))).predictions) for n in range(3)] == [4, 5, 6]
