"""The keys of a model, a protocol or a condition, which are its dataclass's fields."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import MISSING, Field, fields, is_dataclass, make_dataclass
from typing import Any, TypeVar, get_args, get_type_hints

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from medqa_exp.base.errors import MedqaError, explain
from medqa_exp.config.overrides import literal
from medqa_exp.config.schema import MODELS, OpenGroup

G = TypeVar("G", bound=OpenGroup)
_SCALARS = [hint for kind in (bool, int, float, str) for hint in (kind, kind | None)]
_PLAIN = (bool, int, float, str, type(None))
_NEEDED = {
    **dict.fromkeys(MODELS, ("open",)),
    "protocol": ("capability", "templates", "n_train", "run"),
    "condition": ("apply",),
}


def open_group(settings: type[G], name: str, values: Mapping[str, Any]) -> G:
    """Sort a group's values into its common keys, those that its class takes, and the rest."""
    common = common_keys(settings)
    types = get_type_hints(settings)
    group = settings(
        **{k: _converted(f"{name}.{k}", x, types[k]) for k, x in values.items() if k in common}
    )
    declared = _declared_keys(group, name)
    hints = {key: one.type for key, one in declared.items()}
    with suppress(NameError):  # an annotation may name what only a type checker imports
        hints = get_type_hints(group.kind)
    for key, one in declared.items():
        value = values[key] if key in values else _default(f"{name}.{key}", one)
        group.used[key] = _converted(f"{name}.{key}", value, hints[key])
    group.unused = {key: x for key, x in values.items() if key not in (*common, *declared)}
    try:
        with group.in_its_role():
            built = group.build()  # the class checks its own values
    except (ValueError, TypeError) as error:
        raise MedqaError(f"{group._target_} refuses its keys: {explain(error)}") from error
    if missing := [member for member in _NEEDED[name] if not hasattr(built, member)]:
        raise MedqaError(f"{name}._target_={group._target_} is no {name}: it lacks `{missing[0]}`.")
    group.used = getattr(built, "in_effect", group.used)
    return group


def without_idle_keys(settings: type[G], name: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """Less those that only another cell of its sweep took, and with all that this one takes."""
    group = settings(**{key: values[key] for key in values.keys() & {"_target_"}})
    declared = _declared_keys(group, name)
    usual = {key: x.default for key, x in declared.items() if type(x.default) in _PLAIN}
    return usual | {k: x for k, x in values.items() if k in (*declared, *common_keys(settings))}


def common_keys(settings: type[OpenGroup]) -> list[str]:
    """The keys that a group has whatever its class."""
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
        typed.value = literal(value) if isinstance(value, str) else value
        return typed.value
    except OmegaConfBaseException as error:
        raise MedqaError(f"{key}={value!r} is not valid: {str(error).splitlines()[0]}.") from error
