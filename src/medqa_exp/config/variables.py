"""Environment variables in a config: a record keeps a secret's name, and never its value."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

from medqa_exp.base.errors import MedqaError, hide
from medqa_exp.config.schema import MODELS, USUAL_KEY, ModelSettings, OpenGroup, in_package

_VARIABLE = re.compile(r"(?<!\\)\$\{\s*oc\.env\s*:\s*['\"]?(\w*)")
_REFERENCE = re.compile(r"\$\{\s*[\w.\[\]]+\s*\}")  # to another key, which may read a variable
_SECRET_VARIABLE = re.compile(r"(^|_)((API)?KEY|TOKEN|SECRET|PASSWORD)(_|$)", re.IGNORECASE)
_SECRET_KEY = re.compile(
    r"\b\w*((api|access|auth|secret|subscription)[-_]?(key|token)|password|secret|authorization)$",
    re.IGNORECASE,
)
_PASSWORD_IN_URL = re.compile(r"://[^/\s@$]*:[^\s@/$]+@")
_WHERE_KEYS_GO = (
    f"A server's key comes from {USUAL_KEY}, or from the variables that model.api_key_variable and "
    "model.header_variables name."
)
_PRIVATE = ("base_url", "extra_body")  # of the shipped classes' keys; of a user's class, all are
_NAMES = ("_target_", "id", "label", "trained_on", "preset", "name", "template")  # which are shown


def leaves(node: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each dotted key of nested mappings with its value. A list is one value."""
    if isinstance(node, Mapping):
        for key, value in node.items():
            yield from leaves(value, f"{path}.{key}" if path else str(key))
    else:
        yield path, node


def texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list):
        for one in value.values() if isinstance(value, Mapping) else value:
            yield from texts_in(one)


def variables_in(value: Any) -> list[str]:
    """The names of the variables that a value reads, as it was written."""
    return [name for text in texts_in(value) for name in _VARIABLE.findall(text)]


def is_private(target: Any, key: str) -> bool:
    """Whether a model's or protocol's key may hold a secret, and is recorded as it was written."""
    return key not in _NAMES and (key in _PRIVATE or not in_package(str(target)))


def keep_as_written(group: OpenGroup, written: Mapping[str, Any]) -> None:
    """Note the keys whose values come from variables. A number is no secret."""
    for key, value in (group.used | group.unused).items():
        as_written = written.get(key)
        variables = variables_in(as_written)
        reads_one = variables or any(map(_REFERENCE.search, texts_in(as_written)))
        is_hidden = key in group.unused or is_private(group._target_, key)
        if reads_one and is_hidden and any(texts_in(value)):
            group.written[key] = as_written
            for variable in variables:
                hide(variable)


def refuse_secrets(written: Mapping[str, Any]) -> None:
    """Refuse a config, as it was written, that would put a secret in a file. None is quoted."""
    for key, value in leaves(written):
        group, name, *_ = [*key.split("."), ""]
        texts = list(texts_in(value))
        literal = [text for text in texts if text and text != "???" and "${" not in text]
        if name in ("api_key_variable", "header_variables"):
            for text in literal:
                refuse_unset(key, text)
        elif literal and group in MODELS and _SECRET_KEY.search(key):
            raise MedqaError(
                f"{key} is logged, so it takes no secret. Put that in a variable, and write "
                f"'${{oc.env:VARIABLE}}' in its place. {_WHERE_KEYS_GO}"
            )
        for text in texts:
            refuse_password(key, text)


def refuse_shown_secrets(written: Mapping[str, Any], groups: Mapping[str, OpenGroup]) -> None:
    """Names, paths and prompts are recorded with their values, so a secret cannot be one."""
    hidden = {f"{name}.{key}" for name, group in groups.items() for key in group.written}
    for key, value in leaves(written):
        if ".".join(key.split(".")[:2]) not in hidden:
            for variable in filter(_SECRET_VARIABLE.search, variables_in(value)):
                raise MedqaError(
                    f"{key} is logged with its value, so it cannot read {variable}, which is "
                    "named like a secret. If it is none, give it another name."
                )


def refuse_unset(key: str, variable: str) -> None:
    """Only the usual one may be unset, since a local server needs no key."""
    if variable != USUAL_KEY and not os.environ.get(variable, "").strip():
        # What was given may be the secret itself.
        which = variable if re.fullmatch("[A-Z]+(_[A-Z0-9]+)+", variable) else "that one"
        raise MedqaError(
            f"{key} takes the name of an environment variable, and {which} is not set. Export "
            "the secret in a variable, and give only the variable's name."
        )


def refuse_password(key: str, text: str) -> None:
    """In an address, where a query is as likely to hold a key."""
    group, _, name = key.partition(".")
    if group in MODELS and name == "base_url":
        has_one = text != "???" and re.search("[@?]", text)
    else:
        has_one = group in MODELS and _PASSWORD_IN_URL.search(text)
    if has_one:
        advice = _WHERE_KEYS_GO.replace("model.", f"{group}.")
        raise MedqaError(f"{key} is logged, so it takes no password or query. {advice}")


def refuse_one_key_for_two_servers(models: Sequence[ModelSettings]) -> None:
    """The usual key goes to a second server only where the user has named it for each.

    The models of a sweep may share it across one host's ports. A second model never does.
    """
    served = [x for x in models if x.is_shipped and x.used.get("api_key_variable") == USUAL_KEY]
    roles = list(dict.fromkeys(model.role for model in served))
    urls = [urlsplit(model.used["base_url"]) for model in served]
    servers = sorted({str(url.hostname if roles == ["model"] else url.netloc) for url in urls})
    is_named = all(model.names_its_key for model in served)
    if len(servers) > 1 and os.environ.get(USUAL_KEY, "").strip() and not is_named:
        keys = " and ".join(f"{role}.api_key_variable" for role in roles)
        raise MedqaError(
            f"{USUAL_KEY} would be sent to {' and to '.join(servers)}. Set {keys} to the variable "
            f"that holds that server's key, to {USUAL_KEY} if they share it, or to null for no "
            "key. In a sweep, each model's YAML file can name its own."
        )
