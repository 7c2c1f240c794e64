"""Log the results under a folder that MLflow lacks."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from medqa_exp.base.errors import MedqaError, explain
from medqa_exp.cli.terminal import command, say
from medqa_exp.tracking.connection import tracking_uri
from medqa_exp.tracking.result import RESULT
from medqa_exp.tracking.store import Store, StoreError
from medqa_exp.tracking.sync import sync


def main(words: Sequence[str]) -> None:
    parser = argparse.ArgumentParser("medqa-exp sync", description=__doc__)
    parser.add_argument("folder", type=Path, help="a cell's folder, or any folder above some")
    folder = parser.parse_args(words).folder.expanduser()
    with command():
        cells = sorted(path.parent for path in folder.rglob(RESULT))
        if not cells:
            raise MedqaError(f"There is no {RESULT} under {folder}. Name a folder under outputs/.")
        store, logged, unreadable = Store(tracking_uri(Path.cwd()), Path.cwd()), 0, 0
        for cell in cells:
            try:
                logged += sync(cell, store)
            except StoreError:
                raise
            except (MedqaError, OSError) as error:
                say(explain(error), "red", stderr=True)
                unreadable += 1
        others = len(cells) - logged - unreadable
        say(f"{logged} logged, {others} needed nothing, {unreadable} failed.")
        sys.exit(1 if unreadable else 0)
