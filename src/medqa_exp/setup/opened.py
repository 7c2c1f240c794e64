"""Completing a set-up once the cell has opened its questions and its model."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from medqa_exp.base.digest import digest
from medqa_exp.base.errors import masked
from medqa_exp.base.hub import local_folder
from medqa_exp.conditions.applying import Shown
from medqa_exp.config import reference
from medqa_exp.config.schema import (
    ConditionSettings,
    MetricSettings,
    ModelSettings,
    OpenGroup,
    Settings,
)
from medqa_exp.data.questions import fingerprint
from medqa_exp.data.subset import Exam
from medqa_exp.models.capabilities import ModelInfo
from medqa_exp.models.checkpoints import checkpoint_in
from medqa_exp.setup import Component, Setup, identity
from medqa_exp.setup.facts import fact_name, model_known_by, with_facts
from medqa_exp.setup.planned import planned_setup

_ALWAYS = ("exam", "model", "protocol", "prompt")  # any other counts only where a run has it


def opened_setup(
    settings: Settings, exam: Exam, shown: Shown, infos: Mapping[str, ModelInfo], root: Path
) -> Setup:
    """`infos` has each of the cell's models, by role."""
    info = infos["model"]
    setup, model, protocol = planned_setup(settings), settings.model, settings.protocol
    items, templates = fingerprint(exam.test), settings.prompt.used(*protocol.build().templates)
    weights, method = identity.model_values(model, info), identity.protocol_values(protocol, exam)
    components = {
        "exam": replace(setup["exam"], fingerprint=items, source=exam.origins["test"].source),
        "model": _hashed(_model(setup["model"], model, info), weights, model),
        "protocol": _hashed(_protocol(setup["protocol"], protocol, exam), method, protocol),
        "prompt": replace(setup["prompt"], fingerprint=digest(templates)),
    }
    if "condition" in setup.components:
        components["condition"] = _condition(setup["condition"], settings.condition, shown)
    for role, second in settings.second_models.items():
        values = identity.second_model_values(second, infos[role])
        components[role] = _hashed(_model(setup[role], second, infos[role]), values, second)
    further = [x.fingerprint for kind, x in components.items() if kind not in _ALWAYS]
    versioned = identity.with_version(weights, model), identity.with_version(method, protocol)
    folder = local_folder(model.id, root)
    return replace(
        setup,
        components=components,
        identity=digest(items, versioned[0], templates, versioned[1], *further),
        checkpoint=checkpoint_in(folder, root, settings.tracking.experiment) if folder else None,
        off_reference=_departures(settings, exam, info, setup["prompt"]),
    )


def _hashed(component: Component, values: list[Any], group: OpenGroup) -> Component:
    whole = digest(identity.with_version(values, group))
    return replace(component, fingerprint=whole, unversioned=digest(values))


def _model(component: Component, model: ModelSettings, info: ModelInfo) -> Component:
    found = {
        "revision": info.revision,
        "dtype": info.dtype,
        "quantization": info.quantization,
        "window": info.window or "unlimited",
        "code": identity.code_hash(model),
    }
    facts = {fact_name(model.role, name): value for name, value in found.items()}
    source = info.source or model.id
    return replace(
        component,
        keys=with_facts(component.keys, facts),
        source=source if model.recorded == model.used else masked(source),
        known_by=model_known_by(
            has_label=bool(model.label),
            is_pinned=info.is_pinned,
            is_made_elsewhere=model.is_made_elsewhere,
        ),
    )


def _protocol(component: Component, protocol: OpenGroup, exam: Exam) -> Component:
    train, facts = exam.origins.get("train"), {"protocol_code": identity.code_hash(protocol)}
    if train and train.sha256:
        facts = {"train_sha256": train.sha256} | facts
    keys = with_facts(component.keys, facts)
    return replace(component, keys=keys, source=train.source if train else "")


def _condition(component: Component, condition: ConditionSettings, shown: Shown) -> Component:
    facts = {"condition_sha256": shown.sha256} if shown.sha256 else {}
    keys = with_facts(component.keys, facts | {"condition_code": identity.code_hash(condition)})
    values = identity.condition_values(condition, shown.questions)
    return _hashed(replace(component, keys=keys), values, condition)


def _departures(
    settings: Settings, exam: Exam, info: ModelInfo, prompt: Component
) -> tuple[str, ...]:
    """Which of the things that the cell used differ from the reference benchmark's."""
    subset, protocol = settings.subset, settings.protocol
    train_subset = (subset.seed_for_train, len(exam.train)) == (reference.SEED, reference.N_TRAIN)
    origins = {role: x for role, x in exam.origins.items() if role in (subset.pool, "train")}
    as_reference = {
        "dataset": settings.dataset.name == reference.DATASET,
        "pool": subset.pool == "test",
        **{f"{role} file": x.sha256 == reference.SHA256[role] for role, x in origins.items()},
        "subset": exam.is_reference_subset,
        "train subset": protocol.build().n_train is not None or train_subset,
        "protocol": protocol.is_shipped and reference.PROTOCOLS.get(protocol.name) == protocol.used,
        "prompt": all(key.is_usual for key in prompt.keys.values()),
        "condition": settings.condition.is_plain,
        "made elsewhere": not settings.model.is_made_elsewhere,
        "window": not info.window_is_lowered,
        "interval": settings.metric == MetricSettings(functions=settings.metric.functions),
    }
    return tuple(name for name, same in as_reference.items() if not same)
