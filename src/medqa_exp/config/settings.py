"""From the config that Hydra composed to one cell's `Settings`."""

import pkgutil
from collections.abc import Collection, Mapping, Sequence
from dataclasses import fields, is_dataclass
from functools import partial
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from medqa_exp.base.errors import MedqaError
from medqa_exp.config import reference
from medqa_exp.config.checks import check
from medqa_exp.config.idle_keys import refuse_idle_keys
from medqa_exp.config.messages import config_errors
from medqa_exp.config.open_keys import open_group
from medqa_exp.config.overrides import group_of, keys_of
from medqa_exp.config.schema import HUGGING_FACE, SECOND_MODELS, OpenGroup, Settings, in_package
from medqa_exp.config.shipped import CONF, shipped
from medqa_exp.config.variables import (
    keep_as_written,
    refuse_one_key_for_two_servers,
    refuse_secrets,
    refuse_shown_secrets,
)


def to_settings(config: DictConfig, hydra: Any, set_later: Collection[str] = ()) -> Settings:
    """`hydra` is Hydra's own node. `set_later` names the keys that were set after composing."""
    chosen, typed = hydra.runtime.choices, {*keys_of(hydra.overrides.task), *set_later}
    own = _own_groups(hydra)
    refuse_secrets(written := as_written(config))
    roles = [x for x in SECOND_MODELS if written[x] and written[x].get("_target_", "") is not None]
    choices = {role: group_of(role) for role in ("model", *roles)}
    with config_errors():
        for role, choice in choices.items():
            is_ours = in_package(config[role].get("_target_", HUGGING_FACE))
            if written[role].get("id", "???") == "???":
                config[role].id = "???" if is_ours else chosen.get(choice) or "???"
        plain = partial(OmegaConf.to_container, resolve=True, throw_on_missing=True)
        nodes = {x: config[x] for x in written if x in roles or x not in SECOND_MODELS}
        values: Any = {key: plain(x) if OmegaConf.is_config(x) else x for key, x in nodes.items()}
    for role, choice in choices.items():
        if choice in own:
            values[role]["preset"] = values[role].get("preset") or chosen[choice]
        else:
            apply_preset(values[role], chosen.get(choice), f"{role}.revision" in typed)
    given = {role: open_group(SECOND_MODELS[role], role, values.pop(role)) for role in roles}
    settings = _filled(Settings(), values, "")
    usable = getattr(settings.protocol.build(), "second_models", ())
    for role, model in given.items():
        (settings.second_models if role in usable else settings.idle_models)[role] = model
    open_groups = settings.open_groups | given
    for name, group in open_groups.items():
        keep_as_written(group, written[name])
    for role, model in settings.models.items():
        model.names_its_key = "api_key_variable" in written[role]
    refuse_shown_secrets({x: written[x] for x in nodes}, open_groups)
    _refuse_borrowed_names(settings, chosen, typed, own)
    settings.prompt.name = settings.prompt.name or chosen.get("prompt")
    if settings.condition.is_plain:  # in a sweep, a name is meant for the other conditions
        settings.condition.name = "none"
    subset = settings.subset
    if subset.ids and subset.n_test == reference.N_TEST and "subset.n_test" not in typed:
        subset.n_test = None  # the default gives way
    check(settings)
    return settings


def check_together(cells: Sequence[Settings], typed: Collection[str]) -> None:
    """Refuse what is wrong only with a command as a whole."""
    refuse_idle_keys(cells, typed)
    unread = [x.condition for x in cells if getattr(x.condition.kind, "needs_a_judge", False)]
    if unread and not any("judge" in cell.second_models for cell in cells):
        raise MedqaError(
            f"condition={unread[0].name} needs protocol=generate or cot, and a judge to read the "
            "answers: add judge=NAME, which takes the options of model=."
        )
    refuse_one_key_for_two_servers([model for cell in cells for model in cell.models.values()])


def as_written(config: DictConfig) -> Any:
    """Plain containers, with no interpolation resolved."""
    return OmegaConf.to_container(without_hydra(config))


def _own_groups(hydra: Any) -> set[str]:
    """Those whose chosen option is a file of the user's."""
    folders = [Path(x.path) for x in hydra.runtime.config_sources if x.schema == "file"]
    return {
        group
        for group, option in hydra.runtime.choices.items()
        for file in [f"{group.partition('@')[0]}/{option}.yaml"]
        if any((x / file).is_file() for x in folders if x != CONF)
    }


def _refuse_borrowed_names(
    settings: Settings, chosen: Mapping[str, str], typed: Collection[str], own: Collection[str]
) -> None:
    """A shipped option's name goes only with a file of that name. A saved config has no files."""
    name, option = settings.prompt.name, chosen.get("prompt")
    if name in shipped("prompt") and name != option and (option or "prompt.name" in typed):
        raise MedqaError(
            f"prompt.name={name} would only relabel {option or 'it'}. To use that format, write "
            f"prompt={name}; otherwise choose a name of your own."
        )
    protocol, option = settings.protocol, chosen.get("protocol")
    namesake = shipped("protocol").get(protocol.name)
    is_its_own = option == protocol.name and "protocol" in own
    may_differ = is_its_own if option else "protocol.name" not in typed
    is_other_class = namesake and protocol.kind is not pkgutil.resolve_name(namesake["_target_"])
    if is_other_class and not may_differ:
        raise MedqaError(
            f"protocol.name={protocol.name} would only relabel {protocol.kind.__name__}. To run "
            f"that protocol, write protocol={protocol.name}; otherwise choose a name of your own."
        )


def without_hydra(config: DictConfig) -> DictConfig:
    return OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])


def apply_preset(model: dict[str, Any], option: str | None, revision_typed: bool) -> None:
    """A shipped preset's name and its pinned commit belong to its own id."""
    preset = shipped("model").get(option or "")
    if preset is None or preset["id"] == model.get("id"):
        model["preset"] = model.get("preset") or option
    elif model.get("revision") == preset.get("revision") and not revision_typed:
        model.pop("revision", None)


def _filled(node: Any, values: Any, path: str) -> Any:
    """Fill a dataclass. Hydra has checked the types, but lets `+key=value` add any key."""
    known = [one.name for one in fields(node) if "omegaconf_ignore" not in one.metadata]
    if not isinstance(values, dict):
        raise MedqaError(f"{path[:-1]} must be a group of keys: {', '.join(known)}.")
    if isinstance(node, OpenGroup):
        return open_group(type(node), path[:-1], values)
    for key, value in values.items():
        if key not in known:
            raise MedqaError(f"{path}{key} is not a setting. Known keys: {', '.join(known)}.")
        default = getattr(node, key)
        is_group = is_dataclass(default)
        setattr(node, key, _filled(default, value, f"{path}{key}.") if is_group else value)
    return node
