"""Composing and checking every cell of a grid before the first one runs."""

import os
import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from medqa_exp.base.errors import MedqaError
from medqa_exp.base.ordering import grouped
from medqa_exp.config.idle_keys import refuse_idle_keys
from medqa_exp.config.overrides import keys_of, spell_out_model
from medqa_exp.config.schema import USUAL_KEY, Settings
from medqa_exp.config.settings import to_settings
from medqa_exp.sweep.axes import cells_of

_SHOWN_ELSEWHERE = (
    "model",
    "model.id",
    "model.label",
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
    refuse_idle_keys([settings], keys_of(hydra.overrides.task))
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
        overrides = spell_out_model(cell, options)
        config = loader.load_sweep_config(master, overrides)
        config.hydra.job.id, config.hydra.job.num = number, number
        HydraConfig.instance().set_config(config)  # a user's keys may read ${hydra:...}
        settings, subdir = to_settings(config, config.hydra), str(config.hydra.sweep.subdir)
        plan.append(Planned(settings, folder / subdir, overrides, pickle.dumps(config)))
    refuse_idle_keys([one.settings for one in plan], keys_of(cells[0]))
    _refuse_one_key_for_two_hosts(plan)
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


def _refuse_one_key_for_two_hosts(plan: Sequence[Planned]) -> None:
    """The usual key goes to a second host only where the user has named it for each."""
    ours = (one for one in plan if one.settings.model.is_shipped)
    served = [x for x in ours if x.settings.model.used.get("api_key_variable") == USUAL_KEY]
    hosts = sorted({str(urlsplit(x.settings.model.used["base_url"]).hostname) for x in served})
    is_named = ("api_key_variable" in pickle.loads(x.config).model for x in served)
    if len(hosts) > 1 and os.environ.get(USUAL_KEY, "").strip() and not all(is_named):
        raise MedqaError(
            f"{USUAL_KEY} would be sent to {' and to '.join(hosts)}. Give each model its own "
            f"api_key_variable in its YAML file, or set model.api_key_variable to {USUAL_KEY} if "
            "they share that key, or to null if they need none."
        )


def variants(plan: Sequence[Planned]) -> list[list[str]]:
    """For each cell, the swept overrides that its model, protocol and prompt do not show."""
    common = set.intersection(*(set(one.overrides) for one in plan))
    labelled = any(override.startswith("model.label=") for override in common)

    def tells_apart(override: str) -> bool:
        key = override.partition("=")[0]
        shown = key in _SHOWN_ELSEWHERE or key.startswith("protocol.")
        return override not in common and (not shown or (labelled and key.startswith("model")))

    return [list(filter(tells_apart, one.overrides)) for one in plan]


def experiments(plan: Sequence[Planned]) -> list[str]:
    """The MLflow experiments that the cells log to."""
    return sorted({one.settings.tracking.experiment for one in plan})
