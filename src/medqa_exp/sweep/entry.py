"""Hydra's own entry point, with a `Grid` as its task."""

import sys
from collections.abc import Sequence
from functools import partial

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.plugins import Plugins
from omegaconf import DictConfig, OmegaConf

from medqa_exp.config.compose import group_options
from medqa_exp.config.messages import config_errors
from medqa_exp.config.overrides import spell_out_model
from medqa_exp.config.shipped import CONF
from medqa_exp.errors import MedqaError, unwritable
from medqa_exp.process import default_variables
from medqa_exp.sweep.grid import Grid


def run_through_hydra(
    grid: Grid, overrides: Sequence[str], flags: Sequence[str], config_dir: str | None
) -> None:
    """A flag such as `--cfg` makes Hydra print, and leaves the grid empty."""
    refusals: list[MedqaError] = []

    def task(config: DictConfig) -> None:
        try:
            grid.run_one(config)
        except MedqaError as error:  # past Hydra, which would put a line of its own first
            refusals.append(error)

    task.run_sweep = grid.run_sweep  # type: ignore[attr-defined]  # for the sweeper plugin
    _ready_launchers()
    sys.argv[1:] = spell_out_model(overrides, partial(group_options, overrides, config_dir))
    sys.argv += flags
    try:
        with config_errors(), default_variables({"HYDRA_FULL_ERROR": "1"}):  # errors come to us
            hydra.main(str(CONF), "config", version_base="1.3")(task)()
    except OSError as error:  # Hydra writes its own files before any cell runs
        raise MedqaError(unwritable(error.filename or "the output folder", error)) from error
    for refusal in refusals:
        raise refusal


def _ready_launchers() -> None:
    """Lay conf/hydra/ready/ over the defaults of each launcher that is installed.

    A file of the same name in hydra/launcher/ would replace the plugin's schema instead.
    """
    Plugins.instance()  # makes the plugins store their configs
    store = ConfigStore.instance()
    for name in store.list("hydra/launcher"):
        if (ready := CONF / "hydra" / "ready" / name).is_file():
            defaults = store.load(f"hydra/launcher/{name}").node
            store.store(name, OmegaConf.merge(defaults, OmegaConf.load(ready)), "hydra/launcher")
