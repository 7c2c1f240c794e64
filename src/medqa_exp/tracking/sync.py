"""Logging a result that is on disk and not in the store."""

from pathlib import Path

from filelock import FileLock

from medqa_exp.tracking.result import Result, read_result, write_result
from medqa_exp.tracking.resume import EarlierRuns
from medqa_exp.tracking.store import Store


def sync(folder: Path, store: Store) -> bool:
    """Whether the cell's result had to be logged."""
    with FileLock(folder / ".sync.lock"):
        result = read_result(folder)
        if result.status == "skipped":
            return False
        run = store.run_of(result)
        if run and run.status == result.status.upper():
            run_id, logged = run.id, False
        elif resumed := _logged_by_resume(result, store):
            run_id, logged = resumed, False
        else:
            run_id, logged = store.log(result, run.id if run else None), True
        if result.mlflow_run_id != run_id:
            result.mlflow_run_id, result.logging_error = run_id, None
            write_result(result, folder)
        return logged


def _logged_by_resume(result: Result, store: Store) -> str | None:
    """The run that `resume=true` has made or found for the same cell."""
    if result.status != "finished":
        return None
    earlier = EarlierRuns(store, result)
    earlier.runs = [run for run in earlier.runs if "resume" in result.tags | run.tags]
    return equal.mlflow_run_id if (equal := earlier.equal_to(result)) else None
