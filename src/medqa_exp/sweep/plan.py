"""Composing and checking every cell of a grid before the first one runs."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from medqa_exp.base.errors import MedqaError
from medqa_exp.base.ordering import grouped
from medqa_exp.config.overrides import as_users_type, keys_of, spell_out_models
from medqa_exp.config.schema import Settings
from medqa_exp.config.settings import check_together, to_settings
from medqa_exp.sweep.axes import cells_of

_SHOWN_ELSEWHERE = (
    "model",
    "model.id",
    "model.label",
    "model.price_prompt",
    "model.price_generated",
    "prompt",
    "protocol",
    "condition",
    "condition.name",
)


@dataclass(frozen=True)
class Planned:
    """A cell that has been checked."""

    settings: Settings
    folder: Path
    overrides: Sequence[str] = ()
    config: bytes = b""  # as Hydra composed it; pickled, it takes far less memory


def plan_one(config: DictConfig) -> list[Planned]:
    hydra = HydraConfig.get()
    settings = to_settings(config, hydra)
    check_together([settings], keys_of(hydra.overrides.task))
    return [Planned(settings, Path(hydra.runtime.output_dir))]


def plan_sweep(
    loader: Any, master: DictConfig, swept: Sequence[str], folder: Path
) -> list[Planned]:
    """`loader` is Hydra's, which knows of a search path only when it is given the overrides."""

    @cache
    def options(group: str) -> list[str]:
        return loader.get_group_options(group, overrides=list(master.hydra.overrides.hydra))

    cells = cells_of(swept, options)
    plan = []
    for number, cell in enumerate(cells):
        overrides = spell_out_models(cell, options)
        config = loader.load_sweep_config(master, overrides)
        config.hydra.job.id, config.hydra.job.num = number, number
        HydraConfig.instance().set_config(config)  # a user's keys may read ${hydra:...}
        settings, subdir = to_settings(config, config.hydra), str(config.hydra.sweep.subdir)
        plan.append(Planned(settings, folder / subdir, overrides, pickle.dumps(config)))
    check_together([one.settings for one in plan], keys_of(cells[0]))
    _refuse_one_table_for_two_exams([one.settings for one in plan])
    return plan


def _refuse_one_table_for_two_exams(cells: Sequence[Settings]) -> None:
    """Two files under one dataset's name share their ids, and so do a question's versions."""
    archives = (cell for cell in cells if cell.model.is_made_elsewhere)
    for same in grouped(archives, lambda x: (x.model.id, x.dataset.name, x.subset.pool)):
        exams = sorted({x.dataset.own_file(x.subset.pool) or x.dataset.name for x in same})
        conditions = sorted({x.condition.name for x in same})
        for kind, names in {"exam": exams, "condition": conditions}.items():
            if len(names) > 1 and same[0].model.build().has_only_ids(Path.cwd()):
                raise MedqaError(
                    f"{same[0].model.id} names its questions by id alone, and "
                    f"{' and '.join(names)} share their ids. Run it with the one {kind} that it "
                    "answers."
                )


def variants(plan: Sequence[Planned]) -> list[list[str]]:
    """For each cell, the swept overrides that its model, protocol and prompt do not show."""
    common = set.intersection(*(set(one.overrides) for one in plan))
    labelled = any(override.startswith("model.label=") for override in common)

    def tells_apart(override: str) -> bool:
        key = override.partition("=")[0]
        shown = key in _SHOWN_ELSEWHERE or key.startswith("protocol.")
        return override not in common and (not shown or (labelled and key.startswith("model")))

    return [[as_users_type(x) for x in one.overrides if tells_apart(x)] for one in plan]


def experiments(plan: Sequence[Planned]) -> list[str]:
    """The MLflow experiments that the cells log to."""
    return sorted({one.settings.tracking.experiment for one in plan})
