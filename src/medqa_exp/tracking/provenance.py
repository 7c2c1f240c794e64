"""How a number was made: the params and tags of a run."""

import os
import platform
from dataclasses import asdict
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from medqa_exp import reference
from medqa_exp.data.questions import fingerprint
from medqa_exp.data.subset import Exam
from medqa_exp.models.model import Model
from medqa_exp.models.overlap import training_overlap
from medqa_exp.prompts import Prompt
from medqa_exp.protocols import ExamProtocol
from medqa_exp.settings import MetricSettings, Settings, as_list, digest

_LIBRARIES = ("medqa-exp", "torch", "transformers", "scikit-learn", "numpy", "datasets", "mlflow")


def protocol_label(name: str, protocol: ExamProtocol) -> str:
    """Such as `zero_shot` or `few_shot(shots=3)`."""
    used = asdict(protocol)
    if not used or used == reference.PROTOCOLS.get(name):
        return name
    return f"{name}({', '.join(f'{key}={value}' for key, value in used.items())})"


def parameters(settings: Settings, protocol: ExamProtocol) -> dict[str, Any]:
    """The settings that this cell uses, flat. The others are left out."""
    dataset, subset, model = settings.dataset, settings.subset, settings.model
    params = {
        "model": model.label or model.id,
        "protocol": settings.protocol.name,
        "prompt": settings.prompt.name,
        "dataset": dataset.name,
        "dataset.test_file": dataset.test_file,
        "subset.seed": subset.seed,
        "subset.n_test": subset.n_test or "all",
        "model.id": model.id,
        "model.preset": model.preset,
        "model.tokenizer": model.tokenizer,
        "model.max_length": model.max_length,
        **{f"protocol.{key}": value for key, value in asdict(protocol).items()},
        **{f"prompt.{key}": x for key, x in settings.prompt.used(*protocol.templates).items()},
        **{
            f"metric.{key}": getattr(settings.metric, key)
            for key in ("resamples", "confidence", "seed")
        },
        "metric.functions": ", ".join(settings.metric.functions) or None,
    }
    if protocol.n_train != 0:
        params["dataset.train_file"] = dataset.train_file
        params["subset.train_seed"] = subset.seed_for_train
    if protocol.n_train is None:
        params["subset.n_train"] = subset.n_train or "all"
    return {key: value for key, value in params.items() if value is not None}


def environment() -> dict[str, Any]:
    return {"host": platform.node(), "pid": os.getpid(), **_versions()}


@cache
def _versions() -> dict[str, str]:
    versions = {f"version.{name}": version(name) for name in _LIBRARIES}
    return versions | {"version.python": platform.python_version()}


def provenance(
    settings: Settings, protocol: ExamProtocol, exam: Exam, model: Model, root: Path
) -> dict[str, Any]:
    """The tags that are known once the questions and the model's files are."""
    dataset, templates = settings.dataset, settings.prompt.used(*protocol.templates)
    names = [*as_list(dataset.aliases), *as_list(dataset.id)]
    overlap = training_overlap(model.checkpoint, names, settings.model.trained_on, root)
    items, train = fingerprint(exam.test), fingerprint(exam.train)
    top = model.checkpoint.top
    is_reference_prompt = templates == Prompt().used(*protocol.templates)
    # Examples are read in order, which a fingerprint in id order does not show.
    method = [settings.protocol.name, asdict(protocol), train, [x.item.id for x in exam.train]]
    identity = digest(items, model.identity, templates, method)
    departures = _departures(settings, protocol, exam, model, is_reference_prompt)
    return {
        "training_overlap": overlap.flag,
        "training_overlap_evidence": overlap.evidence,
        "reference_protocol": not departures,
        "off_reference": ", ".join(departures),
        "items_fingerprint": items,
        "train_fingerprint": train,
        "model_source": top.name if top.on_hub else top.folder.resolve(),
        "model_revision": top.revision,
        "dtype": model.dtype,
        "window": model.window or "unlimited",
        "model_fingerprint": digest(model.identity),
        "prompt_fingerprint": digest(templates),
        "protocol_fingerprint": digest(method),
        "identity": identity,
        "resume_key": digest(identity, asdict(settings.metric)),
        "prompt_label": "reference" if is_reference_prompt else settings.prompt.name,
        "control": settings.prompt.control and not is_reference_prompt,
        **{f"{split}_source": source for split, source in exam.sources.items()},
        **{f"{split}_layout": layout for split, layout in exam.layouts.items()},
    }


def _departures(
    settings: Settings, protocol: ExamProtocol, exam: Exam, model: Model, is_reference_prompt: bool
) -> list[str]:
    """Which of the things that the cell used differ from the reference benchmark's."""
    subset = settings.subset
    train_subset = (subset.seed_for_train, len(exam.train)) == (reference.SEED, reference.N_TRAIN)
    as_reference = {
        "dataset": settings.dataset.name == reference.DATASET,
        **{f"{split} file": sha == reference.SHA256[split] for split, sha in exam.sha256.items()},
        "subset": (subset.seed, len(exam.test)) == (reference.SEED, reference.N_TEST),
        "train subset": protocol.n_train is not None or train_subset,
        "protocol": reference.PROTOCOLS.get(settings.protocol.name) == asdict(protocol),
        "prompt": is_reference_prompt,
        "window": model.window == model.traits.window,
        "interval": settings.metric == MetricSettings(functions=settings.metric.functions),
    }
    return [name for name, same in as_reference.items() if not same]
