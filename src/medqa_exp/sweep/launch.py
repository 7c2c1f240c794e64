"""Running planned cells: here, or through one of Hydra's launchers."""

import os
import pickle
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from hydra.core.plugins import Plugins
from hydra.core.utils import run_job
from omegaconf import DictConfig

from medqa_exp.base.errors import MedqaError
from medqa_exp.base.progress import progress
from medqa_exp.config.schema import USUAL_KEY
from medqa_exp.config.settings import as_written
from medqa_exp.config.variables import texts_in, variables_in
from medqa_exp.sweep.job import Job
from medqa_exp.sweep.plan import Planned
from medqa_exp.tracking.result import Result

_LAUNCHERS = {
    "BasicLauncher": "basic",
    "JoblibLauncher": "joblib",
    "LocalLauncher": "local",
    "SlurmLauncher": "slurm",
    "RayLauncher": "ray",
}
_SENT_TO_RAY = ("MLFLOW_", "HF_TOKEN")


def launcher_name(hydra: Any) -> str:
    return _LAUNCHERS.get(hydra.launcher._target_.rpartition(".")[2], "another launcher")


def check_store_is_shared(hydra: Any, uri: str) -> None:
    """Refuse a store that the launcher's workers could not reach."""
    from medqa_exp.tracking.connection import is_server, sqlite_file

    launcher = launcher_name(hydra)
    on_cluster = launcher == "ray" and hydra.launcher.ray.init.get("address") != "local"
    if (on_cluster and not is_server(uri)) or (launcher == "slurm" and sqlite_file(uri)):
        raise MedqaError(
            "Workers on other machines cannot share a local store, such as SQLite's. Start "
            "`mlflow server` where they can reach it, and set "
            "MLFLOW_TRACKING_URI=http://HOST:PORT."
        )


def launch(job: Job, plan: Sequence[Planned], context: Any, master: DictConfig) -> list[Result]:
    """Each cell's result. Whatever ends this early also stops the workers."""
    if job.launcher == "basic":  # what Hydra's own does, less composing each config again
        where = ("hydra.sweep.dir", "hydra.sweep.subdir")
        return [run_job(job, pickle.loads(x.config), *where, context).return_value for x in plan]
    if job.launcher == "ray":
        _pack_for_ray(job, plan)
    else:
        job.stop_file = (job.root / master.hydra.sweep.dir).resolve() / f".stop-{job.sweep}"
    try:
        launcher = Plugins.instance().instantiate_launcher(context, job, master)
        with progress(f"{len(plan)} cells with {job.launcher}"):
            return [one.return_value for one in launcher.launch([x.overrides for x in plan], 0)]
    except BaseException:
        if job.stop_file:
            with suppress(OSError):
                job.stop_file.touch()
        elif "ray" in sys.modules:
            sys.modules["ray"].shutdown()  # the cluster ends a departed driver's tasks
        raise


def _pack_for_ray(job: Job, plan: Sequence[Planned]) -> None:
    from medqa_exp.sweep.exams import exam_loader

    named = {name for one in plan for name in _variables(one)}
    job.environment = {
        name: x for name, x in os.environ.items() if name in named or name.startswith(_SENT_TO_RAY)
    }
    job.exams += map(exam_loader(job.root), (one.settings for one in plan))


def _variables(cell: Planned) -> list[str]:
    """Those that its config reads, which a worker composes again, and those that a server gets."""
    models = [model.used for model in cell.settings.models.values()]
    sent = [[x.get("api_key_variable", USUAL_KEY), x.get("header_variables")] for x in models]
    return [*variables_in(as_written(pickle.loads(cell.config))), *texts_in(sent)]
