"""The parent's side of a command: check every cell, launch them, and gather what they left."""

from __future__ import annotations

import os
import pickle
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.core.utils import run_job
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from medqa_exp.cli.job import Job
from medqa_exp.config import cell_settings, to_settings, without_hydra
from medqa_exp.errors import MedqaError, explain
from medqa_exp.progress import progress
from medqa_exp.protocols import build_protocol
from medqa_exp.settings import Settings, digest
from medqa_exp.tracking.result import Result, read_result, write_result

if TYPE_CHECKING:
    from medqa_exp.tracking.store import Store, StoredRun

_LAUNCHERS = {
    "BasicLauncher": "basic",
    "JoblibLauncher": "joblib",
    "LocalLauncher": "local",
    "SlurmLauncher": "slurm",
    "RayLauncher": "ray",
}
_SHOWN_ELSEWHERE = ("model", "model.id", "model.label", "prompt", "protocol")
_SENT_TO_RAY = ("MLFLOW_", "HF_TOKEN")


@dataclass(frozen=True)
class Planned:
    settings: Settings
    folder: Path
    config: bytes = b""  # as Hydra composed it; pickled, it takes far less memory


class Grid:
    def __init__(self, sweep: str) -> None:
        self.job = Job(Path.cwd(), sweep)
        self.folder = Path()
        self.runs_page = ""
        self.results: list[Result] = []

    def run_one(self, config: DictConfig) -> None:
        hydra = HydraConfig.get()
        if hydra.mode != RunMode.RUN:
            raise MedqaError("A sweep needs the default hydra/sweeper, which gathers its results.")
        if _launcher(hydra) != "basic":
            raise MedqaError("Hydra uses a launcher only in a sweep: add -m.")
        self.folder = Path(hydra.run.dir)
        plan = [Planned(to_settings(config, hydra.runtime.choices), Path(hydra.runtime.output_dir))]
        self._open_store(plan)
        try:
            self.results = [self.job(config)]
        except KeyboardInterrupt:
            self._gather(plan)
            raise

    def run_sweep(self, context: Any, config: DictConfig, cells: Sequence[Sequence[str]]) -> None:
        job, self.folder = self.job, Path(config.hydra.sweep.dir)
        plan = [self._plan(context, config, cell, number) for number, cell in enumerate(cells)]
        job.launcher, job.variants = _launcher(config.hydra), _variants(cells)
        self._check_launcher(config.hydra.launcher)
        self._open_store(plan)
        self.folder.mkdir(parents=True, exist_ok=True)
        OmegaConf.save(config, self.folder / "multirun.yaml")
        if job.launcher == "ray":
            self._pack_for_ray(plan)
        elif job.launcher != "basic":
            job.stop_file = self.folder.resolve() / f".stop-{job.sweep}"
        try:
            if job.launcher == "basic":
                self.results = [self._run_here(context, one) for one in plan]
            else:
                launcher = Plugins.instance().instantiate_launcher(context, job, config)
                with progress(f"{len(cells)} cells with {job.launcher}"):
                    self.results = [one.return_value for one in launcher.launch(cells, 0)]
        except BaseException as error:
            self._stop_workers()
            self._gather(plan)
            if isinstance(error, OSError | KeyboardInterrupt):
                raise
            raise MedqaError(f"The sweep stopped early: {explain(error)[:300]}") from error
        finally:
            if job.launcher == "ray":
                self._keep_copies(plan)

    def _plan(self, context: Any, master: DictConfig, cell: Sequence[str], number: int) -> Planned:
        config = context.config_loader.load_sweep_config(master, list(cell))
        config.hydra.job.id, config.hydra.job.num = number, number
        settings = cell_settings(config)
        HydraConfig.instance().set_config(config)  # a user's subdir may read ${hydra:...}
        folder = self.job.root / self.folder / str(config.hydra.sweep.subdir)
        return Planned(settings, folder, pickle.dumps(config))

    def _run_here(self, context: Any, cell: Planned) -> Result:
        """What Hydra's basic launcher does, less composing the config a second time."""
        config = pickle.loads(cell.config)
        ended = run_job(self.job, config, "hydra.sweep.dir", "hydra.sweep.subdir", context)
        return ended.return_value

    def _store(self) -> Store:
        from medqa_exp.tracking.connection import tracking_uri
        from medqa_exp.tracking.store import Store

        return Store(tracking_uri(self.job.root), self.job.root)

    def _open_store(self, plan: Sequence[Planned]) -> None:
        """A store that is down is reported before any compute."""
        from medqa_exp.tracking.connection import runs_page

        store = self._store()
        ids = [store.experiment(name) for name in _experiments(plan)]
        self.runs_page = runs_page(store.uri, ids[0])

    def _check_launcher(self, settings: DictConfig) -> None:
        from medqa_exp.tracking.connection import is_server, sqlite_file

        uri, launcher = self._store().uri, self.job.launcher
        on_cluster = launcher == "ray" and settings.ray.init.get("address") != "local"
        if (on_cluster and not is_server(uri)) or (launcher == "slurm" and sqlite_file(uri)):
            raise MedqaError(
                "Workers on other machines cannot share a local store, such as SQLite's. Start "
                "`mlflow server` where they can reach it, and set "
                "MLFLOW_TRACKING_URI=http://HOST:PORT."
            )

    def _pack_for_ray(self, plan: Sequence[Planned]) -> None:
        from medqa_exp.data.subset import Exam, load_exam

        job = self.job
        job.environment = {k: v for k, v in os.environ.items() if k.startswith(_SENT_TO_RAY)}
        exams: dict[str, Exam | None] = {}
        for settings in (one.settings for one in plan):
            n_train = build_protocol(settings.protocol).n_train
            key = digest(asdict(settings.dataset), asdict(settings.subset), n_train)
            if key not in exams:
                exams[key] = None
                with suppress(MedqaError):  # the cell tries for itself, and fails with the reason
                    exams[key] = load_exam(settings.dataset, settings.subset, job.root, n_train)
            job.exams.append(exams[key])

    def _stop_workers(self) -> None:
        if self.job.stop_file:
            with suppress(OSError):
                self.job.stop_file.touch()
        if self.job.launcher == "ray" and "ray" in sys.modules:
            sys.modules["ray"].shutdown()  # the cluster ends a departed driver's tasks

    def _gather(self, plan: Sequence[Planned]) -> None:
        """After a stop no return values come, so read the store, and failing that the disk."""
        from medqa_exp.tracking.recording import blank_result

        store, runs = self._store(), list["StoredRun"]()
        with suppress(MedqaError):
            runs = store.search(_experiments(plan), f"tags.sweep = '{self.job.sweep}'")
            store.close(runs)
        finished = {run.tags["cell"]: run for run in runs if run.status == "FINISHED"}
        for number, one in enumerate(plan):
            cell = self.job.cell(number, one.folder)
            result = blank_result(one.settings, build_protocol(one.settings.protocol), cell)
            with suppress(MedqaError):
                if run := finished.get(result.tags["cell"]):
                    result = store.fetch(run)
                elif (saved := read_result(one.folder)).tags["sweep"] == cell.sweep or (
                    one.settings.resume and saved.name == result.name
                ):
                    result = saved
            if result.status == "finished" and result.mlflow_run_id is None:
                result.logging_error = result.logging_error or "the command ended first"
            self.results.append(result)

    def _keep_copies(self, plan: Sequence[Planned]) -> None:
        """Write here what remote workers wrote on their own disks."""
        for one, result in zip(plan, self.results, strict=False):
            if result.started_ms:
                write_result(result, one.folder)
                (one.folder / ".hydra").mkdir(exist_ok=True)
                config = without_hydra(pickle.loads(one.config))
                OmegaConf.save(config, one.folder / ".hydra" / "config.yaml")


def _launcher(hydra: Any) -> str:
    return _LAUNCHERS.get(hydra.launcher._target_.rpartition(".")[2], "another launcher")


def _experiments(plan: Sequence[Planned]) -> list[str]:
    return sorted({one.settings.tracking.experiment for one in plan})


def _variants(cells: Sequence[Sequence[str]]) -> list[str]:
    """For each cell, the swept settings that its model, protocol and prompt do not show."""
    common = set.intersection(*map(set, cells))
    labelled = any(override.startswith("model.label=") for override in common)

    def tells_apart(override: str) -> bool:
        key = override.partition("=")[0]
        shown = key in _SHOWN_ELSEWHERE or key.startswith("protocol.")
        return override not in common and (not shown or (labelled and key.startswith("model")))

    return [" ".join(filter(tells_apart, cell)) for cell in cells]
