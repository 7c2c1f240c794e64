"""The keys of `model` and `protocol`, which their classes declare as dataclass fields."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import MISSING, Field, fields, is_dataclass, make_dataclass
from typing import Any, TypeVar, get_args, get_type_hints

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from medqa_exp.config.schema import OpenGroup, ProtocolSettings, Settings
from medqa_exp.config.shipped import shipped
from medqa_exp.errors import MedqaError, explain

G = TypeVar("G", bound=OpenGroup)
_SCALARS = [hint for kind in (bool, int, float, str) for hint in (kind, kind | None)]
_PLAIN = (bool, int, float, str, type(None))
_NEEDED = {"model": ("open",), "protocol": ("capability", "templates", "n_train", "run")}


def open_group(settings: type[G], name: str, values: Mapping[str, Any]) -> G:
    """Sort a group's values into its common keys, those that its class takes, and the rest."""
    common = _common_keys(settings)
    group = settings(**{key: value for key, value in values.items() if key in common})
    declared = _declared_keys(group, name)
    hints = {key: one.type for key, one in declared.items()}
    with suppress(NameError):  # an annotation may name what only a type checker imports
        hints = get_type_hints(group.kind)
    for key, one in declared.items():
        value = values[key] if key in values else _default(f"{name}.{key}", one)
        group.used[key] = _converted(f"{name}.{key}", value, hints[key])
    group.unused = {key: x for key, x in values.items() if key not in (*common, *declared)}
    try:
        built = group.build()  # the class checks its own values
    except (ValueError, TypeError) as error:
        raise MedqaError(f"{group._target_} refuses its keys: {explain(error)}") from error
    if missing := [member for member in _NEEDED[name] if not hasattr(built, member)]:
        raise MedqaError(f"{name}._target_={group._target_} is no {name}: it lacks `{missing[0]}`.")
    group.used = getattr(built, "in_effect", group.used)
    return group


def refuse_stray_keys(cells: Sequence[Settings]) -> None:
    """A key may be idle in one cell of a sweep, but some class has to take it."""
    for name in _NEEDED:
        groups = [getattr(cell, name) for cell in cells]
        taken = {key for group in groups for key in group.used}
        for group in groups:
            for key, value in group.unused.items():
                if key not in taken and not (name == "protocol" and _is_shared(key, value)):
                    known = ", ".join(dict.fromkeys([*group.used, *_common_keys(type(group))]))
                    raise MedqaError(f"{name}.{key} is not a setting. Known keys: {known}.")


def without_idle_keys(settings: type[G], name: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """Less those that only another cell of its sweep took, and with all that this one takes."""
    group = settings(**{key: values[key] for key in values.keys() & {"_target_"}})
    declared = _declared_keys(group, name)
    usual = {key: x.default for key, x in declared.items() if type(x.default) in _PLAIN}
    return usual | {k: x for k, x in values.items() if k in (*declared, *_common_keys(settings))}


def _is_shared(key: str, value: Any) -> bool:
    """Every protocol accepts a shipped protocol's key, with a value that its owner accepts."""
    owner = next((option for option in shipped("protocol").values() if key in option), None)
    if owner and value != owner[key]:
        open_group(ProtocolSettings, "protocol", owner | {key: value})
    return bool(owner)


def _common_keys(settings: type[OpenGroup]) -> list[str]:
    return [one.name for one in fields(settings) if not one.metadata]


def _declared_keys(group: OpenGroup, name: str) -> dict[str, Field]:
    try:
        kind = group.kind
    except Exception as error:
        raise MedqaError(
            f"{name}._target_={group._target_} cannot be imported ({explain(error)}). "
            "Write it as module.Class, with the module in this folder or installed."
        ) from error
    if not is_dataclass(kind):
        raise MedqaError(
            f"{name}._target_={group._target_} is no dataclass. Add @dataclass to it: its fields "
            f"are its {name}.* keys."
        )
    return {one.name: one for one in fields(kind) if one.init}


def _default(key: str, declared: Field) -> Any:
    if declared.default_factory is not MISSING:
        return declared.default_factory()
    if declared.default is MISSING:
        raise MedqaError(f"{key} needs a value: add {key}=...")
    return declared.default


def _converted(key: str, value: Any, hint: Any) -> Any:
    """By the rules of the typed groups, so that C=1 is C=1.0 and has the same identity."""
    if hint not in _SCALARS or type(value) in (get_args(hint) or [hint]):
        return value
    typed = OmegaConf.structured(make_dataclass("Key", [("value", hint)]))
    try:
        typed.value = value
    except OmegaConfBaseException as error:
        raise MedqaError(f"{key}={value!r} is not valid: {str(error).splitlines()[0]}.") from error
    return typed.value
