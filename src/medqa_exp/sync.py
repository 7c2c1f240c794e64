"""`python -m medqa_exp.sync FOLDER`: log the results under a folder that MLflow lacks."""

import argparse
import sys
from pathlib import Path

from filelock import FileLock

from medqa_exp.cli.terminal import command, say
from medqa_exp.errors import MedqaError, explain
from medqa_exp.tracking.connection import tracking_uri
from medqa_exp.tracking.result import RESULT, read_result, write_result
from medqa_exp.tracking.store import Store, StoreError


def main() -> None:
    parser = argparse.ArgumentParser("python -m medqa_exp.sync", description=__doc__)
    parser.add_argument("folder", type=Path, help="a cell's folder, or any folder above some")
    folder = parser.parse_args().folder.expanduser()
    with command():
        cells = sorted(path.parent for path in folder.rglob(RESULT))
        if not cells:
            raise MedqaError(f"There is no {RESULT} under {folder}. Name a folder under outputs/.")
        store, logged, unreadable = Store(tracking_uri(Path.cwd()), Path.cwd()), 0, 0
        for cell in cells:
            try:
                logged += _sync(cell, store)
            except StoreError:
                raise
            except (MedqaError, OSError) as error:
                say(explain(error), "red", stderr=True)
                unreadable += 1
        others = len(cells) - logged - unreadable
        say(f"{logged} logged, {others} needed nothing, {unreadable} failed.")
        sys.exit(1 if unreadable else 0)


def _sync(folder: Path, store: Store) -> bool:
    with FileLock(folder / ".sync.lock"):
        result = read_result(folder)
        if result.status == "skipped":
            return False
        run = store.run_of(result)
        missing = run is None or run.status != result.status.upper()
        run_id = run.id if run and not missing else store.log(result, run.id if run else None)
        if result.mlflow_run_id != run_id:
            result.mlflow_run_id, result.logging_error = run_id, None
            write_result(result, folder)
        return missing


if __name__ == "__main__":
    main()
