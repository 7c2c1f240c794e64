"""The parent's side of a command: plan, open the store, launch, collect."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from medqa_exp.base.errors import MedqaError, explain
from medqa_exp.config.compose import new_command
from medqa_exp.sweep.job import Job
from medqa_exp.sweep.launch import check_store_is_shared, launch, launcher_name
from medqa_exp.sweep.plan import Planned, experiments, plan_one, plan_sweep, variants
from medqa_exp.tracking.result import Result

_SENT = {
    "model": "Questions",
    "judge": "For the judge, questions, their options and the model's replies, but never the "
    "answer key,",
    "embedder": "For the embedder, test and train questions without their options",
}


class Grid:
    """One command's cells. `announce` gets a line as each cell of a sweep ends."""

    def __init__(self, announce: Callable[[str], None]) -> None:
        self.id = new_command()
        self.folder = Path()
        self._store_uri, self._experiment_id = "", ""
        self.results: list[Result] = []
        self.folders: list[Path] = []  # of the cells
        self._job = Job(Path.cwd(), self.id, announce)

    @property
    def variants(self) -> list[list[str]]:
        """For each cell, the swept overrides that its labels do not show."""
        return self._job.variants

    @property
    def runs_page(self) -> str:
        """How to see this command's runs in MLflow. Those that it resumed are other sweeps' too."""
        from medqa_exp.tracking.connection import runs_page
        from medqa_exp.tracking.store import RESUMED_BY

        query = f"tags.sweep = '{self.id}'"
        if any(result.resumed for result in self.results):
            query = f"tags.`{RESUMED_BY}{self.id}` = 'true'"
        return runs_page(self._store_uri, self._experiment_id, query)

    def run_one(self, config: DictConfig) -> None:
        hydra = HydraConfig.get()
        if hydra.mode != RunMode.RUN:
            raise MedqaError("A sweep needs the default hydra/sweeper, which gathers its results.")
        if launcher_name(hydra) != "basic":
            raise MedqaError("Hydra uses a launcher only in a sweep: add -m.")
        self.folder, plan = Path(hydra.run.dir), plan_one(config)
        self.folders = [one.folder for one in plan]
        self._open_store(plan, hydra)
        self._name_servers(plan)
        from medqa_exp.sweep import collect  # not before: a mistake is to be answered at once

        try:
            self.results = [self._job(config)]
        except KeyboardInterrupt:
            self.results = list(collect.after_a_stop(self._job, plan))
            raise

    def run_sweep(self, context: Any, master: DictConfig, overrides: Sequence[str]) -> None:
        job, self.folder = self._job, Path(master.hydra.sweep.dir)
        plan = plan_sweep(context.config_loader, master, overrides, job.root / self.folder)
        job.launcher, job.variants = launcher_name(master.hydra), variants(plan)
        self.folders = [one.folder for one in plan]
        self._open_store(plan, master.hydra)
        self._name_servers(plan)
        from medqa_exp.sweep import collect
        from medqa_exp.sweep.forecast import forecast
        from medqa_exp.tracking.naming import run_names

        for line in forecast([one.settings for one in plan], job.root):
            job.announce(line)
        job.names = run_names([one.settings for one in plan], job.variants)
        self.folder.mkdir(parents=True, exist_ok=True)
        OmegaConf.save(master, self.folder / "multirun.yaml")
        try:
            self.results = launch(job, plan, context, master)
        except BaseException as error:
            self.results = list(collect.after_a_stop(job, plan))
            if isinstance(error, OSError | KeyboardInterrupt):
                raise
            raise MedqaError(f"The sweep stopped early: {explain(error)[:300]}") from error
        finally:
            if job.launcher == "ray":
                collect.keep_copies(plan, self.results)
            collect.join_the_resumed(job, self.results)

    def _open_store(self, plan: Sequence[Planned], hydra: Any) -> None:
        """A store that cannot take the results is reported before any compute."""
        from medqa_exp.tracking.connection import tracking_uri
        from medqa_exp.tracking.store import Store

        store = Store(tracking_uri(self._job.root), self._job.root)
        check_store_is_shared(hydra, store.uri)
        ids = [store.prepare(name) for name in experiments(plan)]
        self._store_uri, self._experiment_id = store.uri, ids[0]

    def _name_servers(self, plan: Sequence[Planned]) -> None:
        models = (model for one in plan for model in one.settings.models.values())
        served = sorted({(x.role, x.used["base_url"]) for x in models if x.used.get("base_url")})
        is_alone = len({address for _, address in served}) == 1
        for role, address in served:
            only = ", and to no other address" if is_alone else ""
            self._job.announce(f"{_SENT[role]} are sent to {address}{only}.")
