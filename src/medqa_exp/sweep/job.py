"""The function that a launcher calls for each cell, here or on a worker."""

from __future__ import annotations

import _thread
import itertools
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from medqa_exp.base.process import interrupts_raise, quiet_libraries
from medqa_exp.config.settings import to_settings
from medqa_exp.tracking.result import Result

if TYPE_CHECKING:
    from medqa_exp.data.subset import Exam
    from medqa_exp.tracking.cell import Cell


@dataclass
class Job:
    """All that a cell needs to know of its command. Launchers pickle it, submitit's to disk."""

    root: Path
    sweep: str
    announce: Callable[[str], None]
    launcher: str = "basic"
    variants: list[list[str]] = field(default_factory=lambda: [[]])  # one for each cell
    names: list[str] = field(default_factory=lambda: [""])
    stop_file: Path | None = None  # its presence tells workers to stop
    parent: int = field(default_factory=os.getpid)
    # For workers that share neither the environment nor the disk. Never written to a file.
    environment: dict[str, str] = field(default_factory=dict, repr=False)
    exams: list[Exam | None] = field(default_factory=list, repr=False)

    def cell(self, number: int, folder: Path) -> Cell:
        from medqa_exp.tracking.cell import Cell
        from medqa_exp.tracking.connection import tracking_uri

        exam = self.exams[number] if self.exams else None
        uri, variant, name = tracking_uri(self.root), self.variants[number], self.names[number]
        return Cell(self.root, self.sweep, number, variant, folder, uri, exam, name=name)

    def __call__(self, config: DictConfig) -> Result:
        quiet_libraries()
        os.environ.update(self.environment)
        hydra = HydraConfig.get()
        settings = to_settings(config, hydra)
        number = hydra.job.num if len(self.variants) > 1 else 0
        from medqa_exp.run import run_cell

        with self._as_worker() if self.stop_file else nullcontext():
            result = run_cell(settings, self.cell(number, Path(hydra.runtime.output_dir)))
        if len(self.variants) > 1:
            self.announce(f"[{number + 1}/{len(self.variants)}] {result.name}: {result.status}")
        return result

    @contextmanager
    def _as_worker(self) -> Iterator[None]:
        """Share the machine, and stop when the command does."""
        assert self.stop_file is not None
        stop_file, done = self.stop_file, threading.Event()
        is_child = self.launcher == "joblib" and os.getpid() != self.parent

        def stopped() -> bool:
            return stop_file.exists() or (is_child and os.getppid() != self.parent)

        def watch() -> None:
            while not done.wait(0.3):
                if stopped():
                    return _thread.interrupt_main()

        if stopped():
            raise KeyboardInterrupt
        if self.launcher != "slurm":  # Slurm hands out the GPUs itself
            os.environ["MEDQA_WORKER"] = str(_worker_slot(stop_file.parent)[0])
        with interrupts_raise():
            threading.Thread(target=watch, daemon=True).start()
            try:
                yield
            finally:
                done.set()


@cache
def _worker_slot(folder: Path) -> tuple[int, Any]:
    """The lowest number that no other worker of this sweep holds, and the lock that holds it."""
    from filelock import FileLock, Timeout

    for slot in itertools.count():
        with suppress(Timeout):
            return slot, FileLock(folder / f".worker-{slot}.lock").acquire(blocking=False)
    raise AssertionError
