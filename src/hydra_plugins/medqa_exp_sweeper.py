"""A grid sweeper that leaves the launching to medqa_exp.

Hydra has no hook that sees a sweep's results, or that fires after an error. Every Hydra
application in the environment imports this file, so it imports nothing of medqa_exp.
"""

from dataclasses import dataclass
from itertools import product
from typing import Any

from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from hydra.plugins.sweeper import Sweeper


class GridSweeper(Sweeper):
    def __init__(self, params: dict[str, str] | None) -> None:
        self.preset = [f"{key}={values}" for key, values in (params or {}).items()]

    def setup(self, *, hydra_context: Any, task_function: Any, config: Any) -> None:
        self.context, self.config, self.task = hydra_context, config, task_function

    def sweep(self, arguments: list[str]) -> None:
        parser, axes = OverridesParser.create(self.context.config_loader), {}
        for override in parser.parse_overrides([*self.preset, *arguments]):  # a key's last wins
            if not override.is_sweep_override():
                values = [override.get_value_element_as_str()]
            elif override.is_discrete_sweep():
                values = list(override.sweep_string_iterator())
            else:
                raise HydraException(f"{override.input_line} is no grid: list its values.")
            key = override.get_key_element()
            axes[key] = [f"{key}={value}" for value in values]
        self.task.run_sweep(self.context, self.config, list(product(*axes.values())))


@dataclass
class GridSweeperConfig:
    _target_: str = f"{__name__}.GridSweeper"
    params: dict[str, str] | None = None


ConfigStore.instance().store(group="hydra/sweeper", name="medqa_exp", node=GridSweeperConfig)
