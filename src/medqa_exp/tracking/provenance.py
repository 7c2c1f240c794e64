"""A run's params and tags. They are for people and their scripts: we read the set-up instead."""

import os
import platform
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from medqa_exp.config.schema import SPLITS, Settings, as_list
from medqa_exp.contamination.overlap import training_overlap
from medqa_exp.data.questions import fingerprint
from medqa_exp.data.subset import Exam
from medqa_exp.models.capabilities import GENERATE, ModelInfo
from medqa_exp.setup import Setup
from medqa_exp.setup.facts import FACTS

_LIBRARIES = ("medqa-exp", "torch", "transformers", "scikit-learn", "numpy", "datasets", "mlflow")


def parameters(setup: Setup, settings: Settings) -> dict[str, Any]:
    """The settings that this cell uses, flat."""
    params = {
        **{kind: setup[kind].name for kind in setup.factors},
        "prompt": settings.prompt.name,
        "condition": settings.condition.name,
        "dataset": setup.dataset,
        "dataset.label": setup["exam"].name,
        **{name: key.value for name, key in setup.keys.items() if "." in name},
        **{f"metric.{name}": value for name, value in vars(setup.metric).items()},
        "metric.functions": ", ".join(setup.metric.functions),
    }
    if setup["model"].is_made_elsewhere:  # under a prompt and a decoding that we cannot vouch for
        method = (name for name in params if name.startswith(("protocol.", "prompt.")))
        params |= dict.fromkeys(method) | {"prompt.marks": settings.prompt.marks}
    if "dataset.train_file" in params:
        params |= {f"dataset.{pool}_file": settings.dataset.own_file(pool) for pool in SPLITS}
    if settings.tracking.replies and settings.protocol.build().capability == GENERATE:
        params["tracking.replies"] = True
    return params | _place_in_training(setup)


def setup_tags(setup: Setup) -> dict[str, Any]:
    return {
        "identity": setup.identity,
        "items_fingerprint": setup["exam"].fingerprint,
        **{f"{kind}_fingerprint": setup[kind].fingerprint for kind in setup.factors},
        **{name: setup.keys[name].value for name in FACTS if name in setup.keys},
        "model_source": setup["model"].source,
        "prompt_label": setup["prompt"].name,
        "control": setup.is_control,
        "reference_protocol": not setup.off_reference,
        "off_reference": ", ".join(setup.off_reference),
        **_place_in_training(setup),
    }


def _place_in_training(setup: Setup) -> dict[str, Any]:
    place = setup.checkpoint
    return {"series": place.series, "step": place.step} if place else {}


def findings(settings: Settings, exam: Exam, info: ModelInfo, root: Path) -> dict[str, Any]:
    """The tags that say what the model's card declares, and how the questions were read."""
    dataset, model = settings.dataset, settings.model
    names = [*as_list(dataset.aliases), *as_list(dataset.id)]
    overlap = training_overlap(model.id, info.cards, names, model.trained_on, root)
    return {
        "training_overlap": overlap.flag,
        "training_overlap_evidence": overlap.evidence,
        "train_fingerprint": fingerprint(exam.train),
        **{f"{role}_source": origin.source for role, origin in exam.origins.items()},
        **{f"{role}_layout": origin.layout for role, origin in exam.origins.items()},
    }


def environment() -> dict[str, Any]:
    """The tags of this machine, process and installation."""
    return {"host": platform.node(), "pid": os.getpid(), **_versions()}


@cache
def _versions() -> dict[str, str]:
    versions = {f"version.{name}": version(name) for name in _LIBRARIES}
    return versions | {"version.python": platform.python_version()}
