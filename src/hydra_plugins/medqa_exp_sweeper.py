"""Hydra's grid sweeper, with the launching left to medqa_exp.

Hydra has no hook that sees a sweep's results, or that fires after an error. Every Hydra
application in the environment imports this file, so it imports nothing of medqa_exp.
"""

from dataclasses import dataclass
from typing import Any

from hydra._internal.core_plugins import basic_sweeper
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser


class GridSweeper(basic_sweeper.BasicSweeper):
    def __init__(self, params: dict[str, str] | None) -> None:
        super().__init__(max_batch_size=None, params=params)

    def setup(self, *, hydra_context: Any, task_function: Any, config: Any) -> None:
        self.hydra_context, self.config, self.task = hydra_context, config, task_function

    def sweep(self, arguments: list[str]) -> None:
        assert self.hydra_context is not None
        parser = OverridesParser.create(self.hydra_context.config_loader)
        overrides = parser.parse_overrides([*self._parse_config(), *arguments])
        [cells] = self.split_arguments(overrides, max_batch_size=None)
        self.task.run_sweep(self.hydra_context, self.config, cells)


@dataclass
class GridSweeperConfig:
    _target_: str = f"{__name__}.GridSweeper"
    params: dict[str, str] | None = None


ConfigStore.instance().store(group="hydra/sweeper", name="medqa_exp", node=GridSweeperConfig)
