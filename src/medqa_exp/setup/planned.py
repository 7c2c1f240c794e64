"""A cell's set-up as far as its settings say it, with the role of each key."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from medqa_exp.config import reference
from medqa_exp.config.keys import Role, declarations
from medqa_exp.config.schema import (
    PRICES,
    JudgeSettings,
    ModelSettings,
    OpenGroup,
    PromptSettings,
    Settings,
)
from medqa_exp.config.shipped import shipped
from medqa_exp.setup import Component, Key, Metric, Setup


def planned_setup(settings: Settings) -> Setup:
    protocol, metric = settings.protocol.build(), settings.metric
    components = {
        "exam": _exam(settings),
        "model": _model(settings.model),
        "protocol": _protocol(settings, protocol),
        "prompt": _prompt(settings, protocol.templates),
    }
    if not (condition := settings.condition).is_plain:
        keys = {
            "condition_class": Key(condition.kind.__name__),
            **_class_keys("condition", condition),
        }
        components["condition"] = Component(condition.name, keys)
    components |= {role: _model(model) for role, model in settings.second_models.items()}
    summing = Metric(metric.resamples, metric.confidence, metric.seed, tuple(metric.functions))
    return Setup(components, summing)


def _exam(settings: Settings) -> Component:
    dataset, subset = settings.dataset, settings.subset
    file = dataset.own_file(subset.pool)
    keys = {
        "dataset": Key(dataset.name),
        "dataset.published": Key(dataset.published),
        f"dataset.{subset.pool}_file": Key(file, locates=True),
        "subset.pool": Key(subset.pool),
        "subset.seed": Key(subset.seed),  # it chooses other questions, so no mean is taken over it
        "subset.n_test": Key(subset.n_test or "all"),
    }
    narrowing = {"dataset.where": dataset.where, "subset.saved": subset.saved}
    keys |= {name: Key(value) for name, value in narrowing.items() if value}
    if subset.ids:
        keys["subset.ids"] = Key(subset.ids, locates=True)
    return Component(dataset.label_of(subset.pool), keys, _given(file, dataset.name))


def _model(model: ModelSettings) -> Component:
    role = model.role
    keys = {f"{role}.id": Key(model.id, locates=True), **_class_keys(role, model)}
    keys[f"{role}.preset"] = Key(model.preset, Role.RUNNING)
    if model.price_prompt is not None:
        keys |= {f"{role}.{name}": Key(getattr(model, name), Role.RUNNING) for name in PRICES}
    if isinstance(model, JudgeSettings):
        for name in ("template", "max_new_tokens"):
            value = getattr(model, name)
            keys[f"judge.{name}"] = Key(value, is_usual=value == getattr(JudgeSettings, name))
    aliases = _given(model.id, model.preset)
    return Component(model.name, keys, aliases, is_made_elsewhere=model.is_made_elsewhere)


def _protocol(settings: Settings, built: Any) -> Component:
    protocol, subset = settings.protocol, settings.subset
    shown = protocol.used
    if hasattr(built, "unusual"):
        shown = built.unusual(shipped("protocol").get(protocol.name, {}))
    if shown == reference.PROTOCOLS.get(protocol.name):
        shown = {}
    keys = {"protocol": Key(protocol.name), **_class_keys("protocol", protocol)}
    for name in (f"protocol.{key}" for key in shown if key in protocol.used):
        keys[name] = replace(keys[name], in_label=True, follows=())
    if built.n_train != 0:
        choice = ("subset.seed", "subset.pool")
        keys["subset.train_seed"] = Key(subset.seed_for_train, Role.SEED, follows=choice)
        keys["dataset.train_file"] = Key(settings.dataset.train_file, locates=True)
    if built.n_train is None:
        keys["subset.n_train"] = Key(subset.n_train or "all")
    return Component(protocol.name, keys)


def _prompt(settings: Settings, templates: tuple[str, ...]) -> Component:
    """A format that changes none of this protocol's templates is the reference one."""
    prompt, usual = settings.prompt, PromptSettings()
    used, choice = prompt.used(*templates), tuple(f"protocol.{x}" for x in settings.protocol.used)
    keys = {
        f"prompt.{key}": Key(
            value, is_usual=value == getattr(usual, key), follows=choice if key in templates else ()
        )
        for key, value in used.items()
    }
    is_reference = used == usual.used(*templates)
    return Component(
        "reference" if is_reference else str(prompt.name),
        keys,
        _given(prompt.name),
        scope=settings.protocol.name,
        is_control=prompt.control and not is_reference,
    )


def _class_keys(kind: str, group: OpenGroup) -> dict[str, Key]:
    """The keys of a group's class, as it declares them."""
    declared = declarations(group.kind)
    keys = {
        f"{kind}.{name}": _key(value, declared.get(name, {}))
        for name, value in group.recorded.items()
    }
    return (
        keys if group.is_shipped else keys | {f"{kind}._target_": Key(group._target_, locates=True)}
    )


def _key(value: Any, declared: Mapping[str, Any]) -> Key:
    return Key(
        None if value == {} else value,
        declared.get("role", Role.SCORES),
        locates=declared.get("locates", False),
        follows=declared.get("follows", ()),
    )


def _given(*names: str | None) -> tuple[str, ...]:
    return tuple(name for name in names if name)
