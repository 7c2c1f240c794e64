"""`python -m medqa_exp`: hand the command line to Hydra, then show what came of it."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import hydra
from hydra.core.config_store import ConfigStore
from omegaconf import DictConfig

from medqa_exp.cli.grid import Grid
from medqa_exp.cli.job import interrupts_raise
from medqa_exp.cli.summary import exit_status, show_summary
from medqa_exp.cli.terminal import command, error_line
from medqa_exp.config import CONF, check_syntax, config_errors, new_command, ready_launchers
from medqa_exp.errors import MedqaError, unwritable


def main() -> None:
    with command(), interrupts_raise():
        sweep = bool({"-m", "--multirun"} & set(sys.argv))
        check_syntax([x for x in sys.argv[1:] if "=" in x and x[0] != "-"], sweep=sweep)
        os.environ["HYDRA_FULL_ERROR"] = "1"  # errors come to us, not to Hydra's printer
        # Hydra copies all its stored schemas for every lookup, ninety times for --help, although
        # it copies the one that it loads again.
        ConfigStore.__deepcopy__ = lambda store, _memo: store  # type: ignore[attr-defined]
        ready_launchers()
        grid = Grid(new_command())

        def task(config: DictConfig) -> None:
            try:
                grid.run_one(config)
            except MedqaError as error:  # past Hydra, which would put a line of its own first
                raise SystemExit(error_line(error)) from error

        task.run_sweep = grid.run_sweep  # type: ignore[attr-defined]  # for the sweeper plugin
        try:
            with output_errors(), config_errors():
                hydra.main(str(CONF), "config", version_base="1.3")(task)()
        finally:
            if grid.results:
                show_summary(
                    grid.results, grid.folder, sweep=grid.job.sweep, runs_page=grid.runs_page
                )
        if grid.results:
            sys.exit(exit_status(grid.results))


@contextmanager
def output_errors() -> Iterator[None]:
    """Hydra writes its own files before any cell runs."""
    try:
        yield
    except OSError as error:
        raise MedqaError(unwritable(error.filename or "the output folder", error)) from error
