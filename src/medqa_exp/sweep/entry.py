"""Hydra's own entry point, with a `Grid` as its task."""

import sys
from collections.abc import Sequence
from functools import partial
from typing import Any

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.plugins import Plugins
from hydra.experimental.callback import Callback
from omegaconf import DictConfig, OmegaConf

from medqa_exp.base.errors import MedqaError, unwritable
from medqa_exp.base.process import default_variables
from medqa_exp.config.compose import PRIMARY, group_options, with_search_path
from medqa_exp.config.messages import config_errors
from medqa_exp.config.overrides import spell_out_models
from medqa_exp.config.settings import as_written
from medqa_exp.config.shipped import CONF
from medqa_exp.config.variables import refuse_secrets
from medqa_exp.sweep.grid import Grid

_GUARD = f"++hydra.callbacks.secrets._target_={__name__}.SecretsGuard"


class SecretsGuard(Callback):
    """Sees a config before Hydra copies it to the output folder."""

    def on_run_start(self, config: DictConfig, **_: Any) -> None:
        try:
            refuse_secrets(as_written(config))
        except MedqaError as error:  # Hydra would turn an Exception into a warning, and go on
            raise SystemExit(f"Error: {error}") from None

    on_multirun_start = on_run_start


def run_through_hydra(
    grid: Grid,
    overrides: Sequence[str],
    flags: Sequence[str],
    config_dir: str | None,
    search_path: Sequence[str] = (),
) -> None:
    """A flag such as `--cfg` makes Hydra print, and leaves the grid empty.

    `search_path` is that of the user's primary config, which Hydra would drop for ours.
    """
    refusals: list[MedqaError] = []

    def task(config: DictConfig) -> None:
        try:
            grid.run_one(config)
        except MedqaError as error:  # past Hydra, which would put a line of its own first
            refusals.append(error)

    task.run_sweep = grid.run_sweep  # type: ignore[attr-defined]  # for the sweeper plugin
    _ready_launchers()
    overrides = spell_out_models(overrides, partial(group_options, overrides, config_dir))
    sys.argv[1:] = [*with_search_path(overrides, search_path), _GUARD, *flags]
    try:
        with config_errors(), default_variables({"HYDRA_FULL_ERROR": "1"}):  # errors come to us
            hydra.main(None, PRIMARY, version_base="1.3")(task)()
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
