"""How a number was made: the params and tags of a run."""

import os
import platform
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from medqa_exp.base.errors import masked
from medqa_exp.base.hub import local_folder
from medqa_exp.config import reference
from medqa_exp.config.schema import SPLITS, MetricSettings, ProtocolSettings, Settings, as_list
from medqa_exp.contamination.overlap import training_overlap
from medqa_exp.data.subset import Exam
from medqa_exp.identity import identify
from medqa_exp.models.capabilities import GENERATE, ModelInfo
from medqa_exp.models.checkpoints import series_and_step
from medqa_exp.prompts import Prompt

_LIBRARIES = ("medqa-exp", "torch", "transformers", "scikit-learn", "numpy", "datasets", "mlflow")


def protocol_label(protocol: ProtocolSettings) -> str:
    """Such as `zero_shot` or `few_shot(shots=3)`."""
    shown = getattr(protocol.build(), "unusual", protocol.used)
    shown = {key: protocol.written.get(key, value) for key, value in shown.items()}
    if not shown or shown == reference.PROTOCOLS.get(protocol.name):
        return protocol.name
    return f"{protocol.name}({', '.join(f'{key}={x}' for key, x in shown.items())})"


def parameters(settings: Settings) -> dict[str, Any]:
    """The settings that this cell uses, flat. The others are left out."""
    dataset, subset, model = settings.dataset, settings.subset, settings.model
    protocol, prompt = settings.protocol.build(), Prompt.of(settings.prompt)
    method = {
        **{f"protocol.{key}": value for key, value in settings.protocol.recorded.items()},
        **{f"prompt.{key}": value for key, value in prompt.used(*protocol.templates).items()},
    }
    params = {
        "model": model.name,
        "protocol": settings.protocol.name,
        "prompt": prompt.name,
        "dataset": dataset.name,
        "dataset.label": dataset.label_of(subset.pool),
        "dataset.published": dataset.published,
        f"dataset.{subset.pool}_file": dataset.own_file(subset.pool),
        "subset.pool": subset.pool,
        "subset.seed": subset.seed,
        "subset.n_test": subset.n_test or "all",
        "model.id": model.id,
        "model.preset": model.preset,
        **{f"model.{key}": value for key, value in model.recorded.items() if value != {}},
        **({"prompt.marks": prompt.marks} if model.is_saved else method),
        **{
            f"metric.{key}": getattr(settings.metric, key)
            for key in ("resamples", "confidence", "seed")
        },
        "metric.functions": ", ".join(settings.metric.functions) or None,
        "tracking.replies": (settings.tracking.replies and protocol.capability == GENERATE) or None,
    }
    for name, group in {"model": model, "protocol": settings.protocol}.items():
        if not group.is_shipped:
            params[f"{name}._target_"] = group._target_
    if protocol.n_train != 0:
        params |= {f"dataset.{pool}_file": dataset.own_file(pool) for pool in SPLITS}
        params["subset.train_seed"] = subset.seed_for_train
    if protocol.n_train is None:
        params["subset.n_train"] = subset.n_train or "all"
    return {key: value for key, value in params.items() if value is not None}


def environment() -> dict[str, Any]:
    """The tags of this machine, process and installation."""
    return {"host": platform.node(), "pid": os.getpid(), **_versions()}


@cache
def _versions() -> dict[str, str]:
    versions = {f"version.{name}": version(name) for name in _LIBRARIES}
    return versions | {"version.python": platform.python_version()}


def provenance(settings: Settings, exam: Exam, info: ModelInfo, root: Path) -> dict[str, Any]:
    """The tags that are known once the questions and the model's files are."""
    dataset, model, prompt = settings.dataset, settings.model, Prompt.of(settings.prompt)
    names = [*as_list(dataset.aliases), *as_list(dataset.id)]
    overlap = training_overlap(model.id, info.cards, names, model.trained_on, root)
    templates = settings.protocol.build().templates
    is_reference_prompt = prompt.used(*templates) == Prompt().used(*templates)
    source = info.source or model.id
    departures = _departures(settings, exam, info, is_reference_prompt)
    return {
        "training_overlap": overlap.flag,
        "training_overlap_evidence": overlap.evidence,
        "reference_protocol": not departures,
        "off_reference": ", ".join(departures),
        "model_source": source if model.recorded == model.used else masked(source),
        "model_revision": info.revision,
        **(series_and_step(folder, root) if (folder := local_folder(model.id, root)) else {}),
        "dtype": info.dtype or "",
        **({"quantization": info.quantization} if info.quantization else {}),
        "window": info.window or "unlimited",
        **identify(settings, exam, info),
        "prompt_label": "reference" if is_reference_prompt else prompt.name,
        "control": prompt.control and not is_reference_prompt,
        **{f"{role}_source": origin.source for role, origin in exam.origins.items()},
        **{f"{role}_layout": origin.layout for role, origin in exam.origins.items()},
    }


def _departures(
    settings: Settings, exam: Exam, info: ModelInfo, is_reference_prompt: bool
) -> list[str]:
    """Which of the things that the cell used differ from the reference benchmark's."""
    subset, protocol = settings.subset, settings.protocol
    train_subset = (subset.seed_for_train, len(exam.train)) == (reference.SEED, reference.N_TRAIN)
    origins = {role: x for role, x in exam.origins.items() if role in (subset.pool, "train")}
    as_reference = {
        "dataset": settings.dataset.name == reference.DATASET,
        "pool": subset.pool == "test",
        **{f"{role} file": x.sha256 == reference.SHA256[role] for role, x in origins.items()},
        "subset": (subset.seed, len(exam.test)) == (reference.SEED, reference.N_TEST),
        "train subset": protocol.build().n_train is not None or train_subset,
        "protocol": protocol.is_shipped and reference.PROTOCOLS.get(protocol.name) == protocol.used,
        "prompt": is_reference_prompt,
        "made elsewhere": not settings.model.is_saved,
        "window": not info.window_is_lowered,
        "interval": settings.metric == MetricSettings(functions=settings.metric.functions),
    }
    return [name for name, same in as_reference.items() if not same]
