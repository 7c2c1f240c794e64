"""What cells left behind, where their return values are not enough."""

import pickle
from collections.abc import Iterator, Sequence
from contextlib import suppress

from omegaconf import OmegaConf

from medqa_exp.base.errors import MedqaError
from medqa_exp.config.settings import without_hydra
from medqa_exp.sweep.job import Job
from medqa_exp.sweep.plan import Planned, experiments
from medqa_exp.tracking.cell import blank_result
from medqa_exp.tracking.connection import tracking_uri
from medqa_exp.tracking.result import Result, read_result, write_result
from medqa_exp.tracking.store import RESUMED_BY, Store, StoredRun


def after_a_stop(job: Job, plan: Sequence[Planned]) -> Iterator[Result]:
    """No return values come, so read the store, and failing that the disk. Open runs are closed."""
    store, runs = Store(tracking_uri(job.root), job.root), list[StoredRun]()
    with suppress(MedqaError):
        runs = store.search(experiments(plan), f"tags.sweep = '{job.sweep}'")
        store.close(runs)
    finished = {run.tags["cell"]: run for run in runs if run.status == "FINISHED"}
    for number, one in enumerate(plan):
        result = blank_result(one.settings, job.cell(number, one.folder))
        with suppress(MedqaError):
            if run := finished.get(result.tags["cell"]):
                result = store.fetch(run)
            elif (saved := read_result(one.folder)).tags["sweep"] == job.sweep or (
                one.settings.resume and saved.name == result.name
            ):
                result = saved
        if result.status == "finished" and result.mlflow_run_id is None:
            result.logging_error = result.logging_error or "the command ended first"
        yield result


def keep_copies(plan: Sequence[Planned], results: Sequence[Result]) -> None:
    """Write here what remote workers wrote on their own disks."""
    for one, result in zip(plan, results, strict=False):
        if result.started_ms:
            write_result(result, one.folder)
            (one.folder / ".hydra").mkdir(exist_ok=True)
            config = without_hydra(pickle.loads(one.config))
            OmegaConf.save(config, one.folder / ".hydra" / "config.yaml")


def join_the_resumed(job: Job, results: Sequence[Result]) -> None:
    """Give the new runs the tag that the resumed ones got, since a search in MLflow has no OR."""
    if any(result.resumed for result in results):
        new = [x.mlflow_run_id for x in results if x.mlflow_run_id and not x.resumed]
        with suppress(MedqaError):  # the link then shows the resumed ones alone
            Store(tracking_uri(job.root), job.root).tag(new, RESUMED_BY + job.sweep, "true")
