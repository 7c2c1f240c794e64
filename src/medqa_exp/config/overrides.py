"""Overrides as users type them: quoting, and `model=` with a hub id or a folder."""

import re
import shlex
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException

from medqa_exp.base.errors import MedqaError
from medqa_exp.config.schema import MODELS
from medqa_exp.config.shipped import shipped
from medqa_exp.config.variables import refuse_password

Options = Callable[[str], list[str]]  # lists a config group


def quoted(value: str) -> str:
    """As a string of Hydra's override grammar."""
    return '"' + re.sub(r'(\\*)("|$)', lambda m: m[1] * 2 + (m[2] and '\\"'), value) + '"'


def typed(path: Path | str) -> str:
    """For a message: a path or a value as an override needs it."""
    return str(path) if re.fullmatch(r"[\w./*-]+", str(path), re.ASCII) else quoted(str(path))


def as_typed(key: str, value: Path | str) -> str:
    """For a message: a setting as a shell needs it."""
    return shlex.quote(f"{key}={typed(value)}")


def literal(value: str) -> str:
    """Keep OmegaConf from reading `${...}` in a value."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value)


def keys_of(overrides: Iterable[str]) -> set[str]:
    return {override.lstrip("+").partition("=")[0] for override in overrides}


def typed_value(overrides: Sequence[str], key: str) -> Any:
    """The last value that they give this key, or None."""
    parsed = OverridesParser.create().parse_overrides(list(overrides))
    return next((x.value() for x in parsed[::-1] if x.key_or_group == key), None)


def check_syntax(overrides: Sequence[str], *, sweep: bool = False) -> None:
    """Hydra's grammar rejects many ordinary paths. Show the form that it takes."""
    parser = OverridesParser.create()
    for override in overrides:
        key, equals, value = override.partition("=")
        if not equals and not key.startswith("~"):
            raise MedqaError(
                f"{override!r} is not a setting: write key=value, as in model=gpt2, or see --help."
            )
        refuse_password(key.lstrip("+"), value)  # before the message below can quote it
        try:
            parser.parse_overrides([override])
        except HydraException as error:
            form = ",".join(map(quoted, value.split(",") if sweep else [value]))
            if pattern := re.fullmatch(r"glob\((.*)\)", value):
                form = f"glob({quoted(pattern[1])})"
            if pair := re.fullmatch(r"\{([\w.]+):([^,{}]*)\}", value):
                form = f"{{{pair[1]}:{quoted(pair[2])}}}"
            form = f"{key}={form}".replace("'", "'\\''")
            raise MedqaError(
                f"Hydra cannot parse {override}. Quote it like this: '{form}'"
            ) from error


def spell_out_models(overrides: Sequence[str], options: Options) -> list[str]:
    """Write `model=ORG/NAME` as `model=hf model.id=...`, and `judge=a` as `model@judge=a`.

    A YAML file of that name comes before a hub id or a folder.
    """
    spelt = []
    for override in overrides:
        role, _, value = override.partition("=")
        parsed = OverridesParser.create().parse_override(override) if role in MODELS else None
        if parsed is None or parsed.is_sweep_override():
            spelt.append(override)
        elif role != "model" and parsed.value() in (None, "none"):
            spelt.append(f"{role}._target_=null")
        elif not _is_address(str(parsed.value()), options):
            spelt.append(f"{group_of(role)}={value}")
        elif f"{role}.id" in keys_of(overrides):
            raise MedqaError(f"{override} and {role}.id both name the {role}. Keep one.")
        else:
            spelt += [f"{group_of(role)}=hf", f"{role}.id={value}"]
    return spelt


def group_of(role: str) -> str:
    """Hydra's name for the choice of this role's option."""
    return role if role == "model" else f"model@{role}"


def as_users_type(override: str) -> str:
    """A second model's option, as it was before it was spelt out."""
    return re.sub(r"^(\w+)\._target_=null$", r"\1=none", override.removeprefix("model@"))


def _is_address(name: str, options: Options) -> bool:
    if name.startswith((".", "/", "~")):
        return True
    if name in shipped("model") or not ("/" in name or Path(name).is_dir()):
        return False
    group, _, option = f"model/{name}".rpartition("/")
    return option.removesuffix(".yaml") not in options(group)
