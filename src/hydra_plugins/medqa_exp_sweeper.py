"""A sweeper that leaves the grid and the launching to medqa_exp.

Hydra has no hook that sees a sweep's results, or that fires after an error. Every Hydra
application in the environment imports this file, so it imports nothing of medqa_exp.
"""

from dataclasses import dataclass
from typing import Any

from hydra.core.config_store import ConfigStore
from hydra.plugins.sweeper import Sweeper


class GridSweeper(Sweeper):
    def __init__(self, params: dict[str, str] | None) -> None:
        self.preset = [f"{key}={values}" for key, values in (params or {}).items()]

    def setup(self, *, hydra_context: Any, task_function: Any, config: Any) -> None:
        self.context, self.config, self.task = hydra_context, config, task_function

    def sweep(self, arguments: list[str]) -> None:
        """The first key varies slowest, so that an experiment loads each model only once."""
        models = [x for x in arguments if self.preset and x.startswith(("model=", "model.id="))]
        self.task.run_sweep(self.context, self.config, [*models, *self.preset, *arguments])


@dataclass
class GridSweeperConfig:
    _target_: str = f"{__name__}.GridSweeper"
    params: dict[str, str] | None = None


ConfigStore.instance().store(group="hydra/sweeper", name="medqa_exp", node=GridSweeperConfig)
